//! tmux 3.2 or later. Internal to ctxswitch: any release can change it.
//!
//! Keys go through a paste buffer, never `send-keys`, which reaches every synchronized pane and drops a trailing
//! semicolon. Each send checks the pane inside tmux, in the same call, because copy mode swallows input with exit 0.

mod launcher;

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use ctxswitch_core::error::CallFailure;
use ctxswitch_core::{BackendError, Cursor, Delivery, Line, Multiplexer, Obstacle, Pane, Pid, View};
use ctxswitch_sys::env;
use ctxswitch_sys::os::{self, RunError};

pub use launcher::Detached;

pub struct Tmux;

/// An empty `socket` means the default server.
fn run(socket: &str, arguments: &[&str], input: &str, budget: Duration) -> Result<String, CallFailure> {
    let server = Some(socket).filter(|socket| !socket.is_empty()).map(|socket| format!("-S{socket}"));
    // Without -u, a client in a plain locale replaces what is not ASCII.
    match os::run(Command::new("tmux").arg("-u").args(server).args(arguments), input.as_bytes(), budget) {
        Ok(done) if done.status.success() => Ok(done.stdout),
        Ok(done) => Err(match done.stderr.trim() {
            why if why.contains("Permission denied") || why.contains("not permitted") => {
                CallFailure::Rejected(BackendError::Forbidden(format!("the tmux socket {socket}")))
            }
            why if why.starts_with("can't find") => CallFailure::Rejected(BackendError::NotHosted(why.into())),
            why if why.starts_with("no server") || why.starts_with("error connecting") => {
                CallFailure::Rejected(BackendError::Unavailable(why.into()))
            }
            why => CallFailure::Unanswered(format!("tmux failed: {why}")),
        }),
        Err(RunError::Start(error)) => Err(CallFailure::Rejected(BackendError::Unavailable(format!("tmux: {error}")))),
        Err(error) => Err(CallFailure::Unanswered(format!("tmux {error}"))),
    }
}

/// An empty target would mean the active pane, and the id goes into a command string.
fn target(pane: &Pane) -> Result<&str, BackendError> {
    let valid = pane.id.strip_prefix('%').is_some_and(|n| !n.is_empty() && n.bytes().all(|b| b.is_ascii_digit()));
    valid.then_some(pane.id.as_str()).ok_or_else(|| BackendError::NotHosted(format!("{:?} is no tmux pane", pane.id)))
}

fn send(pane: &Pane, bytes: &str, paste_flags: &str, budget: Duration) -> Delivery {
    let id = match target(pane) {
        Ok(id) => id,
        Err(error) => return Delivery::Refused(error.to_string()),
    };
    let buffer = format!("ctxswitch-{}-{}", std::process::id(), &id[1..]);
    let open = format!("#{{==:#{{pane_id}}.#{{pane_in_mode}}#{{pane_input_off}}#{{pane_dead}},{id}.000}}");
    let paste = format!("paste-buffer {paste_flags} -b {buffer} -t '{id}' ; display-message -p sent");
    let discard = format!("delete-buffer -b {buffer} ; display-message -p refused");
    let arguments = ["load-buffer", "-b", &buffer, "-", ";", "if-shell", "-F", "-t", id, &open, &paste, &discard];
    run(&pane.socket, &arguments, bytes, budget).map_or_else(Delivery::from, |answer| match answer.trim() {
        "sent" => Delivery::Sent,
        "refused" => Delivery::Refused("the pane is gone, in copy mode, or has its input turned off".into()),
        other => Delivery::Unknown(format!("tmux answered {other:?}")),
    })
}

impl Multiplexer for Tmux {
    fn nominate(&self) -> Option<Pane> {
        // SOCKET,PID,SESSION, where the socket's path can hold commas too.
        Some(Pane { socket: env::text("TMUX")?.rsplitn(3, ',').last()?.into(), id: env::text("TMUX_PANE")? })
    }

    fn view(&self, pane: &Pane, host: Pid, budget: Duration) -> Result<View, BackendError> {
        let id = target(pane)?;
        let facts = "#{pane_id} #{pane_tty} #{pane_in_mode} #{pane_input_off} #{cursor_x} #{cursor_y}";
        let arguments = ["display-message", "-p", "-t", id, facts, ";", "capture-pane", "-p", "-e", "-t", id];
        let output = run(&pane.socket, &arguments, "", budget)?;
        let (facts, screen) = output.split_once('\n').unwrap_or_default();
        let not_hosted =
            || BackendError::NotHosted(format!("pane {id} does not have process {host} in its foreground"));
        let [found, tty, in_mode, input_off, x, y] = facts.split(' ').collect::<Vec<_>>()[..] else {
            return Err(not_hosted());
        };
        if found != id || !os::process(host).is_some_and(|process| process.reads_from(Path::new(tty))) {
            return Err(not_hosted());
        }
        let mut view = View::new(pane.clone(), screen.into());
        view.cursor = x.parse().ok().zip(y.parse().ok()).map(|(x, y)| Cursor { x, y });
        view.obstacle =
            (in_mode != "0").then_some(Obstacle::Scrolled).or((input_off != "0").then_some(Obstacle::InputOff));
        Ok(view)
    }

    fn paste(&self, pane: &Pane, text: &Line, budget: Duration) -> Delivery {
        send(pane, text.as_str(), "-p -d", budget)
    }

    fn enter(&self, pane: &Pane, budget: Duration) -> Delivery {
        send(pane, "\r", "-d", budget)
    }

    fn notify(&self, pane: &Pane, message: &Line, budget: Duration) {
        let Ok(id) = target(pane) else { return };
        // The message is a format, in which `#(...)` runs a command.
        let text = format!(" {} ", message.as_str().replace('#', "##").replace('%', "%%"));
        let _ = run(&pane.socket, &["display-message", "-d", "10000", "-t", id, &text], "", budget);
    }
}
