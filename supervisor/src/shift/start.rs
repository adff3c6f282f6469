//! Beginning a shift, unless something shows that it could not work. Nothing is spent before that is known.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use ctxswitch_claude::options::{Bearing, Options};
use ctxswitch_claude::settings::{self, Layers, folder_trust};
use ctxswitch_claude::successor::{self, Carried};
use ctxswitch_claude::version::Version;
use ctxswitch_claude::{account, process};
use ctxswitch_config::Program;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::restart::Restart;
use ctxswitch_rules::shift::{Commit, EndCause, Host, ShiftEvent, ShiftId, Stage, Terms};
use ctxswitch_rules::{Time, text};
use ctxswitch_sys::{clock, env, os};

use super::checking::{Runner, end_processes_of};
use super::git::{Git, reference};
use super::hosting::check_service;
use super::landing::checked_out;
use super::prepare::{Order, Prepared};
use super::review::{ShiftReport, ShiftState};
use super::site::{detach, place_of};
use super::worktree::Worktree;
use crate::context::Context;
use crate::secrets;

/// How long `start` waits to see the first worker come up.
const FIRST_WORKER_WAIT: Duration = Duration::from_secs(120);

/// `say` hears of each step that takes a while, and `warn` of what may hold the work up.
pub fn start(
    context: &Context,
    order: &Order,
    prepared: &Prepared,
    say: impl Fn(&str),
    warn: impl Fn(&str),
) -> Result<()> {
    let (store, id, mut terms) = (&context.store, &prepared.shift.id, prepared.shift.terms.clone());
    let running = || {
        Error::refused(
            "a shift is at work on this list",
            "`ctxswitch status` shows it, and it follows your edits of the list.",
        )
    };
    let is_moving =
        matches!(ShiftReport::brief(store, &*store.shift(id)?).state, ShiftState::Running | ShiftState::Ending);
    let lock = store.take_shift_start(id)?.filter(|_| !is_moving).ok_or_else(running)?;
    let users = Git::around(&terms.project)?;
    if let Some(folder) = users.checkout_of(&terms.branch)? {
        return Err(Error::refused(checked_out(&terms, &folder), "Or name another with --into."));
    }
    let options = worker_options(order)?;
    terms.restart = restart(context, id, &terms, &options)?;
    check_claude(context, &terms, &options.options, &warn)?;

    let tree = Worktree::for_landing(store, id, &terms)?;
    prove_base(context, &terms, &tree, &prepared.tip, &say).inspect_err(|_| {
        end_processes_of(&tree.git.0);
        let _ = tree.remove();
    })?;
    let branch = reference(&terms.branch);
    prepared
        .is_new_branch
        .then(|| users.run(&["update-ref", "-m", "ctxswitch start", &branch, &prepared.tip.0, ""]))
        .transpose()?;
    terms.ends_at = prepared.time.map(|time| Time::now() + time);
    store.append_to_shift(id, &|_| vec![ShiftEvent::Began(terms.clone().into(), prepared.forgotten.clone())])?;
    drop(lock);
    detach(store, id, &options.words())?;

    let has_begun = || {
        let shift = store.shift(id).ok()?;
        let is_starting =
            || shift.active().any(|(_, task)| task.stage == Stage::Starting) || shift.active().next().is_none();
        let is_over = shift.ended_at.is_some() && !store.is_driven(id);
        (shift.has_had_worker || is_over || (shift.ending.is_none() && store.is_driven(id) && !is_starting()))
            .then_some(shift)
    };
    match clock::poll(FIRST_WORKER_WAIT, has_begun)
        .filter(|shift| !shift.has_had_worker)
        .and_then(|shift| shift.ending.clone())
    {
        Some((cause @ EndCause::Unable(_), _)) => {
            let _ = prepared.is_new_branch.then(|| users.run(&["update-ref", "-d", &branch, &prepared.tip.0]));
            Err(Error::refused(cause.to_string(), "Mend that, and run it again."))
        }
        _ => Ok(()),
    }
}

/// With each path made whole, since workers start in other folders.
fn worker_options(order: &Order) -> Result<Carried> {
    let given = Options::parse(order.options.clone());
    let of_session = given.flags.iter().find(|flag| flag.bearing == Bearing::Session).map(|flag| &flag.name);
    match of_session.or(given.operands.first()) {
        Some(word) => Err(Error::refused(
            format!("workers cannot be given {word:?}"),
            "After `--` come options that suit every session, such as --model or --permission-mode.",
        )),
        None if given
            .value("--settings")
            .is_some_and(|it| settings::given_on_command_line(it, &order.here).is_none()) =>
        {
            Err(Error::refused("the file that --settings names cannot be read", ""))
        }
        None => Ok(Carried::of(&given, &order.here, None)),
    }
}

