//! What stops a chain on purpose, and how a task list is worked through.

use serde_json::json;

use crate::harness::agent::{Conversation, Move, bash, between, checkpoint};
use crate::harness::{GIT_PROJECT, Live, Setup, TASK, binary, wait_for};

fn await_brake(live: &Live, why: &str) {
    live.await_notice(why);
    live.await_session("the stop", |session| session["run_state"] == "needs_user");
    live.await_rest();
    assert!(live.session()["attention"].to_string().contains(why), "{}", live.session());
}

#[test]
fn resets_that_change_nothing_end_the_chain_until_the_user_speaks() {
    let setup = Setup { before: GIT_PROJECT, ..Setup::new("auto", "[budget]\nno_progress = 2") };
    let live = setup.start(|heard| match heard.inbox() {
        Some(path) => Move::Call("Write", json!({"file_path": path, "content": checkpoint().to_string()})),
        None => heard.work_on(3),
    });
    live.submit(TASK);
    await_brake(&live, "no progress");
    assert_eq!(live.requests().len(), 2);
    live.submit("go on, please");
    live.resumed(2);
}

#[test]
fn a_budget_in_dollars_holds_for_the_chain_and_a_higher_one_lets_it_go_on() {
    let live = Setup::new("native", "[budget]\nusd = 0.25").start(|heard| heard.work_on(99));
    live.submit(TASK);
    await_brake(&live, "raise `budget.usd`");
    let resets = live.requests().len();
    let last = live.api.heard(|all| all.last().unwrap().clone());
    assert!(resets >= 1 && last.told.contains("used up the budget") && last.has_just_checkpointed(), "{resets}");
    live.sandbox.write("home/.config/ctxswitch/config.toml", "[budget]\nusd = 9");
    live.submit("go on, please");
    live.resumed(resets);
}

#[test]
fn an_agent_that_ignores_its_budget_is_stopped_within_a_few_replies() {
    let setup = Setup { tokens: |_| 20_000, ..Setup::new("tmux", "[budget]\ntime = \"2s\"") };
    let live = setup.start(|_| bash("sleep 0.15"));
    live.submit(TASK);
    await_brake(&live, "raise `budget.time`");
    assert_eq!(live.api.heard(|all| all.iter().filter(|one| one.told.contains("used up the budget")).count()), 3);
    assert!(live.requests().is_empty());
}

/// Claims a task, does it, ticks it and stops. T2 never passes the check.
fn task_worker(heard: &Conversation) -> Move {
    let is_sent_on = heard.news.contains("work through TODO.md");
    let claimed = between(&heard.news, "\"id\":\"", "\"").or(between(&heard.news, "\"id\": \"", "\""));
    match (heard.follow_ctxswitch(), claimed) {
        (Some(step), _) => step,
        _ if is_sent_on => bash(&format!("{} task claim --json", binary().display())),
        (_, Some(id)) => bash(&format!("echo {id} > last; sed -i.bak 's/\\[ \\] {id}/[x] {id}/' TODO.md")),
        _ => Move::Say("Over to you.".into()),
    }
}

#[test]
fn each_task_starts_afresh_and_one_that_fails_its_check_three_times_is_set_aside() {
    let config =
        "[keep_going]\nenabled = true\nfresh = true\ncheck = 'if grep T2 last; then echo it is broken; exit 1; fi'";
    let setup = Setup {
        before: "printf -- '- [ ] T1 a\\n- [ ] T2 b\\n- [ ] T3 c\\n' > TODO.md",
        settings: json!({"permissions": {"allow": ["Bash"]}}),
        tokens: |_| 20_000,
        ..Setup::new("auto", config)
    };
    let live = setup.start(task_worker);
    live.submit(&format!("{TASK}. See TODO.md"));
    live.await_notice("T2 has failed its check 3 times");
    let is_ticked =
        || std::fs::read_to_string(live.sandbox.project().join("TODO.md")).is_ok_and(|it| it.contains("[x] T3"));
    wait_for("the last task", || is_ticked().then_some(()));
    live.await_rest();
    assert_eq!(live.told("After 1 more failure").told.matches("| it is broken").count(), 2);
    let handoff = live.handoff(&live.resumed(1));
    assert!(handoff.contains(TASK) && !handoff.contains("it is broken") && live.requests().len() == 2, "{handoff}");
    assert_eq!(live.sandbox.ctxswitch(&["task", "stats"])["blocked"], 1);
}

#[test]
fn a_loop_that_keeps_its_state_by_session_id_is_reported_when_a_reset_ends_it() {
    let command = r#"[ -e owner ] || echo "$CLAUDE_CODE_SESSION_ID" > owner
        [ "$(cat owner)" != "$CLAUDE_CODE_SESSION_ID" ] || echo '{"decision": "block", "reason": "Loop on"}'"#;
    let settings = json!({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}});
    let live = Setup { settings, ..Setup::new("auto", "") }.start(|heard| heard.work(1));
    live.submit(TASK);
    live.resumed(0);
    live.await_notice("your loop may have ended");
}

#[test]
fn a_subagent_that_spends_while_the_agent_waits_is_stopped_within_a_few_replies() {
    let job = json!({"description": "A side job", "prompt": "Do the side job", "subagent_type": "general-purpose"});
    for backend in ["native", "tmux"] {
        let (job, setup) = (job.clone(), Setup { tokens: |_| 50_000, ..Setup::new(backend, "[budget]\nusd = 0.1") });
        let live = setup.start(move |heard| match heard.told.contains(TASK) {
            true if heard.replies == 0 => Move::Call("Agent", job.clone()),
            true => heard.follow_ctxswitch().unwrap_or(Move::Say("I wait.".into())),
            false => bash("sleep 0.15"),
        });
        live.submit(TASK);
        await_brake(&live, "raise `budget.usd`");
        // Each costs a cent.
        assert!(live.api.heard(<[_]>::len) <= 15, "{}", live.api.heard(<[_]>::len));
    }
}
