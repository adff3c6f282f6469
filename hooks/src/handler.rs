//! Everything that answers a hook event, ours or the user's.

use ctxswitch_claude::event::Payload;
use ctxswitch_claude::reply::Reply;
use ctxswitch_supervisor::{Caller, Context};

/// One hook event.
pub struct HookCall<'a> {
    pub context: &'a Context,
    pub caller: &'a Caller,
    pub payload: &'a Payload<'a>,
    /// The payload exactly as it came.
    pub bytes: &'a [u8],
}

pub trait Handler: Sync {
    fn name(&self) -> &str;
    /// A handler that fails says so in its reply, so it cannot harm another.
    fn handle(&self, call: &HookCall<'_>) -> Reply;
}

/// ctxswitch's own part in every event.
pub struct BuiltIn;

impl Handler for BuiltIn {
    fn name(&self) -> &str {
        "reset"
    }

    fn handle(&self, call: &HookCall<'_>) -> Reply {
        ctxswitch_supervisor::on_hook(call.context, call.caller, call.payload)
    }
}
