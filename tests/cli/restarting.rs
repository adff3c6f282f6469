//! An agent that we stopped is started again, unless the user has said otherwise.

use ctxswitch_mock::{Screen, Sent, Session};
use serde_json::{Value, json};

use crate::common::*;

const SHORT: &str = "[reset]\nidle_deadline = 1";
const NUDGE: &str = "You have not read your handoff";

/// A session whose reset a draft has outlasted.
fn held_by_a_draft(world: &World) -> Session {
    let mut session = world.asked();
    session.show(Screen::Prompt, "draft").unwrap();
    session.finish(json!({}));
    world.expect(0, "not_cleared", "draft");
    session
}

#[test]
fn what_outlasts_the_deadline_refuses_the_reset_and_the_work_goes_on_when_it_has_gone() {
    let cases = [
        (Screen::Prompt, "draft", "draft"),
        (Screen::Dialog, "", "obscured"),
        (Screen::CopyMode, "", "obscured"),
        (Screen::Busy, "", "busy"),
    ];
    for (screen, input, reason) in cases {
        let world = World::new("", SHORT);
        let mut session = world.asked();
        session.show(screen, input).unwrap();
        session.finish(json!({}));
        let request = world.expect(0, "not_cleared", reason);
        assert_eq!(world.cli(&["status", "--request-id", str_of(&request, "request_id")]).code, 4);
        session.await_notice("not_cleared");
        world.await_session(|session| session["run_state"] == "owed" && !session["attention"].is_null());
        assert!(matches!(session.sent().unwrap()[..], [Sent::Notice(_)]), "{:?}", session.sent());

        session.show(Screen::Prompt, "").unwrap();
        session.await_line(CARRY_ON);
        world.await_request(0, |request| request["carried_on"] == true);
        world.await_session(|session| session["run_state"] == "idle");
        assert_eq!(session.submitted().len(), 1);
    }
}

#[test]
fn after_esc_or_pause_nothing_is_submitted_until_the_user_acts() {
    let world = World::new("", SHORT);
    let mut session = held_by_a_draft(&world);
    session.fire("Interrupt", json!({})).unwrap();
    session.show(Screen::Prompt, "").unwrap();
    assert_eq!(world.session()["run_state"], "needs_user");

    let other = World::new("", SHORT);
    let paused = held_by_a_draft(&other);
    other.cli(&["pause"]).ok();
    paused.show(Screen::Prompt, "").unwrap();
    assert_has(&other.session()["attention"]["remedy"], "unpause");

    // By the time that a third session has been through all of it, the others would have had their lines.
    let third = World::new("", SHORT);
    let unhindered = held_by_a_draft(&third);
    unhindered.show(Screen::Prompt, "").unwrap();
    unhindered.await_line(CARRY_ON);
    assert!(session.submitted().is_empty() && paused.submitted().is_empty());
    other.cli(&["unpause"]).ok();
    paused.await_line(CARRY_ON);
}

#[test]
fn a_prompt_that_starts_no_turn_leaves_the_restart_owed() {
    let world = World::new("", SHORT);
    let mut session = held_by_a_draft(&world);
    session.prompt("another hook blocks this").unwrap();
    world.register(&session, "idle");
    session.show(Screen::Prompt, "").unwrap();
    session.await_line(CARRY_ON);
}

#[test]
fn the_word_to_carry_on_is_repeated_until_a_turn_shows_that_no_hook_has_blocked_it() {
    let world = World::new("", SHORT);
    let mut session = held_by_a_draft(&world);
    let is_told = |session: &mut Session| {
        context(&session.fire("UserPromptSubmit", json!({"prompt": "and?"})).unwrap()).contains(CARRY_ON)
    };
    assert!(is_told(&mut session) && is_told(&mut session));
    assert_eq!(context(&session.work_at(300_000)), "");
    assert!(!is_told(&mut session));
}

#[test]
fn an_esc_that_fired_no_hook_is_found_in_the_transcript() {
    let world = World::new("", "");
    let session = world.asked();
    let transcript = world.root.join(format!("scenario.panes/{}.jsonl", session.id().unwrap()));
    let row =
        json!({"type": "user", "message": {"content": [{"type": "text", "text": "[Request interrupted by user]"}]}});
    write(&transcript, format!("{}{row}\n", read(&transcript)));
    world.register(&session, "idle");
    world.await_session(|session| session["run_state"] == "needs_user");
    assert!(session.submitted().is_empty());
}

#[test]
fn a_stop_hook_that_never_ran_is_noticed() {
    let world = World::new("", "");
    let mut session = world.asked();
    session.checkpoint(&checkpoint(json!({}))).unwrap();
    world.register(&session, "idle");
    session.await_line(CARRY_ON);
    session.await_notice("its Stop hook took no checkpoint");
}

