//! The state of a worktree, and keeping our files out of it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use ctxswitch_rules::error::optional;
use ctxswitch_rules::handoff::Git;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::{Time, text};
use ctxswitch_sys::checkout::Checkout;
use ctxswitch_sys::file;
use ctxswitch_sys::os::{self, Finished};

/// A variable that git is given empty.
const EMPTY: &str = "CTXSWITCH_EMPTY";

pub(crate) fn is_in_repository(dir: &Path) -> bool {
    Checkout::of(dir).is_some()
}

/// `None` outside a repository, without git, or where it is too slow to wait for.
///
/// The agent names the folder, so git must run no program that a repository names: no file monitor, no hook, and no
/// transport to fetch what a partial clone lacks.
fn run(dir: &Path, arguments: &[&str]) -> Option<Finished> {
    is_in_repository(dir).then_some(())?;
    let mut git = Command::new("git");
    git.args([
        "--no-optional-locks",
        "-c",
        "core.fsmonitor=",
        "-c",
        "core.hooksPath=/dev/null",
        "-c",
        "core.quotePath=false",
    ]);
    git.envs([("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", ""), (EMPTY, "")]);
    os::run(git.args(arguments).current_dir(dir), b"", Duration::from_secs(2)).ok()
}

/// The options that turn off every filter. `git status` would run one on each file whose time has changed.
fn without_filters(dir: &Path) -> Option<Vec<String>> {
    let listed = run(dir, &["config", "--null", "--name-only", "--get-regexp", r"^filter\."])?;
    // It exits 1 if there are none. A name that is not text could not be given back to it.
    (matches!(listed.status.code(), Some(0 | 1)) && !listed.stdout.contains(char::REPLACEMENT_CHARACTER))
        .then_some(())?;
    // Unlike `-c`, this takes a name with `=` in it.
    Some(listed.stdout.split_terminator('\0').map(|key| format!("--config-env={key}={EMPTY}")).collect())
}

/// The repository's own list of ignored files, which is never committed and serves all its worktrees.
pub fn private_ignore_file(dir: &Path) -> Option<PathBuf> {
    let done = run(dir, &["rev-parse", "--git-path", "info/exclude"]).filter(|done| done.status.success())?;
    Some(dir.join(done.stdout.trim_end_matches('\n')))
}

/// Adds a line to a list of ignored files, unless it has it. git does not follow a linked list, and neither do we.
pub fn add_ignore_rule(list: &Path, rule: &str) -> io::Result<()> {
    let rules = String::from_utf8_lossy(&optional(fs_err::read(list))?.unwrap_or_default()).into_owned();
    if list.is_symlink() || rules.lines().any(|line| line.trim_start_matches([text::BOM, '/']).trim_end() == rule) {
        return Ok(());
    }
    let newline = if rules.contains("\r\n") { "\r\n" } else { "\n" };
    let lead = if rules.is_empty() || rules.ends_with('\n') { "" } else { newline };
    list.parent().map_or(Ok(()), file::create_dir)?;
    fs_err::OpenOptions::new()
        .create(true)
        .append(true)
        .open(list)?
        .write_all(format!("{lead}{rule}{newline}").as_bytes())
}

/// True only if that is certain.
pub fn ignores(dir: &Path, file: impl AsRef<Path>) -> bool {
    let arguments = ["check-ignore", "--quiet", "--", &file.as_ref().to_string_lossy()];
    run(dir, &arguments).is_some_and(|done| done.status.success())
}

pub fn may_commit(dir: &Path, file: impl AsRef<Path>) -> bool {
    is_in_repository(dir) && !ignores(dir, file)
}

struct Status {
    branch: String,
    head: String,
    /// From the top of the worktree, each with a remark.
    changed: Vec<(String, &'static str)>,
}

/// `untracked` is the option that says whether a folder of such files is listed as one.
fn status(dir: &Path, untracked: &str) -> Option<Status> {
    let options = without_filters(dir)?;
    // To look into a submodule, git would run again with that repository's config.
    let status = [
        "status",
        "--porcelain=v2",
        "--branch",
        "-z",
        "--no-renames",
        "--no-ahead-behind",
        "--ignore-submodules=dirty",
    ];
    let arguments = Vec::from_iter(options.iter().map(String::as_str).chain(status).chain([untracked]));
    let listed = run(dir, &arguments).filter(|done| done.status.success())?.stdout;
    let header = |name| listed.split('\0').find_map(|entry| entry.strip_prefix(name)).unwrap_or_default().to_owned();
    let change = |entry: &str| match entry.split_once(' ')? {
        ("?", path) => Some((path.into(), " (untracked)")),
        ("1", fields) => Some((fields.splitn(8, ' ').last()?.into(), "")),
        ("u", fields) => Some((fields.splitn(10, ' ').last()?.into(), " (conflict)")),
        _ => None,
    };
    Some(Status {
        branch: header("# branch.head "),
        head: header("# branch.oid "),
        changed: listed.split('\0').filter_map(change).collect(),
    })
}

/// The commit and the full paths of the files that differ from it.
pub(crate) fn changes(dir: &Path) -> Option<(String, Vec<PathBuf>)> {
    let (Status { head, changed, .. }, top) = (status(dir, "-uall")?, Checkout::of(dir)?.top);
    Some((head, changed.into_iter().map(|(path, _)| top.join(path)).collect()))
}

pub(crate) fn branch_of(seat: &Seat) -> Option<String> {
    Checkout::of(seat.session.cwd.as_ref().unwrap_or(&seat.place.project))?
        .branch()
        .map(|branch| text::one_line(&branch))
}

pub(crate) fn head(dir: &Path) -> Option<String> {
    run(dir, &["rev-parse", "--verify", "--quiet", "HEAD"])
        .filter(|done| done.status.success())
        .map(|done| done.stdout.trim().into())
}

pub(crate) struct Commit {
    pub at: Time,
    pub hash: String,
    pub subject: String,
}

/// The latest first. With no `first`, the repository was empty.
pub(crate) fn commits_since(dir: &Path, first: Option<String>) -> Option<Vec<Commit>> {
    let range = first.map_or("HEAD".into(), |first| format!("{first}..HEAD"));
    let log = [
        "log",
        "--no-show-signature",
        "--first-parent",
        "--format=%ct %h %s",
        "-5000",
        "--end-of-options",
        &range,
        "--",
    ];
    let commit = |line: &str| {
        let [seconds, hash, subject] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { return None };
        Some(Commit {
            at: Time::from_millis(seconds.parse::<i64>().ok()?.saturating_mul(1000)),
            hash: hash.into(),
            subject: subject.into(),
        })
    };
    Some(run(dir, &log).filter(|done| done.status.success())?.stdout.lines().filter_map(commit).collect())
}

pub fn describe(dir: &Path) -> Option<Git> {
    let Status { branch, head, changed } = status(dir, "-unormal")?;
    Some(Git { branch, head, changed: changed.into_iter().map(|(path, remark)| path + remark).collect(), first: None })
}
