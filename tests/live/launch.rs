//! Handing work to a new tab, and sharing a task list.

use serde_json::json;

use crate::harness::agent::{Conversation, Move, bash, between};
use crate::harness::{Kind, Live, Setup, TASK, binary, wait_for};

fn allowing_bash(backend: &str, config: &str) -> Setup {
    Setup { settings: json!({"permissions": {"allow": ["Bash"]}}), ..Setup::new(backend, config) }
}

/// The first session runs `new-session` with these arguments, and the second reads what it is pointed to.
fn launching(setup: Setup, arguments: &'static str) -> Live {
    let live = setup.start(move |heard| match between(&heard.news, "] Read all of ", ", then TODO.md") {
        Some(path) => Move::Call("Read", json!({"file_path": path})),
        None if heard.replies == 0 => bash(&format!("{} new-session {arguments}", binary().display())),
        None => Move::Say("Over to you.".into()),
    });
    live.submit(TASK);
    live
}

/// The old session has ended, its tab is still there, and the new session has the task.
fn handed_over_in(terminal: Kind) -> Live {
    let live = launching(Setup { terminal, ..allowing_bash("auto", "") }, "");
    let request = live.expect(0, "resumed", "handed_over");
    assert_eq!(request["stage"], "retired", "{request:#}");
    assert!(live.told("Part 4.").told.contains(TASK));
    live.see("claude has exited");
    assert_eq!(
        live.registry().iter().map(|entry| &entry["sessionId"]).collect::<Vec<_>>(),
        [&request["new_session_id"]]
    );
    live
}

#[test]
fn a_hand_over_in_tmux_ends_the_old_session_and_leaves_its_tab() {
    let live = handed_over_in(Kind::Tmux);
    let windows = live.terminal.run(&["list-windows", "-F", "#{window_active} #{window_name} #{window-status-style}"]);
    assert!(windows.contains("0 project fg=black,bg=#"), "{windows}");
}

#[test]
#[ignore = "needs Herdr, named by HERDR_BIN"]
fn a_hand_over_in_herdr_ends_the_old_session_and_leaves_its_tab() {
    handed_over_in(Kind::Herdr);
}

#[test]
fn the_limit_can_take_the_new_session_route() {
    let live = Setup::new("tmux", "[reset]\nstrategy = \"new-session\"").start(|heard| heard.work(2));
    live.submit(TASK);
    (0..2).for_each(|index| assert_eq!(live.expect(index, "resumed", "handed_over")["stage"], "retired"));
    assert_eq!(live.handoff(&live.requests()[1]).matches("\n### ").count(), 1);
    assert!(live.told("this is reset 2;").told.contains(TASK));
}

#[test]
fn a_switch_to_a_project_without_ctxswitch_works_once_it_is_trusted() {
    let setup = Setup { before: "mkdir '../other.v2: #(x);'", ..allowing_bash("auto", "") };
    let live = launching(setup, "--project-dir '../other.v2: #(x);' --trust --close-tab");
    live.expect(0, "resumed", "handed_over");
    assert!(live.told("Part 4.").told.contains(TASK));
    assert!(live.registry()[0]["cwd"].as_str().unwrap().ends_with("other.v2: #(x);"));
    wait_for("the old pane to close", || {
        (live.terminal.run(&["list-windows", "-F", "#{window_name}"]) == "other_v2_ #(x);\n").then_some(())
    });
}

#[test]
fn a_launch_that_stops_at_the_trust_dialog_leaves_the_old_session_alive() {
    let live = launching(Setup { before: "mkdir ../other", ..allowing_bash("auto", "") }, "--project-dir ../other");
    let request = live.expect(0, "not_cleared", "trust_dialog");
    live.see("Over to you.");
    assert!(live.registry().iter().any(|entry| entry["sessionId"] == request["session_id"]));
}

#[test]
fn with_no_terminal_at_all_a_session_starts_in_the_background() {
    let live = Setup::new("auto", "").start(|_| Move::Say("Hello.".into()));
    let mut command = live.sandbox.command(binary());
    let output = command
        .args(["new-session", "--prompt", "hello there", "--json"])
        .env("TMUX_TMPDIR", &live.sandbox.root)
        .output()
        .unwrap();
    let launched: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let attach = launched["attach"].as_str().unwrap();
    assert!(
        live.sandbox
            .command("sh")
            .args(["-c", &format!("{} kill-server", attach.split(" attach").next().unwrap())])
            .status()
            .unwrap()
            .success()
    );
    assert_eq!((&launched["outcome"], &launched["launcher"]), (&json!("resumed"), &json!("background")));
}

