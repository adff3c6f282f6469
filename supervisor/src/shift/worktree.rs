//! One worktree of a shift's: a worker's, or the one in which tasks land.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ctxswitch_rules::error::{Error, Result, optional};
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::shift::{Branch, Commit, Desk, ShiftId, Terms};
use ctxswitch_store::{self as store, Store};
use ctxswitch_sys::file;
use serde::{Deserialize, Serialize};

use super::git::{Git, PLAIN, lock_worktrees, reference};

const INCLUDED: &str = ".worktreeinclude";

/// How the names of package managers' files begin or end.
const MANIFESTS: [&str; 11] = [
    "package.json",
    ".lock",
    "-lock.json",
    "-lock.yaml",
    "requirements",
    "pyproject.toml",
    "setup.py",
    "Gemfile",
    "go.mod",
    "Cargo.toml",
    "composer.json",
];

pub struct Worktree {
    pub git: Git,
    /// The user's own checkout.
    pub users: Git,
    /// Where in it the worker and the check run.
    pub folder: PathBuf,
    /// How git names the list, if that is in the repository.
    pub list: Option<String>,
    /// The one in which tasks land has none.
    branch: Option<Branch>,
}

/// It is written once a worktree is set up, beside git's own files for it.
#[derive(Serialize, Deserialize)]
pub struct Furnishing {
    pub base: Commit,
    /// What was copied in or made by `setup`, and is not ignored. It is part of no task.
    files: HashSet<String>,
    /// The tracked files that `setup` has changed, each with the hash of what it left. That is no task's work either.
    rewritten: Vec<(String, Sha256)>,
}

impl Worktree {
    pub fn of_worker(store: &Store, shift: &ShiftId, terms: &Terms, desk: &Desk) -> Result<Self> {
        let (users, top) = (Git::around(&terms.project)?, store.worktree(shift, desk));
        let folder = PathBuf::from_iter(&top.join(terms.project.strip_prefix(&users.0).unwrap_or(Path::new(""))));
        Ok(Self { list: users.name_of(&terms.list), git: Git(top), users, folder, branch: Some(desk.branch()) })
    }

    pub fn for_landing(store: &Store, shift: &ShiftId, terms: &Terms) -> Result<Self> {
        Ok(Self { branch: None, ..Self::of_worker(store, shift, terms, &Self::landing_desk())? })
    }

    pub fn landing_desk() -> Desk {
        Desk("landing".into())
    }

    fn git_dir(&self) -> Result<PathBuf> {
        Ok(self.git.run(&["rev-parse", "--absolute-git-dir"])?.trim_end_matches('\n').into())
    }

    /// `None` unless it is there and is set up.
    pub fn furnishing(&self) -> Option<Furnishing> {
        store::read_record(&self.git_dir().ok()?.join("ctxswitch.json")).ok()?
    }

    fn untracked(&self) -> Result<Vec<String>> {
        self.git.paths(&["ls-files", "-z", "--others", "--exclude-standard"])
    }

    /// Makes it afresh, with the files of `.worktreeinclude`.
    pub fn create(&self, base: &Commit) -> Result<()> {
        self.remove()?;
        if let Some(all) = self.git.0.parent() {
            file::create_dir(all)?;
            // The state folder can lie in a repository.
            file::write_unsynced(&all.join(".gitignore"), b"*\n")?;
        }
        let kind = self.branch.as_ref().map_or(vec!["--detach"], |branch| vec!["--no-track", "-B", &branch.0]);
        let place = [&*self.git.0.to_string_lossy(), &base.0].map(String::from);
        let lock = lock_worktrees();
        self.users.run(&[&["worktree", "add", "--quiet", "--force"][..], &kind, &[&place[0], &place[1]]].concat())?;
        drop(lock);
        fs_err::create_dir_all(&self.folder)?;
        let patterns = self.users.0.join(INCLUDED);
        let list = ["ls-files", "-z", "--others", "--ignored", &format!("--exclude-from={}", patterns.display())];
        for name in if patterns.is_file() { self.users.paths(&list)? } else { Vec::new() } {
            let (from, to) = (self.users.0.join(&name), self.git.0.join(&name));
            if from.is_file() && to.symlink_metadata().is_err() {
                to.parent().map_or(Ok(()), fs_err::create_dir_all)?;
                fs_err::copy(from, to)?;
            }
        }
        Ok(())
    }

    /// Follows its setup.
    pub fn note_furnished(&self, base: &Commit) -> Result<()> {
        let changed = self.git.paths(&["diff", "-z", "--name-only", "HEAD", "--"])?;
        let rewritten = changed.into_iter().filter_map(|name| Some((name.clone(), self.hash_of(&name)?))).collect();
        let furnishing = Furnishing { base: base.clone(), files: self.untracked()?.into_iter().collect(), rewritten };
        Ok(store::write_record(&self.git_dir()?.join("ctxswitch.json"), &furnishing)?)
    }

