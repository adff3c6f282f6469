//! `status` and the report say no more than is known, and forget nothing that needs the user.

use std::time::Duration;

use ctxswitch_mock::Session;
use ctxswitch_rules::Time;
use serde_json::{Value, json};

use crate::common::*;

const KEEP_GOING: &str = "[keep_going]\nenabled = true";

#[track_caller]
fn await_phase(world: &World, phase: &str) -> Value {
    world.await_session(|session| session["phase"] == phase)
}

fn await_audit(world: &World, part: &str) {
    wait_for(part, || (world.rig.state().join("audit").exists() && world.audit_log().contains(part)).then_some(()));
}

fn list(world: &World, text: &str) {
    write(world.rig.project().join("TODO.md"), text);
}

#[test]
fn a_turn_that_merely_ends_has_replied_and_the_sinks_hear_that() {
    let world = World::new("", "");
    let mut session = world.working();
    session.work_at(30_000);
    session.say("There are two ways. Tell me which you prefer.");
    let shown = await_phase(&world, "replied");
    assert_eq!(shown["needs_user"], false);
    assert_has(&shown["last_words"], "Tell me which");
    await_audit(&world, r#""topic":"finished","status":"replied""#);

    session.prompt("The first").unwrap();
    let shell = json!({"id": "b1", "type": "shell", "status": "running", "command": "make"});
    session.fire("Stop", json!({"last_assistant_message": "Building.", "background_tasks": [shell]})).unwrap();
    await_phase(&world, "idle");
}

#[test]
fn a_question_is_one_however_long_its_list_of_choices() {
    let choices = String::from_iter((1..=12).map(|number| format!("{number}. Choice\n   with a note\n")));
    assert!(ctxswitch_rules::chain::question_in(&format!("Which one?\n\n{choices}")).is_some());
}

#[test]
fn finished_needs_a_done_checkpoint_ticked_tasks_or_a_goal_that_is_met() {
    let done = |world: &World, session: &mut Session| {
        session.work_at(300_000);
        session.checkpoint(&checkpoint(json!({"status": "done"}))).unwrap();
        list(world, "- [ ] T1 a\n");
    };
    let ticked = |world: &World, _: &mut Session| list(world, "- [x] T1 a\n");
    let goal = |world: &World, session: &mut Session| {
        let met = json!({"type": "goal_status", "condition": "It builds", "met": true});
        world.transcribe(session, [json!({"type": "attachment", "attachment": met})]);
    };
    let proofs: [fn(&World, &mut Session); 3] = [done, ticked, goal];
    for prove in proofs {
        let world = World::new("", "");
        list(&world, "- [ ] T1 a\n");
        let mut session = world.working();
        session.say("I have begun.");
        await_phase(&world, "replied");
        session.prompt("go on").unwrap();
        prove(&world, &mut session);
        session.say("All done.");
        await_phase(&world, "finished");

        session.prompt("Explain it").unwrap();
        world.transcribe(
            &session,
            [json!({"type": "user", "origin": {"kind": "human"}, "message": {"content": "Explain it"}})],
        );
        session.work_at(30_000);
        session.say("It parses.");
        await_phase(&world, "replied");
    }
}

#[test]
fn a_question_stays_through_looks_and_years_until_it_is_dismissed() {
    let world = World::new("", "");
    let mut session = world.working();
    session.say("Postgres or SQLite?");
    await_audit(&world, "has a question");
    session.fire("SessionEnd", json!({"reason": "prompt_input_exit"})).unwrap();
    drop(session);
    wait_for("its end", || world.logs().contains("let_rest").then_some(()));
    for _ in 0..2 {
        assert_has(world.cli(&["status"]).out, "Postgres or SQLite?");
    }
    world.gc_years_later().ok();
    assert_eq!(world.cli(&["status", "--check"]).code, 4);
    world.cli(&["resume", "project", "--dismiss"]).ok();
    assert_eq!(world.cli(&["status", "--check"]).code, 0);
}

#[test]
fn a_dialog_that_raises_only_a_notification_needs_the_user() {
    for kind in ["permission_prompt", "agent_needs_input", "elicitation_dialog"] {
        let world = World::new("", "");
        let mut session = world.working();
        session
            .fire("Notification", json!({"notification_type": kind, "message": "Auto mode needs your choice"}))
            .unwrap();
        let shown = await_phase(&world, "dialog");
        assert_eq!((&shown["needs_user"], &shown["question"]), (&json!(true), &json!("Auto mode needs your choice")));
        session.work_at(30_000);
        await_phase(&world, "working");
    }
}

#[test]
fn a_workers_question_is_kept_with_its_task_set_aside_until_the_user_answers() {
    let world = World::new("", KEEP_GOING);
    list(&world, "- [ ] T1 Storage\n- [ ] T2 Parser\n- [ ] T3 Docs\n");
    let mut session = world.working();
    let stop =
        |session: &mut Session, words: &str| session.fire("Stop", json!({"last_assistant_message": words})).unwrap();
    assert_has(session.sh("ctxswitch task claim").out, "T1");
    assert_has(context(&stop(&mut session, "Tell me whether to use Postgres or SQLite.")), "no more work on them: T1");
    assert_has(session.sh("ctxswitch task claim").out, "T2");
    let sent_on = stop(&mut session, "Half of it is done. Shall I continue with T2?");
    assert!(context(&sent_on).ends_with("them: T1."), "{sent_on}");
    let shown = world.session();
    assert_eq!((&shown["phase"], &shown["needs_user"]), (&json!("working"), &json!(true)));
    assert_eq!(shown["question"], "T1: Tell me whether to use Postgres or SQLite.");

    assert_has(context(&session.prompt("Use SQLite").unwrap()), "| T1: Tell me whether");
    assert_eq!(world.session()["needs_user"], false);
    assert_eq!(world.cli(&["task", "status", "--json"]).json()["tasks"][0]["claimed_by"]["pid"], session.pid().0);
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn the_advice_for_a_task_that_was_set_aside_starts_the_agent() {
    let world = World::new("", &format!("{KEEP_GOING}\ncheck = \"false\""));
    list(&world, "- [ ] T1 Storage\n");
    let mut session = world.working();
    session.sh("ctxswitch task claim").ok();
    list(&world, "- [x] T1 Storage\n");
    (0..3).for_each(|_| session.say("Done."));
    let shown = world.await_session(|session| session["attention"].is_object());
    assert_ne!(shown["phase"], "finished");
    let advice = str_of(&shown["attention"], "remedy").split('`').nth(1).unwrap();
    world.cli(&Vec::from_iter(advice.split(' ').skip(1))).ok();
    session.await_line("Carry on with the task list");
}

#[test]
fn a_new_session_whose_first_reply_is_slow_does_not_need_the_user() {
    let world = World::new("reads_handoff = false", "");
    let mut session = world.scheduled();
    world.await_request(0, |request| request["reason_code"] == "no_ack");
    // The model is still at its first reply.
    session.fire("UserPromptSubmit", json!({"prompt": bootstrap_of(&world.requests()[0])})).unwrap();
    let shown = world.session();
    assert_eq!((&shown["needs_user"], &shown["attention"]), (&json!(false), &Value::Null));
}

#[test]
fn the_agent_is_sent_on_after_an_empty_reply() {
    let world = World::new("", "");
    let mut session = world.working();
    session.say("");
    session.await_line("Your last reply was empty");
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn the_report_has_only_the_chains_own_commits_each_error_once_and_no_rewound_task() {
    let world = World::new("", "");
    let mut session = world.rig.start().unwrap();
    let commit =
        |subject| format!("git -c user.name=T -c user.email=t@example.invalid commit -q --allow-empty -m '{subject}'");
    session.sh(&format!("git init -q && {}", commit("First"))).ok();
    let row = |uuid: &str, parent: Option<&str>, kind: &str, content: Value| {
        let (origin, at) = (json!({"kind": "human"}), Time::now().to_string());
        json!({"type": kind, "uuid": uuid, "parentUuid": parent, "origin": origin, "timestamp": at, "message": {"content": content}})
    };
    for (uuid, text) in [("a", "Delete it all"), ("b", "Port the parser")] {
        session.fire("UserPromptSubmit", json!({"prompt": text})).unwrap();
        world.transcribe(&session, [row(uuid, None, "user", text.into())]);
    }
    let call = json!([{"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": commit("Ours")}}]);
    world.transcribe(&session, [row("c", Some("b"), "assistant", call)]);
    ["Ours", "Theirs"].into_iter().for_each(|subject| drop(session.sh(&commit(subject)).ok()));
    world.transcribe(&session, [row("d", Some("c"), "user", json!([{"type": "tool_result", "tool_use_id": "t"}]))]);
    session.fire("StopFailure", json!({"error": "billing_error", "last_assistant_message": "No credit"})).unwrap();
    session.await_notice("No credit");

    let chain = world.cli(&["report", "--json"]).ok().json()["chains"][0].take();
    assert_eq!(
        (&chain["task"], chain["events"].to_string().matches("No credit").count()),
        (&json!("Port the parser"), 1)
    );
    assert!(
        matches!(&chain["commits"].as_array().unwrap()[..], [one] if one.as_str().unwrap().ends_with(" Ours")),
        "{chain}"
    );
}

#[test]
fn at_the_quota_the_agent_saves_a_checkpoint_and_goes_on_when_the_window_ends() {
    let world = World::new("", "[budget]\nquota = \"80%\"");
    let mut session = world.working();
    let report = |session: &mut Session, used: u32| {
        let window =
            json!({"used_percentage": used, "resets_at": (Time::now() + Duration::from_secs(4)).millis() / 1000});
        let input = json!({"session_id": session.id().unwrap(), "rate_limits": {"five_hour": window, "other": 1}});
        session.shell("ctxswitch statusline", &input.to_string()).unwrap();
    };
    report(&mut session, 79);
    assert!(!session.work_at(30_000).to_string().contains(ASK));
    report(&mut session, 80);
    assert_has(context(&session.work_at(31_000)), ASK);
    assert_eq!(session.stop().unwrap()["continue"], false);
    let shown = world.session();
    assert_eq!((&shown["phase"], &shown["needs_user"]), (&json!("waiting"), &json!(false)));
    assert!(shown["goes_on_at"].is_string(), "{shown}");
    session.await_line("quota is over");
}
