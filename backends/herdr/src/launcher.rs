//! Tabs. Herdr opens one with the user's shell in it, and has no call that runs a command.

use std::collections::BTreeMap;
use std::time::Duration;

use ctxswitch_core::{BackendError, Launcher, Opened, Pane, Tab, text};
use ctxswitch_sys::env;
use serde::de::IgnoredAny;

use crate::multiplexer::{Herdr, client};
use crate::wire::{Method, PaneReply, TabReply};

/// The command travels in a variable, so what is typed is the same in every shell and holds nobody's text.
const TYPED: &str = r#" exec sh -c 'run=$CTXSWITCH_RUN; unset CTXSWITCH_RUN; eval "$run"'"#;

impl Launcher for Herdr {
    fn open(&self, tab: &Tab, budget: Duration) -> Result<Opened, BackendError> {
        let default_socket =
            || env::xdg("XDG_CONFIG_HOME", ".config").with_file_name("herdr/herdr.sock").display().to_string();
        let socket = tab.beside.as_ref().map(|pane| pane.socket.clone()).or_else(|| env::text("HERDR_SOCKET_PATH"));
        let server = Pane { socket: socket.unwrap_or_else(default_socket), id: String::new() };
        let client = client(&server, budget);
        let beside =
            tab.beside.as_ref().and_then(|pane| client.call::<PaneReply>(Method::Get { pane_id: &pane.id }).ok());
        let run = format!("exec {}", text::shell_line(&tab.command));
        let created: TabReply = client.call(Method::CreateTab {
            workspace_id: beside.as_ref().map(|reply| reply.pane.workspace_id.as_str()),
            cwd: &tab.dir.to_string_lossy(),
            label: tab.title.as_str(),
            env: BTreeMap::from([("CTXSWITCH_RUN", run.as_str())]),
            focus: false,
        })?;
        let pane_id = &created.root_pane.pane_id;
        client.call::<IgnoredAny>(Method::Paste { pane_id, text: TYPED })?;
        client.call::<IgnoredAny>(Method::Keys { pane_id, keys: ["enter"] })?;
        Ok(Opened::pane(Pane { socket: server.socket.clone(), id: pane_id.clone() }))
    }

    fn close(&self, pane: &Pane, budget: Duration) -> Result<(), BackendError> {
        let client = client(pane, budget);
        let found: PaneReply = client.call(Method::Get { pane_id: &pane.id })?;
        Ok(client.call::<IgnoredAny>(Method::Close { pane_id: &found.pane.pane_id }).map(drop)?)
    }
}
