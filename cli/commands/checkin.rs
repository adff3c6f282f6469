use clap::{Args, ValueEnum};
use ctxswitch_rules::drive::World;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::notice::{Notice, Topic};
use ctxswitch_rules::text;
use ctxswitch_store::Seats;
use ctxswitch_supervisor::Context;
use ctxswitch_supervisor::manual;

use super::args;
use super::globals::Globals;
use crate::output::Exit;

/// Report to the [[notify]] sinks in the config
#[derive(Args)]
#[command(after_help = "Example:\n  ctxswitch checkin --status done --task T034 --detail 'All tests pass'")]
pub struct Checkin {
    #[arg(long)]
    status: Status,
    #[arg(long, value_name = "ID")]
    task: Option<String>,
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    detail: Option<String>,
    /// The name to report under [default: the project's folder]
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// Return at once, without learning whether it arrived
    #[arg(long)]
    fire_and_forget: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Status {
    Done,
    Blocked,
    Progress,
    Tests,
    Error,
}

impl Checkin {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let seat = manual::calling_process().and_then(|id| globals.store.seat(id)).ok();
        let project = seat.as_ref().map_or_else(|| args::project(None), |seat| Ok(seat.place.project.clone()))?;
        let context = Context { store: globals.store.clone(), ..globals.context_for(&project) }.checked()?;
        let notice = Notice {
            is_of_error: false,
            topic: Topic::Checkin,
            status: self.status.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default(),
            detail: text::clip(&self.detail.unwrap_or_default(), 16 << 10).into(),
            needs_user: false,
            awaits_answer: false,
            name: None,
            project,
            project_name: self.project,
            task: self.task,
            seat: seat.as_ref().map(|seat| seat.id),
            session: seat.map(|seat| seat.session.id),
            request_id: None,
        };
        let failures = match self.fire_and_forget {
            true => {
                context.announce(&notice);
                Vec::new()
            }
            false => context.deliver(&notice),
        };
        if !failures.is_empty() {
            return Err(Error::refused(
                format!("the check-in did not reach {}", failures.join("; ")),
                "Carry on; it is in the audit log.",
            ));
        }
        let sinks = context.config.notify.len();
        globals
            .done(&serde_json::json!({"sinks": sinks}), |_| format!("Checked in: the audit log and {sinks} sink(s)."))
    }
}
