//! The reset, with nobody at the keyboard.

use serde_json::json;

use crate::harness::agent::{Conversation, Move, bash, checkpoint};
use crate::harness::{Gate, Kind, Live, Setup, TASK, binary};

/// Two resets in a row, and the third session has the first prompt as the user's words.
pub fn two_resets(setup: Setup, backend: &str) -> Live {
    let live = setup.start(|heard| heard.work(2));
    live.submit(TASK);
    live.resumed(0);
    assert_eq!(live.resumed(1)["backend"], backend);
    let third = live.told("this is reset 2;");
    assert!(third.told.contains(TASK), "{}", third.told);
    assert_eq!(third.replies, u64::from(backend != "native"), "the third session starts afresh");
    live.see("All done.");
    assert_eq!(live.requests().len(), 2);
    live
}

#[test]
fn a_session_in_tmux_is_reset_twice_and_keeps_the_first_prompt() {
    let live = two_resets(Setup::new("tmux", ""), "tmux");
    let handoff = live.handoff(&live.requests()[1]);
    assert!(handoff.contains(&format!("### 1. Prompt, session 1\n```\n{TASK}\n```\nSent 20")), "{handoff}");
    assert!(handoff.contains("project/CLAUDE.md"), "{handoff}");
}

#[test]
fn a_slow_and_careless_model_gets_through_six_resets_in_the_default_mode() {
    let chain = |backend, seed| {
        let setup = Setup::new(backend, "[budget]\nno_progress = \"off\"").lifelike(seed);
        let live = setup.start(|heard| heard.work_until(heard.resets() >= 6));
        live.submit(TASK);
        for reset in 1..=6 {
            assert!(live.told(&format!("this is reset {reset};")).told.contains(TASK));
        }
        live.see("All done.");
    };
    std::thread::scope(|scope| {
        [("native", 1), ("tmux", 2)].map(|(backend, seed)| drop(scope.spawn(move || chain(backend, seed))))
    });
}

#[test]
fn a_cleared_session_that_rewind_goes_back_to_is_reset_again() {
    let live = Setup::new("native", "").start(|heard| heard.work(1));
    live.submit(TASK);
    let first = live.resumed(0)["session_id"].take();
    live.see("All done.");
    live.await_rest();
    live.submit("/rewind");
    live.see("previous session");
    live.terminal.type_text("\x1b[A\x1b[A");
    live.confirm("previous session");
    live.await_session("the first session", |session| session["session_id"] == first);
    live.submit("take the other road");
    let second = live.resumed(1);
    assert!(second["session_id"] == first && [TASK, "other road"].iter().all(|it| live.handoff(&second).contains(it)));
}

#[test]
fn the_oldest_supported_version_is_reset_twice() {
    let live = two_resets(Setup { version: "2.1.278", ..Setup::new("auto", "") }, "tmux");
    assert!(live.handoff(&live.requests()[1]).contains("### 1. Prompt, session 1"));
}

#[test]
#[ignore = "needs Herdr, named by HERDR_BIN"]
fn a_session_in_herdr_is_reset_twice() {
    two_resets(Setup { terminal: Kind::Herdr, ..Setup::new("herdr", "") }, "herdr");
}

#[test]
#[ignore = "needs Herdr, named by HERDR_BIN"]
fn a_herdr_pane_that_moved_is_found_and_a_draft_in_it_is_respected() {
    let (gate, setup) = (Gate::default(), Setup { terminal: Kind::Herdr, ..Setup::new("herdr", "") });
    let live = setup.start(gated(&gate, Conversation::is_asked));
    live.submit(TASK);
    gate.hold(|| {
        live.terminal.run(&["pane", "move", &live.terminal.pane, "--new-workspace"]);
        live.draft("x");
    });
    crate::harness::wait_for("the helper to wait", || {
        (live.requests().first()?["reason_code"] == "draft").then_some(())
    });
    live.terminal.type_text("\x7f");
    live.resumed(0);
}

/// An agent for one reset, whose reply waits at `gate` the first time that `when` holds.
pub fn gated(gate: &Gate, when: fn(&Conversation) -> bool) -> impl Fn(&Conversation) -> Move + use<> {
    let gate = gate.clone();
    move |heard| {
        if when(heard) {
            gate.pass();
        }
        heard.work(1)
    }
}

