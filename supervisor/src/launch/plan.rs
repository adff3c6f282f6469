//! What a launch will do.

use std::path::PathBuf;

use ctxswitch_claude::process;
use ctxswitch_core::error::{Error, Result};
use ctxswitch_core::reset::{FirstPrompt, Launch, OldSession};
use ctxswitch_sys::{env, os};

use crate::context::Context;
use crate::manual;

/// Decides everything about a launch, and changes nothing.
pub fn plan(context: &Context, project: PathBuf, prompt: FirstPrompt, old: OldSession) -> Result<Launch> {
    let missing =
        || Error::refused("`claude` is not on the PATH", "Install Claude Code, or add its folder to the PATH.");
    Ok(Launch {
        project,
        session: uuid::Uuid::new_v4().to_string().try_into().map_err(std::io::Error::other)?,
        claude: std::path::absolute(os::which("claude").ok_or_else(missing)?)?,
        config_dir: env::path("CLAUDE_CONFIG_DIR").map(|_| process::config_dir()),
        prompt,
        route: context.backends().tab_route(manual::calling_process().map_or(os::own_pid(), |seat| seat.pid)),
        timeout: context.config.new_session.timeout,
        old,
    })
}
