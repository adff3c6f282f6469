//! A session is not reset if its permissions would keep the checkpoint or the handoff from being used.

use std::path::Path;

use ctxswitch_claude::process;
use ctxswitch_claude::settings::{self, Access, Layers, team};
use ctxswitch_native::Native;
use ctxswitch_native::wire::{Decision, Permission};
use ctxswitch_rules::place::Place;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::watcher::Attention;
use ctxswitch_store::Store;

pub(crate) fn settings_of(seat: &Seat) -> Layers {
    Layers::load(&seat.place.project, &seat.place.claude_dir, process::options(&seat.place.claude_dir, seat.id.pid))
}

/// How the agent is told to call ctxswitch: as the installed permission rules spell it.
pub(crate) fn program_for(place: &Place) -> &'static Path {
    let installed = settings::effective_installation(&place.project, &place.claude_dir);
    let is_teams = !place.is_headless_run() && installed.is_some_and(|found| found.invocation.is_teams());
    if is_teams { Path::new(team::PROGRAM) } else { crate::context::binary() }
}

pub(crate) fn check(store: &Store, seat: &Seat, needed: &[Access]) -> Result<(), Attention> {
    check_under(&settings_of(seat), store, seat, needed)
}

/// The mod's word decides, because it knows what the user has granted since the start. The settings name the cause.
pub(crate) fn check_under(settings: &Layers, store: &Store, seat: &Seat, needed: &[Access]) -> Result<(), Attention> {
    let (inside, mode) = (Native::new(store, seat.id), seat.session.mode.as_ref());
    let barrier = |access: &Access| {
        let by_settings = settings.barrier(*access, store);
        let Some(Permission { decision, reason, rule }) = inside.permission(access.tool(), access.example(store))
        else {
            return by_settings;
        };
        // Where no rule decides, our hook allows the call, of which the mod's answer knows nothing.
        let is_refused = rule.is_some() || (decision == Decision::Deny && !mode.is_some_and(|mode| mode.is("dontAsk")));
        let cause = rule.map(|rule| format!("the rule {rule} covers the state folder")).or(reason).unwrap_or_default();
        let by_mod =
            is_refused.then(|| access.refused(cause.trim_end_matches('.'), "See /permissions in that session."));
        by_settings.or(by_mod).filter(|_| decision != Decision::Allow)
    };
    // Plan mode forbids every write, and the Watcher waits for its end by itself.
    let needed = needed.iter().filter(|access| **access == Access::ReadHandoff || !seat.session.is_planning());
    needed.filter_map(barrier).next().map_or(Ok(()), Err)
}
