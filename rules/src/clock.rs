//! Time as a dependency, so that code which waits can run in virtual time.

use std::ops::Add;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use ctxswitch_core::Time;

/// A reading of a clock that is never set. Only readings from the same [`Clock`] in the same process compare.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Steady(pub Duration);

impl Steady {
    /// How long after `earlier` this is; zero if it is not after.
    pub fn since(self, earlier: Steady) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<Duration> for Steady {
    type Output = Steady;
    fn add(self, duration: Duration) -> Steady {
        Self(self.0.saturating_add(duration))
    }
}

/// One moment on both clocks. Records get the wall time, and deadlines use the steady one.
#[derive(Debug, Clone, Copy)]
pub struct Moment {
    pub wall: Time,
    pub steady: Steady,
}

pub trait Clock {
    /// The wall clock, which can step either way.
    fn now(&self) -> Time;
    fn steady(&self) -> Steady;
    fn sleep(&self, duration: Duration);

    fn moment(&self) -> Moment {
        Moment { wall: self.now(), steady: self.steady() }
    }
}

/// Asks until there is an answer or `limit` has passed: quickly at first, then less and less often.
pub fn poll<T>(clock: &impl Clock, limit: Duration, mut ask: impl FnMut() -> Option<T>) -> Option<T> {
    let start = clock.steady();
    loop {
        let (answer, waited) = (ask(), clock.steady().since(start));
        if answer.is_some() || waited >= limit {
            return answer;
        }
        clock.sleep((waited / 10).clamp(Duration::from_micros(200), Duration::from_millis(50)));
    }
}

/// Such as `45s`, `12m` or `3h05m`.
pub fn brief(span: Duration) -> String {
    match span.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// A moment since the machine started. Nobody can set this clock, so deadlines that processes share are kept in it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Uptime(i64);

impl Uptime {
    /// How long after `earlier` this is; zero if it is not after.
    pub fn since(self, earlier: Uptime) -> Duration {
        Time::from_millis(self.0).since(Time::from_millis(earlier.0))
    }
}

impl Add<Duration> for Uptime {
    type Output = Uptime;
    fn add(self, duration: Duration) -> Uptime {
        Self((Time::from_millis(self.0) + duration).millis())
    }
}
