//! Tests against the real Claude Code. Start them with `tests/live/run`.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod backends;
mod chain;
#[cfg(target_os = "linux")]
mod disk;
mod harness;
mod hazards;
mod launch;
mod native;
mod patience;
mod typing;
mod upgrade;
