//! `install`, `uninstall` and the status line.

#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::common::*;

const THEIRS: &str = "{\r\n\t\"zeta\": 1.50,\r\n\t\"permissions\": {\r\n\t\t\"deny\": [\"Bash(rm *)\"]\r\n\t},\r\n\t\"hooks\": {\r\n\t\t\"Stop\": [\r\n\t\t\t{\"hooks\": [{\"type\": \"command\", \"command\": \"mine\"}]}\r\n\t\t]\r\n\t},\r\n\t\"statusLine\": {\r\n\t\t\"type\": \"command\",\r\n\t\t\"command\": \"printf '\\\\033[1m%s' \\\"it's $(cat | wc -c | tr -d ' ')\\\"; exit 7\",\r\n\t\t\"padding\": 2\r\n\t}\r\n}";

const TOOLS: &[&str] = if cfg!(windows) { &["Bash", "PowerShell"] } else { &["Bash"] };

pub fn local(world: &World) -> PathBuf {
    world.rig.project().join(".claude/settings.local.json")
}

pub fn user(world: &World) -> PathBuf {
    world.root.join("home/.claude/settings.json")
}

pub fn settings(path: PathBuf) -> Value {
    serde_json::from_str(read(path).trim_start_matches('\u{feff}')).unwrap()
}

fn status_line(world: &World, input: &str) -> Ran {
    let command = settings(local(world))["statusLine"]["command"].as_str().unwrap().to_owned();
    run(std::process::Command::new("/bin/sh").env_clear().env("PATH", "/usr/bin:/bin").args(["-c", &command]), input)
}

#[test]
fn install_keeps_what_is_there_and_uninstall_restores_every_byte() {
    for original in [THEIRS, &format!("\u{feff}{THEIRS}"), "{\"a\":1}", "{}", ""] {
        let world = World::new("", "");
        write(local(&world), original);
        let report = world.cli(&["install", "--json"]).ok().json();
        assert_eq!(read(str_of(&report, "backup")), original);
        assert_eq!(report["warnings"].to_string().contains("reformatted"), original == "{\"a\":1}", "{report:#}");
        if original.contains(THEIRS) {
            let text = read(local(&world));
            assert!(
                text.lines().all(|line| !line.starts_with(' ')) && !text.replace("\r\n", "").contains('\n'),
                "{text}"
            );
            assert_eq!(
                settings(local(&world)).as_object().unwrap().keys().collect::<Vec<_>>(),
                ["zeta", "permissions", "hooks", "statusLine"]
            );
            assert_eq!(settings(local(&world))["hooks"]["Stop"][0]["hooks"][0]["command"], "mine");
        }
        world.cli(&["install", "40%"]).ok();
        world.cli(&["uninstall"]).ok();
        assert_eq!(read(local(&world)), original);
    }
}

#[test]
fn a_fresh_install_adds_narrow_rules_says_what_it_does_and_leaves_no_trace() {
    let world = World::new("", "");
    let planned = world.cli(&["install", "--dry-run", "--json"]).ok().json();

    let commands = ["request", "ack", "recall"]
        .iter()
        .flat_map(|name| TOOLS.iter().map(move |tool| format!("{tool}({} {name} *)", program())));
    let rules = Value::from_iter(commands);
    assert_eq!((&planned["permissions_to_add"], &planned["limit"]), (&rules, &json!("auto")));
    assert!(!world.rig.state().exists() && !local(&world).exists() && !world.root.join("home").exists());

    let said = world.cli(&["install"]).ok().out;
    assert_has(&said, "type /clear");
    assert_has(&said, "prompts are stored");
    let written = settings(local(&world));
    assert_eq!(
        (&written["permissions"]["allow"], &written["hooks"]["Interrupt"][0]["hooks"][0]["command"]),
        (&rules, &json!(program()))
    );
    assert_eq!(world.cli(&["install", "--json"]).ok().json()["changed"], false);
    world.cli(&["uninstall"]).ok();
    assert!(!world.rig.project().join(".claude").exists());
}

#[test]
fn installing_again_updates_the_limit_or_keeps_it() {
    let world = World::new("", "");
    for (arguments, limit) in
        [(&["install", "250,000"][..], "250k"), (&["install"], "250k"), (&["install", "40 %"], "40%")]
    {
        world.cli(arguments).ok();
        assert_eq!(world.status()["installations"][0]["limit"], limit);
    }
    assert_eq!(settings(local(&world))["hooks"]["Stop"].as_array().unwrap().len(), 1);
}

