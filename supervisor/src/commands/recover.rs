//! Finishing a failed reset by hand: the supervisor is told to try now. It never clears, and never touches the outcome.

use std::time::Duration;

use ctxswitch_rules::chain::{Finding, Recovery, RequestEvent};
use ctxswitch_rules::drive::{self, Command};
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::format::Format;
use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::reset::{Cause, Outcome, Receipt, Stage};
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::watcher::Input;
use ctxswitch_rules::{SessionId, Time};
use ctxswitch_store::{Logs, Seats, Store};
use ctxswitch_sys::{clock, os};

use super::now;
use crate::context::Context;

/// How long a line gets to arrive, and then the agent to read its handoff.
const ARRIVAL_WAIT: Duration = Duration::from_secs(10);

pub struct Recovered {
    pub recovery: Recovery,
    /// Whether the agent was told that its handoff is unread.
    pub nudged: bool,
    pub is_unread: bool,
}

/// Whether the seat's record comes to be so within that time.
fn comes_to(store: &Store, seat: SeatId, holds: fn(&Seat) -> bool) -> bool {
    clock::poll(ARRIVAL_WAIT, || store.seat(seat).ok().filter(holds)).is_some()
}

fn doubt(why: impl std::fmt::Display, next: impl Into<String>) -> Error {
    Error::refused(format!("nothing was sent: {why}"), next)
}

pub fn recover(context: &Context, receipt: &Receipt) -> Result<Recovered> {
    let (store, request) = (&context.store, &receipt.request);
    let folder = store.folder(&request.id);
    let by_hand = format!("Look at the session, and if it is right, tell it to read {}.", folder.handoff().display());
    let seat = store.seat(request.seat).ok();
    let (record, new_session) = (store.request(&request.id)?, successor(receipt, seat.as_ref())?);
    if record.created.as_ref() != Some(&new_session) {
        return Err(doubt("the session went on, and a later clear started a new chain", by_hand));
    }
    let seat = seat.filter(|seat| os::is_alive(seat.id)).ok_or_else(|| doubt("Claude Code has exited", &by_hand))?;
    let progress = seat
        .session
        .successor_of(&request.id)
        .ok_or_else(|| doubt("the process now runs another session", &by_hand))?;
    let had_bootstrap = progress.submitted;
    if !had_bootstrap && seat.session.counts.user_inputs > 0 {
        return Err(doubt("the user's own prompt took the bootstrap's place", by_hand));
    } else if !had_bootstrap {
        drive::intact_bootstrap(context, &record).map_err(|why| doubt(why, &by_hand))?;
    }
    let mut nudged = seat.session.has_unread_handoff();
    if (!had_bootstrap || nudged)
        && let Err(reason) = now::await_send(
            store,
            context.command(seat.id, Command::Feed(Input::Recover))?.seat.as_ref().unwrap_or(&seat),
        )
    {
        // The supervisor may have sent the bootstrap by itself, and an agent at work may be about to read its handoff.
        let has_got_there = match had_bootstrap {
            true => reason.cause == Cause::Busy && comes_to(store, seat.id, |now| !now.session.has_unread_handoff()),
            false => store
                .seat(seat.id)
                .is_ok_and(|now| now.session.successor_of(&request.id).is_some_and(|progress| progress.submitted)),
        };
        if !has_got_there {
            return Err(doubt(
                reason,
                "Deal with that. The session then goes on by itself, or when you send it a prompt.",
            ));
        }
        nudged = false;
    }
    let finding = match had_bootstrap {
        true => Finding::AlreadySubmitted,
        false if comes_to(store, seat.id, |seat| seat.session.awaited_bootstrap().is_none()) => Finding::Submitted,
        false => Finding::Attempted,
    };
    let is_unread = nudged && !comes_to(store, seat.id, |seat| !seat.session.has_unread_handoff());
    let recovery = Recovery { format: Format, at: Time::now(), new_session, finding };
    store.log_of_request(&request.id, RequestEvent::Recovered(recovery.clone()))?;
    Ok(Recovered { recovery, nudged, is_unread })
}

/// The session that the request's clear created, by its own record or by later evidence.
fn successor(receipt: &Receipt, seat: Option<&Seat>) -> Result<SessionId> {
    let (request, progress) = (&receipt.request, &receipt.request.progress);
    let why = match receipt.outcome() {
        None => "the supervisor is still at work",
        _ if request.launch.is_some() => "a launch clears nothing",
        Some(Outcome::Resumed) => "the request has resumed",
        Some(outcome) if outcome != Outcome::NotCleared && progress.stage() >= Stage::ClearIntent => {
            match progress.new_session.clone().or_else(|| seat?.cleared_into(&request.session)) {
                Some(session) => return Ok(session),
                None => "there is no evidence that the session was cleared, and this command never clears",
            }
        }
        Some(_) => "the request sent no clear",
    };
    Err(doubt(why, receipt.advice()))
}
