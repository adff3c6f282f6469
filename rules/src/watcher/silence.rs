//! A turn that shows no sign of life is reported. It is never interrupted: a slow tool or API may still answer.

use std::time::Duration;

use super::signals::{Effect, Policy, Step};
use super::state::{Life, RunState, Watcher};
use crate::clock::Uptime;
use crate::{Activity, Turn};

impl Policy {
    /// By default it is twice the longest that a Bash call may take.
    fn longest_silence(&self) -> Duration {
        (self.drain_deadline * 4).max(Duration::from_secs(20))
    }
}

impl Watcher {
    pub fn is_silent(&self) -> bool {
        self.life.is_some_and(|life| life.is_reported)
    }

    fn is_in_turn(&self, step: &Step<'_>) -> bool {
        matches!(self.run, RunState::Working | RunState::Owed(_)) && step.seen.session.turn == Turn::Running
    }

    pub(super) fn check_for_life(&mut self, step: &mut Step<'_>) {
        let (around, longest) = (step.seen.around, step.policy.longest_silence());
        let fresh = Life { sign: around.sign_of_life, seen_at: step.now, is_reported: false };
        let is_busy = self.is_in_turn(step) && around.activity.is_none_or(|activity| activity == Activity::Busy);
        self.life = is_busy.then(|| self.life.filter(|life| life.sign == fresh.sign).unwrap_or(fresh));
        if let Some(life) = self.life.as_mut().filter(|life| !life.is_reported && step.now >= life.seen_at + longest) {
            life.is_reported = true;
            step.emit(Effect::Notify(format!(
                "its turn has shown no sign of life for {} s, and is left running",
                longest.as_secs()
            )));
        }
    }

    pub(super) fn look_at(&self, step: &Step<'_>) -> Option<Uptime> {
        self.is_in_turn(step).then(|| step.now + step.policy.longest_silence() / 4)
    }
}
