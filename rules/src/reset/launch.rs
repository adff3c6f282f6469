//! The part of a request that starts a fresh process in a new tab, instead of clearing this one.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::policy::Deadline;
use crate::hash::Sha256;
use crate::place::SeatId;
use crate::{BackendName, Colour, Line, Pane, SessionId, Tab};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TabRoute {
    pub launcher: BackendName,
    pub beside: Option<Pane>,
}

/// What becomes of the calling session once the new one works.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OldSession {
    /// It stays, or there is none.
    Keep,
    End,
    EndAndClose,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FirstPrompt {
    /// The usual line, which names the handoff.
    Bootstrap,
    /// A fixed line that names this launch's copy of `SESSION_STATE.md`.
    SessionState,
    /// The user's own words.
    Given(String),
}

/// Who has asked for a launch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Asker {
    /// The request's own.
    #[default]
    Session,
    /// The agent of a `claude -p`, in this process.
    Headless(SeatId),
    /// An agent whose process cannot be seen.
    Hidden,
    /// A person, a script or cron.
    Outside,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Launch {
    #[serde(default)]
    pub asker: Asker,
    /// Whether `project` is no part of the caller's, so that the new session must get none of the caller's words.
    #[serde(default)]
    pub is_foreign: bool,
    pub project: PathBuf,
    /// Chosen by us, so that this very session can be told from any other.
    pub session: SessionId,
    pub claude: PathBuf,
    /// The caller's `CLAUDE_CONFIG_DIR`, which a new tab does not inherit.
    pub config_dir: Option<PathBuf>,
    pub prompt: FirstPrompt,
    pub route: TabRoute,
    pub timeout: Deadline,
    pub old: OldSession,
    /// For `--stop`: the state is saved and the old session ends, and no new one starts.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub opens_nothing: bool,
    /// The project that the work moves away from, which gets a `SESSION_STATE.md` too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left_project: Option<PathBuf>,
}

const PALETTE: [[u8; 3]; 10] = [
    [0xe0, 0x6c, 0x75],
    [0xe5, 0x9b, 0x52],
    [0xe5, 0xc0, 0x7b],
    [0x98, 0xc3, 0x79],
    [0x4d, 0xb6, 0xac],
    [0x56, 0xb6, 0xe2],
    [0x79, 0x86, 0xcb],
    [0xc6, 0x78, 0xdd],
    [0xf4, 0x8f, 0xb1],
    [0xa1, 0x88, 0x7f],
];

/// It follows from the project's path, so a project keeps it.
fn colour_of(project: &Path) -> Colour {
    let hash = u64::from_str_radix(Sha256::of_path(project).short(), 16).unwrap_or(0);
    Colour(PALETTE[(hash % 10) as usize])
}

fn title_of(project: &Path) -> Line {
    Line::lossy(&crate::text::sanitize_line(&project.file_name().map_or(project, Path::new).to_string_lossy()))
}

/// A tab with the project's title and colour.
pub fn tab_for(project: &Path, command: Vec<String>, beside: Option<Pane>) -> Tab {
    let mut tab = Tab::new(title_of(project), project.into(), command);
    (tab.colour, tab.beside) = (colour_of(project), beside);
    tab
}

impl Launch {
    pub fn colour(&self) -> Colour {
        colour_of(&self.project)
    }

    pub fn title(&self) -> Line {
        title_of(&self.project)
    }

    /// It is in the project, because the new session may have no rule that lets it read the state folder.
    pub fn state_copy(&self) -> PathBuf {
        self.project.join(format!(".ctxswitch/{}/SESSION_STATE.md", self.session))
    }
}
