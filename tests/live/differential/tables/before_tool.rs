//! PreToolUse and PermissionRequest.

use ctxswitch_claude::event::Event::*;
use serde_json::json;

use crate::differential::row::Effect::*;
use crate::differential::row::*;
use crate::harness::agent::{Move, bash};

const RAN: Effect = Made("call");

pub fn decides(decision: &str) -> Script {
    says(PreToolUse, json!({"permissionDecision": decision, "permissionDecisionReason": format!("@{decision}")}))
}

fn rewrites(command: &str) -> Script {
    says(PreToolUse, json!({"updatedInput": {"command": command}}))
}

fn allowed(name: impl ToString, scripts: impl Into<Vec<Script>>, effects: &[Effect]) -> Row {
    row(name, [allowed_call()], scripts, effects)
}

fn unlisted(name: impl ToString, scripts: impl Into<Vec<Script>>, effects: &[Effect]) -> Row {
    row(name, [unlisted_call()], scripts, effects)
}

pub fn decisions() -> Vec<Row> {
    let older = |decision: &str| prints(PreToolUse, json!({"decision": decision, "reason": "@why"}));
    let both = |newer: &str, older: &str| {
        says_with(PreToolUse, json!({"permissionDecision": newer}), json!({"decision": older, "reason": "@why"}))
    };
    let rewrites_and = |decision: &str| {
        says(PreToolUse, json!({"permissionDecision": decision, "updatedInput": {"command": "mkdir @new.made"}}))
    };
    let deny_with_context = json!({"permissionDecision": "deny", "additionalContext": "@note"});
    let stop = json!({"continue": false, "stopReason": "@stop"});
    vec![
        unlisted("silence", [runs(PreToolUse, ":")], &[Dialog]),
        unlisted("allow", [decides("allow")], &[RAN]),
        allowed("ask", [decides("ask")], &[Dialog, User("ask")]),
        allowed("deny", [decides("deny")], &[Model("deny")]),
        unlisted("the older approve", [older("approve")], &[RAN]),
        allowed("the older block", [older("block")], &[Model("why")]),
        unlisted("allow with the older block", [both("allow", "block")], &[Model("why")]),
        unlisted("deny with the older approve", [both("deny", "approve")], &[Model("why")]),
        allowed("a new input", [rewrites("touch @new.made")], &[Made("new")]),
        allowed("a new input that no rule allows", [rewrites("mkdir @new.made")], &[Dialog]),
        allowed("a new input, allowed", [rewrites_and("allow")], &[Made("new")]),
        allowed("a new input, asked about", [rewrites_and("ask")], &[Dialog]),
        allowed("context", [says(PreToolUse, json!({"additionalContext": "@note"}))], &[RAN, Model("note")]),
        allowed("context with a denial", [says(PreToolUse, deny_with_context)], &[Model("note")]),
        allowed(
            "a message",
            [prints(PreToolUse, json!({"systemMessage": "@say", "suppressOutput": true}))],
            &[RAN, User("say")],
        ),
        allowed("an order to stop", [prints(PreToolUse, stop)], &[RAN, Halted, Model("stop")]),
    ]
}

pub fn exit_codes() -> Vec<Row> {
    let killed = "kill -KILL $$";
    let slow = "sleep 12; touch @end.made";
    vec![
        allowed("exit 0 with text", [prints(PreToolUse, "@out").exit(0)], &[RAN]),
        allowed("exit 1", [exits(PreToolUse, 1)], &[RAN]).but_as_handlers(&[RAN, User("err")]),
        allowed("exit 2", [prints(PreToolUse, "@out").exit(2)], &[Model("err")]),
        allowed("exit 2 in silence", [runs(PreToolUse, "exit 2")], &[]),
        allowed("exit 127", [runs(PreToolUse, "no-such-program")], &[RAN]).but_as_handlers(&[]),
        allowed("a signal", [runs(PreToolUse, killed)], &[RAN]),
        allowed("deny, then exit 1", [decides("deny").exit(1)], &[Model("deny")]),
        allowed("deny, then exit 2", [decides("deny").exit(2)], &[Model("deny")]),
        allowed("deny, then exit 127", [decides("deny").exit(127)], &[Model("deny")]),
        allowed("deny, then a signal", [decides("deny").then(killed)], &[Model("deny")]),
        allowed(
            "deny without a reason, then exit 2",
            [says(PreToolUse, json!({"permissionDecision": "deny"})).exit(2)],
            &[],
        ),
        unlisted("allow, then exit 1", [decides("allow").exit(1)], &[RAN]),
        unlisted("allow, then exit 2", [decides("allow").exit(2)], &[Model("err")]),
        allowed("deny, then a timeout", [decides("deny").then(slow).timeout(1)], &[RAN]),
    ]
}

