//! Tests against the real Claude Code. Start them with `tests/live/run`.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod asking_again;
mod backends;
mod background_work;
mod chain;
mod differential;
#[cfg(target_os = "linux")]
mod disk;
mod esc;
mod harness;
mod hazards;
mod launch;
mod lost_files;
mod native;
mod patience;
mod restarting;
mod teammates;
mod typing;
mod upgrade;
