//! The backend that calls the bridge.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::seat::{CallId, TaskId};
use ctxswitch_rules::{
    Activity, Attempt, Backend, BackendError, Clearance, Delivery, Line, Obstacle, Probe, SessionId, Time, Token,
};
use ctxswitch_store::Store;
use ctxswitch_sys::clock;
use ctxswitch_sys::os::{self, ExchangeError};

use crate::socket;
use crate::wire::{self, BridgeCall, Order, Permission, Reply, State, Terms, Usage, WaitingCall};

/// How long a probe waits for a mod that was running to come back. A reload usually takes a tenth of a second.
const RELOAD_WAIT: Duration = Duration::from_secs(3);

/// For a question whose answer can also be worked out from the settings.
const QUESTION_BUDGET: Duration = Duration::from_secs(2);

pub struct Native {
    socket: PathBuf,
    /// What the last probe saw, and when. The mod acts on no other session.
    last: Option<(State, Instant)>,
    unanswered: Option<Unanswered>,
}

/// A send with an unknown result.
struct Unanswered {
    session: SessionId,
    /// For a submit, the token that it would have changed.
    token: Option<Token>,
    past_agents: bool,
    expires: Instant,
}

impl Unanswered {
    /// Whether `state`, which was asked for at `asked`, proves that the send did nothing and never will.
    fn has_failed(&self, state: &State, asked: Instant) -> bool {
        let at_rest = state.status == Activity::Idle || (self.past_agents && state.status == Activity::Busy);
        let no_prompt = self.token.as_ref().is_none_or(|token| *token == state.token || state.has_seen_nothing());
        asked > self.expires && state.session == self.session && at_rest && !state.in_turn && no_prompt
    }
}

/// Whether the bridge is not there, or went away during the call.
fn is_gone(reply: &Result<Reply, ExchangeError>) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotFound, UnexpectedEof};
    let Err(ExchangeError::NotSent(error) | ExchangeError::NoReply(error)) = reply else { return false };
    matches!(error.kind(), NotFound | ConnectionRefused | ConnectionReset | BrokenPipe | UnexpectedEof)
}

impl Native {
    pub fn new(store: &Store, seat: SeatId) -> Self {
        Self { socket: socket::path(store, seat), last: None, unanswered: None }
    }

    /// A cheap hint, for display. Only a reply to a probe proves that the mod works.
    pub fn seems_loaded(&self) -> bool {
        self.socket.exists()
    }

    /// `None` if nothing inside Claude Code answers, or it is too old to.
    pub fn usage(&self, with_cost: bool) -> Option<Usage> {
        if let Ok(Reply::Usage(usage)) = self.call(Order::Usage { with_cost }, QUESTION_BUDGET) {
            Some(usage)
        } else {
            None
        }
    }

    /// Likewise.
    pub fn permission(&self, tool: &str, file: PathBuf) -> Option<Permission> {
        let reply = self.call(Order::Access { tool: tool.into(), file }, QUESTION_BUDGET);
        if let Ok(Reply::Access(permission)) = reply { Some(permission) } else { None }
    }

    /// Has the model get `whole` where a hook next says `shown`. Returns whether it will.
    pub fn expand(&self, shown: &str, whole: &str) -> bool {
        self.send(Order::Expand { shown: shown.into(), whole: whole.into() }, QUESTION_BUDGET) == Delivery::Sent
    }

    pub fn waiting_call(&self, agent: Option<TaskId>) -> Option<WaitingCall> {
        if let Ok(Reply::Call(call)) = self.call(Order::WaitingCall { agent }, QUESTION_BUDGET) {
            Some(call)
        } else {
            None
        }
    }

    /// Returns whether that call was still waiting.
    pub fn settle(&self, call: CallId, denial: Option<String>) -> bool {
        self.send(Order::Settle { call, denial }, QUESTION_BUDGET) == Delivery::Sent
    }

    fn call(&self, request: Order, budget: Duration) -> Result<Reply, ExchangeError> {
        os::check_private(&self.socket).map_err(ExchangeError::NotSent)?;
        let call = BridgeCall { version: wire::VERSION, expires: Time::now() + budget, request };
        let line = serde_json::to_string(&call).map_err(|error| ExchangeError::NotSent(error.into()))?;
        serde_json::from_slice(&os::exchange(&self.socket, &line, budget)?)
            .map_err(|error| ExchangeError::NoReply(error.into()))
    }

