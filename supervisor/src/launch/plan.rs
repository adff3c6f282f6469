//! What a launch will do.

use std::path::PathBuf;

use ctxswitch_claude::process;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::reset::{Asker, FirstPrompt, Launch, OldSession};
use ctxswitch_sys::{env, os};

use crate::context::Context;
use crate::manual;

/// Decides everything about a launch, and changes nothing.
pub fn plan(context: &Context, project: PathBuf, prompt: FirstPrompt, old: OldSession) -> Result<Launch> {
    let missing =
        || Error::refused("`claude` is not on the PATH", "Install Claude Code, or add its folder to the PATH.");
    let callers = manual::calling_process().ok().and_then(|seat| process::program_of(seat.pid, &project));
    let claude = std::path::absolute(callers.or_else(|| process::find("claude")).ok_or_else(missing)?)?;
    with_program(context, project, claude, prompt, old)
}

/// Decides everything about a `--stop`, which runs no Claude Code and so needs none on the PATH.
pub fn plan_stop(context: &Context, project: PathBuf) -> Result<Launch> {
    let launch = with_program(context, project, PathBuf::new(), FirstPrompt::SessionState, OldSession::EndAndClose)?;
    Ok(Launch { opens_nothing: true, ..launch })
}

fn with_program(
    context: &Context,
    project: PathBuf,
    claude: PathBuf,
    prompt: FirstPrompt,
    old: OldSession,
) -> Result<Launch> {
    Ok(Launch {
        project,
        session: uuid::Uuid::new_v4().to_string().try_into().map_err(std::io::Error::other)?,
        claude,
        config_dir: env::path("CLAUDE_CONFIG_DIR").map(|_| process::config_dir()),
        prompt,
        route: context.backends().tab_route(manual::calling_process().map_or(os::own_pid(), |seat| seat.pid)),
        timeout: context.config.new_session.timeout,
        old,
        opens_nothing: false,
        left_project: None,
        asker: Asker::Session,
        is_foreign: false,
    })
}
