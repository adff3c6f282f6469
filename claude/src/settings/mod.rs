//! Claude Code's settings files.

mod access;
mod document;
mod edit;
pub mod folder_trust;
mod invocation;
mod layers;
mod lookup;
pub mod managed;
mod model;
mod receipt;
pub mod team;
mod unattended;

pub use access::Access;
pub use edit::{Wanted, command_rules};
pub use invocation::{Invocation, Scope};
pub use layers::{Layers, given_on_command_line};
pub use lookup::{effective_installation, files, homes, inherited_status_command, installations, is_outranked};
pub use model::{Group, Hook, Installation, Permissions, Registration, Settings, StatusLine};
pub use receipt::{Install, Uninstall, installed_on};
pub use unattended::unattended;
