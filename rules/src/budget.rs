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
    /// The share of a subscription's window at which the work waits for that window to end.
    pub quota: Option<Percent>,
    /// For the worker of a shift.
    pub share: Option<Share>,
}

/// What a shift allows one of its workers.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Share {
    pub usd: Option<f64>,
    pub ends_at: Option<Time>,
}

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Percent(pub f64);

impl std::str::FromStr for Percent {
    type Err = String;

    /// The sign is needed, since 0.8 could mean either share.
    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.trim().strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
        let share = number.filter(|share| *share > 0.0 && *share <= 100.0);
        share.map(Self).ok_or_else(|| format!("expected a share up to 100%, such as \"80%\", not {text:?}"))
    }
}

impl std::fmt::Display for Percent {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}%", (self.0 * 100.0).round() / 100.0)
    }
}

/// One window of a subscription, such as five hours or a week.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct QuotaWindow {
    pub used: Percent,
    pub ends_at: Time,
}

/// What a chain has used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// An estimate. `None` if it is not known.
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
    /// The only one that ends by itself.
    Quota(QuotaWindow),
    /// The shift that it works for is ending.
    Shift,
    /// By `ctxswitch stop`.
    User,
}

impl Brake {
    /// Whether the agent gets a few replies to save a checkpoint. Otherwise it is stopped where it is.
    pub fn asks_for_checkpoint(self) -> bool {
        !matches!(self, Self::Shift | Self::User)
    }

    pub fn problem(self) -> String {
        match self {
            Self::Usd { spent, most } => format!("the chain has cost about ${spent:.2} of its ${most:.2}"),
            Self::Time(most) => format!("the chain has run for its {}", clock::brief(most)),
            Self::Resets(most) => format!("the chain has had all of its resets ({most}), and needs another"),
            Self::NoProgress(streak) => {
                format!("no progress: {streak} resets in a row have changed no file and made no new call")
            }
            Self::Quota(window) => format!("{} of your subscription's window is used (`budget.quota`)", window.used),
            Self::Shift => "its shift is ending".into(),
            Self::User => "you have stopped it".into(),
        }
    }

    pub fn remedy(self) -> String {
        let key = match self {
            Self::Usd { .. } => "usd",
            Self::Time(_) => "time",
            Self::Resets(_) => "resets",
            Self::NoProgress(_) => return "To go on, send it a prompt".into(),
            Self::Shift => return "`ctxswitch start` goes on with what is left".into(),
            Self::User => return "To go on, use `ctxswitch resume` or `ctxswitch reply`, or send it a prompt".into(),
            Self::Quota(_) => return "It goes on by itself when that window ends".into(),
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
    pub fn reached(&self, tally: Tally, next_reset: Option<u32>, quota: &[QuotaWindow], now: Time) -> Option<Brake> {
        let is_used_up =
            |window: &&QuotaWindow| window.ends_at > now && self.quota.is_some_and(|most| window.used >= most);
        let quota = quota.iter().filter(is_used_up).max_by_key(|window| window.ends_at).copied().map(Brake::Quota);
        let usd = self
            .usd
            .zip(tally.usd)
            .filter(|(most, spent)| spent >= most)
            .map(|(most, spent)| Brake::Usd { spent, most });
        let time = self.time.filter(|most| tally.began_at.is_some_and(|began| now.since(began) >= *most));
        let Share { usd: share, ends_at } = self.share.unwrap_or_default();
        let is_over = share.is_some_and(|most| tally.usd >= Some(most)) || ends_at.is_some_and(|end| now >= end);
        is_over
            .then_some(Brake::Shift)
            .or(usd)
            .or(time.map(Brake::Time))
            .or(self.resets.filter(|most| next_reset > Some(*most)).map(Brake::Resets))
            .or(quota)
    }

    /// Whether it needs figures that only Claude Code or its transcripts have.
    pub fn needs_metering(&self) -> bool {
        self.limits_cost() || self.quota.is_some()
    }

    pub fn limits_cost(&self) -> bool {
        self.usd.or(self.share.and_then(|share| share.usd)).is_some()
    }

    pub fn lacks_progress(&self, streak: u32) -> Option<Brake> {
        self.no_progress.filter(|most| (1..=streak).contains(most)).map(|_| Brake::NoProgress(streak))
    }
}
