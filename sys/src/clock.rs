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

/// Asks until there is an answer or `limit` has passed.
pub fn poll<T>(limit: Duration, ask: impl FnMut() -> Option<T>) -> Option<T> {
    ctxswitch_rules::clock::poll(&SystemClock, limit, ask)
}

/// A time as the user's own clock shows it, in a format of `strftime`.
pub fn local(time: Time, format: &str) -> String {
    let stamp = jiff::Timestamp::from_millisecond(time.millis()).unwrap_or_default();
    stamp.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string()
}

/// A time that is to come, as exactly as it matters.
pub fn upcoming(time: Time) -> String {
    local(time, if time.since(Time::now()).as_secs() < 20 * 3600 { "%T" } else { "%a %R" })
}
