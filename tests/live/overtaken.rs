//! A background task reports after our last look, so that the clear is queued behind the turn that the report starts.

use serde_json::json;

use crate::background_work::{allowing_tools, is_first_prompt};
use crate::harness::agent::{Conversation, Move, bash};
use crate::harness::{Gate, Live, Setup, TASK, UNTIL_GO, wait_for};
use crate::headless::{Rig, bare};

/// Ends the background task, and returns once its report has begun a turn.
const REPORT: &str = r#"touch "$HOME/../project/go"
    until grep -rq '"operation":"dequeue"' "$CLAUDE_CONFIG_DIR/projects" --include '*.jsonl' &&
        grep -rq '<status>completed' "$CLAUDE_CONFIG_DIR/projects"; do sleep 0.05; done"#;

/// A tmux that holds back the first Enter for that. With a file named `no-up`, it never delivers Up.
fn slow_tmux(live: &Live) {
    let script = format!(
        r#"#!/bin/bash
PATH=${{PATH#*:}}
[ "$3" = load-buffer ] || exec tmux "$@"
keys=$(cat; echo .)
if [ "$keys" = $'\r.' ] && [ ! -e "$HOME/../project/go" ]; then
    {REPORT}
    tmux "$2" send-keys -t "$TMUX_PANE" Enter && echo sent
elif [ "$keys" = $'\e[A.' ] && [ -e "$HOME/no-up" ]; then echo refused
else printf %s "${{keys%.}}" | tmux "$@"; fi
"#
    );
    live.sandbox.write_program("tmp/bin/tmux", &script);
}

fn agent(gate: &Gate) -> impl Fn(&Conversation) -> Move + use<> {
    let gate = gate.clone();
    move |heard| {
        if is_first_prompt(heard) {
            Move::Call("Bash", json!({"command": UNTIL_GO, "run_in_background": true}))
        } else if heard.news.contains("<task-notification>") && heard.resets() == 0 {
            gate.pass();
            bash("echo late-work-$((6*7))")
        } else if heard.news.contains("late-work-42") && heard.resets() == 0 && !heard.told.contains("Handoff") {
            heard.follow_ctxswitch().unwrap_or(Move::Say("The report is dealt with.".into()))
        } else {
            heard.work_on(1)
        }
    }
}

fn overtaken(config: &str, gate: &Gate, delivers_up: bool) -> Live {
    let setup = Setup { before: "PATH=$HOME/../tmp/bin:$PATH", ..allowing_tools("tmux", config) };
    let live = setup.start(agent(gate));
    slow_tmux(&live);
    (!delivers_up).then(|| live.sandbox.write("home/no-up", ""));
    live.submit(TASK);
    live
}

fn successor_with_handoff(live: &Live) -> Conversation {
    wait_for("the new session to read its handoff", || {
        live.api.heard(|all| all.iter().find(|heard| heard.resets() == 1).cloned())
    })
}

#[test]
fn a_queued_clear_is_taken_back_and_the_agent_is_asked_again() {
    let gate = Gate::default();
    let live = overtaken("", &gate, true);
    gate.hold(|| {
        live.expect(0, "not_cleared", "machine_input");
        wait_for("an empty box", || (!live.terminal.screen().contains("/clear")).then_some(()));
    });
    let request = live.resumed(1);
    assert_eq!(request["session_id"], live.requests()[0]["session_id"]);
    assert_eq!(live.told("late-work-42").resets(), 0, "the turn ran in the old session");
    assert!(!live.handoff(&request).contains("After the checkpoint"));
}

#[test]
fn a_clear_that_runs_all_the_same_hands_over_the_erased_turn_and_every_word() {
    let gate = Gate::default();
    let live = overtaken("", &gate, false);
    gate.hold(|| {
        live.see("to edit queued");
        live.submit("and never touch main");
    });
    let told = successor_with_handoff(&live).told;
    for part in [TASK, "sent it too; do it once)", "After the checkpoint", "echo late-work-", "is dealt with"] {
        assert!(
            told.contains(part),
            "{part} is missing from {:?}",
            told.split_once("# Handoff").map(|(_, handoff)| handoff)
        );
    }
    assert!(!told.contains("still running: shell"), "{told}");
    live.resumed(0);
}

#[test]
fn a_clear_that_runs_after_its_deadline_still_gets_its_handoff() {
    for words in [None, Some("and never touch main")] {
        let gate = Gate::default();
        let live = overtaken("[reset]\nclear_deadline = \"3s\"", &gate, false);
        gate.hold(|| {
            live.expect(0, "clear_uncertain", "clear_unconfirmed");
            words.into_iter().for_each(|words| live.submit(words));
        });
        let told = successor_with_handoff(&live).told;
        for part in [TASK, "After the checkpoint", "echo late-work-"].into_iter().chain(words) {
            assert!(
                told.contains(part),
                "{part} is missing from {:?}",
                told.split_once("# Handoff").map(|(_, handoff)| handoff)
            );
        }
    }
}

#[test]
fn run_takes_a_queued_clear_back() {
    let gate = Gate::default();
    gate.open();
    let rig = Rig::new(Setup { settings: json!({"permissions": {"allow": ["Bash"]}}), ..bare() }, agent(&gate));
    let script = format!(
        r#"#!/bin/bash
exec claude "$@" < <(while IFS= read -r row; do
    if [[ $row == *'"/clear"'* && ! -e go ]]; then {REPORT}; sleep 0.3; fi
    printf '%s\n' "$row"
done)
"#
    );
    let slow = rig.sandbox.write_program("tmp/bin/claude-slow", &script);
    let mut run = rig.sandbox.command(crate::harness::binary());
    let ran = run.args(["run", "--"]).arg(slow).args(["--permission-mode", "manual", "-p", TASK]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&ran.stdout), "All done.\n", "{ran:?}");
    let requests = rig.sandbox.ctxswitch(&["status"])["requests"].clone();
    assert_eq!(
        (&requests[0]["outcome"], &requests[1]["outcome"]),
        (&json!("not_cleared"), &json!("resumed")),
        "{requests:#}"
    );
    let is_asked_after = |heard: &Conversation| heard.told.contains("late-work-42") && heard.is_asked();
    assert!(rig.api.heard(|all| all.iter().any(is_asked_after)), "the checkpoint was written after the report's turn");
}
