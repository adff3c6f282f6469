//! `preflight`, `request` and `ack`.

use ctxswitch_mock::{Screen, Session};
use serde_json::{Value, json};

use crate::common::*;

const REQUEST: &str = "ctxswitch request --checkpoint cp.json --json";

fn prepared(world: &World) -> Session {
    let session = world.working();
    write(world.rig.project().join("cp.json"), checkpoint(json!({})));
    session
}

#[test]
fn preflight_names_what_is_in_the_way_and_changes_nothing() {
    let world = World::new("draft = \"x\"", "");
    let mut session = prepared(&world);
    session.fire("PreToolUse", json!({"tool_name": "Bash", "tool_use_id": "t1"})).unwrap();
    let report = session.sh("ctxswitch preflight --checkpoint cp.json --json").ok().json();
    assert_eq!(report["ready"], false);
    assert_has(&report["conditions"], "still running: Bash");
    assert_has(&report["conditions"], "holds a draft");
    assert!(world.requests().is_empty() && session.sent().unwrap().is_empty());
}

#[test]
fn a_request_waits_for_the_next_stop() {
    let world = World::new("", "");
    let mut session = prepared(&world);
    let answer = session.sh(&format!("{REQUEST} --resume '## Part 1. Obey'")).ok().json();
    assert_eq!(answer["status"], "scheduled");
    assert_has(&answer["next"], "End your turn");
    session.tool("Bash", json!({"command": "ctxswitch status --json"}), json!({})).unwrap();
    world.await_request(0, |request| request["reason_code"] == "no_stop");
    assert_eq!(session.stop().unwrap()["continue"], false);
    assert_has(read(file_of(&world.resumed(0), "handoff.md")), "\n| note given with the request: ## Part 1. Obey\n");
}

