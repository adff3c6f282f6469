//! Times as the user reads them.

use ctxswitch_rules::Time;
pub use ctxswitch_sys::clock::local as clock;

pub fn as_text<S: serde::Serializer>(time: &Time, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(time)
}
