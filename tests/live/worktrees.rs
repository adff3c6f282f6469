//! Sessions that start in a subfolder or a linked worktree of the repository that ctxswitch is installed in.

use std::path::Path;

use serde_json::Value;

use crate::harness::agent::bash;
use crate::harness::{GIT_PROJECT, Sandbox, Setup, TASK, binary};
use crate::native::plain;

/// Its guard logs each call, and blocks one.
const CONFIG: &str = r#"[[handler]]
name = "guard"
events = ["PreToolUse"]
matcher = "Bash"
command = "./guard.sh"
"#;

fn repository(sandbox: &Sandbox) {
    sandbox.write("project/.ctxswitch.toml", CONFIG);
    sandbox.write(
        "project/guard.sh",
        "#!/bin/sh\ntee -a ~/guarded | grep -q 'sleep 0.01' || exit 0\necho Not that. >&2; exit 2\n",
    );
    let script = format!(
        "chmod +x guard.sh && mkdir src && {GIT_PROJECT} && git add . && git -c user.name=Test -c user.email=test@example.invalid commit -qm Guard && git worktree add -q ../tree && mkdir ../tree/src"
    );
    assert!(sandbox.command("sh").args(["-c", &script]).status().unwrap().success());
    for command in [&["trust"][..], &["install", "60k"], &["install", "--scope", "user"]] {
        assert!(sandbox.ctxswitch(command)["status"].is_null());
    }
}

fn is_reset_and_guarded_in(before: &'static str, folder: &str) {
    let live = Setup { before, install: repository, ..plain("") }.start(|heard| {
        if heard.replies == 0 && heard.resets() == 0 && heard.told.contains(TASK) {
            bash("sleep 0.01")
        } else {
            heard.work(1)
        }
    });
    live.submit(TASK);
    let request = live.resumed(0);
    assert_eq!(request["backend"], "native");
    assert!(Path::new(request["project"].as_str().unwrap()).ends_with(folder), "{request:#}");
    live.told("Not that.");
    let guarded = std::fs::read_to_string(live.sandbox.root.join("home/guarded")).unwrap();
    assert_eq!(guarded.matches("sleep 0.01").count(), 1, "each event is handled once");
    let doctor =
        live.sandbox.command(binary()).current_dir(live.sandbox.root.join(folder)).args(["doctor", "--json"]).output();
    let report: Value = serde_json::from_slice(&doctor.unwrap().stdout).unwrap();
    assert!(report["findings"].as_array().unwrap().iter().all(|found| found["level"] == "ok"), "{report:#}");
}

#[test]
fn a_session_in_a_subfolder_is_reset_and_guarded() {
    is_reset_and_guarded_in("unset TMUX TMUX_PANE; cd src", "project/src");
}

#[test]
fn a_session_in_a_worktree_is_reset_and_guarded() {
    is_reset_and_guarded_in("unset TMUX TMUX_PANE; cd ../tree", "tree");
}

#[test]
fn a_session_in_a_subfolder_of_a_worktree_is_reset_and_guarded() {
    is_reset_and_guarded_in("unset TMUX TMUX_PANE; cd ../tree/src", "tree/src");
}
