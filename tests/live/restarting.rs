//! An agent that ctxswitch has stopped is started again, unless the user has said otherwise.

use ctxswitch_rules::texts::CARRY_ON_LINE;
use serde_json::json;

use crate::harness::agent::{Conversation, Move, bash};
use crate::harness::{GIT_PROJECT, Live, Setup, TASK, UNTIL_GO, signal, wait_for};
use crate::hazards::at_checkpoint;

const IMPATIENT: &str = "[reset]\nidle_deadline = 2";
const NUDGE: &str = "You have not read your handoff";

/// `block` is done just before the Stop, and `unblock` once the reset has been given up for that `reason`.
fn outlast_the_deadline(backend: &str, reason: &str, block: fn(&Live), unblock: fn(&Live)) {
    let live = at_checkpoint(Setup::new(backend, IMPATIENT), block);
    live.expect(0, "not_cleared", reason);
    live.await_session("the warning", |session| session["run_state"] == "owed" && !session["attention"].is_null());
    live.api.heard(|all| assert!(all.last().unwrap().is_asked()));
    unblock(&live);
    assert!(live.told(CARRY_ON_LINE).told.contains(TASK), "the old session goes on");
    live.see("All done.");
    live.await_rest();
    assert_eq!(live.api.heard(|all| all.iter().map(|one| one.told.matches(CARRY_ON_LINE).count()).max()), Some(1));
}

#[test]
fn the_work_goes_on_when_a_draft_that_outlasted_the_deadline_is_deleted() {
    outlast_the_deadline("tmux", "draft", |live| live.draft("x"), |live| live.terminal.type_text("\x7f"));
}

#[test]
fn the_work_goes_on_when_copy_mode_that_outlasted_the_deadline_ends() {
    let enter = |live: &Live| drop(live.terminal.run(&["copy-mode", "-t", &live.terminal.pane]));
    let leave = |live: &Live| drop(live.terminal.run(&["send-keys", "-t", &live.terminal.pane, "-X", "cancel"]));
    outlast_the_deadline("tmux", "obscured", enter, leave);
}

#[test]
fn the_work_goes_on_when_a_dialog_that_outlasted_the_deadline_is_closed() {
    let open = |live: &Live| {
        live.submit("/status");
        live.see("esc to close");
    };
    for backend in ["tmux", "native"] {
        outlast_the_deadline(backend, "dialog", open, |live| live.terminal.type_text("\x1b"));
    }
}

#[test]
fn a_new_session_that_does_not_read_its_handoff_is_nudged_and_the_warning_stays_until_the_read() {
    // The new session stays under the limit, however often it is nudged.
    let tokens = |heard: &Conversation| if heard.told.contains("/handoff.md") { 20_000 } else { heard.tokens() };
    let live = Setup { tokens, ..Setup::new("tmux", "[reset]\nack_deadline = 2") }.start(|heard| {
        let path = heard.told.split_whitespace().find(|word| word.ends_with("/handoff.md"));
        match path.filter(|_| heard.calls.is_empty()) {
            // It gives in at the second `recover`.
            Some(path) if heard.told.matches("before you go on.\n").count() == 2 => {
                Move::Call("Read", json!({"file_path": path}))
            }
            Some(_) => Move::Say("Hello, what shall I do?".into()),
            None => heard.work(1),
        }
    });
    live.submit(TASK);
    let request = live.expect(0, "cleared_not_resumed", "no_ack");
    live.await_session("the nudges to end", |session| session["run_state"] == "needs_user");
    live.await_rest();
    assert_eq!(live.api.heard(|all| all.last().unwrap().told.matches(NUDGE).count()), 3);

    let recover = || live.sandbox.ctxswitch(&["recover", request["request_id"].as_str().unwrap()]);
    assert_eq!(recover()["handoff_unread"], true);
    assert!(live.session()["attention"]["problem"].to_string().contains("has not read its handoff"));
    assert_eq!(recover()["handoff_unread"], false);
    live.see("All done.");
    assert!(live.session()["attention"].is_null(), "{}", live.session());
}

