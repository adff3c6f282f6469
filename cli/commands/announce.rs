use clap::Args;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::notice::Notice;
use ctxswitch_rules::place::Place;
use ctxswitch_supervisor::{Context, NOTICE_VARIABLE};
use ctxswitch_sys::env;

use super::globals::Globals;
use crate::output::Exit;

/// Delivers a notice in the background, so that no hook waits for it.
#[derive(Args)]
pub struct Announce {
    #[arg(value_parser = notice)]
    notice: Notice,
}

/// Release 0.1.0 gives the JSON itself.
fn notice(given: &str) -> serde_json::Result<Notice> {
    serde_json::from_str(env::text(NOTICE_VARIABLE).as_deref().filter(|_| given == "-").unwrap_or(given))
}

impl Announce {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let seat = self.notice.seat.and_then(|id| globals.store.seat(id).ok());
        let elsewhere = || Place { project: self.notice.project.clone(), ..Place::default() };
        Context::for_place(&globals.store, &seat.map_or_else(elsewhere, |seat| seat.place)).deliver(&self.notice);
        Ok(Exit::Success)
    }
}
