//! The limit is never off: whatever kept a reset from happening, the agent is asked again.

use ctxswitch_rules::Time;
use serde_json::{Value, json};

use crate::harness::agent::{Conversation, Move, checkpoint};
use crate::harness::{GIT_PROJECT, Gate, Live, Setup, TASK};
use crate::native::plain;

const NO_RESET: &str = "There will be no context reset";

/// A context that goes on growing for longer than the default one.
fn growing(setup: Setup) -> Setup {
    Setup { tokens: |heard| heard.tokens() + 4000 * heard.replies, ..setup }
}

/// Installs a limit that only `/handoff` gets past.
fn with_high_limit(setup: Setup) -> Setup {
    Setup { install: |sandbox| drop(sandbox.ctxswitch(&["install", "900k"])), ..setup }
}

fn save(path: String, contents: &Value) -> Move {
    Move::Call("Write", json!({"file_path": path, "content": contents.to_string()}))
}

#[test]
fn a_prompt_just_after_the_checkpoint_cancels_the_reset_and_the_agent_is_asked_again() {
    let gate = Gate::default();
    let held = gate.clone();
    let live = growing(Setup { before: GIT_PROJECT, ..Setup::new("auto", "") }).start(move |heard| {
        if heard.is_asked() {
            held.pass();
        }
        heard.work_on(1)
    });
    live.submit(TASK);
    gate.hold(|| live.draft("also mind the tests"));
    live.await_reason(0, "draft");
    live.terminal.type_text("\r");
    live.expect(0, "not_cleared", "user_input");
    assert!(live.told("also mind the tests").news.contains(NO_RESET));
    let handoff = live.handoff(&live.resumed(1));
    assert!(handoff.contains("also mind the tests") && handoff.contains("counting-branch"), "{handoff}");
}

#[test]
fn after_four_rejected_checkpoints_the_agent_works_on_and_is_asked_again() {
    let live = growing(plain("")).start(|heard| match heard.inbox() {
        Some(path) if !heard.told.contains(NO_RESET) => save(path, &json!({"task": "and nothing else"})),
        _ => heard.work_on(1),
    });
    live.submit(TASK);
    let sent_back = live.told(NO_RESET);
    assert_eq!(sent_back.calls.iter().filter(|(tool, _)| tool == "Write").count(), 4);
    live.resumed(0);
}

#[test]
fn when_a_hook_denies_the_checkpoint_the_agent_works_on_and_the_user_sees_why() {
    let command = "[ -e allowed ] || { echo No writes outside the project. >&2; exit 2; }";
    let hooks = json!({"PreToolUse": [{"matcher": "Write", "hooks": [{"type": "command", "command": command}]}]});
    let gate = Gate::default();
    let held = gate.clone();
    let live = growing(Setup { settings: json!({"hooks": hooks}), ..plain("") }).start(move |heard| {
        if heard.news.contains(NO_RESET) {
            held.pass();
        } else if heard.news.contains("No writes outside") {
            return Move::Say("I may not write it.".into());
        }
        heard.work_on(1)
    });
    live.submit(TASK);
    gate.hold(|| {
        live.see("nothing was cleared: the checkpoint could not be written");
        let problem = live.session()["attention"]["problem"].to_string();
        assert!(problem.contains("No writes outside the project."), "{problem}");
        live.sandbox.write("project/allowed", "");
    });
    live.resumed(0);
}

/// Calls a tool only when ctxswitch tells it to, and gives its checkpoints this status.
fn chatting(status: &'static str) -> impl Fn(&Conversation) -> Move {
    move |heard| {
        if let Some(path) = heard.inbox() {
            let mut contents = checkpoint();
            contents["status"] = status.into();
            save(path, &contents)
        } else if heard.has_just_checkpointed() && heard.told.contains("/handoff") {
            Move::Say("Postgres or SQLite?".into())
        } else if heard.has_bootstrap() {
            heard.follow_ctxswitch().unwrap_or(Move::Say("I have read it.".into()))
        } else {
            heard
                .follow_ctxswitch()
                .unwrap_or(Move::Say(format!("Answer {}.", heard.told.matches("Question ").count())))
        }
    }
}

