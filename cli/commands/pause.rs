use ctxswitch_core::error::Result;
use serde_json::json;

use super::args::SessionArg;
use super::globals::Globals;
use crate::output::Exit;

/// `pause` and `unpause`.
pub fn run(globals: &Globals, session: &SessionArg, paused: bool) -> Result<Exit> {
    let seat = session.resolve(&globals.store)?;
    globals.store.update_seat(seat.id, |seat| {
        seat.pause(paused);
        Ok(())
    })?;
    let id = &seat.session.id;
    globals.done(&json!({"session_id": id, "paused": paused}), |_| match paused {
        true => format!("Paused {id}. It is not reset until `ctxswitch unpause`, unless you ask."),
        false => format!("Unpaused {id}."),
    })
}
