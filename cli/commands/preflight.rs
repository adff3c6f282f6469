use std::path::PathBuf;

use clap::Args;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::plan::Retry;
use ctxswitch_rules::reset::Reason;
use ctxswitch_rules::{BackendName, RequestId, SessionId, text};
use ctxswitch_supervisor::Context;
use ctxswitch_supervisor::manual::{self, Examined};
use serde::Serialize;

use super::globals::Globals;
use crate::output::Exit;

/// Check a checkpoint and the calling session, and change nothing
#[derive(Args)]
pub struct Preflight {
    /// The checkpoint, as JSON
    #[arg(long, value_name = "FILE")]
    checkpoint: PathBuf,
    /// Refuse unless this is the caller's own pane
    #[arg(long, value_name = "ID")]
    pane: Option<String>,
    /// Refuse unless this is the caller's live session
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
    /// The `not_cleared` request that this one follows
    #[arg(long, value_name = "ID")]
    retry_of: Option<String>,
}

#[derive(Serialize)]
struct Report {
    ready: bool,
    session_id: SessionId,
    backend: BackendName,
    checkpoint_sha256: Sha256,
    conditions: Vec<Reason>,
}

impl Preflight {
    pub fn examine(&self, globals: &Globals) -> Result<(Context, Examined)> {
        let seat = manual::own_seat(&globals.store, self.session.clone())?;
        let context = Context::for_place(&globals.store, &seat.place).checked()?;
        let earlier: Option<RequestId> = self.retry_of.as_ref().map(|id| globals.store.find_request(id)).transpose()?;
        let retry = earlier.map_or(Retry::None, Retry::Of);
        let examined = manual::examine(&context, seat, &self.checkpoint, self.pane.as_deref(), retry)?;
        Ok((context, examined))
    }

    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let (context, examined) = self.examine(globals)?;
        let conditions = examined.conditions(&context);
        let report = Report {
            ready: conditions.is_empty(),
            checkpoint_sha256: examined.checkpoint.sha256(),
            session_id: examined.seat.session.id,
            backend: examined.route.backend,
            conditions,
        };
        globals.done(&report, |report| {
            let mut text =
                format!("The checkpoint is valid, and {} reaches session {}.\n", report.backend, report.session_id);
            text += if report.ready { "Nothing is in the way.\n" } else { "A reset would wait, because:\n" };
            text.extend(report.conditions.iter().map(|reason| text::prefixed("  ", &reason.detail)));
            text
        })
    }
}
