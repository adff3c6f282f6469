//! API errors: what can pass is retried, and what cannot is left to the user.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use ctxswitch_rules::Time;
use serde_json::json;

use crate::harness::agent::{Conversation, Move, OVERLOADED, quota, rate_limited, usage_limit};
use crate::harness::{LOGIN, Setup, TASK, wait_for};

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
fn a_bad_key_gets_three_tries_and_the_user_gets_the_message() {
    let live = retrying("native").start(|_| Move::Status(401, Vec::new()));
    live.submit(TASK);
    live.await_notice("3 retries have not helped");
    live.await_session("the need of the user", |session| session["run_state"] == "needs_user");
    assert!(live.session()["attention"].to_string().contains("authentication_failed"));
}

#[test]
fn the_work_goes_on_after_the_output_limit_and_after_an_empty_reply() {
    for (ending, line) in [(Move::BreakOff("max_tokens"), RETRY), (Move::Say(String::new()), "reply was empty")] {
        let live = retrying("native")
            .start(move |heard| if heard.told.contains(line) { Move::Say("All done.".into()) } else { ending.clone() });
        live.submit(TASK);
        live.see("All done.");
    }
}

#[test]
fn replies_that_stay_empty_get_three_lines_and_then_need_the_user() {
    let live = retrying("native").start(|_| Move::Say(String::new()));
    live.submit(TASK);
    live.await_notice("replies were empty");
    assert_eq!(live.api.heard(|all| all.last().unwrap().told.matches("Your last reply was empty").count()), 3);
}

#[test]
fn the_screen_says_when_a_retry_comes_and_esc_calls_it_off() {
    let config = "backend = \"native\"\n[retry]\nfirst_wait = \"1h\"".into();
    let live = Setup { config, ..retrying("native") }.start(|_| OVERLOADED);
    live.submit(TASK);
    live.see("Esc or `ctxswitch pause` stops that");
    assert!(live.session()["goes_on_at"].is_string());
    live.terminal.type_text("\x1b");
    live.await_session("the stop", |session| session["phase"] == "stopped" && session["goes_on_at"].is_null());
    wait_for("the line to go", || (!live.terminal.screen().contains("stops that")).then_some(()));
}

/// A subscription whose limit lasts so long from the first request.
fn limited_for(seconds: i64) -> impl Fn(&Conversation) -> Move {
    let resets_at = OnceLock::new();
    move |_| {
        let at = *resets_at.get_or_init(|| Time::now().millis() / 1000 + seconds);
        if Time::now().millis() / 1000 < at { usage_limit(at) } else { Move::Say("All done.".into()) }
    }
}

#[test]
fn the_menu_of_a_usage_limit_is_cancelled_once_that_has_passed() {
    for backend in ["native", "tmux"] {
        let mut setup = Setup { before: LOGIN, ..retrying(backend) };
        setup.settings["autoContinueAtUsageLimit"] = false.into();
        let live = setup.start(limited_for(8));
        live.submit(TASK);
        live.see("What do you want to do?");
        let shown = live.session();
        assert_eq!((&shown["phase"], &shown["needs_user"]), (&json!("retrying"), &json!(false)), "{shown}");
        live.see("All done.");
        assert_eq!(live.api.heard(<[_]>::len), 2);
    }
}

#[test]
fn at_the_users_share_of_the_quota_the_work_waits_for_the_window_to_end() {
    let ends_at = OnceLock::new();
    let live = Setup { before: LOGIN, ..Setup::new("native", "[budget]\nquota = \"80%\"") }.start(move |heard| {
        let at = *ends_at.get_or_init(|| Time::now().millis() / 1000 + 8);
        let next = heard.work_until(heard.told.contains("quota is over"));
        Move::With(quota(0.83, at), next.into())
    });
    live.submit(TASK);
    live.see("keeping your quota");
    assert_eq!(live.session()["phase"], "waiting");
    live.see("All done.");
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
    let live = Setup { before: LOGIN, ..retrying("tmux") }.start(limited_for(600));
    live.submit(TASK);
    let is_after_limit = |at: &str| Time::parse(at).unwrap().since(Time::now()).as_secs() > 700;
    live.await_session("the wait", |session| session["goes_on_at"].as_str().is_some_and(is_after_limit));
    assert!(live.api.heard(|all| all.iter().all(|one| !one.told.contains(RETRY))));
    assert!(!live.terminal.screen().contains("[ctxswitch]"));
}
