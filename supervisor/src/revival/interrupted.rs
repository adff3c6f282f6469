//! Which chains were cut short. After a reboot nobody has written that down, so it is worked out from the record.

use std::path::PathBuf;

use ctxswitch_rules::chain::{Chain, ChainId, CutShort};
use ctxswitch_rules::error::Result;
use ctxswitch_rules::seat::Ending;
use ctxswitch_rules::{SessionId, Time, text};
use ctxswitch_store::Store;
use ctxswitch_sys::{boot, os};
use serde::{Serialize, Serializer};

#[derive(Serialize)]
pub struct Interrupted {
    #[serde(skip)]
    pub chain_id: ChainId,
    pub session_id: SessionId,
    pub project: PathBuf,
    /// When it was found ended, or after a reboot when it was last seen.
    #[serde(serialize_with = "as_text")]
    pub at: Time,
    pub cause: Ending,
    /// What starts it again.
    pub command: String,
    /// What has come of starting it again by itself.
    pub revival: Option<String>,
}

fn as_text<S: Serializer>(time: &Time, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(time)
}

fn has_rebooted(chain: &Chain) -> bool {
    chain.boot_id.as_ref().zip(boot::id()).is_some_and(|(then, now)| *then != now)
}

pub(crate) fn is_running(chain: &Chain) -> bool {
    !has_rebooted(chain) && os::is_alive(chain.launched.seat)
}

/// `Some` from the end of its process in mid-work until a turn is seen again.
pub(crate) fn cut_short(store: &Store, chain: &Chain) -> Option<CutShort> {
    let (seat, has_rebooted) = (chain.launched.seat, has_rebooted(chain));
    // A supervisor that is still there is about to say how the process ended, or is in a sandbox that hides them both.
    let is_in_hand = || !has_rebooted && (os::is_alive(seat) || store.is_supervised(seat));
    if chain.cut_short.is_some() || !chain.should_run || chain.launched.place.is_headless_run() || is_in_hand() {
        return chain.cut_short;
    }
    let last = store.seat(seat).ok();
    let how = match last.as_ref().and_then(|seat| seat.ending) {
        Some(Ending::Quit) => return None,
        _ if has_rebooted => Ending::Reboot,
        ending => ending.unwrap_or(Ending::Crash),
    };
    let at = last.map(|seat| seat.updated_at).or(chain.progress.worked_at).or(chain.began_at).unwrap_or_default();
    Some(CutShort { at, how, is_wanted: false })
}

/// The session that the chain goes on in.
pub(super) fn latest_session(store: &Store, chain: &Chain) -> SessionId {
    let recorded = chain.sessions.last().map_or(&chain.id.0, |session| &session.id);
    store.last_successor_of(recorded, None).map_or_else(|| recorded.clone(), |(latest, _)| latest)
}

impl Interrupted {
    pub fn of(store: &Store, chain: &Chain) -> Option<Self> {
        let CutShort { at, how, .. } = cut_short(store, chain)?;
        Some(Self {
            session_id: latest_session(store, chain),
            command: format!("ctxswitch resume {}", text::head(chain.id.0.as_str(), 8)),
            chain_id: chain.id.clone(),
            project: chain.project.clone(),
            at,
            cause: how,
            revival: chain.revival_note.clone(),
        })
    }

    pub fn what(&self) -> &'static str {
        match self.cause {
            Ending::Crash => "died in mid-work",
            Ending::Reboot => "was cut short by a reboot",
            Ending::Signal | Ending::Quit => "was ended in mid-work, by a signal or with its terminal",
        }
    }
}

/// A record that cannot be read is passed over.
pub fn interrupted(store: &Store) -> Result<Vec<Interrupted>> {
    let chains = store.chain_ids()?.into_iter().filter_map(|id| store.chain(&id).ok()?);
    let mut all = Vec::from_iter(chains.filter_map(|chain| Interrupted::of(store, &chain)));
    all.sort_by_key(|one| one.at);
    Ok(all)
}