#[test]
fn a_state_folder_that_fails_at_the_stop_sends_the_agent_back_once() {
    type Spoil = fn(&World);
    let spoilers: [Spoil; 2] = [
        |world| replace_with_folder(&world.seat_file()),
        |world| write(world.rig.state().join("requests"), "not a folder"),
    ];
    for spoil in spoilers {
        let world = World::new("", "");
        let mut session = world.asked();
        session.checkpoint(&checkpoint(json!({}))).unwrap();
        spoil(&world);
        let reply = session.stop().unwrap();
        let told = context(&reply);
        assert!(told.contains(CARRY_ON) && !told.contains(ASK) && reply["continue"].is_null(), "{reply}");
        wait_for("the notice", || {
            (world.rig.state().join("audit").exists() && world.audit_log().contains("nothing was cleared"))
                .then_some(())
        });
        assert!(!context(&session.stop().unwrap()).contains(CARRY_ON));
    }
}

#[test]
fn a_record_that_is_lost_after_the_checkpoint_is_made_again_and_the_reset_still_comes() {
    for is_torn in [false, true] {
        let world = World::new("", "");
        let mut session = world.asked();
        session.checkpoint(&checkpoint(json!({}))).unwrap();
        let lock = ctxswitch_sys::file::lock(&world.seat_file()).unwrap();
        if is_torn {
            write(lock.path(), "{\"format\": 2, \"i")
        } else {
            std::fs::remove_file(lock.path()).unwrap()
        }
        drop(lock);
        // What came after the checkpoint is unknown, so that is asked for again.
        let reply = session.stop().unwrap();
        (reply["continue"] != false).then(|| (assert_has(context(&reply), ASK), session.finish(json!({}))));
        assert_has(read(file_of(&world.resumed(0), "handoff.md")), PROMPT);
    }
}

/// A session that has had its bootstrap, and has not read its handoff.
fn unread(world: &World) -> (Session, Value) {
    let session = world.scheduled();
    (session, world.await_request(0, |request| request["stage"] == "submitted"))
}

fn read_handoff(session: &mut Session, request: &Value) -> Value {
    let (path, page) = (file_of(request, "handoff.md"), json!({"file": {"startLine": 1, "numLines": 9999}}));
    let call = json!({"tool_name": "Read", "tool_input": {"file_path": path}, "tool_response": page});
    session.fire("PostToolUse", call).unwrap()
}

#[test]
fn an_ack_that_cannot_be_written_is_no_fault_of_the_handoff() {
    let world = World::new("reads_handoff = false", "");
    let (mut session, request) = unread(&world);
    replace_with_folder(&world.log_file(&request["session_id"]));
    let reply = read_handoff(&mut session, &request);
    assert_eq!(context(&reply), "", "{reply}");
    assert_eq!(context(&session.stop().unwrap()), "");
}

#[test]
fn an_unread_handoff_is_nudged_a_few_times_and_the_warning_stays_until_the_read() {
    let world = World::new("reads_handoff = false", "[reset]\nack_deadline = 1");
    let (mut session, request) = unread(&world);
    world.expect(0, "cleared_not_resumed", "no_ack");
    session.await_notice("has not read its handoff");
    let nudges = |session: &Session| session.submitted().iter().filter(|line| line.contains(NUDGE)).count();
    let by_itself = nudges(&session);
    assert!((1..=3).contains(&by_itself), "{:?}", session.submitted());
    assert_eq!(session.stop().unwrap(), Value::Null);

    let recovered = world.cli(&["recover", str_of(&request, "request_id"), "--json"]);
    assert_eq!(
        (recovered.code, &recovered.json()["handoff_unread"], nudges(&session)),
        (4, &json!(true), by_itself + 1)
    );
    assert_has(&world.session()["attention"]["problem"], "has not read its handoff");
    read_handoff(&mut session, &request);
    assert_eq!(world.session()["attention"], Value::Null);
}

#[test]
fn a_stop_with_the_handoff_unread_is_blocked_and_names_it() {
    let world = World::new(&dropped_enters(2), "");
    let (mut session, request) = bootstrapped(&world);
    assert_has(context(&session.stop().unwrap()), file_of(&request, "handoff.md").to_str().unwrap());
}

/// A session that has had its bootstrap, and is in the middle of its first turn.
fn bootstrapped(world: &World) -> (Session, Value) {
    let mut session = world.scheduled();
    let request = world.await_request(0, |request| request["stage"] == "bootstrap_sent");
    session.fire("UserPromptSubmit", json!({"prompt": bootstrap_of(&request)})).unwrap();
    (session, request)
}

#[test]
fn after_esc_in_the_new_session_the_advice_is_to_type_and_neither_to_wait_nor_to_recover() {
    let world = World::new(&dropped_enters(2), "[reset]\nack_deadline = 8");
    let (mut session, _) = bootstrapped(&world);
    session.fire("Interrupt", json!({})).unwrap();
    let now = world.await_session(|now| now["attention"]["problem"].to_string().contains("interrupted"));
    assert_has(str_of(&now["attention"], "remedy").to_lowercase(), "tell it to");
    world.expect(0, "cleared_not_resumed", "interrupted");
    assert_eq!(world.session()["attention"]["remedy"], "Tell it to.");
}

