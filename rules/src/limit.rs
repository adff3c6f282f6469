//! Context sizes, and the limit at which a session is reset.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Tokens(pub u64);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Percent(f64),
    Tokens(Tokens),
}

#[derive(Debug, thiserror::Error)]
#[error("{value:?} is not {expected}")]
pub struct BadAmount {
    value: String,
    expected: &'static str,
}

/// A limit, or the default, which follows the window and auto-compact.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum LimitSetting {
    Auto,
    Set(Limit),
    /// What an untrusted file wants, and the user's own. `None` is auto.
    Proposed {
        wanted: Option<Limit>,
        own: Option<Limit>,
    },
}

impl Limit {
    pub const LARGEST_WINDOW: Tokens = Tokens(1_000_000);

    /// A window that is unknown, or smaller than what is in it, is taken to be the largest: late is safer than early.
    pub fn resolve(self, window: Option<Tokens>, used: Tokens) -> Tokens {
        match self {
            Self::Tokens(tokens) => tokens,
            Self::Percent(percent) => {
                let window = window.filter(|window| *window >= used).unwrap_or(Self::LARGEST_WINDOW);
                Tokens((window.0 as f64 * percent / 100.0).round() as u64)
            }
        }
    }
}

impl LimitSetting {
    /// Claude Code compacts this far below the end of its window.
    pub const COMPACTION_RESERVE: u64 = 33_000;
    /// A quarter of a small window would leave less than this to work in.
    const ROOM_TO_WORK: Tokens = Tokens(120_000);
    /// The rest, up to auto-compact, is for finishing what is in flight and writing the checkpoint.
    const PERCENT_OF_AUTO_COMPACT: u64 = 72;

    pub fn resolve(self, window: Option<Tokens>, compacts_at: Option<Tokens>, used: Tokens) -> Tokens {
        match self {
            Self::Auto => {}
            Self::Set(limit) => return limit.resolve(window, used),
            Self::Proposed { wanted, own } => {
                let [wanted, own] = [wanted, own].map(|limit| Self::of(limit).resolve(window, compacts_at, used));
                let is_reached = wanted < compacts_at.or(window).unwrap_or(Limit::LARGEST_WINDOW);
                return if is_near(wanted, own) && (is_reached || wanted <= own) { wanted } else { own };
            }
        }
        let share = |percent| Limit::Percent(percent).resolve(window, used);
        let wanted = share(25.0).max(Self::ROOM_TO_WORK.min(share(60.0)));
        let compacts_at = compacts_at.filter(|_| window.is_none_or(|window| window >= used));
        let ceiling = compacts_at.map(|at| Tokens(at.0 / 100 * Self::PERCENT_OF_AUTO_COMPACT / 1000 * 1000));
        ceiling.map_or(wanted, |ceiling| wanted.min(ceiling))
    }

    fn of(limit: Option<Limit>) -> Self {
        limit.map_or(Self::Auto, Self::Set)
    }

    pub fn limit(self) -> Option<Limit> {
        match self {
            Self::Auto => None,
            Self::Set(limit) => Some(limit),
            Self::Proposed { own, .. } => own,
        }
    }

    /// An untrusted file's limit counts between half and twice the user's own. That can depend on the window, so this is
    /// `None` only if it holds in no usual one.
    pub fn with_proposal(self, wanted: Self) -> Option<Self> {
        let own = Self::of(self.limit());
        let proposed = Self::Proposed { wanted: wanted.limit(), own: own.limit() };
        let holds_in = |window: Tokens| {
            let resolved =
                |limit: Self| limit.resolve(Some(window), Some(Tokens(window.0 - Self::COMPACTION_RESERVE)), Tokens(0));
            resolved(proposed) == resolved(wanted)
        };
        let is_possible = [Tokens(200_000), Limit::LARGEST_WINDOW].into_iter().any(holds_in);
        is_possible.then_some(proposed)
    }
}

fn is_near(wanted: Tokens, own: Tokens) -> bool {
    (own.0 / 2..=own.0 * 2).contains(&wanted.0)
}

impl FromStr for LimitSetting {
    type Err = BadAmount;
    fn from_str(value: &str) -> Result<Self, BadAmount> {
        if value.trim().eq_ignore_ascii_case("auto") { Ok(Self::Auto) } else { value.parse().map(Self::Set) }
    }
}

impl fmt::Display for LimitSetting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Set(limit) => limit.fmt(f),
            Self::Proposed { wanted, .. } => Self::of(*wanted).fmt(f),
        }
    }
}

/// Digits with an optional decimal point. Separators count only between groups of three, so `1,5` is refused.
fn number(text: &str) -> Option<f64> {
    let (whole, fraction) = text.trim().split_once('.').unwrap_or((text.trim(), "0"));
    let groups: Vec<&str> = whole.split([',', '_', ' ', '\u{a0}', '\u{202f}']).collect();
    let grouped = match groups.as_slice() {
        [_] => true,
        [first, rest @ ..] => {
            (1..=3).contains(&first.len()) && !first.starts_with('0') && rest.iter().all(|group| group.len() == 3)
        }
        [] => false,
    };
    let digits = format!("{}.{fraction}", groups.concat());
    let plain = !text.trim().is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    (grouped && plain).then(|| digits.parse().ok()).flatten()
}

impl FromStr for Tokens {
    type Err = BadAmount;
    fn from_str(value: &str) -> Result<Self, BadAmount> {
        let lower = value.trim().to_ascii_lowercase();
        let text = lower.strip_suffix("tokens").unwrap_or(&lower).trim_end();
        let amount = match (text.strip_suffix('k'), text.strip_suffix('m')) {
            (Some(thousands), _) => number(thousands).map(|n| n * 1e3),
            (_, Some(millions)) => number(millions).map(|n| n * 1e6),
            // Some write 250.000 for 250,000.
            _ => number(text).filter(|_| !text.contains('.')),
        };
        let expected = "a number of tokens up to 100M, such as 30k or 30,000";
        let tokens = amount.filter(|n| *n <= 1e8).map(|n| Tokens(n.round() as u64));
        tokens.ok_or_else(|| BadAmount { value: value.into(), expected })
    }
}

impl FromStr for Limit {
    type Err = BadAmount;
    fn from_str(value: &str) -> Result<Self, BadAmount> {
        let limit = match value.trim().strip_suffix('%') {
            Some(percent) => number(percent).filter(|p| *p > 0.0 && *p <= 100.0).map(Self::Percent),
            // A bare 40 may mean 40% or 40k, and no session fits in 40 tokens.
            None => value.parse().ok().filter(|tokens| *tokens >= Tokens(1000)).map(Self::Tokens),
        };
        let expected = "a limit: give a share of the window, such as 25%, or 1k to 100M tokens, such as 250k";
        limit.ok_or_else(|| BadAmount { value: value.into(), expected })
    }
}

impl Tokens {
    /// Rounded, for people.
    pub fn brief(self) -> String {
        if self.0 < 1000 { self.0.to_string() } else { format!("{}k", self.0.saturating_add(500) / 1000) }
    }
}

/// Exact, and read back by `from_str`.
impl fmt::Display for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 > 0 && self.0.is_multiple_of(1000) { write!(f, "{}k", self.0 / 1000) } else { self.0.fmt(f) }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Percent(percent) => write!(f, "{percent}%"),
            Self::Tokens(tokens) => tokens.fmt(f),
        }
    }
}
