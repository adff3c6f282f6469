//! Handing work to a fresh Claude Code process. If any step fails, the old session is untouched.

mod caller;
mod retire;
mod start;
mod state_file;

use std::path::PathBuf;

pub use caller::{Origin, request};
use ctxswitch_core::error::{Error, Result};
use ctxswitch_core::reset::{FirstPrompt, Launch, OldSession};
use ctxswitch_core::{env, os};
pub use retire::{Retiring, close_old_tab};
pub use start::{Starter, arguments};

use crate::Context;

/// Decides everything about a launch, and changes nothing.
pub fn plan(context: &Context<'_>, project: PathBuf, prompt: FirstPrompt, old: OldSession) -> Result<Launch> {
    let missing =
        || Error::refused("`claude` is not on the PATH", "Install Claude Code, or add its folder to the PATH.");
    Ok(Launch {
        project,
        session: uuid::Uuid::new_v4().to_string().try_into().map_err(std::io::Error::other)?,
        claude: std::path::absolute(os::which("claude").ok_or_else(missing)?)?,
        config_dir: env::path("CLAUDE_CONFIG_DIR").map(|_| ctxswitch_claude::process::config_dir()),
        prompt,
        route: context.host.tab_route(),
        timeout: context.config.new_session.timeout,
        old,
    })
}
