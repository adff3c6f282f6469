//! What a chain's process is started again with, so that it is the same worker and no wider than it was at its end.

use std::time::Duration;

use ctxswitch_claude::options::Options;
use ctxswitch_claude::successor::{self, Carried};
use ctxswitch_claude::{account, process};
use ctxswitch_rules::Time;
use ctxswitch_rules::chain::Chain;
use ctxswitch_rules::place::Mode;
use ctxswitch_rules::restart::Keys;
use ctxswitch_rules::seat::Seat;

use crate::context::Context;
use crate::launch::{AsStarted, Inheritance};

/// Linux notes the time of a terminal's last input only this exactly.
const INPUT_TIME_STEP: Duration = Duration::from_secs(8);

pub(super) enum Source<'a> {
    /// The supervisor of the dead process still has all of its options and variables.
    Memory(&'a AsStarted, &'a Seat),
    /// The record, the environment of this process, and these options of the user's.
    Record(&'a [String]),
}

pub(super) struct Worker {
    pub inheritance: Inheritance,
    /// What it had, and does not get.
    pub dropped: Vec<String>,
}

/// For a process that has just ended.
pub(super) fn keys_since_last_hook(chain: &Chain, seat: &Seat) -> Keys {
    let last_input = chain.terminal.as_ref().and_then(|terminal| terminal.metadata().ok()?.accessed().ok());
    let last_input = last_input.and_then(|at| at.duration_since(std::time::UNIX_EPOCH).ok());
    match last_input.map(|since| Time::from_millis(since.as_millis() as i64)).zip(seat.mode_named_at) {
        _ if chain.restart.keys == Keys::None => Keys::None,
        Some((input, hook)) if input > hook => Keys::Some,
        Some((input, hook)) if hook.since(input) > INPUT_TIME_STEP => Keys::None,
        _ => Keys::Unknown,
    }
}

/// The mode that it was last seen in, and the one that it gets.
fn modes(context: &Context, chain: &Chain, options: &Options) -> Option<(Mode, Mode)> {
    // The seat's own record can be later than the chain's.
    let (followed, named) = match context.store.seat(chain.launched.seat) {
        Ok(seat) => (seat.followed_mode, seat.mode.now),
        Err(_) => (chain.restart.followed_mode.clone(), chain.launched.mode.clone()),
    };
    let keys = if followed.is_some() { Keys::None } else { chain.restart.keys };
    let seen = followed.or(named).or_else(|| successor::mode_of(options))?;
    Some((seen.clone(), seen.after(keys)))
}

/// An error says why it must not be started.
pub(super) fn same_worker(context: &Context, chain: &Chain, source: &Source<'_>) -> Result<Worker, String> {
    let restart = &chain.restart;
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
    } else if let Some((seen, mode)) = modes(context, chain, &carried.options) {
        carried.set_mode(Some(&mode));
        let lost = || format!("the {} mode, which you may have left with Shift+Tab (it is in {} mode)", seen.0, mode.0);
        carried.dropped.extend((mode != seen).then(lost));
    }
    if let Some(given) = given {
        let missing =
            || restart.withheld.iter().filter(|one| !given.flags.iter().any(|flag| one.name.ends_with(&flag.name)));
        if let Some(one) = missing().find(|one| one.may_restrict) {
            let command = format!("ctxswitch resume {:.8} -- {} …", chain.id.to_string(), one.name);
            return Err(format!(
                "it ran with {}, which is not stored and may have restricted it. Give it again: `{command}`",
                one.name
            ));
        }
        carried.dropped.extend(missing().map(|one| one.name.clone()));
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
    Ok(Worker { inheritance, dropped: carried.dropped })
}
