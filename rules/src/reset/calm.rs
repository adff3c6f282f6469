//! How long things must stand still before a clear: the session for a moment, and a draft for much longer.

use std::time::Duration;

use super::policy::Policy;
use crate::clock::{Moment, Steady};
use crate::{Time, Token};

/// The transcript lags by about 120 ms, and it alone shows some input, such as a queued `!command`. Calm must last
/// this long before a clear, unless the Stop hook saw an untouched input box no longer ago than this.
pub const CALM: Duration = Duration::from_millis(300);
/// A Stop that lasts longer than this may have been cut short by Esc. Outside the mod, only the transcript shows that.
const QUICK_STOP: Duration = Duration::from_millis(100);
/// A draft that has not changed for this long is no longer being written.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);
/// A draft from just before the Stop counts as abandoned only at about the deadline. It is waited for if that is no
/// more than this much later.
const DRAFT_GRACE: Duration = Duration::from_secs(5);
/// Time for the calm and the last checks, once a draft counts as abandoned.
const TIME_TO_CLEAR: Duration = Duration::from_secs(2);

pub struct Calm {
    /// Until then, the Stop hook's look at the input box stands in for the calm.
    vouched_until: Option<Steady>,
    /// When the calm began, and the backend's token then.
    began: Option<(Steady, Token)>,
}

impl Calm {
    /// `clean_at` is a wall time from another process. If it lies ahead, the clock has stepped and its age is unknown.
    pub fn new(clean_at: Option<Time>, now: Moment) -> Self {
        let left = clean_at.filter(|at| *at <= now.wall).and_then(|at| CALM.checked_sub(now.wall.since(at)));
        Self { vouched_until: left.map(|left| now.steady + left), began: None }
    }

    /// Something has happened since the Stop hook looked.
    pub fn distrust_stop(&mut self) {
        self.vouched_until = None;
    }

    /// For a backend that cannot see Esc.
    pub fn distrust_slow_stop(&mut self, now: Steady) {
        self.vouched_until.take_if(|until| until.since(now) < CALM - QUICK_STOP);
    }

    pub fn restart(&mut self) {
        self.began = None;
    }

    /// How much longer it must last, given that a probe has just found the session ready.
    pub fn still_needed(&mut self, token: &Token, now: Steady) -> Option<Duration> {
        self.began.take_if(|(_, earlier)| earlier != token);
        let lasted = now.since(self.began.get_or_insert_with(|| (now, token.clone())).0);
        (self.vouched_until.is_none_or(|until| now > until) && lasted < CALM).then(|| CALM - lasted)
    }
}

/// When a draft of this age will count as abandoned, if nobody touches it. It is `now` if it does already.
pub fn abandoned_at(age: Duration, policy: &Policy, now: Steady) -> Steady {
    now + ABANDONED_AFTER.min(policy.idle_deadline.duration()).saturating_sub(age)
}

/// The deadline for a clear that waits for a draft to count as abandoned.
pub fn deadline_with_draft(usual: Steady, abandoned_at: Steady) -> Steady {
    if abandoned_at <= usual + DRAFT_GRACE { usual.max(abandoned_at + TIME_TO_CLEAR) } else { usual }
}