#[test]
fn a_narrow_pane_with_the_classic_renderer_and_a_light_theme_is_reset() {
    let (settings, preferences) = (json!({"tui": "default"}), json!({"theme": "light"}));
    two_resets(Setup { size: (44, 24), settings, preferences, ..Setup::new("tmux", "") }, "tmux");
}

#[test]
fn with_both_scopes_installed_each_event_counts_once_and_the_users_status_line_shows() {
    let settings = json!({"statusLine": {"type": "command", "command": "echo \"my own line\""}});
    let install = |sandbox: &crate::harness::Sandbox| {
        sandbox.ctxswitch(&["install", "60k", "--scope", "user"]);
        sandbox.ctxswitch(&["install", "60k"]);
    };
    let live = two_resets(Setup { settings, install, ..Setup::new("tmux", "") }, "tmux");
    assert_eq!(live.handoff(&live.requests()[1]).matches(TASK).count(), 1);
    live.see("my own line");
}

#[test]
fn a_project_command_named_clear_is_gone_round() {
    let before = "mkdir -p .claude/commands; printf 'Mine\\n\\nthe shadow ran' > .claude/commands/clear.md";
    let live = two_resets(Setup { before, ..Setup::new("tmux", "") }, "tmux");
    live.api.heard(|all| assert!(all.iter().all(|one| !one.told.contains("the shadow ran"))));
}

#[test]
fn the_manual_route_resumes_only_on_the_ack_command() {
    let install = |sandbox: &crate::harness::Sandbox| {
        sandbox.write("project/.claude/settings.local.json", &sandbox.ctxswitch(&["hooks"]).to_string());
        sandbox.write("project/checkpoint.json", &checkpoint().to_string());
    };
    let live = Setup { install, ..Setup::new("tmux", "[reset]\nack = \"command\"") }.start(|heard| {
        if heard.news.contains("Count on; keep") && heard.replies == 0 {
            bash(&format!("{} request --checkpoint checkpoint.json --resume 'mind the gap'", binary().display()))
        } else {
            heard.work(0)
        }
    });
    live.submit(TASK);
    let request = live.resumed(0);
    assert!(live.log().contains(r#""by":"command""#), "{}", live.log());
    assert!(live.handoff(&request).contains("| note given with the request: mind the gap"));
}

#[test]
fn a_paste_an_answer_and_a_prompt_taken_back_are_told_apart() {
    let gate = Gate::default();
    let held = gate.clone();
    let live = Setup::new("tmux", "").start(move |heard| match heard.replies {
        0 if heard.news.contains("pasted line 4") => {
            held.pass();
            let options = json!([{"label": "Teal", "description": "t"}, {"label": "Red", "description": "r"}]);
            let question =
                json!({"question": "Which colour?", "header": "Colour", "multiSelect": false, "options": options});
            Move::Call("AskUserQuestion", json!({"questions": [question]}))
        }
        _ => heard.work(1),
    });
    live.terminal
        .type_text("\x1b[200~pasted line 1\npasted line 2\npasted line 3\npasted line 4\npasted line 5\x1b[201~");
    live.see("[Pasted text");
    live.terminal.type_text("\r");
    gate.hold(|| {
        live.submit("on second thoughts");
        live.see("to edit queued");
        // Taken back any sooner, it can leave no row at all, and is then rightly of unknown origin.
        crate::harness::wait_for("the queue's row", || {
            std::fs::read_to_string(live.transcript()?).ok()?.contains("second thoughts").then_some(())
        });
        live.terminal.type_text("\x1b[A");
        crate::harness::wait_for("the prompt to come back", || {
            live.terminal.screen().contains("❯\u{a0}on second").then_some(())
        });
        live.terminal.type_text("\x15");
    });
    live.confirm("1. Teal");
    let handoff = live.handoff(&live.resumed(0));
    assert_eq!(handoff.matches("pasted line 3").count(), 1, "{handoff}");
    assert!(handoff.contains("### 1. Prompt, session 1") && handoff.contains("<pasted_content id="), "{handoff}");
    assert!(handoff.contains("Q: Which colour?\nA: Teal"), "{handoff}");
    assert!(!handoff.contains("second thoughts"), "{handoff}");
}

#[test]
fn screen_reader_mode_is_reset() {
    let live = Setup { flags: "--ax-screen-reader", ..Setup::new("tmux", "") }.start(|heard| heard.work(1));
    live.terminal.type_text("Count");
    live.see("$ Count");
    live.terminal.type_text("\r");
    live.resumed(0);
}
