//! Which events the hook must be called for.

use ctxswitch_claude::event::Event;
use ctxswitch_claude::settings::Registration;
use ctxswitch_claude::tool::POST_TOOL_MATCHER;
use ctxswitch_claude::version::Version;

/// Enough for every backend's probe to run out, and for the locks.
const TIMEOUT_SECONDS: u64 = 30;

const EVENTS: [Event; 14] = [
    Event::SessionStart,
    Event::UserPromptSubmit,
    Event::PreToolUse,
    Event::PermissionRequest,
    Event::PostToolUse,
    Event::PostToolBatch,
    Event::Stop,
    Event::StopFailure,
    Event::Interrupt,
    Event::SubagentStart,
    Event::SubagentStop,
    Event::PreCompact,
    Event::InstructionsLoaded,
    Event::Notification,
];

/// Without a known version, only what the oldest supported one has.
pub fn registrations(version: Option<Version>) -> Vec<Registration> {
    let registration = |event| Registration {
        matcher: (event == Event::PostToolUse).then(|| POST_TOOL_MATCHER.into()),
        event,
        timeout_seconds: TIMEOUT_SECONDS,
    };
    EVENTS.into_iter().filter(|event| version.unwrap_or(Version::OLDEST).knows(event)).map(registration).collect()
}
