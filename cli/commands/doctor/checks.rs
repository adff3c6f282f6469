//! What `doctor` looks at. It changes nothing.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use ctxswitch_claude::event::Event;
use ctxswitch_claude::settings::{self, Installation, Settings};
use ctxswitch_claude::version::{self, Version};
use ctxswitch_claude::{commands, process};
use ctxswitch_core::limit::{Limit, Tokens};
use ctxswitch_core::os;
use ctxswitch_native::package::{self, Package};

use super::Finding;
use super::Level::{self, Failure, Warning};
use crate::commands::install;
use crate::output;
use crate::wiring::{self, Wiring};

const REINSTALL: &str = "Run `ctxswitch install` again.";

struct Examination<'a> {
    wiring: &'a Wiring,
    project: &'a Path,
    claude_dir: &'a Path,
    version: Option<Version>,
    /// The one that wins first.
    settings: Vec<Settings>,
    findings: Vec<Finding>,
}

pub fn all(wiring: &Wiring, project: &Path, version: Option<Version>) -> Vec<Finding> {
    let claude_dir = &process::config_dir();
    let mut exam = Examination { wiring, project, claude_dir, version, settings: Vec::new(), findings: Vec::new() };
    for file in settings::files(project, claude_dir) {
        match Settings::load(&file) {
            Ok(settings) => exam.settings.push(settings),
            Err(error) => exam.found("settings", Failure, error, "Fix that file."),
        }
    }
    exam.claude();
    exam.config();
    if let Some(installed) = exam.hooks() {
        exam.status_line();
        exam.rules(&installed);
    }
    exam.state();
    exam.backends();
    exam.limit();
    exam.findings
}

