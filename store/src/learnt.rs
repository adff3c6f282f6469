//! The decisions and dead ends of a chain, as of one of its requests.

use ctxswitch_core::RequestId;
use ctxswitch_core::checkpoint::Checkpoint;
use ctxswitch_core::handoff::Learnt;

use crate::record;
use crate::root::Store;

/// Requests that name each other as parents are followed no further than this.
const MAX_REQUESTS: usize = 10_000;

impl Store {
    /// Release 0.1.0 kept no such record, so it is then made from the checkpoints that are left.
    pub fn learnt(&self, latest: Option<&RequestId>) -> Learnt {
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
        checkpoints.for_each(|checkpoint| learnt.learn(&checkpoint));
        learnt
    }
}
