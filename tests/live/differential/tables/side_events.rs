//! Tasks, worktrees, and changes to files and folders.

use ctxswitch_claude::event::Event::{self, *};
use serde_json::json;

use super::after_tool::{blocks, stops, tells_user};
use super::lifecycle::exports;
use crate::differential::row::Effect::*;
use crate::differential::row::*;
use crate::harness::agent::{Move, bash};

pub fn tasks() -> Vec<Row> {
    let create = || Move::Call("TaskCreate", json!({"subject": "@task", "description": "A task"}));
    let status = |status: &str| Move::Call("TaskUpdate", json!({"taskId": "1", "status": status}));
    let created =
        |name: &str, script, effects| row(format!("TaskCreated: {name}"), [turn([create()])], [script], effects);
    let completed = |name: &str, scripts: &[Script], effects| {
        row(format!("TaskCompleted: {name}"), [turn([status("pending"), status("completed")])], scripts, effects)
    };
    vec![
        created("exit 1", exits(TaskCreated, 1), &[Model("task")]),
        created("an order to stop", stops(TaskCreated), &[Model("task")]),
        created("exit 2", exits(TaskCreated, 2), &[Model("err")]),
        created("block", blocks(TaskCreated), &[Model("why")]),
        created("block, then exit 2", blocks(TaskCreated).exit(2), &[Model("why")]),
        completed("exit 2", &[exits(TaskCompleted, 2)], &[Model("err")]),
        completed("block", &[blocks(TaskCompleted)], &[Model("why")]),
        completed("block, then exit 2", &[blocks(TaskCompleted).exit(2)], &[Model("why")]),
        completed(
            "exit 2 beside a block",
            &[blocks(TaskCompleted), exits(TaskCompleted, 2)],
            &[Model("why"), Model("err")],
        ),
        completed("exit 2 beside a message", &[tells_user(TaskCompleted), exits(TaskCompleted, 2)], &[Model("err")]),
    ]
}

pub fn worktrees() -> Vec<Row> {
    let enter = || Move::Call("EnterWorktree", json!({"name": "side"}));
    let leave = |action: &str| Move::Call("ExitWorktree", json!({"action": action, "discard_changes": true}));
    let makes = |word: &str| runs(WorktreeCreate, &format!("mkdir ~/{word}; echo Welcome; echo ~/{word}"));
    let one = |name: &str, scripts: &[Script], effects| {
        row(format!("WorktreeCreate: {name}"), [turn([enter(), leave("keep")])], scripts, effects)
    };
    let removed = |name: &str, script, effects| {
        let consents = says(PermissionRequest, json!({"decision": {"behavior": "allow"}}));
        let steps = [turn([enter(), leave("remove"), leave("keep")])];
        row(format!("WorktreeRemove: {name}"), steps, [makes("@tree"), consents, script], effects)
    };
    vec![
        row(
            "WorktreeCreate: a path",
            [Step::Restart(&[]), turn([enter(), leave("keep")])],
            [makes("@tree")],
            &[Model("tree")],
        ),
        one("no path", &[runs(WorktreeCreate, ":")], &[]),
        one("exit 1", &[exits(WorktreeCreate, 1)], &[Model("err")]),
        one("a path, then exit 1", &[makes("@tree").exit(1)], &[Model("err")]),
        one("block, then exit 2", &[blocks(WorktreeCreate).exit(2)], &[Model("why")]),
        one("a path beside exit 2", &[exits(WorktreeCreate, 2), makes("@tree")], &[Model("tree")]),
        one("two paths", &[makes("@one"), makes("@two")], &[Model("one")]),
        removed("success", runs(WorktreeRemove, "rmdir ~/@tree"), &[Model("tree")]),
        removed("exit 1", exits(WorktreeRemove, 1), &[Model("tree")]),
    ]
}

