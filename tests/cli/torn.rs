//! After a power cut any file can be empty or cut short. That stops no later reset and loses no word.

use std::path::Path;

use serde_json::json;

use crate::common::*;

const LATER: &str = "and then the lexer";
const INCOMPLETE: &str = "Some could not be kept";

/// Resets twice, has `tear` change the files that `is_torn` picks, and resumes the last session in a new process. Returns
/// the handoff of that session's reset.
fn handoff_after(is_torn: impl Fn(&Path) -> bool, tear: impl Fn(&str) -> String) -> (World, String) {
    let world = World::new("", "");
    let mut session = world.scheduled();
    world.resumed(0);
    session.prompt(LATER).unwrap();
    session.again();
    let (chain, latest) = (world.resumed(0)["session_id"].take(), world.resumed(1)["new_session_id"].take());
    world.await_session(|session| session["run_state"] == "idle");
    drop(session);
    let state = world.rig.state();
    wait_for("the supervisor to end", || files_under(&state.join("run")).is_empty().then_some(()));
    let files = Vec::from_iter(files_under(&state).into_iter().filter(|file| is_torn(file)));
    assert!(!files.is_empty());
    files.iter().for_each(|file| write(file, tear(&read(file))));
    let mut again = world.rig.start().unwrap();
    again.fire("SessionStart", json!({"source": "resume", "session_id": latest})).unwrap();
    again.again();
    let is_it = |request: &serde_json::Value| request["session_id"] == latest && request["outcome"] == "resumed";
    let request = wait_for("the reset", || world.requests().into_iter().find(is_it));
    assert_eq!(world.session()["chain_id"], chain);
    let handoff = read(file_of(&request, "handoff.md"));
    (world, handoff)
}

fn is_log(file: &Path) -> bool {
    file.ends_with("log.jsonl")
}

fn is_whole(handoff: &str) -> bool {
    [PROMPT, LATER, "this is reset 3;"].iter().all(|part| handoff.contains(part)) && !handoff.contains(INCOMPLETE)
}

#[test]
fn a_torn_file_other_than_the_log_loses_no_word() {
    for share in [0, 2] {
        let (_, handoff) =
            handoff_after(|file| !is_log(file), |text| text.chars().take(text.len() * share / 4).collect());
        assert!(is_whole(&handoff), "{handoff}");
    }
}

#[test]
fn a_torn_last_line_of_the_log_is_dropped_in_silence() {
    for tail in ["{\"format\":2,\"at", "\0\0\0\0"] {
        let (world, handoff) = handoff_after(is_log, |text| format!("{text}{tail}"));
        assert!(is_whole(&handoff), "{handoff}");
        assert_eq!(world.status()["warnings"], json!([]));
    }
}

#[test]
fn a_log_that_was_emptied_is_told() {
    let world = World::new("", "");
    let mut session = world.scheduled();
    let chain = world.resumed(0)["session_id"].take();
    write(world.log_file(&chain), "");
    session.prompt(LATER).unwrap();
    assert_has(&world.status()["warnings"], "log.jsonl");
}

#[test]
fn damage_elsewhere_in_the_log_is_skipped_and_told() {
    let spoil =
        |line: &str| if line.contains("Port the parser; keep") { "\0\0\0\n".into() } else { format!("{line}\n") };
    let (world, handoff) = handoff_after(is_log, |text| text.lines().map(spoil).collect());
    [LATER, INCOMPLETE].iter().for_each(|part| assert_has(&handoff, part));
    assert_has(&world.status()["warnings"], "log.jsonl");
}
