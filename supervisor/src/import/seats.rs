//! The seat records of format 1, and the processes that an earlier release runs for them.

use std::time::Duration;

use ctxswitch_claude::settings;
use ctxswitch_rules::chain::ChainId;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::place::{Place, SeatId};
use ctxswitch_rules::seat::{HandoffProgress, Seat};
use ctxswitch_rules::{SessionId, Time};
use ctxswitch_store::{Logs, Seats, Store};
use ctxswitch_sys::{clock, file, os};
use ctxswitch_tasks::Board;
use serde::Deserialize;
use serde_json::{Value, json};

use super::old::{self, rename};
use crate::background::wake::wake_supervisor;
use crate::context::binary;

/// How long a process that was told to end is waited for.
const END_WAIT: Duration = Duration::from_secs(2);

pub struct OldSeat {
    id: SeatId,
    pub place: Place,
    pub session: SessionId,
    record: Value,
}

/// `new`, with the values of those of its fields that `old` has too.
fn overlaid(new: &impl serde::Serialize, old: &Value, renamed: &[(&str, &str)]) -> Value {
    let (mut new, mut old) = (json!(new), old.clone());
    renamed.iter().for_each(|(from, to)| rename(&mut old, from, to));
    for (name, value) in new.as_object_mut().into_iter().flatten() {
        old.get_mut(name).into_iter().for_each(|old| *value = old.take());
    }
    new
}

/// The only field of an object, or a bare name.
fn variant(value: &Value) -> (&str, &Value) {
    value
        .as_object()
        .and_then(|fields| fields.iter().next())
        .map_or((value.as_str().unwrap_or_default(), &Value::Null), |(name, value)| (name, value))
}

impl OldSeat {
    pub fn all(store: &Store) -> Result<Vec<Self>> {
        let read = |id: SeatId| {
            matches!(store.seat(id), Err(Error::EarlierFormat(_))).then_some(())?;
            let record: Value = old::record(&store.seat_path(id))?;
            let (place, session) =
                (Place::deserialize(&record["place"]).ok()?, SessionId::deserialize(&record["session"]["id"]).ok()?);
            Some(Self { id, place, session, record })
        };
        Ok(store.seat_ids()?.into_iter().filter_map(read).collect())
    }

    /// Whether it lives, and another program than this one answers its hooks. A `run` answers them itself.
    pub fn is_anothers(&self, caller: Option<SeatId>) -> bool {
        let installed = settings::effective_installation(&self.place.project, &self.place.claude_dir)
            .filter(|it| !it.invocation.is_teams());
        let is_other_binary =
            installed.is_some_and(|it| file::canonicalize(&it.binary).ok() != file::canonicalize(binary()).ok());
        os::is_alive(self.id) && (self.place.is_headless_run() || (is_other_binary && caller != Some(self.id)))
    }

    /// A request that was under way is then like one whose supervisor was killed.
    pub fn end_its_processes(&self, store: &Store) {
        let request = self.record["request"].as_str().and_then(|id| old::request(store, &id.parse().ok()?));
        let running = request.filter(|it| file::is_locked(&store.folder(&it.id).path().join("lock")).unwrap_or(false));
        // Only its pid is on record, and that can be from another namespace.
        let helper = running.and_then(|request| {
            let pid = request.progress.helper_pid?;
            os::started_with(pid)?.arguments.contains(&request.id.to_string()).then(|| os::seat_of(pid))?
        });
        for process in store.supervisor_of(self.id).map(|holder| holder.process).into_iter().chain(helper) {
            let _ =
                os::terminate(process.pid).map(|()| clock::poll(END_WAIT, || (!os::is_alive(process)).then_some(())));
        }
    }

