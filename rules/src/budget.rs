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
    /// For two accounts of the same, of which either may lack something.
    pub fn most_of(self, other: Self) -> Self {
        let usd = self.usd.into_iter().chain(other.usd).reduce(f64::max);
        Self { usd, began_at: self.began_at.into_iter().chain(other.began_at).min() }
    }

    pub fn plus(self, usd: Option<f64>) -> Self {
        Self { usd: self.usd.into_iter().chain(usd).reduce(|sum, more| sum + more), ..self }
    }
}

/// Why a chain is stopped.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Brake {
    Usd {
        spent: f64,
        most: f64,
    },
    Time(Duration),
    Resets(u32),
    /// So many resets in a row have found the work just as it is now.
    NoProgress(u32),
}

impl Brake {
    pub fn problem(self) -> String {
        match self {
            Self::Usd { spent, most } => format!("the chain has cost about ${spent:.2} of its ${most:.2}"),
            Self::Time(most) => format!("the chain has run for its {}", clock::brief(most)),
            Self::Resets(most) => format!("the chain has had all of its resets ({most}), and needs another"),
            Self::NoProgress(streak) => {
                format!(
                    "no progress: {streak} resets in a row have had the same commit, files, ticked tasks and next action"
                )
            }
        }
    }

    pub fn remedy(self) -> String {
        let key = match self {
            Self::Usd { .. } => "usd",
            Self::Time(_) => "time",
            Self::Resets(_) => "resets",
            Self::NoProgress(_) => return "To go on, send it a prompt".into(),
        };
        format!("To go on, raise `budget.{key}` in the config and send it a prompt")
    }
}

impl std::fmt::Display for Brake {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}. {}", self.problem(), self.remedy())
    }
}

impl Budget {
    /// `next_reset` is the number of the reset that is due, if one is.
    pub fn reached(&self, tally: Tally, next_reset: Option<u32>, now: Time) -> Option<Brake> {
        let usd = self
            .usd
            .zip(tally.usd)
            .filter(|(most, spent)| spent >= most)
            .map(|(most, spent)| Brake::Usd { spent, most });
        let time = self.time.filter(|most| tally.began_at.is_some_and(|began| now.since(began) >= *most));
        usd.or(time.map(Brake::Time)).or(self.resets.filter(|most| next_reset > Some(*most)).map(Brake::Resets))
    }

    pub fn lacks_progress(&self, streak: u32) -> Option<Brake> {
        self.no_progress.filter(|most| (1..=streak).contains(most)).map(|_| Brake::NoProgress(streak))
    }
}
