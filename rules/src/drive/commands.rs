//! What the user's and the agent's commands do to a seat.

use super::call::Command;
use super::driver::Driver;
use super::storage::Logs;
use super::world::World;
use crate::chain::SaidKind;
use crate::error::Result;
use crate::watcher::Input;

impl<W: World> Driver<'_, W> {
    pub(super) fn obey(&mut self, command: Command) -> Result<()> {
        let input = match command {
            Command::Schedule(plan) => {
                self.reply.request = Some(self.schedule(*plan)?);
                // It has taken the request up, so it is awake.
                self.must_wake = false;
                return Ok(());
            }
            Command::Acknowledge(id, claim) => {
                return self.acknowledge(&*self.store.request(&id)?, claim).map_err(|fault| fault.refusal(&id));
            }
            Command::Release => {
                self.seat.is_released = true;
                Input::Look
            }
            Command::Feed(input) => input,
            Command::Stop => {
                // Like a pause, it cancels a request that has not cleared yet.
                (self.seat.is_stopped, self.seat.session.counts.pauses) = (true, self.seat.session.counts.pauses + 1);
                Input::Look
            }
            Command::Call(errand) => {
                self.seat.is_stopped = false;

                Input::Called(errand)
            }
            Command::QueuedHandoff(spent) => {
                self.seat.session.handoff_spent = spent.is_some();
                spent.map_or(Ok(()), |text| self.keep_said(SaidKind::Note, &text, self.world.now()))?;
                Input::Requested { idle: false }
            }
            Command::Pause(paused) => {
                self.seat.pause(paused);
                if paused { Input::Paused } else { Input::Look }
            }
        };
        self.must_wake = true;
        self.feed(input)
    }
}
