//! A reset for which the agent has written no checkpoint.

use serde_json::json;

use crate::harness::agent::{Conversation, Move, bash};
use crate::harness::{Live, Setup, TASK};

/// An agent that reads its handoff, and writes no checkpoint.
fn deaf(heard: &Conversation) -> Move {
    if heard.told.contains("] Read all of ") { heard.work(1) } else { bash("sleep 0.15") }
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
