//! Processes, other programs and local sockets.
#![allow(unsafe_code)]

mod child;
mod info;
#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(not(target_os = "macos"), path = "linux.rs")]
mod platform;
mod processes;
mod run;
mod shell;
mod socket;

pub const IS_MACOS: bool = cfg!(target_os = "macos");

pub use child::{exit_code, pass_signals_to, spawn_dependent};
pub use info::{Process, StartedWith};
pub use platform::{is_on_network, process, started_with};
pub use processes::*;
pub use run::{Finished, MAX_OUTPUT, RunError, run};
pub use shell::become_command;
pub use socket::{Connection, ExchangeError, Listener, check_private, exchange, listener_of, socket_dir};
