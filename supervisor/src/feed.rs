//! Feeding the Watcher: what it must be shown, and the effects that are the same whoever feeds it.

use ctxswitch_config::Strategy;
use ctxswitch_rules::RequestId;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::notice::{Notice, Topic};
use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::reset::Receipt;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::watcher::{Effect, Effects, Input, Policy, Surroundings};
use ctxswitch_sys::boot;

use crate::clears;
use crate::context::Context;
use crate::wake::wake_supervisor;

impl Context {
    /// One step of the seat's Watcher. It changes nothing but `seat`.
    pub(crate) fn watch(&self, seat: &mut Seat, input: Input, mut around: Surroundings) -> Effects {
        let (config, watcher) = (&self.config, seat.watcher());
        around.request = watcher.follows(&seat.session).and_then(|id| self.followed(id, input == Input::Tick));
        let awaited = watcher.awaited_clear().and_then(|id| self.store.request(id).ok());
        around.is_clear_queued = awaited.is_some_and(|request| clears::was_queued(&request));
        around.inbox = watcher.open_ask().and_then(|_| self.store.inbox_stamp(&seat.session.id));
        let policy = Policy {
            watches_limit: config.faults.is_empty() && !seat.place.flags.manual,
            rearm: config.limit.rearm,
            drain_deadline: config.reset.idle_deadline.duration(),
            in_place: config.strategy == Strategy::InPlace,
            retry: config.retry,
            fresh_tasks: config.keep_going.fresh,
        };
        seat.watch(input, &around, config.limit.at, &policy, boot::uptime())
    }

    fn followed(&self, id: &RequestId, by_supervisor: bool) -> Option<Result<Receipt, String>> {
        match self.store.receipt(id) {
            // A launch whose supervisor died may have a session at work. Only the next supervisor can find that out.
            Ok(receipt) if receipt.request.launch.is_some() && !by_supervisor => Some(Ok(Receipt::of(receipt.request))),
            Err(_) if self.store.folder(id).is_held().unwrap_or(false) => None,
            receipt => Some(receipt.map_err(|error| error.to_string())),
        }
    }

    /// Does an effect that needs no hook's reply and no backend. Any other comes back.
    pub(crate) fn perform(&self, seat: &Seat, effect: Effect) -> Option<Effect> {
        match effect {
            Effect::Notify(why) => self.announce(&Notice::stall(seat, why)),
            Effect::NotifyOfBrake(why) => self.announce(&Notice::about(Topic::Budget, seat, why)),
            // The next ask does each of these again, and reports it if it fails then.
            Effect::DropCheckpoint => drop(self.store.empty_inbox(&seat.session.id)),
            Effect::ReleaseClaim(id) => drop(self.store.folder(&id).mark_never_cleared()),
            other => return Some(other),
        }
        None
    }

    /// Gives the Watcher a command's input, and wakes the supervisor. Returns the record as that left it.
    pub fn feed(&self, id: SeatId, input: Input) -> Result<Seat> {
        let (effects, seat) =
            self.store.update_seat(id, |seat| Ok((self.watch(seat, input, Surroundings::default()), seat.clone())))?;
        effects.list.into_iter().for_each(|effect| drop(self.perform(&seat, effect)));
        wake_supervisor(&self.store, id)?;
        Ok(seat)
    }
}
