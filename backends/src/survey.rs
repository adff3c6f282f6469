//! Which backends would work for a session started where this process runs.

use std::path::Path;

use ctxswitch_core::reset::CALL_BUDGET;
use ctxswitch_core::{BackendName, Pid, os};
use ctxswitch_native::package::Package;
use serde::Serialize;

use crate::{Backends, NATIVE};

#[derive(Debug, Serialize)]
pub struct Availability {
    pub name: BackendName,
    pub available: bool,
    pub detail: String,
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
            let installed = Package::new(claude_dir).mod_dir().join("hooks/register.js").exists();
            return if installed { Ok("the mod is installed".into()) } else { Err("the mod is not installed".into()) };
        }
        let terminal = self.multiplexer(name).map_err(|error| error.to_string())?;
        if name.as_str() == "mock" {
            return Ok("for tests; `auto` never takes it".into());
        }
        let pane = terminal.nominate().ok_or("this terminal is not one of its panes")?;
        // Under an agent's Bash, it is an ancestor that has the terminal.
        let host = os::lineage(Pid(std::process::id()))
            .find(|pid| os::process(*pid).is_some_and(|process| process.foreground));
        let view = terminal.view(&pane, host.ok_or("this process has no terminal")?, CALL_BUDGET);
        view.map(|view| format!("this is its pane {}", view.pane.id)).map_err(|error| error.to_string())
    }
}
