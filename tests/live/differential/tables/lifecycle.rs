//! How a session starts, is compacted, changes its model and ends.

use ctxswitch_claude::event::Event::{self, *};
use serde_json::json;

use super::after_tool::{blocks, notes, stops, tells_user};
use crate::differential::row::Effect::*;
use crate::differential::row::*;
use crate::harness::agent::bash;

pub fn exports(event: Event, name: &str, word: &str) -> Script {
    runs(event, &format!(r#"echo 'export {name}={word}' > "$CLAUDE_ENV_FILE""#))
}

pub fn launches() -> Vec<Row> {
    let skill = "mkdir -p ~/.claude/skills/new; printf -- '---\\ndescription: @skill\\n---\\nHello\\n' > ~/.claude/skills/new/SKILL.md";
    let first_message = says(SessionStart, json!({"initialUserMessage": "@first"}));
    vec![
        row(
            "Setup: text, context, a variable, exit 2 and a matcher",
            [Step::Restart(&["--init"]), turn([bash("printenv SET_UP")])],
            [
                prints(Setup, "@out"),
                notes(Setup).matcher("init"),
                exports(Setup, "SET_UP", "@value"),
                blocks(Setup).exit(2),
                notes(Setup).matcher("maintenance"),
            ],
            &[Model("value"), Skipped(4)],
        ),
        row(
            "SessionStart: a first message and a new skill",
            [Step::Restart(&[]), Step::Listen, Step::Shell("rm -r ~/.claude/skills/new")],
            [first_message, says(SessionStart, json!({"reloadSkills": true})).after(skill)],
            &[Model("first"), Model("skill")],
        ),
    ]
}

pub fn starts_and_ends() -> Vec<Row> {
    let cleared = |name: &str, scripts: &[Script], effects| {
        row(format!("{}: {name}", scripts[0].hook.event), [Step::Command("/clear"), turn([])], scripts, effects)
    };
    let slow = |seconds: u8| runs(SessionEnd, &format!("sleep {seconds}; touch @end.made"));
    vec![
        cleared(
            "text beside context",
            &[prints(SessionStart, "@out"), notes(SessionStart)],
            &[Model("out"), Model("note")],
        ),
        cleared(
            "matchers",
            &[notes(SessionStart).matcher("clear"), notes(SessionStart).matcher("startup")],
            &[Model("note"), Skipped(1)],
        ),
        cleared("text, then exit 1", &[prints(SessionStart, "@out").exit(1)], &[]),
        cleared("context, then exit 2", &[notes(SessionStart).exit(2)], &[Model("note")]),
        cleared("block, then exit 2", &[blocks(SessionStart).exit(2)], &[]),
        cleared("an order to stop beside context", &[stops(SessionStart), notes(SessionStart)], &[Model("note")]),
        cleared(
            "context for no event",
            &[prints(SessionStart, json!({"hookSpecificOutput": {"additionalContext": "@note"}}))],
            &[],
        ),
        row(
            "SessionStart: two scripts overwrite their variables' file",
            [Step::Command("/clear"), turn([bash("printenv ONE TWO")])],
            [exports(SessionStart, "ONE", "@one"), exports(SessionStart, "TWO", "@two")],
            &[Model("one"), Model("two")],
        ),
        cleared("a message, then exit 2", &[tells_user(SessionEnd).then("touch @end.made").exit(2)], &[Made("end")]),
        cleared("the default timeout", &[slow(12)], &[]),
    ]
}

pub fn compactions() -> Vec<Row> {
    // The first script shows whether the session was compacted.
    let one = |name: &str, scripts: &[Script], effects| {
        let name = format!("{}: {name}", scripts[0].hook.event);
        let witness = runs(SessionStart, ":").matcher("compact");
        row(name, [turn([]), Step::Command("/compact")], [&[witness], scripts].concat(), effects)
    };
    let spoiled = json!({"decision": "block", "reason": null});
    vec![
        one(
            "two texts",
            &[prints(PreCompact, "@one"), prints(PreCompact, "@two")],
            &[Model("one"), Model("two"), User("one"), User("two")],
        ),
        one("a message", &[tells_user(PreCompact)], &[Model("say"), User("say")]),
        one("exit 1", &[prints(PreCompact, "@out").exit(1)], &[Model("err"), User("err")]),
        one("exit 2", &[exits(PreCompact, 2).matcher("manual")], &[Skipped(0), Model("err"), User("err")]),
        one("block", &[blocks(PreCompact)], &[Skipped(0), Model("why"), User("why")]),
        one("block, then exit 2", &[blocks(PreCompact).exit(2)], &[Skipped(0), Model("why"), User("why")]),
        one("block with a null", &[prints(PreCompact, spoiled)], &[]).but_as_handlers(&[Skipped(0)]),
        one(
            "text beside a block",
            &[prints(PreCompact, "@out"), blocks(PreCompact)],
            &[Skipped(0), Model("why"), User("why")],
        ),
        one("text", &[prints(PostCompact, "@out")], &[Model("out"), User("out")]),
        one("block, then exit 2", &[blocks(PostCompact).exit(2)], &[Model("why"), User("why")]),
    ]
}

pub fn model_switches() -> Vec<Row> {
    // The first script shows whether the model has changed.
    let one = |name: &str, script: Script, effects| {
        let name = format!("{}: {name}", script.hook.event);
        let steps = [Step::Command("/model haiku"), turn([]), Step::Disarm, Step::Command("/model sonnet"), turn([])];
        row(name, steps, [runs(PostModelSwitch, ":"), script], effects)
    };
    let decides = |decision: &str| {
        says(PreModelSwitch, json!({"permissionDecision": decision, "permissionDecisionReason": "@why"}))
    };
    vec![
        one("allow", decides("allow"), &[]),
        one("deny", decides("deny"), &[Skipped(0), Model("why"), User("why")]),
        one("ask", decides("ask"), &[Skipped(0), Model("why"), User("why")]),
        one("exit 1", exits(PreModelSwitch, 1), &[Model("err"), User("err")]),
        one("exit 2", exits(PreModelSwitch, 2), &[Skipped(0), Model("err"), User("err")]),
        one("block, then exit 2", blocks(PreModelSwitch).exit(2), &[Skipped(0), Model("why"), User("why")]),
        one("a timeout", runs(PreModelSwitch, "sleep 12; touch @end.made").timeout(1), &[Skipped(0)]),
        one("text", prints(PostModelSwitch, "@out"), &[Model("out")]),
        one("context", notes(PostModelSwitch), &[Model("note")]),
        one("context, then exit 2", notes(PostModelSwitch).exit(2), &[Model("note")]),
    ]
}
