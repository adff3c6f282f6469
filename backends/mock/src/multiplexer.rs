//! The mock as the binary sees it.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ctxswitch_core::{
    Activity, BackendError, Delivery, Launcher, Line, Multiplexer, Obstacle, Opened, Pane, Pid, Tab, View,
};
use ctxswitch_sys::env;

use crate::pane::{PaneFiles, PaneState};
use crate::react::Reaction;
use crate::scenario::{Call, Effect, Scenario};
use crate::screen::{self, Screen};
use crate::sent::Sent;
use crate::tab::Running;

/// The pane, as a multiplexer.
pub struct Mock {
    script: PathBuf,
    scenario: Scenario,
    hook: Vec<String>,
}

enum Played<T> {
    Done(T),
    Dropped,
    Refused(String),
    Unanswered,
}

impl Mock {
    /// The session answers input by running the hook of `binary` on `state_dir`.
    pub fn open(script: &Path, binary: &Path, state_dir: &Path) -> Result<Self, BackendError> {
        let hook = [binary, Path::new("hook"), Path::new("--state-dir"), state_dir];
        Ok(Self {
            script: script.into(),
            scenario: Scenario::load(script).map_err(BackendError::Unavailable)?,
            hook: hook.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
        })
    }

    fn files(&self, pane: &Pane) -> io::Result<PaneFiles> {
        Ok(PaneFiles::new(&self.script, Pid(pane.id.parse().map_err(io::Error::other)?)))
    }

    /// Runs one call through the scenario's faults. `act` gets the delay of a late delivery.
    fn play<T>(
        &self,
        call: Call,
        pane: &Pane,
        budget: Duration,
        act: impl FnOnce(&PaneFiles, &mut PaneState, Duration) -> io::Result<T>,
    ) -> Played<T> {
        let attempt = || {
            let files = self.files(pane)?;
            let faults = files.update(&self.scenario, |state| self.scenario.faults(call, &mut state.calls))?;
            std::thread::sleep(faults.time(Effect::Delay).min(budget));
            files.update(&self.scenario, |state| {
                state.disturb(&faults);
                if faults.has(Effect::ChangeIdentity) {
                    state.screen = Screen::Foreign;
                }
                if faults.has(Effect::Refuse) || (call != Call::View && state.screen == Screen::CopyMode) {
                    return Ok(Played::Refused("the mock refused".into()));
                } else if faults.has(Effect::Drop) {
                    return Ok(Played::Dropped);
                }
                let result = act(&files, state, faults.time(Effect::Late))?;
                let lost = faults.has(Effect::LoseReply) || faults.time(Effect::Delay) > budget;
                Ok(if lost { Played::Unanswered } else { Played::Done(result) })
            })?
        };
        attempt().unwrap_or_else(|error: io::Error| Played::Refused(error.to_string()))
    }
}

impl From<Played<()>> for Delivery {
    fn from(played: Played<()>) -> Self {
        match played {
            Played::Done(()) | Played::Dropped => Self::Sent,
            Played::Refused(why) => Self::Refused(why),
            Played::Unanswered => Self::Unknown("the mock did not answer".into()),
        }
    }
}

impl Multiplexer for Mock {
    fn nominate(&self) -> Option<Pane> {
        Some(Pane { socket: self.script.to_string_lossy().into(), id: env::text("CLAUDE_PID")? })
    }

    fn view(&self, pane: &Pane, host: Pid, budget: Duration) -> Result<View, BackendError> {
        if let Some(tab) = Running::of(pane) {
            return tab.view(pane, host);
        }
        let played = self.play(Call::View, pane, budget, |files, state, _| {
            let mut view = View::new(pane.clone(), screen::draw(state.screen, &state.input, 80));
            view.session = state.session.clone().filter(|_| self.scenario.reports_session);
            view.obstacle = (state.screen == Screen::CopyMode).then_some(Obstacle::Scrolled);
            let busy = state.screen == Screen::Busy || files.is_reacting(state);
            view.activity = Some(if busy { Activity::Busy } else { Activity::Idle });
            Ok((files.pid == host && state.screen != Screen::Foreign).then_some(view))
        });
        match played {
            Played::Done(view) => view.ok_or_else(|| BackendError::NotHosted("the pane hosts another process".into())),
            Played::Refused(why) => Err(BackendError::Unavailable(why)),
            Played::Dropped | Played::Unanswered => Err(BackendError::Unavailable("the mock did not answer".into())),
        }
    }

    fn paste(&self, pane: &Pane, text: &Line, budget: Duration) -> Delivery {
        if let Some(tab) = Running::of(pane) {
            return tab.send(&format!("\x1b[200~{text}\x1b[201~"));
        }
        let played = self.play(Call::Paste, pane, budget, |_, state, _| {
            state.sent.push(Sent::Paste(text.to_string()));
            if matches!(state.screen, Screen::Prompt | Screen::Busy) {
                state.input += text.as_str();
            }
            Ok(())
        });
        played.into()
    }

    fn enter(&self, pane: &Pane, budget: Duration) -> Delivery {
        if let Some(tab) = Running::of(pane) {
            return tab.send("\r");
        }
        let played = self.play(Call::Enter, pane, budget, |files, state, delay| {
            if state.screen != Screen::Prompt {
                state.sent.push(Sent::StrayEnter);
                return Ok(());
            }
            let input = std::mem::take(&mut state.input);
            state.sent.push(Sent::Enter(input.clone()));
            Reaction { files, hook: &self.hook, reads_handoff: self.scenario.reads_handoff, delay }.start(state, &input)
        });
        played.into()
    }

    fn notify(&self, pane: &Pane, message: &Line, _budget: Duration) {
        let record = |state: &mut PaneState| state.sent.push(Sent::Notice(message.to_string()));
        let _ = self.files(pane).and_then(|files| files.update(&self.scenario, record));
    }
}

impl Launcher for Mock {
    fn open(&self, tab: &Tab, budget: Duration) -> Result<Opened, BackendError> {
        Running::open(self.hook[0].as_ref(), &self.script, tab, budget)
            .map(Opened::pane)
            .map_err(|error| BackendError::from_io("the mock", &error))
    }

    fn close(&self, pane: &Pane, _budget: Duration) -> Result<(), BackendError> {
        let close_session = || self.files(pane)?.update(&self.scenario, |state| state.sent.push(Sent::Close));
        Running::of(pane)
            .map_or_else(close_session, |tab| tab.close())
            .map_err(|error| BackendError::from_io("the mock", &error))
    }
}