pub fn malformed() -> Vec<Row> {
    let denial = json!({"permissionDecision": "deny", "permissionDecisionReason": "@deny"});
    let denial_with = |field: &str, value: serde_json::Value| {
        let mut fields = denial.clone();
        fields["hookEventName"] = "PreToolUse".into();
        fields[field] = value;
        prints(PreToolUse, json!({"hookSpecificOutput": fields}))
    };
    let denial_beside = |reply| says_with(PreToolUse, denial.clone(), reply);
    let block_beside =
        |specific| prints(PreToolUse, json!({"decision": "block", "reason": "@why", "hookSpecificOutput": specific}));
    let misnamed = |mut reply: serde_json::Value| {
        reply["hookSpecificOutput"] = json!({"hookEventName": "Stop", "additionalContext": "@note"});
        prints(PreToolUse, reply)
    };
    let allowance = json!({"permissionDecision": "allow", "updatedInput": null});
    let ask = json!({"permissionDecision": "ask", "permissionDecisionReason": "@ask", "updatedInput": null});
    vec![
        allowed("deny with a null input", [denial_with("updatedInput", json!(null))], &[RAN])
            .but_as_handlers(&[Model("deny")]),
        allowed("deny with a number for context", [denial_with("additionalContext", json!(7))], &[RAN])
            .but_as_handlers(&[Model("deny")]),
        allowed("deny with a null reason", [denial_with("permissionDecisionReason", json!(null))], &[RAN])
            .but_as_handlers(&[]),
        allowed("deny for another event", [denial_with("hookEventName", json!("Stop"))], &[RAN])
            .but_as_handlers(&[Model("deny")]),
        allowed("deny for an unknown event", [denial_with("hookEventName", json!("Nothing"))], &[RAN])
            .but_as_handlers(&[Model("deny")]),
        allowed("deny for no event", [prints(PreToolUse, json!({"hookSpecificOutput": denial}))], &[RAN])
            .but_as_handlers(&[Model("deny")]),
        allowed("deny at the top level", [prints(PreToolUse, &denial)], &[RAN]).but_as_handlers(&[Model("deny")]),
        allowed("deny in capitals", [denial_with("permissionDecision", json!("Deny"))], &[RAN])
            .but_as_handlers(&[Model("deny")]),
        allowed("deny with an unknown field", [denial_with("novel", json!(null))], &[Model("deny")]),
        allowed("deny with another event's field", [denial_with("retry", json!(7))], &[Model("deny")]),
        allowed("deny with a null message", [denial_beside(json!({"systemMessage": null}))], &[RAN])
            .but_as_handlers(&[Model("deny")]),
        allowed("deny with a word for continue", [denial_beside(json!({"continue": "yes"}))], &[RAN])
            .but_as_handlers(&[Model("deny")]),
        allowed("deny with an unknown decision", [denial_beside(json!({"decision": "deny"}))], &[RAN])
            .but_as_handlers(&[Model("deny")]),
        allowed("deny with async false", [denial_beside(json!({"async": false}))], &[Model("deny")]),
        allowed("deny with async true", [denial_beside(json!({"async": true}))], &[RAN]),
        allowed("block with a null for the specific output", [block_beside(json!(null))], &[RAN])
            .but_as_handlers(&[Model("why")]),
        allowed("block with output for no event", [block_beside(json!({}))], &[RAN]).but_as_handlers(&[Model("why")]),
        allowed(
            "block with output for another event",
            [block_beside(json!({"hookEventName": "Stop"}))],
            &[Model("why")],
        ),
        allowed(
            "block with invalid output for another event",
            [block_beside(json!({"hookEventName": "Stop", "additionalContext": 7}))],
            &[RAN],
        )
        .but_as_handlers(&[Model("why")]),
        allowed(
            "block with output for an event that takes none",
            [block_beside(json!({"hookEventName": "SessionEnd"}))],
            &[RAN],
        )
        .but_as_handlers(&[Model("why")]),
        allowed("block with output for an unknown event", [block_beside(json!({"hookEventName": "Nothing"}))], &[RAN])
            .but_as_handlers(&[Model("why")]),
        allowed(
            "block, a message and an order to stop for another event",
            [misnamed(json!({"decision": "block", "reason": "@why", "systemMessage": "@say", "continue": false}))],
            &[Model("why"), User("say"), Halted],
        ),
        allowed(
            "a message and an order to stop for another event",
            [misnamed(json!({"systemMessage": "@say", "continue": false}))],
            &[RAN],
        )
        .but_as_handlers(&[RAN, Halted]),
        allowed("context for another event, then exit 2", [misnamed(json!({})).exit(2)], &[])
            .but_as_handlers(&[Model("err")]),
        unlisted("approve for another event", [misnamed(json!({"decision": "approve"}))], &[Dialog]),
        allowed(
            "an order to stop with a null",
            [prints(PreToolUse, json!({"continue": false, "stopReason": null}))],
            &[RAN],
        )
        .but_as_handlers(&[RAN, Halted]),
        unlisted("allow with a null input", [says(PreToolUse, allowance)], &[Dialog]),
        allowed("ask with a null input", [says(PreToolUse, ask)], &[RAN]).but_as_handlers(&[User("ask"), Dialog]),
        allowed("broken JSON", [prints(PreToolUse, r#"{"decision": "block",}"#)], &[RAN]).but_as_handlers(&[]),
        allowed("JSON that is cut short", [prints(PreToolUse, r#"{"decision": "block""#)], &[RAN]).but_as_handlers(&[]),
        allowed("an array", [prints(PreToolUse, r#"[{"decision": "block"}]"#)], &[RAN]),
        allowed("two lines of JSON", [decides("deny").after("echo {}")], &[RAN]).but_as_handlers(&[Model("deny")]),
        allowed("text before deny", [decides("deny").after("echo Welcome")], &[RAN]).but_as_handlers(&[Model("deny")]),
        allowed("text after deny", [decides("deny").then("echo Bye")], &[RAN]).but_as_handlers(&[Model("deny")]),
        allowed("blank lines before deny", [decides("deny").after("echo; echo ' '")], &[Model("deny")]),
        allowed("a byte order mark before deny", [decides("deny").after(r"printf '\357\273\277'")], &[Model("deny")]),
        allowed("broken JSON, then exit 2", [prints(PreToolUse, "{broken}").exit(2)], &[Model("err")]),
        allowed("an invalid deny, then exit 2", [denial_with("updatedInput", json!(null)).exit(2)], &[Model("err")]),
        allowed("deny for another event, then exit 2", [denial_with("hookEventName", json!("Stop")).exit(2)], &[])
            .but_as_handlers(&[Model("err")]),
    ]
}

pub fn pairs() -> Vec<Row> {
    let null_input = says(PreToolUse, json!({"updatedInput": null}));
    let note = |word: &str| says(PreToolUse, json!({"additionalContext": word}));
    let unfit_input = says(PreToolUse, json!({"updatedInput": {"command": 7}}));
    vec![
        allowed("exit 2 beside a null input", [exits(PreToolUse, 2), null_input], &[Model("err")]),
        allowed("deny beside broken JSON", [prints(PreToolUse, "{broken}"), decides("deny")], &[Model("deny")]),
        allowed(
            "deny beside async true",
            [prints(PreToolUse, json!({"async": true})), decides("deny")],
            &[Model("deny")],
        ),
        allowed("deny beside allow", [decides("allow"), decides("deny")], &[Model("deny")]),
        allowed("deny beside ask", [decides("deny"), decides("ask")], &[Model("deny")]),
        allowed("deny beside defer", [decides("defer"), decides("deny")], &[Model("deny")]),
        allowed("ask beside allow", [decides("allow"), decides("ask")], &[Dialog, User("ask")]),
        allowed("ask beside an input that does not fit", [unfit_input, decides("ask")], &[]),
        allowed("two denials", [decides("deny"), exits(PreToolUse, 2)], &[Model("deny")])
            .or_by_timing(&[Model("err")])
            .but_as_handlers(&[Model("deny"), Model("err")]),
        allowed("exit 1 beside context", [exits(PreToolUse, 1), note("@note")], &[RAN, Model("note")])
            .but_as_handlers(&[RAN, Model("note"), User("err")]),
        allowed("two contexts", [note("@one"), note("@two")], &[RAN, Model("one"), Model("two")]),
        allowed("two new inputs", [rewrites("touch @one.made"), rewrites("touch @two.made")], &[Made("one")])
            .or_by_timing(&[Made("two")]),
        unlisted("a new input beside allow", [rewrites("mkdir @new.made"), decides("allow")], &[Made("new")]),
    ]
}

pub fn deferrals() -> Vec<Row> {
    let both = || [decides("ask"), decides("defer")];
    let two_calls = Move::Calls("Bash", vec![json!({"command": "touch @call.made"}), json!({"command": "echo"})]);
    vec![
        row("defer beside ask, for one of two calls", [turn([two_calls])], both(), &[Halted])
            .but_as_handlers(&[Dialog, User("ask")]),
        // A call that is deferred is left for another process.
        row("defer beside ask", [allowed_call(), Step::Restart(&[])], both(), &[Halted])
            .but_as_handlers(&[Dialog, User("ask")]),
        row(
            "defer beside allow",
            [allowed_call(), Step::Restart(&[])],
            [decides("allow"), decides("defer")],
            &[Halted],
        ),
    ]
}

/// Where nobody can be asked, a request that no script has answered is refused.
pub fn permission_requests() -> Vec<Row> {
    let answers = |decision| says(PermissionRequest, json!({"decision": decision}));
    let allow = || answers(json!({"behavior": "allow"}));
    let deny = || answers(json!({"behavior": "deny", "message": "@deny"}));
    let rule = json!({"toolName": "Bash", "ruleContent": "ln *"});
    let rules = json!([{"type": "addRules", "rules": [rule], "behavior": "allow", "destination": "session"}]);
    let two_links = turn([bash("ln -s x @one.made"), bash("ln -s x @two.made")]);
    let request = |name: &str, script: Script, effects| unlisted(format!("a request: {name}"), [script], effects);
    vec![
        request("allow", allow(), &[RAN]),
        request("allow, then exit 1", allow().exit(1), &[RAN]),
        request("allow, then exit 2", allow().exit(2), &[RAN]),
        request(
            "a new input",
            answers(json!({"behavior": "allow", "updatedInput": {"command": "mkdir @new.made"}})),
            &[Made("new")],
        ),
        request("allow with a null input", answers(json!({"behavior": "allow", "updatedInput": null})), &[]),
        request("deny", deny(), &[Model("deny")]),
        request("deny, then exit 2", deny().exit(2), &[Model("deny")]),
        request("deny with a null", answers(json!({"behavior": "deny", "message": "@deny", "interrupt": null})), &[])
            .but_as_handlers(&[Model("deny")]),
        request(
            "deny and interrupt",
            answers(json!({"behavior": "deny", "message": "@deny", "interrupt": true})),
            &[Halted],
        ),
        request("exit 2", exits(PermissionRequest, 2), &[]),
        request("the older approve", prints(PermissionRequest, json!({"decision": "approve"})), &[]),
        row(
            "a request: new rules",
            [two_links],
            [answers(json!({"behavior": "allow", "updatedPermissions": rules}))],
            &[Made("one"), Made("two")],
        ),
        unlisted("a request: allow beside deny", [allow(), deny()], &[Model("deny")]).or_by_timing(&[RAN]),
        unlisted("a request: allow beside exit 2", [exits(PermissionRequest, 2), allow()], &[RAN]),
    ]
}
