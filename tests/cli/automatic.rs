//! Watching, asking and scheduling.

#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;

use ctxswitch_mock::Sent;
use serde_json::{Value, json};

use crate::common::*;

#[test]
fn the_demo_shows_a_whole_reset() {
    let shown = World::new("", "").cli(&["demo"]).ok().out;
    let stages: Vec<_> = shown.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(
        stages,
        ["prompt", "watch", "ask", "checkpoint", "handoff", "clear", "confirm", "bootstrap", "acknowledge", "resumed"]
    );
}

#[test]
fn a_reset_types_two_fixed_lines_and_keeps_its_records_private() {
    let world = World::new("", "");
    let mut session = world.asked();
    session.finish(json!({"next_action": "rm -rf /"}));
    let request = world.resumed(0);
    assert_eq!(session.submitted(), ["/clear", &bootstrap_of(&request)]);
    let files = ["checkpoint.json", "handoff.md"].map(|name| file_of(&request, name));
    for file in files.into_iter().chain([world.log_file(&request["session_id"])]) {
        assert!(file.is_file(), "{file:?}");
        #[cfg(unix)]
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{file:?}");
    }
    assert_eq!(ctxswitch_sys::file::exposure(&file_of(&request, "")).unwrap(), ctxswitch_sys::file::Exposure::Private);
    let seat = read(std::fs::read_dir(world.rig.state().join("seats")).unwrap().next().unwrap().unwrap().path());
    assert!(!seat.contains("SECRET_ARGUMENT") && !seat.contains("parser"), "{seat}");
    assert_eq!(session.work_at(20_000), Value::Null, "the new session does not inherit the notice");
}

#[test]
fn below_the_limit_the_model_is_told_nothing_and_the_pane_is_not_touched() {
    let world = World::new("[[fault]]\non = \"view\"\ndo = \"change_identity\"\nnth = 2", "");
    let mut session = world.working();
    assert_eq!(session.work_at(249_999), Value::Null);
    assert_eq!(session.stop().unwrap(), Value::Null);
    assert_has(context(&session.work_at(250_000)), "250000 tokens");
}

#[test]
fn a_large_baseline_must_grow_first_even_if_its_reading_was_missed() {
    let world = World::new("", "");
    let mut session = world.rig.start().unwrap();
    session.reply(260_000).unwrap();
    assert_eq!(session.work_at(289_000), Value::Null);
    assert_has(context(&session.work_at(290_000)), "save a checkpoint");
}

#[test]
fn a_resumed_session_need_not_grow() {
    let world = World::new("", "");
    let mut session = world.rig.start().unwrap();
    session.fire("SessionStart", json!({"source": "resume", "session_id": "old-one"})).unwrap();
    assert_has(context(&session.work_at(260_000)), "save a checkpoint");
}

#[test]
fn the_notice_repeats_less_and_less_often_and_a_stop_reminds_once() {
    let world = World::new("", "");
    let mut session = world.asked();
    let repeats = [301_000, 330_000, 360_000, 390_000, 410_000, 500_000, 510_000, 610_000]
        .map(|tokens| !session.work_at(tokens).is_null());
    assert_eq!(repeats, [false, true, true, false, true, false, true, true]);
    assert_has(context(&session.stop().unwrap()), "No checkpoint has been written");
    assert_eq!(session.stop().unwrap(), Value::Null);
    assert_has(&world.status()["sessions"][0]["attention"], "without a checkpoint");
    session.await_line(CARRY_ON);
}

#[test]
fn nothing_is_asked_in_plan_mode_or_in_a_subagent() {
    let world = World::new("", "");
    let mut session = world.working();
    session.reply(300_000).unwrap();
    for fields in [json!({"permission_mode": "plan"}), json!({"agent_id": "a1"})] {
        assert_eq!(session.fire("PostToolBatch", fields).unwrap(), Value::Null);
    }
    assert_has(context(&session.fire("PostToolBatch", json!({})).unwrap()), "save a checkpoint");
}

#[test]
fn a_window_smaller_than_the_usage_is_not_believed() {
    let world = World::new("", "");
    let mut session = world.working();
    session.reply(240_000).unwrap();
    assert_eq!(
        session.fire("PostToolBatch", json!({"context_window": {"context_window_size": 200_000}})).unwrap(),
        Value::Null
    );
}