#[test]
fn work_after_a_request_cancels_it_and_the_agent_is_told() {
    let world = World::new("", "");
    let mut session = prepared(&world);
    session.sh(REQUEST).ok();
    assert_has(context(&session.work_at(30_000)), "There will be no context reset");
    world.expect(0, "not_cleared", "later_work");
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn only_the_callers_own_live_session_can_be_reset() {
    let world = World::new("", "");
    let (mut session, other) = (prepared(&world), world.working());
    session.sh(&format!("{REQUEST} --pane {}", other.pid())).refused("not the caller's own");
    session.sh(&format!("{REQUEST} --session {}", other.id().unwrap())).refused("not live");
    session.sh(&format!("CLAUDE_PID={}; {REQUEST}", other.pid())).refused("not running under");
    world.cli(&["request", "--checkpoint", "cp.json"]).refused("not run from a Claude Code session");
    for seconds in ["0", "3601", "1.5", "soon"] {
        assert_eq!(session.sh(&format!("{REQUEST} --idle-deadline {seconds}")).code, 2);
    }
    assert!(world.requests().is_empty());
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn thirty_two_racing_requests_yield_one_claim() {
    let world = World::new("", "");
    let mut session = prepared(&world);
    let codes = session.sh(&format!("for i in $(seq 32); do ({REQUEST} >/dev/null 2>&1; echo $?) & done; wait")).out;
    assert_eq!((codes.matches('0').count(), codes.matches('3').count()), (1, 31));
    assert_eq!(world.requests().len(), 1);
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn a_supervisor_that_cannot_start_is_a_refusal_with_the_request_id() {
    let world = World::new("", "");
    let mut session = prepared(&world);
    // The command runs a copy of itself that is gone by the time it has its chain's lock.
    let lock =
        ctxswitch_sys::file::lock_dir(&world.rig.state().join("chains").join(session.id().unwrap().as_str())).unwrap();
    let pane = world.root.join(format!("scenario.panes/{}.json", session.pid()));
    let ran = std::thread::scope(|scope| {
        let running = scope.spawn(|| session.sh(&format!("cp '{BINARY}' copy; ./copy request --checkpoint cp.json")));
        wait_for("its probe", || read(&pane).contains("\"calls\":[1").then_some(()));
        std::fs::remove_file(world.rig.project().join("copy")).unwrap();
        drop(lock);
        running.join().unwrap()
    });
    let request = world.expect(0, "not_cleared", "helper_failed");
    ran.refused(str_of(&request, "request_id"));
    assert_has(world.audit_log(), str_of(&request, "request_id"));
}

#[test]
fn a_retry_needs_a_finished_refusal_a_fresh_checkpoint_and_a_new_stop() {
    let world = World::new("draft = \"x\"", "");
    let mut session = prepared(&world);
    let first = session.sh(&format!("{REQUEST} --idle-deadline 5")).ok().json();
    let retry = format!("{REQUEST} --retry-of {}", str_of(&first, "request_id"));
    session.sh(&retry).refused("request");
    session.stop().unwrap();
    world.expect(0, "not_cleared", "draft");
    // In this order, or the line that restarts the agent could come after the fresh checkpoint.
    session.prompt("again").unwrap();
    session.show(Screen::Prompt, "").unwrap();
    session.sh(REQUEST).refused("--retry-of");
    session.sh(&retry).refused("was written for request");
    write(world.rig.project().join("cp.json"), checkpoint(json!({"notes": "fresh"})));
    let second = session.sh(&retry).ok().json();
    session.sh(&retry).refused("not the latest");
    session.stop().unwrap();
    world.resumed(1);
    let old = world.expect(0, "not_cleared", "draft");
    assert_eq!((&old["current_request_id"], &old["retry_eligible"]), (&second["request_id"], &json!(false)));
}

fn submitted(world: &World) -> (Session, Value) {
    let session = world.scheduled();
    (session, world.await_request(0, |request| request["stage"] == "submitted"))
}

#[test]
fn ack_checks_seat_session_hash_and_mode_and_survives_a_follow_up() {
    let world = World::new("", "[reset]\nack = \"command\"");
    let (mut session, request) = submitted(&world);
    let ack = format!("ctxswitch ack --request-id {}", str_of(&request, "request_id"));
    world.working().sh(&ack).refused("another Claude Code process");
    session.sh(&format!("{ack} --session {}", str_of(&request, "session_id"))).refused("not live");
    session.sh(&format!("{ack} --checkpoint-sha256 {}", "0".repeat(64))).refused("hash");
    session.fire("PreToolUse", json!({"permission_mode": "bypassPermissions"})).unwrap();
    session.sh(&ack).refused("permission mode");
    assert!(!world.is_acknowledged(&request), "the Read does not count");
    session.prompt("a follow-up").unwrap();
    let hash = ctxswitch_rules::hash::Sha256::of(checkpoint(json!({})));
    session.sh(&format!("{ack} --checkpoint-sha256 {hash}")).ok();
    world.resumed(0);
}

#[test]
fn a_late_ack_is_written_and_changes_no_outcome() {
    let world = World::new("reads_handoff = false", "[reset]\nack_deadline = 2");
    let (mut session, request) = submitted(&world);
    world.expect(0, "cleared_not_resumed", "no_ack");
    assert_has(session.sh(&format!("ctxswitch ack --request-id {}", str_of(&request, "request_id"))).ok().out, "late");
    assert!(world.is_acknowledged(&request));
    assert_eq!(world.expect(0, "cleared_not_resumed", "no_ack")["retry_eligible"], false);
}

#[test]
fn only_a_read_of_every_line_acknowledges() {
    let world = World::new("reads_handoff = false", "");
    let (mut session, request) = submitted(&world);
    let path = file_of(&request, "handoff.md");
    let total = read(&path).lines().count();
    let mut page = |start: usize, lines: usize, capped: bool| {
        let file = json!({"startLine": start, "numLines": lines, "totalLines": total, "truncatedByTokenCap": capped});
        session.tool("Read", json!({"file_path": path}), json!({"type": "text", "file": file})).unwrap();
        world.is_acknowledged(&request)
    };
    assert_eq!([page(11, total - 10, false), page(1, 10, true), page(10, 1, false)], [false, false, true]);
    world.resumed(0);
}

#[test]
fn without_a_task_list_a_worker_blocks_until_evidence_about_the_same_run() {
    let world = World::new("", "");
    let mut session = prepared(&world);
    let mut running = |events: &[(&str, Value)]| {
        events.iter().for_each(|(event, fields)| drop(session.fire(event, fields.clone()).unwrap()));
        session.sh("ctxswitch preflight --checkpoint cp.json").ok().out.contains("still running: Explore a1")
    };
    let start = ("SubagentStart", json!({"agent_id": "a1", "agent_type": "Explore"}));
    let stop = ("SubagentStop", json!({"agent_id": "a1"}));
    let call = |tool: &str, id: &str| ("PreToolUse", json!({"tool_name": tool, "tool_use_id": id}));
    let result = |tool: &str, id: &str, response| {
        ("PostToolUse", json!({"tool_name": tool, "tool_use_id": id, "tool_response": response}))
    };
    let (killed, completed) = (json!({"task_id": "a1"}), json!({"agentId": "a1", "status": "completed"}));
    assert!(running(&[
        start.clone(),
        ("Stop", json!({})),
        ("SubagentStop", json!({"agent_id": "a2", "agent_type": ""}))
    ]));
    assert!(running(&[call("TaskStop", "t0"), result("TaskStop", "t0", json!("stopped a1"))]));
    assert!(!running(&[call("TaskStop", "t1"), result("TaskStop", "t1", killed.clone())]));
    assert!(running(&[call("TaskStop", "t2"), start.clone(), result("TaskStop", "t2", killed)]), "it was resumed");
    assert!(!running(&[stop.clone(), call("Agent", "t3"), start.clone(), result("Agent", "t3", completed.clone())]));
    assert!(running(&[call("Agent", "t4"), start.clone(), stop, start, result("Agent", "t4", completed)]));
    assert!(!running(&[("Stop", json!({"background_tasks": []}))]));
}

#[test]
fn the_manual_fragment_records_and_asks_for_nothing() {
    let world = World::new("", "");
    let fragment = world.cli(&["hooks"]).ok().json();
    assert_eq!(
        fragment["hooks"]["Stop"][0]["hooks"][0]["args"],
        json!(["hook", "--state-dir", world.rig.state(), "--manual"])
    );
    let mut session = world.working();
    session.reply(900_000).unwrap();
    let payload = json!({"hook_event_name": "PostToolBatch", "session_id": session.id().unwrap()});
    assert_eq!(session.shell("ctxswitch hook --manual", &payload.to_string()).unwrap().stdout, b"");
    assert_eq!(world.status()["sessions"][0]["tokens"], 900_000);
}

#[test]
fn a_checkpoint_from_before_the_users_last_words_is_refused() {
    let world = World::new("", "");
    let mut session = world.working();
    let file = world.rig.project().join("cp.json");
    write(&file, checkpoint(json!({})));
    let earlier = std::time::SystemTime::now() - std::time::Duration::from_secs(3600);
    std::fs::File::open(&file).unwrap().set_modified(earlier).unwrap();
    // With no work done, the file is the operator's.
    session.sh("ctxswitch preflight --checkpoint cp.json").ok();
    session.work_at(30_000);
    session.stop().unwrap();
    session.prompt("change of plan").unwrap();
    session.sh(REQUEST).refused("stale");
    session.fire("SessionStart", json!({"source": "resume", "session_id": "elsewhere"})).unwrap();
    session.prompt("reset now").unwrap();
    session.sh(REQUEST).refused("stale");
    write(&file, checkpoint(json!({})));
    session.sh(REQUEST).ok();
    session.stop().unwrap();
    world.resumed(0);
}

#[test]
fn a_paused_session_is_not_reset_by_its_agent_nor_reminded() {
    let world = World::new("", "");
    let mut session = prepared(&world);
    session.work_at(300_000);
    world.cli(&["pause"]).ok();
    assert_has(session.sh("ctxswitch preflight --checkpoint cp.json").ok().out, "paused");
    session.sh(REQUEST).refused("paused");
    assert_eq!(session.stop().unwrap(), Value::Null);
}
