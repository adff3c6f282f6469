//! Settings that defeat a reset, and sessions that are not reached.

use serde_json::{Value, json};

use crate::common::*;

fn settings(world: &World, file: &str, value: Value) {
    write(world.root.join(file), value.to_string());
}

const USER: &str = "home/.claude/settings.json";
const MANAGED: &str = "home/.claude/remote-settings.json";

#[test]
fn a_session_whose_successor_could_not_read_its_handoff_is_not_asked() {
    let cases = [
        (USER, json!({"permissions": {"blockReadsOutsideWorkingDirectories": true}}), "additionalDirectories"),
        (
            "project/.claude/settings.json",
            json!({"permissions": {"blockWritesOutsideWorkingDirectories": true}}),
            if cfg!(windows) { "inbox" } else { "state/inbox" },
        ),
        (USER, json!({"permissions": {"deny": ["Read(//**/handoff.md)"]}}), "Read(//**/handoff.md)"),
        (MANAGED, json!({"permissions": {"ask": ["Write"]}}), "remote-settings.json"),
    ];
    for (file, value, said) in cases {
        let world = World::new("", "");
        settings(&world, file, value);
        let mut session = world.working();
        let reply = session.work_at(300_000);
        assert_eq!(context(&reply), "", "{said}");
        assert_has(&reply["systemMessage"], said);
        assert_has(world.cli(&["install", "--json"]).json()["findings"].to_string(), said);
        assert_eq!(world.cli(&["doctor"]).code, 3, "{said}");
    }
}

#[test]
fn rules_and_blocks_that_leave_our_files_alone_stop_nothing() {
    let world = World::new("", "");
    let added = json!([world.rig.state().join("requests")]);
    let deny = ["Read(**/*.md)", "Edit(*.json)", "Read(~/.ssh/**)", "Bash"];
    settings(
        &world,
        USER,
        json!({"permissions": {"blockReadsOutsideWorkingDirectories": true, "additionalDirectories": added, "deny": deny}}),
    );
    let _session = world.scheduled();
    world.resumed(0);
}

#[test]
fn a_block_that_comes_after_the_ask_stops_the_clear_and_the_agent_carries_on() {
    let world = World::new("", "");
    let mut session = world.asked();
    settings(&world, USER, json!({"permissions": {"blockReadsOutsideWorkingDirectories": true}}));
    session.finish(json!({}));
    assert_has(&world.expect(0, "not_cleared", "storage")["reason"], "could not read its handoff");
    session.await_line(CARRY_ON);
}

#[test]
fn the_default_limit_follows_the_window_and_auto_compact_and_a_chosen_one_does_not() {
    let cases = [
        ("", json!({}), 1_000_000, 250_000),
        ("", json!({}), 200_000, 120_000),
        ("", json!({"autoCompactWindow": 200_000}), 1_000_000, 120_000),
        (
            "",
            json!({"env": {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "150000"}, "autoCompactWindow": 900_000}),
            1_000_000,
            84_000,
        ),
        ("", json!({"env": {"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": 50}}), 200_000, 60_000),
        ("", json!({"autoCompactWindow": 200_000, "autoCompactEnabled": false}), 1_000_000, 250_000),
        ("", json!({"autoCompactWindow": ["odd"]}), 1_000_000, 250_000),
        ("[limit]\nat = '25%'", json!({}), 200_000, 50_000),
    ];
    for (config, value, window, limit) in cases {
        let world = World::new("", config);
        settings(&world, USER, value.clone());
        let mut session = world.working();
        session.fire("PostToolBatch", json!({"context_window": {"context_window_size": window}})).unwrap();
        assert_eq!(world.session()["limit"], limit, "{config} {value} {window}");
    }
}