/// Asks one question, and waits until all that follows from it has ended.
fn ask(live: &Live, number: usize) {
    live.submit(&format!("Question {number}"));
    live.told(&format!("Question {number}"));
    live.await_rest();
}

#[test]
fn a_chat_with_no_tool_calls_is_reset() {
    let live = plain("").start(chatting("continue"));
    // The third reply reaches the limit. Its size can reach the transcript too late for its own Stop.
    let reset_after = (1..=4).find(|number| {
        ask(&live, *number);
        !live.requests().is_empty()
    });
    assert!(matches!(reset_after, Some(3 | 4)), "{reset_after:?}");
    assert!(live.handoff(&live.resumed(0)).contains("Question 1"));
}

/// The new session has read its handoff, shows `reply` from the old one, and has been sent nothing more.
fn assert_shows_and_waits(live: &Live, status: &str, reply: &str) {
    live.resumed(0);
    live.see("I have read it.");
    live.await_rest();
    live.see("before the reset, the agent said");
    live.see(reply);
    assert_eq!(live.session()["run_state"], if status == "done" { "idle" } else { "needs_user" });
    let last = live.api.heard(|all| all.last().unwrap().clone());
    assert!(last.replies <= 1 && last.told.contains("start no work"), "{}", last.told);
}

#[test]
fn done_or_waiting_on_every_turn_puts_the_reset_off_once() {
    for (backend, status) in [("native", "done"), ("tmux", "waiting")] {
        let live = Setup::new(backend, "").start(chatting(status));
        let put_off_at = (1..=4).find(|number| {
            ask(&live, *number);
            live.session()["reset_state"] == "resting"
        });
        let last = put_off_at.expect("the agent was not asked") + 1;
        live.see("so nothing was cleared");
        assert!(live.requests().is_empty());
        ask(&live, last);
        assert_shows_and_waits(&live, status, &format!("Answer {last}."));
    }
}

#[test]
fn handoff_wins_over_done_and_waiting() {
    for (backend, status) in [("native", "waiting"), ("tmux", "done")] {
        let live = with_high_limit(Setup::new(backend, "")).start(chatting(status));
        ask(&live, 1);
        live.submit("/handoff");
        assert_shows_and_waits(&live, status, "Postgres or SQLite?");
    }
}

/// Claude Code and all that it starts read their wall clock's offset from the file `clock`.
#[cfg(target_os = "linux")]
#[test]
fn readings_and_deadlines_go_on_when_the_wall_clock_steps_back_an_hour() {
    let before = "echo +0 > ../clock
        export LD_PRELOAD=$(faketime -m -f +0 printenv LD_PRELOAD) FAKETIME_TIMESTAMP_FILE=$PWD/../clock
        export FAKETIME_NO_CACHE=1 FAKETIME_DONT_FAKE_MONOTONIC=1 NO_FAKE_STAT=1";
    let (working, stopping) = (Gate::default(), Gate::default());
    let gates = (working.clone(), stopping.clone());
    let setup = Setup { before, ..Setup::new("tmux", "[reset]\nidle_deadline = 3") };
    let live = growing(setup).start(move |heard| {
        if heard.replies == 1 {
            gates.0.pass();
        } else if heard.is_asked() {
            gates.1.pass();
        }
        heard.work_on(1)
    });
    let set_clock = |offset| {
        live.sandbox.write("clock.new", offset);
        std::fs::rename(live.sandbox.root.join("clock.new"), live.sandbox.root.join("clock")).unwrap();
    };
    live.submit(TASK);
    working.hold(|| set_clock("-1h\n"));
    stopping.hold(|| live.draft("x"));
    let request = live.await_reason(0, "draft");
    set_clock("-2h\n");
    let made = Time::parse(request["stages"][0]["at"].as_str().unwrap()).unwrap();
    assert!(Time::now().since(made).as_secs() >= 3600, "this test needs faketime");
    live.expect(0, "not_cleared", "draft");
    live.terminal.type_text("\x7f");
    live.first_resumed();
}
