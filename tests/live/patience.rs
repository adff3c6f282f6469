//! What the native backend waits out or goes past: a stray draft, a reload of the mod, and an agent that runs on.

use std::process::Command;
use std::time::Duration;

use ctxswitch_native::Native;
use ctxswitch_rules::reset::CALL_BUDGET;
use ctxswitch_rules::{Activity, Attempt, Backend, Clearance, Delivery, Pid, Probe};
use ctxswitch_store::Store;
use ctxswitch_sys::os;
use serde_json::{Value, json};

use crate::harness::agent::Move;
use crate::harness::{Gate, Live, Setup, TASK, binary, signal, wait_for};
use crate::hazards::at_checkpoint;
use crate::native::plain;

fn native(live: &Live) -> Native {
    let store = Store::locate(Some(live.sandbox.state()));
    Native::new(&store, os::seat_of(Pid(live.registry()[0]["pid"].as_u64().unwrap() as u32)).unwrap())
}

fn probe_until(native: &mut Native, what: &str, ready: impl Fn(&Probe) -> bool) -> Probe {
    wait_for(what, || native.probe(CALL_BUDGET).ok().filter(&ready))
}

fn await_helper(live: &Live) {
    wait_for("the helper", || live.requests().pop().filter(|request| request["stage"] == "waiting"));
}

#[test]
fn a_stray_character_is_passed_kept_and_never_sent() {
    for version in ["2.1.358", "2.1.340"] {
        let live = at_checkpoint(Setup { version, ..plain("[reset]\nidle_deadline = 3") }, |live| live.draft("ψ"));
        live.resumed(0);
        live.see("All done.");
        live.see("❯ ψ");
        live.api.heard(|all| assert!(all.iter().all(|heard| !heard.told.contains('ψ'))));
    }
}

#[test]
fn a_draft_that_keeps_changing_holds_the_reset_and_handoff_asks_again() {
    let live = at_checkpoint(plain("[reset]\nidle_deadline = 4"), |live| live.draft("half a thought"));
    wait_for("the request to end", || {
        live.terminal.type_text(".");
        live.requests().pop().filter(|request| !request["outcome"].is_null())
    });
    live.expect(0, "not_cleared", "draft");
    // The mod starts the agent again without touching the box.
    assert!(!live.told("Carry on with the task").told.contains("half a thought"));
    live.await_rest();
    live.see("❯ half a thought.");

    wait_for("an empty box", || {
        live.terminal.type_text("\x15");
        (!live.terminal.screen().contains("❯\u{a0}half")).then_some(())
    });
    live.submit("/handoff mind the gap");
    let retried = live.resumed(1);
    assert_eq!(live.requests()[0]["current_request_id"], retried["request_id"]);
    let carries_it = |request: &Value| live.handoff(request).matches("```\n/handoff mind the gap\n").count() == 1;
    // On a slow machine the agent has been asked again before the command is typed.
    assert!(carries_it(&retried) || carries_it(&live.resumed(2)));
}

#[test]
fn the_mod_clears_past_no_other_draft_than_the_one_that_was_seen() {
    let live = plain("").start(|heard| heard.work(0));
    let mut native = native(&live);
    live.draft("a");
    let probe = probe_until(&mut native, "the draft", |probe| probe.obstacle.is_some());
    live.terminal.type_text("b");
    live.see("❯ ab");
    let mut go = || Clearance::Go;
    let mut attempt = Attempt::new(&probe.token, &mut go, CALL_BUDGET);
    attempt.past_draft = true;
    assert_eq!(native.clear(attempt), Delivery::Refused("the input box holds a draft".into()));
}

#[test]
fn a_hand_over_never_ends_a_process_that_holds_a_draft() {
    let setup = Setup::new("native", "[reset]\nstrategy = \"new-session\"\nidle_deadline = 2");
    let live = at_checkpoint(setup, |live| live.draft("ψ"));
    assert!(live.expect(0, "resumed", "handed_over")["warning"].as_str().unwrap().contains("holds a draft"));
    assert_eq!(live.registry().len(), 2);
    live.see("❯ ψ");
}

#[test]
fn a_reset_survives_an_install_from_a_new_path() {
    let (mut first, gate) = (None, Gate::default());
    let held = gate.clone();
    // The mod is loaded again just as we clear, and that clear may be lost. Its deadline must not be waited for.
    let live = plain("[reset]\nclear_deadline = 600").start(move |heard| {
        heard.is_asked().then(|| held.pass());
        heard.work_on(1)
    });
    live.submit(TASK);
    gate.hold(|| {
        first = live.bridge();
        let moved = live.sandbox.root.join("tmp/ctxswitch");
        assert!(Command::new("cp").arg(binary()).arg(&moved).status().unwrap().success());
        assert!(live.sandbox.command(moved).args(["install", "60k"]).output().unwrap().status.success());
    });
    assert_eq!(live.first_resumed()["backend"], "native");
    wait_for("the reload", || live.bridge().filter(|bridge| Some(*bridge) != first));
}

