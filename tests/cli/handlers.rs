//! The user's handlers, libraries and config.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use ctxswitch_claude::event::Event;
use ctxswitch_claude::reply::{Permission, Reply};
use ctxswitch_hooks::merge::merge;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::common::*;
use crate::install::{local, settings};

fn handler(name: &str, event: &str, rest: &str) -> String {
    format!("[[handler]]\nname = \"{name}\"\nevents = [\"{event}\"]\n{rest}\n")
}

fn command(name: &str, event: &str, line: &str) -> String {
    handler(name, event, &format!("command = '''{line} '''"))
}

fn fire(world: &World, event: &str, fields: Value) -> Ran {
    let mut payload = json!({"hook_event_name": event, "session_id": "s1", "tool_name": "Bash"});
    payload.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    run(world.command().arg("hook"), &payload.to_string())
}

fn denial(ran: &Ran) -> String {
    assert_eq!(ran.json()["hookSpecificOutput"]["permissionDecision"], "deny", "{ran:?}");
    ran.json()["hookSpecificOutput"]["permissionDecisionReason"].as_str().unwrap().into()
}

/// A library that Cargo has built, copied to where only we can write it.
pub fn built_library(name: &str, dir: &Path) -> PathBuf {
    let file = format!("lib{name}.{}", std::env::consts::DLL_EXTENSION);
    std::fs::copy(Path::new(BINARY).with_file_name("deps").join(&file), dir.join(&file)).unwrap();
    std::fs::set_permissions(dir.join(&file), std::fs::Permissions::from_mode(0o755)).unwrap();
    dir.join(file)
}

fn compile(dir: &Path, name: &str, source: &str) -> PathBuf {
    let mut cc = std::process::Command::new("cc");
    cc.args([
        "-shared",
        "-fPIC",
        "-Wall",
        "-Werror",
        "-x",
        "c",
        "-",
        "-I",
        concat!(env!("CARGO_MANIFEST_DIR"), "/plugin/include"),
        "-o",
    ]);
    run(cc.arg(dir.join(name)), source).ok();
    std::fs::set_permissions(dir.join(name), std::fs::Permissions::from_mode(0o755)).unwrap();
    dir.join(name)
}

fn with_library(path: &Path, event: &str) -> World {
    World::new("", &handler("lib", event, &format!("library = {path:?}\ntimeout = \"2s\"")))
}

#[test]
fn the_manuals_command_and_rust_handlers_block_a_force_push() {
    let dir = tempfile::tempdir().unwrap();
    let library = built_library("ctxswitch_example_plugin", dir.path());
    for world in [World::new("", &example("handlers", "toml", 0)), with_library(&library, "PreToolUse")] {
        assert_eq!(
            denial(&fire(&world, "PreToolUse", json!({"tool_input": {"command": "git push --force"}}))),
            "No force pushes here."
        );
        assert_eq!(fire(&world, "PreToolUse", json!({"tool_input": {"command": "git push"}})).ok().out, "");
    }
    assert_has(
        fire(&with_library(&library, "PreToolUse"), "PreToolUse", json!({})).ok().out,
        "panicked: Bash has a command",
    );
    assert_eq!(example("handlers", "rust", 0), include_str!("../example-plugin/src/lib.rs"));
    assert_eq!(example("testing", "rust", 0), include_str!("mock_example.rs"));
}

#[test]
fn the_manuals_c_handler_and_a_command_get_the_payloads_own_bytes() {
    let dir = tempfile::tempdir().unwrap();
    let library = compile(dir.path(), "c.so", &example("handlers", "c", 0));
    let payload = r#"{ "hook_event_name" : "UserPromptSubmit", "session_id":"s", "n": 1.50, "prompt": "\u00e9" }"#;
    for world in [
        with_library(&library, "UserPromptSubmit"),
        World::new("", &command("c", "UserPromptSubmit", "printf 'Sent by C: '; cat")),
    ] {
        assert_eq!(context(&run(world.command().arg("hook"), payload).ok().json()), format!("Sent by C: {payload}"));
    }
}

