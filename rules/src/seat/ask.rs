//! An ask for a checkpoint as it is stored, and whether the checkpoint that came is fresh.

use serde::{Deserialize, Serialize};

use crate::limit::{LimitSetting, Tokens};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Threshold {
    pub at: LimitSetting,
    pub min_growth: Tokens,
    /// Whether to ask again, after more growth, when a reset did not happen.
    pub rearm: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AskReason {
    Limit,
    /// `/handoff` or `ctxswitch now`.
    Requested,
    /// Input or an agent's report came after the last checkpoint.
    CheckpointOutdated,
}

/// Tells one version of the inbox file from the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileStamp {
    pub inode: u64,
    pub size: u64,
    pub modified: (i64, i64),
}

/// How many inputs the model has been given, and how many turns and calls of working tools it has had.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub delivered: u64,
    pub turns: u64,
    pub work: u64,
}

/// What the agent knew when it wrote the inbox file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Written {
    stamp: FileStamp,
    at: Progress,
    /// Whether other work ran in the same batch, so that its results were not yet known.
    beside_work: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenAsk {
    pub(crate) because: AskReason,
    /// The size of the context when the agent last heard it.
    pub(crate) tokens: Tokens,
    pub(crate) repeats: u8,
    pub(crate) reminded: bool,
    pub(crate) rejections: u8,
    pub(crate) written: Option<Written>,
    /// The session as it was when a hook last looked at the inbox.
    pub(crate) looked: Progress,
    /// Whether the agent had stopped by itself when it was asked.
    pub after_stop: bool,
    /// Whether the backend that answered acts from inside Claude Code.
    pub(crate) in_process: bool,
    /// How many tries to write the checkpoint have left no file, and what the last one was answered.
    pub(crate) failed_writes: u8,
    pub(crate) write_error: Option<String>,
}

impl OpenAsk {
    pub(crate) fn new(because: AskReason, tokens: Tokens, looked: Progress) -> Self {
        Self {
            because,
            tokens,
            repeats: 0,
            reminded: false,
            rejections: 0,
            written: None,
            looked,
            after_stop: false,
            in_process: false,
            failed_writes: 0,
            write_error: None,
        }
    }

    pub(crate) fn is_written(&self) -> bool {
        self.written.is_some()
    }

    /// Whether there is a checkpoint, and the agent has done no work since.
    pub(crate) fn is_written_at(&self, now: Progress) -> bool {
        self.written.is_some_and(|written| written.at.work == now.work)
    }

    /// Whether there is a checkpoint that lacks nothing.
    pub(crate) fn is_fresh(&self, now: Progress) -> bool {
        self.is_written() && self.staleness(now).is_empty()
    }

    /// Records the inbox file at a hook. If it has changed, it was written by the `batch` of tools that has just ended.
    /// With no batch, that one's hook was lost, and the agent knew no more than at the last look.
    pub(crate) fn note_inbox(&mut self, stamp: Option<FileStamp>, now: Progress, batch: Option<(u64, bool)>) {
        let looked = std::mem::replace(&mut self.looked, now);
        let (at, beside_work) =
            batch.map_or((looked, false), |(delivered, beside_work)| (Progress { delivered, ..now }, beside_work));
        if self.written.map(|written| written.stamp) != stamp {
            self.written = stamp.map(|stamp| Written { stamp, at, beside_work });
            (self.failed_writes, self.write_error) = (0, None);
        }
    }

    /// Returns whether there was one.
    pub(crate) fn forget_checkpoint(&mut self) -> bool {
        self.written.take().is_some()
    }

    /// What the checkpoint lacks, now that the session has these counts.
    pub(crate) fn staleness(&self, now: Progress) -> Vec<String> {
        let faults = self.written.iter().flat_map(|written| {
            [
                // A `!command` is input too, and only the turn that it starts shows it.
                (
                    (written.at.delivered, written.at.turns) != (now.delivered, now.turns),
                    "it is stale: new input reached you after you wrote it",
                ),
                (written.at.work != now.work, "it is stale: you used other tools after you wrote it"),
                (written.beside_work, "it is stale: it was written in the same batch as other tool calls"),
            ]
        });
        faults.filter(|(found, _)| *found).map(|(_, fault)| fault.into()).collect()
    }
}

/// How sending the agent on through its task list has gone.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeepGoingProgress {
    /// How many tasks were finished at the last Stop.
    pub finished: usize,
    /// Stops since that number last rose.
    pub stops_without_progress: u8,
    /// Stops since a turn last began with a prompt.
    pub in_a_row: u8,
}
