//! What one request needs of the machine.

use std::cell::{OnceCell, RefCell};

use ctxswitch_claude::process::{self, Role};
use ctxswitch_claude::prompt;
use ctxswitch_claude::transcript::{Gap, Position, TranscriptInputs};
use ctxswitch_rules::chain::Chain;
use ctxswitch_rules::drive::{Collected, Job};
use ctxswitch_rules::error::Result;
use ctxswitch_rules::handoff::{CUMULATIVE_FILES, Memory};
use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::reset::{CALL_BUDGET, Reason, Records, Request};
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::{Backend, Delivery, Launcher, Pane, Sender, Telemetry, Turn};
use ctxswitch_store::Logs;
use ctxswitch_sys::{clock, os};

use super::{collect, state_file};
use crate::context::Context;
use crate::launch;

pub struct RequestJob<'a> {
    context: &'a Context,
    request: Request,
    /// The old session's transcript, read once for the handoff and then followed.
    inputs: RefCell<TranscriptInputs>,
    /// Where that ended when the request was made.
    since: OnceCell<Position>,
    /// The old pane if a multiplexer hosts it, and the device that the old process had while it lived.
    old_tab: OnceCell<(Option<Tab>, Option<u64>)>,
}

type Tab = (Box<dyn Launcher>, Pane);

impl<'a> RequestJob<'a> {
    pub fn new(context: &'a Context, request: &Request) -> Self {
        let inputs = TranscriptInputs::at_least(
            request.transcript.clone().unwrap_or_default(),
            request.transcript_length.unwrap_or(0),
        );
        Self {
            context,
            request: request.clone(),
            inputs: inputs.into(),
            since: OnceCell::new(),
            old_tab: OnceCell::new(),
        }
    }

    fn old_tab(&self) -> &(Option<Tab>, Option<u64>) {
        let pid = self.request.seat.pid;
        self.old_tab.get_or_init(|| (self.context.backends().tab_of(pid), os::terminal_number(pid)))
    }
}

impl Job for RequestJob<'_> {
    fn backend(&self) -> Box<dyn Backend + '_> {
        self.context.backends().of_request(&self.request)
    }

    fn read_transcript(&self) {
        let (at, inputs) = (self.request.created_at, &mut *self.inputs.borrow_mut());
        self.since.get_or_init(|| Position {
            length: self.request.transcript_length.unwrap_or_else(|| inputs.length_at(at)),
            at,
        });
        inputs.refresh();
    }

    fn add_transcript(&self, seat: &Seat, seen: &mut Telemetry) {
        let (inputs, Some(&since)) = (self.inputs.borrow(), self.since.get()) else { return };
        if let Some(Gap::Unreadable(why)) = &inputs.gap {
            seen.input_unknown = Some(why.clone());
        }
        if inputs.is_interrupted_after(since) {
            seen.turn = Turn::Interrupted;
        }
        seen.may_run_hooks &= !inputs.has_closed_turn_after(since);
        seen.queued_clear = inputs.clear_queued_after(since.length);
        // A `/handoff` that has been acted on is no reason to cancel. In the queue it has no text.
        let (spent, mut in_queue) = (seat.session.handoff_spent, seat.session.handoff_spent);
        let later = inputs.input_after(since).filter(|text| match text.is_empty() {
            true => !std::mem::take(&mut in_queue),
            false => !(spent && prompt::is_handoff(text)),
        });
        seen.unseen_input = later.map(|text| prompt::sender(seat, text)).max_by_key(|sender| *sender == Sender::User);
    }

    fn collect(&self, chain: &Chain, before: &Memory, is_late: bool) -> Result<Collected> {
        collect::collect(self.context, chain, &self.request, before, &mut self.inputs.borrow_mut(), is_late)
    }

    fn after_handoff(&self) -> Result<Option<String>> {
        let (store, request) = (&self.context.store, &self.request);
        // The session that read these has been cleared, and they would make the chain grow with the square of its length.
        let chain = store.chain_with(&request.id)?;
        let parent = request.parent.as_ref().and_then(|id| chain.requests.get(id));
        if let Some(spent) =
            parent.and_then(|it| it.request.parent.as_ref()).filter(|id| chain.requests.contains_key(*id))
        {
            CUMULATIVE_FILES.iter().for_each(|name| drop(std::fs::remove_file(store.folder(spent).path().join(name))));
        }
        let Some(launch) = &request.launch else { return Ok(None) };
        Ok(state_file::write(launch, &store.folder(&request.id), request.note.as_deref())?)
    }

    fn start_successor(&self, request: &mut Request, records: &mut dyn Records) -> Result<SeatId, Reason> {
        launch::start(self.context, request, records)
    }

    fn successor_behind(&self, started: SeatId) -> (SeatId, bool) {
        launch::successor_behind(&self.context.store, &self.request, started)
    }

    fn end_successor(&self, seat: SeatId) -> bool {
        os::terminate(seat.pid).is_ok()
    }

    fn keep_old_tab(&self) {
        self.old_tab().0.iter().for_each(|(launcher, pane)| launcher.keep_open(pane, CALL_BUDGET));
    }

    /// A signal, because `/exit` can open a dialog. Claude Code saves the session and restores the terminal.
    fn end_old_process(&self) -> Delivery {
        let seat = self.request.seat;
        // Windows can only kill, and Claude Code's background service starts again what was killed.
        if os::IS_WINDOWS && Role::of(&self.request.place.claude_dir, seat.pid).is_background() {
            return Delivery::Refused("a background session cannot be ended here".into());
        } else if !os::is_alive(seat) {
            return Delivery::Refused("the session has just changed".into());
        } else if let Err(error) = os::terminate(seat.pid) {
            return Delivery::Refused(error.to_string());
        }
        let ended = clock::poll(CALL_BUDGET * 3, || (!os::is_alive(seat)).then_some(Delivery::Sent));
        ended.unwrap_or(Delivery::Unknown("the old session was told to end, and has not".into()))
    }

    /// Closes the old pane alone, unless another Claude Code is in it.
    fn close_old_tab(&self) -> Result<(), String> {
        let (tab, terminal) = self.old_tab();
        let (launcher, pane) = tab.as_ref().ok_or("no multiplexer hosts it")?;
        let is_in_it = |pid: &_| terminal.is_some() && os::terminal_number(*pid) == *terminal;
        match process::registered_pids(&self.request.place.claude_dir).into_iter().find(is_in_it) {
            Some(other) => Err(format!("Claude Code process {other} is in it")),
            None => launcher.close(pane, CALL_BUDGET).map_err(|error| error.to_string()),
        }
    }
}
