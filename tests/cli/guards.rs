//! Guards and budgets hold, whatever becomes of the config, the guard's program or its reply.
#![cfg(unix)]

use serde_json::{Value, json};

use crate::common::*;
use crate::handlers::{command, denial, fire, handler};

fn guarded() -> String {
    command("guard", "PreToolUse", "echo no >&2; exit 2") + "[budget]\nusd = 5\n"
}

fn budget(world: &World) -> Value {
    let shown = world.cli(&["config", "--json"]).json();
    shown["settings"].as_array().unwrap().iter().find(|setting| setting["key"] == "budget.usd").unwrap()["value"]
        .clone()
}

#[test]
fn the_last_config_that_could_be_read_holds_and_the_user_is_told_once_a_session() {
    let world = World::new("", &guarded());
    let (file, mut session) = (world.root.join("config.toml"), world.working());
    let sound = read(&file);
    let wrong = [
        format!("{sound}[limit").into_bytes(),
        sound.replace("command =", "comand =").replace("usd = 5", "usd = 'five'").into_bytes(),
        sound.replace("[budget]", "[budgte]").replace("[[handler]]", "[[handlers]]").into_bytes(),
        vec![0xff, 0xfe, 0x80],
    ];
    for text in wrong {
        // As an editor saves.
        write(&file, "");
        fire(&world, "PreToolUse", json!({}));
        write(&file, text);
        let told = [0, 1].map(|_| session.prompt("go on").unwrap().to_string().contains("goes on holding"));
        assert_eq!(told, [true, false]);
        assert_has(session.fire("PreToolUse", json!({"tool_name": "Bash"})).unwrap(), "deny");
        assert_eq!(budget(&world), 5.0);
        world.cli(&["gc"]).refused("config.toml");
    }
    wait_for("the notice", || world.audit_log().contains("goes on holding").then_some(()));
    assert_has(context(&session.prompt("/handoff").unwrap()), ASK);
    write(&file, "");
    assert_eq!(fire(&world, "PreToolUse", json!({})).ok().out, "", "a mended file takes over");
}

#[test]
fn the_copy_that_was_trusted_holds_until_another_is() {
    let world = World::new("", "");
    let file = world.rig.project().join(".ctxswitch.toml");
    write(&file, guarded());
    world.cli(&["trust"]).ok();
    let added = command("added", "PreToolUse", "touch ran");
    for text in
        [Some(guarded() + "# a comment"), Some(added), Some("budget.usd = 'off'".into()), Some("[".into()), None]
    {
        text.as_ref().map_or_else(|| std::fs::remove_file(&file).unwrap(), |text| write(&file, text));
        assert_eq!(
            (denial(&fire(&world, "PreToolUse", json!({}))), budget(&world)),
            ("no".into(), json!(5.0)),
            "{text:?}"
        );
        assert!(!world.rig.project().join("ran").exists());
    }
    write(&file, "budget.usd = 2");
    assert_eq!(budget(&world), 2.0, "the new contents can still tighten it");
    write(&file, "budget.usd = 'two'");
    world.cli(&["trust"]).refused("what you trusted before holds");
    std::fs::remove_file(&file).unwrap();
    assert_has(world.cli(&["trust"]).ok().out, "no longer holds");
    assert_eq!(budget(&world), "off");
}

#[test]
fn trust_that_was_stored_as_a_hash_alone_holds_too_once_a_session_has_read_the_file() {
    let world = World::new("", "");
    let file = world.rig.project().join(".ctxswitch.toml");
    write(&file, guarded());
    world.cli(&["trust"]).ok();
    let record = files_under(&world.rig.state().join("trust")).remove(0);
    let mut stored: Value = serde_json::from_str(&read(&record)).unwrap();
    stored.as_object_mut().unwrap().remove("text").unwrap();
    write(&record, stored.to_string());
    for text in [guarded(), String::new(), String::new()] {
        write(&file, text);
        assert_eq!(denial(&fire(&world, "PreToolUse", json!({}))), "no");
    }
}

