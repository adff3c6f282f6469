//! The settings that govern one reset.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// From 1 to 3600 seconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deadline(u16);

impl Deadline {
    const IDLE: Self = Self(300);
    const CLEAR: Self = Self(60);
    const ACK: Self = Self(120);
    pub const LAUNCH: Self = Self(45);

    pub fn new(duration: Duration) -> Option<Self> {
        let whole = duration.subsec_nanos() == 0;
        u16::try_from(duration.as_secs()).ok().filter(|seconds| whole && (1..=3600).contains(seconds)).map(Self)
    }

    pub fn duration(self) -> Duration {
        Duration::from_secs(self.0.into())
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AckBy {
    #[default]
    Read,
    Command,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    #[default]
    Process,
    Strict,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shells {
    #[default]
    Carry,
    Wait,
}

/// The `[reset]` settings, fixed when a request is made.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    pub ack: AckBy,
    pub evidence: Evidence,
    pub background_shells: Shells,
    pub idle_deadline: Deadline,
    pub clear_deadline: Deadline,
    pub ack_deadline: Deadline,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            ack: AckBy::default(),
            evidence: Evidence::default(),
            background_shells: Shells::default(),
            idle_deadline: Deadline::IDLE,
            clear_deadline: Deadline::CLEAR,
            ack_deadline: Deadline::ACK,
        }
    }
}
