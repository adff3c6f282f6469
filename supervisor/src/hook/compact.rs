//! After a compaction, the user's own words go back in front of the model.

use ctxswitch_claude::transcript::TranscriptInputs;
use ctxswitch_core::error::Result;
use ctxswitch_core::texts;
use ctxswitch_sys::file;

use super::call::Hook;
use crate::words;

/// In bytes, which are never fewer than characters. It leaves some of Claude Code's cap to the user's handlers.
const ROOM: usize = 8500;

impl Hook<'_> {
    pub(super) fn after_compaction(&mut self) -> Result<()> {
        if !self.context.config.keep_prompts {
            return Ok(());
        }
        self.release()?;
        let (store, session) = (&self.context.store, &self.seat.session);
        let mut inputs = TranscriptInputs::new(session.transcript.clone().unwrap_or_default());
        inputs.refresh();
        let (parent, resets) =
            session.successor.as_ref().map_or((None, 0), |successor| (Some(&successor.request), successor.resets));
        let words = words::gather(store, &session.id, parent, resets + 1, &inputs)?;
        let (all, rest) = (words.render_all(), store.readable(&session.id, "words"));
        if all.len() > ROOM {
            file::write_atomic(&rest, all.as_bytes())?;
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
