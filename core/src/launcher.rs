//! How ctxswitch opens a tab.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{BackendError, Line, Pane};

/// Red, green and blue. It displays as `#rrggbb`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Colour(pub [u8; 3]);

impl fmt::Display for Colour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [r, g, b] = self.0;
        write!(f, "#{r:02x}{g:02x}{b:02x}")
    }
}

/// A tab to open. Build it with [`Tab::new`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tab {
    /// Its name.
    pub title: Line,
    /// To be used where the terminal can show one.
    pub colour: Colour,
    /// Where the command starts.
    pub dir: PathBuf,
    /// A program and its arguments, each to arrive exactly as it is.
    pub command: Vec<String>,
    /// A pane of the server to open it in. Without one, use the default server.
    pub beside: Option<Pane>,
}

impl Tab {
    /// A grey tab in the default server.
    pub fn new(title: Line, dir: PathBuf, command: Vec<String>) -> Self {
        Self { title, colour: Colour([0x80; 3]), dir, command, beside: None }
    }
}

/// A tab that was opened.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Opened {
    /// Its pane, if the terminal names panes.
    pub pane: Option<Pane>,
    /// The command that shows it, if nobody can see it yet.
    pub attach: Option<String>,
}

impl Opened {
    /// A tab with this pane in it.
    pub fn pane(pane: Pane) -> Self {
        Self { pane: Some(pane), attach: None }
    }
}

/// Opens and closes tabs. Every call must return within its `budget`.
pub trait Launcher {
    /// Opens a tab that runs a command, without giving it the focus.
    fn open(&self, tab: &Tab, budget: Duration) -> Result<Opened, BackendError>;

    /// Closes this pane and no other.
    fn close(&self, pane: &Pane, budget: Duration) -> Result<(), BackendError>;

    /// Keeps the pane on the screen after its program has ended. Best effort.
    fn keep_open(&self, _pane: &Pane, _budget: Duration) {}
}
