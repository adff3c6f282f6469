//! The limit is never off: whatever kept a reset from happening, the agent is asked again.

use ctxswitch_mock::{Screen, Session};
use serde_json::{Value, json};

use crate::common::*;

fn is_asked_at(session: &mut Session, tokens: u64) -> bool {
    context(&session.work_at(tokens)).contains(ASK)
}

/// Schedules a request that a draft holds back, and cancels it with `prompt`.
fn cancel_with(world: &World, session: &mut Session, prompt: &str) -> Value {
    session.show(Screen::Prompt, "draft").unwrap();
    session.finish(json!({}));
    world.await_request(world.requests().len() - 1, |request| request["stage"] == "waiting");
    session.fire("UserPromptSubmit", json!({"prompt": prompt})).unwrap()
}

fn stop_with(session: &mut Session, tasks: &[(&str, &str)]) -> Value {
    let tasks = tasks.iter().map(|(kind, id)| json!({"id": id, "type": kind, "status": "running"}));
    session.fire("Stop", json!({"background_tasks": Vec::from_iter(tasks)})).unwrap()
}

#[test]
fn a_cancelled_reset_is_asked_for_again_after_growth_that_doubles_to_a_cap() {
    let world = World::new("", "");
    let mut session = world.asked();
    for (index, size) in [325_000, 375_000, 475_000, 575_000].into_iter().enumerate() {
        let reply = cancel_with(&world, &mut session, "wait");
        assert_has(&reply["systemMessage"], &format!("It is asked again at {}k", size / 1000));
        assert_has(context(&reply), CARRY_ON);
        assert_eq!(world.expect(index, "not_cleared", "user_input")["retry_eligible"], true);
        assert_eq!([size - 1, size].map(|tokens| is_asked_at(&mut session, tokens)), [false, true]);
    }
    assert!(session.submitted().is_empty());
}

#[test]
fn rearm_false_asks_again_only_after_a_compaction_or_when_the_user_says_so() {
    let world = World::new("", "[limit]\nrearm = false");
    let mut session = world.asked();
    cancel_with(&world, &mut session, "wait");
    assert!(!is_asked_at(&mut session, 900_000));
    assert_has(&world.session()["attention"]["remedy"], "ctxswitch now");
    session.fire("SessionStart", json!({"source": "compact"})).unwrap();
    assert_eq!([40_000, 260_000].map(|tokens| is_asked_at(&mut session, tokens)), [false, true]);
    cancel_with(&world, &mut session, "wait");
    assert_has(context(&session.prompt("/handoff").unwrap()), ASK);
}

#[test]
fn after_a_machines_input_it_is_asked_at_once_three_times_and_then_after_growth() {
    let world = World::new("", "");
    let mut session = world.asked();
    for attempt in 0..4 {
        cancel_with(&world, &mut session, "<task-notification>x");
        world.expect(attempt, "not_cleared", "machine_input");
        assert_eq!(is_asked_at(&mut session, 300_001), attempt < 3, "{attempt}");
    }
    assert!(is_asked_at(&mut session, 330_000));
    let requests = world.requests();
    assert_eq!(requests[0]["current_request_id"], requests[3]["request_id"]);
}

#[test]
fn four_rejected_checkpoints_put_the_reset_off_and_no_more() {
    let world = World::new("", "");
    let mut session = world.asked();
    let replies = [(); 4].map(|()| session.checkpoint("nonsense").and_then(|_| session.stop()).unwrap());
    assert_has(context(&replies[3]), CARRY_ON);
    assert_eq!([310_000, 325_000].map(|tokens| is_asked_at(&mut session, tokens)), [false, true]);
    session.finish(json!({}));
    world.resumed(0);
}

