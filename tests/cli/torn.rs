//! After a power cut any file can be empty or cut short. That stops no later reset and loses no word.

use std::path::Path;

use serde_json::json;

use crate::common::*;

const LATER: &str = "and then the lexer";

/// Resets twice, tears the files that `is_torn` picks, and resumes the last session in a new process.
fn assert_goes_on(what: &str, keep_half: bool, is_torn: impl Fn(&Path) -> bool) {
    let world = World::new("", "");
    let mut session = world.scheduled();
    world.resumed(0);
    session.prompt(LATER).unwrap();
    session.again();
    let (chain, latest) = (world.resumed(0)["session_id"].take(), world.resumed(1)["new_session_id"].take());
    drop(session);
    let state = world.rig.state();
    wait_for("the supervisor to end", || files_under(&state.join("run")).is_empty().then_some(()));
    let files = Vec::from_iter(files_under(&state).into_iter().filter(|file| is_torn(file)));
    assert!(!files.is_empty(), "{what}");
    for file in files {
        let bytes = std::fs::read(&file).unwrap();
        write(&file, &bytes[..if keep_half { bytes.len() / 2 } else { 0 }]);
    }
    let mut again = world.rig.start().unwrap();
    again.fire("SessionStart", json!({"source": "resume", "session_id": latest})).unwrap();
    again.again();
    let is_it = |request: &serde_json::Value| request["session_id"] == latest && request["outcome"] == "resumed";
    let handoff = read(file_of(&wait_for(what, || world.requests().into_iter().find(is_it)), "handoff.md"));
    assert!([PROMPT, LATER, "this is reset 3;"].iter().all(|part| handoff.contains(part)), "{what}: {handoff}");
    assert_eq!(world.session()["chain_id"], chain, "{what}");
}

#[test]
fn a_torn_file_of_a_request_loses_no_word() {
    for (index, name) in ["words.json", "request.json", "learnt.json", "stop.json", "ack.json"].iter().enumerate() {
        assert_goes_on(name, index % 2 == 0, |file| file.ends_with(name));
    }
}

#[test]
fn torn_links_claims_chains_and_seats_are_made_again() {
    for (index, dir) in ["links", "claims", "chains", "seats"].iter().enumerate() {
        assert_goes_on(dir, index % 2 == 1, |file| file.parent().unwrap().ends_with(dir));
    }
}
