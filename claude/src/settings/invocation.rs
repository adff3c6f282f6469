//! The two command lines of ours that a settings file holds. They are read back to learn what is installed.

use std::fmt;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ctxswitch_rules::place::Flags;
use ctxswitch_sys::os;
use serde::{Deserialize, Serialize};

/// Ends the name of an option whose value a shell could change, and which is therefore encoded.
const ENCODED: &str = "-base64";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Project,
    User,
    /// The file that a repository commits. It acts only where neither of the others is installed.
    Team,
}

impl std::str::FromStr for Scope {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "project" => Ok(Self::Project),
            "user" => Ok(Self::User),
            "team" => Ok(Self::Team),
            _ => Err("the scope is `project`, `user` or `team`"),
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The arguments of `hook` and `statusline`. They are parsed by hand: a usage error would exit 2, which blocks the
/// user's tool, and the argument parser would cost more than the rest of the hook.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Invocation {
    /// Set by `install` alone, which is how it knows its own entries.
    pub installed: Option<Scope>,
    pub state_dir: Option<PathBuf>,
    pub flags: Flags,
    /// Say what the handlers would do, and touch no session.
    pub explain: bool,
    pub json: bool,
    /// Run this async handler, and nothing else.
    pub only: Option<String>,
    /// The user's status line command from the same file.
    pub wrap: Option<String>,
    /// Settings files to take the user's status line from, first match winning, so that edits there still count.
    pub inherit: Vec<PathBuf>,
}

impl Invocation {
    /// Returns what it understood, and the first thing that it did not.
    pub fn parse(arguments: impl IntoIterator<Item = String>) -> (Self, Option<String>) {
        let (mut parsed, mut fault) = (Self::default(), None);
        let mut arguments = arguments.into_iter();
        while let Some(argument) = arguments.next() {
            let (name, attached) = argument.split_once('=').map_or((argument.as_str(), None), |(n, v)| (n, Some(v)));
            let mut value =
                || attached.map(str::to_owned).or_else(|| arguments.next()).ok_or(format!("{name} needs a value"));
            let decoded = |text| String::from_utf8(BASE64.decode(text).ok()?).ok();
            let taken = match name.strip_suffix(ENCODED) {
                Some(plain) => parsed.take(plain, || decoded(value()?).ok_or(format!("{name} needs base64"))),
                None => parsed.take(name, value),
            };
            fault = fault.or(taken.err());
        }
        (parsed, fault)
    }

    fn take(&mut self, name: &str, mut value: impl FnMut() -> Result<String, String>) -> Result<(), String> {
        match name {
            "--installed" => self.installed = Some(value()?.parse()?),
            "--state-dir" => self.state_dir = Some(value()?.into()),
            "--limit" => self.flags.limit = Some(value()?.parse().map_err(|error| format!("{error}"))?),
            "--backend" => self.flags.backend = Some(value()?.parse().map_err(|error| format!("{error}"))?),
            "--manual" => self.flags.manual = true,
            "--wrap" => self.wrap = Some(value()?),
            "--inherit" => self.inherit.push(value()?.into()),
            "--async-handler" => self.only = Some(value()?),
            "--explain" => self.explain = true,
            "--json" => self.json = true,
            _ => return Err(format!("unknown argument {name:?}")),
        }
        Ok(())
    }

    pub fn arguments(&self, subcommand: &str) -> Vec<String> {
        let path = |path: &PathBuf| path.to_string_lossy().into_owned();
        let options = [
            ("--installed", self.installed.map(|scope| scope.to_string())),
            ("--state-dir", self.state_dir.as_ref().map(path)),
            ("--limit", self.flags.limit.map(|limit| limit.to_string())),
            ("--backend", self.flags.backend.as_ref().map(|name| name.to_string())),
            ("--async-handler", self.only.clone()),
            ("--wrap", self.wrap.clone()),
        ];
        let options = options.into_iter().chain(self.inherit.iter().map(|file| ("--inherit", Some(path(file)))));
        let options = options.filter_map(|(name, value)| Some([name.to_owned(), value?])).flatten();
        [subcommand.to_owned()].into_iter().chain(options).chain(self.flags.manual.then(|| "--manual".into())).collect()
    }

    /// Reads `[subcommand, arguments...]`, if `install` wrote them.
    pub(super) fn of_installed(subcommand: &str, words: &[String]) -> Option<Self> {
        let [first, marker, ..] = words else { return None };
        (first == subcommand && marker == "--installed").then(|| Self::parse(words[1..].iter().cloned()).0)
    }

    pub fn is_teams(&self) -> bool {
        self.installed == Some(Scope::Team)
    }

    pub(super) fn of_status_line(command: &str) -> Option<Self> {
        let words = shlex::split(command)?;
        let program = words.iter().position(|word| word != "exec" && word != "&")?;
        Self::of_installed("statusline", &words[program + 1..])
    }

    pub(super) fn status_line(&self, binary: &Path) -> String {
        let spelt = |word: &String| match os::shell_argument(word) {
            Some(quoted) => format!(" {quoted}"),
            None => format!("{ENCODED} '{}'", BASE64.encode(word)),
        };
        let arguments = String::from_iter(self.arguments("statusline").iter().map(spelt));
        format!("{}{}{arguments}", os::SHELL_EXEC, os::shell_program(binary))
    }
}