#[test]
fn a_library_that_cannot_be_used_is_named_with_its_remedy() {
    let dir = tempfile::tempdir().unwrap();
    let source = example("handlers", "c", 0);
    let open = compile(dir.path(), "open.so", &source);
    std::fs::set_permissions(&open, std::fs::Permissions::from_mode(0o757)).unwrap();
    let cases = [
        (dir.path().join("missing.so"), "build it"),
        (open, "chmod go-w"),
        (compile(dir.path(), "empty.so", "int other;"), "does not export `ctxswitch_abi_version`"),
        (compile(dir.path(), "v9.so", &source.replace("return CTXSWITCH_ABI_VERSION", "return 9")), "ABI version 9"),
        (
            compile(dir.path(), "hang.so", &source.replace("return 0;", "for (volatile int i = 0;;) (void)i;")),
            "timed out",
        ),
    ];
    for (path, remedy) in cases {
        let world = with_library(&path, "PreToolUse");
        let said = fire(&world, "PreToolUse", json!({})).ok().json()["systemMessage"].take();
        assert_has(&said, remedy);
        assert_has(&said, path.to_str().unwrap());
        assert_eq!(fire(&world, "PostToolUse", json!({})).ok().out, "", "it is loaded only when it matches");
    }
}

#[test]
fn a_library_that_crashes_blocks_nothing_and_loses_no_record() {
    let folder = tempfile::tempdir().unwrap();
    let source = "unsigned ctxswitch_abi_version(void) { return 1; } int ctxswitch_call() { __builtin_trap(); }";
    let world = with_library(&compile(folder.path(), "crash.so", source), "UserPromptSubmit");
    assert_eq!(fire(&world, "UserPromptSubmit", json!({"prompt": PROMPT})).code, -1, "a signal, and not exit code 2");
    assert_has(read(world.rig.state().join("prompts/s1.jsonl")), PROMPT);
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
    ];
    for (matcher, matches) in cases {
        let world = World::new("", &(command("h", "PreToolUse", "exit 2") + &format!("matcher = {matcher:?}")));
        assert_eq!(fire(&world, "PreToolUse", json!({})).ok().out.contains("deny"), matches, "{matcher}");
    }
}

#[test]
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
fn handlers_run_side_by_side_and_a_timeout_ends_the_whole_group() {
    let meet = |own: &str, other: &str| {
        command(own, "UserPromptSubmit", &format!("touch {own}; until [ -e {other} ]; do sleep 0.01; done; echo {own}"))
            + "timeout = 30\n"
    };
    let hung = command("hung", "UserPromptSubmit", "sleep 300 & echo $! > child; wait") + "timeout = \"2s\"\n";
    let world = World::new("", &(meet("a", "b") + &meet("b", "a") + &hung));
    let reply = fire(&world, "UserPromptSubmit", json!({})).ok().json();
    assert_eq!(context(&reply), "a\nb");
    assert_has(&reply["systemMessage"], "`hung` failed: timed out");
    let child = ctxswitch_core::Pid(read(world.rig.project().join("child")).trim().parse().unwrap());
    wait_for("the child to go", || ctxswitch_sys::os::process(child).is_none().then_some(()));
}

#[test]
fn failing_handlers_follow_on_error_and_do_not_harm_the_reset() {
    let failures = ["kill -SEGV $$", "yes", "echo '{broken'", "exit 1", "no-such-program"];
    for line in failures {
        let world = World::new("", &(command("bad", "PreToolUse", line) + "on_error = \"block\""));
        assert_has(denial(&fire(&world, "PreToolUse", json!({}))), "handler `bad` failed");
    }
    let all: String = failures
        .iter()
        .chain(&["exit 2"])
        .enumerate()
        .map(|(n, line)| command(&format!("h{n}"), "Stop", line))
        .collect();
    let world = World::new("", &all);
    let _session = world.scheduled();
    world.resumed(0);
}

#[test]
fn context_over_the_cap_is_cut_to_fit_with_the_rest_in_a_file() {
    let long = |name| command(name, "UserPromptSubmit", &format!("yes {name} | head -n 3000"));
    let world = World::new("", &(long("a") + &long("b")));
    let reply = fire(&world, "UserPromptSubmit", json!({})).ok().json();
    assert_has(&reply["systemMessage"], "10000");
    let file = context(&reply).rsplit_once("is in ").unwrap().1.split_once(" - read").unwrap().0;
    assert!(context(&reply).len() <= 10_000 && read(file).lines().count() == 6000);
}

