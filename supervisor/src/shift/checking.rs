//! Running the user's setup and check in a worktree, and ending what was started there.

use std::ffi::OsStr;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{Child, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use ctxswitch_config::{Config, Program};
use ctxswitch_rules::Pid;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::shift::{Commit, TaskKey, Terms};
use ctxswitch_sys::{clock, os};

use super::worktree::Worktree;
use crate::launch::worker_tab::{TASK_VARIABLE, WORKTREE_VARIABLE};

/// How much of the end of its output is kept. With the text round it, that fits in what a hook can say.
const MAX_OUTPUT: u64 = 6000;
const END_WAIT: Duration = Duration::from_secs(3);

pub struct Runner<'a> {
    pub config: &'a Config,
    pub terms: &'a Terms,
    pub task: Option<&'a TaskKey>,
    pub is_aborting: &'a AtomicBool,
}

impl Runner<'_> {
    /// Makes the worktree afresh and runs the setup.
    pub fn furnish(&self, tree: &Worktree, base: &Commit) -> Result<()> {
        tree.create(base)?;
        match self.run(self.terms.setup.as_ref(), tree)? {
            Some(output) => Err(Error::refused(format!("`[start] setup` failed in a new worktree:\n{output}"), "")),
            None => tree.note_furnished(base).and_then(|()| tree.has_new_dependencies().map(drop)),
        }
    }

    /// The end of the check's output, if it fails. What the setup has installed may be another task's, so it is run again
    /// when the dependencies have changed, or else after a failure.
    pub fn check(&self, tree: &Worktree) -> Result<Option<String>> {
        let (setup, check) = (self.terms.setup.as_ref(), self.terms.check.as_ref());
        // What a setup has started may be meant to stay.
        setup.is_none().then(|| end_processes_of(&tree.git.0));
        if !(setup.is_some() && tree.has_new_dependencies()?) {
            let failure = self.run(check, tree)?;
            if failure.is_none() || setup.is_none() || self.task.is_none() {
                return Ok(failure);
            }
        }
        self.run(setup, tree)?.map_or_else(|| self.run(check, tree), |failure| Ok(Some(failure)))
    }

    /// It runs code that workers have written, so it goes behind the same wrapper as they do.
    fn run(&self, words: Option<&Vec<String>>, tree: &Worktree) -> Result<Option<String>> {
        let Some(words @ [program, arguments @ ..]) = words.map(Vec::as_slice) else { return Ok(None) };
        let mut command = match &self.config.wrapper {
            None => Program(words.into()).command(str::to_owned),
            wrapper => Program::wrap(wrapper.as_ref(), Path::new(program), arguments, &tree.git.0)
                .map_err(|why| Error::refused(why, ""))?,
        };
        let mut output = tempfile::tempfile()?;
        command.current_dir(&tree.folder).env("PWD", &tree.folder).env(WORKTREE_VARIABLE, &tree.git.0);
        command.env(TASK_VARIABLE, self.task.map_or("", |task| &task.0));
        let started = command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?).spawn();
        let ending = match started.map(|mut child| self.wait_for(&mut child)) {
            Ok(Some(status)) if status.success() => return Ok(None),
            Ok(Some(status)) => status.to_string(),
            Ok(None) if self.is_aborting.load(Ordering::Relaxed) => {
                return Err(Error::refused("the shift is ending", ""));
            }
            Ok(None) => {
                format!("it took longer than `keep_going.check_timeout`, {:.0?}", self.config.keep_going.check_timeout)
            }
            Err(error) => format!("{program} could not start: {error}"),
        };
        let mut end = Vec::new();
        output.seek(SeekFrom::Start(output.metadata()?.len().saturating_sub(MAX_OUTPUT)))?;
        output.take(MAX_OUTPUT).read_to_end(&mut end)?;
        let plain = anstream::adapter::strip_str(&String::from_utf8_lossy(&end)).to_string();
        Ok(Some(format!("{}\n({ending})", plain.trim_end()).trim_start().into()))
    }

    /// `None` if it had to be ended.
    fn wait_for(&self, child: &mut Child) -> Option<ExitStatus> {
        let (began, limit) = (Instant::now(), self.config.keep_going.check_timeout);
        let is_over = || self.is_aborting.load(Ordering::Relaxed) || began.elapsed() > limit;
        let status = clock::poll(limit.saturating_mul(2), || {
            child.try_wait().ok().flatten().map(Some).or(is_over().then_some(None))
        });
        status.flatten().or_else(|| {
            os::end_trees(&[Pid(child.id())], END_WAIT);
            child.wait().ok().and(None)
        })
    }
}

/// Ends whatever was started for this worktree. Our own processes end by themselves, and have things to record first.
pub fn end_processes_of(worktree: &Path) {
    let is_its = |pid: &Pid| {
        os::started_with(*pid).is_some_and(|started| {
            let is_ours = started.arguments.iter().any(|word| word == "--state-dir")
                && !started.arguments.iter().any(|it| it == "reenter");
            !is_ours && started.environment.get(OsStr::new(WORKTREE_VARIABLE)).is_some_and(|dir| dir == worktree)
        })
    };
    let all = Vec::from_iter(os::pids().into_iter().filter(is_its));
    (!all.is_empty()).then(|| os::end_trees(&all, END_WAIT));
}
