//! What a chain's process is started again with, so that it is the same worker and no wider than it was at its end.

use ctxswitch_claude::options::Options;
use ctxswitch_claude::successor::{self, Carried};
use ctxswitch_claude::{account, process};
use ctxswitch_rules::chain::Chain;
use ctxswitch_rules::drive;
use ctxswitch_rules::restart::{Restart, Withheld};
use ctxswitch_rules::seat::Seat;

use crate::context::Context;
use crate::launch::{AsStarted, Inheritance};

pub(super) enum Source<'a> {
    /// The supervisor of the dead process still has all of its options and variables.
    Memory(&'a AsStarted, &'a Seat),
    /// The record, the environment of this process, and these options of the user's.
    Record(&'a [String]),
}

pub(super) struct Worker {
    /// `None` if the one that it was is not known, or has gone.
    pub program: Option<std::path::PathBuf>,
    pub inheritance: Inheritance,
    /// What it had, and does not get.
    pub dropped: Vec<String>,
}

/// An error says why it must not be started.
pub(super) fn same_worker(
    context: &Context,
    chain: &Chain,
    restart: &Restart,
    source: &Source<'_>,
) -> Result<Worker, String> {
    let (mut carried, mut inheritance, given) = match source {
        Source::Memory(started, seat) if successor::in_doubt(&started.options).is_none() => {
            (started.carried(seat), Inheritance::of_process(started, &context.config), None)
        }
        Source::Memory(started, _) => {
            (Carried::default(), Inheritance::of_process(started, &context.config), Some(&[][..]))
        }
        Source::Record(given) => (Carried::default(), Inheritance::of_command(&context.config), Some(*given)),
    };
    let given = given.map(|words| Options::parse(words.into()));
    given.is_some().then(|| carried.options = Options::parse(restart.options.clone()));
    if given.as_ref().and_then(successor::mode_of).is_some() {
        carried.set_mode(None);
        carried.dropped.clear();
    } else if let Some((seen, mode)) =
        drive::mode_for_restart(&context.store, chain, restart, successor::mode_of(&carried.options))
    {
        carried.set_mode(Some(&mode));
        let lost = || format!("the {} mode, which you may have left with Shift+Tab (it is in {} mode)", seen.0, mode.0);
        carried.dropped.extend((mode != seen).then(lost));
    }
    let copies = if let Source::Memory(started, _) = source { &started.files } else { &restart.files };
    let place = |number| context.store.option_copy(&chain.current, number);
    let mut missing =
        carried.restore_files(copies, &chain.launched.place.project, place).map_err(|error| error.to_string())?;
    missing.extend(restart.withheld.iter().filter(|_| given.is_some()).cloned());
    missing.retain(|one| !given.iter().flat_map(|given| &given.flags).any(|flag| one.name.ends_with(&flag.name)));
    if let Some(Withheld { name, .. }) = missing.iter().find(|one| one.may_restrict) {
        let command = format!("{} -- {name} …", chain.resume_command());
        return Err(format!(
            "it ran with {name}, which is not stored and may have restricted it. Give it again: `{command}`"
        ));
    }
    carried.dropped.extend(missing.into_iter().map(|one| one.name));
    if let Some(given) = given {
        carried.add(given);
        let config_dir = restart
            .variables
            .iter()
            .any(|name| name == process::CONFIG_DIR)
            .then_some(&chain.launched.place.claude_dir);
        inheritance.fix_account(config_dir);
        let (place, salt) = (&chain.launched.place, chain.id.to_string());
        let differences =
            account::differences(restart, &inheritance.variables(), &carried.options, place, &salt).join("; ");
        if !differences.is_empty() {
            return Err(format!(
                "it would go to another endpoint or account: {differences}. Run this where those are as they were"
            ));
        }
        inheritance.confinement = restart.confinement.clone();
    }
    inheritance.arguments = carried.words();
    let program = restart.program.clone().filter(|program| ctxswitch_sys::os::is_executable(program));
    Ok(Worker { program, inheritance, dropped: carried.dropped })
}
