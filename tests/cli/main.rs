//! Tests through the binary and the public interfaces, with no Claude Code.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod asking_again;
mod automatic;
mod chains;
mod common;
mod faults;
mod formats;
mod handlers;
mod handoff;
mod herdr;
mod install;
mod launch;
mod manual;
mod mock_example;
mod native;
mod operating;
mod parsers;
mod replay;
mod restarting;
mod screen;
mod simulation;
mod supervisor;
mod tasks;
mod zellij;
