//! API errors: what can pass is retried, and what cannot is left to the user.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use ctxswitch_rules::Time;
use serde_json::json;

use crate::harness::agent::{Conversation, Move, OVERLOADED, rate_limited};
use crate::harness::{Setup, TASK};

pub const RETRY: &str = "An API error ended your last turn";

/// Claude Code's own retries are off, so an error ends the turn at once.
pub fn retrying(backend: &str) -> Setup {
    let settings = json!({"env": {"CLAUDE_CODE_MAX_RETRIES": "0"}});
    Setup { settings, ..Setup::new(backend, "[retry]\nfirst_wait = \"1s\"\n[reset]\nack_deadline = 2") }
}

/// An agent that works through one reset, with an API that fails so many `times` once `when` holds.
pub fn failing(times: u32, when: fn(&Conversation) -> bool, error: Move) -> impl Fn(&Conversation) -> Move {
    let failed = AtomicU32::new(0);
    move |heard| {
        let is_down = when(heard) && failed.fetch_add(1, Ordering::SeqCst) < times;
        if is_down { error.clone() } else { heard.work(1) }
    }
}

#[test]
fn an_error_that_passes_is_retried_at_each_point_of_a_reset() {
    type When = fn(&Conversation) -> bool;
    let cases: [(&str, When, Move); 4] = [
        ("tmux", |heard| heard.replies == 1, rate_limited()),
        ("native", |heard| heard.inbox().is_some(), Move::Status(500, Vec::new())),
        ("native", Conversation::has_just_checkpointed, rate_limited()),
        ("tmux", |heard| heard.has_bootstrap(), rate_limited()),
    ];
    for (backend, when, error) in cases {
        let live = retrying(backend).ending_with_stop().start(failing(2, when, error));
        live.submit(TASK);
        live.told(RETRY);
        let handoff = live.handoff(&live.resumed(0));
        assert!(handoff.contains(TASK) && !handoff.contains(RETRY), "{handoff}");
        live.see("All done.");
        live.await_rest();
        assert!(live.session()["attention"].is_null(), "{}", live.session());
    }
}

#[test]
fn a_bad_key_is_not_retried_and_the_user_gets_the_message() {
    let live = retrying("native").start(|_| Move::Status(401, Vec::new()));
    live.submit(TASK);
    live.await_notice("authentication_failed");
    live.await_session("the need of the user", |session| session["run_state"] == "needs_user");
    assert!(live.api.heard(|all| all.iter().all(|one| !one.told.contains(RETRY))));
}

#[test]
fn retries_end_at_give_up() {
    let config = "backend = \"native\"\n[retry]\nfirst_wait = \"1s\"\ngive_up = \"2s\"".into();
    let live = Setup { config, ..retrying("native") }.start(|_| OVERLOADED);
    live.submit(TASK);
    live.await_notice("retries have not helped");
    live.await_session("the need of the user", |session| session["run_state"] == "needs_user");
}

#[test]
fn a_usage_limit_that_claude_code_waits_for_gets_no_line() {
    let login = r#"unset ANTHROPIC_API_KEY; echo '{"claudeAiOauth": {"accessToken": "sk-ant-oat01-made-up",
        "refreshToken": "made-up", "expiresAt": 4000000000000, "scopes": ["user:inference", "user:profile"],
        "subscriptionType": "max"}}' > ~/.claude/.credentials.json"#;
    let resets_at = OnceLock::new();
    let live = Setup { before: login, ..retrying("tmux") }.start(move |_| {
        let at = resets_at.get_or_init(|| Time::now().millis() / 1000 + 600).to_string();
        let headers = [
            ("anthropic-ratelimit-unified-status", "rejected".into()),
            ("anthropic-ratelimit-unified-representative-claim", "five_hour".into()),
            ("anthropic-ratelimit-unified-reset", at),
        ];
        Move::Status(429, headers.into())
    });
    live.submit(TASK);
    live.await_session("the wait", |session| session["attention"].to_string().contains("continues by itself"));
    assert!(live.api.heard(|all| all.iter().all(|one| !one.told.contains(RETRY))));
    assert!(!live.terminal.screen().contains("[ctxswitch]"));
}
