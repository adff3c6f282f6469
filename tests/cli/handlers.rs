//! The user's handlers and libraries: how they are run.

#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::common::*;
use crate::install::{local, settings};

pub fn handler(name: &str, event: &str, rest: &str) -> String {
    format!("[[handler]]\nname = \"{name}\"\nevents = [\"{event}\"]\n{rest}\n")
}

/// On Windows the line goes to `cmd`, so only the simplest will do there.
pub fn command(name: &str, event: &str, line: &str) -> String {
    if cfg!(windows) {
        let words = json!(["cmd", "/c", line.replace("touch ", "type nul > ")]);
        return handler(name, event, &format!("command = {words}"));
    }
    handler(name, event, &format!("command = '''{line} '''"))
}

/// As in a headless run, or each call would leave a supervisor that lives as long as the tests do.
pub fn fire(world: &World, event: &str, fields: Value) -> Ran {
    fire_from(world.command().env("CLAUDE_CODE_ENTRYPOINT", "sdk-cli"), event, fields)
}

pub fn fire_from(ctxswitch: &mut std::process::Command, event: &str, fields: Value) -> Ran {
    let mut payload = json!({"hook_event_name": event, "session_id": "s1", "tool_name": "Bash"});
    payload.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    run(ctxswitch.arg("hook"), &payload.to_string())
}

pub fn denial(ran: &Ran) -> String {
    assert_eq!(ran.json()["hookSpecificOutput"]["permissionDecision"], "deny", "{ran:?}");
    ran.json()["hookSpecificOutput"]["permissionDecisionReason"].as_str().unwrap().into()
}

/// A library that Cargo has built, copied to where only we can write it.
pub fn built_library(name: &str, dir: &Path) -> PathBuf {
    let file = format!("{}{name}{}", std::env::consts::DLL_PREFIX, std::env::consts::DLL_SUFFIX);
    std::fs::copy(Path::new(BINARY).with_file_name("deps").join(&file), dir.join(&file)).unwrap();
    #[cfg(unix)]
    std::fs::set_permissions(dir.join(&file), std::fs::Permissions::from_mode(0o755)).unwrap();
    dir.join(file)
}

#[cfg(unix)]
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
    let with_shell = cfg!(unix).then(|| World::new("", &example("guides/handlers", "toml", 0)));
    for world in with_shell.into_iter().chain([with_library(&library, "PreToolUse")]) {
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
    assert_eq!(example("guides/handlers", "rust", 0), include_str!("../example-plugin/src/lib.rs"));
    assert_eq!(example("testing", "rust", 0), include_str!("mock_example.rs"));
}

#[test]
#[cfg(unix)]
fn the_manuals_c_handler_and_a_command_get_the_payloads_own_bytes() {
    let dir = tempfile::tempdir().unwrap();
    let library = compile(dir.path(), "c.so", &example("guides/handlers", "c", 0));
    let payload = r#"{ "hook_event_name" : "UserPromptSubmit", "session_id":"s", "n": 1.50, "prompt": "\u00e9" }"#;
    for world in [
        with_library(&library, "UserPromptSubmit"),
        World::new("", &command("c", "UserPromptSubmit", "printf 'Sent by C: '; cat")),
    ] {
        assert_eq!(context(&run(world.command().arg("hook"), payload).ok().json()), format!("Sent by C: {payload}"));
    }
}

#[test]
#[cfg(unix)]
fn a_library_that_cannot_be_used_is_named_with_its_remedy() {
    let dir = tempfile::tempdir().unwrap();
    let source = example("guides/handlers", "c", 0);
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
        let said = fire(&world, "PreToolUse", json!({})).ok().out;
        assert_eq!(said.contains("\"deny\""), remedy != "timed out", "{said}");
        assert_has(&said, remedy);
        assert_has(&said, path.to_str().unwrap());
        assert_eq!(fire(&world, "PostToolUse", json!({})).ok().out, "", "it is loaded only when it matches");
    }
}

