//! The durable record of each chain.

use serde_json::{Value, json};

use crate::common::*;

fn await_chain(world: &World, id: &Value, ready: impl Fn(&Value) -> bool) -> Value {
    let path = world.rig.state().join(format!("chains/{}.json", id.as_str().unwrap()));
    wait_for("the chain's record", || serde_json::from_slice(&std::fs::read(&path).ok()?).ok().filter(&ready))
}

fn column(chain: &Value, key: &str) -> Value {
    chain["sessions"].as_array().unwrap().iter().map(|session| session[key].clone()).collect()
}

#[test]
fn a_chain_records_its_sessions_its_cost_and_whether_it_should_be_running() {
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
    let chain = await_chain(&world, id, |chain| chain["spent"]["resets"] == 2 && chain["should_run"] == false);
    assert_eq!(column(&chain, "id"), json!([id, requests[1]["session_id"], session.id().unwrap()]));
    assert_eq!(column(&chain, "created_by"), json!([null, requests[0]["request_id"], requests[1]["request_id"]]));
    assert_has(column(&chain, "transcript"), &format!("{}.jsonl", session.id().unwrap()));
    assert_eq!((&chain["spent"]["usd"], &chain["project"]), (&json!(1.75), &json!(world.rig.project())));
    assert!(chain["boot_id"].is_string() && chain["progress"]["worked_at"].is_number(), "{chain:#}");
    assert_eq!(
        [&world.session()["chain_id"], &world.cli(&["history", "--json"]).json()["chains"][0]["chain_id"]],
        [id, id]
    );

    session.prompt("go on").unwrap();
    await_chain(&world, id, |chain| chain["should_run"] == true);
    session.stop().unwrap();
    session.fire("SessionStart", json!({"source": "clear", "session_id": "mine"})).unwrap();
    assert_eq!(column(&await_chain(&world, &json!("mine"), |_| true), "id"), json!(["mine"]));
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
    await_chain(&world, &id, |chain| chain["spent"]["resets"] == 3);
    drop(session);
    let is_empty = || std::fs::read_dir(world.rig.state().join("chains")).unwrap().next().is_none();
    wait_for("it to expire", || (world.gc_years_later().code == 0 && is_empty()).then_some(()));
}

#[test]
fn a_chain_that_died_is_kept_with_its_words_until_it_is_dealt_with() {
    let world = World::new("", "[keep]\nrecords = \"1h\"");
    let mut session = world.scheduled();
    let request = world.resumed(0);
    session.prompt("and then the lexer").unwrap();
    await_chain(&world, &request["session_id"], |chain| chain["should_run"] == true);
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
fn a_checkpoint_that_led_to_no_request_expires() {
    let world = World::new("", "[keep]\nrecords = \"1h\"");
    let mut session = world.asked();
    session.checkpoint(&checkpoint(json!({"status": "done", "task": "the put-off task"}))).unwrap();
    session.stop().unwrap();
    let said = world.rig.state().join("said");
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
    await_chain(&world, &first, |chain| chain["spent"]["usd"] == 2.0);
    session.fire("SessionStart", json!({"source": "fork", "session_id": "branch"})).unwrap();
    world.transcribe(&session, ["a", "b", "c"].map(reply));
    cost(&mut session, 2.5);
    session.stop().unwrap();
    // The session began with a reply of 20,000 tokens.
    let report = world.cli(&["report", "--json"]).ok().json();
    assert_eq!((&report["cost_usd"], &report["chains"][0]["tokens"]), (&json!(2.5), &json!(23_300)), "{report:#}");

    await_chain(&world, &first, |chain| chain["spent"]["usd"] == 2.5);
    session.fire("SessionStart", json!({"source": "resume", "session_id": first})).unwrap();
    cost(&mut session, 10.0);
    session.stop().unwrap();
    await_chain(&world, &first, |chain| chain["spent"]["usd"] == 10.5);
}
