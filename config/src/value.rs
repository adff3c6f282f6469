//! One TOML value, read as a typed one and shown again.

use std::path::{Path, PathBuf};
use std::time::Duration;

use ctxswitch_claude::filter::{Condition, Matcher};
use ctxswitch_rules::BackendName;
use ctxswitch_rules::budget::Percent;
use ctxswitch_rules::limit::{Limit, LimitSetting, Tokens};
use ctxswitch_rules::notice::Topic;
use ctxswitch_rules::reset::{AckBy, Deadline, Evidence, Shells};
use ctxswitch_store::Lifetime;
use ctxswitch_sys::env;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use toml::de::DeValue;

use crate::handler::{OnError, Program};
use crate::model::Strategy;

/// A value, and the folder of its file.
#[derive(Clone, Copy)]
pub struct Raw<'a> {
    pub value: &'a DeValue<'a>,
    pub dir: &'a Path,
}

pub trait Value: Sized {
    fn read(raw: Raw<'_>) -> Result<Self, String>;
    fn show(&self) -> Json;
}

impl<'a> Raw<'a> {
    pub fn wrong(self, expected: &str) -> String {
        format!(
            "expected {expected}, not {}",
            self.scalar().map_or(format!("this {}", self.value.type_str()), |text| format!("{text:?}"))
        )
    }

    pub fn text(self) -> Result<&'a str, String> {
        self.value.as_str().ok_or_else(|| self.wrong("a string"))
    }

    /// A string or a bare number, as text.
    fn scalar(self) -> Option<&'a str> {
        match self.value {
            DeValue::String(text) => Some(text),
            DeValue::Integer(number) if number.radix() == 10 => Some(number.as_str()),
            DeValue::Float(number) => Some(number.as_str()),
            _ => None,
        }
    }

    fn one_of<T: DeserializeOwned>(self, names: &[&str]) -> Result<T, String> {
        let text = self.text()?;
        serde_json::from_value(text.into()).map_err(|_| {
            format!("{}; did you mean {:?}?", self.wrong(&names.join(" or ")), nearest(text, names.iter().copied()))
        })
    }
}

pub fn nearest<'a>(given: &str, names: impl IntoIterator<Item = &'a str>) -> &'a str {
    // A key in the wrong table is near to its last part.
    let last = |name: &'_ str| name.rsplit('.').next().unwrap_or(name).to_lowercase();
    let distance = |name: &&str| {
        let whole = strsim::damerau_levenshtein(given, name);
        (whole.min(strsim::damerau_levenshtein(&last(given), &last(name)) * 2), whole)
    };
    names.into_iter().min_by_key(distance).unwrap_or_default()
}

macro_rules! choice {
    ($($kind:ty => $names:expr),* $(,)?) => {$(
        impl Value for $kind {
            fn read(raw: Raw<'_>) -> Result<Self, String> {
                raw.one_of(&$names)
            }
            fn show(&self) -> Json {
                serde_json::to_value(self).unwrap_or_default()
            }
        }
    )*};
}

choice! {
    AckBy => ["read", "command"],
    Evidence => ["process", "strict"],
    Shells => ["carry", "wait"],
    Strategy => ["in-place", "new-session"],
    OnError => ["continue", "block"],
}

macro_rules! parsed {
    ($($kind:ty => $example:literal),* $(,)?) => {$(
        impl Value for $kind {
            fn read(raw: Raw<'_>) -> Result<Self, String> {
                raw.scalar().ok_or_else(|| raw.wrong($example))?.parse().map_err(|error| format!("{error}"))
            }
            fn show(&self) -> Json {
                self.to_string().into()
            }
        }
    )*};
}

parsed! {
    LimitSetting => "a limit such as \"auto\", \"25%\" or \"250k\"",
    Limit => "a limit such as \"40%\" or \"300k\"",
    Tokens => "a number of tokens such as \"30k\"",
    Percent => "a share such as \"80%\"",
    String => "a string",
    Matcher => "a string",
    Condition => "a rule such as \"Bash(git *)\"",
}

impl Value for bool {
    fn read(raw: Raw<'_>) -> Result<Self, String> {
        raw.value.as_bool().ok_or_else(|| raw.wrong("true or false, without quotes"))
    }

    fn show(&self) -> Json {
        (*self).into()
    }
}