    /// Waits out a reload, if this seat has had a bridge. One that does not come back is not waited for again.
    fn ask_state(&self, budget: Duration) -> Result<State, BackendError> {
        let (start, marker) = (Instant::now(), socket::marker(&self.socket));
        let patience = if marker.exists() { RELOAD_WAIT.min(budget / 4 * 3) } else { Duration::ZERO };
        let ask = || self.call(Order::Probe, budget.saturating_sub(start.elapsed()));
        let Some(reply) = clock::poll(patience, || Some(ask()).filter(|reply| !is_gone(reply))) else {
            if patience == RELOAD_WAIT {
                let _ = std::fs::remove_file(marker);
            }
            return Err(BackendError::Unavailable("the mod is not running in this session".into()));
        };
        match reply {
            Ok(Reply::State(state)) => Ok(state),
            Ok(Reply::Refused(why) | Reply::Error(why)) => Err(BackendError::Unavailable(why)),
            Ok(_) => Err(BackendError::Unavailable("the mod answered another question".into())),
            Err(ExchangeError::NotSent(error) | ExchangeError::NoReply(error)) => {
                Err(BackendError::from_io("the mod's socket", &error))
            }
        }
    }

    fn send(&self, request: Order, budget: Duration) -> Delivery {
        match self.call(request, budget) {
            Ok(Reply::Done {}) => Delivery::Sent,
            Ok(Reply::Refused(why)) => Delivery::Refused(why),
            Err(ExchangeError::NotSent(error)) => Delivery::Refused(format!("the mod cannot be reached: {error}")),
            Ok(Reply::Error(why)) => Delivery::Unknown(why),
            Ok(_) => Delivery::Unknown("the mod answered another question".into()),
            Err(error) => Delivery::Unknown(format!("the mod gave {error}")),
        }
    }

    /// Submits `line`, or clears if there is none.
    fn attempt(&mut self, line: Option<&Line>, attempt: Attempt<'_>) -> Delivery {
        let Some((state, probed)) = &self.last else { return never_probed() };
        if let Clearance::Hold(why) | Clearance::Abort(why) = (attempt.recheck)() {
            return Delivery::Refused(why);
        }
        let Attempt { token, budget, past_draft, past_agents, note, users_words, .. } = attempt;
        let users_words = users_words.map(String::from);
        let (session, expires) = (state.session.clone(), Instant::now() + budget);
        let submit_token = line.map(|_| token.clone());
        let unanswered = Unanswered { session: session.clone(), token: submit_token, past_agents, expires };
        let terms = Terms {
            past_draft: state.draft_mark.clone().filter(|_| past_draft && line.is_none()),
            past_agents,
            expires_clock_ms: state.clock_ms.map(|then| then.saturating_add((expires - *probed).as_millis() as u64)),
        };
        let request = match line {
            Some(line) => Order::Submit { session, token: token.clone(), text: line.to_string(), users_words, terms },
            None => Order::Clear { session, token: token.clone(), note: note.map(String::from), terms },
        };
        let delivery = self.send(request, budget);
        self.unanswered = matches!(delivery, Delivery::Unknown(_)).then_some(unanswered);
        delivery
    }
}

fn never_probed() -> Delivery {
    Delivery::Refused("the session was never probed".into())
}

impl Backend for Native {
    fn probe(&mut self, budget: Duration) -> Result<Probe, BackendError> {
        let asked = Instant::now();
        let state = self.ask_state(budget)?;
        let mut probe = Probe::new(state.token.clone());
        probe.obstacle = state.interrupted.then_some(Obstacle::Interrupted).or(state.draft.then_some(Obstacle::Draft));
        (probe.activity, probe.session, probe.in_process) = (Some(state.status), Some(state.session.clone()), true);
        probe.draft_age = state.draft_age_ms.filter(|_| state.draft_mark.is_some()).map(Duration::from_millis);
        (probe.nothing_since_start, probe.in_turn) = (state.has_seen_nothing(), state.in_turn);
        probe.takes_note = state.takes_note;
        probe.last_send_failed = self.unanswered.as_ref().is_some_and(|send| send.has_failed(&state, asked));
        self.last = Some((state, Instant::now()));
        Ok(probe)
    }

    fn clear(&mut self, attempt: Attempt<'_>) -> Delivery {
        self.attempt(None, attempt)
    }

    fn submit(&mut self, line: &Line, attempt: Attempt<'_>) -> Delivery {
        self.attempt(Some(line), attempt)
    }

    fn set_goal(&mut self, condition: &str, budget: Duration) -> Delivery {
        let Some((state, _)) = &self.last else { return never_probed() };
        self.send(Order::Goal { session: state.session.clone(), text: condition.into() }, budget)
    }

    fn close_limit_menu(&mut self, budget: Duration) -> Delivery {
        self.send(Order::CloseLimitMenu, budget)
    }

    fn notify(&mut self, message: &Line, budget: Duration) {
        let _ = self.call(Order::Notify { text: without_name(message) }, budget);
    }

    fn show_hold(&mut self, hold: Option<&Line>, budget: Duration) {
        let _ = self.call(Order::Status { text: hold.map(without_name) }, budget);
    }
}

/// Claude Code puts the mod's name before what it shows.
fn without_name(message: &Line) -> String {
    message.as_str().trim_start_matches("ctxswitch: ").into()
}
