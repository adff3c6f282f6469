//! How the engine reaches a session.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::ids::{Line, Pid, SessionId};
use crate::telemetry::Activity;

/// A pane of one multiplexer. Pane ids repeat between servers, so the server is part of the name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pane {
    /// The server's socket, or whatever else names it.
    pub socket: String,
    /// The multiplexer's own id for the pane.
    pub id: String,
}

/// A cell on the screen, counted from 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    /// The column.
    pub x: u16,
    /// The row.
    pub y: u16,
}

/// One look at a pane. Build it with [`View::new`] and set what else is known.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct View {
    /// The pane under its present name, which differs from the one asked for if it has moved.
    pub pane: Pane,
    /// The visible rows, with their SGR styles.
    pub screen: String,
    /// The terminal's cursor, hidden or not.
    pub cursor: Option<Cursor>,
    /// What the multiplexer knows to be in the way of input, such as copy mode.
    pub obstacle: Option<Obstacle>,
    /// What the session is doing, only if that is known for certain rather than guessed from the screen.
    pub activity: Option<Activity>,
    /// The session that the multiplexer believes to be in the pane.
    pub session: Option<SessionId>,
    /// What [`Multiplexer::edit_if_unchanged`] compares, in a form that only the multiplexer reads.
    #[serde(skip)]
    pub stamp: Option<String>,
    /// The line that ctxswitch last pasted here, from any process, if the multiplexer keeps a note of it.
    #[serde(skip)]
    pub pasted: Option<Line>,
}

impl View {
    /// A view that knows nothing beyond the screen.
    pub fn new(pane: Pane, screen: String) -> Self {
        Self { pane, screen, cursor: None, obstacle: None, activity: None, session: None, stamp: None, pasted: None }
    }
}

/// Why a session that can be reached cannot take input now.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Obstacle {
    /// The input box holds text.
    Draft,
    /// A draft was put aside and would come back after a clear.
    Stash,
    /// Input waits for its turn.
    Queued,
    /// A dialog has the keyboard.
    Dialog,
    /// The view is scrolled, or the pane is in copy mode.
    Scrolled,
    /// The pane discards input.
    InputOff,
    /// No input box was recognised.
    UnknownLayout,
    /// A guess that a turn is running. Better evidence can overrule it.
    LooksBusy,
    /// The user pressed Esc and has sent nothing since.
    Interrupted,
    /// The user pressed a key a moment ago, and more may follow.
    Typing,
}

/// Why a pane or a session could not be looked at.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BackendError {
    /// No usable answer came. Asking again may help.
    #[error("{0}")]
    Unavailable(String),
    /// The pane is gone or hosts another process. The request ends at once.
    #[error("{0}")]
    NotHosted(String),
    /// The system denied access, as a sandbox does.
    #[error("{0}: access is denied, probably by a sandbox")]
    Forbidden(String),
    /// The backend has no such ability.
    #[error("{0}")]
    Unsupported(String),
}

impl BackendError {
    /// Classifies a failure to reach `what`.
    pub fn from_io(what: impl fmt::Display, error: &std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::PermissionDenied => Self::Forbidden(what.to_string()),
            _ => Self::Unavailable(format!("{what}: {error}")),
        }
    }
}

/// How a send ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[must_use]
pub enum Delivery {
    /// It was handed over.
    Sent,
    /// It certainly did nothing.
    Refused(String),
    /// It may have happened, or may still happen. It is never sent again.
    Unknown(String),
}

/// One change to the input box.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Edit<'a> {
    /// Pastes this line, without Enter.
    Paste(&'a Line),
    /// Presses Enter.
    Enter,
    /// Brings this line, which waits in Claude Code's queue, back into the empty box.
    Unqueue(&'a Line),
    /// Deletes this many characters from the start of a box of this many rows. Whatever follows them stays.
    EraseFirst {
        /// How many to delete.
        characters: usize,
        /// The height of the box.
        rows: usize,
    },
    /// Deletes the `!` at the start of a box of this many rows and types it there again, which turns shell mode on.
    RetypeShellMark {
        /// The height of the box.
        rows: usize,
    },
}

/// A terminal multiplexer. It checks nothing about Claude Code: ctxswitch decides when input is safe.
///
/// Every call must return within its `budget`.
pub trait Multiplexer {
    /// The pane that this process's environment names, if any. It may be stale.
    fn nominate(&self) -> Option<Pane>;

    /// Looks at `pane`. Fails with [`BackendError::NotHosted`] unless input to it would reach the process `host`.
    fn view(&self, pane: &Pane, host: Pid, budget: Duration) -> Result<View, BackendError>;

    /// Pastes `text`, bracketed and without Enter, into this pane alone.
    fn paste(&self, pane: &Pane, text: &Line, budget: Duration) -> Delivery;

    /// Presses Enter in this pane alone.
    fn enter(&self, pane: &Pane, budget: Duration) -> Delivery;

    /// Shows a message to the person, outside the pane's input. Best effort.
    fn notify(&self, _pane: &Pane, _message: &Line, _budget: Duration) {}

    /// Shows what holds a reset back, without calling for the person's attention. Best effort.
    fn show_hold(&self, _pane: &Pane, _hold: &Line, _budget: Duration) {}

    /// Makes `edit` only if the pane has had no input since `seen`, checking and acting in one step. The default
    /// cannot check, so it pastes and presses Enter regardless, and never erases.
    fn edit_if_unchanged(&self, seen: &View, edit: Edit<'_>, budget: Duration) -> Delivery {
        match edit {
            Edit::Paste(text) => self.paste(&seen.pane, text, budget),
            Edit::Enter => self.enter(&seen.pane, budget),
            Edit::Unqueue(_) | Edit::EraseFirst { .. } | Edit::RetypeShellMark { .. } => {
                Delivery::Refused("this multiplexer cannot erase".into())
            }
        }
    }

    /// Presses Esc in the pane of `seen`, if possible only if it has had no input since. The default cannot.
    fn escape(&self, _seen: &View, _budget: Duration) -> Delivery {
        Delivery::Refused("this multiplexer cannot press Esc".into())
    }

    /// Drops the note that [`View::pasted`] reports. Best effort.
    fn forget_paste(&self, _pane: &Pane, _budget: Duration) {}
}

/// What a backend saw when it was probed, in a form that only it reads.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token(pub String);

/// A backend's account of a session. Build it with [`Probe::new`] and set what else is known.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Probe {
    /// To be presented with a send.
    pub token: Token,
    /// What is in the way of a clear.
    pub obstacle: Option<Obstacle>,
    /// What the session is doing, only if that is known for certain. Then `session` and `token` are trusted too.
    pub activity: Option<Activity>,
    /// The session that the backend sees.
    pub session: Option<SessionId>,
    /// Whether the backend acts from inside Claude Code. It can then submit past a draft and set a goal.
    pub in_process: bool,
    /// How long the draft has stood unchanged, if the backend can clear past it and leave it intact.
    pub draft_age: Option<Duration>,
    /// Whether the backend has seen no input and no turn since it started. If its token differs from an earlier one,
    /// a restart is then the only reason.
    pub nothing_since_start: bool,
    /// Whether the main conversation is known to be at work, as opposed to an agent in the background.
    pub in_turn: bool,
    /// Whether the last send, whose result was unknown, is now proved to have done nothing and never to arrive.
    pub last_send_failed: bool,
    /// Whether a clear can take an [`Attempt::note`].
    pub takes_note: bool,
}

