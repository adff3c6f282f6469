//! Filling in the texts for the model.

use ctxswitch_claude::transcript::TranscriptInputs;
use ctxswitch_rules::drive::HandoffPart;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::handoff::MessageKind;
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::texts;
use ctxswitch_rules::watcher::Message;
use ctxswitch_store::{Logs, RequestFiles};
use ctxswitch_sys::file;

use super::reading;
use crate::context::Context;
use crate::handoff::messages::{self, Source};
use crate::project::tasks;
use crate::shift;

/// In bytes, which are never fewer than characters. It leaves some of Claude Code's cap to the user's handlers.
const ROOM_FOR_WORDS: usize = 8500;

/// Without a record of the seat, the agent can only be told to carry on.
pub(super) fn text_of(context: &Context, seat: Option<&Seat>, message: &Message) -> Result<Option<String>> {
    let Some(seat) = seat else {
        return Ok(if let Message::CarryOn(why) = message { Some(texts::carry_on(why)) } else { None });
    };
    let (store, session) = (&context.store, &seat.session);
    let (inbox, closing) =
        (&store.inbox(&session.id), if seat.place.is_headless_run() { texts::ONLY_LAST_REPLY } else { "" });
    Ok(Some(match message {
        Message::Ask { because, carried_workers } => {
            let (tokens, limit) = (session.reading.map(|reading| reading.tokens), seat.limit(context.config.limit.at));
            let has_lessons =
                store.chain(&session.chain).is_ok_and(|chain| !chain.learnt_in(&session.id).lessons.is_empty());
            let keeps_prompts = context.config.keep_prompts;
            texts::Ask { because: *because, tokens, limit, inbox, carried_workers, keeps_prompts, has_lessons }
                .to_string()
                + closing
        }
        Message::StartNothing => texts::START_NOTHING.into(),
        Message::Reminder => texts::reminder(inbox) + closing,
        Message::Rejection(faults) => texts::rejection(faults, inbox) + closing,
        Message::CarryOn(why) => texts::carry_on(why),
        Message::ReadHandoff => {
            let unread = session
                .successor
                .as_ref()
                .and_then(|it| Some((reading::unread(store, it)?, store.folder(&it.request))));
            return Ok(unread.map(|(part, folder)| match part {
                HandoffPart::Handoff => texts::read_handoff(&folder.handoff()),
                HandoffPart::TypedWords => texts::read_typed_words(&folder.typed_words()),
            }));
        }
        Message::NextTask => tasks::message(context, seat),
        Message::WorkerBrief => return Ok(shift::brief(store, seat)),
        Message::Rework => return Ok(shift::rework(store, seat)),
        Message::Brake => texts::brake(inbox),
        Message::StayStopped => texts::BRAKED.into(),
        Message::Announcement(id) => {
            let is_preloaded = session.successor_of(id).is_some_and(|successor| successor.is_preloaded);
            texts::announcement(id, &store.handoff_path(id), is_preloaded)
        }
        Message::Pointer(id) => texts::pointer(id, &store.handoff_path(id)),
        Message::AckRefused(why) => texts::ack_refused(why),
        Message::HandoffOutdated => texts::HANDOFF_OUTDATED.into(),
        Message::AfterCompaction => return users_words(context, seat, texts::AFTER_COMPACTION, false),
        Message::AfterPlan => return users_words(context, seat, texts::AFTER_PLAN, true),
        Message::LostWithProcess(ended_commands) => texts::lost_with_process(*ended_commands),
        Message::Letter { text, is_mid_turn } if text.len() <= ROOM_FOR_WORDS => {
            texts::user::letter(text, *is_mid_turn)
        }
        Message::Letter { text, is_mid_turn } => {
            let whole = store.readable(&session.id, Sha256::of(text).short());
            file::write_atomic(&whole, text.as_bytes())
                .map_or_else(|_| texts::user::letter(text, *is_mid_turn), |()| texts::user::long_letter(&whole))
        }
        Message::QuestionsKept(questions) => texts::questions_kept(questions),
        Message::TasksLost(names) => texts::tasks_lost(names),
    }))
}

/// When Claude Code has dropped the context by itself, the user's own words go back in front of the model.
fn users_words(
    context: &Context,
    Seat { session, .. }: &Seat,
    opening: &str,
    has_plan: bool,
) -> Result<Option<String>> {
    if !context.config.keep_prompts {
        return Ok(None);
    }
    let (chain, parent) = (context.store.chain(&session.chain)?, session.parent());
    let mut inputs = TranscriptInputs::new(session.transcript.clone().unwrap_or_default());
    inputs.refresh();
    let source = Source {
        chain: &chain,
        session: &session.id,
        parent,
        number: session.resets() + 1,
        inputs: &inputs,
        images: None,
    };
    let mut words = messages::gather(&context.store, chain.memory_at(parent).words, source)?;
    if let Some(plan) = words.words.iter().rposition(|word| has_plan && word.kind == MessageKind::Plan) {
        words.words.remove(plan);
    }
    let rest = context.store.readable(&session.id, "words");
    let fitted = words.render_within(ROOM_FOR_WORDS, &rest.to_string_lossy(), &rest.to_string_lossy());
    if fitted.lacks_typed || fitted.lacks_pasted {
        file::write_atomic(&rest, words.render_all().as_bytes())?;
    }
    Ok((!fitted.text.is_empty()).then(|| format!("{opening}{}", fitted.text)))
}
