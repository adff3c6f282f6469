//! Whether the settings hold what `install` would write.

use ctxswitch_claude::event::Event;
use ctxswitch_claude::settings::{self, Access, Installation, Settings, team};

use ctxswitch_sys::{file, os};

use super::examination::{Examination, REINSTALL};
use super::finding::Check;
use super::finding::Level::{Failure, Warning};
use crate::commands::install;

impl Examination<'_> {
    pub fn installation(&mut self) {
        if let Some(installed) = self.hooks() {
            if installed.invocation.is_teams() {
                self.otherwise_ok(Check::StatusLine, "a team's installation leaves it alone");
            } else {
                self.status_line();
            }
            self.rules(&installed);
        }
    }

    fn hooks(&mut self) -> Option<Installation> {
        if let Some(off) = self.layers.hooks_off() {
            self.flag(Check::Hooks, Failure, off);
        }
        let calls: Vec<_> = self.settings.iter().flat_map(|settings| settings.ctxswitch_hooks(&Event::Stop)).collect();
        let by_hand = calls.iter().filter(|scope| scope.is_none()).count();
        // Of the installations that `install` finds, only the one that wins acts.
        let known = settings::installations(self.project, self.claude_dir).count();
        let is_doubled = calls.len() > 1 && (by_hand > 0 || calls.len() > known);
        let installed =
            self.settings.iter().filter_map(Settings::installation).min_by_key(|it| it.invocation.is_teams());
        if is_doubled {
            self.found(
                Check::Hooks,
                Failure,
                "ctxswitch is called twice for each event",
                "Remove the entries that were added by hand.",
            );
        }
        let Some(installed) = installed else {
            let (level, detail) =
                if by_hand > 0 { (Warning, "set up by hand") } else { (Failure, "not installed for this project") };
            self.found(Check::Hooks, level, detail, "`ctxswitch install` sets up automatic resets.");
            return None;
        };
        let program = installed.program();
        if installed.invocation.is_teams() && os::which(team::PROGRAM).is_none() {
            let remedy = "Add its folder to the PATH, or run `ctxswitch install`.";
            self.found(Check::Hooks, Failure, "the team's hooks find no `ctxswitch` on the PATH", remedy);
        } else if !os::is_executable(&program) {
            self.found(
                Check::Hooks,
                Failure,
                format!("they call {}, which has moved", installed.binary.display()),
                REINSTALL,
            );
        } else if file::canonicalize(&program).ok() != file::canonicalize(ctxswitch_supervisor::binary()).ok() {
            self.found(Check::Hooks, Warning, format!("they call another binary, {}", program.display()), REINSTALL);
        }
        let is_missing = |needed: &settings::Registration| {
            !ctxswitch_hooks::is_dispensable(&needed.event)
                && installed.registrations.iter().all(|found| found.event != needed.event)
        };
        let level = if ctxswitch_hooks::registrations(&Default::default(), None).iter().any(is_missing) {
            Failure
        } else {
            Warning
        };
        let drifted = ctxswitch_hooks::drift(&self.context.config, &installed.registrations);
        if !drifted.is_empty() {
            self.found(Check::Hooks, level, format!("missing or out of date: {}", drifted.join(", ")), REINSTALL);
        }
        let knows = |event| self.version.is_none_or(|version| version.knows(event));
        for unknown in installed.registrations.iter().filter(|found| !knows(&found.event)).collect::<Vec<_>>() {
            self.found(Check::Hooks, Failure, format!("this Claude Code has no {} event", unknown.event), REINSTALL);
        }
        let whose = if installed.invocation.is_teams() { ", from the team's settings" } else { "" };
        self.otherwise_ok(Check::Hooks, format!("{} events{whose}", installed.registrations.len()));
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
            self.found(Check::StatusLine, Warning, detail, "`ctxswitch install` wraps the new one.");
        }
        self.otherwise_ok(Check::StatusLine, "wrapped");
    }

    fn rules(&mut self, installed: &Installation) {
        let permissions: Vec<_> = self.settings.iter().map(|settings| &settings.permissions).collect();
        let has_teams_rules = installed.invocation.is_teams();
        let needed =
            if has_teams_rules { team::rules() } else { install::rules(self.context, &installed.binary) }.into_iter();
        let missing: Vec<_> =
            needed.filter(|rule| permissions.iter().all(|found| !found.allow.contains(rule))).collect();
        for rule in missing {
            // The automatic reset runs no command.
            self.found(Check::Rules, Warning, format!("{rule} is missing"), REINSTALL);
        }
        for access in Access::BOTH {
            if let Some(barrier) = self.layers.barrier(access, &self.context.store) {
                self.flag(Check::Rules, Failure, barrier);
            }
        }
        self.otherwise_ok(Check::Rules, "present");
    }
}
