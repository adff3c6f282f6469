//! Times as the user reads them.

use ctxswitch_rules::Time;

/// The time of day, where the user is.
pub fn clock(time: Time, format: &str) -> String {
    let stamp = jiff::Timestamp::from_millisecond(time.millis()).unwrap_or_default();
    stamp.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string()
}

pub fn as_text<S: serde::Serializer>(time: &Time, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(time)
}
