//! What must not be cleared, typed into or lost.

use serde_json::json;

use crate::chain::gated;
use crate::harness::agent::{Conversation, Move, bash};
use crate::harness::{Gate, Live, Setup, TASK, UNTIL_GO, wait_for};

const IMPATIENT: &str = "[reset]\nidle_deadline = \"3s\"";

/// Starts the task, and does `meanwhile` while the agent writes the checkpoint that ends its turn.
pub fn at_checkpoint(setup: Setup, meanwhile: impl FnOnce(&Live)) -> Live {
    held_when(Conversation::is_asked, setup, meanwhile)
}

/// Does `meanwhile` when the agent has written its checkpoint and not yet stopped, in a turn that needs its Stop.
pub fn after_checkpoint(setup: Setup, meanwhile: impl FnOnce(&Live)) -> Live {
    held_when(Conversation::has_just_checkpointed, setup.ending_with_stop(), meanwhile)
}

fn held_when(when: fn(&Conversation) -> bool, setup: Setup, meanwhile: impl FnOnce(&Live)) -> Live {
    let gate = Gate::default();
    let live = setup.start(gated(&gate, when));
    live.submit(TASK);
    gate.hold(|| meanwhile(&live));
    live
}

/// The session that the first request was made for is still the live one, and nothing was sent to it.
pub fn assert_untouched(live: &Live) {
    let request = &live.requests()[0];
    assert_eq!(live.registry()[0]["sessionId"], request["session_id"]);
    // The native backend types nothing, so its clear or its line would show only in these.
    assert!(request["stages"].as_array().unwrap().iter().all(|step| step["stage"] != "clear_sent"), "{request:#}");
    live.see("\"preparation\":");
    let is_last = |heard: &Conversation| heard.is_asked() || heard.has_just_checkpointed();
    live.api.heard(|all| assert!(is_last(all.last().unwrap()), "the model has heard more since"));
    if request["backend"] != "native" {
        assert!(!live.terminal.screen().contains("/clear"));
    }
}

/// The model heard `words` in the session that had the task, and the next session has them too.
pub fn assert_seen_then_carried(live: &Live, words: &str) {
    assert!(live.told(words).replies > 0, "they reached the old session");
    let request = live.first_resumed();
    assert!(
        live.handoff(&request).contains(&format!("Prompt, session 1\n```\n{words}\n```")),
        "{}",
        live.handoff(&request)
    );
}

#[test]
fn a_draft_is_left_alone_and_the_next_prompt_hears_of_it() {
    let live = at_checkpoint(Setup::new("tmux", IMPATIENT), |live| live.draft("half a thought"));
    live.expect(0, "not_cleared", "draft");
    assert_untouched(&live);
    live.terminal.type_text("\r");
    assert!(live.told("half a thought").news.contains("half a thought\n"));
    live.see("the reset was cancelled");
}

#[test]
fn a_stashed_draft_blocks_the_clear() {
    let live = at_checkpoint(Setup::new("tmux", IMPATIENT), |live| {
        live.draft("half a thought");
        live.terminal.type_text("\x13");
        live.see("stashed");
    });
    live.expect(0, "not_cleared", "draft");
    assert_untouched(&live);
}

#[test]
fn a_permission_dialog_is_never_answered() {
    // The user's draft holds the helper, and their prompt then raises a dialog under it.
    let gate = Gate::default();
    let agent = gated(&gate, Conversation::is_asked);
    let live = Setup::new("tmux", "")
        .start(move |heard| if heard.news.contains("make a file") { bash("touch made") } else { agent(heard) });
    live.submit(TASK);
    gate.hold(|| live.draft("make a file"));
    wait_for("the helper to wait", || (live.requests().first()?["reason_code"] == "draft").then_some(()));
    live.terminal.type_text("\r");
    live.see("Do you want to proceed?");
    let request = live.expect(0, "not_cleared", "user_input");
    assert_eq!(live.sandbox.ctxswitch(&["recover", request["request_id"].as_str().unwrap()])["status"], "refused");
    assert_eq!(live.sandbox.ctxswitch(&["status"])["sessions"][0]["state"], "dialog");
    live.see("Do you want to proceed?");
    assert!(!live.sandbox.project().join("made").exists());
}

