//! What the workers' own hooks hold them to. The shift's limits thereby hold even while nothing drives it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::event::Desk;
use super::record::{Shift, TaskRecord};
use super::seen::{Doing, Seen};
use crate::Time;
use crate::budget::Share;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Allowance {
    ends_at: Option<Time>,
    /// What each worker may spend beyond its cost so far.
    more_usd: Option<f64>,
    costs: BTreeMap<Desk, f64>,
}

impl Allowance {
    /// What is left of the budget is shared among those that work.
    pub fn of(shift: &Shift, seen: &Seen<'_>) -> Self {
        let is_working = |(_, task): &(_, &TaskRecord)| seen.doing(task).is_none_or(|doing| doing == Doing::Working);
        let (working, spent) = (shift.active().filter(is_working).count().max(1), shift.spent(seen.costs()));
        let costs = seen.workers.iter().map(|(desk, worker)| (desk.clone(), worker.chain_usd));
        Self {
            ends_at: if shift.ending.is_some() { Some(Time::default()) } else { shift.terms.ends_at },
            more_usd: shift.terms.usd.map(|most| (most - spent).max(0.0) / working as f64),
            costs: costs.filter(|_| shift.terms.usd.is_some()).collect(),
        }
    }

    /// For when that has been lost. One with no log allows nothing.
    pub fn by_log(shift: &Shift) -> Self {
        let is_over = shift.ending.is_some() || shift.terms.workers == 0;
        Self {
            ends_at: if is_over { Some(Time::default()) } else { shift.terms.ends_at },
            more_usd: shift.terms.usd.map(|most| (most - shift.spent([])).max(0.0) / shift.terms.workers.max(1) as f64),
            costs: BTreeMap::new(),
        }
    }

    pub fn share_of(&self, desk: &Desk) -> Share {
        Share { usd: self.more_usd.map(|more| more + self.costs.get(desk).unwrap_or(&0.0)), ends_at: self.ends_at }
    }
}
