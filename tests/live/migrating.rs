//! context-reset's command lines, from the agent's Bash.

use serde_json::json;

use crate::harness::agent::{Move, bash, between};
use crate::harness::{Gate, Live, Sandbox, Setup, TASK, binary, wait_for};

/// `context-reset` is a copy, and `new-session` is a link.
fn add_names(sandbox: &Sandbox) {
    let script = r#"mkdir ../bin ../other && cp "$0" ../bin/context-reset && ln -s "$0" ../bin/new-session"#;
    assert!(sandbox.command("sh").args(["-c", script]).arg(binary()).status().unwrap().success());
}

fn installed() -> Setup {
    let install = |sandbox: &Sandbox| {
        add_names(sandbox);
        sandbox.ctxswitch(&["install", "60k"]);
    };
    Setup {
        install,
        settings: json!({"permissions": {"allow": ["Bash"]}}),
        ..Setup::new("auto", "[revive]\nenabled = true\n[reset]\nidle_deadline = 15")
    }
}

/// The first session runs `line`, and waits at `gate` before its last reply.
fn running(setup: Setup, line: &'static str, gate: Option<Gate>) -> Live {
    let live = setup.start(move |heard| match between(&heard.news, "] Read all of ", ", then TODO.md") {
        Some(path) => Move::Call("Read", json!({"file_path": path})),
        None if heard.replies == 0 => bash(&format!("../bin/{line}")),
        None => {
            gate.iter().for_each(Gate::pass);
            Move::Say("Over to you.".into())
        }
    });
    live.terminal.run(&["new-window", "-d", "-n", "spare", "sleep 600"]);
    live.submit(TASK);
    live
}

fn await_windows(live: &Live, count: usize) {
    wait_for("the windows", || (live.terminal.run(&["list-windows"]).lines().count() == count).then_some(()));
}

#[test]
fn context_reset_hands_over_and_closes_the_old_tab() {
    let live = running(installed(), "context-reset --project-dir $CLAUDE_PROJECT_DIR", None);
    assert_eq!(live.expect(0, "resumed", "handed_over")["stage"], "retired");
    assert!(live.told("Part 4.").told.contains(TASK));
    await_windows(&live, 2);
}

#[test]
fn new_session_trusts_another_project_and_leaves_the_caller_running() {
    let live = running(installed(), "new-session --project-dir . --target-project ../other", None);
    live.expect(0, "resumed", "handed_over");
    live.see("Over to you.");
    assert_eq!(live.registry().len(), 2);
}

#[test]
fn a_stop_ends_the_session_with_or_without_our_hooks_and_is_no_crash() {
    for setup in [installed(), Setup { install: add_names, ..installed() }] {
        let gate = Gate::default();
        let live = running(setup, "context-reset --stop", Some(gate.clone()));
        gate.hold(|| {
            wait_for("the stop to wait", || {
                live.requests().first().filter(|it| it["reason_code"].is_string()).map(drop)
            });
            assert_eq!(live.registry().len(), 1);
        });
        live.expect(0, "resumed", "exited");
        await_windows(&live, 1);
        let state = std::fs::read_to_string(live.sandbox.project().join("SESSION_STATE.md")).unwrap();
        assert!(state.contains(TASK), "{state}");
        let supervisors = || {
            crate::harness::processes_in(&live.sandbox.root.join("home")).into_iter().any(|pid| {
                ctxswitch_sys::os::started_with(pid)
                    .is_some_and(|it| it.arguments.iter().any(|word| word == "supervise"))
            })
        };
        wait_for("the supervisor to end", || (!supervisors()).then_some(()));
        let status = live.sandbox.ctxswitch(&["status"]);
        assert_eq!((&status["interrupted"], &status["needs_user"]), (&json!([]), &json!(false)), "{status:#}");
        assert!(live.registry().is_empty());
    }
}

#[test]
fn a_stop_never_takes_a_draft() {
    let gate = Gate::default();
    let live = running(installed(), "new-session --stop", Some(gate.clone()));
    gate.hold(|| live.draft("one more thing"));
    live.expect(0, "not_cleared", "draft");
    live.see("one more thing");
    assert_eq!(live.registry().len(), 1);
}

#[test]
fn a_session_that_was_stopped_can_be_resumed_and_reset() {
    let live = installed().start(|heard| match heard.replies {
        _ if heard.told.contains("Take it up again") || heard.told.contains("handoff.md") => heard.work(1),
        0 => bash("../bin/new-session --stop"),
        _ => Move::Say("Over to you.".into()),
    });
    live.terminal.run(&["new-window", "-d", "sleep 600"]);
    live.submit(TASK);
    let stopped = live.expect(0, "resumed", "exited");
    let line = format!("claude --permission-mode manual --resume {} 'Take it up again'", stopped["session_id"]);
    live.terminal.run(&["new-window", "-c", live.sandbox.project().to_str().unwrap(), &line]);
    assert_eq!(live.resumed(1)["session_id"], stopped["session_id"]);
}