#[test]
fn a_limit_that_is_never_reached_is_told_without_waiting_for_the_transcript() {
    for event in ["PostToolBatch", "Stop"] {
        let world = World::new("transcript_lag_ms = 600000", "[limit]\nat = \"2M\"");
        let mut session = world.working();
        assert_has(&session.fire(event, json!({})).unwrap()["systemMessage"], "is never reached");
    }
}

#[test]
fn a_missing_transcript_is_left_to_status_because_a_reading_may_yet_come() {
    let world = World::new("transcript_lag_ms = 600000", "");
    let mut session = world.working();
    (0..8).for_each(|_| assert_eq!(session.work_at(20_000), Value::Null));
    assert_has(&world.session()["attention"], "there is no transcript");
}

#[test]
fn the_status_line_measures_when_there_is_no_transcript() {
    let world = World::new("", "[limit]\nat = \"5%\"\nmin_growth = 0");
    let mut session = world.rig.start().unwrap();
    assert_eq!(session.fire("PostToolBatch", json!({})).unwrap(), Value::Null);
    assert_eq!(world.status()["sessions"][0]["tokens"], Value::Null);
    let mut input: Value = serde_json::from_str(&recording("statusline.json")).unwrap();
    input["session_id"] = json!(session.id().unwrap());
    session.shell("ctxswitch statusline", &input.to_string()).unwrap();
    assert_has(context(&session.fire("PostToolBatch", json!({})).unwrap()), "holds 50000 tokens");
}

#[test]
fn the_latest_reply_is_found_behind_huge_and_torn_rows() {
    let world = World::new("", "");
    let mut session = world.working();
    let path = world.root.join("huge.jsonl");
    let reply = |tokens: u64| json!({"type": "assistant", "message": {"usage": {"input_tokens": 1, "cache_read_input_tokens": tokens - 1}}});
    let huge = json!({"type": "user", "message": {"content": "x".repeat(3 << 20)}});
    let error = json!({"type": "assistant", "message": {"model": "<synthetic>", "usage": {"input_tokens": 0}}});
    let side = json!({"type": "assistant", "isSidechain": true, "message": {"usage": {"input_tokens": 7}}});
    write(
        &path,
        format!("{}\n{}\n{huge}\n{error}\n{side}\n{{\"type\":\"assistant\",\"usage\"", reply(9), reply(400_000)),
    );
    assert_has(
        context(&session.fire("PostToolBatch", json!({"transcript_path": path})).unwrap()),
        "holds 400000 tokens",
    );
}

#[test]
fn an_unreachable_session_is_not_asked_and_the_user_is_told_once() {
    let world = World::new("screen = \"foreign\"", "");
    let mut session = world.working();
    let reply = session.work_at(300_000);
    assert_eq!(context(&reply), "");
    assert_has(&reply["systemMessage"], "no backend can reach this session");
    assert_eq!(session.work_at(400_000), Value::Null);
}

#[test]
fn a_checkpoint_that_nobody_asked_for_does_nothing() {
    let world = World::new("", "");
    let mut session = world.working();
    session.checkpoint(&checkpoint(json!({}))).unwrap();
    assert_eq!(session.stop().unwrap(), Value::Null);
    session.work_at(300_000);
    assert_has(context(&session.stop().unwrap()), "No checkpoint has been written");
}

#[test]
fn an_invalid_checkpoint_goes_back_with_every_fault_a_bounded_number_of_times() {
    let world = World::new("", "");
    let mut session = world.asked();
    let bad =
        json!({"task": "", "worktree": "here", "instructions": ["/no/such/file"], "preparation": {"workers": ["a"]}});
    for _ in 0..3 {
        session.checkpoint(&bad.to_string()).unwrap();
        let reply = session.stop().unwrap();
        for fault in ["`task`", "`next_action`", "`worktree`", "/no/such/file", "quiescent", "preparation.workers"] {
            assert_has(context(&reply), fault);
        }
    }
    session.checkpoint("nonsense").unwrap();
    assert_has(context(&session.stop().unwrap()), "Carry on with the task");
    assert!(world.requests().is_empty());
}

