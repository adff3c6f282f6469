//! The decisions and dead ends of a chain, as of one of its requests.

use std::io;
use std::path::PathBuf;

use ctxswitch_rules::checkpoint::Checkpoint;
use ctxswitch_rules::handoff::Learnt;
use ctxswitch_rules::{RequestId, SessionId};

use crate::record;
use crate::root::Store;

/// Requests that name each other as parents are followed no further than this.
const MAX_REQUESTS: usize = 10_000;

impl Store {
    fn put_off(&self, session: &SessionId) -> PathBuf {
        self.root.join(format!("said/{session}.checkpoints.jsonl"))
    }

    /// For a checkpoint that may lead to no request.
    pub fn keep_lessons(&self, session: &SessionId, checkpoint: &Checkpoint) -> io::Result<()> {
        record::append_line(&self.put_off(session), &checkpoint.json)
    }

    /// As of `session`, which the request `latest` has created. Release 0.1.0 kept no such record, so it is then made
    /// from the checkpoints that are left.
    pub fn learnt(&self, latest: Option<&RequestId>, session: &SessionId) -> Learnt {
        let (mut learnt, mut unrecorded) = (Learnt::default(), Vec::new());
        for id in std::iter::successors(latest.cloned(), |id| self.request(id).ok()?.parent).take(MAX_REQUESTS) {
            if let Ok(Some(recorded)) = record::read_record(&self.folder(&id).learnt()) {
                learnt = recorded;
                break;
            }
            unrecorded.push(self.folder(&id).checkpoint());
        }
        let checkpoints =
            unrecorded.iter().rev().filter_map(|path| Checkpoint::parse(&std::fs::read_to_string(path).ok()?).ok());
        let put_off = std::fs::read_to_string(self.put_off(session)).unwrap_or_default();
        let put_off =
            put_off.lines().filter_map(|line| Checkpoint::parse(&serde_json::from_str::<String>(line).ok()?).ok());
        checkpoints.chain(put_off).for_each(|checkpoint| learnt.learn(&checkpoint));
        learnt
    }
}