#[test]
fn explain_shows_matches_and_the_merge_and_touches_no_state() {
    let world = World::new("", &(command("yes", "PreToolUse", "exit 2") + &command("no", "Stop", "exit 2")));
    let payload = r#"{"hook_event_name":"PreToolUse","session_id":"s","tool_name":"Bash"}"#;
    let report = run(world.command().args(["hook", "--explain", "--json"]), payload).ok().json();
    assert!(report["handlers"][0]["milliseconds"].is_number() && report["handlers"][1]["matched"] == false, "{report}");
    assert_has(&report["stdout"], "deny");
    assert!(!world.rig.state().exists());
}

#[test]
fn install_registers_what_handlers_need_and_status_sees_drift() {
    let config = command("a", "SessionEnd", "true")
        + "timeout = \"90s\"\n"
        + &command("b", "PostToolUse", "true")
        + "matcher = \"Edit\"\n";
    let world = World::new("", &(config + &command("c", "NoSuchEvent", "true")));
    assert_has(world.cli(&["install"]).ok().err, "no event `NoSuchEvent`");
    let hooks = settings(local(&world))["hooks"].take();
    assert!(hooks["SessionEnd"][0]["hooks"][0]["timeout"].as_u64() > Some(90) && hooks["NoSuchEvent"].is_null());
    assert_has(&hooks["PostToolUse"][0]["matcher"], "|Edit|");
    write(world.root.join("config.toml"), "");
    assert_has(&world.status()["warnings"], "drifted (PostToolUse, SessionEnd)");
    world.cli(&["install"]).ok();
    assert_eq!(world.status()["warnings"], json!([]));
}

#[test]
fn a_projects_privileged_keys_count_only_while_those_exact_contents_are_trusted() {
    let world = World::new("", "");
    let (file, text) =
        (world.rig.project().join(".ctxswitch.toml"), command("h", "PreToolUse", "exit 2") + "[limit]\nat = 90_000\n");
    write(&file, &text);
    let mut session = world.rig.start().unwrap();
    let mut call = || session.fire("PreToolUse", json!({"tool_name": "Bash"})).unwrap().to_string();
    assert_eq!(call(), "null", "the notice came once, at the start");
    assert_has(world.cli(&["config"]).ok().out, &format!("# {}:6", file.display()));
    world.cli(&["trust"]).ok();
    assert_has(call(), "deny");
    write(&file, text.replace("exit 2", "exit  2"));
    assert!(!call().contains("deny"));
    assert_has(world.cli(&["config"]).ok().err, "not trusted");
}

#[test]
fn a_wrong_key_or_value_is_named_with_its_line_and_never_blocks() {
    let cases = [
        ("[limit]\nmin_growht = 1", "config.toml:3: unknown key `limit.min_growht`; did you mean `limit.min_growth`?"),
        ("rearm = true", "did you mean `limit.rearm`?"),
        ("[reset]\nack = \"comand\"", "did you mean \"command\"?"),
        ("[reset]\nidle_deadline = \"2h\"", "1 to 3600 seconds"),
        (
            "[[handler]]\nname = 'a'\nevents = 'Stop'\ncomand = 'x'",
            "config.toml:5: unknown key `comand`; did you mean `command`?",
        ),
        ("[[handler]]\nname = 'a'\nevents = 'Stop'\nlibrary = 'x.so'", "an absolute path"),
        ("[[handler]]\nname = 'a'\nevents = 'Stop'\nmatcher = '('\ncommand = 'x'", "not a regular expression"),
        ("[limit", "config.toml:2"),
    ];
    for (config, fault) in cases {
        let world = World::new("", config);
        world.cli(&["config"]).refused(fault);
        let reply = fire(&world, "PreToolUse", json!({})).ok().json();
        assert!(
            reply["systemMessage"].as_str().unwrap().contains(fault) && reply.as_object().unwrap().len() == 1,
            "{reply}"
        );
        assert_eq!(context(&world.working().work_at(900_000)), "");
    }
}

