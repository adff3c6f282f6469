//! Budgets, and resets that change nothing.

use ctxswitch_mock::{Screen, Session};
use serde_json::{Value, json};

use crate::common::*;

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn what_the_agent_does_is_progress_and_what_it_says_is_not() {
    let in_git = "git init -q && echo out > .gitignore && mkdir out";
    let large = "mkdir -p z/out && cd z && touch $(seq 2100) && cd .. && ln -s z/out out";
    for setup in [in_git, large] {
        let world = World::new("", "[budget]\nno_progress = 1");
        let mut session = world.asked();
        session.sh(setup).ok();
        session.finish(json!({}));
        let steps =
            [("echo a > notes", "make"), ("echo b >> out/log", "make"), ("true", "cat lexer.c"), ("true", "echo 2")];
        for (index, (command, call)) in steps.into_iter().enumerate() {
            world.resumed(index);
            session.sh(command).ok();
            let call = json!({"type": "tool_use", "name": "Bash", "input": {"command": call, "description": index}});
            world.transcribe(&session, [json!({"type": "assistant", "message": {"content": [call]}})]);
            session.work_at(20_000);
            session.work_at(300_000);
            session.finish(json!({"next_action": format!("Try {index}")}));
        }
        session.await_notice("no progress");
        assert_eq!(world.requests().len(), 4);
    }
}

#[test]
fn without_any_reported_cost_the_transcripts_are_metered_and_a_subagent_is_stopped() {
    let world = World::new("", "[budget]\nusd = 1");
    let mut session = world.working();
    let file = world.transcript_of(&session).with_extension("").join("subagents/agent-a1.jsonl");
    let reply = |id: u32| {
        let message = json!({"id": id.to_string(), "model": "claude-opus-4-5", "usage": {"input_tokens": 60_000}});
        format!("{}\n", json!({"type": "assistant", "isSidechain": true, "message": message}))
    };
    for (replies, goes_on) in [([1, 1, 2, 2], Value::Null), ([1, 2, 3, 4], json!(false))] {
        write(
            &file,
            String::from_iter([1, 1, 2, 2].into_iter().chain(replies.into_iter().filter(|id| *id > 2)).map(reply)),
        );
        assert_eq!(session.fire("PostToolBatch", json!({"agent_id": "a1"})).unwrap()["continue"], goes_on);
    }
    assert_has(context(&session.work_at(30_000)), "used up the budget");
}

#[test]
fn a_budget_in_dollars_says_so_where_the_cost_is_not_known() {
    let world = World::new("", "[budget]\nusd = 5");
    let mut session = world.rig.start().unwrap();
    let work = |()| session.fire("PostToolBatch", json!({"tool_calls": [{"tool_name": "Bash"}]})).unwrap();
    assert_has(json!([(); 8].map(work)), "`budget.usd` does not hold here");
}

#[test]
fn a_projects_file_may_tighten_a_budget_and_needs_trust_to_loosen_one_or_to_run_a_check() {
    let world = World::new("", "[budget]\nusd = 5\nresets = 10");
    let project = "[budget]\nusd = 2\nresets = 20\nno_progress = \"off\"\n[keep_going]\ncheck = \"make\"\n[revive]\nenabled = true";
    write(world.rig.project().join(".ctxswitch.toml"), project);
    let from_project = || {
        let all = world.cli(&["config", "--json"]).ok().json()["settings"].take();
        let ours =
            all.as_array().unwrap().iter().filter(|setting| str_of(setting, "origin").contains(".ctxswitch.toml"));
        Vec::from_iter(ours.map(|setting| str_of(setting, "key").to_owned()))
    };
    assert_eq!(from_project(), ["budget.usd"]);
    world.cli(&["trust"]).ok();
    assert_eq!(from_project().len(), 5);
}

fn context_is_full(session: &mut Session) {
    session
        .fire("StopFailure", json!({"error": "invalid_request", "last_assistant_message": "Prompt is too long"}))
        .unwrap();
}