#[test]
fn a_denied_write_sends_the_agent_back_to_work_and_the_user_hears_the_cause() {
    for tries in [1, 3] {
        let world = World::new("", "");
        let mut session = world.asked();
        let inbox = world.rig.state().join(format!("inbox/{}.json", session.id().unwrap()));
        let mut write =
            || session.tool("Write", json!({"file_path": inbox}), json!("no writes outside the project")).unwrap();
        let last = (0..tries).map(|_| write()).last().unwrap();
        let reply = if tries == 1 { session.stop().unwrap() } else { last };
        assert_has(context(&reply), CARRY_ON);
        assert_has(&reply["systemMessage"], "no writes outside the project");
        session.await_notice("no writes outside the project");
        assert_has(&world.session()["attention"]["problem"], "no writes outside the project");
        assert!(is_asked_at(&mut session, 325_000));
    }
}

#[test]
fn a_monitor_and_a_teammate_are_carried_like_a_shell() {
    let world = World::new("", "");
    let mut session = world.asked();
    session.checkpoint(&checkpoint(json!({}))).unwrap();
    assert_eq!(stop_with(&mut session, &[("monitor", "m1"), ("teammate", "t1")])["continue"], false);
    let handoff = read(file_of(&world.resumed(0), "handoff.md"));
    ["still running: monitor m1", "still running: teammate t1"].iter().for_each(|task| assert_has(&handoff, task));
}

#[test]
fn a_teammate_holds_the_reset_only_while_it_works() {
    let world = World::new("", "");
    let mut session = world.working();
    let mate = || json!({"agent_id": "amate-80ca", "agent_type": "mate"});
    session.fire("SubagentStart", mate()).unwrap();
    assert!(is_asked_at(&mut session, 300_000));
    assert_has(context(&session.tool("SendMessage", json!({}), json!({})).unwrap()), "start nothing new");
    assert_has(&stop_with(&mut session, &[("teammate", "t1")])["systemMessage"], "waits for mate amate-80ca");
    session.fire("SubagentStop", mate()).unwrap();
    assert_has(context(&stop_with(&mut session, &[("teammate", "t1")])), ASK);
    session.checkpoint(&checkpoint(json!({}))).unwrap();
    stop_with(&mut session, &[("teammate", "t1")]);
    world.resumed(0);
}

#[test]
fn a_lead_is_reminded_at_each_report_and_each_launch_until_it_has_drained() {
    let world = World::new("", "");
    let mut session = world.working();
    let agent = |session: &mut Session, event, id: &str| drop(session.fire(event, json!({"agent_id": id})).unwrap());
    let report = |session: &mut Session, id| {
        agent(session, "SubagentStop", id);
        session.fire("UserPromptSubmit", json!({"prompt": "<task-notification>done"})).unwrap()
    };
    ["a1", "a2"].iter().for_each(|id| agent(&mut session, "SubagentStart", id));
    assert!(is_asked_at(&mut session, 300_000));
    stop_with(&mut session, &[("subagent", "a1"), ("subagent", "a2")]);
    assert_has(context(&report(&mut session, "a1")), "start nothing new");
    agent(&mut session, "SubagentStart", "a3");
    assert_has(context(&session.tool("Agent", json!({}), json!({})).unwrap()), "start nothing new");
    assert_eq!(context(&stop_with(&mut session, &[("subagent", "a2"), ("subagent", "a3")])), "");
    assert_has(context(&report(&mut session, "a2")), "start nothing new");
    assert_has(context(&report(&mut session, "a3")), "start nothing new");
    assert_has(context(&session.stop().unwrap()), ASK);
    session.finish(json!({}));
    world.resumed(0);
}

#[test]
fn work_that_never_reports_holds_the_agent_only_until_the_deadline() {
    let world = World::new("", "[reset]\nidle_deadline = 1");
    let mut session = world.asked();
    stop_with(&mut session, &[("cloud session", "c1")]);
    session.await_notice("cloud session c1 did not report in time");
    session.await_line(CARRY_ON);
    world.await_session(|session| session["run_state"] == "idle");
    assert!(is_asked_at(&mut session, 325_000));
}

