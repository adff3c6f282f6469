//! Which backends would work for a session started where this process runs.

use std::path::Path;

use ctxswitch_claude::keybindings;
use ctxswitch_native::package::Package;
use ctxswitch_rules::{BackendName, Pid};
use ctxswitch_sys::os;
use serde::Serialize;

use crate::registry::{Backends, ENTER_IS_REBOUND, MOCK, NATIVE};

#[derive(Debug, Serialize)]
pub struct Availability {
    pub name: BackendName,
    pub available: bool,
    pub detail: String,
}

impl Availability {
    pub fn needs_mod(&self) -> bool {
        self.name.as_str() == NATIVE
    }
}

impl Backends<'_> {
    pub fn survey(&self, claude_dir: &Path) -> Vec<Availability> {
        let examine = |name: BackendName| {
            let found = self.examine(&name, claude_dir);
            Availability { name, available: found.is_ok(), detail: found.unwrap_or_else(|why| why) }
        };
        self.names().into_iter().map(examine).collect()
    }

    fn examine(&self, name: &BackendName, claude_dir: &Path) -> Result<String, String> {
        if name.as_str() == NATIVE {
            let installed = Package::new(claude_dir).has_mod();
            return if installed { Ok("the mod is installed".into()) } else { Err("the mod is not installed".into()) };
        }
        let found = if name.as_str() == MOCK {
            self.multiplexer(name).map(|_| "for tests; `auto` never takes it".into())
        } else if !keybindings::enter_submits(claude_dir) {
            return Err(ENTER_IS_REBOUND.into());
        } else {
            // Under an agent's Bash, it is an ancestor that has the terminal.
            let has_terminal = |pid: &Pid| os::process(*pid).is_some_and(|process| process.foreground);
            let hosting = self.hosting(name, os::lineage(os::own_pid()).find(has_terminal));
            hosting.map(|hosting| format!("this is its pane {}", hosting.pane.id))
        };
        found.map_err(|error| error.to_string())
    }
}
