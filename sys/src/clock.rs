//! The real clocks, and waiting for a condition.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use ctxswitch_rules::Time;
use ctxswitch_rules::clock::{Clock, Steady};

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Time {
        Time::now()
    }

    fn steady(&self) -> Steady {
        static FIRST_READING: LazyLock<Instant> = LazyLock::new(Instant::now);
        Steady(FIRST_READING.elapsed())
    }

    fn sleep(&self, duration: Duration) {
        std::thread::sleep(duration);
    }
}

/// Asks until there is an answer or `limit` has passed: quickly at first, then less and less often.
pub fn poll<T>(limit: Duration, mut ask: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        if let Some(answer) = ask() {
            return Some(answer);
        }
        let waited = start.elapsed();
        if waited >= limit {
            return None;
        }
        std::thread::sleep((waited / 10).clamp(Duration::from_micros(200), Duration::from_millis(50)));
    }
}
