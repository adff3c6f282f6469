//! The durable record of each chain.

use serde_json::{Value, json};

use crate::common::*;

/// Waits until the chain is so in the report.
fn await_chain(world: &World, id: &Value, ready: impl Fn(&Value) -> bool) -> Value {
    let is_it = |chain: &&Value| chain["chain_id"] == *id && ready(chain);
    wait_for("the chain", || world.cli(&["report", "--json"]).json()["chains"].as_array()?.iter().find(is_it).cloned())
}

#[test]
fn a_chain_keeps_its_cost_through_resets_and_the_users_own_clear_begins_another() {
    let world = World::new("", "");
    let mut session = world.working();
    for (index, cost) in [1.5, 0.25].into_iter().enumerate() {
        let input = json!({"session_id": session.id().unwrap(), "cost": {"total_cost_usd": cost}});
        session.shell("ctxswitch statusline", &input.to_string()).unwrap();
        session.again();
        world.resumed(index);
    }
    let requests = world.requests();
    let id = &requests[0]["session_id"];
    await_chain(&world, id, |chain| chain["resets"] == 2 && chain["cost_usd"] == 1.75);
    assert_eq!(
        [&world.session()["chain_id"], &world.cli(&["history", "--json"]).json()["chains"][0]["chain_id"]],
        [id, id]
    );

    session.prompt("go on").unwrap();

    session.stop().unwrap();
    session.fire("SessionStart", json!({"source": "clear", "session_id": "mine"})).unwrap();
    let now = world.session();
    assert_eq!(json!([now["chain_id"], now["resets"], now["cost_usd"]]), json!(["mine", 0, null]));
}

#[test]
fn a_reset_adds_at_most_five_files_and_no_more_bytes_than_the_first_ones_did() {
    let world = World::new("", "[budget]\nno_progress = \"off\"");
    let (mut session, mut sizes) = (world.working(), Vec::new());
    for index in 0..12 {
        session.prompt(&format!("{index:02} {}", "word ".repeat(1500))).unwrap();
        session.work_at(20_000);
        session.work_at(300_000);
        session.finish(json!({"decisions": [format!("decision {index:02} {}", "why ".repeat(60))]}));
        wait_for("the reset", || (world.session()["resets"] == index + 1).then_some(()));
        world.await_session(|session| session["reset_state"] == "watching" && session["run_state"] == "idle");
        let is_lasting = |file: &std::path::PathBuf| !file.starts_with(world.rig.state().join("run"));
        sizes.push((files_under(&world.rig.state()).into_iter().filter(is_lasting).count(), world.logs().len()));
    }
    let added = |index: usize| (sizes[index].0 - sizes[index - 1].0, sizes[index].1 - sizes[index - 1].1);
    assert!((2..12).all(|index| added(index).0 <= 5 && added(index).1 < 2 * added(2).1), "{sizes:?}");
}

#[test]
fn a_chain_outlives_its_requests_while_it_is_live_and_expires_after_that() {
    let world = World::new("", "[keep]\nrecords = \"1h\"");
    let mut session = world.scheduled();
    let id = world.resumed(0)["session_id"].take();
    for index in [1, 1] {
        session.again();
        world.resumed(index);
        world.gc_years_later().ok();
    }
    assert_eq!(world.session()["chain_id"], id);
    assert_eq!(world.session()["resets"], 3);
    drop(session);
    let is_empty = || std::fs::read_dir(world.rig.state().join("chains")).unwrap().next().is_none();
    wait_for("it to expire", || (world.gc_years_later().code == 0 && is_empty()).then_some(()));
}

#[test]
fn a_chain_that_died_is_kept_with_its_words_until_it_is_dealt_with() {
    let world = World::new("", "[keep]\nrecords = \"1h\"");
    let mut session = world.scheduled();
    world.resumed(0);
    session.prompt("and then the lexer").unwrap();
    drop(session);
    wait_for("the crash", || world.status()["interrupted"].get(0).cloned());
    world.gc_years_later().ok();
    assert!(world.status()["interrupted"].get(0).is_some());
    for words in [PROMPT, "and then the lexer"] {
        assert!(!files_holding(&world.rig.state(), words).is_empty(), "{words}");
    }
    world.cli(&["resume", "--all", "--dismiss"]).ok();
    world.gc_years_later().ok();
    assert_eq!(files_holding(&world.rig.state(), "and then the lexer"), Vec::<std::path::PathBuf>::new());
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn a_chain_whose_request_was_cut_off_by_a_power_cut_expires_once_it_is_dismissed() {
    let world = World::new("draft = 'wait'", "[keep]\nrecords = \"1h\"");
    let mut session = world.scheduled();
    world.await_request(0, |request| request["reason_code"] == "draft");
    let ours = format!("$(pgrep -f '^[^ ]*ctxswitch (supervise|watchdog) {}-')", session.pid());
    session.sh(&format!("all={ours}; kill -STOP $all; kill -9 $all")).ok();
    drop(session);
    wait_for("the crash", || world.status()["interrupted"].get(0).cloned());
    world.cli(&["resume", "--all", "--dismiss"]).ok();
    world.gc_years_later().ok();
    assert_eq!(files_holding(&world.rig.state(), PROMPT), Vec::<std::path::PathBuf>::new());
}

#[test]
fn a_checkpoint_that_led_to_no_request_expires() {
    let world = World::new("", "[keep]\nrecords = \"1h\"");
    let mut session = world.asked();
    session.checkpoint(&checkpoint(json!({"status": "done", "task": "the put-off task"}))).unwrap();
    session.stop().unwrap();
    let said = world.rig.state().join("chains");
    assert!(!files_holding(&said, "the put-off task").is_empty());
    world.await_session(|session| session["phase"] == "finished");
    drop(session);
    wait_for("it to expire", || (world.gc_years_later().code == 0 && files_under(&said).is_empty()).then_some(()));
}

#[test]
fn what_a_fork_has_copied_is_counted_once() {
    let world = World::new("", "");
    let reply = |id: &str| json!({"type": "assistant", "message": {"id": id, "usage": {"input_tokens": 1000, "output_tokens": 100}}});
    let cost = |session: &mut ctxswitch_mock::Session, usd: f64| {
        let input = json!({"session_id": session.id().unwrap(), "cost": {"total_cost_usd": usd}});
        session.shell("ctxswitch statusline", &input.to_string()).unwrap();
    };
    let mut session = world.working();
    let first = json!(session.id().unwrap());
    world.transcribe(&session, ["a", "b", "a"].map(reply));
    cost(&mut session, 2.0);
    session.stop().unwrap();
    await_chain(&world, &first, |chain| chain["cost_usd"] == 2.0);
    session.fire("SessionStart", json!({"source": "fork", "session_id": "branch"})).unwrap();
    world.transcribe(&session, ["a", "b", "c"].map(reply));
    cost(&mut session, 2.5);
    session.stop().unwrap();
    // The session began with a reply of 20,000 tokens.
    let report = world.cli(&["report", "--json"]).ok().json();
    assert_eq!((&report["cost_usd"], &report["chains"][0]["tokens"]), (&json!(2.5), &json!(23_300)), "{report:#}");

    await_chain(&world, &first, |chain| chain["cost_usd"] == 2.5);
    session.fire("SessionStart", json!({"source": "resume", "session_id": first})).unwrap();
    cost(&mut session, 10.0);
    session.stop().unwrap();
    await_chain(&world, &first, |chain| chain["cost_usd"] == 10.5);
}