/// Claims a task, does it, ticks it and stops, whenever it is told to go on.
fn worker(heard: &Conversation) -> Move {
    let claim = format!("{} task claim", binary().display());
    let claimed = heard
        .news
        .lines()
        .find(|line| line.contains(" pid ") && line.starts_with('T'))
        .and_then(|line| line.split(' ').next());
    match claimed {
        Some(id) => bash(&format!(
            "echo {id} >> done; sleep 0.3; until mkdir lock; do sleep 0.05; done; sed -i.old 's/. . {id}/[x] {id}/' TODO.md; rmdir lock"
        )),
        None if heard.told.contains("checkpoint to ")
            && !heard.told.contains("/inbox/\n")
            && !heard.has_just_checkpointed() =>
        {
            Conversation { news: heard.told.clone(), ..heard.clone() }.work(0)
        }
        None if heard.news.contains("task claim` and do") => bash(&claim),
        None => heard.work(0),
    }
}

#[test]
fn two_sessions_finish_six_tasks_through_resets_and_do_none_twice() {
    let before = "for n in 1 2 3 4 5 6; do echo \"- [ ] T$n job\"; done > TODO.md";
    let live = Setup { before, ..allowing_bash("auto", "[keep_going]\nenabled = true") }.start(worker);
    live.terminal.run(&[
        "new-window",
        "-d",
        "-c",
        live.sandbox.project().to_str().unwrap(),
        "claude",
        "--permission-mode",
        "manual",
        "Work on TODO.md",
    ]);
    wait_for("the second session", || (live.registry().len() == 2).then_some(()));
    live.submit("Work on TODO.md");
    wait_for("the list to be finished", || (live.sandbox.ctxswitch(&["task", "stats"])["done"] == 6).then_some(()));
    let mut done: Vec<String> =
        std::fs::read_to_string(live.sandbox.project().join("done")).unwrap().lines().map(String::from).collect();
    done.sort();
    assert_eq!(done, ["T1", "T2", "T3", "T4", "T5", "T6"]);
    assert!(live.requests().iter().filter(|request| request["outcome"] == "resumed").count() >= 2);
}

#[test]
#[ignore = "needs gnome-terminal, Xvfb and D-Bus"]
fn a_session_starts_in_gnome_terminal() {
    let live = Setup::new("auto", "").start(|_| Move::Say("Hello.".into()));
    let mut command = live.sandbox.command("xvfb-run");
    command.args(["-a", "dbus-run-session", "--"]).arg(binary()).args([
        "new-session",
        "--prompt",
        "hello; $(there)",
        "--json",
    ]);
    let output = String::from_utf8(command.output().unwrap().stdout).unwrap();
    assert!(
        output.contains("\"launcher\": \"gnome-terminal\"") && output.contains("\"outcome\": \"resumed\""),
        "{output}"
    );
    live.told("hello; $(there)");
}

#[test]
fn a_stop_hook_hands_over_a_session_that_has_no_other_hook_of_ours() {
    let stop = json!([{"hooks": [{"type": "command", "command": format!("{} new-session", binary().display())}]}]);
    let setup = Setup {
        settings: json!({"hooks": {"Stop": stop}, "permissions": {"allow": ["Bash"]}}),
        install: |_| (),
        ..Setup::new("tmux", "[limit]\nat = \"60k\"")
    };
    let live = setup.start(|heard| match between(&heard.news, "] Read all of ", ", then TODO.md") {
        Some(path) => Move::Call("Read", json!({"file_path": path})),
        None if heard.replies < 5 && !heard.told.contains("Part 4.") => bash("sleep 0.15"),
        None => Move::Say("Over to you.".into()),
    });
    live.submit(TASK);
    assert_eq!(live.expect(0, "resumed", "handed_over")["stage"], "retired");
    assert!(live.told("Part 4.").told.contains(TASK));
}