#[test]
fn a_chat_with_no_tool_calls_is_asked_at_its_stop() {
    let world = World::new("", "");
    let mut session = world.working();
    session.reply(300_000).unwrap();
    assert_has(context(&session.stop().unwrap()), ASK);
    session.finish(json!({}));
    world.resumed(0);
}

#[test]
fn an_agent_that_had_stopped_by_itself_is_not_sent_on_when_it_ignores_the_ask() {
    let world = World::new("", "");
    let mut session = world.working();
    session.reply(300_000).unwrap();
    let replies = [(); 3].map(|()| context(&session.stop().unwrap()).is_empty());
    assert_eq!((replies, &world.session()["run_state"]), ([false, false, true], &json!("idle")));
}

#[test]
fn done_and_waiting_put_a_reset_off_once_and_then_the_new_session_shows_the_reply_and_waits() {
    for status in ["done", "waiting"] {
        let world = World::new(&dropped_enters(1), "");
        let mut session = world.working();
        let mut turn = |answer: &str| {
            session.prompt("and now?").and_then(|_| session.reply(300_000)).unwrap();
            assert_has(context(&session.fire("Stop", json!({"last_assistant_message": answer})).unwrap()), ASK);
            session.checkpoint(&checkpoint(json!({"status": status}))).and_then(|_| session.stop()).unwrap()
        };
        assert_has(&turn("First")["systemMessage"], "nothing was cleared");
        assert_eq!(turn("Postgres or \x1b[2JSQLite?")["continue"], false);

        world.await_request(0, |request| request["stage"] == "clear_sent");
        session.show(Screen::Prompt, "").unwrap();
        let started = session.fire("SessionStart", json!({"source": "clear", "session_id": "next"})).unwrap();
        let shown = str_of(&started, "systemMessage");
        assert!(shown.contains("Postgres or") && shown.contains("SQLite?") && !shown.contains('\x1b'), "{shown}");
        assert_has(read(file_of(&world.resumed(0), "handoff.md")), "wait for the user");
        session.await_line("start no work");
        let run_state = if status == "done" { "idle" } else { "needs_user" };
        world.await_session(|session| session["run_state"] == run_state);
    }
}

#[test]
fn the_users_request_wins_over_done_and_waiting() {
    for status in ["done", "waiting"] {
        let world = World::new("", "");
        let mut session = world.working();
        session.stop().and_then(|_| session.prompt("/handoff")).unwrap();
        session.finish(json!({"status": status}));
        world.resumed(0);
        session.await_line("start no work");
    }
}

#[test]
fn a_turn_that_fails_after_done_or_waiting_is_retried_although_their_reset_ends_later() {
    for status in ["done", "waiting"] {
        let world = World::new(&dropped_enters(1), "[reset]\nclear_deadline = 3\n[retry]\nfirst_wait = \"1s\"");
        let mut session = world.working();
        session.stop().and_then(|_| session.prompt("/handoff")).unwrap();
        session.finish(json!({"status": status}));
        world.await_request(0, |request| request["stage"] == "clear_sent");
        session.show(Screen::Prompt, "").and_then(|()| session.prompt("one more thing")).unwrap();
        session.fire("StopFailure", json!({"error": "server_error"})).unwrap();
        world.expect(0, "clear_uncertain", "clear_unconfirmed");
        session.await_line("API error");
    }
}

#[test]
fn a_clear_that_never_came_bars_the_session_until_a_later_turn_has_ended() {
    let world = World::new(&dropped_enters(1), "[reset]\nclear_deadline = 1");
    let mut session = world.scheduled();
    world.expect(0, "clear_uncertain", "clear_unconfirmed");
    assert_eq!(world.session()["reset_state"], "barred");
    assert_has(&world.session()["attention"]["problem"], "may still arrive");
    session.show(Screen::Prompt, "").unwrap();
    session.await_line(CARRY_ON);
    world.await_session(|session| session["reset_state"] == "backoff" && session["attention"].is_null());
    assert!(is_asked_at(&mut session, 325_000));
    session.finish(json!({}));
    world.resumed(1);
}

