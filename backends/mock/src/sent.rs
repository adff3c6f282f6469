//! The record of what ctxswitch did to a session.

use serde::{Deserialize, Serialize};

/// One input that reached the session.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Sent {
    /// A paste.
    Paste(String),
    /// An Enter, and the text that it submitted.
    Enter(String),
    /// An Enter that met anything but the input box. ctxswitch must never send one.
    StrayEnter,
    /// A message for the person.
    Notice(String),
    /// The pane was closed.
    Close,
    /// A clear that was made without keystrokes.
    Cleared,
    /// A line that was submitted without keystrokes.
    Submitted(String),
    /// A goal that was set.
    Goal(String),
}
