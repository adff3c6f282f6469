//! What a handler's exit code and output mean, alone and beside another's.

use ctxswitch_claude::event::{Event, Payload};
use ctxswitch_claude::reply::{Exit, Permission, Reply};
use ctxswitch_hooks::merge::merge;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::common::*;
use crate::handlers::{command, denial, fire};

/// Fires `event` at handlers with these shell lines.
fn answer(event: &str, lines: &[&str]) -> Ran {
    let config: String = lines.iter().zip('a'..).map(|(line, name)| command(&name.to_string(), event, line)).collect();
    fire(&World::new("", &config), event, json!({"tool_response": {"stdout": "raw"}}))
}

/// A line that prints these fields as its `hookSpecificOutput`.
fn says(event: &str, mut fields: Value) -> String {
    fields["hookEventName"] = event.into();
    format!("printf %s '{}'", json!({"hookSpecificOutput": fields}))
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn exit_two_blocks_as_claude_code_would_in_known_and_unknown_events() {
    let world = World::new(
        "",
        "[[handler]]\nname = 'h'\nevents = ['Stop', 'SessionStart', 'NewEvent']\nmatcher = 'startup'\ncommand = 'echo why >&2; exit 2'",
    );
    assert_eq!(
        fire(&world, "Stop", json!({"tool_name": null})).ok().json(),
        json!({"decision": "block", "reason": "why"})
    );
    assert_eq!(fire(&world, "SessionStart", json!({"source": "startup"})).ok().json(), json!({"systemMessage": "why"}));
    assert_eq!(fire(&world, "SessionStart", json!({"source": "resume"})).ok().out, "");
    let ran = fire(&world, "NewEvent", json!({"tool_name": null, "source": {"of": "another shape"}}));
    assert_eq!((ran.code, ran.err.as_str()), (2, "why\n"));
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn json_counts_on_every_exit_code_and_gives_the_reason() {
    let denies = says("PreToolUse", json!({"permissionDecision": "deny", "permissionDecisionReason": "no"}));
    for end in ["exit 1", "exit 127", "echo noise >&2; exit 2", "kill -TERM $$"] {
        assert_eq!(denial(&answer("PreToolUse", &[&format!("{denies}; {end}")])), "no", "{end}");
    }
    let allows = says("PreToolUse", json!({"permissionDecision": "allow"}));
    for start in [&allows, "echo '{broken}'", "head -c 5000000 /dev/zero"] {
        assert_eq!(denial(&answer("PreToolUse", &[&format!("{start}; echo why >&2; exit 2")])), "why", "{start}");
    }
    let odd = r#"printf %s '{"decision":"approve","decision":"block","reason":"\ud83d \\ud83d \ud83d\ude00"}'"#;
    assert_eq!(denial(&answer("PreToolUse", &[odd])), "\u{fffd} \\ud83d 😀");
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn an_invalid_reply_is_dropped_alone_and_named() {
    let spoiled =
        [json!({"updatedInput": null}), json!({"updatedInput": "ls"}), json!({"permissionDecision": "Allow"})];
    let lines = spoiled.map(|fields| says("PreToolUse", fields)).into_iter().chain([
        says("Stop", json!({})),
        r#"echo '{"hookSpecificOutput":{"permissionDecision":"allow"}}'"#.into(),
        r#"echo '{"terminalSequence":7}'"#.into(),
    ]);
    for line in lines {
        let mut reply = answer("PreToolUse", &["echo no >&2; exit 2", &line]).ok().json();
        assert_has(reply.as_object_mut().unwrap().remove("systemMessage").unwrap(), "handler `b` failed");
        let denied =
            json!({"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": "no"});
        assert_eq!(reply, json!({"hookSpecificOutput": denied}), "{line}");
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn an_unknown_field_is_passed_on_only_where_it_can_void_no_other_reply() {
    let novel = r#"echo '{"novel":1}'"#;
    assert_eq!(answer("PreToolUse", &[novel]).ok().json(), json!({"novel": 1}));
    let beside = answer("PreToolUse", &[novel, "exit 2"]).ok().json();
    assert!(beside["novel"].is_null() && str_of(&beside, "systemMessage").contains("`novel`"), "{beside}");
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn of_two_rewrites_the_first_that_can_work_is_used_and_the_user_is_told() {
    let output = |value: Value| says("PostToolUse", json!({"updatedToolOutput": value}));
    let lines = [output(json!("wrong shape")), output(json!({"stdout": "one"})), output(json!({"stdout": "two"}))];
    let reply = answer("PostToolUse", &lines.each_ref().map(String::as_str)).ok().json();
    assert_eq!(reply["hookSpecificOutput"]["updatedToolOutput"], json!({"stdout": "one"}));
    assert_has(&reply["systemMessage"], "`updatedToolOutput` of handler `b` was used, and not that of `c`");

    let input = |n: u8| says("PreToolUse", json!({"updatedInput": {"n": n}}));
    let reply = answer("PreToolUse", &[&input(1), &input(2)]).ok().json();
    assert_eq!(reply["hookSpecificOutput"], json!({"hookEventName": "PreToolUse", "updatedInput": {"n": 1}}));
    let allowed = says("PreToolUse", json!({"updatedInput": {"n": 2}, "permissionDecision": "allow"}));
    assert_eq!(answer("PreToolUse", &[&input(1), &allowed]).ok().json()["hookSpecificOutput"]["updatedInput"]["n"], 2);
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn where_output_is_the_answer_itself_nothing_of_ours_is_printed() {
    for event in ["WorktreeCreate", "PreCompact"] {
        let failed = answer(event, &["echo half; echo broken >&2; exit 1"]);
        assert_eq!((failed.code, failed.out.as_str()), (1, ""));
        assert_has(failed.err, "broken");
        assert_eq!(answer(event, &["exit 1", "echo /a/path"]).ok().out, "/a/path\n");
    }
    assert_eq!(answer("WorktreeCreate", &["exit 2", "echo /first", "echo /second"]).ok().out, "/first\n");
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn only_a_decision_or_on_error_denies_a_permission_request() {
    assert_eq!(answer("PermissionRequest", &["echo why >&2; exit 2"]).ok().out, "");
    let decides = |behavior: &str| says("PermissionRequest", json!({"decision": {"behavior": behavior}}));
    let decision = |ran: Ran| ran.ok().json()["hookSpecificOutput"]["decision"]["behavior"].take();
    assert_eq!(decision(answer("PermissionRequest", &[&decides("allow"), &decides("deny")])), "deny");
    let guard = World::new("", &(command("h", "PermissionRequest", "exit 1") + "on_error = 'block'"));
    assert_eq!(decision(fire(&guard, "PermissionRequest", json!({}))), "deny");
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn a_missing_script_does_not_hold_a_stop() {
    let reply = answer("Stop", &["echo \"can't open file 'x.py'\" >&2; exit 2"]).ok().json();
    assert!(reply["decision"].is_null() && str_of(&reply, "systemMessage").contains("x.py"), "{reply}");
}

/// Output that is a reply or nearly one: fields that Claude Code knows, with values of any type.
fn any_output(event: &'static str) -> impl Strategy<Value = String> {
    let words = ["allow", "ask", "defer", "deny", "block", "approve", "text"].map(Value::from);
    let dialogs =
        [json!({"behavior": "allow"}), json!({"behavior": "deny"}), json!({"behavior": "allow", "updatedInput": null})];
    let values =
        [&words[..], &dialogs, &[json!(null), json!(true), json!(false), json!(1), json!([]), json!({})]].concat();
    let fields =
        |names: &[&'static str]| prop::collection::btree_map(select(names.to_vec()), select(values.clone()), 0..3);
    let common = fields(&["continue", "decision", "reason", "systemMessage", "stopReason", "async", "novel"]);
    let specific =
        fields(&["permissionDecision", "updatedInput", "additionalContext", "decision", "hookEventName", "novel"]);
    (common, prop::option::of(specific)).prop_map(move |(common, specific)| {
        let mut output = json!(common);
        if let Some(mut specific) = specific {
            specific.entry("hookEventName").or_insert(event.into());
            output["hookSpecificOutput"] = json!(specific);
        }
        output.to_string()
    })
}

/// An event, and the exit codes and outputs of its handlers.
fn any_handlers() -> impl Strategy<Value = (&'static str, Vec<(i32, String)>)> {
    select(vec!["PreToolUse", "PermissionRequest", "UserPromptSubmit", "Stop", "PreCompact", "TaskCompleted"])
        .prop_flat_map(|event| {
            (Just(event), prop::collection::vec((select(vec![0, 0, 0, 1, 2]), any_output(event)), 2..5))
        })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, ..crate::parsers::seeded() })]

    #[test]
    fn nothing_that_one_handler_prints_weakens_anothers_decision((name, handlers) in any_handlers()) {
        let (event, payload) = (Event::named(name), json!({"hook_event_name": name}).to_string());
        let read = |(code, output): &(i32, String)| Reply::read(&event, Exit::Code(*code), output, "why").ok();
        let alone: Vec<Reply> = handlers.iter().filter_map(read).filter(|reply| *reply != Reply::default()).collect();
        let output = merge(&Payload::parse(&payload).unwrap(), &Vec::from_iter(alone.iter().map(|reply| ("h", reply)))).into_output(&event);
        let stdout = output.stdout.unwrap_or_default();
        prop_assert!(alone.len() < 2 || event.takes_output_as_text() || !stdout.contains("novel\":") && !stdout.contains("async\":"), "{stdout}");

        // As Claude Code would read it.
        let together = Reply::read(&event, Exit::Code(output.code.into()), &stdout, "why");
        let together = together.map_err(TestCaseError::fail)?;
        for reply in &alone {
            let is_blocked = |reply: &Reply| reply.blocks() || reply.exit_two.is_some();
            prop_assert!(is_blocked(&together) || !is_blocked(reply), "{stdout}");
            prop_assert!(together.proceed == Some(false) || reply.proceed != Some(false) || event.takes_output_as_text());
            prop_assert!(together.specific.permission_decision >= reply.specific.permission_decision, "{stdout}");
            let context = |reply: &Reply| reply.specific.additional_context.clone().unwrap_or_default();
            prop_assert!(context(&together).contains(&context(reply)));
        }
        let allows = |reply: &Reply| reply.specific.permission_decision == Some(Permission::Allow);
        prop_assert!(!allows(&together) || alone.iter().any(allows));
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn a_guard_whose_reply_counts_as_text_blocks() {
    let denies = says("PreToolUse", json!({"permissionDecision": "deny"}));
    for (line, blocks) in [
        (format!("echo checking; {denies}"), true),
        (format!("{denies} | head -c 60"), true),
        ("echo fine".into(), false),
    ] {
        let world = World::new("", &(command("h", "PreToolUse", &line) + "on_error = 'block'"));
        assert_eq!(fire(&world, "PreToolUse", json!({})).ok().out.contains("deny"), blocks, "{line}");
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn a_prompt_that_a_handler_blocks_is_neither_stored_nor_handed_on() {
    let world = World::new("", &command("h", "UserPromptSubmit", "! grep -q hunter2 || exit 2"));
    let mut session = world.working();
    assert_eq!(session.fire("UserPromptSubmit", json!({"prompt": "it is hunter2"})).unwrap()["decision"], "block");
    let archive = world.logs();
    assert!(archive.contains("Port the parser") && !archive.contains("hunter2"), "{archive}");
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn both_ways_to_replace_an_mcp_tools_output_are_rivals() {
    let lines = [json!({"updatedMCPToolOutput": "first"}), json!({"updatedToolOutput": "second"})];
    let config: String = lines
        .into_iter()
        .zip(["a", "b"])
        .map(|(fields, name)| command(name, "PostToolUse", &says("PostToolUse", fields)))
        .collect();
    let reply = fire(&World::new("", &config), "PostToolUse", json!({"tool_name": "mcp__db__query"})).ok().json();
    assert_eq!(reply["hookSpecificOutput"], json!({"hookEventName": "PostToolUse", "updatedToolOutput": "first"}));
    assert_has(&reply["systemMessage"], "and not that of `b`");
}