    fn hash_of(&self, name: &str) -> Option<Sha256> {
        std::fs::read(self.git.0.join(name)).ok().map(Sha256::of)
    }

    /// The folders with work that only a repository inside this worktree has, and that would go with it.
    pub fn other_repositories(&self) -> Result<Vec<String>> {
        let furnished = self.furnishing().map(|it| it.files).unwrap_or_default();
        let nested = self.untracked()?.into_iter().filter(|name| name.ends_with('/') && !furnished.contains(name));
        let has_own_work = |name: &String| {
            let inner = Git(self.git.0.join(name));
            let says = |arguments: &[&str]| inner.run(arguments).is_ok_and(|said| !said.is_empty());
            says(&["status", "--porcelain", "--untracked-files=no"])
                || says(&["log", "-1", "HEAD", "--not", "--remotes"])
        };
        Ok(nested.chain(self.links()?.into_iter().filter(has_own_work)).collect())
    }

    /// The folders for which the index has only the commit of another repository.
    fn links(&self) -> Result<Vec<String>> {
        let entries = self.git.paths(&["ls-files", "-z", "--stage"])?;
        Ok(entries
            .iter()
            .filter_map(|entry| Some(entry.strip_prefix("160000 ")?.split_once('\t')?.1.to_owned()))
            .collect())
    }

    /// Whether a file that says what is to be installed has changed since this was last asked.
    pub fn has_new_dependencies(&self) -> Result<bool> {
        let is_manifest = |entry: &&String| {
            let name = entry.rsplit(['/', '\t']).next().unwrap_or_default();
            MANIFESTS.iter().any(|part| name.starts_with(part) || name.ends_with(part))
        };
        let now = Sha256::of(String::from_iter(
            self.git.paths(&["ls-files", "-z", "--stage"])?.iter().filter(is_manifest).cloned(),
        ));
        let note = self.git_dir()?.join("ctxswitch-manifests.json");
        let before = store::read_record::<Sha256>(&note).ok().flatten();
        store::write_unsynced(&note, &now)?;
        Ok(before.is_some_and(|before| before != now))
    }

    pub fn remove(&self) -> Result<()> {
        let _lock = lock_worktrees();
        let _ = self.users.attempt(&["worktree", "remove", "--force", "--force", &self.git.0.to_string_lossy()], "");
        Ok(optional(fs_err::remove_dir_all(&self.git.0)).map(drop)?)
    }

    /// For one in which nothing else runs git. A git that was killed leaves its lock.
    pub fn unlock(&self) -> Result<()> {
        let dir = self.git_dir()?;
        Ok(["index.lock", "HEAD.lock"]
            .iter()
            .try_for_each(|name| optional(fs_err::remove_file(dir.join(name))).map(drop))?)
    }

    /// Makes it hold this commit. Of all else, only what is ignored and what it was set up with stays.
    pub fn reset(&self, to: &Commit) -> Result<()> {
        self.git.run(&["reset", "--quiet", "--hard", &to.0])?;
        let kept = self.furnishing().map(|it| it.files).unwrap_or_default();
        for path in self.untracked()?.iter().filter(|name| !kept.contains(*name)).map(|name| self.git.0.join(name)) {
            fs_err::remove_file(&path).or_else(|_| fs_err::remove_dir_all(&path))?;
        }
        Ok(())
    }

    /// Gives the list, in the index and on disk, what it has at this commit.
    pub fn restore_list(&self, from: &Commit) -> Result<()> {
        match self.list.as_deref() {
            None => Ok(()),
            Some(list) if self.git.file_at(from, list).is_some() => self
                .git
                .run(&[&PLAIN[..], &["--literal-pathspecs", "checkout", "--quiet", &from.0, "--", list]].concat())
                .map(drop),
            Some(list) => self.git.run(&["update-index", "--force-remove", "--", list]).map(drop),
        }
    }

    pub fn conflicts(&self) -> Result<Vec<String>> {
        self.git.paths(&["diff", "-z", "--name-only", "--diff-filter=U"])
    }

    /// Changes whenever the worker does anything to it.
    pub fn fingerprint(&self) -> Result<Sha256> {
        let changes = self.git.run(&["diff", "--no-ext-diff", "--no-textconv", "--binary", "HEAD", "--"])?;
        Ok(Sha256::of(format!("{:?}", (self.git.head()?, changes, self.conflicts()?, self.untracked()?))))
    }

