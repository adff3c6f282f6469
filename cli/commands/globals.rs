//! The state folder and the output, which every command is given.

use std::path::Path;

use ctxswitch_claude::settings::Invocation;
use ctxswitch_claude::{process, settings};
use ctxswitch_config::Config;
use ctxswitch_rules::error::Result;
use ctxswitch_store::Store;
use ctxswitch_supervisor::{Context, import, sessions};
use ctxswitch_sys::os;

use crate::output::{self, Exit, Output};

pub struct Globals {
    pub store: Store,
    /// Whether the flag or the variable named the store.
    pub store_given: bool,
    pub output: Output,
}

impl Globals {
    pub fn as_arguments(&self) -> Vec<String> {
        let state = ["--state-dir".into(), self.store.root().to_string_lossy().into()];
        state.into_iter().chain(self.output.json.then(|| "--json".into())).collect()
    }

    /// The state folder that was named, or else the one that these hooks use. It is brought into today's format.
    pub fn store_of(&self, hooks: &Invocation) -> Store {
        let installed = hooks.state_dir.clone().filter(|_| !self.store_given);
        let store = installed.map_or_else(|| self.store.clone(), |dir| Store::locate(Some(dir)));
        if let Err(error) = import::if_due(&store) {
            output::warn(format!("what an earlier release has stored could not be imported: {error}"));
        }
        store
    }

    pub fn store_for(&self, project: &Path) -> Store {
        self.store_of(&hooks_of(project))
    }

    /// The state folder and the config that the project's hooks use.
    pub fn context_for(&self, project: &Path) -> Context {
        let hooks = hooks_of(project);
        let store = self.store_of(&hooks);
        Context { config: Config::load(&store, project, &hooks.flags), store }
    }

    /// Prints a result and succeeds.
    pub fn done<T: serde::Serialize>(&self, value: &T, for_people: impl FnOnce(&T) -> String) -> Result<Exit> {
        self.output.print(value, for_people);
        Ok(Exit::Success)
    }
}

pub fn hooks_of(project: &Path) -> Invocation {
    settings::effective_installation(project, &process::config_dir()).map(|found| found.invocation).unwrap_or_default()
}

/// For a command that only the user may run. `harm` is what an agent could do with it.
pub fn refuse_agents(store: &Store, command: &str, harm: &str) -> Result<()> {
    ctxswitch_rules::drive::refuse_agents(sessions::is_under_agent(store, os::own_pid()), command, harm)
}