pub fn files() -> Vec<Row> {
    let nested = [
        Step::Shell("mkdir inner; echo @rules > inner/CLAUDE.md; echo text > inner/file"),
        turn([Move::Call("Read", json!({"file_path": "inner/file"}))]),
    ];
    let changes_settings = |name: &str, script, effects| {
        let change = r#"mkdir -p .claude; echo '{"env": {"SETTING": "@value"}}' > .claude/settings.json"#;
        let steps = [Step::ShellUntilNoticed(change), Step::CallsUntilTold("printenv SETTING", "value")];
        row(format!("ConfigChange: {name}"), steps, [script], effects)
    };
    let watches = says(CwdChanged, json!({"watchPaths": ["HERE/watched"]}));
    let watches = runs(CwdChanged, &format!(r#"{} | sed "s|HERE|$HOME|""#, watches.text));
    vec![
        row(
            "InstructionsLoaded: block, then exit 2",
            nested,
            [blocks(InstructionsLoaded).exit(2).matcher("nested_traversal")],
            &[Model("rules")],
        ),
        changes_settings("exit 1", exits(ConfigChange, 1), &[Model("value")]),
        changes_settings("block", blocks(ConfigChange), &[]),
        changes_settings("exit 2", exits(ConfigChange, 2), &[]),
        row(
            "FileChanged: a variable",
            [Step::ShellUntilNoticed("date >> .envrc"), Step::CallsUntilTold("printenv CHANGED", "value")],
            [exports(FileChanged, "CHANGED", "@value").matcher(".envrc")],
            &[Model("value")],
        ),
        row(
            "CwdChanged: a variable, and a path to watch beside exit 2",
            [
                turn([bash("cd inner")]),
                Step::ShellUntilNoticed("date >> ~/watched"),
                Step::CallsUntilTold("printenv MOVED", "value"),
            ],
            [exports(CwdChanged, "MOVED", "@value"), watches, exits(CwdChanged, 2), runs(FileChanged, ":")],
            &[Model("value")],
        ),
    ]
}

pub fn skill_commands() -> Vec<Row> {
    let event = || Event::named("PreSkillShellCommand");
    let one = |name: &str, scripts: &[Script], effects| {
        row(format!("PreSkillShellCommand: {name}"), [Step::Turn("/run @call.made", vec![])], scripts, effects)
    };
    let denies = || says(event(), json!({"permissionDecision": "deny", "permissionDecisionReason": "@why"}));
    let allows = || says(event(), json!({"permissionDecision": "allow"}));
    vec![
        one("text", &[prints(event(), "@out")], &[Made("call")]),
        one("exit 2", &[exits(event(), 2)], &[Model("err"), User("err")]),
        one("block", &[blocks(event())], &[Model("why"), User("why")]),
        one("deny", &[denies()], &[Model("why"), User("why")]),
        one("deny beside allow", &[allows(), denies()], &[Model("why"), User("why")]),
        one("block beside allow", &[allows(), blocks(event())], &[Model("why"), User("why")]),
        one(
            "deny beside a wrong field",
            &[denies(), says(event(), json!({"additionalContext": 7}))],
            &[Model("why"), User("why")],
        ),
        one("`if`", &[denies().only_if("Bash(touch *)")], &[Model("why"), User("why")]),
        one("exit 1", &[exits(event(), 1)], &[Made("call"), User("err")]),
        one("a timeout", &[runs(event(), "sleep 12; touch @end.made").timeout(1)], &[Made("call")]),
    ]
}

/// The stand-in API gives auto mode no verdict, so it denies the call.
pub fn denials() -> Vec<Row> {
    let steps = [Step::Restart(&["--permission-mode", "auto"]), turn([bash("chmod 600 ../@file")])];
    let scripts = [says(PermissionDenied, json!({"retry": true})).matcher("Bash"), blocks(PermissionDenied).exit(2)];
    vec![row("PermissionDenied: retry beside exit 2", steps, scripts, &[])]
}
