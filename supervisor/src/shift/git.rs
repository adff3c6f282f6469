//! Running git for a shift. Unlike our looks at a project, this applies the user's filters, and their hooks where asked.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::shift::{Branch, Commit, DiffStat};
use ctxswitch_rules::text;
use ctxswitch_sys::os::{self, Finished};

/// A hook of the user's can run tests.
const BUDGET: Duration = Duration::from_secs(1800);
/// These would point git at the checkout of whoever has called us.
const REDIRECTS: [&str; 5] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"];
/// What the log says has landed outlasts a power cut, nothing is left running, and no setting for the user's own merges changes ours.
const SETTINGS: &str = "core.fsync=committed gc.auto=0 maintenance.auto=false core.fsmonitor= core.quotePath=false rerere.enabled=false \
    merge.verifySignatures=false color.ui=false submodule.recurse=false diff.relative=false log.showSignature=false";
/// For the commits that only a task's own branch gets.
pub const PLAIN: [&str; 4] = ["-c", "core.hooksPath=/dev/null", "-c", "commit.gpgSign=false"];

/// git fails if it reads the list of worktrees while one is being added or removed.
pub fn lock_worktrees() -> MutexGuard<'static, ()> {
    static WORKTREES: Mutex<()> = Mutex::new(());
    WORKTREES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The top of a checkout.
#[derive(Clone)]
pub struct Git(pub PathBuf);

impl Git {
    /// The checkout that this folder is in.
    pub fn around(folder: &Path) -> Result<Self> {
        let none = || {
            Error::refused(
                format!("{} is in no git repository", folder.display()),
                "A shift lands its tasks on a branch.",
            )
        };
        ctxswitch_sys::checkout::Checkout::of(folder).map(|checkout| Self(checkout.top)).ok_or_else(none)
    }

    /// Its exit code is for the caller to judge.
    pub fn attempt(&self, arguments: &[&str], input: &str) -> Result<Finished> {
        self.attempt_on(None, arguments, input)
    }

    /// With another `index` than the checkout's own.
    pub fn attempt_on(&self, index: Option<&Path>, arguments: &[&str], input: &str) -> Result<Finished> {
        let mut git = Command::new("git");
        REDIRECTS.iter().for_each(|name| _ = git.env_remove(name));
        git.envs(index.map(|file| ("GIT_INDEX_FILE", file)));
        // A worktree that has lost its `.git` must not pass for part of a repository round it.
        git.env("GIT_CEILING_DIRECTORIES", self.0.parent().unwrap_or(&self.0)).env("GIT_TERMINAL_PROMPT", "0");
        git.arg("--no-optional-locks").args(SETTINGS.split(' ').flat_map(|setting| ["-c", setting]));
        let done = os::run(git.args(arguments).current_dir(&self.0), input.as_bytes(), BUDGET);
        done.map_err(|error| Error::refused(format!("git {error}, in {}", self.0.display()), ""))
    }

    pub fn feed(&self, arguments: &[&str], input: &str) -> Result<String> {
        let done = self.attempt(arguments, input)?;
        let why = || format!("git failed: {}", text::one_line(text::tail(done.stderr.trim(), 600)));
        if done.status.success() { Ok(done.stdout) } else { Err(Error::refused(why(), "")) }
    }

    pub fn run(&self, arguments: &[&str]) -> Result<String> {
        self.feed(arguments, "")
    }

    pub fn holds(&self, arguments: &[&str]) -> bool {
        self.run(arguments).is_ok()
    }

    /// For a command with `-z`.
    pub fn paths(&self, arguments: &[&str]) -> Result<Vec<String>> {
        Ok(self.run(arguments)?.split_terminator('\0').map(String::from).collect())
    }

    pub fn head(&self) -> Result<Commit> {
        Ok(Commit(self.run(&["rev-parse", "--verify", "HEAD"])?.trim().into()))
    }