    /// Release 0.1.0 has only `ask`. An open ask is made again, and a brake holds until the user's next prompt.
    fn watcher(&self, fresh: &Seat) -> Value {
        let (session, stored) = (&self.record["session"], &self.record["watcher"]);
        let stored = if stored["session"] == session["id"] { stored } else { &Value::Null };
        let renamed = [
            ("untold", "pending_cancellation"),
            ("maybe_unheard", "delivery_unconfirmed"),
            ("put_off", "reset_deferred"),
        ];
        let mut watcher = overlaid(&fresh.watcher, stored, &renamed);
        watcher["keep_going"] = overlaid(
            &json!(fresh.watcher)["keep_going"],
            &self.record["urging"],
            &[("fruitless", "stops_without_progress")],
        );
        let because = |why: &Value| if why == "overtaken" { json!("checkpoint_outdated") } else { why.clone() };
        match variant(&session["ask"]) {
            ("open", ask) => {
                (watcher["reset"], watcher["was_asked"]) = (json!({"due": because(&ask["because"])}), json!(true))
            }
            ("due", why) => watcher["reset"] = json!({"due": because(why)}),
            _ if !stored.is_null() => {}
            ("scheduled", id) => (watcher["reset"], watcher["was_asked"]) = (json!({"resetting": id}), json!(true)),
            ("unreachable" | "spent", size) => watcher["reset"] = json!({"backoff": {"until": size}}),
            _ if !session["declared"].is_null() => {
                watcher["reset"] = json!({"resting": [session["declared"], session["counts"]]})
            }
            _ => {}
        }
        watcher["run"] = match (variant(&stored["run"]["needs_user"]), session["turn"].as_str()) {
            (("braked", why), _) => json!({"needs_user": {"restart": why}}),
            _ if !stored.is_null() => stored["run"].clone(),
            (_, Some("running")) => json!("working"),
            (_, Some("interrupted")) => json!({"needs_user": "interrupted"}),
            (_, Some("failed")) => json!({"needs_user": "api_error"}),
            _ if session["declared"] == "waiting" => json!({"needs_user": "answer"}),
            _ => json!("idle"),
        };
        watcher["braking"] = Value::Null;
        watcher
    }

    /// `None` if it makes no sense, and it is then made again like one that is torn.
    pub fn converted(&self, chain: ChainId) -> Option<Seat> {
        let (old, fresh) =
            (&self.record, Seat::new(self.id, self.place.clone(), self.session.clone(), Time::default()));
        let mut seat = overlaid(&fresh, old, &[("told", "notices_shown")]);
        let mut session = overlaid(&fresh.session, &old["session"], &[]);
        if let Some(request) = old["session"]["heir"]["request"].as_str() {
            let successor = HandoffProgress::new(request.parse().ok()?, 0);
            session["successor"] = overlaid(&successor, &old["session"]["heir"], &[("settled", "has_been_read")]);
        }
        (session["chain"], session["has_begun"]) = (json!(chain), json!(true));
        let counts = old.get("previous_counts").cloned().unwrap_or(json!(fresh.session.counts));
        let previous =
            old["previous"].get(0).map(|id| json!({"id": id, "chain": chain, "counts": counts, "tally": {}}));
        (seat["format"], seat["session"], seat["watcher"], seat["previous"]) =
            (json!(2), session, self.watcher(&fresh), json!(previous));
        Seat::deserialize(seat).ok()
    }

    pub fn replace(&self, store: &Store, chain: ChainId) -> Result<()> {
        let (log, mut seat) = (store.chain(&chain)?, self.converted(chain));
        // A hook of the earlier release that comes just after an import begins the record afresh.
        seat.iter_mut().filter(|seat| seat.session.successor.is_none()).for_each(|seat| seat.join(&log, None));
        let json = seat.map(|seat| json!(seat).to_string()).unwrap_or_default();
        // Release 0.1.0 kept the claims of each worktree apart.
        let board = Board::find(store, &self.place.project);
        let own = Sha256::of_path(&file::resolved(board.list()));
        let _ = board.absorb(&store.root().join(format!("tasks/{}.json", own.short())));
        // In place, since others may be waiting for this very file's lock.
        let file = file::lock(&store.seat_path(self.id))?;
        let length = (file.metadata()?.len() as usize).saturating_sub(json.len());
        file::write_all_at(&file, (json + &" ".repeat(length)).as_bytes(), 0)?;
        file.sync_data()?;
        drop(file);
        (self.place.interactive && os::is_alive(self.id)).then(|| wake_supervisor(store, self.id));
        Ok(())
    }
}
