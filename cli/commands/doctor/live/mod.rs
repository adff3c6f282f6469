//! `doctor --live`: a trial of one small reset, with the user's own Claude Code and account.
//!
//! The trial is a `ctxswitch run` in a child process, with a folder, a config and a state folder of its own. This process
//! follows its stream, asks for the reset at the right step, and judges what came of it.

mod caps;
mod command;
mod exercise;
mod folder;
mod progress;
mod trial;
mod verdict;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use caps::Caps;
use ctxswitch_rules::error::Result;
use ctxswitch_supervisor::Context;
use ctxswitch_sys::os;
use exercise::Exercise;
use folder::Folder;
use verdict::Verdict;

use crate::output::{self, Exit, Output};

/// `model` is `None` for the user's usual one.
pub fn run(users: &Context, model: Option<&str>, caps: Caps, output: Output) -> Result<Exit> {
    // From here on, Ctrl+C must not end this process before it has cleaned up.
    let is_interrupted = Arc::new(AtomicBool::new(false));
    let flag = is_interrupted.clone();
    os::on_interrupt(move || flag.store(true, Ordering::Relaxed))?;

    let folder = Folder::create(users.config.wrapper.as_ref())?;
    command::check(&folder)?;
    let exercise = Exercise::set_up(folder.path())?;
    let run = command::run(&folder, &exercise.prompt(), model, caps);
    output.announce(&output::wrapped(
        "",
        &format!(
            "This takes your own Claude Code and account through one small reset in a temporary folder. It stops at \
             {caps}, or at Ctrl+C. The reply that crosses a cap is still billed."
        ),
    ));
    let (ending, progress) = trial::follow(run, &folder, &exercise, caps.timeout, &is_interrupted)?;
    let verdict = Verdict::of(&ending, &progress, &folder, &exercise, caps);
    drop(folder);
    output.print(&verdict, Verdict::describe);
    Ok(if verdict.ok { Exit::Success } else { Exit::Unsuccessful })
}
