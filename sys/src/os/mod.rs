//! Processes, other programs and local sockets.
#![allow(unsafe_code)]

mod info;
#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(not(target_os = "macos"), path = "linux.rs")]
mod platform;
mod processes;
mod run;
mod shell;
mod socket;

pub use info::Process;
pub use platform::{is_on_network, process};
pub use processes::*;
pub use run::{Finished, MAX_OUTPUT, RunError, run};
pub use shell::become_command;
pub use socket::{Connection, ExchangeError, Listener, check_private, exchange, socket_dir};
