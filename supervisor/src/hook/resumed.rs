//! A session that goes on in another process: a fork, a resume, or a start after a crash.

use ctxswitch_claude::process::Role;
use ctxswitch_claude::transcript;
use ctxswitch_rules::budget::Tally;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::reset::Request;
use ctxswitch_rules::seat::{Fact, Seat, Start};
use ctxswitch_rules::texts;
use ctxswitch_rules::watcher::{Errand, Input};
use ctxswitch_store::read_record;
use ctxswitch_tasks::Board;

use super::call::Hook;
use crate::ack::Ack;
use crate::{revival, tasks};

impl Hook<'_> {
    pub(super) fn take_over_from(&mut self, original: &Seat) -> Result<()> {
        let lacks_handoff = original.session.awaited_bootstrap().is_some() || original.session.has_unread_handoff();
        self.change(|seat| {
            (seat.paused, seat.session.tally) = (original.paused, original.session.tally);
            seat.session.note_cost(original.session.cost_usd);
            seat.session.resets_at_return = original.session.resets_at_return;
            seat.session.copy_of = Some(original.session.id.clone());
            if lacks_handoff {
                seat.session.successor.clone_from(&original.session.successor);
            }
        })?;
        original.watcher().input_for_fork().map_or(Ok(()), |input| self.feed(input))
    }

    pub(super) fn warn_if_superseded(&mut self) {
        if let Some((latest, request)) = self.context.store.last_successor_of(&self.seat.session.id, Some(&self.seat)) {
            self.tell_user(&format!(
                "a reset has superseded this session, so it knows nothing of the later work. The latest, after reset {}, is \
                 {latest}: `claude --resume {latest}`.",
                request.number
            ));
        }
    }

    /// Goes on from the process that ran this chain before, if that has ended. SessionStart and the first prompt can
    /// come in either order, and the first of them wakes the supervisor, which puts this process in the other's place.
    pub(super) fn take_up_chain(&mut self, fact: &Fact) -> Result<()> {
        let is_first = matches!(fact, Fact::Started(_) | Fact::Input(_))
            && !std::mem::replace(&mut self.seat.session.has_begun, true);
        let (context, store, id) = (self.context, &self.context.store, self.seat.session.id.clone());
        let may_follow_another = matches!(fact, Fact::Started(Start::Startup | Start::Resume) | Fact::Input(_));
        if !(is_first && may_follow_another) {
            return Ok(());
        } else if store.last_successor_of(&id, Some(&self.seat)).is_some() {
            return self.take_on_later_spending();
        }
        let Some(chain) = store.chain(&store.chain_of(&id))?.filter(|chain| !revival::is_running(chain)) else {
            return Ok(());
        };
        let (cut, before) = (revival::cut_short(store, &chain), store.seat(chain.launched.seat).ok());
        let cost = chain.sessions.iter().find(|session| session.id == id).and_then(|session| session.cost_usd);
        self.change(|seat| {
            seat.paused |= cut.is_some() && before.as_ref().is_some_and(|before| before.paused);
            seat.session.tally.began_at = seat.session.tally.began_at.or(chain.began_at);
            seat.session.note_cost(
                before
                    .as_ref()
                    .filter(|before| before.session.id == id)
                    .and_then(|before| before.session.cost_usd)
                    .or(cost),
            );
        })?;
        let Some(cut) = cut else { return Ok(()) };
        self.owe_unread_handoff()?;
        store.change_chain(&chain.id, |chain| chain.cut_short = Some(cut))?;
        let lost = Board::find(store, &self.seat.place.project).hand_over(chain.launched.seat, self.seat.id)?;
        if !lost.is_empty() {
            self.reply.tell_model(&texts::tasks_lost(&tasks::names(&lost)));
        }
        // The background service takes up a turn that it has cut short, but knows of no reset that was under way.
        let is_restored = Role::of(&self.seat.place.claude_dir, self.seat.id.pid).is_background();
        match cut.is_wanted || context.config.revive || is_restored {
            true => self.feed(Input::Delegated(Errand::Resume)),
            false => Ok(()),
        }
    }

    /// Going back to an earlier session of a chain gives it no new budget.
    fn take_on_later_spending(&mut self) -> Result<()> {
        let (store, id) = (&self.context.store, &self.seat.session.id);
        let Some(chain) = store.chain(&store.chain_of(id))? else { return Ok(()) };
        let own = chain.sessions.iter().find(|session| session.id == *id).and_then(|session| session.cost_usd);
        let usd = chain.spent.usd.map(|all| (all - own.unwrap_or(0.0)).max(0.0));
        self.change(|seat| {
            (seat.session.tally, seat.session.resets_at_return) =
                (Tally { usd, began_at: chain.began_at }, chain.spent.resets);
            seat.session.note_cost(own);
        })
    }

    /// A session that was cut short before it had read its handoff has still to do so. So has one whose transcript ends
    /// before that read's result: Claude Code saves it only after our hook has acknowledged it.
    fn owe_unread_handoff(&mut self) -> Result<()> {
        let store = &self.context.store;
        let request = self.seat.session.successor.as_ref().and_then(|successor| store.request(&successor.request).ok());
        let has_kept_it = |request: &Request| {
            let ack = read_record::<Ack>(&store.folder(&request.id).ack()).ok().flatten();
            let saved = self.seat.session.transcript.as_deref();
            ack.zip(saved).is_some_and(|(ack, saved)| transcript::has_tool_result_since(saved, ack.at))
        };
        let is_unread = request.is_some_and(|request| request.launch.is_none() && !has_kept_it(&request));
        self.change(|seat| {
            seat.session.successor.iter_mut().for_each(|successor| successor.has_been_read &= !is_unread)
        })
    }
}