#[test]
fn only_the_whole_text_of_the_handoff_in_a_commands_output_acknowledges_it() {
    let world = World::new("reads_handoff = false", "");
    let mut session = world.scheduled();
    let request = world.await_request(0, |request| request["stage"] == "submitted");
    let path = file_of(&request, "handoff.md");
    let numbered = Vec::from_iter(read(&path).lines().zip(1..).map(|(line, number)| format!("{number:>6}\t{line}\n")));
    for (part, is_acknowledged) in [(&numbered[..2], false), (&numbered[3..], false), (&numbered[2..3], true)] {
        assert!(!numbered[2].trim().chars().all(|c| c.is_ascii_digit()), "that line is blank");
        let call = json!({"tool_name": "Bash", "tool_input": {"command": format!("cat -n {}", path.display())}, "tool_response": part.concat()});
        session.fire("PostToolBatch", json!({"tool_calls": [call]})).unwrap();
        assert_eq!(world.is_acknowledged(&request), is_acknowledged);
    }
}

#[test]
fn hooks_that_have_stopped_firing_show_in_status() {
    let world = World::new("", "");
    let mut session = world.working();
    session.work_at(30_000);
    assert_eq!(world.session()["attention"], Value::Null);
    let mut seat: Value = serde_json::from_str(&read(world.seat_file())).unwrap();
    let transcript = seat["session"]["transcript"].as_str().unwrap().to_owned();
    let result = json!({"type": "user", "toolUseResult": {}, "timestamp": ctxswitch_rules::Time::now().to_string()});
    write(&transcript, format!("{}{result}\n", read(&transcript)));
    session.reply(545_000).unwrap();
    seat["updated_at"] = json!(1);
    write(world.seat_file(), seat.to_string());
    assert_has(&world.session()["attention"]["problem"], "the hooks are not running");
    assert!(!world.cli(&["doctor"]).out.contains("Resets can work"));
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn run_refuses_an_interactive_command_and_runs_what_it_cannot_reset_as_it_is() {
    let world = World::new("", "");
    script(world.root.join("bin/claude"), r#"echo "$@"; cat; exit 7"#);
    world.cli(&["run", "--", "claude", "hello"]).refused("no headless run");
    world.cli(&["run", "--", "no-such-claude", "-p", "hello"]).refused("could not start");
    for flags in
        [&["--bare", "x"][..], &["--input-format", "stream-json"], &["--new-flag", "x"], &["x", "--max-turns", "many"]]
    {
        let ran = run(world.command().args(["run", "--", "claude", "-p"]).args(flags), "piped");
        assert_eq!((ran.code, &*ran.out), (7, &*format!("-p {}\npiped", flags.join(" "))));
        assert_has(ran.err, "with no resets");
    }
}

#[test]
fn claude_codes_own_reading_of_its_options_and_variables_is_followed() {
    use ctxswitch_claude::settings::{Access, Layers};
    let world = World::new("", "");
    let load = |line: &str| {
        let options = ctxswitch_claude::options::Options::parse(line.split(' ').map(String::from).collect());
        Layers::load(&world.rig.project(), &world.root.join("home/.claude"), options)
    };
    let compacts_at = |line| load(line).compacts_at(None, None).0;
    assert_eq!(
        ["--autocompact 500", "--autocompact 500k", "--autocompact 99"].map(compacts_at),
        [467_000, 467_000, 67_000]
    );
    let store = ctxswitch_store::Store::locate(Some(world.rig.state()));
    assert_has(load("--restricted").barrier(Access::WriteCheckpoint, &store).unwrap().remedy, "--add-dir");
    world.cli(&["install"]).ok();
    assert_has(
        run(world.command().arg("doctor").env("CLAUDE_CODE_SIMPLE", "1"), "").out,
        "`CLAUDE_CODE_SIMPLE` turns hooks off",
    );
}

#[test]
fn of_managed_sources_only_the_first_with_a_policy_counts_unless_they_are_merged() {
    let in_force = |first: Value| {
        let second = json!({"disableAllHooks": true, "env": {}});
        let sources = [first, second].map(|settings| vec![(String::new(), settings.as_object().unwrap().clone())]);
        ctxswitch_claude::settings::managed::first_with_policy(sources.into()).remove(1).1.len()
    };
    let firsts = [json!({"model": "a"}), json!({}), json!({"model": "a", "managedSourcesBehavior": "merge"})];
    assert_eq!(firsts.map(in_force), [1, 2, 2]);
}
