use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::Command;

use clap::Args;
use ctxswitch_rules::chain::RequestEvent;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::{Pid, RequestId};
use ctxswitch_store::{self as store, Logs, Storage};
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
        let store = &globals.store;
        let (receipt, is_first) = (store.receipt(&self.id)?, store.request(&self.id)?.tab.is_none());
        // A terminal that restores its tabs, or opens one late, must not start the work a second time.
        let launch = receipt.request.launch.as_ref().filter(|_| receipt.end.is_none() && is_first);
        let launch =
            launch.ok_or_else(|| Error::refused("this launch is over", "Run `ctxswitch new-session` again."))?;
        if env::text("TERM_PROGRAM").as_deref() == Some("iTerm.app") {
            let channels = ["red", "green", "blue"].into_iter().zip(launch.colour().0);
            channels.for_each(|(channel, value)| eprint!("\x1b]6;1;bg;{channel};brightness;{value}\x07"));
        }
        let config_dir = || launch.config_dir.iter().map(|dir| ("CLAUDE_CONFIG_DIR", dir));
        let start = || {
            let inherited = Inheritance::fetch(store, self.id.as_str()).map_err(|error| error.to_string())?;
            let inherited = inherited.ok_or("the caller's options were no longer on offer")?;
            let arguments = launch::arguments(store, &receipt.request, launch, &inherited);
            let mut command = inherited.claude(&launch.claude, &arguments, &launch.project)?;
            let started = command.envs(config_dir()).spawn();
            started.map_err(|error| format!("{} could not start: {error}", command.get_program().display()))
        };
        let claude = start();
        let seat = claude
            .as_ref()
            .map_err(String::clone)
            .and_then(|child| os::seat_of(Pid(child.id())).ok_or("Claude Code exited at once in the new tab".into()));
        let recorded = store.log_of_request(&self.id, RequestEvent::TabStarted(seat));
        // Ctrl-C in its tab is for Claude Code alone.
        os::outlive_interrupts();
        claude.map_err(|why| Error::refused(why, ""))?.wait()?;
        recorded?;
        if std::io::stdin().is_terminal() {
            let mut shell = Inheritance::default().apply(Command::new(os::users_shell()), &launch.project);
            return Err(os::become_process(shell.envs(config_dir())).into());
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
        let why = match inherited.claude(&self.claude, &inherited.arguments, &self.project) {
            Ok(mut command) => format!(
                "{} could not start: {}",
                command.get_program().to_owned().display(),
                os::become_process(&mut command)
            ),
            Err(why) => why,
        };
        store::write_unsynced(&globals.store.run_path(&self.offer, "refusal"), &why)?;
        Err(Error::refused(why, ""))
    }
}

/// Prints how this process is confined. It is run behind the user's wrapper.
#[derive(Args)]
pub struct Confinement {}

impl Confinement {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let found = os::confinement(os::own_pid())
            .ok_or_else(|| Error::refused("this process cannot be examined", "Is /proc mounted?"))?;
        globals.done(&found, |found| serde_json::to_string(found).unwrap_or_default())
    }
}
