//! `install --scope team`.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::common::*;

const INSTALL: [&str; 4] = ["install", "--scope", "team", "--json"];
const UNINSTALL: [&str; 4] = ["uninstall", "--scope", "team", "--json"];

fn shared(world: &World) -> PathBuf {
    world.rig.project().join(".claude/settings.json")
}

fn settings(world: &World) -> Value {
    serde_json::from_str(&read(shared(world))).unwrap()
}

/// Another user's machine, with the file as it was committed.
fn teammate_of(world: &World) -> World {
    let teammate = World::new("", "");
    write(shared(&teammate), read(shared(world)));
    teammate
}

#[test]
fn the_file_is_the_same_whoever_writes_it() {
    let (plain, other) = (World::new("", ""), World::new("", "[keep_going]\nenabled = true\ncheck = \"true\""));
    write(other.root.join("home/.claude/settings.json"), r#"{"statusLine": {"type": "command", "command": "mine"}}"#);
    other.cli(&["install", "90k", "--scope", "user"]).ok();
    let report = plain.cli(&INSTALL).ok().json();
    other.cli(&INSTALL).ok();
    assert_eq!(read(shared(&plain)), read(shared(&other)));
    assert_has(&report["warnings"], "not on your PATH");
    let text = read(shared(&plain));
    assert!(["\"/", " /", "(/", ">/", "statusLine", "Interrupt"].iter().all(|part| !text.contains(part)), "{text}");
}

#[test]
fn what_is_one_users_is_refused() {
    let world = World::new("", "");
    world.cli(&["install", "--scope", "team", "--backend", "tmux"]).refused("--backend is one user's");
    world.cli(&["install", "--scope", "team", "--state-dir", "mine"]).refused("--state-dir is one user's");
    world.cli(&["install", "--scope", "user"]).ok();
    for command in ["install", "uninstall"] {
        world.cli(&[command, "--scope", "team", "--project", "../home"]).refused("your own");
    }
    assert!(!shared(&world).exists());
}

#[test]
fn a_teammate_can_install_without_a_change_and_uninstall_without_a_receipt() {
    let theirs =
        json!({"permissions": {"allow": ["Bash(make *)"]}, "statusLine": {"type": "command", "command": "ours"}});
    for original in [None, Some(format!("{theirs:#}\n"))] {
        let world = World::new("", "");
        original.iter().for_each(|text| write(shared(&world), text));
        world.cli(&["install", "200k", "--scope", "team"]).ok();
        let (joining, leaving) = (teammate_of(&world), teammate_of(&world));
        let mut grown = settings(&world);
        grown["model"] = json!("opus");
        write(shared(&joining), grown.to_string());
        let report = joining.cli(&INSTALL).ok().json();
        assert_eq!((&report["changed"], &report["permissions_to_add"]), (&json!(false), &json!([])));
        assert_eq!(read(shared(&joining)), grown.to_string());
        assert!(PathBuf::from(str_of(&report, "mod")).exists());
        for one in [&world, &leaving] {
            let ran = one.cli(&UNINSTALL).ok();
            assert_eq!((ran.json()["changed"].take(), ran.err.as_str()), (json!(true), ""));
            assert_eq!(std::fs::read_to_string(shared(one)).ok(), original);
        }
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs git")]
fn it_says_whom_the_file_does_not_reach_and_whom_its_removal_does() {
    let world = World::new("", "");
    let warnings = |dir| world.cli(&[&INSTALL[..], &["--project", dir]].concat()).ok().json()["warnings"].to_string();
    assert_has(warnings("."), "no teammate gets it");
    world.rig.start().unwrap().sh("git init -q . && mkdir sub").ok();
    assert!(!warnings(".").contains("no teammate") && !warnings(".").contains("subfolder"));
    assert_has(warnings("sub"), "this subfolder");
    assert_has(teammate_of(&world).cli(&["doctor", "--json"]).out, "ctxswitch install --scope team");
    write(world.rig.project().join(".gitignore"), ".claude/\n");
    assert_has(warnings("."), "git ignores");
    assert_has(world.cli(&UNINSTALL[..3]).ok().out, "the whole team's");
}

#[test]
fn status_lists_it_after_the_users_own() {
    let world = World::new("", "");
    world.cli(&INSTALL).ok();
    assert_eq!(world.status()["installations"][0]["scope"], "team");
    world.cli(&["install", "--scope", "user"]).ok();
    let status = world.status();
    assert_eq!([0, 1].map(|index| &status["installations"][index]["scope"]), ["user", "team"]);
    let doctor = world.cli(&["doctor"]).out;
    assert!(!doctor.contains("twice") && !doctor.contains("team's"), "{doctor}");
}

#[test]
fn doctor_asks_for_the_binary_on_the_path_and_not_for_a_status_line() {
    let world = World::new("", "");
    let doctor = |command: &mut std::process::Command| run(command.arg("doctor").env_remove("CTXSWITCH_STATE_DIR"), "");
    world.cli(&INSTALL).ok();
    assert_has(doctor(&mut world.command()).out, "find no `ctxswitch`");
    let path = std::env::join_paths([PathBuf::from(BINARY).parent().unwrap(), &world.root.join("bin")]).unwrap();
    let found = doctor(world.command().env("PATH", path)).out;
    assert!(found.contains("from the team's settings") && !found.contains("is missing"), "{found}");
    assert!(!found.contains("has taken it"), "{found}");
}

#[cfg(unix)]
#[test]
fn the_hook_is_silent_without_ctxswitch_and_acts_only_where_no_other_installation_does() {
    for own in [None, Some("project"), Some("user")] {
        let world = World::new("", "");
        world.cli(&INSTALL).ok();
        own.iter().for_each(|scope| drop(world.cli(&["install", "--scope", scope]).ok()));
        let line = settings(&world)["hooks"]["PostToolBatch"][0]["hooks"][0]["command"].as_str().unwrap().to_owned();
        let mut session = world.working();
        session.reply(300_000).unwrap();
        let event = json!({"hook_event_name": "PostToolBatch", "session_id": session.id().unwrap(), "tool_calls": []});
        let mut fire = |path: &str| {
            let command = format!("PATH={path} /bin/sh -c {}", ctxswitch_rules::text::shell_word(&line));
            Ran::from(session.shell(&command, &event.to_string()).unwrap()).ok()
        };
        let without = fire("../bin");
        assert_eq!((without.out.as_str(), without.err.as_str()), ("", ""));
        let with = fire(&ctxswitch_rules::text::shell_word(PathBuf::from(BINARY).parent().unwrap().to_str().unwrap()));
        assert_eq!(with.out.contains(ASK), own.is_none(), "{with:?}");
    }
}

#[test]
#[ignore = "needs PowerShell"]
fn powershell_passes_over_the_hooks_in_silence() {
    let world = World::new("", "");
    world.cli(&INSTALL).ok();
    let line = settings(&world)["hooks"]["Stop"][0]["hooks"][0]["command"].take();
    let mut shell = std::process::Command::new("pwsh");
    let ran = run(shell.args(["-NoProfile", "-NonInteractive", "-Command", line.as_str().unwrap()]), "{}").ok();
    assert_eq!(ran.out + &ran.err, "");
}
