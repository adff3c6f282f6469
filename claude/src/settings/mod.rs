//! Claude Code's settings files.

mod document;
mod edit;
pub mod folder_trust;
mod invocation;
mod lookup;
mod model;
mod receipt;

pub use edit::{Wanted, rule_blocks_reset, rules};
pub use invocation::{Invocation, Scope};
pub use lookup::{effective_installation, files, homes, inherited_status_command, installations, is_outranked};
pub use model::{Group, Hook, Installation, Permissions, Registration, Settings, StatusLine};
pub use receipt::{Install, Uninstall};
