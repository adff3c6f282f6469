//! After a compaction, the user's own words go back in front of the model.

use ctxswitch_claude::transcript::Ledger;
use ctxswitch_core::error::Result;
use ctxswitch_core::{store, texts};

use super::Hook;
use crate::words;

/// In bytes, which are never fewer than characters. It leaves some of Claude Code's cap to the user's handlers.
const ROOM: usize = 8500;

impl Hook<'_> {
    pub(super) fn after_compaction(&mut self) -> Result<()> {
        if !self.context.config.keep_prompts {
            return Ok(());
        }
        self.release()?;
        let (store, session) = (self.context.store, &self.seat.session);
        let mut ledger = Ledger::new(session.transcript.clone().unwrap_or_default());
        ledger.refresh();
        let (parent, resets) = session.heir.as_ref().map_or((None, 0), |heir| (Some(&heir.request), heir.resets));
        let words = words::gather(store, &session.id, parent, resets + 1, &ledger)?;
        let (all, rest) = (words.render_all(), store.readable(&session.id, "words"));
        if all.len() > ROOM {
            store::write_atomic(&rest, all.as_bytes())?;
        }
        if !all.is_empty() {
            self.reply.tell_model(&format!(
                "{}{}",
                texts::AFTER_COMPACTION,
                words.render_within(ROOM, &rest.to_string_lossy())
            ));
        }
        Ok(())
    }
}
