//! When Claude Code has dropped the context by itself, the user's own words go back in front of the model.

use ctxswitch_claude::transcript::TranscriptInputs;
use ctxswitch_claude::transcript::content::{self, Opening};
use ctxswitch_rules::budget::Tally;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::handoff::MessageKind;
use ctxswitch_rules::texts;
use ctxswitch_store::EntryKind;
use ctxswitch_sys::file;

use super::call::Hook;
use crate::words::{self, Source};

/// In bytes, which are never fewer than characters. It leaves some of Claude Code's cap to the user's handlers.
const ROOM: usize = 8500;

impl Hook<'_> {
    pub(super) fn after_compaction(&mut self) -> Result<()> {
        self.repeat_words(texts::AFTER_COMPACTION, false)
    }

    /// "Yes, clear context" on a plan looks like the user's own clear, until the new transcript shows the plan. The
    /// chain then goes on. The words wait for a hook at which the model `can_be_told` without going on for that.
    pub(super) fn after_plan(&mut self, can_be_told: bool) -> Result<()> {
        let (store, session) = (&self.context.store, &self.seat.session);
        let path = session.transcript.as_deref().filter(|_| session.may_follow_plan);
        let Some((opening, planned_in)) = path.and_then(content::opening).zip(self.seat.previous_session().cloned())
        else {
            return Ok(());
        };
        let Opening::Plan { plan, remark } = opening else {
            return self.change(|seat| seat.session.may_follow_plan = false);
        };
        if store.planned_in(&session.id).is_none() {
            store.link_plan(&session.id, &planned_in)?;
            let chain = store.chain(&store.chain_of(&planned_in))?;
            self.restore_chain();
            let session = &mut self.seat.session;
            session.tally =
                chain.map_or(session.tally, |chain| Tally { usd: chain.spent.usd, began_at: chain.began_at });
            session.successor.iter_mut().for_each(|successor| successor.declared = None);
            self.must_wake = true;
            self.archive(EntryKind::Plan, &plan)?;
            remark.map_or(Ok(()), |remark| self.archive(EntryKind::Note, &remark))?;
        }
        self.seat.session.may_follow_plan = !can_be_told;
        if can_be_told { self.repeat_words(texts::AFTER_PLAN, true) } else { Ok(()) }
    }

    fn repeat_words(&mut self, opening: &str, has_plan: bool) -> Result<()> {
        if !self.context.config.keep_prompts {
            return Ok(());
        }
        self.release()?;
        let (store, session) = (&self.context.store, &self.seat.session);
        let mut inputs = TranscriptInputs::new(session.transcript.clone().unwrap_or_default());
        inputs.refresh();
        let (parent, resets) = (session.parent(), session.successor.as_ref().map_or(0, |successor| successor.resets));
        let mut words = words::gather(
            store,
            Source { session: &session.id, parent, number: resets + 1, inputs: &inputs, images: None },
        )?;
        if let Some(plan) = words.words.iter().rposition(|word| has_plan && word.kind == MessageKind::Plan) {
            words.words.remove(plan);
        }
        let rest = store.readable(&session.id, "words");
        let fitted = words.render_within(ROOM, &rest.to_string_lossy(), &rest.to_string_lossy());
        if fitted.lacks_typed || fitted.lacks_pasted {
            file::write_atomic(&rest, words.render_all().as_bytes())?;
        }
        if !fitted.text.is_empty() {
            self.reply.tell_model(&format!("{opening}{}", fitted.text));
        }
        Ok(())
    }
}
