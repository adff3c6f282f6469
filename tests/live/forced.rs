//! A reset for which the agent has written no checkpoint.

use serde_json::json;

use crate::harness::agent::{Conversation, Move, bash};
use crate::harness::{Live, Setup, TASK};

/// An agent that reads its handoff, and writes no checkpoint.
fn deaf(heard: &Conversation) -> Move {
    if heard.has_bootstrap() { heard.work(1) } else { bash("sleep 0.15") }
}

fn assert_forced(live: &Live, why: &str) {
    let request = live.resumed(0);
    let handoff = live.handoff(&request);
    assert!(request.to_string().contains("no checkpoint"), "{request:#}");
    assert!(handoff.contains(TASK) && handoff.contains(&format!("there was no checkpoint: {why}")), "{handoff}");
    live.see("All done.");
}

#[test]
fn an_agent_that_ignores_the_asks_is_flagged_and_reset_at_the_hard_limit() {
    for (version, backend) in [("2.1.358", "native"), ("2.1.278", "tmux")] {
        let live = Setup { version, ..Setup::new(backend, "[limit]\nhard = \"140k\"") }.start(deaf);
        live.submit(TASK);
        assert_forced(&live, "the context reached `limit.hard`");
        live.await_notice("ignores the asks");
    }
}

#[test]
fn a_context_that_is_full_is_reset() {
    for backend in ["native", "tmux"] {
        let settings = json!({"autoCompactEnabled": false, "permissions": {"allow": ["Bash(sleep *)"]}});
        let live = Setup { settings, ..Setup::new(backend, "") }.start(|heard| match heard.replies {
            2.. if heard.resets() == 0 => Move::Fail("prompt is too long: 210000 tokens > 200000 maximum"),
            _ => deaf(heard),
        });
        live.submit(TASK);
        assert_forced(&live, "the context was full");
    }
}

/// Ways in which the API refuses a conversation at every request.
fn refusals() -> [(&'static str, Move); 5] {
    [
        ("native", Move::Status(413, Vec::new())),
        ("tmux", Move::Fail("messages.1.content.0.image.source.base64: image exceeds 5 MB maximum: 6000000 bytes")),
        ("native", Move::Fail("messages.2: `tool_use` ids were found without `tool_result` blocks immediately after")),
        ("native", Move::BreakOff("model_context_window_exceeded")),
        ("native", Move::Fail("Die Eingabe übersteigt das Fenster")),
    ]
}

fn refused_from_the_third_reply(backend: &str, refusal: Move, resets: u32) -> Live {
    let settings = json!({"autoCompactEnabled": false, "permissions": {"allow": ["Bash(sleep *)"]}});
    let setup = Setup { settings, tokens: |_| 20_000, ..Setup::new(backend, "") };
    let live = setup.start(move |heard| match heard.replies {
        2.. if heard.resets() < resets => refusal.clone(),
        _ => heard.work(resets),
    });
    live.submit(TASK);
    live
}

#[test]
fn a_conversation_that_is_refused_at_every_request_is_reset() {
    for (backend, refusal) in refusals() {
        let live = refused_from_the_third_reply(backend, refusal, 1);
        assert_forced(&live, "the API refused the conversation");
        let fresh = live.told("this is reset 1;").told;
        assert!(fresh.contains("## Why the session was reset") && !fresh.contains("checkpointed"), "{fresh}");
        live.see("and there was no checkpoint");
    }
}

#[test]
fn a_fresh_session_that_is_refused_too_needs_the_user() {
    let live = refused_from_the_third_reply("native", Move::Status(413, Vec::new()), 9);
    live.resumed(0);
    live.await_notice("has stopped the session");
    live.await_session("the user to be needed", |session| session["run_state"] == "needs_user");
    assert_eq!(live.requests().len(), 1);
}

#[test]
fn a_safeguards_refusal_is_not_cleared_away() {
    let live = refused_from_the_third_reply("native", Move::BreakOff("refusal"), 1);
    live.await_notice("has stopped the session");
    live.await_session("the user to be needed", |session| session["run_state"] == "needs_user");
    assert!(live.requests().is_empty());
}
