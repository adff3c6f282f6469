//! The command line that `run` is given, and the one that it makes of it.

use std::io::{self, IsTerminal, Read};
use std::sync::mpsc;
use std::time::Duration;

use ctxswitch_claude::options::{self, Bearing, Options};
use ctxswitch_claude::settings::Layers;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::place::Place;
use ctxswitch_sys::os;

use super::caps::Caps;
use super::output::{Format, progress};

/// As long as Claude Code itself takes to start, and then waits for a pipe to begin.
const INPUT_WAIT: Duration = Duration::from_secs(4);

pub struct Command {
    /// Claude Code, and any wrapper before it.
    pub(super) program: Vec<String>,
    pub(super) options: Options,
    pub(super) format: Format,
    pub(super) caps: Caps,
    pub(super) prompt: String,
}

/// Why a command must run as it is, without resets.
pub struct Unsupported(pub String);

/// What is piped in, if that begins in time.
fn piped_input() -> Result<String> {
    if io::stdin().is_terminal() {
        return Ok(String::new());
    }
    let (sender, pieces) = mpsc::channel();
    let read = move |most| {
        let mut bytes = Vec::new();
        sender.send(io::stdin().take(most).read_to_end(&mut bytes).map(|_| bytes))
    };
    std::thread::Builder::new().spawn(move || read(1).and_then(|()| read(os::MAX_INPUT as u64)))?;
    let Ok(first) = pieces.recv_timeout(INPUT_WAIT) else {
        progress(&format!("nothing came on standard input in {INPUT_WAIT:?}, so the run goes on without it."));
        return Ok(String::new());
    };
    let rest = pieces.recv().map_err(io::Error::other)?;
    let bytes = [first?, rest?].concat();
    if bytes.len() > os::MAX_INPUT {
        let why = format!("standard input is larger than the limit of {} MiB", os::MAX_INPUT >> 20);
        return Err(Error::refused(why, "Put it in a file, and name that in the prompt."));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub(super) fn is_claude(word: &str) -> bool {
    !word.contains('=') && word.rsplit(std::path::is_separator).next().is_some_and(|name| name.starts_with("claude"))
}

/// Behind a wrapper such as `env`, `sudo` or `npx`, it is not the first word.
fn position_of_claude(words: &[String]) -> usize {
    let before_print = words.iter().take_while(|word| !matches!(word.as_str(), "-p" | "--print")).enumerate();

    let named = before_print.filter(|(_, word)| is_claude(word)).map(|(index, _)| index);
    // After an option, it may be that option's value.
    named.min_by_key(|index| *index > 0 && words[index - 1].starts_with('-')).unwrap_or(0)
}

impl Command {
    /// Standard input is left unread if the command is unsupported.
    pub fn parse(words: &[String], place: &Place) -> Result<Result<Self, Unsupported>> {
        let (program, arguments) = words.split_at(words.len().min(position_of_claude(words) + 1));
        let options = Options::parse(arguments.into());
        if !options.has("--print") {
            let next = "Give it `claude -p TASK`. An interactive session needs only `ctxswitch install`.";
            return Err(Error::refused("this is no headless run", next));
        }
        let unsupported = |why: String| Ok(Err(Unsupported(why)));
        let in_the_way =
            ["--disable-slash-commands", "--help", "--version", "--bg"].into_iter().find(|name| options.has(name));
        let settings = Layers::load(&place.project, &place.claude_dir, options.clone());
        if let Some(option) = settings.without_any_hooks().or(in_the_way) {
            return unsupported(format!("{option} is given"));
        } else if options.value("--input-format").is_some_and(|format| format != "text") {
            return unsupported("the caller drives the session through --input-format".into());
        }
        let is_spaced = |name: &String| arguments.contains(name);
        let unknown = options
            .flags
            .iter()
            .find(|flag| flag.bearing == Bearing::Unknown && !flag.values.is_empty() && is_spaced(&flag.name));
        if let Some(flag) = unknown.filter(|_| options.operands.is_empty()) {
            return unsupported(format!(
                "the word after {0} may be the prompt; put the prompt first, or write {0}=VALUE",
                flag.name
            ));
        }
        let (Some(format), Some(caps)) = (Format::of(&options, settings.is_verbose()), Caps::of(&options)) else {
            return unsupported("an option for its output or its limits is not understood".into());
        };
        let parts = [options.operands.first().cloned().unwrap_or_default(), piped_input()?];
        let prompt = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n");
        if prompt.trim().is_empty() {
            return unsupported("there is no prompt".into());
        }
        Ok(Ok(Self { program: program.into(), options, format, caps, prompt }))
    }

    /// `rules` are the narrow ones that `install` would add.
    pub(super) fn arguments(&self, rules: &[String]) -> Vec<String> {
        let ours = ["--print", "--verbose", "--input-format", "--output-format"];
        let theirs = options::words(self.options.flags.iter().filter(|flag| !ours.contains(&flag.name.as_str())));
        let rules = rules.iter().map(|rule| format!("--allowedTools={rule}"));
        let streams =
            ["-p", "--verbose", "--input-format=stream-json", "--output-format=stream-json"].map(String::from);
        self.program.iter().skip(1).cloned().chain(rules).chain(streams).chain(theirs).collect()
    }
}
