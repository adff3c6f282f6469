//! The pane. Several processes play it, so it lives in a file beside the scenario.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ctxswitch_core::{Pid, SessionId};
use ctxswitch_sys::{env, file};
use fs_err::os::unix::fs::FileExt;
use serde::{Deserialize, Serialize};

use crate::scenario::Scenario;

/// What the pane shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Screen {
    /// The input box, with whatever was typed.
    Prompt,
    /// The input box, while a turn runs.
    Busy,
    /// A permission dialog. It swallows a paste, and Enter would approve it.
    Dialog,
    /// The multiplexer's copy mode.
    CopyMode,
    /// Another program.
    Foreign,
}

/// One input that reached the pane.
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
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PaneState {
    pub session: Option<SessionId>,
    pub project: Option<PathBuf>,
    pub screen: Screen,
    pub input: String,
    /// How many views, pastes and Enters there have been.
    pub calls: [u32; 3],
    pub sent: Vec<Sent>,
    /// Names the latest reaction to input that has begun.
    pub reaction: Option<String>,
}

/// The files of the pane that hosts one process.
#[derive(Debug, Clone)]
pub struct PaneFiles {
    pub dir: PathBuf,
    pub pid: Pid,
}

impl PaneFiles {
    pub fn new(script: &Path, pid: Pid) -> Self {
        Self { dir: script.with_extension("panes"), pid }
    }

    pub fn state(&self) -> PathBuf {
        self.dir.join(format!("{}.json", self.pid))
    }

    /// It names the latest reaction that has finished.
    pub fn reacted(&self) -> PathBuf {
        self.dir.join(format!("{}.reacted", self.pid))
    }

    pub fn is_reacting(&self, state: &PaneState) -> bool {
        state.reaction.is_some() && std::fs::read_to_string(self.reacted()).ok() != state.reaction
    }

    pub fn transcript(&self, session: &SessionId) -> PathBuf {
        self.dir.join(format!("{session}.jsonl"))
    }

    pub fn update<T>(&self, scenario: &Scenario, change: impl FnOnce(&mut PaneState) -> T) -> io::Result<T> {
        let mut file = file::lock(&self.state())?;
        let mut json = String::new();
        file.read_to_string(&mut json)?;
        let fresh = || PaneState {
            session: env::text("CLAUDE_CODE_SESSION_ID").and_then(|id| id.try_into().ok()),
            project: env::path("CLAUDE_PROJECT_DIR"),
            screen: scenario.screen,
            input: scenario.draft.clone(),
            calls: [0; 3],
            sent: Vec::new(),
            reaction: None,
        };
        let mut state = if json.is_empty() { fresh() } else { serde_json::from_str(&json)? };
        let result = change(&mut state);
        let mut bytes = serde_json::to_vec(&state)?;
        bytes.resize(bytes.len().max(json.len()), b' ');
        file.write_all_at(&bytes, 0)?;
        Ok(result)
    }
}

/// The screen as Claude Code would draw it, `width` columns wide.
pub fn draw(screen: Screen, input: &str, width: usize) -> String {
    let rule = "─".repeat(width);
    let characters: Vec<char> = input.chars().collect();
    let rows: Vec<String> = characters.chunks(width - 4).map(String::from_iter).collect();
    match screen {
        Screen::Dialog => format!("{rule}\n Do you want to proceed?\n ❯ 1. Yes\n   2. No\n"),
        Screen::Foreign => "$ \n".into(),
        _ => format!("{rule}\n❯\u{a0}{}\x1b[7m \x1b[0m\n{rule}\n", rows.join("\n  ")),
    }
}
