//! Answering the supervisor, as the mod would.

use ctxswitch_claude::commands;
use ctxswitch_claude::stream::{ContextUsage, CostUsage, MessageId, Question};
use ctxswitch_native::wire::{Order, RateLimit, Reply, State, Usage};
use ctxswitch_rules::budget::QuotaWindow;
use ctxswitch_rules::place::Place;
use ctxswitch_rules::reset::CALL_BUDGET;
use ctxswitch_rules::{Activity, SessionId, Token};
use ctxswitch_sys::clock;

use super::link::{Conversation, Link};
use super::output::progress;

fn token(conversation: &Conversation) -> Token {
    Token(format!("run:{}", conversation.prompts))
}

pub(super) fn answer(link: &Link, place: &Place, request: Order) -> Reply {
    let refused = |why: &str| Reply::Refused(why.into());
    match request {
        Order::Probe => state(&link.conversation()).map_or_else(|| refused("the session has not begun"), Reply::State),
        Order::Clear { session, token, .. } => match commands::clear_command(&place.project, &place.claude_dir) {
            Some(command) => clear(link, &session, &token, command.as_str()),
            None => refused("custom commands replace /clear, /new and /reset"),
        },
        Order::Submit { session, token, text, .. } => send(link, &session, Some(&token), &text, false),
        Order::Goal { session, text } => send(link, &session, None, &format!("/goal {text}"), false),
        Order::Notify { text } => {
            progress(&text);
            Reply::Done {}
        }
        Order::Usage { with_cost } => {
            let cost = with_cost.then(|| link.ask::<CostUsage>(&Question::Cost)).flatten();
            link.ask(&Question::Context)
                .map_or_else(|| refused("Claude Code does not say"), |said| usage(link, said, cost))
        }
        Order::Status { .. }
        | Order::Expand { .. }
        | Order::WaitingCall { .. }
        | Order::Settle { .. }
        | Order::CloseLimitMenu => refused("there is no screen"),
        Order::Access { .. } => refused("Claude Code does not say"),
    }
}

fn usage(link: &Link, said: ContextUsage, cost: Option<CostUsage>) -> Reply {
    let tokens = said.api_usage.and_then(|usage| usage.context());
    let limit = |it: &QuotaWindow| RateLimit { percent_used: Some(it.used), resets_at: Some(it.ends_at.to_string()) };
    Reply::Usage(Usage {
        tokens,
        window: None,
        cost_usd: cost.map(|cost| cost.usd()),
        compacts_at: said.auto_compact_threshold,
        rate_limits: link.conversation().quota.iter().map(limit).collect(),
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
        takes_note: false,
    })
}

/// Answers once the clear has begun, or has been taken back because a turn came first.
fn clear(link: &Link, session: &SessionId, expected: &Token, command: &str) -> Reply {
    let reply = send(link, session, Some(expected), command, true);
    let was_taken_back = || {
        let conversation = link.conversation();
        let is_same = conversation.session.as_ref() == Some(session);
        conversation.pending_clear.is_none().then_some(is_same && !conversation.is_clearing)
    };
    match reply {
        Reply::Done {} if clock::poll(CALL_BUDGET / 2, was_taken_back) == Some(true) => {
            Reply::Refused("there was new input".into())
        }
        reply => reply,
    }
}

fn send(link: &Link, session: &SessionId, expected: Option<&Token>, text: &str, is_clear: bool) -> Reply {
    let is_spent = link.is_spent();
    let conversation = &mut *link.conversation();
    let objection = match () {
        () if is_spent => "the run has used up its turns or its budget",
        () if conversation.session.as_ref() != Some(session) => "the session has changed",
        () if expected.is_some_and(|expected| *expected != token(conversation)) => "there was new input",
        () if conversation.in_turn => "a turn is running",
        () => {
            conversation.pending_clear = is_clear.then(|| MessageId(uuid::Uuid::new_v4().to_string()));
            if link.say(conversation, text) {
                conversation.is_clearing = is_clear;
                return Reply::Done {};
            }
            "the run is ending"
        }
    };
    Reply::Refused(objection.into())
}
