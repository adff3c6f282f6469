//! The mock on the native route, with the real bridge, and the mock at its harshest.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use ctxswitch_core::Time;
use ctxswitch_mock::{Rig, Screen, Sent, Session};
use ctxswitch_sys::os;
use serde_json::{Value, json};

use crate::common::*;

const HARSH: &str = "transcript_lag_ms = 120\nregistry = 'flickering'";
const BUDGET: Duration = Duration::from_secs(5);

fn native(scenario: &str) -> World {
    World::new(&format!("route = 'native'\n{scenario}"), "")
}

/// The clears, lines and goals that have reached the session.
fn input_to(session: &Session) -> Vec<Sent> {
    session.sent().unwrap().into_iter().filter(|sent| !matches!(sent, Sent::Notice(_))).collect()
}

fn bootstrap(request: &Value) -> Sent {
    let (id, handoff) = (str_of(request, "request_id"), file_of(request, "handoff.md"));
    Sent::Submitted(format!("[ctxswitch {id}] Read all of {} and continue the task.", handoff.display()))
}

/// A client of a session's bridge, which can put any request to the mod.
struct Client(PathBuf);

impl Client {
    fn of(world: &World, session: &Session) -> Self {
        let seat = os::seat_of(session.pid()).unwrap();
        let store = ctxswitch_store::Store::locate(Some(world.rig.state())).resolved();
        Self(store.socket_dir().join(format!("{seat}.sock")))
    }

    /// Null if no reply comes.
    fn ask(&self, request: Value) -> Value {
        let call = json!({"version": 1, "expires": Time::now() + BUDGET, "request": request}).to_string();
        os::exchange(&self.0, &call, BUDGET)
            .ok()
            .and_then(|line| serde_json::from_slice(&line).ok())
            .unwrap_or_default()
    }

    fn state(&self) -> Value {
        wait_for("the mod's state", || self.ask(json!({"op": "probe"})).get("state").cloned())
    }

    fn await_status(&self, status: &str) {
        wait_for(status, || (self.state()["status"] == status).then_some(()));
    }

    /// Sends `fields` on the terms of a fresh probe, and returns "done" or the refusal.
    fn send(&self, op: &str, fields: Value) -> String {
        let state = self.state();
        let mut request = json!({"op": op, "session": state["session"], "token": state["token"], "text": "go on"});
        request.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let reply = self.ask(request);
        if reply == json!({"done": {}}) { "done".into() } else { reply["refused"].as_str().expect("a refusal").into() }
    }
}

/// A session that has answered one prompt, and a client of its bridge.
fn idle(world: &World) -> (Session, Client) {
    let mut session = world.working();
    let client = Client::of(world, &session);
    session.stop().unwrap();
    (session, client)
}

#[test]
fn a_chain_of_resets_goes_through_the_bridge_and_types_nothing() {
    let world = native("");
    let mut session = world.scheduled();
    let first = world.resumed(0);
    session.again();
    let second = world.resumed(1);
    assert_eq!((str_of(&first, "backend"), str_of(&second, "backend")), ("native", "native"));
    assert_eq!(input_to(&session), [Sent::Cleared, bootstrap(&first), Sent::Cleared, bootstrap(&second)]);
    assert_eq!(second["new_session_id"], session.id().unwrap().as_str());
    assert_eq!(read(file_of(&second, "handoff.md")).matches(PROMPT).count(), 1);
}

#[test]
fn a_goal_is_set_again_in_the_new_session() {
    let world = native("");
    let mut session = world.working();
    session.prompt("/goal tests pass").unwrap();
    let status = json!({"type": "goal_status", "met": false, "condition": "tests pass"});
    let (path, row) = (transcript(&world, &session), json!({"type": "attachment", "attachment": status}));
    write(&path, format!("{}{row}\n", read(&path)));
    session.again();
    let request = world.resumed(0);
    let input = wait_for("the goal", || Some(input_to(&session)).filter(|input| input.len() > 2));
    assert_eq!(input, [Sent::Cleared, bootstrap(&request), Sent::Goal("tests pass".into())]);
}

#[test]
fn a_reset_outlasts_a_refused_clear_a_late_one_and_a_draft_before_the_bootstrap() {
    let world = native(
        "fault = [{on = 'clear', nth = 1, do = 'refuse'}, {on = 'clear', do = 'late', ms = 200}, \
         {on = 'submit', nth = 1, do = 'draft'}]",
    );
    let session = world.scheduled();
    let request = world.resumed(0);
    assert_eq!(input_to(&session), [Sent::Cleared, bootstrap(&request)]);
    assert_eq!(Client::of(&world, &session).state()["draft"], true);
}

#[test]
fn a_clear_whose_reply_is_lost_is_not_sent_again() {
    let world = native("fault = [{on = 'clear', do = 'lose_reply'}]");
    let session = world.scheduled();
    let request = world.resumed(0);
    assert_eq!(input_to(&session), [Sent::Cleared, bootstrap(&request)]);
}

