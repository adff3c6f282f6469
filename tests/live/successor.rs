//! A process in a new tab is the same worker.

use serde_json::json;

use crate::harness::agent::{Conversation, Move, bash, between};
use crate::harness::{Live, Setup, TASK, binary};

const FLAGS: &str =
    "--model claude-sonnet-4-5 --disallowedTools Agent --append-system-prompt 'Be brief.' --allowedTools Glob";

/// The first session makes these moves and then hands over. The second reads its state, and looks at its environment.
fn handing_over(setup: Setup, moves: Vec<Move>, arguments: &'static str) -> Live {
    let settings = json!({"permissions": {"allow": ["Bash"]}});
    let live = Setup { settings, ..setup }.start(move |heard| {
        let is_successor = heard.told.contains(", then TODO.md");
        match (is_successor, heard.replies as usize) {
            (true, 0) => {
                Move::Call("Read", json!({"file_path": between(&heard.told, "] Read all of ", ", then TODO.md")}))
            }
            (true, 1) => bash("echo \"own=$OWN stale=$STALE pane=$TMUX_PANE.\""),
            (false, step) if step < moves.len() => moves[step].clone(),
            (false, step) if step == moves.len() => bash(&format!("{} new-session {arguments}", binary().display())),
            _ => Move::Say("Over to you.".into()),
        }
    });
    live.terminal.run(&["set-environment", "-g", "ANTHROPIC_BASE_URL", "http://127.0.0.1:1"]);
    live.terminal.run(&["set-environment", "-g", "STALE", "yes"]);
    live.submit(TASK);
    live
}

#[test]
fn a_successor_has_its_callers_environment_model_prompt_and_restrictions() {
    let setup = Setup { before: "export OWN=s3cr3t-value", flags: FLAGS, ..Setup::new("auto", "") };
    let live = handing_over(setup, Vec::new(), "");
    let request = live.expect(0, "resumed", "handed_over");
    assert_eq!(request["dropped_options"], json!(["--allowedTools"]));
    let Conversation { model, tools, system, .. } = live.told("own=s3cr3t-value stale= pane=%1.");
    assert!(
        model.starts_with("claude-sonnet-4-5") && system.contains("Be brief.") && !tools.contains(&"Agent".into()),
        "{model} {tools:?}"
    );
    let search = live
        .sandbox
        .command("grep")
        .args(["-rlE", "s3cr3t-value|sk-ant-made-up", "."])
        .arg(live.sandbox.state())
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&search.stdout), "");
}

#[test]
fn the_handoff_lists_the_shells_and_jobs_that_are_still_alive() {
    let behind = |command: &str| {
        Move::Call("Bash", json!({"command": command, "description": "Wait", "run_in_background": true}))
    };
    let job = Move::Call("CronCreate", json!({"cron": "7 3 1 1 *", "prompt": "check the build"}));
    let live =
        handing_over(Setup::new("auto", ""), vec![behind("true"), bash("sleep 0.5"), behind("sleep 99"), job], "");
    let handoff = live.handoff(&live.expect(0, "resumed", "handed_over"));
    let listed = |what: &str| Vec::from_iter(handoff.lines().filter(|line| line.starts_with(what)));
    assert!(matches!(listed("- Background task")[..], [shell] if shell.ends_with("(Wait): sleep 99")), "{handoff}");
    assert!(
        matches!(listed("- Scheduled job")[..], [job] if job.ends_with("(7 3 1 1 *): check the build")),
        "{handoff}"
    );
}

#[test]
fn a_repository_inside_a_trusted_folder_needs_trust_of_its_own() {
    let setup = || Setup { before: "git init -q inner", ..Setup::new("auto", "") };
    handing_over(setup(), Vec::new(), "--project-dir inner").expect(0, "not_cleared", "trust_dialog");
    handing_over(setup(), Vec::new(), "--project-dir inner --trust").expect(0, "resumed", "handed_over");
}

#[test]
fn a_successor_that_keeps_no_transcript_is_seen_to_work() {
    let setup = Setup { before: "export CLAUDE_CODE_SKIP_PROMPT_HISTORY=1", ..Setup::new("auto", "") };
    let live = handing_over(setup, Vec::new(), "");
    live.expect(0, "resumed", "handed_over");
    assert_eq!(live.transcript(), None);
}
