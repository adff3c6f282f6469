//! Names that are checked once, where they enter, because they become paths and keystrokes.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::time::Time;

/// Text that cannot serve as the id or line it was given as.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{value:?} is not a valid {what}: {rule}")]
pub struct InvalidText {
    value: String,
    what: &'static str,
    rule: &'static str,
}

macro_rules! checked_text {
    ($(#[$doc:meta])* $name:ident, $what:literal, $valid:expr, $rule:expr) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            /// The checked text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = InvalidText;
            fn try_from(value: String) -> Result<Self, InvalidText> {
                if $valid(&value) {
                    return Ok(Self(value));
                }
                Err(InvalidText { value: value.chars().take(140).collect(), what: $what, rule: $rule })
            }
        }

        impl FromStr for $name {
            type Err = InvalidText;
            fn from_str(value: &str) -> Result<Self, InvalidText> {
                value.to_owned().try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

const NAME_RULE: &str = "use 1 to 128 letters, digits, `-` or `_`";

fn is_name(text: &str) -> bool {
    (1..=128).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_')
}

/// Claude Code folds a longer paste into a chip, which cannot be read back.
fn is_line(text: &str) -> bool {
    (1..=800).contains(&text.encode_utf16().count()) && !text.chars().any(char::is_control)
}

checked_text!(
    /// One conversation. It changes at every clear.
    SessionId, "session id", is_name, NAME_RULE
);
checked_text!(
    /// One attempt at a reset. Ids sort by the time at which they were made.
    RequestId, "request id", is_name, NAME_RULE
);
checked_text!(
    /// A backend, as the config names it.
    BackendName, "backend name", is_name, NAME_RULE
);
checked_text!(
    /// Text that is safe to paste into a terminal: one short line without control characters.
    Line, "line", is_line, "use 1 to 800 characters and no control characters"
);

impl BackendName {
    /// For names written in the source.
    pub fn builtin(name: &'static str) -> Self {
        debug_assert!(is_name(name), "a built-in backend name must be a valid name");
        Self(name.to_owned())
    }
}

impl Line {
    /// Makes a line of any text, by cutting it short and putting blanks for its control characters.
    pub fn lossy(text: &str) -> Self {
        let mut room = 800usize;
        let fits = |c: &char| room.checked_sub(c.len_utf16()).map(|left| room = left).is_some();
        let line = String::from_iter(text.chars().map(|c| if c.is_control() { ' ' } else { c }).take_while(fits));
        Self(if line.is_empty() { " ".into() } else { line })
    }
}

impl RequestId {
    const DIGITS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";

    /// Nine digits of milliseconds, then five random ones. It sorts after `previous` even if the clock was set back.
    pub fn generate(now: Time, previous: Option<&Self>) -> Self {
        let value = |digit| Self::DIGITS.iter().position(|known| *known == digit).unwrap_or(0) as u64;
        let earliest = previous.map_or(0, |id| id.0.bytes().take(9).fold(0, |sum, digit| sum * 32 + value(digit)) + 1);
        let number = u128::from(now.millis().unsigned_abs().max(earliest)) << 25 | fastrand::u128(..1 << 25);
        Self((0..14).rev().map(|place| char::from(Self::DIGITS[(number >> (5 * place)) as usize % 32])).collect())
    }
}

/// A process id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Pid(pub u32);

impl fmt::Display for Pid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
