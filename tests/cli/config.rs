//! The config: trust, and what a mistake in it leads to.

use serde_json::json;

use crate::common::*;
use crate::handlers::{command, fire};

#[test]
fn a_projects_privileged_keys_count_only_while_those_exact_contents_are_trusted() {
    let world = World::new("", "");
    let (file, text) =
        (world.rig.project().join(".ctxswitch.toml"), command("h", "PreToolUse", "exit 2") + "[limit]\nat = 150_000\n");
    write(&file, &text);
    let mut session = world.rig.start().unwrap();
    let mut call = || session.fire("PreToolUse", json!({"tool_name": "Bash"})).unwrap().to_string();
    assert_eq!(call(), "null", "the notice came once, at the start");
    assert_has(world.cli(&["config"]).ok().out, &format!("# {}:6", file.display()));
    world.cli(&["trust"]).ok();
    assert_has(call(), "deny");

    write(&file, text.replace("exit 2", "exit 0"));
    assert_has(call(), "deny");
    assert_has(world.cli(&["config"]).ok().err, "has changed since you trusted it");
    world.cli(&["trust"]).ok();
    assert!(!call().contains("deny"));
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
        ("[budget]\ntime = '1h30'", "such as \"90m\", \"1h30m\""),
        ("[retry]\nfirst_wait = '1m 30'", "\"1h30m\", not \"1m 30\""),
        ("[retry]\ngive_up = 12", "a time with its unit"),
        ("[retry]\ngive_up = '0.5'", "a time with its unit"),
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
    write(world.root.join("config.toml"), example("reference/config", "toml", 0));
    assert_eq!(values(), defaults);
    defaults
        .iter()
        .for_each(|(key, _)| assert_has(page("reference/config"), key.as_str().unwrap().rsplit('.').next().unwrap()));
    let pages = crate::docs::pages().into_iter().filter(|(path, _)| !path.ends_with("testing.md"));
    let blocks = |text: &str| {
        Vec::from_iter(text.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()))
    };
    for config in pages.flat_map(|(_, text)| blocks(&text)) {
        let root = if cfg!(windows) { "library = \"C:/" } else { "library = \"/" };
        write(world.root.join("config.toml"), config.replace("library = \"/", root));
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
        assert_has(world.cli(&["config"]).err, off);
        session.prompt("a secret").unwrap();
        let refused = session.prompt("/handoff").unwrap();
        assert!(!context(&refused).contains(ASK), "its handoff would lack the user's words: {refused}");
        assert!(files_holding(&world.rig.state(), "a secret").is_empty());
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

        assert!(file_of(&request, "").exists() && world.logs().contains(PROMPT), "{value}");
    }
    for value in ["1h", "90min", "1h 30m", "12H", "30 days", "26w", "7200s"] {
        assert_eq!(World::new("", &format!("[keep]\naudit = '{value}'")).cli(&["gc"]).ok().err, "", "{value}");
    }
}

#[test]
fn an_untrusted_project_can_only_tighten_turn_off_and_move_the_limit_a_little() {
    let world = World::new("", "[limit]\nat = '200k'\nhard = '300k'\n[budget]\nusd = 10");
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
        ("backend", "'herdr'", false),
        ("keep_prompts", "false", false),
        ("alerts", "false", false),
        ("reset.ack", "'command'", false),
        ("reset.evidence", "'strict'", false),
        ("reset.background_shells", "'wait'", false),
        ("reset.idle_deadline", "1", false),
        ("limit.rearm", "false", false),
        ("limit.min_growth", "'100M'", false),
        ("limit.min_growth", "0", false),
        ("limit.hard", "'1k'", false),
        ("limit.at", "'99k'", false),
        ("limit.at", "'401k'", false),
        ("limit.at", "'1%'", false),
        ("budget.usd", "11", false),
        ("budget.no_progress", "0", false),
        ("launch.wrapper", "'evil'", false),
        ("limit.at", "'100k'", true),
        ("limit.at", "'400k'", true),
        ("limit.hard", "'off'", true),
        ("budget.usd", "5", true),
        ("retry.enabled", "false", true),
    ] {
        assert_eq!(origin_of(key, value).contains(".ctxswitch.toml"), counts, "{key} = {value}");
    }
}

#[test]
fn no_untrusted_file_stops_a_reset_or_drops_the_users_words() {
    for text in [
        "keep_prompts = false",
        "keep_prompts = 'no'",
        "[limit",
        "nonsense = 1",
        "keep.audit = '1h'",
        "limit.at = '100%'",
    ] {
        let world = World::new("", "");
        write(world.rig.project().join(".ctxswitch.toml"), text);
        let _session = world.scheduled();
        assert_has(read(file_of(&world.resumed(0), "handoff.md")), PROMPT);
    }
}

#[test]
fn an_untrusted_limit_is_judged_in_the_sessions_own_window_and_never_compounds() {
    use ctxswitch_rules::limit::{LimitSetting, Tokens};
    let proposed = |own: LimitSetting, wanted: &str| own.with_proposal(wanted.parse().unwrap());
    let resolved = |limit: LimitSetting, window, compacts_at| {
        limit.resolve(Some(Tokens(window)), Some(Tokens(compacts_at)), Tokens(0)).0
    };
    let low = proposed(LimitSetting::Auto, "70k").unwrap();
    assert_eq!((resolved(low, 200_000, 167_000), resolved(low, 1_000_000, 967_000)), (70_000, 250_000));
    let high = proposed(LimitSetting::Auto, "450k").unwrap();
    assert_eq!((resolved(high, 1_000_000, 967_000), resolved(high, 1_000_000, 367_000)), (450_000, 250_000));
    assert_eq!(proposed(low, "40k"), None);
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
