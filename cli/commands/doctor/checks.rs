//! What `doctor` looks at. It changes nothing.

use std::path::Path;

use ctxswitch_claude::settings::{self, Layers, Settings};
use ctxswitch_claude::version::{self, Version};
use ctxswitch_claude::{commands, process};
use ctxswitch_native::package::{self, Package};
use ctxswitch_rules::limit::{Limit, Tokens};
use ctxswitch_rules::seat::unreachable_limit;
use ctxswitch_supervisor::Context;
use ctxswitch_sys::{file, os};

use super::examination::{Examination, REINSTALL};
use super::finding::Level::{Failure, Warning};
use super::finding::{Check, Finding};
use crate::output;

pub fn all(context: &Context, project: &Path, version: Option<Version>) -> Vec<Finding> {
    let claude_dir = &process::config_dir();
    let layers = Layers::load(project, claude_dir, Default::default());
    let (settings, findings) = (Vec::new(), Vec::new());
    let mut exam = Examination { context, project, claude_dir, version, settings, layers, findings };
    for file in settings::files(project, claude_dir) {
        match Settings::load(&file) {
            Ok(settings) => exam.settings.push(settings),
            Err(error) => exam.found(Check::Settings, Failure, error, "Fix that file."),
        }
    }
    exam.claude();
    exam.config();
    exam.installation();
    exam.state();
    exam.backends();
    exam.limit();
    exam.sessions();
    exam.findings
}

impl Examination<'_> {
    fn claude(&mut self) {
        match self.version {
            None => self.found(Check::Claude, Warning, "`claude` is not on the PATH", "Add it, and install again."),
            Some(old) if old < Version::OLDEST => {
                self.found(Check::Claude, Failure, format!("{old} is too old"), "Run `claude update`.")
            }
            Some(version) => self.otherwise_ok(Check::Claude, version),
        }
    }

    fn config(&mut self) {
        let config = &self.context.config;
        config.all_faults().for_each(|fault| self.found(Check::Config, Failure, fault, "Fix that line."));
        if let Some((file, true)) = config.changed.first() {
            let detail = format!("{} has changed, so the copy that you trusted holds", file.display());
            self.found(Check::Config, Warning, detail, "Read the file, then run `ctxswitch trust`.");
        } else if !config.untrusted.is_empty() {
            let detail = format!("ignored in .ctxswitch.toml: {}", config.untrusted.join(", "));
            self.found(Check::Config, Warning, detail, "Read the file, then run `ctxswitch trust`.");
        }
        self.otherwise_ok(Check::Config, format!("valid, with {} handler(s)", config.handlers.len()));
    }

    fn state(&mut self) {
        let root = self.context.store.root();
        match file::exposure(root) {
            Ok(file::Exposure::NotOurs) => {
                self.found(
                    Check::State,
                    Failure,
                    format!("{} is not a folder that you own and can write", root.display()),
                    "Fix its owner and mode.",
                );
            }
            Ok(file::Exposure::Open) => {
                self.found(Check::State, Warning, format!("others can open {}", root.display()), file::MAKE_PRIVATE);
            }
            _ => {}
        }
        if os::is_on_network(root) {
            self.found(
                Check::State,
                Warning,
                "it is on a network folder, where locks may fail",
                "Install with a local --state-dir.",
            );
        }
        if root.components().any(|part| part.as_os_str() == ".claude") {
            self.found(
                Check::State,
                Failure,
                "it is inside .claude, where every write asks",
                "Install with another --state-dir.",
            );
        }
        self.otherwise_ok(Check::State, output::path(root));
        self.otherwise_ok(Check::Log, output::path(&ctxswitch_supervisor::background::log_path(&self.context.store)));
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
                ("it is turned off".into(), "Run `claude plugin enable ctxswitch@skills-dir`.")
            }
            _ if !package.is_current(ctxswitch_supervisor::binary()) => {
                let is_teams =
                    self.settings.iter().find_map(Settings::installation).is_some_and(|it| it.invocation.is_teams());
                let remedy = if is_teams { "Run `ctxswitch install --scope team`." } else { REINSTALL };
                ("it is missing, altered or from another binary".into(), remedy)
            }
            _ => match self.version.and_then(|_| version::plugin_fault(&package.mod_dir())) {
                Some(fault) => (format!("this Claude Code rejects it: {fault}"), "Upgrade ctxswitch."),
                None => return true,
            },
        };
        self.found(Check::Mod, Warning, detail, remedy);
        false
    }

    fn backends(&mut self) {
        let (backends, has_mod) = (self.context.backends(), self.the_mod());
        self.otherwise_ok(Check::Mod, "current");
        let line = self.settings.iter().find_map(|settings| settings.status_line.as_ref());
        if self.context.config.budget.usd.is_some() && !has_mod && line.is_none_or(|line| line.invocation().is_none()) {
            let detail = "`budget.usd` cannot hold: with neither the mod nor our status line, the cost is not known";
            self.found(Check::Limit, Warning, detail, "Use `budget.time` or `budget.resets`.");
        }
        let allowed = backends.candidates();
        let survey: Vec<_> =
            backends.survey(self.claude_dir).into_iter().filter(|found| allowed.contains(&found.name)).collect();
        let details: Vec<_> = survey.iter().map(|found| format!("{}: {}", found.name, found.detail)).collect();
        if let Err(error) = backends.check_choice() {
            self.found(Check::Backends, Failure, error, "Correct `backend` in the config.");
        } else if !survey.iter().any(|found| found.available && (has_mod || !found.needs_mod())) {
            let detail = format!("none could reach a session started in this terminal ({})", details.join("; "));
            let remedy = match survey.iter().any(|found| found.needs_mod()) {
                true => "Get the mod working, or run Claude Code in tmux or Herdr.",
                false => "Run Claude Code, and `doctor`, inside the terminal that `backend` names.",
            };
            self.found(Check::Backends, Failure, detail, remedy);
        }
        if !has_mod && commands::clear_command(self.project, self.claude_dir).is_none() {
            self.found(
                Check::Backends,
                Failure,
                "custom commands replace /clear, /new and /reset",
                "Rename one of them.",
            );
        }
        self.otherwise_ok(Check::Backends, details.join("; "));
    }

    fn limit(&mut self) {
        let seats = self.own_seats();
        let window = seats.iter().filter_map(|seat| seat.window).min().unwrap_or(Limit::LARGEST_WINDOW);
        let reported = seats.iter().filter_map(|seat| seat.compaction).map(|compaction| compaction.at).min();
        let (at, compacts_at) =
            (self.context.config.limit.at, reported.unwrap_or_else(|| self.layers.compacts_at(Some(window), None)));
        let limit = at.resolve(Some(window), Some(compacts_at), Tokens(0));
        if let Some(doubt) = unreachable_limit(at, limit, compacts_at) {
            self.flag(Check::Limit, if limit >= window { Failure } else { Warning }, doubt);
        }
        let resolved = if at.to_string() == limit.to_string() { String::new() } else { format!(", which is {limit}") };
        self.otherwise_ok(Check::Limit, format!("{at}{resolved} of a {window} window"));
    }
}
