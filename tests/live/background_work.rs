//! Work that runs beside the conversation: which of it holds a reset back, and what survives the clear.

use std::sync::atomic::{AtomicUsize, Ordering};

use ctxswitch_rules::texts::{CARRY_ON_LINE, START_NOTHING};
use serde_json::{Value, json};

use crate::harness::agent::{Conversation, Move, bash, between};
use crate::harness::{GIT_PROJECT, Gate, Live, Setup, TASK, UNTIL_GO};

pub fn allowing_tools(backend: &str, config: &str) -> Setup {
    Setup { settings: json!({"permissions": {"allow": ["Bash", "Monitor"]}}), ..Setup::new(backend, config) }
}

pub fn is_first_prompt(heard: &Conversation) -> bool {
    heard.replies == 0 && heard.news.contains("Count on; keep")
}

pub fn side_job(name: &str) -> Value {
    json!({"description": "Side job", "prompt": format!("do side job {name}."), "subagent_type": "general-purpose"})
}

/// The name of its job, if this is the conversation of an agent that the lead has started.
pub fn job_of(heard: &Conversation) -> Option<&str> {
    between(&heard.told, "do side job ", ".").filter(|_| !heard.told.contains("Count on; keep"))
}

#[test]
fn a_monitor_holds_no_reset_and_its_events_reach_the_new_session() {
    for backend in ["native", "tmux"] {
        let live = allowing_tools(backend, "").start(|heard| {
            let command = format!("{UNTIL_GO}; echo event-$((6*7)); sleep 60");
            match is_first_prompt(heard) {
                true => {
                    Move::Call("Monitor", json!({"description": "The log", "command": command, "timeout_ms": 120_000}))
                }
                false => heard.work(1),
            }
        });
        live.submit(TASK);
        let handoff = live.handoff(&live.resumed(0));
        assert!(handoff.contains("still running: monitor "), "{handoff}");
        live.sandbox.write("project/go", "");
        assert_eq!(live.told("event-42").resets(), 1);
    }
}

#[test]
fn a_lead_that_always_has_two_agents_running_is_reminded_until_it_has_drained() {
    let gates = [Gate::default(), Gate::default(), Gate::default()];
    let (held, started) = (gates.clone(), AtomicUsize::new(0));
    let live = Setup { before: GIT_PROJECT, ..Setup::new("auto", "") }.start(move |heard| {
        if let Some(job) = job_of(heard).filter(|_| heard.replies == 0) {
            held[job.parse::<usize>().unwrap()].pass();
            return Move::Say(format!("result {job}"));
        }
        // It replaces the first agent that reports, in spite of the reminder.
        let wanted = if heard.told.contains("result 0") { 3 } else { 2 };
        if started.load(Ordering::SeqCst) < wanted {
            return Move::Call("Agent", side_job(&started.fetch_add(1, Ordering::SeqCst).to_string()));
        }
        match heard.news.contains(START_NOTHING) && heard.inbox().is_none() {
            true => Move::Say("I start nothing.".into()),
            false => heard.work(1),
        }
    });
    live.submit(TASK);
    for (job, gate) in gates.iter().enumerate() {
        gate.hold(|| {
            live.await_session("the lead to wait", |session| session["attention"].to_string().contains("waits for"));
            assert!(live.requests().is_empty());
        });
        let report = live.told(&format!("result {job}"));
        assert!(report.resets() == 0 && report.news.contains(START_NOTHING), "{}", report.news);
    }
    live.first_resumed();
}

/// A lead whose one agent reports only when the gate is opened.
fn with_silent_agent(backend: &str, gate: &Gate) -> Live {
    let held = gate.clone();
    let live = Setup::new(backend, "[reset]\nidle_deadline = 3").start(move |heard| {
        if job_of(heard).is_some() {
            held.pass();
            Move::Say("the late result".into())
        } else if is_first_prompt(heard) {
            Move::Call("Agent", side_job("one"))
        } else {
            heard.work(1)
        }
    });
    live.submit(TASK);
    live
}

#[test]
fn an_agent_that_does_not_report_in_time_is_carried_through_the_reset() {
    let gate = Gate::default();
    let live = with_silent_agent("native", &gate);
    gate.hold(|| {
        let handoff = live.handoff(&live.resumed(0));
        assert!(handoff.contains("still running: subagent "), "{handoff}");
        live.see("All done.");
    });
    assert_eq!(live.told("the late result").resets(), 1);
}

/// A running agent keeps Claude Code busy, so a backend that types cannot know that a clear is safe.
#[test]
fn in_tmux_an_agent_that_does_not_report_in_time_sends_the_lead_back_to_work() {
    let gate = Gate::default();
    let live = with_silent_agent("tmux", &gate);
    gate.hold(|| {
        assert!(live.told(CARRY_ON_LINE).told.contains(TASK));
        assert!(live.requests().is_empty());
    });
}

#[test]
fn a_shell_that_ends_after_a_new_tab_took_over_does_not_wake_the_old_session() {
    let (stopping, working) = (Gate::default(), Gate::default());
    let gates = (stopping.clone(), working.clone());
    let setup = allowing_tools("native", "[reset]\nstrategy = \"new-session\"\nidle_deadline = 3");
    let live = setup.start(move |heard| {
        if is_first_prompt(heard) {
            return Move::Call("Bash", json!({"command": UNTIL_GO, "run_in_background": true}));
        } else if heard.news.contains("<task-notification>") {
            return bash("touch done-twice");
        } else if heard.news.contains("are you there") {
            return Move::Say("I am here.".into());
        } else if heard.is_asked() {
            gates.0.pass();
        } else if heard.resets() == 1 {
            gates.1.pass();
        }
        heard.work(1)
    });
    live.submit(TASK);
    // The draft keeps the old process from being ended.
    stopping.hold(|| live.draft("are you there"));
    working.hold(|| {
        let retired = |session: &Value| session["reset_state"] == "retired";
        live.await_session("the old session to retire", retired);
        live.sandbox.write("project/go", "");
        live.see("A session in another tab has taken over");
    });
    live.expect(0, "resumed", "handed_over");
    live.api.heard(|all| assert!(all.iter().all(|heard| !heard.told.contains("<task-notification>"))));
    assert!(!live.sandbox.project().join("done-twice").exists());

    live.terminal.type_text("\r");
    live.see("I am here.");
}
