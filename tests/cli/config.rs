//! The config: trust, and what a mistake in it leads to.

use serde_json::json;

use crate::common::*;
use crate::handlers::{command, fire};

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
    for _ in 0..2 {
        assert_has(&session.prompt("go").unwrap()["systemMessage"], "not trusted since it was changed");
    }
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
        ("[[handler]]\nname = 'a'\nevents = 'Stop'\nif = 'Bash(git *'\ncommand = 'x'", "expected one rule"),
        ("[[handler]]\nname = 'a'\nevents = 'Stop'\nasync = true\non_error = 'block'\ncommand = 'x'", "nothing waits"),
        (
            "[[handler]]\nname = 'a'\nevents = 'Stop'\nif = 'Bash(git *), Bash(rm *)'\ncommand = 'x'",
            "expected one rule",
        ),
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
    for (name, index) in
        [("config", 1), ("overnight", 0), ("writing-a-backend", 0), ("sessions", 0), ("sessions", 1), ("morning", 0)]
    {
        let root = if cfg!(windows) { "library = \"C:/" } else { "library = \"/" };
        write(world.root.join("config.toml"), example(name, "toml", index).replace("library = \"/", root));
        world.cli(&["config"]).ok();
    }
    World::new(&example("testing", "toml", 0), "").rig.start().unwrap();
}

#[test]
fn while_the_config_is_wrong_no_prompt_is_stored_and_the_user_hears_what_is_off() {
    let guard = command("guard", "PreToolUse", "exit 2") + "on_error = 'block'\n";
    for (config, off) in [
        (format!("keep_prompts = false\n[limit]\nat = 300k\n{guard}"), "your handlers are off:"),
        (format!("keep_prompts = 'no'\n{guard}timeout = '5x'"), "your handlers are off:"),
        (format!("[limit]\nkeep_prompts = false\n{guard}"), "your handlers are off, except for guard:"),
    ] {
        let world = World::new("", &config);
        let mut session = world.working();
        assert_has(&session.prompt("a secret").unwrap()["systemMessage"], off);
        let refused = session.prompt("/handoff").unwrap();
        assert!(!context(&refused).contains(ASK), "its handoff would lack the user's words: {refused}");
        assert!(!world.rig.state().join("prompts").exists());
    }
}

#[test]
#[cfg_attr(windows, ignore = "starts more processes than Wine can in time")]
fn a_retention_that_is_in_doubt_deletes_nothing_and_stops_no_reset() {
    for value in ["30", "86400", "'6m'", "'1M'", "'90 m'", "'59min'", "0", "'6 months'", "'forever'", "false"] {
        let world = World::new("", &format!("[keep]\nrecords = {value}"));
        let session = world.scheduled();
        let request = world.resumed(0);
        drop(session);
        assert_has(world.gc_years_later().ok().err, r#"`keep.records` deletes nothing: expected an hour or more"#);
        let prompts = world.rig.state().join(format!("prompts/{}.jsonl", str_of(&request, "session_id")));
        assert!(file_of(&request, "").exists() && prompts.exists(), "{value}");
    }
    for value in ["1h", "90min", "1h 30m", "12H", "30 days", "26w", "7200s"] {
        assert_eq!(World::new("", &format!("[keep]\naudit = '{value}'")).cli(&["gc"]).ok().err, "", "{value}");
    }
}

#[test]
fn an_untrusted_project_can_set_only_what_is_listed_as_harmless() {
    let world = World::new("", "");
    let origin_of = |key: &str, value: &str| {
        write(world.rig.project().join(".ctxswitch.toml"), format!("{key} = {value}"));
        let shown = world.cli(&["config", "--json"]).ok().json();
        shown["settings"].as_array().unwrap().iter().find(|setting| setting["key"] == key).unwrap()["origin"]
            .to_string()
    };
    for (key, value, counts) in [
        ("reset.strategy", "'new-session'", false),
        ("backend", "'mock'", false),
        ("backend", "'zellij'", false),
        ("new_session.timeout", "1", false),
        ("keep_going.enabled", "true", false),
        ("reset.strategy", "'in-place'", true),
        ("backend", "'tmux'", true),
        ("limit.at", "'90k'", true),
        ("keep_prompts", "false", true),
    ] {
        assert_eq!(origin_of(key, value).contains(".ctxswitch.toml"), counts, "{key} = {value}");
    }
    let said = [0, 1].map(|_| {
        crate::handlers::fire_from(&mut world.command(), "UserPromptSubmit", json!({"prompt": "a secret"})).ok().out
    });
    assert_eq!(said.map(|said| said.contains("not trusted, and sets `keep_prompts = false`")), [true, false]);
    assert!(!world.rig.state().join("prompts").exists());
}

#[test]
fn a_handler_that_could_never_run_draws_a_warning_and_leaves_the_others_on() {
    for (keys, warning) in [
        ("events = 'PreTooluse'", "did you mean `PreToolUse`?"),
        ("events = 'PreToolUse|Stop'", "write a list"),
        ("events = 'PreToolUse'\nmatcher = 'Edit|bash'", "did you mean `Bash`?"),
        ("events = 'PreToolUse'\nif = 'bash(git *)'", "did you mean `Bash`?"),
        ("events = 'PreToolUse'\nmatcher = 'Bash(git *)'", "Put it in `if`"),
        ("events = 'Stop'\nif = 'Bash'", "`if` holds only"),
    ] {
        let config =
            format!("[[handler]]\nname = 'a'\ncommand = 'true'\n{keys}\n{}", command("b", "PreToolUse", "exit 2"));
        let reply = fire(&World::new("", &config), "PreToolUse", json!({})).ok().json();
        assert_has(&reply["systemMessage"], warning);
        assert_eq!(reply["hookSpecificOutput"]["permissionDecision"], "deny");
    }
}

#[test]
#[cfg(unix)]
fn a_config_that_is_a_link_to_nothing_is_a_fault() {
    let world = World::new("", "");
    std::os::unix::fs::symlink("/nowhere/at/all", world.rig.project().join(".ctxswitch.toml")).unwrap();
    world.cli(&["config"]).refused("is a link to nothing");
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn a_command_of_several_lines_works_from_a_file_with_windows_line_ends() {
    let config = "[[handler]]\nname = 'a'\nevents = 'PreToolUse'\ncommand = '''\nif true; then\n  exit 2\nfi\n'''\n";
    let reply = fire(&World::new("", &config.replace('\n', "\r\n")), "PreToolUse", json!({})).ok().json();
    assert_has(&reply["hookSpecificOutput"]["permissionDecisionReason"], "gave no reason");
}
