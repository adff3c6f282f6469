//! Resets from inside Claude Code, with no terminal and no keystrokes: a mod, the bridge that it talks to, and the
//! backend that calls the bridge. Internal to ctxswitch: any release can change it.

pub mod bridge;
pub mod package;
mod socket;
mod wire;

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use ctxswitch_core::place::SeatId;
use ctxswitch_core::{Attempt, Backend, BackendError, Clearance, Delivery, Line, Obstacle, Probe, SessionId, Time};
use ctxswitch_store::Store;
use ctxswitch_sys::os::{self, ExchangeError};
use wire::{BridgeCall, Reply, Request};

pub struct Native {
    socket: PathBuf,
    /// The session that the last probe saw. The mod acts on no other.
    session: Option<SessionId>,
}

impl Native {
    pub fn new(store: &Store, seat: SeatId) -> Self {
        Self { socket: socket::path(store, seat), session: None }
    }

    /// A cheap hint, for display. Only a reply to a probe proves that the mod works.
    pub fn seems_loaded(&self) -> bool {
        self.socket.exists()
    }

    fn call(&self, request: Request, budget: Duration) -> Result<Reply, ExchangeError> {
        os::check_private(&self.socket).map_err(ExchangeError::NotSent)?;
        let call = BridgeCall { version: wire::VERSION, expires: Time::now() + budget, request };
        let line = serde_json::to_string(&call).map_err(|error| ExchangeError::NotSent(error.into()))?;
        serde_json::from_slice(&os::exchange(&self.socket, &line, budget)?)
            .map_err(|error| ExchangeError::NoReply(error.into()))
    }

    fn send(&self, request: impl FnOnce(SessionId) -> Request, budget: Duration) -> Delivery {
        let Some(session) = self.session.clone() else {
            return Delivery::Refused("the session was never probed".into());
        };
        match self.call(request(session), budget) {
            Ok(Reply::Done {}) => Delivery::Sent,
            Ok(Reply::Refused(why)) => Delivery::Refused(why),
            Err(ExchangeError::NotSent(error)) => Delivery::Refused(format!("the mod cannot be reached: {error}")),
            Ok(Reply::Error(why)) => Delivery::Unknown(why),
            Ok(Reply::State(_)) => Delivery::Unknown("the mod answered another question".into()),
            Err(error) => Delivery::Unknown(format!("the mod gave {error}")),
        }
    }

    fn send_cleared(&self, attempt: Attempt<'_>, request: impl FnOnce(SessionId) -> Request) -> Delivery {
        match (attempt.recheck)() {
            Clearance::Go => self.send(request, attempt.budget),
            Clearance::Hold(why) | Clearance::Abort(why) => Delivery::Refused(why),
        }
    }
}

impl Backend for Native {
    fn probe(&mut self, budget: Duration) -> Result<Probe, BackendError> {
        let state = match self.call(Request::Probe, budget) {
            Ok(Reply::State(state)) => state,
            Ok(Reply::Refused(why) | Reply::Error(why)) => return Err(BackendError::Unavailable(why)),
            Ok(Reply::Done {}) => return Err(BackendError::Unavailable("the mod answered another question".into())),
            Err(ExchangeError::NotSent(error))
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) =>
            {
                return Err(BackendError::Unavailable("the mod is not running in this session".into()));
            }
            Err(ExchangeError::NotSent(error) | ExchangeError::NoReply(error)) => {
                return Err(BackendError::from_io("the mod's socket", &error));
            }
        };
        self.session = Some(state.session);
        let mut probe = Probe::new(state.token);
        probe.obstacle = state.interrupted.then_some(Obstacle::Interrupted).or(state.draft.then_some(Obstacle::Draft));
        (probe.activity, probe.session, probe.in_process) = (Some(state.status), self.session.clone(), true);
        Ok(probe)
    }

    fn clear(&mut self, attempt: Attempt<'_>) -> Delivery {
        let token = attempt.token.clone();
        self.send_cleared(attempt, |session| Request::Clear { session, token })
    }

    fn submit(&mut self, line: &Line, attempt: Attempt<'_>) -> Delivery {
        let token = attempt.token.clone();
        self.send_cleared(attempt, |session| Request::Submit { session, token, text: line.to_string() })
    }

    fn set_goal(&mut self, condition: &str, budget: Duration) -> Delivery {
        self.send(|session| Request::Goal { session, text: condition.into() }, budget)
    }

    fn notify(&mut self, message: &Line, budget: Duration) {
        let _ = self.call(Request::Notify { text: message.to_string() }, budget);
    }
}
