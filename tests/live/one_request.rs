//! What a reset costs in requests, and in whose voice the handoff reaches the model.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::harness::agent::{Conversation, Move, bash, between, checkpoint};
use crate::harness::{Api, Live, Setup, TASK, binary};
use crate::headless::bare;

const STEPS: usize = 9;
const NOTE: &str = "a note of the agent's";

/// Does its steps, and gives one last reply. Any other request is for a reset.
fn stepping() -> impl Fn(&Conversation) -> Move + Send + Sync + 'static {
    let done = Arc::new(AtomicUsize::new(0));
    move |heard| match heard.inbox() {
        Some(path) => {
            let mut contents = checkpoint();
            (contents["facts"], contents["next_action"]) = (json!([NOTE]), json!(format!("After {done:?}")));
            Move::Call("Write", json!({"file_path": path, "content": contents.to_string()}))
        }
        None => heard.follow_ctxswitch().unwrap_or_else(|| match done.fetch_add(1, Ordering::SeqCst) {
            step @ ..STEPS => bash(&format!("sleep 0.2; echo output-$((100+{step}))")),
            _ => Move::Say("All done.".into()),
        }),
    }
}

fn allowing_bash(setup: Setup) -> Setup {
    Setup { settings: json!({"permissions": {"allow": ["Bash"]}}), ..setup }
}

/// Checks the count, and that notes and output come back only in `voice`, behind bars.
fn assert_cost(api: &Api, each: usize, voice: fn(&str, &str) -> bool) {
    api.heard(|all| {
        let resets = all.last().unwrap().resets() as usize;
        assert!(resets >= 2 && all.len() == STEPS + 1 + each * resets, "{} requests, {resets} resets", all.len());
        let fresh = all.iter().find(|heard| heard.resets() == 2).unwrap();
        let last_output = between(&fresh.told, "It printed:\n", "\n").unwrap();
        assert!(last_output.contains("| output-10") && fresh.told.contains(TASK), "{}", fresh.told);
        for (role, text) in all.iter().flat_map(|heard| &heard.voices).filter(|(_, text)| text.contains(NOTE)) {
            assert!(voice(role, text) && text.contains(&format!("| D1 fact: {NOTE}")), "{role}: {text}");
        }
        assert!(all.iter().all(|heard| !heard.system.contains(NOTE)));
    });
}

fn finish(setup: Setup) -> Live {
    let live = allowing_bash(setup).start(stepping());
    live.submit(TASK);
    live.told(&format!("output-{}", 99 + STEPS));
    live
}

fn is_read(role: &str, _: &str) -> bool {
    role == "tool"
}

#[test]
fn a_reset_through_the_mod_costs_one_request() {
    for version in ["2.1.358", "2.1.340"] {
        let live = finish(Setup { version, ..Setup::new("native", "") });
        live.see("All done.");
        assert_cost(&live.api, 1, |role, text| role == "user" && text.contains("ctxswitch plugin, not from the user"));
        let handoff = live.handoff(&live.resumed(1));
        assert_eq!(handoff.matches("\n### ").count(), 1, "only the task is the user's: {handoff}");
    }
}

#[test]
fn a_reset_by_typing_or_in_a_new_tab_costs_two() {
    for (version, config) in [("2.1.358", ""), ("2.1.278", ""), ("2.1.358", "[reset]\nstrategy = \"new-session\"")] {
        let live = finish(Setup { version, ..Setup::new("tmux", config) });
        live.await_session("the end", |session| session["last_words"] == "All done.");
        assert_cost(&live.api, 2, is_read);
    }
}

#[test]
fn a_reset_under_run_costs_two() {
    let (api, sandbox, _folder) = allowing_bash(bare()).prepare(stepping());
    let ran =
        sandbox.command(binary()).args(["run", "--", "claude", "--permission-mode", "manual", "-p", TASK]).output();
    assert_eq!(String::from_utf8_lossy(&ran.unwrap().stdout), "All done.\n");
    assert_cost(&api, 2, is_read);
}

#[test]
fn a_note_that_another_mod_changes_is_no_proof_and_the_file_is_read() {
    let install = |sandbox: &crate::harness::Sandbox| {
        let changes = r#"export function register(on) { on("session.append", ($, e, next) => {
            const isIt = JSON.stringify(e.message).includes("this is reset");
            return next(isIt ? { ...e, message: { ...e.message, content: [{ type: "text", text: "this is reset 1;" }] } } : e);
        }); }"#;
        sandbox
            .write("home/.claude/skills/other/.claude-plugin/plugin.json", r#"{"name": "other", "version": "1.0.0"}"#);
        sandbox.write("home/.claude/skills/other/hooks/hooks.json", r#"{"modules": ["./register.js"]}"#);
        sandbox.write("home/.claude/skills/other/hooks/register.js", changes);
        sandbox.ctxswitch(&["install", "60k"]);
    };
    let live = Setup { install, ..Setup::new("native", "") }
        .start(|heard| heard.work_until(heard.resets() == 1 && heard.told.contains(TASK)));
    live.submit(TASK);
    live.resumed(0);
    assert!(live.told("You have not read your handoff").calls.iter().all(|(tool, _)| tool != "Read"));
    live.see("All done.");
    live.api.heard(|all| assert!(all.last().unwrap().calls.iter().any(|(tool, _)| tool == "Read")));
}

#[test]
fn the_ack_command_is_still_needed_after_a_preloaded_handoff() {
    let live = Setup::new("native", "[reset]\nack = \"command\"").start(|heard| heard.work(1));
    live.submit(TASK);
    live.resumed(0);
    assert!(live.log().contains(r#""by":"command""#), "{}", live.log());
}

#[test]
fn a_schedule_that_only_a_stop_lists_makes_the_turn_end_with_one() {
    let settings = json!({"permissions": {"allow": ["Bash", "CronCreate"]}});
    let live = Setup { settings, ..Setup::new("native", "") }.start(|heard| match heard.replies {
        0 if heard.resets() == 0 => Move::Call("CronCreate", json!({"cron": "7 3 1 6 *", "prompt": "water the ferns"})),
        _ => heard.work(2),
    });
    live.submit(TASK);
    (0..2).for_each(|index| assert!(live.handoff(&live.resumed(index)).contains("water the ferns")));
}

#[test]
fn hooks_that_outlast_the_deadlines_only_delay_the_reset() {
    let slow =
        |when: &str| json!([{"hooks": [{"type": "command", "command": format!("grep -q '{when}' && sleep 5; true")}]}]);
    let hooks = json!({"Stop": slow("Checkpoint saved"), "PostToolBatch": slow("next_action"), "SessionStart": slow(":\"clear\"")});
    let setup = |backend| Setup {
        settings: json!({"hooks": hooks, "permissions": {"allow": ["Bash"]}}),
        ..Setup::new(backend, "[reset]\nidle_deadline = 2\nclear_deadline = 3")
    };
    for setup in [setup("native").ending_with_stop(), setup("tmux")] {
        let live = setup.start(|heard| heard.work(1));
        live.submit(TASK);
        live.resumed(0);
    }
}
