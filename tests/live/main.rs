//! Tests against the real Claude Code. Start them with `tests/live/run`.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod answering;
mod asking_again;
mod backends;
mod background_sessions;
mod background_work;
mod brakes;
mod calm_screen;
mod chain;
mod crashes;
mod dashboard;
mod dialogs;
mod differential;
#[cfg(target_os = "linux")]
mod disk;
mod esc;
mod forced;
mod guards;
mod harness;
mod hazards;
mod headless;
mod launch;
mod lost_files;
mod memory;
mod migrating;
mod morning;
mod native;
mod no_wider;
mod one_request;
mod outages;
mod overtaken;
#[cfg(target_os = "linux")]
mod packages;
mod patience;
mod prices;
mod restarting;
mod settings;
mod shift;
mod successor;
mod team;
mod teammates;
mod trial;
mod typing;
mod upgrade;
mod windows;
mod worktrees;
