use clap::Args;
use ctxswitch_rules::SessionId;
use ctxswitch_rules::drive::Command;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::seat::Seat;
use ctxswitch_store::Store;
use ctxswitch_supervisor::{Context, sessions};
use serde_json::json;

use super::args::SessionArg;
use super::globals::Globals;
use crate::output::Exit;

/// `pause` and `unpause`.
#[derive(Args)]
pub struct Pause {
    #[command(flatten)]
    session: SessionArg,
    /// Every live session
    #[arg(long, conflicts_with = "session")]
    all: bool,
}

fn set(store: &Store, seat: &Seat, paused: bool) -> Result<SessionId> {
    let reply = Context::for_place(store, &seat.place).command(seat.id, Command::Pause(paused))?;
    Ok(reply.seat.as_ref().unwrap_or(seat).session.id.clone())
}

impl Pause {
    pub fn run(self, globals: &Globals, paused: bool) -> Result<Exit> {
        let store = &globals.store;
        let (value, which) = if self.all {
            // One that fails does not keep the others from it.
            let results = Vec::from_iter(sessions::watched(store)?.map(|seat| set(store, &seat?, paused)));
            let ids = results.into_iter().collect::<Result<Vec<_>>>()?;
            (json!({"session_ids": ids, "paused": paused}), format!("every live session ({})", ids.len()))
        } else {
            let id = set(store, &self.session.resolve(store)?, paused)?;
            (json!({"session_id": id, "paused": paused}), format!("session {id}"))
        };
        globals.done(&value, |_| match paused {
            true => format!("Paused {which}. Until `ctxswitch unpause`, nothing is reset or sent unless you ask."),
            false => format!("Unpaused {which}."),
        })
    }
}