    /// A tree of what it holds now, to be compared. Neither its index nor any branch changes.
    pub fn snapshot(&self) -> Result<Commit> {
        let (folder, furnished) = (tempfile::tempdir()?, self.furnishing().map(|it| it.files).unwrap_or_default());
        let index = folder.path().join("index");
        fs_err::copy(self.git_dir()?.join("index"), &index)?;
        let run = |arguments: &[&str], input: &str| self.git.attempt_on(Some(&index), arguments, input);
        run(&["add", "--all"], "")?;
        run(
            &["update-index", "--force-remove", "-z", "--stdin"],
            &String::from_iter(furnished.iter().map(|name| format!("{name}\0"))),
        )?;
        let tree = Some(run(&["write-tree"], "")?).filter(|done| done.status.success());
        tree.map(|done| Commit(done.stdout.trim().into()))
            .ok_or_else(|| Error::refused("git could not read the worktree", ""))
    }

    /// Before it is removed. A merge that is left half done goes to a branch beside the task's, which then has no markers.
    pub fn put_away(&self) -> Result<()> {
        let (before, is_half_merged) = (self.git.head()?, self.conflicts()?.iter().any(|name| self.has_markers(name)));
        let whole = self.commit_all(None)?;
        if let Some(own) = self.branch.as_ref().map(reference).filter(|_| is_half_merged) {
            self.git.run(&["update-ref", &format!("{own}-unmerged"), &whole.0])?;
            self.git.run(&["update-ref", &own, &before.0])?;
        }
        Ok(())
    }

    pub fn has_markers(&self, name: &str) -> bool {
        let is_marker = |line: &[u8]| line.starts_with(b"<<<<<<< ") || line.starts_with(b">>>>>>> ");
        std::fs::read(self.git.0.join(name)).is_ok_and(|bytes| bytes.split(|byte| *byte == b'\n').any(is_marker))
    }

    /// Commits all that the worker has left to the task's own branch, whichever it has checked out. With a `tip`, the list
    /// is made that commit's, so that what the worker has written there is dropped and nothing conflicts in it.
    pub fn commit_all(&self, tip: Option<&Commit>) -> Result<Commit> {
        self.unlock()?;
        if let Some(own) = self.branch.as_ref().map(reference) {
            // The worker may be in the middle of a rebase, or be looking at an earlier commit.
            let is_left_behind = !self.git.holds(&["merge-base", "--is-ancestor", &own, "HEAD"]);
            is_left_behind.then(|| self.git.run(&["update-ref", &format!("{own}-earlier"), &own]));
            self.git.run(&["update-ref", &own, "HEAD"])?;
            self.git.run(&["symbolic-ref", "HEAD", &own])?;
        }
        for (name, hash) in self.furnishing().map(|it| it.rewritten).unwrap_or_default() {
            let restore = [&PLAIN[..], &["--literal-pathspecs", "checkout", "--quiet", "HEAD", "--", &name]].concat();
            (self.hash_of(&name) == Some(hash)).then(|| self.git.run(&restore));
        }
        // git would go on ignoring the files of one that is no longer a repository.
        for link in self.links()? {
            let inside = file::names_in(&self.git.0.join(&link)).unwrap_or_default();
            let is_plain = !inside.is_empty() && !inside.iter().any(|name| name == ".git");
            is_plain.then(|| self.git.run(&["update-index", "--force-remove", "--", &link])).transpose()?;
        }
        self.git.run(&["add", "--all"])?;
        let mut furnished = self.furnishing().map(|it| it.files).unwrap_or_default();
        if let Some(tip) = tip.filter(|_| !furnished.is_empty()) {
            self.git
                .paths(&["ls-tree", "-rz", "--name-only", &tip.0])?
                .iter()
                .for_each(|name| _ = furnished.remove(name));
        }
        let names = String::from_iter(furnished.iter().map(|name| format!("{name}\0")));
        (!names.is_empty())
            .then(|| self.git.feed(&["update-index", "--force-remove", "-z", "--stdin"], &names))
            .transpose()?;
        tip.map_or(Ok(()), |tip| self.restore_list(tip))?;
        let is_merging = self.git.holds(&["rev-parse", "--verify", "--quiet", "MERGE_HEAD"]);
        if is_merging || !self.git.holds(&["diff", "--cached", "--quiet"]) {
            self.git.run(&[&PLAIN[..], &["commit", "--quiet", "--message", LEFT_OVER]].concat())?;
        }
        self.git.head()
    }
}

/// The subject of the commits that we make on a task's own branch.
pub const LEFT_OVER: &str = "ctxswitch: the worktree as its worker left it";
