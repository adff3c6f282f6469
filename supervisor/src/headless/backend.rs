//! Answering the supervisor, as the mod would.

use ctxswitch_claude::commands;
use ctxswitch_claude::stream::{ContextUsage, CostUsage, Question};
use ctxswitch_core::place::Place;
use ctxswitch_core::{Activity, SessionId, Token};
use ctxswitch_native::wire::{Reply, Request, State, Usage};

use super::link::{Conversation, Link};
use super::output::progress;

fn token(conversation: &Conversation) -> Token {
    Token(format!("run:{}", conversation.prompts))
}

pub(super) fn answer(link: &Link, place: &Place, request: Request) -> Reply {
    let refused = |why: &str| Reply::Refused(why.into());
    match request {
        Request::Probe => {
            state(&link.conversation()).map_or_else(|| refused("the session has not begun"), Reply::State)
        }
        Request::Clear { session, token, .. } => match commands::clear_command(&place.project, &place.claude_dir) {
            Some(command) => send(link, &session, Some(&token), command.as_str(), true),
            None => refused("custom commands replace /clear, /new and /reset"),
        },
        Request::Submit { session, token, text, .. } => send(link, &session, Some(&token), &text, false),
        Request::Goal { session, text } => send(link, &session, None, &format!("/goal {text}"), false),
        Request::Notify { text } => {
            progress(&text);
            Reply::Done {}
        }
        Request::Usage { with_cost } => {
            let cost = with_cost.then(|| link.ask::<CostUsage>(&Question::Cost)).flatten();
            link.ask(&Question::Context).map_or_else(|| refused("Claude Code does not say"), |said| usage(said, cost))
        }
        Request::Access { .. } => refused("Claude Code does not say"),
    }
}

fn usage(said: ContextUsage, cost: Option<CostUsage>) -> Reply {
    let tokens = said.api_usage.and_then(|usage| usage.context());
    Reply::Usage(Usage {
        tokens,
        window: None,
        cost_usd: cost.map(|cost| cost.usd()),
        compacts_at: said.auto_compact_threshold,
    })
}

fn state(conversation: &Conversation) -> Option<State> {
    Some(State {
        session: conversation.session.clone()?,
        status: if conversation.in_turn { Activity::Busy } else { Activity::Idle },
        in_turn: conversation.in_turn,
        token: token(conversation),
        draft: false,
        interrupted: false,
        draft_mark: None,
        draft_age_ms: None,
        clock_ms: None,
    })
}

fn send(link: &Link, session: &SessionId, expected: Option<&Token>, text: &str, is_clear: bool) -> Reply {
    let is_spent = link.is_spent();
    let conversation = &mut *link.conversation();
    let objection = match () {
        () if is_spent => "the run has used up its turns or its budget",
        () if conversation.session.as_ref() != Some(session) => "the session has changed",
        () if expected.is_some_and(|expected| *expected != token(conversation)) => "there was new input",
        () if conversation.in_turn => "a turn is running",
        () if !link.say(conversation, text) => "the run is ending",
        () => {
            conversation.is_clearing = is_clear;
            return Reply::Done {};
        }
    };
    Reply::Refused(objection.into())
}