    pub fn tip(&self, branch: &Branch) -> Option<Commit> {
        self.run(&["rev-parse", "--verify", "--quiet", &reference(branch)]).ok().map(|id| Commit(id.trim().into()))
    }

    pub fn is_ancestor(&self, earlier: &Commit, later: &Commit) -> bool {
        self.holds(&["merge-base", "--is-ancestor", &earlier.0, &later.0])
    }

    /// `path` is from the top.
    pub fn file_at(&self, commit: &Commit, path: &str) -> Option<String> {
        self.run(&["cat-file", "blob", &format!("{commit}:{path}")]).ok()
    }

    /// The folder in which this branch is checked out, if it is.
    pub fn checkout_of(&self, branch: &Branch) -> Result<Option<String>> {
        let (_lock, wanted) = (lock_worktrees(), format!("branch {}", reference(branch)));
        let listed = self.run(&["worktree", "list", "--porcelain"])?;
        let entry = listed.split("\n\n").find(|entry| entry.lines().any(|line| line == wanted));
        let folder = |entry: &'_ str| Some(entry.lines().next()?.strip_prefix("worktree ")?.to_owned());
        // In a rebase or a bisection it is detached, and goes back to the branch afterwards.
        let is_away = |folder: &String| {
            let own = Self(folder.into()).run(&["rev-parse", "--absolute-git-dir"]).unwrap_or_default();
            let notes = ["rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"].into_iter();
            let mut notes = notes.filter_map(|name| std::fs::read_to_string(Path::new(own.trim_end()).join(name)).ok());
            notes.any(|note| note.trim().trim_start_matches("refs/heads/") == branch.0)
        };
        let detached =
            || listed.split("\n\n").filter(|entry| entry.contains("\ndetached")).filter_map(folder).find(is_away);
        Ok(entry.and_then(folder).or_else(detached))
    }

    /// Whether a file differs from the last commit. `None` unless that has it.
    pub fn has_changed(&self, file: &Path) -> Option<bool> {
        let name = self.name_of(file).filter(|name| self.holds(&["cat-file", "-e", &format!("HEAD:{name}")]))?;
        Some(!self.holds(&["--literal-pathspecs", "diff", "--quiet", "HEAD", "--", &name]))
    }

    /// Whether `later` has this commit, or its subject in a message since, as after a rebase or a squash.
    pub fn has_taken(&self, commit: &Commit, later: &Commit) -> bool {
        let has_copy = |subject: String| {
            let (wanted, since) = (format!("--grep={}", subject.trim()), format!("{commit}..{later}"));
            self.run(&["log", "-1", "--format=%H", "--fixed-strings", &wanted, &since, "--"])
                .is_ok_and(|found| !found.is_empty())
        };
        self.is_ancestor(commit, later) || self.run(&["log", "-1", "--format=%s", &commit.0, "--"]).is_ok_and(has_copy)
    }

    pub fn diff(&self, options: &[&str], from: &Commit, to: &Commit) -> Result<String> {
        let fixed = ["diff", "--no-ext-diff", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/"];
        self.run(&[&fixed[..], options, &[&from.0, &to.0, "--"]].concat())
    }

    pub fn stat(&self, from: &Commit, to: &Commit) -> Result<DiffStat> {
        let listed = self.diff(&["--numstat", "-M"], from, to)?;
        let sum =
            |column: usize| listed.lines().filter_map(|line| line.split('\t').nth(column)?.parse::<usize>().ok()).sum();
        Ok(DiffStat { files: listed.lines().count(), added: sum(0), removed: sum(1) })
    }

    /// How git names this file, if it is in this checkout.
    pub fn name_of(&self, file: &Path) -> Option<String> {
        Some(ctxswitch_sys::spelling::forward_slashes(file.strip_prefix(&self.0).ok()?).to_string_lossy().into())
    }
}

pub fn reference(branch: &Branch) -> String {
    format!("refs/heads/{branch}")
}
