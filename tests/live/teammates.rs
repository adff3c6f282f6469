//! Teammates: agents that stay after their work is done, and whose messages fire no hook.

use ctxswitch_rules::texts::CARRY_ON_LINE;
use serde_json::json;

use crate::background_work::{allowing_tools, is_first_prompt, job_of, side_job};
use crate::harness::agent::{Conversation, Move};
use crate::harness::{Gate, Live, Setup, TASK, wait_for};

const IMPATIENT: &str = "[reset]\nidle_deadline = 3";

fn with_teams(backend: &str, config: &str) -> Setup {
    Setup {
        before: "export CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS=1",
        flags: "--teammate-mode in-process",
        ..allowing_tools(backend, config)
    }
}

fn start_teammate(name: &str) -> Move {
    let mut input = side_job(name);
    input["name"] = name.into();
    Move::Call("Agent", input)
}

/// A lead with one teammate, which works until the gate is opened.
fn with_teammate(setup: Setup, gate: &Gate, lead: impl Fn(&Conversation) -> Move + Send + Sync + 'static) -> Live {
    let held = gate.clone();
    let live = setup.start(move |heard| {
        if job_of(heard).is_some() {
            held.pass();
            Move::Say("the teammate's result".into())
        } else if is_first_prompt(heard) {
            start_teammate("mate")
        } else {
            lead(heard)
        }
    });
    live.submit(TASK);
    live
}

#[test]
fn a_working_teammate_reports_before_the_clear_and_an_idle_one_survives_it() {
    for backend in ["native", "tmux"] {
        let gate = Gate::default();
        let live = with_teammate(with_teams(backend, ""), &gate, |heard| match heard.news.contains("Call your") {
            true => Move::Call("SendMessage", json!({"to": "mate", "summary": "A call", "message": "Are you there?"})),
            false => heard.work(1),
        });
        gate.hold(|| {
            live.await_session("the lead to wait", |session| session["attention"].to_string().contains("for mate "));
            assert!(live.requests().is_empty());
        });
        assert_eq!(live.told("the teammate's result").resets(), 0);
        let handoff = live.handoff(&live.first_resumed());
        assert!(handoff.contains("still running: teammate "), "{handoff}");
        assert_eq!(handoff.matches("\n### ").count(), 1, "only the task is the user's: {handoff}");

        live.await_rest();
        live.submit("Call your teammate");
        let is_called = |heard: &Conversation| job_of(heard) == Some("mate") && heard.news.contains("Are you there?");
        wait_for("the teammate to be called", || live.api.heard(|all| all.iter().any(is_called)).then_some(()));
    }
}

#[test]
fn a_teammates_message_after_the_checkpoint_is_heard_and_the_lead_is_asked_again_at_once() {
    let (working, stopping, reading) = (Gate::default(), Gate::default(), Gate::default());
    let gates = (stopping.clone(), reading.clone());
    let live = with_teammate(with_teams("native", ""), &working, move |heard| {
        if heard.replies == 1 {
            gates.0.pass();
        } else if heard.news.contains("the teammate's result") {
            gates.1.pass();
        }
        heard.work(1)
    });
    // The teammate ends during the lead's turn, so its message waits for the Stop.
    stopping.hold(|| {
        working.hold(|| ());
        live.see("idle");
    });
    reading.hold(|| drop(live.expect(0, "not_cleared", "machine_input")));
    live.resumed(1);
    live.api.heard(|all| assert!(all.iter().all(|heard| !heard.told.contains("There will be no context reset"))));
}

#[test]
fn a_teammate_that_works_past_the_deadline_is_carried_through_the_reset() {
    let gate = Gate::default();
    let live = with_teammate(with_teams("native", IMPATIENT), &gate, |heard| heard.work(1));
    gate.hold(|| {
        live.resumed(0);
        live.see("All done.");
    });
    assert_eq!(live.told("the teammate's result").resets(), 1);
}

#[test]
fn in_tmux_a_teammate_that_works_past_the_deadline_sends_the_lead_back_to_work() {
    let gate = Gate::default();
    let live = with_teammate(with_teams("tmux", IMPATIENT), &gate, |heard| heard.work(1));
    gate.hold(|| assert!(live.told(CARRY_ON_LINE).told.contains(TASK)));
}

#[test]
fn a_teammate_that_was_stopped_in_mid_work_holds_no_reset() {
    let (working, stopping) = (Gate::default(), Gate::default());
    let gates = (working.clone(), stopping.clone());
    let live = with_teams("tmux", "").start(move |heard| match (job_of(heard), heard.replies) {
        (Some(job), _) => {
            if job == "slow" {
                gates.0.pass();
            }
            Move::Say("I rest.".into())
        }
        _ if heard.has_bootstrap() => heard.work(1),
        (None, 0) => start_teammate("slow"),
        (None, 1) => start_teammate("quick"),
        (None, 2) => {
            gates.1.pass();
            Move::Call("TaskStop", json!({"task_id": "slow"}))
        }
        _ => heard.work(1),
    });
    live.submit(TASK);
    working.hold(|| {
        stopping.hold(|| ());
        live.first_resumed();
    });
}
