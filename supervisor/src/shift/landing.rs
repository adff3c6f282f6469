//! Making the commit that lands a task or takes it out, checking it, and moving the branch to it.

use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::shift::{
    Change, ChangedFile, Commit, Flag, Move, Outcome, Planned, Setback, SetbackKind, TaskKey, Terms, flags_of,
};
use ctxswitch_rules::text;
use ctxswitch_sys::file;

use super::checking::Runner;
use super::git::{Git, PLAIN, reference};
use super::worktree::{LEFT_OVER, Worktree};

const MAX_FILE: usize = 16 << 20;
const MAX_GIT_OUTPUT: usize = 4000;

pub fn tip_of(users: &Git, terms: &Terms) -> Result<Commit> {
    users.tip(&terms.branch).ok_or_else(|| Error::refused(format!("the branch {} has gone", terms.branch), ""))
}

pub struct Landing<'a> {
    pub runner: Runner<'a>,
    pub tree: Worktree,
    pub task: &'a TaskKey,
}

impl Landing<'_> {
    /// The tip is merged in the worker's own worktree, so that it has a conflict or a failure before it.
    pub fn try_task(&self, own: &Worktree, planned: &Planned, last: Option<&Setback>) -> Result<Outcome> {
        let tip = tip_of(&own.users, self.runner.terms)?;
        let set_back = |kind, output| Ok(Outcome::SetBack(Setback { kind, output, work: own.fingerprint()? }));
        if last.is_some_and(|last| own.fingerprint().is_ok_and(|work| work == last.work)) {
            return Ok(Outcome::Unchanged);
        } else if let nested @ [_, ..] = &own.other_repositories()?[..] {
            return set_back(SetbackKind::OtherRepository, nested.join("\n"));
        } else if let left @ [_, ..] = &unresolved(own, last)?[..] {
            return set_back(
                SetbackKind::Conflict(left.into()),
                format!("Conflict markers are left in:\n{}", left.join("\n")),
            );
        }
        own.commit_all(Some(&tip))?;
        let merged =
            own.git.attempt(&[&PLAIN[..], &["merge", "--ff", "--no-edit", "--no-stat", &tip.0]].concat(), "")?;
        if !merged.status.success() {
            let (files, output) = (own.conflicts()?, end_of(merged.stdout, &merged.stderr));
            return if files.is_empty() {
                Ok(Outcome::Failed(output))
            } else {
                set_back(SetbackKind::Conflict(files), output)
            };
        }
        let offered = own.git.head()?;
        let stat = own.git.stat(&tip, &offered)?;
        if stat.files == 0 && !planned.has_parts {
            return Ok(Outcome::Unchanged);
        }

        self.begin_at(&tip)?;
        self.tree.git.run(&["read-tree", "-u", "--reset", &offered.0])?;
        let ticks = self.mark(self.task, Some(planned), true)?;
        let range = format!("{tip}..{offered}");
        let subjects = own.git.run(&["log", "--no-merges", "--reverse", "--format=%s", &range, "--"])?;
        let subjects = Vec::from_iter(subjects.lines().filter(|subject| *subject != LEFT_OVER));
        let body = String::from_iter(subjects.iter().map(|subject| format!("- {subject}\n")));
        let title = text::clip(&planned.title, 200);
        let usual = if self.task.is_made_up() { title.into() } else { format!("{}: {title}", self.task) };
        // A hook can have rules for subjects, which the worker's own may follow.
        let messages = [Some(usual.as_str()), subjects.last().copied()].into_iter().flatten();
        match self.commit_and_check(messages.map(|subject| format!("{subject}\n\n{body}\nTask: {}\n", self.task)))? {
            Ok(to) => {
                let flags = self.flags(&tip, &offered)?;
                Ok(Outcome::Passed { from: tip, to, change: Change { offered, stat, flags, ticks } })
            }
            Err((kind, output)) => set_back(kind, output),
        }
    }

    pub fn revert(&self, commit: &Commit) -> Result<Outcome> {
        let (git, tip) = (&self.tree.git, tip_of(&self.tree.users, self.runner.terms)?);
        let set_back = |kind, output| Ok(Outcome::SetBack(Setback { kind, output, work: self.tree.fingerprint()? }));
        if !self.tree.users.is_ancestor(commit, &tip) {
            return Ok(Outcome::Failed(format!("its commit is no longer on {}", self.runner.terms.branch)));
        }
        self.begin_at(&tip)?;
        let reverted = git.attempt(&["revert", "--no-commit", &commit.0], "")?;
        let conflicts = self.tree.conflicts()?;
        if !reverted.status.success() && conflicts.is_empty() {
            return Ok(Outcome::Failed(end_of(reverted.stdout, &reverted.stderr)));
        }
        // The ticks of neighbours conflict.
        self.tree.restore_list(&tip)?;
        if let conflicts @ [_, ..] = &self.tree.conflicts()?[..] {
            return set_back(
                SetbackKind::Conflict(conflicts.into()),
                "Later tasks have changed the same lines.".into(),
            );
        }
        // The branch's list can know the task by another id than the user's does.
        let done_at = |commit: &Commit| {
            let list = self.tree.list.as_ref().and_then(|list| git.file_at(commit, list));
            list.map(|text| ctxswitch_tasks::done_in(&text)).unwrap_or_default()
        };
        let before = done_at(&Commit(format!("{commit}^")));
        for (id, _) in done_at(commit).iter().filter(|task| !before.contains(task)) {
            self.mark(id, None, false)?;
        }
        let subject = git.run(&["log", "-1", "--format=%s", &commit.0, "--"])?;
        let message = format!("Revert \"{}\"\n\nThis reverts commit {commit}.\n", subject.trim());
        match self.commit_and_check([message].into_iter())? {
            Ok(to) => Ok(Outcome::Passed { from: tip, to, change: Change::default() }),
            Err((kind, output)) => set_back(kind, output),
        }
    }

    fn begin_at(&self, tip: &Commit) -> Result<()> {
        let is_usable =
            self.tree.furnishing().is_some() && self.tree.unlock().and_then(|()| self.tree.reset(tip)).is_ok();
        if is_usable { Ok(()) } else { self.runner.furnish(&self.tree, tip) }
    }

    /// Ticks or opens the task in the branch's list. Returns whether that has it.
    fn mark(&self, id: &TaskKey, planned: Option<&Planned>, is_done: bool) -> Result<bool> {
        let is_tracked =
            |list: &&String| self.tree.git.holds(&["--literal-pathspecs", "ls-files", "--error-unmatch", "--", list]);
        let Some(list) = self.tree.list.as_ref().filter(is_tracked) else { return Ok(false) };
        let path = self.tree.git.0.join(list);
        let marked = file::read_text(&path, MAX_FILE)
            .ok()
            .and_then(|text| ctxswitch_tasks::with_mark(&text, id, planned, is_done));
        let Some(marked) = marked else { return Ok(false) };
        fs_err::write(path, marked)?;
        self.tree.git.run(&["update-index", "--", list]).map(|_| true)
    }

    /// Commits the index with the first message that the user's hooks take, and runs the check on just that commit.
    fn commit_and_check(
        &self,
        messages: impl Iterator<Item = String>,
    ) -> Result<Result<Commit, (SetbackKind, String)>> {
        let mut refusal = None;
        for message in messages {
            let done = self
                .tree
                .git
                .attempt(&["commit", "--quiet", "--allow-empty", "--cleanup=whitespace", "--file=-"], &message)?;
            if done.status.success() {
                let commit = self.tree.git.head()?;
                self.tree.reset(&commit)?;
                return Ok(self
                    .runner
                    .check(&self.tree)?
                    .map_or(Ok(commit), |output| Err((SetbackKind::Check, output))));
            }
            refusal = Some(end_of(done.stdout, &done.stderr));
        }
        Ok(Err((SetbackKind::Commit, refusal.unwrap_or_default())))
    }

    fn flags(&self, tip: &Commit, offered: &Commit) -> Result<Vec<Flag>> {
        let (git, mut check) = (&self.tree.git, self.runner.terms.check.clone().unwrap_or_default().join(" "));
        let script =
            |word: &str| git.file_at(tip, git.name_of(&self.tree.folder.join(word.trim_start_matches("./")))?.as_str());
        let words = check.split(|c: char| c.is_whitespace() || "\"';&|()".contains(c)).filter(|word| !word.is_empty());
        let scripts = Vec::from_iter(
            words.filter_map(|word| script(word).filter(|text| word.ends_with(".sh") || text.starts_with("#!"))),
        );
        // A script that looks at a file of the project's has not made that a part of the check.
        let is_command = |word: &&str| !word.contains('.') || word.ends_with(".sh");
        check.extend(
            scripts.iter().flat_map(|text| text.split_whitespace()).filter(is_command).map(|word| format!(" {word}")),
        );
        let diff = git.diff(&["--no-renames", "--unified=0"], tip, offered)?;
        let files = Vec::from_iter(diff.split("\ndiff --git ").filter_map(changed_file));
        Ok(flags_of(&files, &check))
    }
}