#[test]
fn a_guard_that_cannot_start_blocks_what_it_guards() {
    let programs = [
        "['/nowhere/guard']",
        "'/nowhere/guard --strict'",
        "'/dev/null'",
        "'sh /nowhere/guard.sh'",
        "'echo SyntaxError: here >&2; exit 1'",
    ];
    for program in programs {
        let config = |event, rest: &str| handler("guard", event, &format!("command = {program}\n{rest}"));
        denial(&fire(&World::new("", &config("PreToolUse", "")), "PreToolUse", json!({})));
        let prompt = fire(&World::new("", &config("UserPromptSubmit", "")), "UserPromptSubmit", json!({"prompt": "x"}));
        assert_eq!(prompt.json()["decision"], "block");
    }
    let missing = |event, rest: &str| World::new("", &handler("h", event, &format!("command = ['/nowhere']\n{rest}")));
    let world = missing("PreToolUse", "");
    fire(&world, "PreToolUse", json!({}));
    wait_for("the notice", || world.audit_log().contains("`h` cannot start").then_some(()));
    for (event, rest) in [("PreToolUse", "on_error = 'continue'"), ("PostToolUse", ""), ("Stop", "")] {
        let reply = fire(&missing(event, rest), event, json!({})).ok().json();
        assert_eq!(Vec::from_iter(reply.as_object().unwrap().keys()), ["systemMessage"], "{event}");
    }
}

fn replying(event: &str, reply: &str) -> Ran {
    let world = World::new("", &command("guard", event, "cat reply"));
    write(world.rig.project().join("reply"), reply);
    crate::handlers::fire_from(
        world.command().current_dir(world.rig.project()).env("CLAUDE_CODE_ENTRYPOINT", "sdk-cli"),
        event,
        json!({"prompt": "x"}),
    )
}

