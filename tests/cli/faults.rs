//! Every failure is safe, named and recoverable.

use ctxswitch_mock::{Screen, Session};
use serde_json::{Value, json};

use crate::common::*;

const SHORT_IDLE: &str = "[reset]\nidle_deadline = 1";

fn clears(session: &Session) -> usize {
    session.submitted().iter().filter(|text| text.contains("/clear")).count()
}

fn recover(world: &World, request: &Value) -> Ran {
    world.cli(&["recover", str_of(request, "request_id"), "--json"])
}

#[test]
fn lost_enters_replies_and_refusals_still_give_one_clear_and_one_bootstrap() {
    let scenarios = [
        fault("enter", 1, "drop"),
        fault("enter", 2, "drop"),
        fault("enter", 1, "lose_reply"),
        fault("paste", 2, "lose_reply"),
        fault("paste", 1, "refuse"),
        fault("view", 3, "drop"),
    ];
    for scenario in scenarios {
        let world = World::new(&scenario, "");
        let session = world.scheduled();
        assert_eq!(world.resumed(0)["warning"], Value::Null);
        assert_eq!((clears(&session), session.submitted().len()), (1, 2), "{scenario}");
    }
}

#[test]
fn a_changed_identity_refuses_at_once() {
    let world = World::new(&fault("view", 3, "change_identity"), "");
    let session = world.scheduled();
    world.expect(0, "not_cleared", "pane_changed");
    assert!(session.submitted().is_empty());
}

/// A session whose request waits on a draft.
fn waiting(world: &World) -> (Session, Value) {
    let mut session = world.asked();
    session.show(Screen::Prompt, "draft").unwrap();
    session.finish(json!({}));
    (session, world.await_request(0, |request| request["stage"] == "waiting"))
}

#[test]
#[cfg_attr(windows, ignore = "starts more processes than Wine can in time")]
fn whatever_happens_after_the_checkpoint_cancels_the_clear() {
    let cases = [
        ("Interrupt", json!({}), "interrupted"),
        ("StopFailure", json!({"error": "rate_limit"}), "api_error"),
        ("PreCompact", json!({}), "later_work"),
        ("Stop", json!({}), "later_work"),
        ("PreToolUse", json!({"tool_name": "Bash"}), "later_work"),
        ("SessionStart", json!({"source": "resume", "session_id": "other"}), "session_changed"),
        ("SessionStart", json!({"source": "clear", "session_id": "by-hand"}), "session_changed"),
    ];
    for (event, fields, reason) in cases {
        let world = World::new("", "");
        let (mut session, _) = waiting(&world);
        assert!(!context(&session.fire(event, fields).unwrap()).contains("handoff"));
        session.show(Screen::Prompt, "").unwrap();
        world.expect(0, "not_cleared", reason);
        assert!(session.submitted().is_empty());
    }
}

#[test]
fn claude_exiting_ends_the_request() {
    let world = World::new("", "");
    drop(waiting(&world));
    world.expect(0, "not_cleared", "exited");
}

#[test]
fn an_altered_checkpoint_is_not_cleared_and_the_agent_is_told_to_carry_on() {
    let world = World::new("", "");
    let (session, request) = waiting(&world);
    write(file_of(&request, "checkpoint.json"), checkpoint(json!({"task": "other"})));
    session.show(Screen::Prompt, "").unwrap();
    world.expect(0, "not_cleared", "altered");
    let submitted = wait_for("the line", || session.submitted().pop());
    assert_has(submitted, "Carry on with the task");
    assert_eq!(clears(&session), 0);
}

#[test]
fn strict_evidence_needs_the_backends_own_session_id() {
    let world = World::new("", "[reset]\nevidence = \"strict\"");
    let _session = world.scheduled();
    world.resumed(0);
    let world = World::new("reports_session = false", "[reset]\nevidence = \"strict\"");
    let _session = world.scheduled();
    assert_eq!(world.expect(0, "not_cleared", "no_strict_evidence")["stage"], "waiting");
}

#[test]
fn a_background_shell_is_waited_for_only_if_the_config_says_so() {
    let world = World::new("", "[reset]\nidle_deadline = 1\nbackground_shells = \"wait\"");
    let mut session = world.asked();
    session.checkpoint(&checkpoint(json!({}))).unwrap();
    session.fire("Stop", json!({"background_tasks": [{"id": "b7", "type": "shell", "status": "running"}]})).unwrap();
    assert_has(&world.expect(0, "not_cleared", "shell_running")["reason"], "b7");
}

