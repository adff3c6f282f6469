//! After Esc nothing is submitted until the user speaks, at whatever point of a reset it is pressed.

use ctxswitch_rules::texts::CARRY_ON_LINE;
use serde_json::json;

use crate::harness::agent::{Conversation, Move, bash};
use crate::harness::{Gate, Live, Setup, TASK, UNTIL_GO, wait_for};

/// Claude Code 2.1.278 fires no hook on Esc.
const ROUTES: [(&str, &str); 2] = [("2.1.358", "native"), ("2.1.278", "tmux")];

/// Presses Esc while the model is working out its reply to the first request for which `when` holds.
fn esc_when(config: &str, when: fn(&Conversation) -> bool, agent: fn(&Conversation) -> Move) {
    for (version, backend) in ROUTES {
        let gate = Gate::default();
        let held = gate.clone();
        let live = Setup { version, ..Setup::new(backend, config) }.start(move |heard| {
            if when(heard) {
                held.pass();
            }
            if heard.news.contains("go on, please") { Move::Say("As you wish.".into()) } else { agent(heard) }
        });
        live.submit(TASK);
        let mut requests = 0;
        gate.hold(|| {
            requests = live.api.heard(<[_]>::len);
            live.terminal.type_text("\x1b");
            wait_for("the turn to end", || (live.registry()[0]["status"] == "idle").then_some(()));
        });
        assert_waits_for_the_user(&live, requests);
    }
}

/// The model, which has had so many `requests`, gets no other before the user's next prompt.
fn assert_waits_for_the_user(live: &Live, requests: usize) {
    let is_unmoved = || live.api.heard(|all| assert_eq!(all.len(), requests, "{}", all.last().unwrap().news));
    // In these states the supervisor has no time set at which it would send anything.
    live.await_session("the session to be left to the user", |session| {
        is_unmoved();
        let is_reported = session["reset_state"] == "watching" && !session["attention"].is_null();
        session["run_state"] == "needs_user" || (session["state"] == "idle" && is_reported)
    });
    is_unmoved();
    // Esc before any reply puts the prompt back in the box.
    wait_for("an empty box", || {
        live.terminal.type_text("\x15\x7f");
        live.terminal.screen().lines().any(|row| row.trim_end() == "❯").then_some(())
    });
    live.submit("go on, please");
    live.told("go on, please");
}

#[test]
fn esc_just_after_the_checkpoint_is_obeyed() {
    esc_when("", Conversation::is_asked, |heard| heard.work(1));
    esc_when("[reset]\nbackground_shells = \"wait\"", Conversation::has_just_checkpointed, |heard| heard.work(1));
}

#[test]
fn esc_after_a_rejected_checkpoint_is_obeyed() {
    let agent = |heard: &Conversation| match heard.inbox() {
        Some(path) => Move::Call("Write", json!({"file_path": path, "content": "nonsense"})),
        None => heard.work(1),
    };
    esc_when("", |heard| heard.news.contains("was not accepted"), agent);
}

#[test]
fn esc_at_the_line_that_restarts_the_agent_is_obeyed() {
    // An agent that will not write a checkpoint is sent back to its work by that line.
    let agent = |heard: &Conversation| if heard.inbox().is_some() { Move::Say("No.".into()) } else { heard.work(1) };
    esc_when("", |heard| heard.news.contains(CARRY_ON_LINE), agent);
}

#[test]
fn esc_at_the_new_sessions_first_prompt_is_obeyed() {
    esc_when("[reset]\nack_deadline = 3", |heard| heard.has_bootstrap() && heard.replies == 0, |heard| heard.work(1));
}

#[test]
fn esc_during_a_slow_stop_hook_cancels_the_reset() {
    // Ours has returned by the time that this one shows itself, and its look at the input box is still fresh.
    let command = format!(
        "until ls ~/.local/state/ctxswitch/requests/*/checkpoint.json; do sleep 0.02; done; sleep 0.1; touch slow; {UNTIL_GO}"
    );
    let settings = json!({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}});
    let live = Setup { version: "2.1.278", settings, ..Setup::new("tmux", "") }
        .ending_with_stop()
        .start(|heard| heard.work(1));
    live.submit(TASK);
    live.await_file("slow");
    let requests = live.api.heard(<[_]>::len);
    live.terminal.type_text("\x1b");
    live.expect(0, "not_cleared", "interrupted");
    assert_waits_for_the_user(&live, requests);
}

/// At the first request for which `when` holds, the user queues a `!command` and presses Esc, so that the command starts
/// a turn. The user types a prompt while the model works out its `answer` to the command.
fn prompt_in_a_commands_turn(when: fn(&Conversation) -> bool, answer: fn() -> Move) -> Live {
    let gates = [Gate::default(), Gate::default()];
    let held = gates.clone();
    // The context must have room to grow, for a refused ask to be tried again.
    let tokens =
        |heard: &Conversation| heard.tokens().min(130_000) + 30_000 * u64::from(heard.told.contains("once more"));
    let live = Setup { tokens, ..Setup::new("native", "") }.start(move |heard| {
        if heard.news.contains("output-7") {
            held[1].pass();
            return answer();
        } else if when(heard) {
            held[0].pass();
        }
        heard.work_until(heard.resets() > 0 || (heard.replies > 12 && !heard.told.contains("once more")))
    });
    live.submit(TASK);
    gates[0].hold(|| {
        live.submit("!echo output-$((3+4))");
        live.see("queued");
        live.terminal.type_text("\x1b");
        live.see("Interrupted");
    });
    gates[1].hold(|| {
        live.submit("go on, please");
        live.see("queued");
    });
    live
}

fn is_below_the_limit(heard: &Conversation) -> bool {
    heard.replies == 1
}

#[test]
fn a_prompt_that_joins_a_running_turn_leaves_the_esc_standing_and_the_work_going() {
    for when in [is_below_the_limit, |heard: &Conversation| heard.inbox().is_some()] {
        let live = prompt_in_a_commands_turn(when, || bash("true"));
        live.see("until you send a prompt between turns");
        live.see("All done.");
        assert_eq!(live.requests(), [] as [serde_json::Value; 0]);
        live.await_session("the turn to end", |session| session["state"] == "idle");
        live.submit("once more");
        live.resumed(0);
    }
}

#[test]
fn a_queued_prompt_that_starts_a_turn_lifts_the_esc() {
    prompt_in_a_commands_turn(is_below_the_limit, || Move::Say("Seven.".into())).resumed(0);
}
