use clap::Args;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::notice::Notice;
use ctxswitch_rules::place::Place;
use ctxswitch_store::Seats;
use ctxswitch_supervisor::{Context, NOTICE_VARIABLE};
use ctxswitch_sys::env;

use super::globals::Globals;
use crate::output::Exit;

/// Delivers a notice in the background, so that no hook waits for it.
#[derive(Args)]
pub struct Announce {}

impl Announce {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let notice: Notice =
            serde_json::from_str(&env::text(NOTICE_VARIABLE).unwrap_or_default()).map_err(std::io::Error::from)?;
        let seat = notice.seat.and_then(|id| globals.store.seat(id).ok());
        let elsewhere = || Place { project: notice.project.clone(), ..Place::default() };
        Context::for_place(&globals.store, &seat.map_or_else(elsewhere, |seat| seat.place)).deliver(&notice);
        Ok(Exit::Success)
    }
}
