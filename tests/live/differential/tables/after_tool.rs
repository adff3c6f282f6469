//! The events during and after a call, and scripts that run in the background.

use ctxswitch_claude::event::Event::{self, *};
use serde_json::json;

use crate::differential::row::Effect::*;
use crate::differential::row::*;
use crate::harness::agent::{Move, bash};

pub fn blocks(event: Event) -> Script {
    prints(event, json!({"decision": "block", "reason": "@why"}))
}

pub fn notes(event: Event) -> Script {
    says(event, json!({"additionalContext": "@note"}))
}

pub fn stops(event: Event) -> Script {
    prints(event, json!({"continue": false, "stopReason": "@stop"}))
}

pub fn tells_user(event: Event) -> Script {
    prints(event, json!({"systemMessage": "@say"}))
}

pub fn feedback() -> Vec<Row> {
    let mut rows = Vec::new();
    for (event, command) in [(PostToolUse, "echo"), (PostToolUseFailure, "false"), (PostToolBatch, "echo")] {
        let one = |name: &str, script: fn(Event) -> Script, effects: &[Effect]| {
            row(format!("{event}: {name}"), [turn([bash(command)])], [script(event.clone())], effects)
        };
        let blocked = |word| match event {
            PostToolBatch => vec![Halted, Model(word)],
            _ => vec![Model(word)],
        };
        let stopped: &[_] = match event {
            PostToolUseFailure => &[],
            _ => &[Halted, Model("stop")],
        };
        rows.extend([
            one("text", |event| prints(event, "@out"), &[]),
            one("context", notes, &[Model("note")]),
            one("a message", tells_user, &[User("say")]),
            one("block", blocks, &blocked("why")),
            one("exit 2", |event| exits(event, 2), &blocked("err")),
            one("block, then exit 2", |event| blocks(event).exit(2), &blocked("why")),
            one("context, then exit 2", |event| notes(event).exit(2), &[blocked("err"), vec![Model("note")]].concat()),
            one("an order to stop", stops, stopped),
        ]);
    }
    rows
}

pub fn outputs() -> Vec<Row> {
    let output = |word: &str| json!({"stdout": word, "stderr": "", "interrupted": false, "isImage": false});
    let replaces = |output| says(PostToolUse, json!({"updatedToolOutput": output}));
    let shell = |name: &str, scripts: &[Script], effects| row(name, [turn([bash("echo @raw")])], scripts, effects);
    let echo = || turn([Move::Call("mcp__forms__echo", json!({"text": "@raw"}))]);
    let replaces_mcp =
        |word: &str| says(PostToolUse, json!({"updatedMCPToolOutput": [{"type": "text", "text": word}]}));
    let with_null = says(PostToolUse, json!({"updatedToolOutput": output("@new"), "additionalContext": null}));
    vec![
        shell("a new output", &[replaces(output("@new"))], &[Model("new")]),
        shell("a new output, then exit 1", &[replaces(output("@new")).exit(1)], &[Model("new")]),
        shell("a new output, then exit 2", &[replaces(output("@new")).exit(2)], &[Model("new"), Model("err")]),
        shell("a new output with a null", &[with_null], &[Model("raw")]),
        shell("an output of the wrong shape", &[replaces(json!("@new"))], &[Model("raw")]),
        shell("an output that lacks a field", &[replaces(json!({"stdout": "@new", "stderr": ""}))], &[Model("raw")]),
        shell("a null output", &[replaces(json!(null))], &[Model("raw")]),
        shell("an MCP output for Bash", &[replaces_mcp("@new")], &[Model("raw")]),
        shell(
            "a note for the classifier",
            &[says(PostToolUse, json!({"classifierContext": "@note"}))],
            &[Model("raw")],
        ),
        shell("two new outputs", &[replaces(output("@one")), replaces(output("@two"))], &[Model("one")])
            .or_by_timing(&[Model("two")]),
        shell(
            "a new output beside a wrong one",
            &[replaces(json!({"stdout": 7})), replaces(output("@new"))],
            &[Model("new")],
        )
        .or_by_timing(&[Model("raw")]),
        shell(
            "a new output beside a block",
            &[blocks(PostToolUse), replaces(output("@new"))],
            &[Model("new"), Model("why")],
        ),
        row(
            "an MCP output",
            [Step::Restart(&["--mcp-config", "mcp.json"]), echo()],
            [replaces_mcp("@new")],
            &[Model("new")],
        ),
        row(
            "a new output for an MCP tool",
            [echo()],
            [replaces(json!("@new")).matcher("mcp__forms__.*")],
            &[Model("new")],
        ),
    ]
}

