//! Looking at a pane and typing into it.
//!
//! Keys go through a paste buffer, never `send-keys`, which reaches every synchronized pane and drops a trailing
//! semicolon. Each send checks the pane inside tmux, in the same call, because copy mode swallows input with exit 0.

use std::path::Path;
use std::time::Duration;

use ctxswitch_core::{BackendError, Cursor, Delivery, Edit, Line, Multiplexer, Obstacle, Pane, Pid, Time, View};
use ctxswitch_sys::{env, os};

use crate::client::{run, target};

/// A format for what a key changes: the cursor, and the second of the last key from an attached client. The second is
/// left out unless keys go to this pane. It changes when tmux gets the key, well before the program draws it.
const STAMP: &str = "#{cursor_x}.#{cursor_y}.\
    #{?#{&&:#{session_attached},#{&&:#{window_active},#{||:#{pane_active},#{pane_synchronized}}}},#{session_activity},}";
/// The pane's option that holds the line last pasted, in hexadecimal so that it needs no quoting.
const PASTED: &str = "@ctxswitch_pasted";
const HOME: &str = "\x1b[H";
const DELETE: &str = "\x1b[3~";
const UP: &str = "\x1b[A";
const END: &str = "\x1b[F";

pub struct Tmux;

fn to_hex(line: &Line) -> String {
    line.as_str().bytes().map(|byte| format!("{byte:02x}")).collect()
}

fn from_hex(hex: &str) -> Option<Line> {
    let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok());
    String::from_utf8(bytes.collect::<Option<_>>()?).ok()?.parse().ok()
}

/// Whether a key came in this second or the one before. After that, any new key must change the stamp.
fn is_recent(second: &str) -> bool {
    second.parse::<i64>().is_ok_and(|second| second.abs_diff(Time::now().millis() / 1000) <= 1)
}

/// From 3.7 on, tmux pastes Escape as `^[` unless it is given a flag, which earlier versions refuse.
fn flag_for_raw_bytes(pane: &Pane, budget: Duration) -> Result<&'static str, BackendError> {
    let usage = run(&pane.socket, &["list-commands", "-F", "#{command_list_usage}", "paste-buffer"], "", budget)?;
    Ok(if usage.split(']').next().is_some_and(|flags| flags.contains('S')) { "-S" } else { "" })
}

/// Makes `edit` if the pane takes input and, where a `stamp` is given, still has it.
fn send(pane: &Pane, edit: Edit<'_>, stamp: Option<&str>, budget: Duration) -> Delivery {
    let id = &pane.id;
    let noting = |line| format!("set-option -p -t '{id}' {PASTED} {} ;", to_hex(line));
    let (bytes, flags, note) = match edit {
        Edit::Paste(line) => (line.to_string(), "-p -d", noting(line)),
        Edit::Unqueue(line) => (UP.into(), "-d", noting(line)),
        Edit::Enter => ("\r".into(), "-d", String::new()),
        // Each Home goes up a row. Deleting forwards from the start cannot reach a key that was typed at the end.
        Edit::EraseFirst { characters, rows } => (
            [HOME.repeat(rows + 2), DELETE.repeat(characters), END.repeat(rows + 2)].concat(),
            "-d",
            format!("set-option -p -u -t '{id}' {PASTED} ;"),
        ),
        Edit::RetypeShellMark { rows } => {
            ([&HOME.repeat(rows + 2), DELETE, "!", &END.repeat(rows + 2)].concat(), "-d", String::new())
        }
    };
    send_bytes(pane, &bytes, (flags, &note), stamp, budget)
}

