//! `status`, `history`, `now`, `pause`, `doctor`, `gc` and the manuals.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use ctxswitch_mock::Screen;
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use crate::common::*;
use crate::install::{local, settings};

#[test]
fn status_fits_eighty_columns_and_sessions_cannot_drive_the_terminal() {
    let world = World::new("", "");
    let mut session = world.scheduled();
    world.resumed(0);
    session.fire("StopFailure", json!({"error": "\x1b]0;owned\x07\x1b[2J"})).unwrap();
    let payload = json!({"hook_event_name": "Notification", "session_id": session.id().unwrap()}).to_string();
    session
        .shell("export CLAUDE_PROJECT_DIR='/日本語の長い長い\x1b[31mプロジェクト'; ctxswitch hook", &payload)
        .unwrap();
    let shown = world.cli(&["status"]).ok().out;
    assert!(shown.lines().all(|line| line.width() <= 80) && !shown.contains(['\x1b', '\x07']), "{shown}");
    ["stopped by an API error", "日本語", "/250k", "resumed"].iter().for_each(|part| assert_has(&shown, part));
}

#[test]
fn history_shows_chains_and_what_a_clear_took_off_the_screen() {
    let world = World::new("", "");
    let mut session = world.scheduled();
    world.resumed(0);
    session.again();
    world.resumed(1);
    let _other = world.scheduled();
    world.resumed(2);
    let chains = world.cli(&["history", "--since", "12h", "--json"]).ok().json()["chains"].take();
    assert_eq!((chains[0]["resets"].as_array().unwrap().len(), chains[1]["resets"].as_array().unwrap().len()), (2, 1));
    assert_has(world.cli(&["history"]).ok().out, "300k → 20k");
    let id = str_of(&chains[0]["resets"][0], "request_id");
    let detail = world.cli(&["history", &id[..12]]).ok().out;
    assert!(detail.contains("Last reply\n  ok\n") && detail.contains(PROMPT), "{detail}");
    world.cli(&["history", &id[..3]]).refused("matches 3 ids");
}

#[test]
fn now_asks_at_the_next_boundary_or_by_one_line_and_clears_nothing_by_itself() {
    let world = World::new("", "");
    let mut session = world.working();
    assert_eq!(world.cli(&["now", "--json"]).ok().json()["asked"], "at_next_boundary");
    let reply = session.work_at(21_000);
    assert!(context(&reply).contains("The user has asked") && reply["systemMessage"].is_string(), "{reply}");

    let mut idle = world.working();
    idle.stop().unwrap();
    world.cli(&["now"]).refused("there are 2 live sessions, so name one");
    idle.show(Screen::Prompt, "draft").unwrap();
    let name = idle.id().unwrap().as_str()[..8].to_owned();
    world.cli(&["now", &name]).refused("draft");
    idle.show(Screen::Prompt, "").unwrap();
    assert_eq!(world.cli(&["now", &name, "--json"]).ok().json()["asked"], "by_prompt");
    assert_eq!(idle.submitted(), ["[ctxswitch] The user has asked for a checkpoint and a context reset."]);
    assert!(world.requests().is_empty());
}

#[test]
fn pause_stops_asks_and_cancels_a_waiting_reset() {
    let world = World::new("draft = \"x\"", "");
    let mut session = world.working();
    world.cli(&["pause"]).ok();
    assert_eq!(session.work_at(300_000), Value::Null);
    world.cli(&["unpause", "project"]).ok();
    session.again();
    world.cli(&["pause"]).ok();
    world.expect(0, "not_cleared", "paused");
    assert_eq!(world.status()["sessions"][0]["state"], "paused");
}

#[test]
fn our_own_status_line_and_herdrs_sidebar_show_context_against_the_limit() {
    let (world, herdr) = (World::new("", ""), crate::herdr::Server::start());
    let mut session = world.asked();
    let input = json!({"session_id": session.id().unwrap()}).to_string();
    assert_eq!(
        Ran::from(session.shell("ctxswitch statusline", &input).unwrap()).out,
        "ctx ████████ 300k/250k · checkpoint asked for\n"
    );
    ctxswitch_herdr::Herdr::label(&herdr.pane, ctxswitch_rules::Pid(19016), "ctx");
    assert_eq!(herdr.state.lock().unwrap().sends[0][1]["tokens"], json!({"ctx": "ctx"}));
}

#[test]
fn doctor_names_each_fault_with_a_remedy_and_fails_only_if_resets_cannot_work() {
    type Spoil = fn(&mut Value);
    let cases: [(Spoil, &str, i32); 9] = [
        (|_| {}, "Resets can work", 0),
        (|s| s["disableAllHooks"] = json!(true), "disableAllHooks", 3),
        (|s| s["hooks"]["Stop"] = json!([]), "missing or out of date: Stop", 3),
        (
            |s| s["hooks"]["Stop"].as_array_mut().unwrap().push(json!({"hooks": [{"command": "ctxswitch hook"}]})),
            "called twice",
            3,
        ),
        (|s| *s = serde_json::from_str(&s.to_string().replace(BINARY, "/gone/ctxswitch")).unwrap(), "has moved", 3),
        (|s| s["statusLine"]["command"] = json!("other"), "something else has taken it", 0),
        (|s| s["permissions"]["allow"] = json!([]), "is missing", 0),
        (|s| s["permissions"]["deny"] = json!(["Read(//**)"]), "covers the state folder", 3),
        (|s| s["enabledPlugins"] = json!({"ctxswitch@skills-dir": false}), "turned off", 0),
    ];
    let doctor = |world: &World, finding: &str, code| {
        let ran = world.cli(&["doctor"]);
        assert_has(ran.out.split_whitespace().collect::<Vec<_>>().join(" "), finding);
        assert_eq!(ran.code, code, "{}", ran.out);
    };
    let world = World::new("", "");
    doctor(&world, "not installed", 3);
    for (spoil, finding, code) in cases {
        let world = World::new("", "");
        world.cli(&["install"]).ok();
        let mut edited = settings(local(&world));
        spoil(&mut edited);
        write(local(&world), edited.to_string());
        doctor(&world, finding, code);
    }
    assert_has(world.cli(&["install", "40%"]).ok().out, "auto-compact starts at 367k");
    world.cli(&["install", "2M"]).ok();
    doctor(&world, "never reached", 3);
}

