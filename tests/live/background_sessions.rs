//! Sessions that Claude Code's background service runs, and the forks that lead there.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::harness::agent::{Move, bash};
use crate::harness::{Live, Setup, TASK, wait_for};
use crate::native::plain;

#[test]
fn a_background_session_is_listed_and_reset() {
    let (api, sandbox, _folder) = plain("").prepare(|heard| heard.work(2));
    assert!(
        sandbox
            .command("claude")
            .args(["--bg", TASK, "--permission-mode", "manual"])
            .output()
            .unwrap()
            .status
            .success()
    );
    let status = wait_for("two resets", || {
        Some(sandbox.ctxswitch(&["status"])).filter(|status| status["requests"][1]["outcome"] == "resumed")
    });
    assert_eq!(status["requests"][1]["backend"], "native");
    let kinds = Vec::from_iter(status["sessions"].as_array().unwrap().iter().map(|session| &session["kind"]));
    assert_eq!((kinds, &status["unwatched"]), (vec![&json!("background")], &json!([])), "{status:#}");
    wait_for("the task", || {
        api.heard(|all| all.iter().any(|one| one.resets() == 2 && one.told.contains(TASK)).then_some(()))
    });
}

/// A session that has been reset once, and then stays small until the flag is set.
fn reset_once(works: bool) -> (Live, Arc<AtomicBool>, Value) {
    let moved = Arc::new(AtomicBool::new(false));
    let has_moved = moved.clone();
    let tokens = |heard: &crate::harness::agent::Conversation| match heard.resets() {
        1 => {
            if heard.told.contains("grown") {
                100_000
            } else {
                20_000
            }
        }
        _ => heard.tokens(),
    };
    let settings = json!({"permissions": {"allow": ["Bash"]}});
    let live = Setup { tokens, settings, ..plain("") }.start(move |heard| match heard.follow_ctxswitch() {
        Some(next) => next,
        None if heard.resets() != 1 => heard.work(2),
        None if has_moved.load(Ordering::SeqCst) || heard.told.contains("and mind the tests") => {
            bash("sleep 0.15; echo grown")
        }
        None if works => bash("sleep 0.3"),
        None => Move::Say("Resting.".into()),
    });
    live.submit(TASK);
    live.resumed(0);
    let before = live.session();
    (live, moved, before)
}

fn assert_chain_went_on(live: &Live, before: &Value, kind: &str) -> String {
    let handoff = live.handoff(&live.resumed(1));
    assert!(handoff.contains(TASK) && handoff.contains("this is reset 2;"), "{handoff}");
    let status = live.sandbox.ctxswitch(&["status"]);
    let [session] = &status["sessions"].as_array().unwrap()[..] else { panic!("{status:#}") };
    assert_eq!(
        (&session["chain_id"], &session["kind"], &status["unwatched"]),
        (&before["chain_id"], &json!(kind), &json!([]))
    );
    assert_eq!(session["name"], before["name"], "{:#?}", live.registry());
    let report = live.sandbox.ctxswitch(&["report"]);
    assert!(report["chains"].as_array().unwrap().len() == 1 && report["chains"][0]["resets"] == 2, "{report:#}");
    handoff
}

#[test]
fn the_chain_follows_the_left_arrow_and_the_abandoned_process_is_not_listed() {
    let (live, moved, before) = reset_once(true);
    live.terminal.type_text("\x1b[D");
    live.await_session("the fork", |session| session["kind"] == "background");
    moved.store(true, Ordering::SeqCst);
    assert_chain_went_on(&live, &before, "background");
}

#[test]
fn the_chain_follows_bg() {
    let (live, _, before) = reset_once(false);
    live.await_rest();
    live.submit("/bg and mind the tests");
    assert!(assert_chain_went_on(&live, &before, "background").contains("and mind the tests"));
}

#[test]
fn the_chain_follows_a_branch() {
    let (live, _, before) = reset_once(false);
    live.await_rest();
    live.submit("/branch");
    live.await_session("the branch", |session| session["session_id"] != before["session_id"]);
    live.submit("and mind the tests");
    assert!(assert_chain_went_on(&live, &before, "interactive").contains("and mind the tests"));
}

#[test]
fn a_cleared_session_that_is_resumed_in_the_same_process_is_reset_again() {
    let (live, _, before) = reset_once(false);
    live.await_rest();
    live.submit(&format!("/resume {}", before["chain_id"].as_str().unwrap()));
    live.await_session("the old session", |session| session["session_id"] == before["chain_id"]);
    live.submit("take the other road");
    let request = live.resumed(1);
    let handoff = live.handoff(&request);
    assert!(request["session_id"] == before["chain_id"] && handoff.contains(TASK), "{handoff}");
    assert!(handoff.contains("take the other road"), "{handoff}");
}

#[test]
fn a_copy_made_by_fork_session_has_the_users_words_and_only_its_own_cost() {
    const PER_REPLY: u64 = 20_005;
    for is_original_open in [true, false] {
        let live = Setup { tokens: |_| 20_000, ..plain("") }.start(|heard| heard.work_until(true));
        let report = || live.sandbox.ctxswitch(&["report"]);
        for prompt in [TASK, "Once more", "And again"] {
            live.submit(prompt);
            live.told(prompt);
            live.await_rest();
        }
        let original = live.session()["session_id"].take();
        live.terminal.run(&["new-window", "-d", "sleep 600"]);
        if !is_original_open {
            live.submit("/exit");
            wait_for("its end", || live.registry().is_empty().then_some(()));
        }
        let line = format!("claude --permission-mode manual --resume {original} --fork-session 'Take the other road'");
        live.terminal.run(&["new-window", "-t", ":9", "-c", live.sandbox.project().to_str().unwrap(), &line]);
        live.told("Take the other road");

        let await_one_reply = || {
            wait_for("the copy's own figures", || {
                let chains = report()["chains"].take();
                let (first, copy): (Vec<_>, Vec<_>) =
                    chains.as_array()?.iter().partition(|chain| chain["chain_id"] == original);
                let (first, copy) = (first.first()?, copy.first()?);
                let is_cheaper = copy["cost_usd"].as_f64()? * 2.0 < first["cost_usd"].as_f64()?;
                (copy["tokens"] == PER_REPLY && copy["task"] == TASK && is_cheaper).then_some(())
            })
        };
        await_one_reply();
        live.terminal.run(&["send-keys", "-t", ":9", "/exit", "Enter"]);
        wait_for("its end", || (live.registry().len() == usize::from(is_original_open)).then_some(()));
        await_one_reply();
    }
}