#[test]
fn readings_follow_the_transcript_when_the_clock_has_been_set_back() {
    let world = World::new("", "");
    let mut session = world.working();
    session.work_at(30_000);
    session.fire("SessionStart", json!({"source": "compact"})).unwrap();
    let transcript = world.root.join(format!("scenario.panes/{}.jsonl", session.id().unwrap()));
    let row = json!({"type": "assistant", "timestamp": "2020-01-01T00:00:00Z", "message": {"usage": {"input_tokens": 300_000}}});
    write(&transcript, format!("{}{row}\n", read(&transcript)));
    assert_has(context(&session.fire("PostToolBatch", json!({})).unwrap()), "holds 300000 tokens");
}

#[test]
fn an_agent_that_works_on_after_its_checkpoint_is_asked_again() {
    let world = World::new("", "");
    let mut session = world.asked();
    session.checkpoint(&checkpoint(json!({}))).unwrap();
    session.fire("UserPromptSubmit", json!({"prompt": "go on"})).unwrap();
    assert_has(context(&session.work_at(400_000)), "Your last checkpoint is stale");
}

#[test]
fn a_turn_that_a_machine_starts_after_esc_is_not_stopped_for_a_reset() {
    let world = World::new("", "");
    let mut session = world.working();
    session.fire("Interrupt", json!({})).unwrap();
    session.fire("UserPromptSubmit", json!({"prompt": "<task-notification>done</task-notification>"})).unwrap();
    assert!(!is_asked_at(&mut session, 300_000));
    assert_has(&world.session()["attention"]["problem"], "not reset after your Esc");
    session.fire("UserPromptSubmit", json!({"prompt": "go on"})).unwrap();
    assert!(is_asked_at(&mut session, 310_000));
}

#[test]
fn plan_mode_takes_back_an_ask_once_and_starts_no_turn() {
    let world = World::new("", "");
    let mut session = world.asked();
    cancel_with(&world, &mut session, "<task-notification>done</task-notification>");
    assert_rests_in_plan_mode(&world, &mut session);
}

#[test]
fn plan_mode_after_a_forced_reset_was_cancelled_starts_no_turn_either() {
    let world = World::new("", "[limit]\nhard = \"400k\"");
    let mut session = world.working();
    session.show(Screen::Prompt, "draft").unwrap();
    assert_eq!(session.work_at(500_000)["continue"], false);
    world.await_request(0, |request| request["stage"] == "waiting");
    session.fire("UserPromptSubmit", json!({"prompt": "<task-notification>done</task-notification>"})).unwrap();
    assert_rests_in_plan_mode(&world, &mut session);
}

fn assert_rests_in_plan_mode(world: &World, session: &mut Session) {
    let mut stop = || {
        session.fire("Stop", json!({"permission_mode": "plan", "last_assistant_message": "Here is the plan."})).unwrap()
    };
    assert_has(context(&stop()), "plan mode");
    assert_eq!(context(&stop()), "");
    assert_eq!((&world.session()["reset_state"], &world.session()["run_state"]), (&json!("watching"), &json!("idle")));
}

#[test]
fn a_lead_that_was_asked_while_it_waited_for_agents_is_sent_back_to_work() {
    let world = World::new("", "[reset]\nidle_deadline = 1");
    let mut session = world.working();
    session.reply(300_000).unwrap();
    assert_has(context(&stop_with(&mut session, &[("subagent", "a1")])), ASK);
    stop_with(&mut session, &[("subagent", "a1")]);
    session.await_line(CARRY_ON);
}

#[test]
fn a_drain_ends_soon_when_the_last_agent_stops_with_no_report() {
    let world = World::new("", "");
    let mut session = world.asked();
    stop_with(&mut session, &[("subagent", "a1")]);
    session.fire("SubagentStop", json!({"agent_id": "a1"})).unwrap();
    session.await_line("no longer waits");
}