#[test]
fn the_mod_refuses_once_anything_has_moved() {
    let world = native("");
    let (mut session, client) = idle(&world);
    let stale = client.state()["token"].take();
    session.prompt("more").unwrap();
    assert_eq!(client.send("clear", json!({})), "a turn is running");
    session.stop().unwrap();
    assert_eq!(client.send("clear", json!({"token": stale})), "there was new input");
    assert_eq!(client.send("clear", json!({"session": "another"})), "the session has changed");
    assert_eq!(client.send("goal", json!({"session": "another"})), "the session has changed");
    session.show(Screen::Dialog, "").unwrap();
    assert_eq!(client.send("submit", json!({})), "a dialog is open");
    assert_eq!(client.send("notify", json!({"text": "look"})), "done");
    assert_eq!(session.sent().unwrap(), [Sent::Notice("look".into())]);
}

#[test]
fn after_esc_the_mod_refuses_until_the_user_speaks() {
    let world = native("");
    let mut session = world.working();
    let client = Client::of(&world, &session);
    session.fire("Interrupt", json!({"reason": "stop"})).unwrap();
    assert_eq!((&client.state()["interrupted"], &client.state()["status"]), (&json!(true), &json!("idle")));
    session.prompt("<task-notification>done</task-notification>").unwrap();
    session.stop().unwrap();
    assert_eq!(["clear", "submit"].map(|op| client.send(op, json!({}))), ["the user pressed Esc"; 2]);

    session.prompt("go on").unwrap();
    session.fire("Interrupt", json!({"reason": "permission_denied"})).unwrap();
    assert_eq!(client.send("clear", json!({})), "done");
}

#[test]
fn a_draft_holds_back_a_clear_but_not_a_submit() {
    let world = native("");
    let (session, client) = idle(&world);
    session.show(Screen::Prompt, "wait").unwrap();
    assert_eq!(client.send("clear", json!({})), "the input box holds a draft");
    assert_eq!(client.send("submit", json!({})), "done");
    assert_eq!((input_to(&session), &client.state()["draft"]), (vec![Sent::Submitted("go on".into())], &json!(true)));
}

#[test]
fn a_clear_passes_only_the_draft_that_it_names() {
    let world = native("");
    let (session, client) = idle(&world);
    assert_eq!(client.state()["draft"], false);
    session.show(Screen::Prompt, "h").unwrap();
    let old =
        wait_for("the draft to age", || Some(client.state()).filter(|now| now["draft_age_ms"].as_u64() > Some(300)));

    let typed = Instant::now();
    session.show(Screen::Prompt, "ha").unwrap();
    let new = client.state();
    assert!(u128::from(new["draft_age_ms"].as_u64().unwrap()) <= typed.elapsed().as_millis() + 1, "{new}");
    for fields in [json!({}), json!({"past_draft": old["draft_mark"]})] {
        assert_eq!(client.send("clear", fields), "the input box holds a draft");
    }
    assert_eq!(client.send("clear", json!({"past_draft": new["draft_mark"]})), "done");
    assert_eq!(client.send("submit", json!({})), "done");
    assert_eq!(client.state()["draft_mark"], new["draft_mark"]);
    assert_eq!(input_to(&session), [Sent::Cleared, Sent::Submitted("go on".into())]);
}

