//! The state of a worktree.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use ctxswitch_core::handoff::Git;
use ctxswitch_sys::os::{self, Finished};

fn is_in_repository(dir: &Path) -> bool {
    dir.ancestors().any(|folder| folder.join(".git").exists())
}

/// `None` outside a repository, without git, or where it is too slow to wait for.
fn run(dir: &Path, arguments: &[&str]) -> Option<Finished> {
    is_in_repository(dir).then_some(())?;
    let mut git = Command::new("git");
    // The agent names the folder, and a repository's file monitor is a program.
    git.args(["--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "core.quotePath=false"]);
    os::run(git.args(arguments).current_dir(dir), b"", Duration::from_secs(2)).ok()
}

/// False only if it is certain that git ignores the file.
pub fn may_commit(dir: &Path, name: &str) -> bool {
    is_in_repository(dir) && !run(dir, &["check-ignore", "--quiet", name]).is_some_and(|done| done.status.success())
}

pub fn describe(dir: &Path) -> Option<Git> {
    let arguments = ["status", "--porcelain=v2", "--branch", "--no-renames", "--no-ahead-behind"];
    let status = run(dir, &arguments).filter(|done| done.status.success())?.stdout;
    let header = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default().to_owned();
    let change = |line: &str| match line.split_once(' ')? {
        ("?", path) => Some(format!("{path} (untracked)")),
        ("1", fields) => fields.splitn(8, ' ').last().map(String::from),
        ("u", fields) => fields.splitn(10, ' ').last().map(|path| format!("{path} (conflict)")),
        _ => None,
    };
    let changed = status.lines().filter_map(change).collect();
    Some(Git { branch: header("# branch.head "), head: header("# branch.oid "), changed })
}
