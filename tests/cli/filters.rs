//! Which calls a handler runs for: `matcher` and `if`.

use serde_json::{Value, json};

use crate::common::*;
use crate::handlers::{command, fire};

/// Whether a handler with this line in its config runs.
fn runs(line: &str, event: &str, fields: Value) -> bool {
    let world = World::new("", &(command("h", event, "touch ran") + line));
    world.cli(&["config"]).ok();
    fire(&world, event, fields).ok();
    world.rig.project().join("ran").exists()
}

#[test]
fn a_matcher_has_claude_codes_meaning() {
    let cases = [
        ("", true),
        ("*", true),
        ("Bash", true),
        ("Bas", false),
        ("Edit|Bash", true),
        ("Edit, Bash", true),
        ("B.s", true),
        ("^(?!Bash)", false),
        ("bash", false),
        ("(?i:bASH)", true),
    ];
    for (matcher, matches) in cases {
        let world = World::new("", &(command("h", "PreToolUse", "exit 2") + &format!("matcher = {matcher:?}")));
        assert_eq!(fire(&world, "PreToolUse", json!({})).ok().out.contains("deny"), matches, "{matcher}");
    }
}

#[test]
fn a_tools_earlier_name_still_matches_it() {
    for (matcher, tool) in [("Task", "Agent"), ("Edit|Task", "Agent"), ("^Task$", "Agent"), ("KillShell", "TaskStop")] {
        assert!(runs(&format!("matcher = '{matcher}'"), "PreToolUse", json!({"tool_name": tool})), "{matcher}");
    }
    assert!(!runs("matcher = 'Task'", "PreToolUse", json!({"tool_name": "TaskStop"})));
    for (rule, expected) in [("mcp__db", true), ("mcp__db__*", true), ("mcp__d", false)] {
        assert_eq!(
            runs(&format!("if = '{rule}'"), "PreToolUse", json!({"tool_name": "mcp__db__query"})),
            expected,
            "{rule}"
        );
    }
    assert!(runs("if = 'Task'", "PreToolUse", json!({"tool_name": "Agent"})));
}

#[test]
fn an_if_on_bash_looks_at_each_command_and_runs_in_doubt() {
    for (rule, script, expected) in [
        ("Bash(git *)", "git", true),
        ("Bash(git *)", "FOO=bar git push", true),
        ("Bash(git *)", "npm test && git push", true),
        ("Bash(git *)", "make 2>&1 | tee log\n'git' log", true),
        ("Bash(git:*)", "ls | xargs git add", true),
        ("Bash(git push *)", "git   pu\\sh >out --force", true),
        ("Bash(rm *)", "echo \"$(rm -rf x)\"", true),
        ("Bash(rm *)", "echo `rm -rf x`", true),
        ("Bash(git push *)", "echo $(date)", true),
        ("Bash(git *)", "for x in a; do echo; done", true),
        ("Bash(git *)", "echo 'never closed", true),
        ("Bash(git *)", "$TOOL push", true),
        ("Bash(* --force)", "git push --force", true),
        ("Bash(git push *)", "timeout 5 env A=b git push", true),
        ("Bash(rm *)", "echo $(date)", false),
        ("Bash(git *)", "echo 'a; git push' # ; git", false),
        ("Bash(git *)", "gitk 2>&1 > git", false),
        ("Bash(git push *)", "git pull", false),
        (
            "Bash(*a*a*a*a*a*a*a*a*a*a*a*a*a*a*b)",
            "echo aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
            false,
        ),
        ("Bash(ls)", "ls -l", false),
        ("Edit", "ls", false),
    ] {
        let fields = json!({"tool_input": {"command": script}});
        assert_eq!(runs(&format!("if = '{rule}'"), "PreToolUse", fields), expected, "{rule} on {script}");
    }
    assert!(!runs("if = 'Bash'", "Stop", json!({})), "it never holds outside a tool's events");
}

#[test]
fn an_if_on_a_file_reads_as_a_line_of_gitignore() {
    for (pattern, file, expected) in [
        ("*.ts", "/p/src/a.ts", true),
        (".env", "/p/deep/.env", true),
        ("src/**", "/p/src/deep/a.rs", true),
        ("**/src/**", "/p/lib/src/a.rs", true),
        ("secrets", "/p/secrets/key", true),
        ("//etc/**", "/etc/hosts", true),
        ("src/**", "/p/docs/../src/a.rs", true),
        ("*.ts", "/p/a.tsx", false),
        ("src/**", "/p/lib/src/a.rs", false),
        ("src/*.rs", "/p/src/deep/a.rs", false),
    ] {
        let fields = json!({"tool_name": "Edit", "cwd": "/p", "tool_input": {"file_path": file}});
        assert_eq!(runs(&format!("if = 'Edit({pattern})'"), "PostToolUse", fields), expected, "{pattern} on {file}");
    }
}
