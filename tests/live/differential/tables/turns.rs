//! The events at the start and the end of a turn.

use ctxswitch_claude::event::Event::{self, *};
use serde_json::json;

use super::after_tool::{blocks, notes, stops, tells_user};
use crate::differential::row::Effect::*;
use crate::differential::row::*;
use crate::harness::agent::Move;

/// A block in a reply that is wrong in some other way.
fn spoiled_blocks(event: &Event) -> [(&'static str, Script); 2] {
    let block_with =
        |field: &str, value| prints(event.clone(), json!({"decision": "block", "reason": "@why", field: value}));
    [
        ("block with a null", block_with("systemMessage", json!(null))),
        ("block for no event", block_with("hookSpecificOutput", json!({"additionalContext": "@note"}))),
    ]
}

fn misnamed_block(event: Event) -> Script {
    let specific = json!({"hookEventName": "PreToolUse", "additionalContext": "@note"});
    prints(event, json!({"decision": "block", "reason": "@why", "hookSpecificOutput": specific}))
}

pub fn prompts() -> Vec<Row> {
    let mut rows = Vec::new();
    for (event, prompt) in [(UserPromptSubmit, "Go on"), (UserPromptExpansion, "/greet")] {
        let e = || event.clone();
        let one = |name: &str, scripts: &[Script], effects: &[Effect]| {
            row(format!("{event}: {name}"), [Step::Turn(prompt, vec![])], scripts, effects)
        };
        rows.extend([
            one("text", &[prints(e(), "@out")], &[Model("out")]),
            one("text, then exit 1", &[prints(e(), "@out").exit(1)], &[]).but_as_handlers(&[User("err")]),
            one("context", &[notes(e())], &[Model("note")]),
            one("block", &[blocks(e())], &[Halted, User("why")]),
            one("block for another event", &[misnamed_block(e())], &[Halted, User("why")]),
            one("exit 2", &[exits(e(), 2)], &[Halted, User("err")]),
            one("block, then exit 2", &[blocks(e()).exit(2)], &[Halted, User("why")]),
            one("an order to stop", &[stops(e())], &[Halted, User("stop"), Model("stop")]),
            one("text beside context", &[prints(e(), "@out"), notes(e())], &[Model("out"), Model("note")]),
            one("context beside a block", &[notes(e()), blocks(e())], &[Halted, User("why")]),
        ]);
        rows.extend(
            spoiled_blocks(&event)
                .map(|(name, script)| one(name, &[script], &[]).but_as_handlers(&[Halted, User("why")])),
        );
    }
    let one = |name: &str, script, effects| row(format!("a prompt: {name}"), [turn([])], [script], effects);
    let text = |text: &str| prints(UserPromptSubmit, text);
    let hides = |hide: bool| {
        says_with(
            UserPromptSubmit,
            json!({"suppressOriginalPrompt": hide}),
            json!({"decision": "block", "reason": "@why"}),
        )
    };
    let secret = || [Step::Turn("Keep @secret", vec![])];
    let long = text("@end").after("echo @start; seq 3000");
    rows.extend([
        one("a message", tells_user(UserPromptSubmit), &[User("say")]),
        one("text before JSON", blocks(UserPromptSubmit).after("echo @out"), &[Model("out"), Model("why")])
            .but_as_handlers(&[Halted, User("why")]),
        one("JSON before text", blocks(UserPromptSubmit).then("echo @out"), &[Model("out"), Model("why")])
            .but_as_handlers(&[Halted, User("why")]),
        one("broken JSON", text("{@out}"), &[]),
        one("JSON that is cut short", text(r#"{"a": "@out""#), &[Model("out")]),
        one("JSON with no known field", text(r#"{"a": "@out"}"#), &[]),
        one("lines of a JSON log", text("{\"a\": \"@out\"}\n{\"a\": 2}"), &[Model("out")]),
        one("two replies", blocks(UserPromptSubmit).after("echo {}"), &[]).but_as_handlers(&[Halted, User("why")]),
        one("an array", text(r#"["@out"]"#), &[Model("out")]),
        one("text over the cap", long, &[Model("start")]),
        row("a blocked prompt is quoted", secret(), [hides(false)], &[Halted, User("why"), User("secret")]),
        row("a blocked prompt is hidden", secret(), [hides(true)], &[Halted, User("why")]),
    ]);
    rows
}

pub fn stops_of_a_turn() -> Vec<Row> {
    let one =
        |name: &str, scripts: &[Script], effects: &[Effect]| row(format!("Stop: {name}"), [turn([])], scripts, effects);
    // Claude Code tries a refused request again in other forms.
    let failure = || [turn(vec![Move::Fail("Refused."); 8])];
    let mut rows = vec![
        one("text", &[prints(Stop, "@out")], &[]),
        one("exit 1", &[exits(Stop, 1)], &[]).but_as_handlers(&[User("err")]),
        one("a message", &[tells_user(Stop)], &[User("say")]),
        one("context", &[notes(Stop)], &[Continued, Model("note")]),
        one("block", &[blocks(Stop)], &[Continued, Model("why")]),
        one("block for another event", &[misnamed_block(Stop)], &[Continued, Model("why")]),
        one("block without a reason", &[prints(Stop, json!({"decision": "block"}))], &[Continued]),
        one("exit 2", &[exits(Stop, 2)], &[Continued, Model("err")]),
        one("block, then exit 2", &[blocks(Stop).exit(2)], &[Continued, Model("why")]),
        one(
            "a reason alone, then exit 2",
            &[prints(Stop, json!({"reason": "@why"})).exit(2)],
            &[Continued, Model("err")],
        ),
        one("exit 2 for a missing script", &[runs(Stop, "echo No such file >&2").exit(2)], &[])
            .but_as_handlers(&[User("err")]),
        one("two blocks", &[blocks(Stop), exits(Stop, 2)], &[Continued, Model("why"), Model("err")]),
        one(
            "approve beside a block",
            &[prints(Stop, json!({"decision": "approve"})), blocks(Stop)],
            &[Continued, Model("why")],
        ),
        one("an order to stop beside a block", &[blocks(Stop), stops(Stop)], &[Model("why"), Model("stop")]),
        row("StopFailure: block, then exit 2", failure(), [blocks(StopFailure).exit(2)], &[Halted]),
        row("StopFailure: a message", failure(), [tells_user(StopFailure)], &[Halted]),
    ];
    rows.extend(
        spoiled_blocks(&Stop)
            .map(|(name, script)| one(name, &[script], &[]).but_as_handlers(&[Continued, Model("why")])),
    );
    rows
}

/// The call, and the subagent's only reply.
pub fn delegation() -> Step {
    let job = json!({"description": "A job", "prompt": "Do the job", "subagent_type": "general-purpose"});
    turn([Move::Call("Agent", job), Move::Say("The job is done.".into())])
}

pub fn subagents() -> Vec<Row> {
    let one = |name: &str, script: Script, effects| {
        row(format!("{}: {name}", script.hook.event), [delegation()], [script], effects)
    };
    vec![
        one("context", notes(SubagentStart).matcher("general-purpose"), &[Model("note")]),
        one("another type", notes(SubagentStart).matcher("Explore"), &[Skipped(0)]),
        one("text", prints(SubagentStart, "@out"), &[]),
        one("block, then exit 2", blocks(SubagentStart).exit(2), &[]),
        one("context, then exit 2", notes(SubagentStart).exit(2), &[Model("note")]),
        one("context", notes(SubagentStop), &[Continued, Model("note")]),
        one("exit 2", exits(SubagentStop, 2), &[Continued, Model("err")]),
        one("block, then exit 2", blocks(SubagentStop).exit(2), &[Continued, Model("why")]),
    ]
}

pub fn displays() -> Vec<Row> {
    let shows = |word: &str| says(MessageDisplay, json!({"displayContent": word}));
    let one = |name: &str, scripts: &[Script], effects| {
        let steps = [turn([Move::Say("@reply".into())])];
        row(format!("MessageDisplay: {name}"), steps, scripts, &[effects, &[Halted][..]].concat())
    };
    vec![
        one("new text", &[shows("@new")], &[User("new")]),
        one("plain text", &[prints(MessageDisplay, "@out")], &[User("reply")]),
        one("new text, then exit 2", &[shows("@new").exit(2)], &[User("new")]),
        one("new text beside exit 2", &[exits(MessageDisplay, 2), shows("@new")], &[User("new")]),
        one("new text beside exit 1", &[exits(MessageDisplay, 1), shows("@new")], &[User("new")]),
    ]
}
