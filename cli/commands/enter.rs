use std::io::IsTerminal;
use std::path::PathBuf;

use clap::Args;
use ctxswitch_core::error::{Error, Result};
use ctxswitch_core::format::Format;
use ctxswitch_core::reset::Started;
use ctxswitch_core::{Pid, RequestId};
use ctxswitch_store as store;
use ctxswitch_supervisor::launch::{self, Inheritance};
use ctxswitch_sys::{env, os};

use super::globals::Globals;
use crate::output::Exit;

/// What a new tab runs: Claude Code as the request describes it, and then a shell, so that the tab stays for review.
#[derive(Args)]
pub struct Enter {
    id: RequestId,
}

impl Enter {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let (store, folder) = (&globals.store, globals.store.folder(&self.id));
        let receipt = store.receipt(&self.id)?;
        // A terminal that restores its tabs, or opens one late, must not start the work a second time.
        let launch = receipt.request.launch.as_ref().filter(|_| receipt.end.is_none() && !folder.started().exists());
        let launch =
            launch.ok_or_else(|| Error::refused("this launch is over", "Run `ctxswitch new-session` again."))?;
        if env::text("TERM_PROGRAM").as_deref() == Some("iTerm.app") {
            let channels = ["red", "green", "blue"].into_iter().zip(launch.colour().0);
            channels.for_each(|(channel, value)| eprint!("\x1b]6;1;bg;{channel};brightness;{value}\x07"));
        }
        let in_project = |program: &std::path::Path, inherited: &Inheritance| {
            let mut command = inherited.command(program, &launch.project);
            command.envs(launch.config_dir.iter().map(|dir| ("CLAUDE_CONFIG_DIR", dir)));
            command
        };
        // A helper of release 0.1.0 offers nothing.
        let claude = Inheritance::fetch(store, self.id.as_str()).map(Option::unwrap_or_default).and_then(|inherited| {
            let arguments = launch::arguments(store, &receipt.request, launch, &inherited);
            in_project(&launch.claude, &inherited).args(arguments).spawn()
        });
        let seat = claude.as_ref().map_err(|error| format!("{} could not start: {error}", launch.claude.display()));
        let seat = seat
            .and_then(|child| os::seat_of(Pid(child.id())).ok_or("Claude Code exited at once in the new tab".into()));
        let recorded = store::write_record(&folder.started(), &Started { format: Format, seat });
        // Ctrl-C in its tab is for Claude Code alone.
        os::outlive_interrupts();
        claude?.wait()?;
        recorded?;
        if std::io::stdin().is_terminal() {
            return Err(os::become_process(&mut in_project(&os::users_shell(), &Inheritance::default())).into());
        }
        Ok(Exit::Success)
    }
}

/// What a tab runs for a chain that is started again. It becomes Claude Code.
#[derive(Args)]
pub struct Reenter {
    offer: String,
    claude: PathBuf,
    project: PathBuf,
}

impl Reenter {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let over = || Error::refused("this start is over", "Run `ctxswitch resume` again.");
        let inherited = Inheritance::fetch(&globals.store, &self.offer)?.ok_or_else(over)?;
        Err(os::become_process(inherited.command(&self.claude, &self.project).args(&inherited.arguments)).into())
    }
}