/// These need the MCP server, which `outputs` has started.
pub fn forms() -> Vec<Row> {
    let ask = Move::Call("mcp__forms__ask", json!({"accept": "@accept", "decline": "@decline", "cancel": "@cancel"}));
    let mut rows = Vec::new();
    // ElicitationResult comes after the user has answered.
    for (event, dialog) in [(Elicitation, None), (ElicitationResult, Some(Dialog))] {
        let acts = |action: &str| says(event.clone(), json!({"action": action}));
        let fills = || says(event.clone(), json!({"action": "accept", "content": {"name": "@name"}}));
        let one = |name: &str, scripts: &[Script], effects: &[Effect]| {
            row(format!("{event}: {name}"), [turn([ask.clone()])], scripts, &[effects, dialog.as_slice()].concat())
        };
        rows.extend([
            one("accept", &[fills().matcher("forms")], &[Model("accept"), Model("name")]),
            one("decline", &[acts("decline")], &[Model("decline")]),
            one("cancel", &[acts("cancel")], &[Model("cancel")]),
            one("block", &[blocks(event.clone())], &[Model("decline")]),
            one("accept, then exit 2", &[fills().exit(2)], &[Model("decline")]),
            one("block, then exit 2", &[blocks(event.clone()).exit(2)], &[Model("decline")]),
            one("accept, then exit 1", &[fills().exit(1)], &[Dialog, Model("accept")]),
            one("decline, then exit 1", &[acts("decline").exit(1)], &[Dialog, Model("accept")]),
            one("block, then exit 1", &[blocks(event.clone()).exit(1)], &[Model("decline")]),
            one("cancel beside accept", &[acts("cancel"), fills()], &[Model("cancel")])
                .or_by_timing(&[&[Model("accept"), Model("name")], dialog.as_slice()].concat()),
            one("exit 1", &[exits(event.clone(), 1)], &[Dialog, Model("accept")]),
            one("accept beside decline", &[fills(), acts("decline")], &[Model("decline")]),
        ]);
    }
    rows
}

pub fn in_background() -> Vec<Row> {
    let later = |name: &str, script: Script, effects| {
        let script = script.after("for i in $(seq 600); do [ -e @go.made ] && break; sleep 0.05; done").in_background();
        let steps = [allowed_call(), Step::Shell("touch @go.made"), Step::TurnsUntilTold("note")];
        row(
            format!("async: {name}"),
            steps,
            [script],
            &[effects, &[Made("call"), Made("go"), Model("note")][..]].concat(),
        )
    };
    let sees_the_call = "for i in $(seq 60); do [ -e @call.made ] && touch @seen.made && break; sleep 0.05; done";
    let denial = json!({"permissionDecision": "deny", "additionalContext": "@note"});
    vec![
        later(
            "deny",
            says_with(PreToolUse, denial, json!({"systemMessage": "@say", "continue": false})),
            &[Model("say")],
        ),
        later("exit 2", notes(PostToolUse).exit(2), &[Model("err")]),
        later("exit 1", notes(PostToolUse).exit(1), &[]),
        later("two lines of JSON", notes(PostToolUse).then(&tells_user(PostToolUse).text), &[]),
        later("context for another event", Script { text: notes(Stop).text, ..notes(PostToolUse) }, &[]),
        later(
            "a field of the wrong type",
            says_with(PostToolUse, json!({"additionalContext": "@note"}), json!({"systemMessage": 7})),
            &[],
        ),
        later("text before JSON", notes(PostToolUse).after("echo @out"), &[]),
        row(
            "async as the first output",
            [allowed_call(), Step::TurnsUntilTold("note")],
            [notes(PreToolUse).after(sees_the_call).after(r#"echo '{"async": true}'"#)],
            &[Made("call"), Made("seen"), Model("note")],
        )
        .but_as_handlers(&[Made("call"), Model("note")]),
    ]
}
