use ctxswitch_core::error::Result;
use ctxswitch_core::watcher::Input;
use ctxswitch_supervisor::Context;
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
    let input = if paused { Input::Paused } else { Input::Look };
    let seat = Context::for_place(&globals.store, &seat.place).feed(seat.id, input)?;
    let id = &seat.session.id;
    globals.done(&json!({"session_id": id, "paused": paused}), |_| match paused {
        true => format!(
            "Paused {id}. Until `ctxswitch unpause` it is not reset, and nothing is sent to it, unless you ask."
        ),
        false => format!("Unpaused {id}."),
    })
}
