//! Which events the hook must be called for.

use std::collections::{BTreeMap, BTreeSet};

use ctxswitch_claude::event::{EXIT_MATCHER, Event};
use ctxswitch_claude::settings::Registration;
use ctxswitch_claude::tool::POST_TOOL_MATCHER;
use ctxswitch_claude::version::Version;
use ctxswitch_config::Config;

/// Enough for every backend's probe to run out, and for the locks.
const TIMEOUT_SECONDS: u64 = 30;

/// How long the hook of a dialog may wait for an answer from outside.
const DIALOG_SECONDS: u64 = 7 * 86_400;

const EVENTS: [Event; 15] = [
    Event::SessionEnd,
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

/// Everything that is needed, whether Claude Code knows it or not. `None` for the names means all of them.
fn needed(config: &Config) -> Vec<Registration> {
    let ours = |event| {
        let matcher = match event {
            Event::PostToolUse => Some(POST_TOOL_MATCHER),
            Event::SessionEnd => Some(EXIT_MATCHER),
            _ => None,
        };
        let runs_check = event == Event::Stop && config.keep_going.enabled && config.keep_going.check.is_some();
        let timeout = if runs_check { config.keep_going.check_timeout.as_secs() } else { 0 };
        let timeout = if event == Event::PermissionRequest { DIALOG_SECONDS } else { timeout };
        (event, (matcher.map(|names| names.split('|').collect::<BTreeSet<_>>()), timeout))
    };
    let mut all: BTreeMap<_, _> = EVENTS.into_iter().map(ours).collect();
    for handler in &config.handlers {
        for event in &handler.events {
            let (names, timeout) = all.entry(event.clone()).or_insert((Some(BTreeSet::new()), 0));
            let exact = handler.matcher.names_to_register(event);
            *names = names.take().zip(exact).map(|(names, more)| names.into_iter().chain(more).collect());
            *timeout = handler.timeout_in(event).as_secs().saturating_add(1).max(*timeout);
        }
    }
    let registration = |(event, (names, timeout)): (Event, (Option<BTreeSet<&str>>, u64))| Registration {
        // At SessionEnd we do next to nothing, and the longest timeout there holds up every exit and clear.
        timeout_seconds: timeout.saturating_add(if event == Event::SessionEnd { 1 } else { TIMEOUT_SECONDS }),
        event,
        matcher: names.map(|names| Vec::from_iter(names).join("|")),
    };
    all.into_iter().map(registration).collect()
}

/// Without a known version, only what the oldest supported one has.
pub fn registrations(config: &Config, version: Option<Version>) -> Vec<Registration> {
    needed(config).into_iter().filter(|needed| version.unwrap_or(Version::OLDEST).knows(&needed.event)).collect()
}

/// The events of the user's handlers that this Claude Code would refuse to start with.
pub fn unregistered(config: &Config, version: Option<Version>) -> Vec<&Event> {
    let events = config.handlers.iter().flat_map(|handler| &handler.events);
    events.filter(|event| !version.unwrap_or(Version::OLDEST).knows(event)).collect()
}

/// A reset does without these. Older versions of Claude Code lack the first, and release 0.1.0 did not install the second.
pub fn is_dispensable(event: &Event) -> bool {
    matches!(event, Event::Interrupt | Event::SessionEnd)
}

/// The events whose registration is not what the config now needs.
pub fn drift(config: &Config, installed: &[Registration]) -> Vec<String> {
    let needed = needed(config);
    let is_handled = |event: &Event| config.handlers.iter().any(|handler| handler.events.contains(event));
    let is_optional = |event: &Event| is_dispensable(event) && !is_handled(event);
    let serves = |found: &Registration, needed: &Registration| {
        (&found.event, &found.matcher) == (&needed.event, &needed.matcher)
            && found.timeout_seconds >= needed.timeout_seconds
    };
    let is_served = |needed: &Registration| installed.iter().any(|found| serves(found, needed));
    let missing = needed.iter().filter(|needed| !is_served(needed) && !is_optional(&needed.event));
    let surplus = installed.iter().filter(|found| !needed.iter().any(|needed| serves(found, needed)));
    Vec::from_iter(missing.chain(surplus).map(|registration| registration.event.to_string()).collect::<BTreeSet<_>>())
}