impl Examination<'_> {
    fn found(&mut self, check: &'static str, level: Level, detail: impl ToString, remedy: &str) {
        self.findings.push(Finding { check, level, detail: detail.to_string(), remedy: Some(remedy.into()) });
    }

    /// Recorded only if this check has found nothing wrong.
    fn otherwise_ok(&mut self, check: &'static str, detail: impl ToString) {
        if self.findings.iter().all(|finding| finding.check != check || finding.level == Level::Ok) {
            self.findings.push(Finding { check, level: Level::Ok, detail: detail.to_string(), remedy: None });
        }
    }

    fn claude(&mut self) {
        match self.version {
            None => self.found("claude", Warning, "`claude` is not on the PATH", "Add it, and install again."),
            Some(old) if old < Version::OLDEST => {
                self.found("claude", Failure, format!("{old} is too old"), "Run `claude update`.")
            }
            Some(version) => self.otherwise_ok("claude", version),
        }
    }

    fn config(&mut self) {
        let config = &self.wiring.config;
        config.faults.iter().for_each(|fault| self.found("config", Failure, fault, "Fix that line."));
        if !config.untrusted.is_empty() {
            let detail = format!("ignored in .ctxswitch.toml: {}", config.untrusted.join(", "));
            self.found("config", Warning, detail, "Read the file, then run `ctxswitch trust`.");
        }
        self.otherwise_ok("config", format!("valid, with {} handler(s)", config.handlers.len()));
    }

    fn hooks(&mut self) -> Option<Installation> {
        if self.settings.iter().find_map(|settings| settings.disable_all_hooks) == Some(true) {
            self.found("hooks", Failure, "`disableAllHooks` is on", "Remove it from your settings.");
        }
        let calls: Vec<_> = self.settings.iter().flat_map(|settings| settings.ctxswitch_hooks(&Event::Stop)).collect();
        let by_hand = calls.iter().filter(|scope| scope.is_none()).count();
        let is_doubled = calls.len() > 2 || (calls.len() == 2 && (by_hand > 0 || calls[0] == calls[1]));
        let installed = self.settings.iter().find_map(Settings::installation);
        if is_doubled {
            self.found(
                "hooks",
                Failure,
                "ctxswitch is called twice for each event",
                "Remove the entries that were added by hand.",
            );
        }
        let Some(installed) = installed else {
            let (level, detail) =
                if by_hand > 0 { (Warning, "set up by hand") } else { (Failure, "not installed for this project") };
            self.found("hooks", level, detail, "`ctxswitch install` sets up automatic resets.");
            return None;
        };
        if !os::is_executable(&installed.binary) {
            self.found(
                "hooks",
                Failure,
                format!("they call {}, which has moved", installed.binary.display()),
                REINSTALL,
            );
        } else if installed.binary.canonicalize().ok() != wiring::binary().canonicalize().ok() {
            self.found(
                "hooks",
                Warning,
                format!("they call another binary, {}", installed.binary.display()),
                REINSTALL,
            );
        }
        let is_missing =
            |needed: &settings::Registration| installed.registrations.iter().all(|found| found.event != needed.event);
        let level = if ctxswitch_hooks::registrations(&Default::default(), None).iter().any(is_missing) {
            Failure
        } else {
            Warning
        };
        let drifted = ctxswitch_hooks::drift(&self.wiring.config, &installed.registrations);
        if !drifted.is_empty() {
            self.found("hooks", level, format!("missing or out of date: {}", drifted.join(", ")), REINSTALL);
        }
        let knows = |event| self.version.is_none_or(|version| version.knows(event));
        for unknown in installed.registrations.iter().filter(|found| !knows(&found.event)).collect::<Vec<_>>() {
            self.found("hooks", Failure, format!("this Claude Code has no {} event", unknown.event), REINSTALL);
        }
        self.otherwise_ok("hooks", format!("{} events", installed.registrations.len()));
        Some(installed)
    }

    fn status_line(&mut self) {
        if self
            .settings
            .iter()
            .find_map(|settings| settings.status_line.as_ref())
            .is_none_or(|line| line.invocation().is_none())
        {
            let detail = "something else has taken it, so sizes come from the transcript alone";
            self.found("status line", Warning, detail, "`ctxswitch install` wraps the new one.");
        }
        self.otherwise_ok("status line", "wrapped");
    }

    fn rules(&mut self, installed: &Installation) {
        let permissions: Vec<_> = self.settings.iter().map(|settings| &settings.permissions).collect();
        let needed = install::rules(self.wiring, &installed.binary).into_iter().enumerate();
        let missing: Vec<_> =
            needed.filter(|(_, rule)| permissions.iter().all(|found| !found.allow.contains(rule))).collect();
        let restricting = permissions.iter().flat_map(|found| found.deny.iter().chain(&found.ask));
        let blocking: Vec<_> =
            restricting.filter(|rule| settings::rule_blocks_reset(rule, &self.wiring.store)).cloned().collect();
        for (index, rule) in missing {
            // The first two are for the files of the automatic reset.
            self.found("rules", if index < 2 { Failure } else { Warning }, format!("{rule} is missing"), REINSTALL);
        }
        for rule in blocking {
            self.found(
                "rules",
                Failure,
                format!("the deny or ask rule {rule} covers the state folder"),
                "Narrow it, or install with another --state-dir.",
            );
        }
        self.otherwise_ok("rules", "present");
    }

    fn state(&mut self) {
        let root = self.wiring.store.root();
        match root.metadata() {
            Ok(found) if found.uid() != os::user_id() || found.mode() & 0o700 != 0o700 || !found.is_dir() => {
                self.found(
                    "state",
                    Failure,
                    format!("{} is not a folder that you own and can write", root.display()),
                    "Fix its owner and mode.",
                );
            }
            Ok(found) if found.mode() & 0o077 != 0 => {
                self.found("state", Warning, format!("others can open {}", root.display()), "Run `chmod 700` on it.");
            }
            _ => {}
        }
        if os::is_on_network(root) {
            self.found(
                "state",
                Warning,
                "it is on a network folder, where locks may fail",
                "Install with a local --state-dir.",
            );
        }
        if root.components().any(|part| part.as_os_str() == ".claude") {
            self.found(
                "state",
                Failure,
                "it is inside .claude, where every write asks",
                "Install with another --state-dir.",
            );
        }
        self.otherwise_ok("state", output::path(root));
    }

    /// Whether the mod should load in a new session.
    fn the_mod(&mut self) -> bool {
        let package = Package::new(self.claude_dir);
        let enabled = self.settings.iter().find_map(|settings| settings.enabled_plugins.get(package::PLUGIN_ID));
        let (detail, remedy) = match self.version {
            Some(old) if old < Version::WITH_MODS => {
                (format!("it needs Claude Code {}", Version::WITH_MODS), "Run `claude update`, and install again.")
            }
            _ if enabled.is_some_and(|enabled| *enabled == false) => {
                ("it is turned off".into(), "Remove it from `enabledPlugins`.")
            }
            _ if !package.is_current(wiring::binary()) => {
                ("it is missing, altered or from another binary".into(), REINSTALL)
            }
            _ => match self.version.and_then(|_| version::plugin_fault(&package.mod_dir())) {
                Some(fault) => (format!("this Claude Code rejects it: {fault}"), "Upgrade ctxswitch."),
                None => return true,
            },
        };
        self.found("mod", Warning, detail, remedy);
        false
    }

    fn backends(&mut self) {
        let (backends, has_mod) = (self.wiring.backends(), self.the_mod());
        self.otherwise_ok("mod", "current");
        let allowed = backends.candidates();
        let survey: Vec<_> =
            backends.survey(self.claude_dir).into_iter().filter(|found| allowed.contains(&found.name)).collect();
        let details: Vec<_> = survey.iter().map(|found| format!("{}: {}", found.name, found.detail)).collect();
        if let Err(error) = backends.check_choice() {
            self.found("backends", Failure, error, "Correct `backend` in the config.");
        } else if !survey.iter().any(|found| found.available && (has_mod || !found.needs_mod())) {
            let detail = format!("none could reach a session started in this terminal ({})", details.join("; "));
            self.found("backends", Failure, detail, "Get the mod working, or run Claude Code in tmux or Herdr.");
        }
        if !has_mod && commands::clear_command(self.project, self.claude_dir).is_none() {
            self.found("backends", Failure, "custom commands replace /clear, /new and /reset", "Rename one of them.");
        }
        self.otherwise_ok("backends", details.join("; "));
    }

    fn limit(&mut self) {
        let seats = self.wiring.store.live_seats().into_iter().flatten().flatten();
        let seen = seats.filter(|seat| seat.place.project == self.project).filter_map(|seat| seat.window).min();
        let (at, window) = (self.wiring.config.limit.at, seen.unwrap_or(Limit::LARGEST_WINDOW));
        let (limit, compacts) = (at.resolve(Some(window), Tokens(0)), version::auto_compact_at(window));
        let lower = "Run `ctxswitch install 25%`.";
        if limit >= window {
            self.found("limit", Failure, format!("{at} is never reached in a {window} window"), lower);
        } else if limit >= compacts {
            self.found(
                "limit",
                Warning,
                format!("auto-compact starts at {compacts} of a {window} window, before {at}"),
                lower,
            );
        }
        self.otherwise_ok("limit", format!("{at}, which is {limit} of a {window} window"));
    }
}