/// The files that still have a conflict's markers. The log may not know of that conflict, as after a kill, and the worktree
/// may have been committed since. Only our merges are labelled with a whole commit id.
fn unresolved(own: &Worktree, last: Option<&Setback>) -> Result<Vec<String>> {
    let mut files = own.conflicts()?;
    if let Some(SetbackKind::Conflict(known)) = last.map(|last| &last.kind) {
        files.extend(known.iter().cloned());
    }
    let base = own.furnishing().map_or("HEAD".into(), |it| it.base.0);
    files.extend(own.git.paths(&["diff", "-z", "--name-only", "-G^>>>>>>> [0-9a-f]{40}", &base, "--"])?);
    files.sort();
    files.dedup();
    files.retain(|name| own.has_markers(name));
    Ok(files)
}

fn changed_file(diff: &str) -> Option<ChangedFile<'_>> {
    let (header, hunks) = diff.split_once("\n@@")?;
    let side =
        |mark: &str| header.lines().find_map(|line| line.strip_prefix(mark)).map(|path| path.trim_end_matches('\t'));
    let (old, new) = (side("--- a/"), side("+++ b/"));
    let lines = |mark: char| hunks.lines().filter_map(|line| line.strip_prefix(mark)).collect();
    Some(ChangedFile {
        path: new.or(old)?,
        is_new: old.is_none(),
        is_deleted: new.is_none(),
        added: lines('+'),
        removed: lines('-'),
    })
}

fn end_of(stdout: String, stderr: &str) -> String {
    text::tail((stdout + stderr).trim(), MAX_GIT_OUTPUT).into()
}

pub fn checked_out(terms: &Terms, folder: &str) -> String {
    format!(
        "{} is checked out in {folder}, and moving it would change that checkout. Switch to another branch there",
        terms.branch
    )
}

pub fn move_branch(terms: &Terms, Move { from, to, .. }: &Move, is_stale: bool) -> Result<Outcome> {
    let users = Git::around(&terms.project)?;
    let tip = tip_of(&users, terms)?;
    Ok(if tip != *from && users.is_ancestor(to, &tip) {
        Outcome::Done
    } else if tip != *from || is_stale {
        Outcome::Outrun
    } else if let Some(folder) = users.checkout_of(&terms.branch)? {
        Outcome::Held(checked_out(terms, &folder))
    } else {
        users.run(&["update-ref", "-m", "ctxswitch", &reference(&terms.branch), &to.0, &from.0])?;
        Outcome::Done
    })
}