#[test]
fn a_prompt_queued_just_before_the_checkpoint_makes_it_stale() {
    let gate = Gate::default();
    let live = Setup::new("tmux", "").start(gated(&gate, |heard| heard.inbox().is_some()));
    live.submit(TASK);
    gate.hold(|| {
        live.submit("also mind the tests");
        live.see("to edit queued");
    });
    live.told("new input reached you after you wrote it");
    assert_seen_then_carried(&live, "also mind the tests");
}

#[test]
fn a_prompt_queued_just_after_the_checkpoint_gets_its_turn() {
    let live = after_checkpoint(Setup::new("tmux", ""), |live| {
        live.submit("also mind the tests");
        live.see("to edit queued");
    });
    assert_seen_then_carried(&live, "also mind the tests");
}

#[test]
fn a_queued_shell_command_is_not_erased() {
    let queue = |live: &Live| {
        live.terminal.type_text("!");
        live.see("shell mode");
        live.terminal.type_text("echo from-the-$((6*7))");
        live.see("echo from-the-");
        live.terminal.type_text("\r");
        live.see("to edit queued");
    };
    for (backend, moment) in
        [("tmux", after_checkpoint as fn(_, _) -> _), ("tmux", at_checkpoint), ("native", at_checkpoint)]
    {
        let live = moment(Setup::new(backend, ""), queue);
        assert!(live.told("from-the-42").replies > 0, "its output reached the old session");
        (backend == "tmux").then(|| live.resumed(0));
    }
}

#[test]
fn a_slow_stop_hook_that_always_blocks_cannot_prevent_the_reset() {
    let command = r#"sleep 1; echo '{"decision":"block","reason":"keep going"}'"#;
    let settings = json!({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}});
    let live = Setup { settings, ..Setup::new("tmux", "") }.ending_with_stop().start(|heard| heard.work(1));
    live.submit(TASK);
    live.resumed(0);
}

/// Starts a background shell that lasts until the file `go` exists.
fn with_background_shell(agent: impl Fn(&Conversation) -> Move + Send + Sync + 'static) -> Live {
    let settings = json!({"permissions": {"allow": ["Bash"]}});
    let live = Setup { settings, ..Setup::new("tmux", "") }.start(move |heard| match heard.replies {
        0 if heard.news.contains("Count on; keep") => {
            Move::Call("Bash", json!({"command": UNTIL_GO, "run_in_background": true}))
        }
        _ => agent(heard),
    });
    live.submit(TASK);
    live
}

#[test]
fn a_background_shell_is_named_in_the_handoff() {
    let live = with_background_shell(|heard| heard.work(1));
    assert!(live.handoff(&live.resumed(0)).contains("[ -e go ] && break"));
    live.sandbox.write("project/go", "");
}

#[test]
fn a_background_shell_that_ends_at_the_checkpoint_is_heard_before_the_clear() {
    let gate = Gate::default();
    let live = with_background_shell(gated(&gate, Conversation::is_asked));
    gate.hold(|| {
        live.sandbox.write("project/go", "");
        wait_for("the shell to end", || (!live.terminal.screen().contains("1 shell")).then_some(()));
    });
    assert!(live.told("<task-notification>").replies > 0, "the old session heard of it");
    let request = live.first_resumed();
    assert!(!live.handoff(&request).contains("task-notification"));
}

#[test]
fn a_background_agent_reports_before_the_clear() {
    let gate = Gate::default();
    let held = gate.clone();
    let live = Setup::new("tmux", "").start(move |heard| match heard.replies {
        0 if heard.news.contains("Count on; keep") => Move::Call(
            "Agent",
            json!({"description": "Side job", "prompt": "do the side job", "subagent_type": "general-purpose"}),
        ),
        0 if heard.news.contains("do the side job") => {
            held.pass();
            Move::Say("the side result".into())
        }
        _ => heard.work(1),
    });
    live.submit(TASK);
    gate.hold(|| {
        live.see("Checkpoint saved.");
        assert!(live.requests().is_empty());
    });
    assert!(live.told("the side result").replies > 0, "the old session got the report");
    live.resumed(0);
}

