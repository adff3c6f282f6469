//! `attach`: the way to a session's screen.

use std::process::Command;

use ctxswitch_backends::Way;
use ctxswitch_claude::process::{self, Role};
use ctxswitch_rules::chain::Chain;
use ctxswitch_rules::seat::Seat;
use ctxswitch_store::Store;

use crate::context::Context;

/// It may already have brought the session's pane to the front.
pub fn way_to(store: &Store, seat: &Seat) -> Option<Way> {
    let Some(job) = Role::of(&seat.place.claude_dir, seat.id.pid).job_id else {
        return Context::for_place(store, &seat.place).backends().way_to(seat);
    };
    let mut command =
        Command::new(process::find("claude").or_else(|| process::program_of(seat.id.pid, &seat.place.project))?);
    // From another folder it can hang.
    command.args(["attach", &job]).current_dir(&seat.place.project);
    (seat.place.claude_dir != process::config_dir()).then(|| command.env(process::CONFIG_DIR, &seat.place.claude_dir));
    Some(Way::Run(command))
}

pub fn whereabouts(chain: &Chain, seat: &Seat) -> String {
    let pane = seat.nominations.first().map(|it| format!("{} pane {} of {}", it.backend, it.pane.id, it.pane.socket));
    let terminal = chain.labels.terminal.as_ref().map(|path| format!("the terminal {}", path.display()));
    let run = seat.place.is_headless_run().then(|| "`ctxswitch run`, with no screen".into());
    let place = run.or(pane).or(terminal).map(|place| format!(", in {place}")).unwrap_or_default();
    format!("process {}{place}", seat.id.pid)
}
