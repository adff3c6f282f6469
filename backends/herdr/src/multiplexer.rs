//! Looking at a pane and typing into it.

use std::time::{Duration, Instant};

use ctxswitch_core::{BackendError, Delivery, Line, Multiplexer, Obstacle, Pane, Pid, View};
use ctxswitch_rules::error::CallFailure;
use ctxswitch_sys::{env, os};

use crate::wire::{AgentsReply, Client, Method, PaneInfo, PaneReply, ProcessReply, ReadReply, Status};

pub struct Herdr;

pub fn client(pane: &Pane, budget: Duration) -> Client<'_> {
    Client { socket: &pane.socket, deadline: Instant::now() + budget }
}

fn hosts(client: &Client<'_>, pane: &PaneInfo, host: Pid) -> Result<bool, CallFailure> {
    let reply: ProcessReply = client.call(Method::Processes { pane_id: &pane.pane_id })?;
    // Windows has no foreground.
    let is_in_its_console = || reply.process_info.shell_pid.is_some_and(|shell| os::share_console(host, shell));
    Ok(reply.process_info.foreground_processes.iter().any(|process| process.pid == host) || is_in_its_console())
}

/// A pane that moves to another workspace gets a new id. The old one leads to it until the server is handed over;
/// after that only its process does.
fn locate(client: &Client<'_>, id: &str, host: Pid) -> Result<PaneInfo, BackendError> {
    let get = |pane_id: &str| client.call::<PaneReply>(Method::Get { pane_id }).map(|reply| reply.pane);
    let pane = match get(id) {
        Err(CallFailure::Rejected(gone @ BackendError::NotHosted(_))) => {
            let agents = client.call::<AgentsReply>(Method::Agents {})?.agents;
            get(&agents.iter().find(|pane| hosts(client, pane, host).unwrap_or(false)).ok_or(gone)?.pane_id)?
        }
        found => found?,
    };
    match hosts(client, &pane, host)? {
        true => Ok(pane),
        false => Err(BackendError::NotHosted(format!("pane {id} does not have process {host} in its foreground"))),
    }
}

impl Herdr {
    /// Sets the `$ctx` token of the sidebar for a day, if `pane` really hosts `host`.
    pub fn label(pane: &Pane, host: Pid, text: &str) {
        let client = client(pane, Duration::from_millis(500));
        if let Ok(found) = locate(&client, &pane.id, host) {
            let tokens = [("ctx", text)].into();
            let _ = client.send(Method::Label {
                pane_id: &found.pane_id,
                source: "user:ctxswitch",
                tokens,
                ttl_ms: 86_400_000,
            });
        }
    }

    /// Returns whether Herdr now shows the pane.
    pub fn focus(pane: &Pane) -> bool {
        client(pane, Duration::from_secs(5)).send(Method::Focus { pane_id: &pane.id }) == Delivery::Sent
    }
}

impl Multiplexer for Herdr {
    fn nominate(&self) -> Option<Pane> {
        Some(Pane { socket: env::text("HERDR_SOCKET_PATH")?, id: env::text("HERDR_PANE_ID")? })
    }

    fn view(&self, pane: &Pane, host: Pid, budget: Duration) -> Result<View, BackendError> {
        let client = client(pane, budget);
        let info = locate(&client, &pane.id, host)?;
        // Other sources scroll the application, or drop the styles.
        let screen: ReadReply =
            client.call(Method::Read { pane_id: &info.pane_id, source: "visible", format: "ansi" })?;
        let mut view = View::new(Pane { socket: pane.socket.clone(), id: info.pane_id }, screen.read.text);
        view.session = info.agent_session.and_then(|session| session.value.try_into().ok());
        view.obstacle = match info.agent_status {
            _ if info.scroll.is_some_and(|scroll| scroll.offset_from_bottom > 0) => Some(Obstacle::Scrolled),
            Status::Idle | Status::Done => None,
            Status::Blocked => Some(Obstacle::Dialog),
            Status::Other => Some(Obstacle::LooksBusy),
        };
        Ok(view)
    }

    fn paste(&self, pane: &Pane, text: &Line, budget: Duration) -> Delivery {
        client(pane, budget).send(Method::Paste { pane_id: &pane.id, text: text.as_str() })
    }

    fn enter(&self, pane: &Pane, budget: Duration) -> Delivery {
        client(pane, budget).send(Method::Keys { pane_id: &pane.id, keys: ["enter"] })
    }

    fn escape(&self, seen: &View, budget: Duration) -> Delivery {
        client(&seen.pane, budget).send(Method::Keys { pane_id: &seen.pane.id, keys: ["esc"] })
    }

    fn notify(&self, pane: &Pane, message: &Line, budget: Duration) {
        let _ = client(pane, budget).send(Method::Notify { title: "ctxswitch", body: message.as_str() });
    }
}
