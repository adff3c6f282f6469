use clap::Args;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::reset::{Deadline, Policy, Stage};
use ctxswitch_rules::{RequestId, texts};
use serde::Serialize;

use super::args::deadline;
use super::globals::Globals;
use super::preflight::Preflight;
use crate::output::Exit;

/// Schedule a reset of the calling session, for when its turn has ended
#[derive(Args)]
#[command(after_help = "Example:\n  ctxswitch request --checkpoint /tmp/checkpoint.json")]
pub struct RequestReset {
    #[command(flatten)]
    target: Preflight,
    /// A note for the next session. It goes in the handoff as the agent's, and is never submitted
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    resume: Option<String>,
    /// Seconds to wait for the session to be idle
    #[arg(long, value_name = "S", value_parser = deadline)]
    idle_deadline: Option<Deadline>,
    /// Seconds to wait for the clear, and again for the new session to be ready
    #[arg(long, value_name = "S", value_parser = deadline)]
    clear_deadline: Option<Deadline>,
    /// Seconds to wait for the acknowledgment
    #[arg(long, value_name = "S", value_parser = deadline)]
    ack_deadline: Option<Deadline>,
}

#[derive(Serialize)]
struct Report {
    status: Stage,
    request_id: RequestId,
    checkpoint_sha256: Sha256,
    next: &'static str,
}

impl RequestReset {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let (context, examined) = self.target.examine(globals)?;
        let configured = context.config.reset;
        let policy = Policy {
            idle_deadline: self.idle_deadline.unwrap_or(configured.idle_deadline),
            clear_deadline: self.clear_deadline.unwrap_or(configured.clear_deadline),
            ack_deadline: self.ack_deadline.unwrap_or(configured.ack_deadline),
            ..configured
        };
        let request = examined.request(&context, policy, self.resume)?;
        let (request_id, checkpoint_sha256) = (request.id, request.checkpoint_sha256);
        let report = Report { status: Stage::Scheduled, request_id, checkpoint_sha256, next: texts::END_TURN };
        globals.done(&report, |report| format!("scheduled: request {}\n{}", report.request_id, report.next))
    }
}