#[test]
fn without_claude_or_the_mod_neither_install_nor_doctor_says_that_resets_can_work() {
    let (without_claude, without_mod) = (World::new("", ""), World::new("", ""));
    std::fs::remove_dir_all(without_claude.root.join("bin")).unwrap();
    write(local(&without_mod), json!({"enabledPlugins": {"ctxswitch@skills-dir": false}}).to_string());
    for world in [without_claude, without_mod] {
        for command in ["install", "doctor"] {
            let ran = run(world.command().env("PATH", world.root.join("bin")).arg(command), "").ok();
            assert_has(ran.out, "Some resets may not happen");
        }
    }
}

#[test]
fn gc_keeps_unresolved_requests_and_live_chains() {
    let world = World::new("", "[keep]\nrecords = \"1h\"\naudit = \"1h\"\n[reset]\nclear_deadline = 30");
    let mut live = world.scheduled();
    let first = world.resumed(0);
    live.again();
    let needed = world.resumed(1);
    write(world.root.join("scenario.toml"), "[[fault]]\non = 'enter'\ndo = 'drop'");
    write(
        world.root.join("config.toml"),
        read(world.root.join("config.toml")).replace("clear_deadline = 30", "idle_deadline = 2\nclear_deadline = 3"),
    );
    let stuck = world.scheduled();
    let unresolved = world.expect(2, "clear_uncertain", "clear_unconfirmed");
    drop(stuck);
    world.gc_years_later().ok();
    assert_eq!([&first, &needed, &unresolved].map(|request| file_of(request, "").exists()), [false, true, true]);
    let of_first = |dir: &str, extension: &str| {
        world.rig.state().join(format!("{dir}/{}.{extension}", str_of(&first, "session_id")))
    };
    assert!(!of_first("prompts", "jsonl").exists() && !of_first("claims", "json").exists());

    write(world.root.join("scenario.toml"), "");
    live.again();
    assert_has(read(file_of(&world.resumed(2), "handoff.md")), PROMPT);
    let mut resumed = world.rig.start().unwrap();
    resumed.fire("SessionStart", json!({"source": "resume", "session_id": first["session_id"]})).unwrap();
    assert_has(context(&resumed.work_at(400_000)), ASK);
}

#[test]
fn completions_and_the_man_page_know_the_commands() {
    let world = World::new("", "");
    assert_has(world.cli(&["completions", "fish"]).ok().out, "CTXSWITCH_COMPLETE=fish ctxswitch --");
    let _session = world.working();
    let offered = |words: &[&str]| {
        run(world.command().env("CTXSWITCH_COMPLETE", "fish").args(["--", "ctxswitch"]).args(words), "").ok().out
    };
    assert_has(offered(&["new"]), "new-session");
    ["reply", "status", "stop", "pause"].into_iter().for_each(|verb| assert_has(offered(&[verb, "pro"]), "project"));
    assert_has(world.cli(&["man"]).ok().out, ".SH \"NEW-SESSION\"");
}

#[test]
fn in_the_home_folder_the_users_settings_count_once() {
    let world = World::new("", "");
    world.cli(&["install", "--scope", "user"]).ok();
    let found = world.cli(&["doctor", "--project", world.root.join("home").to_str().unwrap()]).ok().out;
    assert!(!found.contains("twice"), "{found}");
}

#[test]
fn status_watch_prints_each_change_once() {
    let world = World::new("", "");
    let mut session = world.working();
    let mut watch = world.command().args(["status", "--watch", "--json"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut frames = BufReader::new(watch.stdout.take().unwrap()).lines();
    let mut tokens =
        || serde_json::from_str::<Value>(&frames.next().unwrap().unwrap()).unwrap()["sessions"][0]["tokens"].take();
    let before = tokens();
    session.reply(30_000).unwrap();
    let after = tokens();
    watch.kill().and_then(|()| watch.wait()).unwrap();
    assert_eq!([before, after], [20_000, 30_000]);
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn a_closed_stream_is_no_error_and_takes_no_records_place() {
    let world = World::new("", "");
    let mut session = world.working();
    session.reply(300_000).unwrap();
    let payload = json!({"hook_event_name": "PostToolBatch", "session_id": session.id().unwrap()});
    assert!(session.shell("ctxswitch hook >&- 2>&-", &payload.to_string()).unwrap().status.success());
    assert_eq!(world.status()["sessions"][0]["state"], "asked");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert!(world.command().arg("man").stdout(writer).status().unwrap().success());
}
