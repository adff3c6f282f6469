//! Tests through the binary and the public interfaces, with no Claude Code.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod automatic;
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
mod mock_native;
mod mock_scripted;
mod native;
mod operating;
mod parsers;
mod replay;
mod screen;
mod simulation;
mod tasks;
mod zellij;
