//! Prompts and keys reach no other chain, no other project, no commit and no notice.
#![cfg(unix)]

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use ctxswitch_mock::Session;
use serde_json::{Value, json};

use crate::common::*;
use crate::launch::{NEW_SESSION, REPLIES};

const TOKEN: &str = "ghp_x7Kq9LmZ2pRt4VwY8bNc3DfG6hJs1AeU5oXi";

fn decision(session: &mut Session, tool: &str, input: Value) -> String {
    let reply = session.fire("PreToolUse", json!({"tool_name": tool, "tool_input": input})).unwrap();
    reply["hookSpecificOutput"]["permissionDecision"].as_str().unwrap_or("none").into()
}

fn git(dir: &Path, line: &str) -> String {
    let mut shell = std::process::Command::new("sh");
    run(shell.env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(dir).args(["-c", line]), "").ok().out
}

#[test]
fn an_agent_may_use_its_own_chains_files_and_no_others() {
    let world = World::new("", "");
    let mut own = world.scheduled();
    let (request, state) = (world.resumed(0), world.rig.state());
    let mut other = world.working();
    let (handoff, inbox) = (file_of(&request, "handoff.md"), state.join(format!("inbox/{}.json", own.id().unwrap())));
    let link = world.rig.project().join("link.md");
    std::os::unix::fs::symlink(&handoff, &link).unwrap();
    let line = |command: &str, path: &Path| json!({"command": command.replace("PATH", &ctxswitch_rules::text::shell_word(path.to_str().unwrap()))});
    for (tool, input, for_own) in [
        ("Read", json!({"file_path": handoff}), "allow"),
        ("Read", json!({"file_path": link}), "allow"),
        ("Write", json!({"file_path": inbox}), "allow"),
        ("Edit", json!({"file_path": inbox}), "allow"),
        ("Grep", json!({"path": file_of(&request, ""), "pattern": "x"}), "allow"),
        ("Bash", line("head -n 50 PATH", &handoff), "allow"),
        ("Bash", line("cat PATH /etc/passwd", &handoff), "none"),
        ("Bash", line("cat PATH; rm -rf x", &handoff), "none"),
        ("Write", json!({"file_path": handoff}), "deny"),
        ("Grep", json!({"path": state.join("requests"), "pattern": "x"}), "deny"),
        ("Glob", json!({"path": state, "pattern": "requests/*/handoff.md"}), "deny"),
        ("Bash", line("grep -r x PATH", &state.join("chains")), "deny"),
        ("Read", json!({"file_path": file_of(&request, "../../seats")}), "deny"),
        ("Grep", json!({"path": state, "pattern": "x"}), "deny"),
        ("Glob", json!({"path": state, "pattern": "**/*.md"}), "deny"),
        ("Bash", line("cd PATH && cat chains/a/log.jsonl", &state), "deny"),
        ("Write", json!({"file_path": state.join("trust/0.json")}), "deny"),
    ] {
        let decided = [&mut own, &mut other].map(|session| decision(session, tool, input.clone()));
        assert_eq!(decided, [for_own, "deny"], "{tool} {input}");
    }
    for (tool, input) in [
        ("Read", json!({"file_path": "/etc/hosts"})),
        ("Bash", line("ctxswitch ack --state-dir PATH", &state)),
        ("Bash", line("mkdir -p PATH", &state.join("inbox"))),
    ] {
        assert_eq!(decision(&mut other, tool, input), "none");
    }
}

#[test]
fn installing_again_takes_out_the_rules_that_opened_whole_folders() {
    let world = World::new("", "");
    world.cli(&["install", "--scope", "team"]).ok();
    let file = world.rig.project().join(".claude/settings.json");
    let mut settings: Value = serde_json::from_str(&read(&file)).unwrap();
    settings["permissions"]["allow"].as_array_mut().unwrap().push(json!("Read(~/.local/state/ctxswitch/requests/**)"));
    write(&file, format!("{settings:#}"));
    // As for a teammate, who has no receipt.
    std::fs::remove_dir_all(world.rig.state().join("installs")).unwrap();
    world.cli(&["install", "--scope", "team"]).ok();
    assert!(!read(&file).contains("requests/**"), "{}", read(&file));
}

