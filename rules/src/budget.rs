//! What a chain may spend. Claude Code's own figures start again at every clear, so these are carried along it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Time, clock};

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Budget {
    pub usd: Option<f64>,
    pub time: Option<Duration>,
    pub resets: Option<u32>,
    /// How many resets in a row may change nothing.
    pub no_progress: Option<u32>,
}

/// What a chain has used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// Claude Code's own estimate. `None` if it is not known.
    pub usd: Option<f64>,
    /// Its first prompt.
    pub began_at: Option<Time>,
}

impl Tally {
    pub fn plus(self, usd: Option<f64>) -> Self {
        Self { usd: self.usd.into_iter().chain(usd).reduce(|sum, more| sum + more), ..self }
    }
}

impl Budget {
    /// Why the chain must stop, and how to go on. `next_reset` is the number of the reset that is due, if one is.
    pub fn reached(&self, tally: Tally, next_reset: Option<u32>, now: Time) -> Option<String> {
        let usd = self.usd.zip(tally.usd).filter(|(most, spent)| spent >= most);
        let usd = usd.map(|(most, spent)| ("usd", format!("cost about ${spent:.2} of its ${most:.2}")));
        let time = self.time.zip(tally.began_at).filter(|(most, began)| now.since(*began) >= *most);
        let time = time.map(|(most, _)| ("time", format!("run for its {}", clock::brief(most))));
        let resets = self.resets.filter(|most| next_reset > Some(*most));
        let (key, what) = usd
            .or(time)
            .or(resets.map(|most| ("resets", format!("had all of its resets ({most}), and needs another"))))?;
        Some(format!("the chain has {what}. To go on, raise `budget.{key}` in the config and send it a prompt"))
    }

    /// The same, if `streak` resets in a row have found the work just as it is now.
    pub fn lacks_progress(&self, streak: u32) -> Option<String> {
        let what = "the same commit, files, ticked tasks and next action";
        self.no_progress
            .filter(|most| *most > 0 && streak >= *most)
            .map(|_| format!("no progress: {streak} resets in a row have had {what}. To go on, send it a prompt"))
    }
}
