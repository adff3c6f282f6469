//! The most that a trial may use, over both of its sessions.

use std::fmt;
use std::time::Duration;

use clap::Args;
use ctxswitch_rules::clock;
use serde::{Serialize, Serializer};

use crate::commands::args;

#[derive(Debug, Clone, Copy, Args, Serialize)]
pub struct Caps {
    /// Stop the trial once it has cost this many US dollars, by Claude Code's estimate
    #[arg(long = "max-usd", value_name = "USD", default_value = "1", value_parser = dollars, requires = "live")]
    pub usd: f64,
    /// Stop it after this many replies of the model. It needs about ten
    #[arg(long = "max-turns", value_name = "N", default_value = "20", value_parser = clap::value_parser!(u16).range(1..), requires = "live")]
    pub turns: u16,
    /// Stop it after this long
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = timeout, requires = "live")]
    #[serde(rename = "seconds", serialize_with = "whole_seconds")]
    pub timeout: Duration,
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim().trim_start_matches('$').parse().ok();
    amount.filter(|usd| (0.01..=100.0).contains(usd)).ok_or("give 0.01 to 100 dollars, such as 0.50")
}

fn timeout(text: &str) -> Result<Duration, &'static str> {
    args::deadline(text).map(|deadline| deadline.duration())
}

fn whole_seconds<S: Serializer>(span: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(span.as_secs())
}

impl Caps {
    /// Exact, so that the user is never told of a lower cap than there is.
    pub fn time(&self) -> String {
        let seconds = self.timeout.as_secs();
        if seconds.is_multiple_of(60) { clock::brief(self.timeout) } else { format!("{seconds}s") }
    }
}

impl fmt::Display for Caps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "${:.2}, {} replies or {}", self.usd, self.turns, self.time())
    }
}
