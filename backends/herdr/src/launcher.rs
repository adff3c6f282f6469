//! Tabs. One call opens a tab with its command running in it, so nothing is typed.

use std::time::Duration;

use ctxswitch_core::{BackendError, Launcher, Opened, Pane, Tab};
use ctxswitch_sys::env;
use serde::de::IgnoredAny;

use crate::multiplexer::{Herdr, client};
use crate::wire::{LayoutNode, LayoutReply, Method, PaneReply};

/// The socket that Herdr's own command line would choose.
fn default_socket() -> String {
    let session = env::text("HERDR_SESSION").filter(|name| name != "default").map(|name| format!("sessions/{name}"));
    let dir = env::xdg("XDG_CONFIG_HOME", ".config").with_file_name("herdr").join(session.unwrap_or_default());
    env::text("HERDR_SOCKET_PATH").unwrap_or_else(|| dir.join("herdr.sock").display().to_string())
}

impl Launcher for Herdr {
    fn open(&self, tab: &Tab, budget: Duration) -> Result<Opened, BackendError> {
        let socket = tab.beside.as_ref().map_or_else(default_socket, |pane| pane.socket.clone());
        let server = Pane { socket, id: String::new() };
        let client = client(&server, budget);
        let beside =
            tab.beside.as_ref().and_then(|pane| client.call::<PaneReply>(Method::Get { pane_id: &pane.id }).ok());
        let created: LayoutReply = client.call(Method::OpenTab {
            workspace_id: beside.as_ref().map(|reply| reply.pane.workspace_id.as_str()),
            tab_label: tab.title.as_str(),
            root: LayoutNode::Pane { command: &tab.command, cwd: &tab.dir.to_string_lossy() },
            focus: false,
        })?;
        Ok(Opened::pane(Pane { socket: server.socket.clone(), id: created.layout.focused_pane_id }))
    }

    fn close(&self, pane: &Pane, budget: Duration) -> Result<(), BackendError> {
        let client = client(pane, budget);
        let found: PaneReply = client.call(Method::Get { pane_id: &pane.id })?;
        Ok(client.call::<IgnoredAny>(Method::Close { pane_id: &found.pane.pane_id }).map(drop)?)
    }
}
