//! The supervisor's last job: say how its process has ended, and start it again if it crashed and that is wanted.

use std::time::Duration;

use ctxswitch_claude::event::Event;
use ctxswitch_claude::process::Role;
use ctxswitch_claude::{settings, transcript};
use ctxswitch_rules::Time;
use ctxswitch_rules::chain::{ChainId, CutShort};
use ctxswitch_rules::journal::Phase;
use ctxswitch_rules::notice::{Notice, Topic};
use ctxswitch_rules::reset::Stage;
use ctxswitch_rules::seat::{Ending, Seat};
use ctxswitch_store::Store;
use ctxswitch_sys::os;

use super::interrupted::Interrupted;
use super::same_worker::{Source, keys_since_last_hook};
use super::start::{self, Action};
use crate::context::Context;
use crate::launch::AsStarted;

/// After this many starts in a row, with no reset or long run between them, it is left to the user.
const MAX_REVIVALS: u32 = 5;
/// It doubles with each of them.
const FIRST_PAUSE: Duration = Duration::from_millis(250);

/// Whether it was launched to take over, and never did. The old session then goes on, and must stay the only one.
fn has_failed_to_take_over(store: &Store, seat: &Seat) -> bool {
    let creator = store.creator(&seat.session.id).ok().flatten().and_then(|id| store.request(&id).ok());
    seat.session.counts.user_inputs == 0
        && creator.is_some_and(|request| {
            request.launch.is_some()
                && request.replaces_session()
                && request.progress.reached(Stage::Working).is_none()
                && os::is_alive(request.seat)
        })
}

fn ending_of(context: &Context, seat: &Seat) -> Ending {
    let (place, request) = (&seat.place, seat.request.as_ref().and_then(|id| context.store.request(id).ok()));
    let has_handed_over = request.is_some_and(|request| {
        request.session == seat.session.id
            && request.replaces_session()
            && (request.progress.reached(Stage::Working).is_some()
                || (request.is_stop() && request.progress.stage() >= Stage::ClearIntent))
    });
    let has_moved = seat.session.transcript.as_deref().and_then(transcript::continued_in).is_some();
    // The caller of a headless run has its exit code.
    if has_handed_over || has_moved || place.is_headless_run() {
        return Ending::Quit;
    }
    // Release 0.1.0 installed no SessionEnd hook. Only a process that crashes leaves its entry in the registry.
    let is_deaf = settings::effective_installation(&place.project, &place.claude_dir)
        .is_some_and(|found| found.registrations.iter().all(|hook| hook.event != Event::SessionEnd));
    let has_tidied_up = is_deaf && Role::of(&place.claude_dir, seat.id.pid).session_id.is_none();
    seat.ending.unwrap_or(if has_tidied_up { Ending::Signal } else { Ending::Crash })
}

/// `started` is `None` if this supervisor came too late to read it.
pub(crate) fn after_exit(context: &Context, seat: &Seat, started: Option<&AsStarted>) {
    let source = started.map_or(Source::Record(&[]), |started| Source::Memory(started, seat));
    let (store, is_surplus) = (&context.store, has_failed_to_take_over(&context.store, seat));
    let how = if is_surplus { Ending::Quit } else { ending_of(context, seat) };
    let id = store.chain_of(&seat.session.id);
    let noted = store.change_chain(&id, |chain| {
        is_surplus.then(|| chain.forget(&seat.session.id));
        if chain.launched.seat != seat.id {
            return None;
        } else if how == Ending::Quit {
            chain.let_rest();
        } else if chain.should_run || chain.cut_short.is_some() {
            chain.cut_short = Some(CutShort { at: Time::now(), how, is_wanted: false });
        }
        chain.restart.keys = keys_since_last_hook(chain, seat);
        store.enter_phase(chain, if chain.cut_short.is_some() { Phase::Died } else { Phase::Closed });
        chain.revival_note = (context.config.revive && how == Ending::Crash && chain.cut_short.is_some()).then(|| {
            if seat.paused { "It is paused, and so not started again" } else { "It is being started again" }.into()
        });
        Interrupted::of(store, chain).zip(Some(chain.restart.is_background))
    });
    let Some((cut, is_background)) = noted.ok().flatten().flatten() else { return };
    let next = match context.config.revive && how == Ending::Crash && !seat.paused {
        _ if is_background => "Claude Code's background service starts it again".into(),
        true => revive(context, &id, &source).unwrap_or_else(|why| format!("{why}. `{}` tries again", cut.command)),
        false => format!("`{}` starts it again", cut.command),
    };
    let _ = store.change_chain(&id, |chain| {
        chain.revival_note.as_mut().filter(|_| !seat.paused).map(|note| note.clone_from(&next))
    });
    let detail = format!("session {} {}. {next}", cut.session_id, cut.what());
    context.announce(&Notice { seat: None, ..Notice::about(Topic::Crash, seat, detail) });
}

fn revive(context: &Context, id: &ChainId, source: &Source<'_>) -> Result<String, String> {
    let mut last = String::from("it has crashed each time");
    loop {
        let count = context.store.change_chain(id, |chain| chain.note_revival(Time::now()));
        let Some(count) = count.ok().flatten().filter(|count| *count <= MAX_REVIVALS) else {
            return Err(format!("It is not started again after {MAX_REVIVALS} tries in a row: {last}"));
        };
        std::thread::sleep(FIRST_PAUSE * (1 << count));
        match start::revive(context, id, source) {
            Action::Refused(why) => return Err(format!("It is not started again: {why}")),
            Action::Failed(why) => last = why,
            Action::Left(why) => return Ok(format!("It is not started: {why}")),
            Action::Started { attach: Some(command) } => {
                return Ok(format!("It has been started again. To see it: {command}"));
            }
            Action::Started { .. } | Action::Prompted => return Ok("It has been started again".into()),
        }
    }
}