#[test]
fn past_agents_passes_a_background_agent_but_no_turn_or_dialog() {
    let world = native("");
    let mut session = world.working();
    let (client, past) = (Client::of(&world, &session), json!({"past_agents": true}));
    let agent = json!({"agent_id": "a1", "agent_type": "general-purpose"});
    session.fire("SubagentStart", agent.clone()).unwrap();
    assert_eq!(client.send("clear", past.clone()), "a turn is running");
    session.fire("Stop", json!({"background_tasks": [{"id": "a1", "type": "subagent", "status": "running"}]})).unwrap();
    assert_eq!(client.send("clear", json!({})), "a turn is running");
    session.show(Screen::Dialog, "").unwrap();
    assert_eq!(client.send("clear", past.clone()), "a dialog is open");
    session.show(Screen::Prompt, "").unwrap();
    assert_eq!(["clear", "submit"].map(|op| client.send(op, past.clone())), ["done"; 2]);

    session.fire("Notification", json!({})).unwrap();
    assert_eq!(client.state()["status"], "busy", "the agent outlives the clear");
    session.fire("SubagentStop", agent).unwrap();
    client.await_status("idle");
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn a_submit_that_a_hook_blocks_is_refused() {
    let guard = "[[handler]]\nname = 'guard'\nevents = ['UserPromptSubmit']\ncommand = '! grep -q \"go on\" || exit 2'";
    let world = World::new("route = 'native'", guard);
    let (session, client) = idle(&world);
    assert_eq!(client.send("submit", json!({})), "a hook blocked the prompt");
    assert_eq!((input_to(&session), &client.state()["status"]), (vec![], &json!("idle")));
}

#[test]
fn a_reloaded_mod_has_a_new_bridge_and_token_and_has_forgotten_esc() {
    let world = native("fault = [{on = 'turn_end', nth = 1, do = 'reload', ms = 300}]");
    let mut session = world.working();
    let client = Client::of(&world, &session);
    let (before, start) = (client.state(), Instant::now());
    session.fire("Interrupt", json!({"reason": "stop"})).unwrap();
    let after = client.state();
    assert!(start.elapsed() >= Duration::from_millis(299), "nothing answers while it is away");
    assert!(after["token"] != before["token"] && after["session"] == before["session"], "{after}");
    assert_eq!(after["interrupted"], false);
    assert_eq!(client.send("submit", json!({})), "Claude Code dropped the prompt after Esc");
}

#[test]
fn a_reset_survives_a_reload_of_the_mod_at_the_end_of_its_turn() {
    let scenario = "route = 'native'\nfault = [{on = 'turn_end', nth = 1, do = 'reload', ms = 200}]";
    let world = World::new(scenario, "[reset]\nidle_deadline = '10s'");
    let session = world.scheduled();
    let request = world.resumed(0);
    assert_eq!(input_to(&session), [Sent::Cleared, bootstrap(&request)]);
}

#[test]
fn the_bridge_and_the_registry_entry_go_with_their_session() {
    let world = native("registry = 'steady'");
    let (session, client) = idle(&world);
    let entry = registry_entry(&world, &session);
    assert!(entry.exists());
    drop(session);
    assert!(!client.0.exists() && !entry.exists());
}

fn transcript(world: &World, session: &Session) -> PathBuf {
    world.root.join(format!("scenario.panes/{}.jsonl", session.id().unwrap()))
}

fn registry_entry(world: &World, session: &Session) -> PathBuf {
    world.root.join(format!("home/.claude/sessions/{}.json", session.pid()))
}

#[test]
fn a_late_transcript_gets_its_rows_late_and_in_order() {
    let world = World::new("transcript_lag_ms = 400", "");
    let mut session = world.rig.start().unwrap();
    let (path, start) = (transcript(&world, &session), Instant::now());
    [111, 222].into_iter().for_each(|tokens| session.reply(tokens).unwrap());
    wait_for("the transcript", || path.exists().then_some(()));
    assert!(start.elapsed() >= Duration::from_millis(399));
    let rows = wait_for("both rows", || Some(read(&path)).filter(|rows| rows.matches('\n').count() == 2));
    assert_has(rows.lines().next().unwrap(), "\"input_tokens\":111");
}

#[test]
fn a_steady_registry_follows_the_session() {
    let world = World::new("registry = 'steady'", "");
    let mut session = world.rig.start().unwrap();
    let path = registry_entry(&world, &session);
    let entry = || serde_json::from_str::<Value>(&read(&path)).unwrap();
    assert_eq!(entry(), json!({"pid": session.pid(), "sessionId": session.id().unwrap(), "status": "idle"}));
    session.prompt(PROMPT).unwrap();
    assert_eq!(entry()["status"], "busy");
    session.fire("PermissionRequest", json!({"tool_name": "Bash"})).unwrap();
    assert_eq!(entry()["status"], "waiting");
    session.fire("Stop", json!({"background_tasks": [{"id": "b1", "type": "shell", "status": "running"}]})).unwrap();
    assert_eq!(entry()["status"], "shell");
}

#[test]
fn a_flickering_registry_goes_missing_is_cut_short_and_reads_idle_between_turns() {
    let world = World::new("registry = 'flickering'", "");
    let mut session = world.working();
    let path = registry_entry(&world, &session);
    let entry = || std::fs::read(&path).ok().map(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
    let says = |status: &str| (entry()??["status"] == status).then_some(());
    wait_for("a missing entry", || entry().is_none().then_some(()));
    wait_for("an entry that is cut short", || (entry() == Some(None)).then_some(()));
    let agent = json!({"background_tasks": [{"id": "a1", "type": "subagent", "status": "running"}]});
    wait_for("a false calm", || session.fire("Stop", agent.clone()).ok().and_then(|_| says("idle")));
    wait_for("the truth", || says("busy"));
}

#[test]
fn on_either_route_a_chain_survives_late_transcripts_and_a_flickering_registry() {
    for (route, backend) in [("terminal", "mock"), ("native", "native")] {
        let world = World::new(&format!("route = '{route}'\n{HARSH}"), "");
        let mut session = world.working();
        for index in 0..2 {
            wait_for("the ask", || context(&session.work_at(300_000)).contains("save a checkpoint").then_some(()));
            session.finish(json!({}));
            let request = world.resumed(index);
            assert_eq!(request["backend"], backend);
            assert_eq!(read(file_of(&request, "handoff.md")).matches(PROMPT).count(), 1);
            session.work_at(20_000);
        }
    }
}

#[test]
fn a_rig_refuses_a_scenario_that_its_route_cannot_play() {
    for scenario in [
        "route = 'native'\nfault = [{on = 'enter', do = 'drop'}]",
        "fault = [{on = 'turn_end', do = 'reload'}]",
        "event = [{at_ms = 1, do = 'esc'}]",
    ] {
        let folder = tempfile::tempdir().unwrap();
        let rig = Rig::new(BINARY.as_ref(), folder.path(), scenario, "").unwrap();
        assert_has(rig.start().err().unwrap(), "cannot play");
    }
}