#[test]
fn a_nested_headless_claude_is_not_asked_and_takes_nothing_over() {
    let settings = json!({"permissions": {"allow": ["Bash"]}});
    let live = Setup { settings, ..Setup::new("tmux", "") }.start(|heard| match heard.replies {
        0 if heard.news.contains("Count on; keep") => bash("claude -p 'the nested job' </dev/null"),
        6.. if heard.told.contains("the nested job") => Move::Say("nested done".into()),
        _ => heard.work(1),
    });
    live.submit(TASK);
    let request = live.resumed(0);
    assert!(!live.handoff(&request).contains("the nested job"));
    let nested =
        |heard: &&Conversation| heard.told.contains("the nested job") && !heard.told.contains("Count on; keep");
    live.api.heard(|all| {
        assert!(all.iter().filter(nested).any(|heard| heard.tokens() > 100_000));
        assert!(all.iter().filter(nested).all(|heard| !heard.told.contains("[ctxswitch]")));
    });
}

#[test]
fn vim_normal_mode_is_reset() {
    let setup = Setup {
        settings: json!({"editorMode": "vim"}),
        preferences: json!({"editorMode": "vim"}),
        ..Setup::new("tmux", "")
    };
    let live = setup.start(|heard| heard.work(1));
    live.draft(TASK);
    live.see("-- INSERT --");
    live.terminal.type_text("\x1b");
    wait_for("normal mode", || (!live.terminal.screen().contains("-- INSERT --")).then_some(()));
    live.terminal.type_text("\r");
    live.resumed(0);
}

#[test]
fn copy_mode_is_waited_out() {
    let live = at_checkpoint(Setup::new("tmux", ""), |live| {
        drop(live.terminal.run(&["copy-mode", "-t", &live.terminal.pane]))
    });
    wait_for("the helper to say why it waits", || {
        (live.requests().first()?["reason_code"] == "obscured").then_some(())
    });
    assert_untouched(&live);
    live.terminal.run(&["send-keys", "-t", &live.terminal.pane, "-X", "cancel"]);
    live.resumed(0);
}

#[test]
fn a_synchronized_neighbour_gets_no_keystroke() {
    let live = at_checkpoint(Setup::new("tmux", ""), |live| {
        live.terminal.run(&["split-window", "-l", "5", "-t", &live.terminal.pane, "stty raw; cat > neighbour"]);
        live.terminal.run(&["set-option", "-w", "-t", &live.terminal.pane, "synchronize-panes", "on"]);
        wait_for("the neighbour", || live.sandbox.project().join("neighbour").exists().then_some(()));
    });
    live.resumed(0);
    // The user's own key does reach it, and is the first thing that does.
    live.terminal.type_text("x");
    let keys = || std::fs::read_to_string(live.sandbox.project().join("neighbour")).ok();
    assert_eq!(wait_for("the neighbour's key", || keys().filter(|keys| keys.ends_with('x'))), "x");
}

#[test]
fn a_prompt_that_a_hook_has_blocked_is_not_carried() {
    let guard = |word: &str| format!("if grep -q {word}; then echo No {word}s here. >&2; exit 2; fi");
    let config = format!("[[handler]]\nname = 'guard'\nevents = ['UserPromptSubmit']\ncommand = '{}'", guard("token"));
    let hooks = json!({"UserPromptSubmit": [{"hooks": [{"type": "command", "command": guard("password")}]}]});
    let settings = json!({"hooks": hooks, "permissions": {"allow": ["Bash"]}});
    let live = Setup { settings, ..Setup::new("tmux", &config) }.start(|heard| heard.work(1));
    for word in ["token", "password"] {
        live.submit(&format!("my {word} is hunter2"));
        live.see(&format!("No {word}s here."));
        // The prompt comes back into the box.
        live.see(&format!("❯my {word}"));
        live.terminal.type_text("\x15");
        wait_for("an empty box", || (!live.terminal.screen().contains("❯\u{a0}my ")).then_some(()));
    }
    live.submit(TASK);
    let handoff = live.handoff(&live.resumed(0));
    assert!(handoff.contains(TASK) && !handoff.contains("hunter2"), "{handoff}");
}