#[test]
fn a_full_context_keeps_a_checkpoint_that_was_just_written_and_does_not_pass_a_budget() {
    let world = World::new("", "[budget]\nresets = 1");
    let mut session = world.asked();
    session.checkpoint(&checkpoint(json!({"next_action": "Mend the lexer"}))).unwrap();
    context_is_full(&mut session);
    let handoff = read(file_of(&world.resumed(0), "handoff.md"));
    assert!(handoff.contains("Mend the lexer") && !handoff.contains("no checkpoint"), "{handoff}");
    session.work_at(20_000);
    write(world.rig.project().join("c.json"), checkpoint(json!({})));
    session.sh("ctxswitch request --checkpoint c.json").refused("budget.resets");
    context_is_full(&mut session);
    assert_eq!((world.requests().len(), &world.session()["run_state"]), (1, &json!("needs_user")));
}

#[test]
fn past_a_budget_a_subagent_gets_no_tool_and_its_report_still_arrives() {
    let world = World::new("", "[budget]\ntime = \"1s\"");
    let mut session = world.working();
    let call = json!({"hook_event_name": "PreToolUse", "session_id": session.id().unwrap(), "agent_id": "a1", "tool_name": "Bash"});
    let mut is_refused = |payload: &Value| {
        let ran = Ran::from(session.shell("ctxswitch hook", &payload.to_string()).unwrap());
        ran.code == 2 || ran.out.contains("\"deny\"") || ran.out.contains("\"block\"")
    };
    wait_for("the refusal", || is_refused(&call).then_some(()));
    let event =
        |name: &str, prompt: &str| json!({"hook_event_name": name, "session_id": call["session_id"], "prompt": prompt});
    ["PostToolBatch", "Stop"].into_iter().for_each(|name| _ = is_refused(&event(name, "")));
    assert!(!is_refused(&event("UserPromptSubmit", "<task-notification>the result")));
    assert!(is_refused(&event("PreToolUse", "")));
}

fn use_up_the_time(world: &World) {
    write(world.rig.project().join(".ctxswitch.toml"), "[budget]\ntime = \"1s\"");
}

#[test]
fn a_budget_holds_while_a_clear_may_still_arrive_and_the_end_of_that_turn_lifts_the_bar() {
    let world = World::new(&dropped_enters(1), "[reset]\nclear_deadline = 1");
    let mut session = world.scheduled();
    world.expect(0, "clear_uncertain", "clear_unconfirmed");
    world.await_session(|now| now["run_state"] == "owed");
    use_up_the_time(&world);
    session.prompt("go on").unwrap();
    assert_has(context(&session.work_at(301_000)), "budget");
    assert_eq!(world.session()["reset_state"], "barred");
    assert_eq!(session.stop().unwrap()["continue"], false);
    assert_eq!(world.session()["reset_state"], "backoff");
}

#[test]
fn an_error_past_a_budget_while_a_request_runs_leaves_a_session_that_can_be_reset() {
    let world = World::new(&dropped_enters(1), "[reset]\nclear_deadline = 5");
    let mut session = world.scheduled();
    world.await_request(0, |request| request["stage"] == "clear_sent");
    use_up_the_time(&world);
    session.show(Screen::Prompt, "draft").and_then(|()| session.prompt("go on")).unwrap();
    let is_braked = |now: &Value| now["attention"].to_string().contains("the chain has run for its 1s");
    wait_for("the brake", || {
        session.fire("StopFailure", json!({"error": "server_error"})).unwrap();
        is_braked(&world.session()).then_some(())
    });
    world.expect(0, "clear_uncertain", "clear_unconfirmed");
    assert!(is_braked(&world.await_session(|now| now["reset_state"] != "resetting")));
    write(world.rig.project().join(".ctxswitch.toml"), "");
    assert_has(context(&session.prompt("/handoff").unwrap()), ASK);
}

#[test]
fn going_back_to_the_first_session_gives_the_chain_no_new_budget() {
    let world = World::new("", "[budget]\nresets = 1");
    let mut session = world.scheduled();
    let first = world.resumed(0)["session_id"].take();
    session.fire("SessionStart", json!({"source": "resume", "session_id": first})).unwrap();
    session.prompt("take the other road").unwrap();
    session.again();
    session.await_notice("had all of its resets");
    assert_eq!(world.requests().len(), 1);
}