/// What `resume` goes by after a crash.
fn restart(context: &Context, id: &ShiftId, terms: &Terms, options: &Carried) -> Result<Restart> {
    let program = process::find("claude")
        .ok_or_else(|| Error::refused("a worker could not start: `claude` is not on the PATH", ""))?;
    let mut stored = options.clone();
    let withheld = stored.withhold(context.config.keep_prompts, |value| secrets::masked(value) != value);
    let values = account::fingerprints(&env::all(), &options.options, &place_of(terms), &id.0);
    Ok(Restart {
        program: Some(std::path::absolute(program)?),
        options: stored.words(),
        withheld,
        variables: values.keys().cloned().collect(),
        values: Some(values),
        confinement: os::confinement(os::own_pid()).unwrap_or_default(),
        ..Restart::default()
    })
}

fn check_claude(context: &Context, terms: &Terms, options: &Options, warn: impl Fn(&str)) -> Result<()> {
    let unable = |why: &str, next: &str| Err(Error::refused(format!("a worker could not start: {why}"), next));
    let (project, claude_dir) = (&terms.project, process::config_dir());
    let layers = Layers::load(project, &claude_dir, options.clone());
    let installed = settings::installations(project, &claude_dir)
        .find_map(|(_, file, found)| found.ok().filter(|_| layers.loads(&file)));
    let state = installed.map(|found| ctxswitch_store::Store::locate(found.invocation.state_dir).resolved());
    if state.is_none_or(|state| state.root() != context.store.root()) {
        return unable("ctxswitch is not installed here, or not with this state folder", "Run `ctxswitch install`.");
    } else if let Some(off) = layers.hooks_off() {
        return unable(&format!("our hooks would not run: {}", off.problem), &off.remedy);
    } else if !folder_trust::is_trusted(&Git::around(project)?.0)? {
        return unable(
            "Claude Code does not trust this repository yet",
            "Run `claude` at its top once, and accept that.",
        );
    } else if terms.host == Host::Service && context.config.wrapper.is_some() {
        return unable("`[launch] wrapper` cannot confine a background session", "Install tmux.");
    }
    match Version::installed() {
        None => return unable("`claude --version` fails", ""),
        Some(version) if version < if terms.host == Host::Tmux { Version::OLDEST } else { Version::WITH_MODS } => {
            return unable(
                &format!("Claude Code {version} is too old"),
                "Update it. Without tmux, workers need the mod.",
            );
        }
        Some(_) => check_service(terms)?,
    }
    let mode = successor::mode_of(options).or(layers.default_mode());
    if let Some(mode) = mode.filter(|mode| mode.width() == 0 && !mode.is("dontAsk")) {
        let how = "`-- --permission-mode acceptEdits` or `auto` lets them edit.";
        warn(&format!("Workers are in {} mode, and wait for you at each call that no rule allows. {how}", mode.0));
    }
    Ok(())
}

fn prove_base(context: &Context, terms: &Terms, tree: &Worktree, tip: &Commit, say: impl Fn(&str)) -> Result<()> {
    let runner = Runner { config: &context.config, terms, task: None, is_aborting: &AtomicBool::new(false) };
    let commands = Vec::from_iter(
        [&terms.setup, &terms.check].into_iter().flatten().map(|words| format!("`{}`", Program(words.clone()))),
    );
    (!commands.is_empty())
        .then(|| say(&format!("Running {} on the starting commit, {:.8}.", commands.join(" and "), tip.0)));
    runner.furnish(tree, tip)?;
    // A missing name, or a key that needs its passphrase, would fail every task after it has been paid for.
    let trial = ["-c", "core.hooksPath=/dev/null", "commit", "--quiet", "--allow-empty", "--message", "A trial"];
    tree.git.run(&trial).map_err(|error| Error::refused(format!("nothing could be committed: {error}"), ""))?;
    tree.git.run(&["reset", "--quiet", "--soft", &tip.0])?;
    runner.check(tree)?.map_or(Ok(()), |output| {
        let why = format!(
            "the check fails on the starting commit, {:.8}:\n{}",
            tip.0,
            text::prefixed("  ", text::tail(&output, 2000))
        );
        Err(Error::refused(
            why.trim_end(),
            "It ran in a fresh worktree. `[start] setup` and .worktreeinclude give that what git lacks.",
        ))
    })
}
