//! What is said of a chain's cost and tokens, against what the API saw.

use serde_json::Value;

use crate::harness::agent::Move;
use crate::harness::{Setup, TASK, wait_for};

#[test]
fn the_cost_covers_the_chain_and_a_replay_at_its_limit_is_within_5_percent_of_the_api() {
    let live = Setup::new("native", "").start(|heard| heard.work(3));
    live.submit(TASK);
    live.resumed(2);
    live.await_session("the end", |session| session["phase"] == "replied");
    let seen = live.api.heard(|all| all.iter().map(|heard| heard.tokens()).sum::<u64>()) as f64;
    let is_near = |tokens: &Value| tokens.as_f64().is_some_and(|tokens| (tokens / seen - 1.0).abs() < 0.05);
    let chain = wait_for("the report's tokens", || {
        let chain = live.sandbox.ctxswitch(&["report"])["chains"][0].clone();
        (chain["tokens"].as_f64() >= Some(seen)).then_some(chain)
    });
    // No model reads its cache for less than 10 cents a million tokens.
    assert!(chain["cost_usd"].as_f64() > Some(seen * 1e-7) && chain["cost_is_partial"] == false, "{chain:#}");
    assert_eq!(chain["last_words"], "All done.");

    let tuned = live.sandbox.ctxswitch(&["tune"]);
    let replay = tuned["replays"].as_array().unwrap().iter().find(|bill| bill["limit"] == tuned["current_limit"]);
    assert!(is_near(&replay.unwrap()["input_tokens"]), "the API saw {seen}: {tuned:#}");
    assert_eq!(tuned["overhead"]["measured_resets"], 3);
}

#[test]
fn with_no_desktop_a_question_rings_the_sessions_terminal() {
    let setup = Setup::new("native", "");
    let live = setup.start(|_| Move::Say("Postgres or SQLite?".into()));
    live.terminal.run(&["set-hook", "-g", "alert-bell", "set -g @rang yes"]);
    live.submit(TASK);
    live.await_session("the question", |session| session["question"] == "Postgres or SQLite?");
    wait_for("the bell", || live.terminal.run(&["show", "-gqv", "@rang"]).contains("yes").then_some(()));
}
