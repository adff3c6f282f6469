//! `reply`, `stop`, `attach`, `status NAME` and `uninstall --purge`. Dialogs need the real Claude Code, and are in the live tests.

use serde_json::json;

use crate::common::*;

#[test]
fn a_reply_is_the_same_however_its_file_was_saved_and_is_given_once() {
    let world = World::new("", "");
    let (mut session, words) = (world.working(), "Use 日本語\n  and $HOME");
    let saved = words.replace('\n', "\r\n") + "\r\n";
    let wide = Vec::from_iter(format!("\u{feff}{saved}").encode_utf16().flat_map(u16::to_le_bytes));
    let reply = |bytes: &[u8]| {
        write(world.root.join("reply"), bytes);
        let file = std::fs::File::open(world.root.join("reply")).unwrap();
        world.command().args(["reply", "proj", "-"]).stdin(file).output().unwrap().status.code()
    };
    for bytes in [words.as_bytes(), format!("\u{feff}{saved}").as_bytes(), &wide] {
        assert_eq!(reply(bytes), Some(0));
        assert!(context(&session.work_at(20_000)).ends_with(&format!("verbatim:\n\n{words}")));
    }
    [&b"caf\xe9"[..], b" \n", &[b'x'; 100_001]].into_iter().for_each(|bytes| assert_eq!(reply(bytes), Some(3)));
    assert_eq!(context(&session.work_at(20_000)), "");
    session.work_at(300_000);
    session.finish(json!({}));
    assert_eq!(read(file_of(&world.resumed(0), "handoff.md")).matches(words).count(), 3);
}

#[test]
fn a_reply_that_comes_after_the_checkpoint_goes_to_the_new_session() {
    let world = World::new("draft = 'x'", "");
    let session = world.scheduled();
    assert_eq!(world.cli(&["reply", "project", "And", "the", "docs", "--json"]).ok().json()["status"], "queued");
    assert_has(world.cli(&["status", "project"]).ok().out, "which it has not had yet\n  And the docs");
    session.show(ctxswitch_mock::Screen::Prompt, "").unwrap();
    world.resumed(0);

    wait_for("its arrival", || {
        (world.cli(&["status", "project", "--json"]).json()["replies_waiting"] == 0).then_some(())
    });
    assert_has(world.cli(&["recall", "docs"]).ok().out, "user, session 2");
}

#[test]
fn a_stop_refuses_the_next_call_and_a_prompt_ends_it() {
    let world = World::new("", "");
    let mut session = world.working();
    world.cli(&["stop", "project"]).ok();
    let call = json!({"tool_name": "Bash", "tool_use_id": "a", "tool_input": {"command": "make"}});
    assert_eq!(session.fire("PreToolUse", call.clone()).unwrap()["hookSpecificOutput"]["permissionDecision"], "deny");
    assert_eq!(session.stop().unwrap()["continue"], false);
    let shown = world.cli(&["status", "project", "--json", "--check"]).ok().json();
    assert_eq!((&shown["phase"], &shown["task"]), (&json!("stopped"), &json!(PROMPT)));
    world.cli(&["now"]).refused("you have stopped");
    session.prompt("Go on").unwrap();
    assert!(session.fire("PreToolUse", call).unwrap().is_null());
    session.fire("Stop", json!({"last_assistant_message": "Which one?"})).unwrap();
    assert_has(world.cli(&["stop", "--all"]).ok().out, "Nothing was at work");
    world.cli(&["approve", "project"]).refused("no dialog is open");
}

#[test]
fn a_name_that_fits_two_sessions_is_refused() {
    let world = World::new("", "");
    let sessions = [world.working(), world.working()];
    world.cli(&["reply", "proj", "Hello"]).refused("matches 2");
    let id = sessions[0].id().unwrap().to_string();
    let found = world.cli(&["attach", &id]);
    assert!(found.code == 4 && found.out.contains(&sessions[0].pid().to_string()), "{found:?}");
}

#[test]
fn alone_in_a_pipe_it_prints_the_status() {
    let world = World::new("", "");
    let _session = world.working();
    assert_has(world.cli(&[]).ok().out, "RUNNING");
}

#[test]
fn purge_removes_what_is_ours_and_only_once_nothing_uses_it() {
    let (world, state) =
        (World::new("", ""), |world: &World| world.cli(&["status", "--json"]).json()["state_dir"].clone());
    let folder = std::path::PathBuf::from(state(&world).as_str().unwrap());
    ["project", "user"].into_iter().for_each(|scope| drop(world.cli(&["install", "--scope", scope]).ok()));
    write(folder.join("mine.txt"), "");
    world.cli(&["uninstall", "--purge"]).refused("uses the same state folder");
    assert_has(world.cli(&["uninstall", "--scope", "user"]).ok().out, "stays");
    world.cli(&["uninstall", "--purge", "--dry-run"]).ok();
    assert!(folder.join("installs").exists());
    assert_eq!(world.cli(&["uninstall", "--purge", "--json"]).ok().json()["changed"], true);
    assert_eq!(ctxswitch_sys::file::names_in(&folder).unwrap(), ["mine.txt"]);
}
