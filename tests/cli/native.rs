//! The bridge, with a test in the mod's place, and the mod's installation.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::time::Duration;

use ctxswitch_native::Native;
use ctxswitch_rules::{Attempt, Backend, Clearance, Delivery};
use ctxswitch_store::Store;
use ctxswitch_sys::os;
use serde_json::{Value, json};

use crate::common::*;

const BUDGET: Duration = Duration::from_secs(5);

fn bridge(world: &World, wire: &str) -> Child {
    let mut command = world.command();
    command
        .args(["mod-bridge", wire])
        .env("CLAUDE_PID", std::process::id().to_string())
        .env("CLAUDE_PROJECT_DIR", world.rig.project());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
}

#[test]
fn the_bridge_outlives_bad_lines_and_a_lost_reply_is_unknown() {
    let world = World::new("", "");
    let state = short_folder();
    world.cli(&["install", "--state-dir", state.path().to_str().unwrap()]).ok();
    let (store, seat) = (Store::locate(Some(state.path().into())).resolved(), os::seat_of(os::own_pid()).unwrap());
    let socket = store.root().join(format!("run/{seat}.sock"));
    let stale = store.root().join("run/1-99999999999.sock");
    ctxswitch_sys::file::write_atomic(&stale, b"").unwrap();
    let mut bridge = bridge(&world, "1");
    let (mut to_bridge, from_bridge) = (bridge.stdin.take().unwrap(), BufReader::new(bridge.stdout.take().unwrap()));
    // It answers a probe, and ends without answering a clear.
    let the_mod = std::thread::spawn(move || {
        for line in from_bridge.lines() {
            let ask = serde_json::from_str::<Value>(&line.unwrap()).unwrap()["ask"].take();
            if ask["request"]["op"] != "probe" {
                return ask["request"].clone();
            }
            let state = json!({"session": "s1", "status": "idle", "draft": false, "interrupted": false, "token": "t"});
            writeln!(to_bridge, "noise\n{}", json!({"reply": {"id": ask["id"], "reply": {"state": state}}})).unwrap();
        }
        Value::Null
    });
    let mut native = Native::new(&store, seat);
    wait_for("the bridge", || native.probe(BUDGET).ok());
    assert!(!stale.exists());
    let newer = json!({"version": 2, "expires": 0, "request": {"op": "probe"}}).to_string();
    for (line, answer) in
        [("nonsense", "no request"), ("", "no request"), (&"x".repeat(2 << 20), "at most"), (&newer, "refused")]
    {
        assert_has(String::from_utf8(os::exchange(&socket, line, BUDGET).unwrap()).unwrap(), answer);
    }
    let token = native.probe(BUDGET).unwrap().token;
    assert!(matches!(native.clear(Attempt::new(&token, &mut || Clearance::Go, BUDGET)), Delivery::Unknown(_)));
    assert_eq!(the_mod.join().unwrap(), json!({"op": "clear", "session": "s1", "token": "t"}));
    assert!(bridge.wait().unwrap().success() && !socket.exists());
    assert!(matches!(native.clear(Attempt::new(&token, &mut || Clearance::Go, BUDGET)), Delivery::Refused(_)));
}

#[test]
fn the_bridge_is_inert_without_an_installation_and_refuses_another_wire() {
    let world = World::new("", "");
    assert_eq!(Ran::from(bridge(&world, "1").wait_with_output().unwrap()).ok().out, "");
    assert!(!world.rig.state().exists());
    world.cli(&["install"]).ok();
    assert_has(Ran::from(bridge(&world, "0").wait_with_output().unwrap()).ok().out, "out of date");
}

#[test]
fn the_mod_is_refreshed_by_an_install_and_removed_by_the_last_uninstall() {
    let world = World::new("", "");
    let skills = world.root.join("home/.claude/skills");
    let source = skills.join("ctxswitch/hooks/register.js");
    assert_has(world.cli(&["install"]).ok().out, "skills/ctxswitch");
    write(&source, "// from an older binary");
    world.cli(&["install", "--scope", "user"]).ok();
    assert_has(read(&source), BINARY);
    world.cli(&["uninstall"]).ok();
    assert!(source.exists() && skills.join("handoff/SKILL.md").exists());
    world.cli(&["uninstall", "--scope", "user"]).ok();
    assert!(!skills.exists());
}

#[test]
fn an_older_claude_code_gets_no_mod_and_the_users_own_handoff_is_left_alone() {
    let world = World::new("", "");
    let skill = world.root.join("home/.claude/skills/handoff/SKILL.md");
    write(&skill, "mine");
    world.claude_version("2.1.300");
    let report = world.cli(&["install", "--json"]).ok().json();
    assert_eq!(report["mod"], Value::Null);
    assert_has(&report["warnings"], "2.1.340");
    assert_eq!(world.working().prompt("/handoff").unwrap(), Value::Null);
    world.cli(&["uninstall"]).ok();
    assert_eq!(read(skill), "mine");
}

#[test]
fn handoff_asks_at_any_size() {
    let world = World::new("", "");
    let mut session = world.working();
    session.stop().unwrap();
    assert_has(context(&session.prompt("/handoff mind the gap").unwrap()), "The user has asked for a context reset");
    session.finish(json!({}));
    assert_has(read(file_of(&world.resumed(0), "handoff.md")), "/handoff mind the gap");
}

#[test]
fn only_a_goal_in_the_users_own_words_is_carried() {
    for (prompt, carried) in [("/goal tests pass", true), ("something else", false)] {
        let world = World::new("", "");
        let mut session = world.working();
        session.prompt(prompt).unwrap();
        let transcript = world.root.join(format!("scenario.panes/{}.jsonl", session.id().unwrap()));
        let row = json!({"type": "attachment", "attachment": {"type": "goal_status", "met": false, "condition": "tests pass"}});
        write(&transcript, format!("{}{row}\n", read(&transcript)));
        for index in 0..2 {
            session.again();
            assert_eq!(
                read(file_of(&world.resumed(index), "handoff.md")).contains("still applies: tests pass"),
                carried
            );
        }
    }
}

#[test]
fn after_a_compaction_the_prompts_come_back_within_the_cap() {
    let world = World::new("", "");
    let mut session = world.working();
    (0..9).for_each(|n| drop(session.prompt(&format!("number {n} {}", "x".repeat(3000))).unwrap()));
    let reply = session.fire("SessionStart", json!({"source": "compact"})).unwrap();
    let told = context(&reply);
    assert!(told.len() < 10_000 && told.contains(PROMPT) && told.contains("number 8 "), "{told}");
    assert_has(read(world.rig.state().join(format!("requests/{}.words.md", session.id().unwrap()))), "number 4 ");
}