impl Probe {
    /// A probe that found nothing in the way.
    pub fn new(token: Token) -> Self {
        Self {
            token,
            obstacle: None,
            activity: None,
            session: None,
            in_process: false,
            draft_age: None,
            nothing_since_start: false,
            in_turn: false,
            last_send_failed: false,
            takes_note: false,
        }
    }
}

/// The engine's last word, just before a step that cannot be taken back.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Clearance {
    /// Act now.
    Go,
    /// Not now; ask again while the budget lasts.
    Hold(String),
    /// Not at all.
    Abort(String),
}

/// The terms of one send.
#[non_exhaustive]
pub struct Attempt<'a> {
    /// From the probe that found the session ready. The send is refused if things have moved since.
    pub token: &'a Token,
    /// To be asked immediately before each step that the session can notice.
    pub recheck: &'a mut dyn FnMut() -> Clearance,
    /// The time for the whole send.
    pub budget: Duration,
    /// Whether a clear may go ahead past the draft that the last probe saw, if that has not changed since.
    pub past_draft: bool,
    /// Whether the send may go ahead while background agents are all that keeps the session busy. A backend that
    /// types honours this for a line, and never for a clear.
    pub past_agents: bool,
    /// For a clear: text for the new session's first request. It must reach the model as neither the user's nor the
    /// system's words.
    pub note: Option<&'a str>,
    /// For a submit: a reply of the user's. A backend that can submit it verbatim, as the user's own prompt, does that in
    /// place of the line. Otherwise a hook passes it on.
    pub users_words: Option<&'a str>,
}

impl<'a> Attempt<'a> {
    /// Gathers the terms.
    pub fn new(token: &'a Token, recheck: &'a mut dyn FnMut() -> Clearance, budget: Duration) -> Self {
        Self { token, recheck, budget, past_draft: false, past_agents: false, note: None, users_words: None }
    }
}

/// A safe way to clear one session and to submit to it.
pub trait Backend {
    /// Looks without changing anything.
    fn probe(&mut self, budget: Duration) -> Result<Probe, BackendError>;

    /// Clears the session, at most once.
    fn clear(&mut self, attempt: Attempt<'_>) -> Delivery;

    /// Submits one line, at most once.
    fn submit(&mut self, line: &Line, attempt: Attempt<'_>) -> Delivery;

    /// Sets the session's goal, which a clear drops.
    fn set_goal(&mut self, _condition: &str, _budget: Duration) -> Delivery {
        Delivery::Refused("this backend cannot set a goal".into())
    }

    /// Shows a message to the person. Best effort.
    fn notify(&mut self, _message: &Line, _budget: Duration) {}

    /// Shows the person what holds a reset back, or with `None` that nothing does any more. Best effort.
    fn show_hold(&mut self, _hold: Option<&Line>, _budget: Duration) {}

    /// Cancels Claude Code's menu for a usage limit, if that and nothing else is open. It never chooses a row.
    fn close_limit_menu(&mut self, _budget: Duration) -> Delivery {
        Delivery::Refused("this backend cannot close a menu".into())
    }

    /// Tries to take a clear that was sent out of Claude Code's queue. Only the session's transcript proves that it has.
    fn unqueue_clear(&mut self, _attempt: Attempt<'_>) -> Delivery {
        Delivery::Refused("this backend cannot take a clear back".into())
    }

    /// Text that this backend typed and did not submit, and that may still be in the input box.
    fn left_in_box(&self) -> Option<Line> {
        None
    }
}