#[test]
fn a_supervisor_killed_before_the_clear_is_replaced_and_the_session_can_still_be_reset() {
    // If it grew on, it might be asked again by itself, and that reset would wait for the draft.
    let setup = Setup { before: GIT_PROJECT, tokens: |heard| heard.tokens().min(60_000), ..Setup::new("auto", "") };
    let live = at_checkpoint(setup, |live| live.draft("x"));
    live.await_reason(0, "draft");
    signal("-KILL", live.supervisor());
    live.expect(0, "interrupted_uncertain", "helper_died");
    assert!(live.told(CARRY_ON_LINE).told.contains(TASK));
    live.await_rest();
    live.terminal.type_text("\x7f");
    live.submit("/handoff");
    live.resumed(1);
    assert_eq!(live.requests()[0]["outcome"], "interrupted_uncertain");
}

#[test]
fn a_supervisor_killed_with_its_watchdog_is_replaced_by_the_bridge() {
    let live = at_checkpoint(Setup { before: GIT_PROJECT, ..Setup::new("auto", "") }, |live| live.draft("x"));
    live.await_reason(0, "draft");
    let (supervisor, pattern) = (live.supervisor(), format!("ctxswitch watchdog {}-", live.session()["pid"]));
    let found = std::process::Command::new("pgrep").args(["-f", &pattern]).output().unwrap();
    let watchdog = ctxswitch_rules::Pid(String::from_utf8_lossy(&found.stdout).trim().parse().unwrap());
    signal("-STOP", supervisor);
    signal("-KILL", watchdog);
    signal("-KILL", supervisor);
    // Nothing here runs a command, which would repair it too.
    assert!(live.told(CARRY_ON_LINE).told.contains(TASK));
}

#[test]
fn a_supervisor_killed_after_the_clear_is_replaced_and_the_handoff_is_read() {
    // The user's own hook keeps the new session busy, so the first prompt cannot go out yet.
    let command = format!("touch cleared; {UNTIL_GO}");
    let hooks = json!({"SessionStart": [{"matcher": "clear", "hooks": [{"type": "command", "command": command}]}]});
    for backend in ["native", "tmux"] {
        let live = Setup { settings: json!({"hooks": hooks}), ..Setup::new(backend, "") }.start(|heard| heard.work(1));
        live.submit(TASK);
        live.await_file("cleared");
        signal("-KILL", live.supervisor());
        live.expect(0, "interrupted_uncertain", "helper_died");
        live.sandbox.write("project/go", "");
        assert!(live.told("this is reset 1;").told.contains(TASK));
        live.see("All done.");
        live.await_rest();
        let told = live.api.heard(|all| all.last().unwrap().told.clone());
        assert_eq!(told.matches("] Read all of ").chain(told.matches("] Your handoff is above")).count(), 1);
        assert!(live.session()["attention"].is_null(), "{}", live.session());
    }
}

#[test]
fn keep_going_outlives_an_api_error_when_a_shell_wakes_the_agent() {
    let setup = Setup {
        before: "echo '- [ ] T1 job' > TODO.md",
        settings: json!({"permissions": {"allow": ["Bash"]}}),
        install: |sandbox| drop(sandbox.ctxswitch(&["install", "300k"])),
        ..Setup::new("auto", "[keep_going]\nenabled = true")
    };
    let live = setup.start(|heard| match heard.replies {
        0 => Move::Call("Bash", json!({"command": UNTIL_GO, "run_in_background": true})),
        _ if heard.news.contains("work through TODO.md") => bash("echo '- [x] T1 job' > TODO.md"),
        _ if heard.told.contains("<task-notification>") => Move::Say("The shell has ended.".into()),
        _ => Move::Fail("Your credit balance is too low to access the Anthropic API."),
    });
    live.submit("Do what TODO.md says");
    live.await_session("the warning", |session| session["attention"]["problem"].to_string().contains("API error"));
    live.sandbox.write("project/go", "");
    wait_for("the task", || (live.sandbox.ctxswitch(&["task", "stats"])["done"] == 1).then_some(()));
    live.await_rest();
    assert!(live.session()["attention"].is_null(), "{}", live.session());
}