/// `90s`, `5m`, `1h30m`, `30d`, or a bare number of seconds. `1h30` is none of these.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let text = text.trim().to_lowercase();
    let span: jiff::Span = if is_bare_number(&text) { format!("{text}s") } else { text }.parse().ok()?;
    span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

fn is_bare_number(text: &str) -> bool {
    text.trim().parse::<f64>().is_ok()
}

/// A duration that usually lasts hours. A small bare number is more likely meant as hours or minutes than as seconds.
pub fn parse_long_duration(text: &str) -> Option<Duration> {
    parse_duration(text).filter(|duration| !is_bare_number(text) || duration.as_secs() >= 3600)
}

pub fn long_time(raw: Raw<'_>) -> Result<Duration, String> {
    let duration = raw.scalar().and_then(parse_long_duration).filter(|duration| !duration.is_zero());
    duration.ok_or_else(|| raw.wrong("a time with its unit, such as \"90m\", \"1h30m\" or \"12h\""))
}

impl Value for Duration {
    fn read(raw: Raw<'_>) -> Result<Self, String> {
        let duration = raw.scalar().and_then(parse_duration).filter(|duration| !duration.is_zero());
        duration.ok_or_else(|| raw.wrong("a time such as \"90s\", \"5m\" or \"1h30m\""))
    }

    fn show(&self) -> Json {
        match self.as_secs() {
            seconds if seconds > 0 && seconds.is_multiple_of(86_400) => format!("{}d", seconds / 86_400).into(),
            _ => format!("{}s", self.as_secs_f64()).into(),
        }
    }
}

/// What deletes must leave no doubt. A bare number can mean days, and a lone `m` months.
impl Value for Lifetime {
    fn read(raw: Raw<'_>) -> Result<Self, String> {
        let unit = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphabetic(), "");
        let duration = raw.scalar().filter(|text| !matches!(&*unit(text), "" | "m")).and_then(parse_duration);
        Ok(duration.filter(|duration| duration.as_secs() >= 3600).map_or(Self::Forever, Self::For))
    }

    fn show(&self) -> Json {
        match self {
            Self::For(duration) => duration.show(),
            Self::Forever => "forever".into(),
        }
    }
}

impl Value for Deadline {
    fn read(raw: Raw<'_>) -> Result<Self, String> {
        Duration::read(raw).ok().and_then(Deadline::new).ok_or_else(|| raw.wrong("1 to 3600 seconds, such as \"60s\""))
    }

    fn show(&self) -> Json {
        self.duration().show()
    }
}

impl Value for Option<BackendName> {
    fn read(raw: Raw<'_>) -> Result<Self, String> {
        let name: BackendName = raw.text()?.parse().map_err(|error| format!("{error}"))?;
        Ok(Some(name).filter(|name| name.as_str() != "auto"))
    }

    fn show(&self) -> Json {
        self.as_ref().map_or("auto", BackendName::as_str).into()
    }
}

/// Relative to the file that names it.
impl Value for Option<PathBuf> {
    fn read(raw: Raw<'_>) -> Result<Self, String> {
        let text = raw.text()?;
        Ok(Some(text.strip_prefix("~/").map_or_else(|| raw.dir.join(text), |rest| env::home().join(rest))))
    }

    fn show(&self) -> Json {
        self.as_ref().map(|path| path.to_string_lossy()).into()
    }
}

/// One string counts as a list of one.
impl Value for Vec<String> {
    fn read(raw: Raw<'_>) -> Result<Self, String> {
        match raw.value.as_array().filter(|items| !items.is_empty()) {
            Some(items) => items.iter().map(|item| String::read(Raw { value: item.get_ref(), ..raw })).collect(),
            None => {
                raw.text().map(|text| vec![text.into()]).map_err(|_| raw.wrong("a list of strings that is not empty"))
            }
        }
    }

    fn show(&self) -> Json {
        self.as_slice().into()
    }
}

impl Value for u32 {
    fn read(raw: Raw<'_>) -> Result<Self, String> {
        raw.scalar().and_then(|text| text.trim().parse().ok()).ok_or_else(|| raw.wrong("a whole number"))
    }

    fn show(&self) -> Json {
        (*self).into()
    }
}

