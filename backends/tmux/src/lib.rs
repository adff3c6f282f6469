//! tmux 3.2 or later. Internal to ctxswitch: any release can change it.

mod client;
mod launcher;
mod multiplexer;
mod private;
mod showing;

pub use launcher::Detached;
pub use multiplexer::Tmux;
pub use private::PrivateServer;
pub use showing::{attach_to, switch_to};