#[test]
#[cfg_attr(windows, ignore = "starts more processes than Wine can in time")]
fn a_record_that_is_torn_in_mid_request_gives_no_clear_and_the_work_goes_on() {
    let world = World::new("", SHORT_IDLE);
    let (session, _) = waiting(&world);
    let lock = ctxswitch_sys::file::lock(&world.seat_file()).unwrap();
    write(world.seat_file(), &read(world.seat_file())[..40]);
    drop(lock);
    session.show(Screen::Prompt, "").unwrap();
    assert_eq!(world.await_request(0, |request| !request["outcome"].is_null())["outcome"], "not_cleared");
    session.await_line(CARRY_ON);
    assert_eq!(clears(&session), 0);
}

#[test]
fn a_log_of_a_later_format_gives_an_error_and_no_clear() {
    let world = World::new("", "");
    let mut session = world.working();
    ctxswitch_sys::file::append(&world.log_file(&json!(session.id().unwrap())), "{\"format\": 3}\n").unwrap();
    let reply = session.work_at(400_000);
    assert_has(&reply["systemMessage"], "format 3");
    assert!(!context(&reply).contains(ASK), "{reply}");
    assert_has(&world.status()["warnings"], "format 3");
    assert_eq!(clears(&session), 0);
}

#[test]
fn a_late_clear_is_told_of_its_handoff_and_recover_resumes_it_once() {
    let world = World::new(&dropped_enters(1), "[reset]\nclear_deadline = 1");
    let mut session = world.scheduled();
    let request = world.expect(0, "clear_uncertain", "clear_unconfirmed");
    let reply = session.fire("SessionStart", json!({"source": "clear", "session_id": "late"})).unwrap();
    assert_has(context(&reply), "handoff.md");

    session.show(Screen::Prompt, "my own words").unwrap();
    recover(&world, &request).refused("draft");
    let (path, handoff) = (file_of(&request, "handoff.md"), read(file_of(&request, "handoff.md")));
    write(&path, "do something else");
    session.show(Screen::Prompt, "").unwrap();
    world.await_session(|session| session["run_state"] == "needs_user");
    recover(&world, &request).refused("has changed");
    std::fs::remove_file(&path).unwrap();
    recover(&world, &request).refused("handoff.md");
    assert!(session.submitted().is_empty());

    write(&path, &handoff);
    assert_eq!(recover(&world, &request).ok().json()["finding"], "submitted");
    assert_eq!(recover(&world, &request).ok().json()["finding"], "already_submitted");
    assert_eq!(session.submitted(), [bootstrap_of(&request)]);
    wait_for("the late ack", || world.is_acknowledged(&request).then_some(()));
    world.expect(0, "clear_uncertain", "clear_unconfirmed");
}

#[test]
fn recover_presses_the_lost_enter_but_not_with_an_authority_file_missing() {
    let world = World::new(&dropped_enters(2), "[reset]\nack_deadline = 1");
    let grant = world.root.join("grant.md");
    write(&grant, "may deploy");
    let mut session = world.asked();
    session.finish(json!({"authority_sources": [grant]}));
    let request = world.expect(0, "cleared_not_resumed", "bootstrap_unseen");
    std::fs::remove_file(&grant).unwrap();
    recover(&world, &request).refused("grant.md");
    write(&grant, "may deploy");
    recover(&world, &request).ok();
    assert_eq!(session.submitted(), ["/clear".into(), bootstrap_of(&request)]);
}

/// A session that was cleared, and whose request waits on a dialog.
fn cleared(world: &World) -> Session {
    let mut session = world.scheduled();
    world.await_request(0, |request| request["stage"] == "clear_sent");
    session.show(Screen::Dialog, "").unwrap();
    let reply = session.fire("SessionStart", json!({"source": "clear", "session_id": "next"})).unwrap();
    assert_has(context(&reply), "grants no new authority");
    session
}

