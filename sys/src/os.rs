//! Processes, other programs and local sockets.

pub const IS_MACOS: bool = cfg!(target_os = "macos");
pub const IS_WINDOWS: bool = cfg!(windows);

pub use crate::ending::end_trees;
pub use crate::info::{Process, StartedWith};
pub use crate::outcomes::{ExchangeError, Finished, MAX_OUTPUT, RunError};
pub use crate::platform::child::{
    become_process, begin, command, detach, exit_code, exit_status, kill, on_interrupt, outlive_interrupts,
    pass_signals_to, spawn_dependent, terminate,
};
pub use crate::platform::desktop::{
    close_tab, keeping_focus, may_run_under, open_console, reads_from, share_console, tab_of, terminal_number,
};
pub use crate::platform::files::{is_executable, is_owned_by_user};
pub use crate::platform::run::run;
pub use crate::platform::shell::{
    SHELL_EXEC, SHELL_TOOLS, become_command, shell, shell_argument, shell_program, users_shell,
};
pub use crate::platform::socket::{Connection, Listener, check_private, exchange, listener_of, peer_of, socket_dir};
pub use crate::platform::system::{confinement, is_on_network, pids, policies, process, started_with};
pub use crate::processes::*;