#[test]
fn uninstall_keeps_later_edits_and_rules_that_were_there_before() {
    let world = World::new("", "");
    let mut before = serde_json::from_str::<Value>(THEIRS).unwrap();
    before["permissions"]["allow"] = json!([format!("Bash({} ack *)", program())]);
    write(local(&world), format!("{before:#}"));
    assert_eq!(
        world.cli(&["install", "--json"]).json()["permissions_to_add"].as_array().unwrap().len(),
        3 * TOOLS.len() - 1
    );
    let mut edited = settings(local(&world));
    for settings in [&mut edited, &mut before] {
        settings["permissions"]["allow"].as_array_mut().unwrap().push(json!("Bash(ls)"));
        settings["model"] = json!("opus");
    }
    write(local(&world), format!("{edited:#}"));
    world.cli(&["uninstall"]).ok();
    assert_eq!(read(local(&world)), format!("{before:#}"));
}

#[test]
fn a_status_line_that_another_tool_took_is_left_to_it() {
    let world = World::new("", "");
    world.cli(&["install"]).ok();
    let mut edited = settings(local(&world));
    edited["statusLine"]["command"] = json!("other-tool");
    write(local(&world), edited.to_string());
    world.cli(&["uninstall"]).ok();
    assert_eq!(settings(local(&world)), json!({"statusLine": {"type": "command", "command": "other-tool"}}));
}

#[test]
fn unparseable_settings_are_refused_with_line_and_column() {
    for (text, place) in [
        ("{\n  \"a\": 1,\n}", "line 3 column 1"),
        ("{a: 1}", "line 1 column 2"),
        ("{\"hooks\": []}", "line 1 column"),
        ("[]", "line 1 column"),
    ] {
        let world = World::new("", "");
        write(local(&world), text);
        world.cli(&["install"]).refused(place);
        world.cli(&["uninstall"]).refused(place);
        assert!(read(local(&world)) == text && !world.rig.state().exists());
    }
}

#[test]
#[cfg(unix)]
fn a_symlink_is_written_through_and_the_mode_kept() {
    let world = World::new("", "");
    let dotfile = world.root.join("dotfiles/settings.json");
    write(&dotfile, THEIRS);
    std::fs::set_permissions(&dotfile, std::fs::Permissions::from_mode(0o640)).unwrap();
    std::fs::create_dir_all(user(&world).parent().unwrap()).unwrap();
    std::os::unix::fs::symlink("../../dotfiles/settings.json", user(&world)).unwrap();
    world.cli(&["install", "--scope", "user"]).ok();
    assert!(user(&world).is_symlink() && read(&dotfile).contains("--installed"));
    assert_eq!(dotfile.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn only_events_that_this_claude_code_knows_are_registered() {
    let world = World::new("", "");
    world.claude_version("2.1.278");
    world.cli(&["install"]).ok();
    assert!(settings(local(&world))["hooks"]["Interrupt"].is_null());
    world.claude_version("2.1.100");
    world.cli(&["install"]).refused("older than 2.1.278");
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn a_status_line_that_is_a_plain_program_gets_the_input_too() {
    let world = World::new("", "");
    write(local(&world), r#"{"statusLine": {"type": "command", "command": "/usr/bin/head -c 3"}}"#);
    world.cli(&["install"]).ok();
    assert_eq!(status_line(&world, "abcdef").ok().out, "abc");
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn the_users_status_line_passes_through_untouched_whatever_the_input() {
    for file in [local, user] {
        let world = World::new("", "");
        write(file(&world), THEIRS);
        world.cli(&["install"]).ok();
        world.cli(&["install", "--scope", "user"]).ok();
        assert_eq!(settings(local(&world))["statusLine"]["padding"], 2);
        for input in ["", "not json", &recording("statusline.json"), &"x".repeat(200_000)] {
            let ran = status_line(&world, input);
            assert_eq!((ran.code, ran.out), (7, format!("\x1b[1mit's {}", input.len())));
        }
    }
}

#[test]
fn an_encoded_status_line_is_read_back_and_a_broken_one_is_named() {
    let parse = |value: &str| ctxswitch_claude::settings::Invocation::parse(["--wrap-base64", value].map(String::from));
    assert_eq!(parse("aXQncyAiw7wi").0.wrap.as_deref(), Some("it's \"ü\""));
    assert_has(parse("?").1.unwrap(), "needs base64");
}

#[test]
#[cfg(windows)]
fn the_status_line_has_only_quotes_that_both_shells_read_alike() {
    for (own, written) in
        [("node C:/line.js", "--wrap 'node C:/line.js'"), ("it's \"ü\"", "--wrap-base64 'aXQncyAiw7wi'")]
    {
        let world = World::new("", "");
        let original = format!("{:#}", json!({"statusLine": {"type": "command", "command": own}}));
        write(local(&world), &original);
        world.cli(&["install"]).ok();
        let line = settings(local(&world))["statusLine"]["command"].take();
        let line = line.as_str().unwrap();
        assert!(line.starts_with(&format!("{} statusline --installed project ", program())), "{line}");
        assert!(line.contains(written) && !line.contains('"'), "{line}");
        assert_eq!(world.cli(&["install", "--json"]).ok().json()["changed"], false);
        world.cli(&["uninstall"]).ok();
        assert_eq!(read(local(&world)), original);
    }
}
