//! A transcript that is missing or cannot be read, and one that was written across a step of the clock.

#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[cfg(unix)]
use ctxswitch_claude::transcript::{Gap, TranscriptInputs};
use ctxswitch_mock::{Screen, Session};
use ctxswitch_rules::Time;
use serde_json::{Value, json};

use crate::common::*;

const HOUR: Duration = Duration::from_secs(3600);

fn transcript(world: &World, session: &Session) -> PathBuf {
    world.root.join(format!("scenario.panes/{}.jsonl", session.id().unwrap()))
}

fn append(path: &Path, text: &str, at: Time) {
    let message = json!({"content": text});
    let row = json!({"type": "user", "origin": {"kind": "human"}, "message": message, "timestamp": at.to_string()});
    fs_err::OpenOptions::new()
        .append(true)
        .open(path)
        .and_then(|mut file| std::io::Write::write_all(&mut file, format!("{row}\n").as_bytes()))
        .unwrap();
}

/// A session whose helper has written the handoff, and waits on a draft.
fn waiting(world: &World) -> Session {
    let mut session = world.asked();
    session.show(Screen::Prompt, "draft").unwrap();
    session.finish(json!({}));
    world.await_request(0, |request| request["stage"] == "waiting");
    session
}

#[test]
fn with_no_transcript_the_receipt_and_the_handoff_say_so() {
    for contents in [None, Some(""), Some("\0\0\0\n")] {
        let world = World::new("", "");
        let mut session = world.asked();
        let path = transcript(&world, &session);
        contents.map_or_else(|| fs_err::remove_file(&path).unwrap(), |contents| write(&path, contents));
        session.finish(json!({}));
        let request = world.resumed(0);
        assert_has(&request["warning"], "the transcript is missing or empty");
        assert_has(world.cli(&["status", "--request-id", str_of(&request, "request_id")]).ok().out, "transcript");
        let handoff = read(file_of(&request, "handoff.md"));
        [PROMPT, "may be incomplete"].iter().for_each(|part| assert_has(&handoff, part));
    }
}

#[test]
fn a_transcript_that_cannot_be_read_refuses_the_clear() {
    let world = World::new("", "");
    let mut session = world.asked();
    replace_with_folder(&transcript(&world, &session));
    session.finish(json!({}));
    assert_has(&world.expect(0, "not_cleared", "no_telemetry")["reason"], "it is not a file");

    let remove = |path: &Path| fs_err::remove_file(path).unwrap();
    for (damage, why) in [(remove as fn(&Path), "removed"), (|path| write(path, ""), "cut short")] {
        let world = World::new("", "");
        let session = waiting(&world);
        damage(&transcript(&world, &session));
        assert_has(&world.expect(0, "not_cleared", "no_telemetry")["reason"], why);
        assert!(session.submitted().is_empty());
    }
}

#[test]
#[cfg(unix)]
fn a_transcript_is_a_gap_exactly_when_the_system_denies_reading_it() {
    let file = tempfile::NamedTempFile::new().unwrap();
    append(file.path(), "words", Time::now());
    fs_err::set_permissions(file.path(), std::fs::Permissions::from_mode(0o000)).unwrap();
    let mut inputs = TranscriptInputs::new(file.path().into());
    inputs.refresh();
    // The superuser can read it all the same.
    assert_eq!(matches!(inputs.gap, Some(Gap::Unreadable(_))), std::fs::read(file.path()).is_err());
}

#[test]
fn input_after_the_checkpoint_counts_although_the_clock_has_stepped_back() {
    let world = World::new("", "");
    let session = waiting(&world);
    append(&transcript(&world, &session), "<bash-input>make</bash-input>", Time::now() - HOUR);
    world.expect(0, "not_cleared", "user_input");
    assert!(session.submitted().is_empty());
}

#[test]
fn words_from_before_a_step_back_do_not_cancel_the_reset_and_keep_their_order() {
    let world = World::new("", "");
    let mut session = world.working();
    append(&transcript(&world, &session), "second, by the old clock", Time::now() + HOUR);
    session.prompt("third").unwrap();
    append(&transcript(&world, &session), "fourth, by a clock set back again", Time::now() - HOUR);
    session.again();
    let request = world.resumed(0);
    assert_eq!(request["warning"], Value::Null);
    let handoff = read(file_of(&request, "handoff.md"));
    let places = [PROMPT, "\nsecond, by", "\nthird\n", "\nfourth, by"].map(|words| handoff.find(words).unwrap());
    assert!(places.is_sorted(), "{handoff}");
}

#[test]
fn a_teammates_message_and_an_esc_cancel_the_reset_although_they_fire_no_hook() {
    let message = "Another Claude session sent a message:\n<teammate-message teammate_id=\"mate\">";
    for (text, reason) in [(message, "machine_input"), ("[Request interrupted by user]", "interrupted")] {
        let world = World::new("", "");
        let session = waiting(&world);
        let (path, row) = (transcript(&world, &session), json!({"type": "user", "message": {"content": text}}));
        ctxswitch_sys::file::append(&path, &format!("{row}\n")).unwrap();
        world.expect(0, "not_cleared", reason);
    }
}
