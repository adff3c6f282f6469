//! Taking the user to a seat's pane.

use std::process::Command;

use ctxswitch_rules::reset::CALL_BUDGET;
use ctxswitch_rules::seat::Seat;

use crate::registry::{Backends, HERDR};

pub enum Way {
    /// The user's multiplexer shows it now.
    Shown,
    /// This shows it on the terminal that it is run in.
    Run(Command),
}

impl Backends<'_> {
    /// A pane's name can be stale, so it must be seen to host the seat.
    pub fn way_to(&self, seat: &Seat) -> Option<Way> {
        seat.nominations.iter().find_map(|named| {
            let pane = self.multiplexer(&named.backend).ok()?.view(&named.pane, seat.id.pid, CALL_BUDGET).ok()?.pane;
            match named.backend.as_str() {
                HERDR => ctxswitch_herdr::Herdr::focus(&pane).then_some(Way::Shown),
                "tmux" if ctxswitch_tmux::switch_to(&pane) => Some(Way::Shown),
                "tmux" => Some(Way::Run(ctxswitch_tmux::attach_to(&pane))),
                _ => None,
            }
        })
    }
}
