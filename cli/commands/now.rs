use clap::Args;
use ctxswitch_rules::error::Result;
use ctxswitch_supervisor::Context;
use ctxswitch_supervisor::now::{self, Asked};
use serde_json::json;

use super::args::SessionArg;
use super::globals::Globals;
use crate::output::Exit;

/// Ask a session for a checkpoint, and so for a reset, whatever its size
#[derive(Args)]
#[command(after_help = "Example:\n  ctxswitch now 3f2a")]
pub struct Now {
    #[command(flatten)]
    session: SessionArg,
}

impl Now {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let seat = self.session.resolve(&globals.store)?;
        let asked = now::ask(&Context::for_place(&globals.store, &seat.place).checked()?, &seat)?;
        globals.done(&json!({"session_id": seat.session.id, "asked": asked}), |_| match asked {
            Asked::ByPrompt => "The session was idle, and has been asked for a checkpoint.".into(),
            Asked::AtNextBoundary => "The session is at work. It will be asked at its next tool boundary.".into(),
        })
    }
}