#[test]
fn the_config_reference_shows_the_defaults_and_every_key() {
    let world = World::new("", "");
    let values = || {
        world.cli(&["config", "--json"]).ok().json()["settings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|s| (s["key"].clone(), s["value"].clone()))
            .collect::<Vec<_>>()
    };
    write(world.root.join("config.toml"), "");
    let defaults = values();
    write(world.root.join("config.toml"), example("config", "toml", 0));
    assert_eq!(values(), defaults);
    defaults.iter().for_each(|(key, _)| assert_has(page("config"), key.as_str().unwrap().rsplit('.').next().unwrap()));
    for (name, index) in [("config", 1), ("writing-a-backend", 0), ("sessions", 0), ("sessions", 1), ("sessions", 2)] {
        write(world.root.join("config.toml"), example(name, "toml", index));
        world.cli(&["config"]).ok();
    }
    World::new(&example("testing", "toml", 0), "").rig.start().unwrap();
}

#[test]
fn the_mock_passes_the_conformance_suite() {
    let world = World::new("", "");
    assert_eq!(world.cli(&["backend", "check", "mock"]).ok().out.matches("ok  ").count(), 8);
    let listed = world.cli(&["backend", "list", "--json"]).ok().json();
    let available: Vec<_> =
        listed["backends"].as_array().unwrap().iter().filter(|one| one["available"] == true).collect();
    assert_eq!((available.len(), &available[0]["name"]), (1, &json!("mock")));
}

fn any_reply() -> impl Strategy<Value = Reply> {
    let permission = prop::option::of(prop::sample::select(vec!["allow", "ask", "defer", "deny"]));
    (any::<Option<bool>>(), permission, "[a-z]{8}", "[A-Z]{8}", prop::option::of(0..2)).prop_map(|(proceed, permission, reason, context, rewrite)| {
        let mut specific = json!({"permissionDecision": permission, "permissionDecisionReason": reason, "additionalContext": context});
        rewrite.into_iter().for_each(|n| specific["updatedInput"] = json!({"n": n}));
        Reply::of_output(&Event::PreToolUse, &json!({"continue": proceed, "hookSpecificOutput": specific}).to_string()).unwrap()
    })
}

proptest! {
    #![proptest_config(crate::parsers::seeded())]

    #[test]
    fn the_strongest_answer_wins_in_any_order_and_no_text_is_lost(
        (replies, shuffled) in prop::collection::vec(any_reply(), 1..6).prop_flat_map(|all| (Just(all.clone()), Just(all).prop_shuffle()))
    ) {
        let merged = |all: &[Reply]| merge(&all.iter().map(|reply| ("h", reply.clone())).collect::<Vec<_>>());
        let (one, other) = (merged(&replies), merged(&shuffled));
        prop_assert_eq!((one.proceed, one.specific.permission_decision, &one.specific.other), (other.proceed, other.specific.permission_decision, &other.specific.other));
        prop_assert_eq!(one.proceed == Some(false), replies.iter().any(|reply| reply.proceed == Some(false)));

        let rewrites: Vec<_> = replies.iter().filter_map(|reply| reply.specific.other.get("updatedInput")).collect();
        let rivals = rewrites.iter().any(|rewrite| *rewrite != rewrites[0]);
        prop_assert_eq!((one.system_message.is_some(), one.specific.other.get("updatedInput")), (rivals, rewrites.first().copied().filter(|_| !rivals)));
        let given = |wanted| replies.iter().any(|reply| reply.specific.permission_decision == Some(wanted)) || (rivals && wanted == Permission::Ask);
        let strongest = [Permission::Deny, Permission::Defer, Permission::Ask, Permission::Allow].into_iter().find(|permission| given(*permission));
        prop_assert_eq!(one.specific.permission_decision, strongest);
        for reply in &replies {
            prop_assert!(one.specific.additional_context.as_ref().unwrap().contains(reply.specific.additional_context.as_ref().unwrap()));
            prop_assert!(one.specific.permission_decision_reason.as_ref().unwrap().contains(reply.specific.permission_decision_reason.as_ref().unwrap()));
        }
    }
}