#[test]
fn a_request_for_a_reset_does_not_keep_the_nudge_from_an_unread_handoff() {
    let world = World::new(&dropped_enters(2), "");
    let (mut session, request) = bootstrapped(&world);
    session.show(Screen::Prompt, "").unwrap();
    world.cli(&["now", session.id().unwrap().as_str()]).ok();
    assert_has(context(&session.stop().unwrap()), file_of(&request, "handoff.md").to_str().unwrap());
    read_handoff(&mut session, &request);
    assert_has(context(&session.stop().unwrap()), ASK);
}

#[test]
fn a_clear_that_comes_late_is_resumed_with_no_command_typed() {
    let world = World::new(&dropped_enters(1), "[reset]\nclear_deadline = 1");
    let mut session = world.scheduled();
    let request = world.expect(0, "clear_uncertain", "clear_unconfirmed");
    session.fire("SessionStart", json!({"source": "clear", "session_id": "late"})).unwrap();
    session.show(Screen::Prompt, "").unwrap();
    wait_for("the late ack", || world.is_acknowledged(&request).then_some(()));
    assert_eq!(session.submitted(), [bootstrap_of(&request)]);
    world.await_session(|session| session["attention"].is_null());
}

#[test]
fn a_line_that_never_reaches_the_box_is_reported() {
    let world = World::new("[[fault]]\non = 'paste'\ndo = 'drop'", SHORT);
    let mut session = world.asked();
    session.stop().and_then(|_| session.stop()).unwrap();
    session.await_notice("the agent is stopped");
    world.await_session(|session| session["attention"]["problem"].to_string().contains("the agent is stopped"));
}

/// A session whose clear was typed and has not been confirmed.
fn barred(scenario: &str) -> (World, Session, Value) {
    let world = World::new(scenario, "[reset]\nclear_deadline = 1");
    let session = world.scheduled();
    let request = world.expect(0, "clear_uncertain", "clear_unconfirmed");
    (world, session, request)
}

#[test]
fn a_clear_whose_hook_has_failed_is_found_in_the_registry() {
    let (world, session, request) = barred(&dropped_enters(1));
    let entry = json!({"sessionId": "unreported", "status": "idle"});
    write(world.root.join(format!("home/.claude/sessions/{}.json", session.pid())), entry.to_string());
    let now = world.await_session(|now| now["session_id"] == "unreported");
    assert_eq!((&now["resets"], &now["chain_id"]), (&json!(1), &request["session_id"]));
    world.await_session(|now| now["run_state"] == "owed");
}

#[test]
fn a_clear_whose_hook_has_failed_is_found_although_the_agent_was_done() {
    let world = World::new(&dropped_enters(1), "[reset]\nclear_deadline = 8");
    let mut session = world.working();
    session.stop().and_then(|_| session.prompt("/handoff")).unwrap();
    session.finish(json!({"status": "done"}));
    world.await_request(0, |request| request["stage"] == "clear_sent");
    let entry = json!({"sessionId": "unreported", "status": "idle"});
    write(world.root.join(format!("home/.claude/sessions/{}.json", session.pid())), entry.to_string());
    world.await_session(|now| now["session_id"] == "unreported" && now["run_state"] == "owed");
}

#[test]
fn a_clear_whose_hook_has_failed_is_found_by_the_next_hook() {
    let (_world, mut session, request) = barred(&dropped_enters(1));
    let reply = session.fire("UserPromptSubmit", json!({"session_id": "unreported", "prompt": "go on"})).unwrap();
    assert_has(context(&reply), file_of(&request, "handoff.md").to_str().unwrap());
}

#[test]
fn a_clear_that_was_queued_behind_a_turn_is_still_ours_when_that_turn_ends() {
    let world = World::new(&dropped_enters(1), "[reset]\nclear_deadline = 3");
    let mut session = world.scheduled();
    world.await_request(0, |request| request["stage"] == "clear_sent");
    session.fire("PreToolUse", json!({"tool_name": "Bash", "prompt_id": "racing"})).unwrap();
    world.expect(0, "clear_uncertain", "clear_unconfirmed");
    session.fire("Stop", json!({"prompt_id": "racing"})).unwrap();
    let reply = session.fire("SessionStart", json!({"source": "clear", "session_id": "late"})).unwrap();
    assert_has(context(&reply), "handoff.md");
}

#[test]
fn a_session_whose_process_ended_with_a_clear_in_doubt_can_be_reset_after_a_resume() {
    let (world, session, request) = barred(&dropped_enters(1));
    drop(session);
    let mut resumed = world.rig.start().unwrap();
    resumed.fire("SessionStart", json!({"source": "resume", "session_id": request["session_id"]})).unwrap();
    assert_has(context(&resumed.work_at(400_000)), ASK);
}