#[test]
fn a_reset_that_waits_survives_a_reload() {
    let live = at_checkpoint(plain(""), |live| live.draft("wait"));
    await_helper(&live);
    let (first, source) = (live.bridge(), "home/.claude/skills/ctxswitch/hooks/register.js");
    live.sandbox.write(source, &(std::fs::read_to_string(live.sandbox.root.join(source)).unwrap() + "// newer\n"));
    wait_for("the reload", || live.bridge().filter(|bridge| Some(*bridge) != first));
    live.terminal.type_text("\x15");
    live.resumed(0);
}

#[test]
fn a_probe_waits_for_a_bridge_that_was_there_and_a_send_that_it_lost_is_proved_to_have_failed() {
    let live = plain("").start(|heard| heard.work(0));
    let mut native = native(&live);
    let before = probe_until(&mut native, "the mod", |_| true);
    let bridge = live.bridge().unwrap();
    signal("-STOP", bridge);
    let lost = native.clear(Attempt::new(&before.token, &mut || Clearance::Go, Duration::from_millis(300)));
    assert!(matches!(lost, Delivery::Unknown(_)), "{lost:?}");
    signal("-KILL", bridge);
    let after = native.probe(CALL_BUDGET).unwrap();
    assert!(after.session == before.session && live.bridge() != Some(bridge));
    probe_until(&mut native, "the proof", |probe| probe.last_send_failed);
}

#[test]
fn a_send_that_reaches_the_mod_late_does_nothing() {
    let live = plain("").start(|heard| heard.work(0));
    let mut native = native(&live);
    let before = probe_until(&mut native, "the mod", |_| true);
    let (bridge, budget) = (live.bridge().unwrap(), Duration::from_millis(300));
    signal("-STOP", bridge);
    let late = native.clear(Attempt::new(&before.token, &mut || Clearance::Go, budget));
    assert!(matches!(late, Delivery::Unknown(_)) && native.probe(budget).is_err(), "{late:?}");
    signal("-CONT", bridge);
    let after = probe_until(&mut native, "the proof", |probe| probe.last_send_failed);
    assert_eq!(after.session, before.session);
}

#[test]
fn a_background_agent_survives_a_clear_and_reports_to_the_new_session() {
    for version in ["2.1.358", "2.1.340"] {
        let (agent, turn) = (Gate::default(), Gate::default());
        let (held_agent, held_turn) = (agent.clone(), turn.clone());
        let live = Setup { version, ..plain("") }.start(move |heard| match heard.replies {
            0 if heard.news.contains("Count on; keep") => Move::Call(
                "Agent",
                json!({"description": "Side job", "prompt": "do the side job", "subagent_type": "general-purpose", "run_in_background": true}),
            ),
            0 if heard.news.contains("do the side job") => {
                held_agent.pass();
                Move::Say("the side result".into())
            }
            _ => {
                held_turn.pass();
                Move::Say("Resting.".into())
            }
        });
        let mut native = native(&live);
        let send = |native: &mut Native, line: Option<&str>, past_agents| {
            let (probe, mut go) = (native.probe(CALL_BUDGET).unwrap(), || Clearance::Go);
            let mut attempt = Attempt::new(&probe.token, &mut go, CALL_BUDGET);
            attempt.past_agents = past_agents;
            match line {
                Some(line) => native.submit(&line.parse().unwrap(), attempt),
                None => native.clear(attempt),
            }
        };
        let busy = Delivery::Refused("a turn is running".into());
        probe_until(&mut native, "the mod", |_| true);
        live.submit(TASK);
        agent.hold(|| {
            turn.hold(|| assert_eq!(send(&mut native, None, true), busy));
            let old = probe_until(&mut native, "the turn to end", |probe| !probe.in_turn);
            assert_eq!((old.activity, send(&mut native, None, false)), (Some(Activity::Busy), busy.clone()));
            live.terminal.type_text("!");
            live.see("shell mode");
            live.terminal.type_text("touch begun; until [ -e go ]; do sleep 0.1; done");
            live.see("sleep 0.1; done");
            live.terminal.type_text("\r");
            wait_for("the user's command", || live.sandbox.project().join("begun").exists().then_some(()));
            assert_eq!(send(&mut native, None, true), Delivery::Refused("a turn or a command is running".into()));
            live.sandbox.write("project/go", "");
            live.told("touch begun");
            probe_until(&mut native, "its turn to end", |probe| !probe.in_turn);
            assert_eq!(send(&mut native, None, true), Delivery::Sent);
            assert_ne!(native.probe(CALL_BUDGET).unwrap().session, old.session);
            assert_eq!(send(&mut native, Some("the first line"), true), Delivery::Sent);
            assert_eq!(live.told("the first line").replies, 0);
        });
        let report = live.told("the side result").told;
        assert!(report.contains("the first line") && !report.contains("Count on; keep"), "{report}");
    }
}