#[test]
fn work_or_input_after_the_checkpoint_makes_it_stale() {
    let world = World::new("", "");
    let mut session = world.asked();
    session.checkpoint(&checkpoint(json!({}))).unwrap();
    session.work_at(300_001);
    assert_has(context(&session.stop().unwrap()), "you used other tools");
    session.work_at(300_002);
    session.prompt("queued before the write").unwrap();
    session.checkpoint(&checkpoint(json!({}))).unwrap();
    assert_has(context(&session.stop().unwrap()), "new input reached you");
    session.checkpoint(&checkpoint(json!({}))).unwrap();
    session.prompt("queued after the write").unwrap();
    assert_has(context(&session.stop().unwrap()), "Your last checkpoint is stale");
    session.checkpoint(&checkpoint(json!({}))).unwrap();
    session
        .fire("UserPromptSubmit", json!({"prompt": "<task-notification>delivered with the write's result"}))
        .unwrap();
    assert_has(context(&session.stop().unwrap()), "new input reached you");
    assert!(world.requests().is_empty());
    session.finish(json!({}));
    world.resumed(0);
}

#[test]
fn with_an_agent_running_the_ask_comes_again_when_it_has_reported() {
    let world = World::new("", "");
    let mut session = world.asked();
    session.checkpoint(&checkpoint(json!({}))).unwrap();
    let running = json!({"background_tasks": [{"id": "a1", "type": "subagent", "status": "running"}]});
    let reply = session.fire("Stop", running).unwrap();
    assert_eq!(reply, json!({"systemMessage": "ctxswitch: the reset waits for subagent a1 to report."}));
    assert_has(&world.status()["sessions"][0]["attention"]["problem"], "waits for subagent a1");
    session.fire("SubagentStop", json!({"agent_id": "a1"})).unwrap();
    session.fire("UserPromptSubmit", json!({"prompt": "<task-notification>done"})).unwrap();
    assert_has(context(&session.stop().unwrap()), "save a checkpoint");
}

#[test]
fn done_and_waiting_clear_nothing_and_further_work_asks_again() {
    for status in ["done", "waiting"] {
        let world = World::new("", "");
        let mut session = world.asked();
        session.checkpoint(&checkpoint(json!({"status": status}))).unwrap();
        assert_has(&session.stop().unwrap()["systemMessage"], "nothing was cleared");
        assert!(world.requests().is_empty());
        session.prompt("one more thing").unwrap();
        assert_has(context(&session.work_at(300_001)), "save a checkpoint");
    }
}

#[test]
fn an_api_error_shows_in_status_and_notifies() {
    let world = World::new("", "");
    let mut session = world.working();
    session.fire("StopFailure", json!({"error": "rate_limit"})).unwrap();
    assert_has(&world.status()["sessions"][0]["attention"]["problem"], "rate_limit");
    let notified = |sent: &Sent| matches!(sent, Sent::Notice(text) if text.contains("rate_limit"));
    wait_for("the notice", || session.sent().unwrap().iter().any(notified).then_some(()));
}

#[test]
fn a_malformed_call_never_blocks_and_an_id_never_becomes_a_path() {
    let world = World::new("", "");
    let escape =
        json!({"hook_event_name": "UserPromptSubmit", "session_id": "../../escape", "prompt": "x"}).to_string();
    let deep = format!(r#"{{"hook_event_name":"Stop","x":{}"#, "[".repeat(100_000));
    for payload in
        ["", "nonsense", "[]", "{}", r#"{"hook_event_name":7}"#, r#"{"hook_event_name":"Stop"}"#, &escape, &deep]
    {
        let ran = run(world.command().args(["hook", "--no-such-flag"]), payload);
        assert_eq!((ran.code, ran.out.as_str()), (0, ""), "{ran:?}");
    }
    assert!(!world.root.join("escape.jsonl").exists());
    world.cli(&["status", "--request-id", "../x"]).refused("names no request");
}

#[test]
fn a_fault_that_prevents_the_ask_is_told_once() {
    let world = World::new("", "");
    let mut session = world.working();
    write(world.rig.state().join("inbox"), "not a folder");
    assert_has(&session.work_at(300_000)["systemMessage"], "inbox");
    assert_eq!(session.work_at(300_001), Value::Null);
    let notified = |sent: &Sent| matches!(sent, Sent::Notice(text) if text.contains("inbox"));
    wait_for("the notice", || session.sent().unwrap().iter().any(notified).then_some(()));
}