#[test]
fn a_reply_that_plainly_denies_is_a_denial() {
    let deny = r#""permissionDecision": "deny", "permissionDecisionReason": "no""#;
    let whole = format!(r#"{{"hookSpecificOutput": {{"hookEventName": "PreToolUse", {deny}}}}}"#);
    for reply in [
        format!(r#"{{"hookSpecificOutput": {{{deny}}}}}"#),
        format!(r#"{{"hookSpecificOutput": {{"hookEventName": "PostToolUse", {deny}}}}}"#),
        format!(r#"{{"hookSpecificOutput": {{"hookEventName": "PreToolUse", "updatedInput": null, {deny}}}}}"#),
        format!(r#"{{"systemMessage": null, "continue": "yes", {}"#, &whole[1..]),
        format!("{{{deny}}}"),
        whole.replace("deny", "Deny"),
        whole.replace("permissionDecision\"", "permission_decision\""),
        r#"{"decision": "block", "reason": "no", "hookSpecificOutput": null}"#.into(),
        r#"{"decision": "deny", "reason": "no"}"#.into(),
        format!("checking\n{whole}"),
        format!("{whole}\ndone"),
        format!("checking\n  {whole}\ndone"),
        format!("{{\"async\": true}}\n{whole}"),
        format!("{{\"log\": 1}}\n{whole}"),
        whole.trim_end_matches('}').into(),
        whole.replace(r#""no""#, r#""no"quoted" word""#),
    ] {
        assert_eq!(denial(&replying("PreToolUse", &reply)), "no", "{reply}");
    }
    let asked = replying("PreToolUse", r#"{"hookSpecificOutput": {"permissionDecision": "ask"}}"#);
    assert_eq!(asked.json()["hookSpecificOutput"]["permissionDecision"], "ask");
    let dialog =
        replying("PermissionRequest", r#"{"hookSpecificOutput": {"decision": {"behavior": "deny", "message": null}}}"#);
    assert_eq!(dialog.json()["hookSpecificOutput"]["decision"]["behavior"], "deny");
    for event in ["UserPromptSubmit", "Stop", "PostToolUse"] {
        assert_eq!(replying(event, r#"{"decision": "block", "reason": null}"#).json()["decision"], "block", "{event}");
        assert_eq!(replying(event, r#"{"continue": false, "stopReason": null}"#).json()["continue"], false, "{event}");
    }
}

#[test]
fn what_only_mentions_a_denial_is_none() {
    for (event, reply) in [
        ("PreToolUse", r#"{"tool_input": {"decision": "block", "permissionDecision": "deny"}}"#),
        ("PreToolUse", r#"{"systemMessage": "\"decision\": \"block\"", "reason": null}"#),
        ("UserPromptSubmit", "A hook may print\n{\"decision\": \"block\"}\nto refuse."),
        ("Stop", r#"{"permissionDecision": "deny", "reason": null}"#),
    ] {
        let said = replying(event, reply).ok().out;
        let said: Value = serde_json::from_str(&said).unwrap_or_default();
        assert!(said["decision"].is_null() && said["hookSpecificOutput"]["permissionDecision"].is_null(), "{said}");
    }
}

#[test]
fn a_handler_added_since_the_install_cannot_outlast_the_hook_and_so_lose_a_denial() {
    let world = World::new("", "");
    world.cli(&["install"]).ok();
    let settings = crate::install::local(&world);
    write(&settings, read(&settings).replace("\"timeout\": 30", "\"timeout\": 3"));
    write(world.root.join("config.toml"), command("slow", "PreToolUse", "sleep 600") + &guarded());
    let ran = fire(&world, "PreToolUse", json!({}));
    assert_eq!(denial(&ran), "no");
    assert_has(ran.out, "`slow` failed: timed out");
}

/// The binary, with 600 MB of address space.
fn capped(world: &World, arguments: &[&str], input: &str) -> Ran {
    let (mut shell, plain) = (std::process::Command::new("sh"), world.command());
    shell
        .env_clear()
        .envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .current_dir(world.rig.project());
    run(shell.args(["-c", r#"ulimit -v 600000; exec "$0" "$@""#, BINARY]).args(arguments), input)
}

#[test]
#[cfg(target_os = "linux")]
fn what_is_too_large_is_refused_under_a_memory_cap_and_gets_past_no_guard() {
    let prompt = |size: usize| {
        format!(
            r#"{{"session_id": "s", "hook_event_name": "UserPromptSubmit", "prompt": "{}"}}"#,
            "word ".repeat(size / 5)
        )
    };
    let world = World::new("", "");
    assert_has(capped(&world, &["hook"], &prompt(100 << 20)).ok().out, "larger than the limit of 32 MiB");
    assert_eq!(capped(&world, &["hook"], &prompt(31 << 20)).ok().err, "");
    capped(&world, &["run", "--", "claude", "-p"], &prompt(100 << 20)).refused("larger than the limit");
    capped(&world, &["statusline"], &prompt(100 << 20)).ok();
    let zeros = |count| format!(r#"{{"a": [{}0]}}"#, "0,".repeat(count));
    write(crate::install::local(&world), zeros(25 << 20));
    capped(&world, &["install"], "").refused("larger than the limit");
    write(crate::install::local(&world), zeros(1_000_000));
    capped(&world, &["install"], "").ok();
    let guarded = World::new("", &command("guard", "UserPromptSubmit", "true"));
    assert_eq!(capped(&guarded, &["hook"], &prompt(33 << 20)).json()["decision"], "block");
    assert_eq!(capped(&guarded, &["hook"], &prompt(100)[..90]).json()["decision"], "block");
}

#[test]
fn a_folder_that_leaves_its_repository_keeps_that_ones_guards() {
    let world = World::new("", "");
    let (top, sub) = (world.rig.project(), world.rig.project().join("sub"));
    let init = |dir| run(std::process::Command::new("git").args(["init", "-q"]).current_dir(dir), "").ok();
    write(top.join(".ctxswitch.toml"), guarded());
    write(sub.join("file"), "");
    init(&top);
    world.cli(&["trust"]).ok();
    let call = || fire(&world, "PreToolUse", json!({"cwd": sub}));
    denial(&call());
    init(&sub);
    assert_has(call().out, "has left the repository");
    denial(&call());
    run(world.command().arg("trust").current_dir(&sub), "").ok();
    assert_eq!(call().out, "");
}
