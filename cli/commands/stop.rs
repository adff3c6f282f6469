use clap::Args;
use ctxswitch_rules::chain::ChainId;
use ctxswitch_rules::drive::Command;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::shift::Branch;
use ctxswitch_rules::text;
use ctxswitch_store::{Logs, Store};
use ctxswitch_supervisor::summary::{self, Summary};
use ctxswitch_supervisor::{Context, sessions};
use serde::Serialize;

use super::globals::Globals;
use super::{args, chains, shift};
use crate::output::{Exit, wrapped};

/// Stop a session or a shift before its next tool call. `resume` or `reply` goes on
#[derive(Args)]
#[command(after_help = "Examples:\n  ctxswitch stop api\n  ctxswitch stop shift\n  ctxswitch stop --all")]
pub struct Stop {
    /// A session's name or the start of it, or a shift's branch, or `shift`
    #[arg(required_unless_present = "all", conflicts_with = "all", add = chains::completer())]
    name: Option<String>,
    /// Every session that is at work, and every shift
    #[arg(long)]
    all: bool,
}

#[derive(Default, Serialize)]
struct Stopped {
    chains: Vec<ChainId>,
    shifts: Vec<Branch>,
    #[serde(skip)]
    names: Vec<String>,
}

impl Stopped {
    /// One at rest is left as it is, so that its question or its result is still shown.
    fn add(&mut self, store: &Store, seat: &Seat) -> Result<()> {
        let (context, chain) = (Context::for_place(store, &seat.place), store.chain(&seat.session.chain)?);
        let phase = Summary::of(store, &chain, Some(&summary::live(&context, seat)), String::new()).0.phase;
        if !(phase.is_at_rest() && seat.schedules.is_empty() && seat.shells.is_empty()) {
            context.command(seat.id, Command::Stop)?;
            self.chains.push(chain.id.clone());
            self.names.push(chain.name(false));
        }
        Ok(())
    }
}

impl Stop {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let (store, mut stopped) = (&globals.store, Stopped::default());
        // Its shift stops a worker.
        let is_own = |seat: &Seat| seat.place.interactive && store.desk_at(&seat.place.project).is_none();
        let (shifts, seats) = match &self.name {
            None => (store.shifts()?, Vec::from_iter(sessions::watched(store)?.flatten().filter(is_own))),
            Some(name) => match shift::named(store, &args::project(None)?, name) {
                Some(shift) => (vec![shift], Vec::new()),
                None => (
                    Vec::new(),
                    Vec::from_iter(sessions::of_chain(store, &chains::named(store, name, chains::is_live)?.id)),
                ),
            },
        };
        // One that fails does not keep the others from it.
        let mut results = Vec::from_iter(seats.iter().map(|seat| stopped.add(store, seat)));
        for shift in shifts.iter().filter(|shift| shift.ending.is_none()) {
            results.push(ctxswitch_supervisor::shift::stop(store, shift));
            stopped.shifts.push(shift.terms.branch.clone());
            stopped.names.push(format!("the shift {}", shift.terms.branch));
        }
        results.into_iter().collect::<Result<()>>()?;
        globals.done(&stopped, |stopped| match stopped.names.join(", ") {
            names if names.is_empty() => "Nothing was at work.".into(),
            names => wrapped(
                "",
                &text::sanitize_line(&format!(
                    "Stopped {names}. A call that has begun may finish. `ctxswitch resume` goes on."
                )),
            ),
        })
    }
}