/// `flags` are those of the paste, and `note` is a command that follows it.
fn send_bytes(
    pane: &Pane,
    bytes: &str,
    (flags, note): (&str, &str),
    stamp: Option<&str>,
    budget: Duration,
) -> Delivery {
    let id = match target(pane) {
        Ok(id) => id,
        Err(error) => return Delivery::Refused(error.to_string()),
    };
    let raw = match bytes.contains('\x1b').then(|| flag_for_raw_bytes(pane, budget)).transpose() {
        Ok(flag) => flag.unwrap_or_default(),
        Err(error) => return Delivery::Refused(error.to_string()),
    };
    let buffer = format!("ctxswitch-{}-{}", std::process::id(), &id[1..]);
    let (now, then) = stamp.map_or(("", ""), |stamp| (STAMP, stamp));
    let open = format!("#{{==:#{{pane_id}}.#{{pane_in_mode}}#{{pane_input_off}}#{{pane_dead}}.{now},{id}.000.{then}}}");
    let paste = format!("paste-buffer {flags} {raw} -b {buffer} -t '{id}' ; {note} display-message -p sent");
    let discard = format!("delete-buffer -b {buffer} ; display-message -p refused");
    let arguments = ["load-buffer", "-b", &buffer, "-", ";", "if-shell", "-F", "-t", id, &open, &paste, &discard];
    run(&pane.socket, &arguments, bytes, budget).map_or_else(Delivery::from, |answer| match answer.trim() {
        "sent" => Delivery::Sent,
        "refused" => Delivery::Refused("the pane has just changed, is in copy mode, or takes no input".into()),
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
        let facts = &format!("#{{pane_id}} #{{pane_tty}} #{{pane_in_mode}} #{{pane_input_off}} {STAMP} #{{{PASTED}}}");
        let arguments = ["display-message", "-p", "-t", id, facts, ";", "capture-pane", "-p", "-e", "-t", id];
        let output = run(&pane.socket, &arguments, "", budget)?;
        let (facts, screen) = output.split_once('\n').unwrap_or_default();
        let not_hosted =
            || BackendError::NotHosted(format!("pane {id} does not have process {host} in its foreground"));
        let [found, tty, in_mode, input_off, stamp, pasted] = facts.splitn(6, ' ').collect::<Vec<_>>()[..] else {
            return Err(not_hosted());
        };
        if found != id || !os::reads_from(host, Path::new(tty)) {
            return Err(not_hosted());
        }
        let [x, y, last_key] = stamp.split('.').collect::<Vec<_>>()[..] else { return Err(not_hosted()) };
        let mut view = View::new(pane.clone(), screen.into());
        view.cursor = x.parse().ok().zip(y.parse().ok()).map(|(x, y)| Cursor { x, y });
        view.obstacle = (in_mode != "0")
            .then_some(Obstacle::Scrolled)
            .or((input_off != "0").then_some(Obstacle::InputOff))
            .or(is_recent(last_key).then_some(Obstacle::Typing));
        (view.stamp, view.pasted) = (Some(stamp.into()), from_hex(pasted));
        Ok(view)
    }

    fn paste(&self, pane: &Pane, text: &Line, budget: Duration) -> Delivery {
        send(pane, Edit::Paste(text), None, budget)
    }

    fn enter(&self, pane: &Pane, budget: Duration) -> Delivery {
        send(pane, Edit::Enter, None, budget)
    }

    fn edit_if_unchanged(&self, seen: &View, edit: Edit<'_>, budget: Duration) -> Delivery {
        send(&seen.pane, edit, seen.stamp.as_deref(), budget)
    }

    fn escape(&self, seen: &View, budget: Duration) -> Delivery {
        send_bytes(&seen.pane, "\x1b", ("-d", ""), seen.stamp.as_deref(), budget)
    }

    fn forget_paste(&self, pane: &Pane, budget: Duration) {
        let _ = target(pane).map(|id| run(&pane.socket, &["set-option", "-p", "-u", "-t", id, PASTED], "", budget));
    }

    fn show_hold(&self, pane: &Pane, hold: &Line, budget: Duration) {
        self.notify(pane, hold, budget);
    }

    fn notify(&self, pane: &Pane, message: &Line, budget: Duration) {
        let Ok(id) = target(pane) else { return };
        // The message is a format, in which `#(...)` runs a command.
        let text = format!(" {} ", message.as_str().replace('#', "##").replace('%', "%%"));
        let _ = run(&pane.socket, &["display-message", "-d", "10000", "-t", id, &text], "", budget);
    }
}
