//! What every handler is given.

use ctxswitch_claude::event::Payload;
use ctxswitch_supervisor::{Caller, Context};

/// One hook event.
pub struct HookCall<'a> {
    pub context: &'a Context,
    pub caller: &'a Caller,
    pub payload: &'a Payload<'a>,
    /// The payload exactly as it came.
    pub bytes: &'a [u8],
    /// Whether it runs from a line that `install` wrote, and so alongside the dialog that it may be about.
    pub is_installed: bool,
}