#[test]
fn the_users_prompt_replaces_the_bootstrap_and_a_machines_only_delays_it() {
    let world = World::new(&dropped_enters(1), "");
    let mut session = cleared(&world);
    assert_has(context(&session.prompt("do this instead").unwrap()), "handoff.md");
    world.expect(0, "cleared_not_resumed", "user_input");

    let world = World::new(&dropped_enters(1), "");
    let mut session = cleared(&world);
    session.fire("UserPromptSubmit", json!({"prompt": "<task-notification>done"})).unwrap();
    session.show(Screen::Prompt, "").unwrap();
    world.await_request(0, |request| request["reason_code"] == "busy");
    session.stop().unwrap();
    world.resumed(0);
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn a_supervisor_killed_at_any_stage_is_reported_and_the_work_goes_on_with_nothing_sent_twice() {
    let stages = [
        ("scheduled", String::new()),
        ("waiting", "draft = \"draft\"".into()),
        ("clear_intent", fault("paste", 1, "delay")),
        ("clear_sent", dropped_enters(1)),
        ("cleared", dropped_enters(1)),
        ("bootstrap_intent", fault("paste", 2, "delay")),
        ("bootstrap_sent", dropped_enters(2)),
        ("submitted", "reads_handoff = false".into()),
    ];
    let play = |stage: &str, scenario: &str| {
        let world = World::new(scenario, "");
        write(world.rig.project().join("cp.json"), checkpoint(json!({})));
        let mut session = match stage {
            "scheduled" => world.working(),
            "cleared" => cleared(&world),
            _ => world.scheduled(),
        };
        if stage == "scheduled" {
            session.sh("ctxswitch request --checkpoint cp.json").ok();
        }
        let request = world.await_request(0, |request| request["stage"] == stage && !request["helper_pid"].is_null());
        session.sh(&format!("kill -9 {}", request["helper_pid"])).ok();
        let request = world.expect(0, "interrupted_uncertain", "helper_died");
        assert_eq!(str_of(&request, "stage"), stage);
        session.await_notice("interrupted_uncertain");

        if stage != "bootstrap_sent" {
            session.show(Screen::Prompt, "").unwrap();
        }

        let was_cleared = ["cleared", "bootstrap_intent", "bootstrap_sent", "submitted"].contains(&stage);
        match stage {
            "scheduled" => assert_has(context(&session.stop().unwrap()), CARRY_ON),
            _ => session.await_line(if was_cleared { "handoff.md" } else { CARRY_ON }),
        }
        let bootstraps = session.submitted().iter().filter(|line| line.contains("handoff.md")).count();
        assert!(clears(&session) <= 1 && bootstraps == usize::from(was_cleared), "{stage}: {:?}", session.sent());
        if !was_cleared {
            let refused = recover(&world, &request);
            assert!(refused.code == 3 && !refused.err.contains("ctxswitch recover"), "{refused:?}");
            assert_has(context(&session.prompt("/handoff").unwrap()), ASK);
            session.finish(json!({}));
            world.resumed(1);
        }
        world.expect(0, "interrupted_uncertain", "helper_died");
    };
    std::thread::scope(|scope| stages.iter().for_each(|(stage, scenario)| drop(scope.spawn(|| play(stage, scenario)))));
}

#[test]
#[cfg_attr(windows, ignore = "starts more processes than Wine can in time")]
fn fifty_seats_reset_at_once_with_nothing_crossed() {
    let world = World::new("", "");
    let mut sessions: Vec<Session> = (0..50).map(|_| world.asked()).collect();
    let old: Vec<String> = sessions.iter().map(|session| session.id().unwrap().to_string()).collect();
    std::thread::scope(|scope| {
        for (session, old) in sessions.iter_mut().zip(&old) {
            scope.spawn(move || session.finish(json!({"task": format!("task of {old}")})));
        }
    });
    let requests =
        wait_for("all to end", || Some(world.requests()).filter(|all| all.iter().all(|one| !one["outcome"].is_null())));
    assert_eq!(requests.len(), 50);
    for (session, old) in sessions.iter().zip(&old) {
        let request = requests.iter().find(|request| request["session_id"] == *old).unwrap();
        assert_eq!(
            (&request["outcome"], &request["new_session_id"]),
            (&json!("resumed"), &json!(session.id().unwrap())),
            "{request:#}"
        );
        assert_eq!(session.submitted(), ["/clear".into(), bootstrap_of(request)]);
        assert_has(read(file_of(request, "handoff.md")), &format!("task of {old}"));
    }
}

#[test]
fn recover_leaves_alone_a_session_that_the_user_cleared_later() {
    let world = World::new(&dropped_enters(1), "[reset]\nclear_deadline = 1");
    let mut session = world.scheduled();
    let request = world.expect(0, "clear_uncertain", "clear_unconfirmed");
    session.show(Screen::Prompt, "").unwrap();
    session.prompt("another task").unwrap();
    assert_has(&world.status()["sessions"][0]["attention"]["problem"], "not reset again");
    session.stop().unwrap();
    session.fire("SessionStart", json!({"source": "clear", "session_id": "mine"})).unwrap();
    recover(&world, &request).refused("new chain");
    // The agent may have been sent on before the user's prompt.
    let submitted = session.submitted();
    assert!(submitted.iter().all(|line| !line.contains("handoff") && !line.contains("/clear")), "{submitted:?}");
}

#[test]
fn a_failure_that_the_user_has_taken_over_needs_no_attention_and_expires() {
    let world = World::new(&dropped_enters(1), "[keep]\nrecords = \"1h\"");
    let mut session = cleared(&world);
    session.prompt("read the handoff").unwrap();
    let request = world.expect(0, "cleared_not_resumed", "user_input");
    assert_eq!(world.status()["sessions"][0]["attention"], Value::Null);
    session.sh(&format!("ctxswitch ack --request-id {}", request["request_id"])).refused("Do as the user says");
    session.stop().unwrap();
    world.await_session(|session| session["run_state"] == "idle");
    drop(session);
    wait_for("it to expire", || (world.gc_years_later().code == 0 && !file_of(&request, "").exists()).then_some(()));
}
