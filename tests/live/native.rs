//! The mod, in a terminal that says nothing of itself.

use serde_json::json;

use crate::chain::{gated, two_resets};
use crate::harness::agent::{Conversation, Move};
use crate::harness::{Gate, Live, Setup, TASK, wait_for};
use crate::hazards::{after_checkpoint, assert_seen_then_carried, assert_untouched};

pub fn plain(config: &str) -> Setup {
    Setup { before: "unset TMUX TMUX_PANE", ..Setup::new("auto", config) }
}

fn await_mod(live: &Live) {
    wait_for("the mod", || (live.sandbox.ctxswitch(&["status"])["sessions"][0]["backend"] == "native").then_some(()));
}

#[test]
fn twenty_resets_in_one_chain_keep_the_first_prompt() {
    let live = plain("[budget]\nno_progress = \"off\"").start(|heard| heard.work(20));
    live.submit(TASK);
    (0..20).for_each(|index| assert_eq!(live.resumed(index)["backend"], "native"));
    let last = live.told("this is reset 20;");
    assert!(last.told.contains(TASK) && last.told.contains("plugin"), "{}", last.told);
    let handoff = live.handoff(&live.resumed(19));
    assert!(handoff.len() < 4096 && handoff.matches("\n### ").count() == 1, "{handoff}");
}

#[test]
fn the_oldest_version_with_the_mod_is_reset_twice() {
    two_resets(Setup { version: "2.1.340", ..plain("[reset]\nevidence = \"strict\"") }, "native");
}

#[test]
fn claude_code_validates_the_mod() {
    let live = plain("").start(|heard| heard.work(0));
    let folder = live.sandbox.root.join("home/.claude/skills/ctxswitch");
    let output = live.sandbox.command("claude").args(["plugin", "validate"]).arg(folder).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn a_queued_prompt_is_never_erased() {
    let live = after_checkpoint(plain(""), |live| {
        live.submit("also mind the tests");
        live.see("to edit queued");
    });
    assert_seen_then_carried(&live, "also mind the tests");
}

#[test]
fn esc_does_not_strand_an_empty_session() {
    let command = "touch stopping; sleep 3";
    let settings = json!({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}});
    let live = Setup { settings, ..plain("") }.ending_with_stop().start(|heard| heard.work(1));
    live.submit(TASK);
    wait_for("the request", || live.requests().pop());
    live.terminal.type_text("\x1b");
    live.expect(0, "not_cleared", "interrupted");
    assert_untouched(&live);
    live.submit("/handoff");
    live.resumed(1);
}

#[test]
fn a_broken_or_disabled_mod_falls_back_to_tmux() {
    let broken = Setup {
        before: "echo 'syntax error (' >> ../home/.claude/skills/ctxswitch/hooks/register.js",
        ..Setup::new("auto", "")
    };
    let disabled =
        Setup { settings: json!({"enabledPlugins": {"ctxswitch@skills-dir": false}}), ..Setup::new("auto", "") };
    for setup in [broken, disabled] {
        let live = setup
            .start(|heard| if heard.told.contains("/handoff") { heard.work(0) } else { Move::Say("Hello.".into()) });
        live.submit("/handoff from the skill");
        let request = live.resumed(0);
        assert_eq!((&request["backend"], &request["passed_over"][0]["backend"]), (&json!("tmux"), &json!("native")));
        assert!(
            live.handoff(&request).contains("Prompt, session 1\n```\n/handoff from the skill\n"),
            "{}",
            live.handoff(&request)
        );
    }
}

#[test]
fn with_no_mod_and_stale_variables_the_user_is_told_once() {
    let settings = json!({"enabledPlugins": {"ctxswitch@skills-dir": false}});
    let before = "export TMUX_PANE=$(tmux split-window -d -l 3 -P -F '#{pane_id}' 'cat > neighbour') HERDR_PANE_ID=w1:p1 HERDR_SOCKET_PATH=$TMPDIR/gone";
    let live = Setup { settings, before, size: (160, 60), ..Setup::new("auto", "") }.start(|heard| heard.work(1));
    live.submit(TASK);
    live.see("All done.");
    let screen = Vec::from_iter(live.terminal.screen().split_whitespace()).join(" ");
    assert_eq!(screen.matches("no backend can reach this session").count(), 1);
    live.api.heard(|all| assert!(all.iter().all(|heard| !heard.told.contains("[ctxswitch]"))));
    assert_eq!(std::fs::read(live.sandbox.project().join("neighbour")).unwrap(), b"");
}

#[test]
fn a_killed_bridge_is_reopened_under_a_long_state_path() {
    let before = "unset TMUX TMUX_PANE";
    let install = |sandbox: &crate::harness::Sandbox| {
        drop(sandbox.ctxswitch(&["install", "60k", "--state-dir", &format!("../{} [it's]", "long".repeat(30))]));
    };
    let live = Setup { before, install, ..plain("") }.start(|heard| heard.work(1));
    let first = wait_for("the bridge", || live.bridge());
    assert!(std::process::Command::new("kill").args(["-9", &first.to_string()]).status().unwrap().success());
    wait_for("another bridge", || live.bridge().filter(|second| *second != first));
    live.submit(TASK);
    assert_eq!(live.resumed(0)["backend"], "native");
}

#[test]
fn handoff_works_in_the_middle_of_a_turn() {
    let gate = Gate::default();
    let install = |sandbox: &crate::harness::Sandbox| drop(sandbox.ctxswitch(&["install", "900k"]));
    let live = Setup { install, ..plain("") }.start(gated(&gate, |heard| heard.replies == 1));
    await_mod(&live);
    live.submit(TASK);
    gate.hold(|| {
        live.submit("/handoff right now");
        wait_for("the ask", || (live.sandbox.ctxswitch(&["status"])["sessions"][0]["state"] == "asked").then_some(()));
    });
    assert_eq!(live.told("The user has asked for a context reset").replies, 2);
    let handoff = live.handoff(&live.resumed(0));
    assert_eq!(handoff.matches("/handoff right now").count(), 1, "{handoff}");
}

#[test]
fn a_goal_is_carried_and_set_again() {
    let live = plain("").start(|heard: &Conversation| heard.work(2));
    await_mod(&live);
    live.submit("/goal the count reaches ten");
    for index in 0..2 {
        let request = live.resumed(index);
        let handoff = live.handoff(&request);
        assert!(
            handoff.contains("still applies: the count reaches ten") && handoff.matches("\n### ").count() == 1,
            "{handoff}"
        );
    }
    live.see("All done.");
    live.see("Goal set: the count reaches ten");
}

#[test]
fn after_a_compaction_the_prompts_are_put_back() {
    let live = plain("").start(|_| Move::Say("<summary>Some work.</summary>".into()));
    live.submit(TASK);
    live.see("Some work.");
    live.submit("/compact");
    live.see("Compacted");
    live.submit("go on");
    assert!(live.told("go on").told.contains(&format!("Prompt, session 1\n```\n{TASK}\n```")));
}
