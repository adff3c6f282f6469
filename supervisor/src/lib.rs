//! The real world of the driver, with a folder for each thing that it touches. Internal to ctxswitch: any release can
//! change it.

pub mod background;
mod commands;
mod context;
mod handoff;
pub mod headless;
mod hook;
pub mod import;
pub mod launch;
mod notices;
mod project;
pub mod revival;
mod session;
pub mod shift;
mod world;

pub use background::wake::{replace_lost_supervisors, wake_supervisor};
pub use commands::{attach, manual, now, recover, speak, summary};
pub use context::{Context, binary};
pub use hook::{Caller, on_blocked, on_hook};
pub use notices::{NOTICE_VARIABLE, secrets};
pub use project::commits;
pub use project::git;
pub use project::tasks::retry as retry_task;
pub use session::dialog::await_answer;
pub use session::sessions;
pub use session::statusline::record_status;
