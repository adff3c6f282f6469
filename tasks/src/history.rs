//! Who has claimed which task, when, and how each claim ended.

use ctxswitch_rules::Time;
use ctxswitch_rules::chain::ChainId;
use ctxswitch_rules::place::SeatId;
use ctxswitch_store::{Seats, Store};
use serde::{Deserialize, Serialize};

use crate::list::TaskName;

/// The oldest claims that have ended are forgotten beyond this many.
const MAX_KEPT: usize = 1000;
/// The status of a claim whose task was finished.
pub const COMPLETED: &str = "completed";

/// The words for how a claim has ended. Those before `failed` mean that its task was finished.
const STATUSES: &str = "completed complete done finished success failed blocked error abandoned cancelled canceled skipped \
                        partial released timeout";

/// The status as it is stored. A word that is not known is refused, since it would not be counted whatever it meant.
pub fn known_status(word: &str) -> Result<&'static str, String> {
    let known = || STATUSES.split(' ');
    let found = known().find(|known| known.eq_ignore_ascii_case(word.trim()));
    let found = found.ok_or_else(|| format!("give one of {}", Vec::from_iter(known()).join(", ")))?;
    Ok(if known().take_while(|known| *known != "failed").any(|known| known == found) { COMPLETED } else { found })
}

#[derive(Debug, Clone, PartialEq)]
pub struct Claimant {
    /// The claim lapses when this process ends.
    pub seat: SeatId,
    pub name: Option<ClaimantName>,
    /// The seat's. It is looked up before the board is locked, because a hook takes the two locks in that order.
    pub chain: Option<ChainId>,
}

/// What `--session` gave.
#[derive(Debug, Clone, PartialEq)]
pub enum ClaimantName {
    /// The id of a session that the process runs. It changes at each reset, and the claimant stays the same.
    Session(String),
    /// Any other word. One script can claim under several.
    Label(String),
}

impl Claimant {
    pub fn new(store: &Store, seat: SeatId, name: Option<ClaimantName>) -> Self {
        Self { seat, name, chain: store.seat(seat).ok().map(|seat| seat.session.chain) }
    }

    pub fn name(&self) -> Option<&str> {
        self.name.as_ref().map(|(ClaimantName::Session(name) | ClaimantName::Label(name))| name.as_str())
    }

    pub fn holds(&self, held: &Held) -> bool {
        match (&self.name, held.session.as_deref()) {
            (Some(_), name @ Some(_)) if name == self.name() => true,
            (Some(ClaimantName::Label(_)), Some(_)) => false,
            _ => held.seat == self.seat,
        }
    }
}

/// A claim that holds now.
#[derive(Debug, Clone)]
pub struct Held {
    pub id: TaskName,
    pub seat: SeatId,
    pub session: Option<String>,
    /// Release 0.1.0 does not record it.
    pub since: Option<Time>,
}

/// One claim, from its start to its end.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub id: TaskName,
    pub seat: SeatId,
    pub session: Option<String>,
    pub chain: Option<ChainId>,
    pub began: Time,
    pub end: Option<AttemptEnd>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AttemptEnd {
    Ticked {
        at: Time,
    },
    /// `status` is the claimant's own word for how it went.
    Released {
        at: Time,
        status: Option<String>,
    },
    /// Its process ended first.
    Lapsed,
}

impl Attempt {
    pub fn ended_at(&self) -> Option<Time> {
        match self.end.as_ref()? {
            AttemptEnd::Ticked { at } | AttemptEnd::Released { at, .. } => Some(*at),
            AttemptEnd::Lapsed => None,
        }
    }

    pub fn is_finished(&self) -> bool {
        match &self.end {
            Some(AttemptEnd::Ticked { .. }) => true,
            Some(AttemptEnd::Released { status, .. }) => {
                status.as_deref().and_then(|word| known_status(word).ok()) == Some(COMPLETED)
            }
            Some(AttemptEnd::Lapsed) | None => false,
        }
    }

    /// Its chain, or else the name or the process that a claimant outside any chain had.
    pub fn worker(&self) -> String {
        let chain = self.chain.as_ref().map(ToString::to_string);
        chain.or_else(|| self.session.clone()).unwrap_or_else(|| format!("pid {}", self.seat.pid))
    }
}

/// Oldest first.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct History(pub Vec<Attempt>);

impl History {
    pub fn begin(&mut self, attempt: Attempt) {
        self.0.push(attempt);
        let mut excess = self.0.len().saturating_sub(MAX_KEPT);
        self.0.retain(|attempt| {
            let is_dropped = excess > 0 && attempt.end.is_some();
            excess -= usize::from(is_dropped);
            !is_dropped
        });
    }

    pub fn open(&mut self) -> impl Iterator<Item = &mut Attempt> {
        self.0.iter_mut().filter(|attempt| attempt.end.is_none())
    }

    pub fn held(&self, id: &TaskName, seat: SeatId) -> Held {
        let attempt = self.0.iter().rfind(|attempt| attempt.id == *id && attempt.seat == seat);
        let session = attempt.and_then(|attempt| attempt.session.clone());
        Held { id: id.clone(), seat, session, since: attempt.map(|attempt| attempt.began) }
    }
}
