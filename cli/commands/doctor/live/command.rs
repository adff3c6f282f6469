//! The command lines of a trial, which say what its agent may do.

use std::process::{Command, Stdio};

use ctxswitch_claude::process;
use ctxswitch_claude::settings::{Access, Layers};
use ctxswitch_claude::version::Version;
use ctxswitch_rules::SessionId;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_sys::env;
use serde_json::json;

use super::caps::Caps;
use super::exercise::ANSWER;
use super::folder::Folder;

/// ctxswitch again, on the trial's config and state, and outside any session that has called `doctor`.
fn ctxswitch(folder: &Folder) -> Command {
    let mut command = Command::new(ctxswitch_supervisor::binary());
    for name in env::all().into_keys().filter(|name| name.to_str().is_some_and(process::is_session_variable)) {
        command.env_remove(name);
    }
    // It may be a relative path, and the trial runs in another folder.
    if env::path(process::CONFIG_DIR).is_some() {
        command.env(process::CONFIG_DIR, folder.claude_dir());
    }
    command.env("CTXSWITCH_CONFIG", folder.config_file()).env("CLAUDE_CODE_TMPDIR", folder.scratch());
    command.arg("--state-dir").arg(folder.store.root()).current_dir(folder.path()).stdin(Stdio::null());
    command
}

/// The user's own settings are loaded, because they can hold the account and the model. These are laid over them.
fn settings() -> String {
    let settings = json!({
        // An installed ctxswitch would record the trial among the user's sessions. `run` needs no installed hook.
        "disableAllHooks": true,
        // These hold against the user's allow rules too.
        "permissions": {"blockReadsOutsideWorkingDirectories": true, "blockWritesOutsideWorkingDirectories": true},
        "env": {
            "CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1",
            "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
            // By default, a bad key is tried again for minutes.
            "CLAUDE_CODE_MAX_RETRIES": "2",
        },
    });
    settings.to_string()
}

/// Refuses where a trial could only spend money.
pub fn check(folder: &Folder) -> Result<()> {
    if process::find("claude").is_none() {
        return Err(Error::refused("there is no `claude` on the PATH", "Install Claude Code, and sign in."));
    }
    let users = Layers::load(folder.path(), folder.claude_dir(), Default::default());
    if let Some(variable) = users.without_any_hooks() {
        return Err(Error::refused(format!("{variable} turns off all hooks, so nothing can be reset"), "Unset it."));
    }
    // The trial runs without the user's hooks, which may be what guards that rule.
    let can_confine = || Version::installed().is_some_and(Version::can_confine_writes);
    if let Some(rule) = users.rule_allowing_writes().filter(|_| !can_confine()) {
        let why =
            format!("your settings allow {rule}, and this Claude Code cannot keep that within the trial's folder");
        return Err(Error::refused(why, format!("Update it to {} or later.", Version::WITH_MODS)));
    }
    match Access::BOTH.into_iter().find_map(|access| users.barrier(access, &folder.store)) {
        Some(barrier) => Err(Error::refused(barrier.problem, "The trial needs Read and Write in a temporary folder.")),
        None => Ok(()),
    }
}

/// The run of the trial.
pub fn run(folder: &Folder, prompt: &str, model: Option<&str>, caps: Caps) -> Command {
    let mut command = ctxswitch(folder);
    command.args(["run", "--", "claude", "-p", prompt, "--output-format=stream-json", "--verbose"]);
    command.args(["--tools=Read,Write", "--strict-mcp-config", "--permission-mode=dontAsk"]);
    command.arg(format!("--allowedTools=Edit(./{ANSWER})")).arg("--settings").arg(settings());
    // `run` holds both of these across the clear.
    command.arg(format!("--max-budget-usd={}", caps.usd)).arg(format!("--max-turns={}", caps.turns));
    command.args(model.map(|model| format!("--model={model}")));
    command
}

/// Asks the trial's session for a checkpoint, and so for its reset.
pub fn now(folder: &Folder, session: &SessionId) -> Command {
    let mut command = ctxswitch(folder);
    command.args(["now", session.as_str()]);
    command
}