#[test]
#[cfg(unix)]
fn a_library_that_crashes_exits_or_prints_takes_no_other_answer_with_it() {
    let folder = tempfile::tempdir().unwrap();
    let start = "#include <stdio.h>\n#include <stdlib.h>\nunsigned ctxswitch_abi_version(void) { return 1; }";
    for (name, body) in
        [("trap", "__builtin_trap();"), ("exit", "exit(0);"), ("print", "printf(\"{\"); fflush(stdout); return 0;")]
    {
        let library = compile(folder.path(), name, &format!("{start} int ctxswitch_call() {{ {body} }}"));
        let alone = fire(&with_library(&library, "PreToolUse"), "PreToolUse", json!({})).ok().out;
        assert_eq!((alone.contains("crashed"), alone.contains("deny")), (name != "print", false), "{alone}");
        let config = handler("lib", "PreToolUse", &format!("library = {library:?}"))
            + &command("guard", "PreToolUse", "echo no >&2; exit 2");
        assert_eq!(denial(&fire(&World::new("", &config), "PreToolUse", json!({})).ok()), "no");
    }
    let source = "__attribute__((constructor)) void start(void) { __builtin_trap(); }";
    let library = compile(folder.path(), "early", source);
    assert_has(
        denial(&fire(&with_library(&library, "PreToolUse"), "PreToolUse", json!({}))),
        "crashed while it was loaded",
    );
    let backend =
        format!("[backends.broken]\nlibrary = {library:?}\n{}", command("start", "SessionStart", "echo heard"));
    let world = World::new("", "");
    write(world.root.join("config.toml"), backend);
    assert_has(fire_from(&mut world.command(), "SessionStart", json!({"source": "startup"})).ok().out, "heard");
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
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
    let child = ctxswitch_rules::Pid(read(world.rig.project().join("child")).trim().parse().unwrap());
    wait_for("the child to go", || ctxswitch_sys::os::process(child).is_none().then_some(()));
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn failing_handlers_follow_on_error_and_do_not_harm_the_reset() {
    let failures = ["kill -SEGV $$", "yes", "echo '{broken}'", "echo {}; exit 1", "exit 1", "no-such-program"];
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
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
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
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn the_mock_passes_the_conformance_suite() {
    let world = World::new("", "");
    assert_eq!(world.cli(&["backend", "check", "mock"]).ok().out.matches("ok  ").count(), 8);
    let listed = world.cli(&["backend", "list", "--json"]).ok().json();
    let available: Vec<_> =
        listed["backends"].as_array().unwrap().iter().filter(|one| one["available"] == true).collect();
    assert_eq!((available.len(), &available[0]["name"]), (1, &json!("mock")));
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn each_handler_has_an_env_file_of_its_own() {
    let sets = |name: &str| command(name, "SessionStart", &format!(r#"printf 'export {name}=1' > "$CLAUDE_ENV_FILE""#));
    let world = World::new("", &(sets("A") + &sets("B")));
    let file = world.root.join("env/hook-0.sh");
    write(&file, "export EARLIER=1\n");
    let payload = r#"{"hook_event_name":"SessionStart","session_id":"s","source":"startup"}"#;
    run(world.command().arg("hook").env("CLAUDE_ENV_FILE", &file), payload).ok();
    assert_eq!(read(&file), "export EARLIER=1\nexport A=1\nexport B=1\n");
    assert_eq!(std::fs::read_dir(world.root.join("env")).unwrap().count(), 1);
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn a_handler_without_a_timeout_has_claude_codes_for_its_event() {
    let world = World::new("", &command("slow", "SessionEnd", "sleep 300"));
    let ran = fire(&world, "SessionEnd", json!({}));
    assert_eq!((ran.code, ran.out.as_str()), (1, ""));
    assert_has(ran.err, "timed out after 1.5s");
    for (event, timeout) in [("UserPromptSubmit", "30s"), ("MessageDisplay", "10s"), ("Stop", "600s")] {
        let shown = World::new("", &command("h", event, "true")).cli(&["config", "--json"]).ok().json();
        assert_eq!(shown["settings"].as_array().unwrap().last().unwrap()["value"]["timeout"], timeout);
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn an_async_handler_holds_nothing_up_decides_nothing_and_is_heard_once_later() {
    let reply = r#"{"continue":false,"systemMessage":"tests failed"}"#;
    let line = format!("cat > seen; until [ -e go ]; do sleep 0.01; done; echo '{reply}'; exit 1");
    let world = World::new("", &(command("later", "PreToolUse", &line) + "async = true\ntimeout = 60"));
    assert_eq!(fire(&world, "PreToolUse", json!({"tool_use_id": "t7"})).ok().out, "");
    write(world.rig.project().join("go"), "");
    let next = || fire(&world, "PostToolBatch", json!({})).ok().out;
    let heard: Value = wait_for("its words", || serde_json::from_str(&next()).ok());
    assert_eq!((context(&heard), heard.as_object().unwrap().len(), next()), ("tests failed", 1, String::new()));
    assert_has(read(world.rig.project().join("seen")), "t7");
}
