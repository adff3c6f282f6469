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