#[test]
fn another_project_gets_the_agents_note_and_nothing_else() {
    for flags in
        ["--target-project ../other", "--target-project ../other --close-tab", "--project-dir ../other --no-close"]
    {
        let world = crate::launch::world("", REPLIES);
        let other = world.root.join("other");
        write(other.join("README"), "");
        let mut session = world.working();
        let launched = session.sh(&format!("{NEW_SESSION} {flags} --prompt 'fix the build'")).ok().json();
        assert_has(read(other.join("SESSION_STATE.md")), "| fix the build");
        assert_eq!(files_holding(&other, "Port the parser"), [] as [&Path; 0], "{flags}");

        let (mut heir, id) = (world.rig.start().unwrap(), &launched["new_session_id"]);
        heir.fire("SessionStart", json!({"session_id": id, "source": "startup"})).unwrap();
        let compacted = heir.fire("SessionStart", json!({"session_id": id, "source": "compact"})).unwrap();
        assert!(!compacted.to_string().contains("Port the parser"), "{compacted}");
        let read = json!({"session_id": id, "tool_name": "Read", "tool_input": {"file_path": file_of(&launched, "handoff.md")}});
        assert_has(heir.fire("PreToolUse", read).unwrap(), "deny");
    }
}

#[test]
fn no_tracked_file_is_edited_and_git_can_add_no_prompt() {
    for state in ["state", "."] {
        let world = crate::launch::world("", REPLIES);
        let project = world.rig.project();
        write(project.join(".gitignore"), "arguments\n");
        write(project.join(".ctxswitch/.gitignore"), "theirs\n");
        git(&project, "git init -q . && git add -A && git -c user.name=a -c user.email=a@example.invalid commit -qm a");
        let mut session = world.working();
        session.sh(&format!("{NEW_SESSION} --no-close")).ok();
        assert_has(read(project.join("SESSION_STATE.md")), PROMPT);
        let mut hook = world.command();
        hook.env("CTXSWITCH_STATE_DIR", project.join(state));
        crate::handlers::fire_from(&mut hook, "UserPromptSubmit", json!({"prompt": PROMPT})).ok();
        assert_has(read(project.join(state).join("chains/s1/log.jsonl")), PROMPT);
        assert_eq!(git(&project, "git diff --name-only; git add -A; git grep --cached -l 'Port the' || true"), "");
    }
}

#[test]
fn a_notice_and_the_report_hold_no_argument_of_a_dialog_and_no_key() {
    let world = World::new("", "[[notify]]\ncommand = 'cat >> \"$HOME/sent\"'");
    let mut session = world.working();
    write(world.root.join("home/sent"), "");
    let command = format!("deploy --token {TOKEN} --pin 4711");
    session.fire("PermissionRequest", json!({"tool_name": "Bash", "tool_input": {"command": command}})).unwrap();
    session.fire("Notification", json!({"notification_type": "permission_prompt"})).unwrap();
    world.cli(&["checkin", "--status", "done", "--detail", &format!("pushed with {TOKEN}")]).ok();
    let sent = wait_for("both", || Some(read(world.root.join("home/sent"))).filter(|sent| sent.lines().count() > 1));
    ["a dialog is waiting for you: Bash\"", "pushed with <"].iter().for_each(|part| assert_has(&sent, part));
    assert_has(world.status(), "--pin 4711");

    let page = world.root.join("page.html");
    write(&page, "old");
    std::fs::set_permissions(&page, std::fs::Permissions::from_mode(0o644)).unwrap();
    world.cli(&["report", "--html", page.to_str().unwrap()]).ok();
    assert_eq!(page.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    for text in [sent, world.audit_log(), read(&page), world.cli(&["report", "--json"]).out] {
        assert!(!text.contains(TOKEN) && !text.contains("--pin"), "{text}");
    }
}

#[test]
fn a_prompt_that_another_hook_blocks_is_no_task_and_is_not_kept() {
    let world = World::new("", "");
    let mut session = world.rig.start().unwrap();
    session.fire("UserPromptSubmit", json!({"prompt": "my password is hunter2"})).unwrap();
    let content = "UserPromptSubmit operation blocked by hook:\nno\n\nOriginal prompt: my password is hunter2";
    world.transcribe(
        &session,
        [json!({"type": "system", "content": content, "timestamp": ctxswitch_rules::Time::now().to_string()})],
    );
    assert!(!world.status().to_string().contains("hunter2"));
    wait_for("it to be taken out", || files_holding(&world.rig.state(), "hunter2").is_empty().then_some(()));
    session.prompt(PROMPT).unwrap();
    world.await_session(|session| session["task"] == PROMPT);
}
