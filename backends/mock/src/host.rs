//! One pretend Claude Code process, as the test and the background threads share it.

use std::io;
use std::process::Output;
use std::time::Duration;

use ctxswitch_core::{Pid, SessionId};
use ctxswitch_rules::place::SeatId;
use ctxswitch_sys::os;
use serde::Deserialize;
use serde_json::Value;

use crate::activity::{Fired, ModMemory};
use crate::events::{self, HookReply};
use crate::pane::{PaneFiles, PaneState};
use crate::scenario::{Call, Effect, RegistryKind, Scenario};
use crate::site::Site;

/// How often the background threads look at the session.
pub const TICK: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub struct Host {
    pub site: Site,
    pub scenario: Scenario,
    pub files: PaneFiles,
    pub seat: SeatId,
}

impl Host {
    /// Gives the live process `pid` its first session.
    pub fn new(site: Site, scenario: Scenario, pid: Pid) -> io::Result<Self> {
        let seat = os::seat_of(pid).ok_or(io::ErrorKind::NotFound)?;
        let host = Self { files: PaneFiles::new(&site.script(), pid), site, scenario, seat };
        let session = events::new_session()?;
        let registry = host.site.home().join(format!(".claude/sessions/{pid}.json"));
        host.update(|state| {
            (state.session, state.project) = (Some(session), Some(host.site.project()));
            state.registry = (host.scenario.registry != RegistryKind::Absent).then_some(registry);
        })?;
        Ok(host)
    }

    pub fn is_alive(&self) -> bool {
        os::is_alive(self.seat)
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut PaneState) -> T) -> io::Result<T> {
        self.files.update(&self.scenario, change)
    }

    pub fn session(&self) -> io::Result<SessionId> {
        self.update(|state| state.session.clone())?.ok_or(io::ErrorKind::NotFound.into())
    }

    pub fn transcribe(&self, row: Value) -> io::Result<()> {
        let file = self.files.transcript(&self.session()?);
        self.update(|state| state.unwritten.add(file, row, Duration::from_millis(self.scenario.transcript_lag_ms)))
    }

    /// Has `run_hook` give the event's payload to ctxswitch, and follows the event and the reply as Claude Code would.
    pub fn fire(
        &self,
        event: &str,
        fields: Value,
        run_hook: impl FnOnce(&str) -> io::Result<Output>,
    ) -> io::Result<HookReply> {
        let (payload, fired, was_in_turn) = self.update(|state| {
            if event == "SessionStart" && fields["session_id"].is_string() {
                state.session = serde_json::from_value(fields["session_id"].clone()).ok();
            }
            let payload = self.files.payload(state, event, fields);
            // A test may fire a malformed event on purpose. It changes nothing here.
            let (fired, was_in_turn) = (Fired::deserialize(&payload).unwrap_or_default(), state.doing.in_turn);
            state.doing.before_hook(&fired);
            (payload, fired, was_in_turn)
        })?;
        let reply = HookReply(run_hook(&payload.to_string())?);
        self.update(|state| {
            // The reload is one step with the end of the turn, so no request can get in between.
            if state.doing.after_hook(&fired, reply.ruling(), was_in_turn) {
                let faults = self.scenario.faults(Call::TurnEnd, &mut state.calls);
                if faults.has(Effect::Reload) {
                    state.doing.mod_memory = ModMemory::loaded_after(faults.time(Effect::Reload));
                }
            }
        })?;
        Ok(reply)
    }
}