/// Dollars.
impl Value for f64 {
    fn read(raw: Raw<'_>) -> Result<Self, String> {
        let amount = raw.scalar().and_then(|text| text.trim().trim_start_matches('$').parse::<f64>().ok());
        amount
            .filter(|amount| amount.is_finite() && *amount > 0.0)
            .ok_or_else(|| raw.wrong("an amount above zero, such as 40.0"))
    }

    fn show(&self) -> Json {
        (*self).into()
    }
}

macro_rules! or_off {
    ($($kind:ty),*) => {$(
        impl Value for Option<$kind> {
            fn read(raw: Raw<'_>) -> Result<Self, String> {
                let is_off = raw.value.as_bool() == Some(false) || raw.scalar().is_some_and(|text| text.eq_ignore_ascii_case("off"));
                (!is_off).then(|| Value::read(raw).map_err(|why| format!("{why}, or \"off\""))).transpose()
            }
            fn show(&self) -> Json {
                self.as_ref().map_or("off".into(), Value::show)
            }
        }
    )*};
}

or_off!(Limit, Percent, u32, f64);

/// A budget. A bare number may be meant as hours.
impl Value for Option<Duration> {
    fn read(raw: Raw<'_>) -> Result<Self, String> {
        let wrong = || raw.wrong("a time with its unit, such as \"90m\", \"1h30m\" or \"12h\", or \"off\"");
        match raw.scalar() {
            _ if raw.value.as_bool() == Some(false) => Ok(None),
            Some(text) if text.eq_ignore_ascii_case("off") => Ok(None),
            Some(text) if !is_bare_number(text) => Duration::read(raw).map(Some).map_err(|_| wrong()),
            _ => Err(wrong()),
        }
    }

    fn show(&self) -> Json {
        self.as_ref().map_or("off".into(), Value::show)
    }
}

impl Value for Vec<Topic> {
    fn read(raw: Raw<'_>) -> Result<Self, String> {
        let named = |name: String| Topic::ALL.into_iter().find(|topic| topic.to_string() == name.trim().to_lowercase());
        let topics: Option<Self> = Vec::<String>::read(raw)?.into_iter().map(named).collect();
        topics.ok_or_else(|| raw.wrong(&format!("some of {}", Topic::ALL.map(|topic| topic.to_string()).join(", "))))
    }

    fn show(&self) -> Json {
        self.iter().map(Topic::to_string).collect()
    }
}

macro_rules! optional {
    ($($kind:ty),*) => {$(
        impl Value for Option<$kind> {
            fn read(raw: Raw<'_>) -> Result<Self, String> {
                Value::read(raw).map(Some)
            }
            fn show(&self) -> Json {
                self.as_ref().map(Value::show).into()
            }
        }
    )*};
}

optional!(String, Program);

impl Value for std::num::NonZeroU8 {
    fn read(raw: Raw<'_>) -> Result<Self, String> {
        raw.scalar().and_then(|text| text.trim().parse().ok()).ok_or_else(|| raw.wrong("a number from 1 to 255"))
    }

    fn show(&self) -> Json {
        self.get().into()
    }
}

impl Value for Program {
    fn read(raw: Raw<'_>) -> Result<Self, String> {
        match raw.value.as_str() {
            Some(line) => Ok(Self::shell_line(line)),
            None => Value::read(raw).map(Self),
        }
    }

    fn show(&self) -> Json {
        if self.is_shell_line() { self.0[2].as_str().into() } else { self.0.show() }
    }
}

/// An empty list or string is none.
pub fn program_if_any(raw: Raw<'_>) -> Result<Option<Program>, String> {
    let is_empty = raw.value.as_array().is_some_and(|words| words.is_empty())
        || raw.scalar().is_some_and(|line| line.trim().is_empty());
    (!is_empty).then(|| Program::read(raw)).transpose()
}

/// Code is never loaded from a path that depends on where we stand.
pub struct LibraryPath(pub PathBuf);

impl Value for LibraryPath {
    fn read(raw: Raw<'_>) -> Result<Self, String> {
        let path = PathBuf::from(raw.text()?);
        if path.is_absolute() { Ok(Self(path)) } else { Err(raw.wrong("an absolute path")) }
    }

    fn show(&self) -> Json {
        self.0.to_string_lossy().into()
    }
}
