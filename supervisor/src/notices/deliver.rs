//! Where a notice goes.

use ctxswitch_rules::chain::{Chain, Happening};
use ctxswitch_rules::drive::World;
use ctxswitch_rules::notice::{Notice, Topic};
use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::reset::CALL_BUDGET;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::{Line, text};
use ctxswitch_store::{Logs, Seats, Sought, Store};
use ctxswitch_sys::alert;

use super::secrets::masked;
use super::sinks;
use crate::context::Context;

/// A notice can quote the agent, and other users can read a command line.
pub const NOTICE_VARIABLE: &str = "CTXSWITCH_NOTICE";

impl Context {
    /// Announces a stall, unless this seat has had that very notice.
    pub fn announce_once(&self, seat: SeatId, why: &str) {
        let first = self.store.update_seat(seat, |seat| Ok(seat.is_new_notice(why).then(|| Notice::stall(seat, why))));
        first.ok().flatten().iter().for_each(|notice| self.announce(notice));
    }

    /// To the audit log, the chain's log, the session's terminal, the desktop and the sinks. Returns what went wrong.
    pub fn deliver(&self, notice: &Notice) -> Vec<String> {
        let store = &self.store;
        let chain = notice.session.as_ref().and_then(|session| store.find_chain(Sought::Session(session)));
        let name = chain.as_ref().filter(|chain| chain.launched.place.interactive).map(|chain| name_of(store, chain));
        let notice = &Notice {
            name,
            task: notice.task.as_deref().map(masked),
            detail: masked(&notice.detail),
            ..notice.clone()
        };
        let unlogged = store.audit(notice).err().map(|error| error.to_string());
        let is_for_history = matches!(notice.topic, Topic::Stall | Topic::Crash | Topic::Budget) && !notice.is_of_error;
        if let Some(chain) = chain.as_ref().filter(|_| is_for_history) {
            store.log_happening(
                &chain.id,
                Happening::Notice { topic: notice.topic, text: text::one_line(&notice.sentence()) },
            );
        }
        let seat = notice.seat.filter(|_| notice.needs_user).and_then(|id| store.seat(id).ok());
        if let Some((_, _, mut backend)) = seat.as_ref().and_then(|seat| self.backends().reach(seat).ok()) {
            backend.notify(&Line::lossy(&format!("ctxswitch: {}", text::sanitize_line(&notice.detail))), CALL_BUDGET);
        }
        let failures = sinks::send(&self.config.notify, notice);
        let title = format!(
            "ctxswitch: {}",
            notice.name.as_deref().unwrap_or(if notice.session.is_some() { "a session" } else { "a shift" })
        );
        if notice.needs_user && self.config.alerts && !alert::on_desktop(&title, &text::one_line(&notice.sentence())) {
            let terminal = notice.seat.and_then(|seat| alert::terminal_of(seat.pid));
            terminal
                .or(chain.and_then(|chain| chain.labels.terminal.clone()))
                .iter()
                .for_each(|terminal| alert::ring(terminal));
        }
        unlogged.into_iter().chain(failures).collect()
    }
}

fn name_of(store: &Store, chain: &Chain) -> String {
    let folder = chain.launched.place.project.file_name();
    let is_beside = |seat: Seat| seat.place.project.file_name() == folder && seat.session.chain != chain.id;
    chain.name(store.live_seats().into_iter().flatten().flatten().any(is_beside))
}
