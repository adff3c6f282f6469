//! Fuzzes the parser that `FUZZ_PARSER` names. Start it with `tests/fuzz/run`.
#![no_main]

use std::path::Path;
use std::sync::LazyLock;

use ctxswitch_claude::event::{Event, Payload};
use ctxswitch_claude::filter::{Condition, Matcher};
use ctxswitch_claude::reply::{Exit, Reply};
use ctxswitch_claude::{screen, transcript};
use ctxswitch_hooks::merge::merge;
use ctxswitch_rules::Cursor;
use ctxswitch_rules::limit::{Limit, Tokens};
use serde_json::json;

static PARSER: LazyLock<fn(&[u8])> = LazyLock::new(|| match ctxswitch_sys::env::text("FUZZ_PARSER").as_deref() {
    Some("screen") => screens,
    Some("transcript") => transcripts,
    Some("replies") => replies,
    Some("values") => values,
    other => panic!("there is no parser {other:?}"),
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| PARSER(input));

fn screens(input: &[u8]) {
    let [.., x, y] = *input else { return };
    let capture = String::from_utf8_lossy(input);
    screen::read(&capture, (x % 2 == 0).then_some(Cursor { x: (x / 2).into(), y: (y % 64).into() }));
    screen::is_trust_dialog(&capture);
    screen::has_dim_text(&capture);
}

fn transcripts(input: &[u8]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (path, (early, late)) = (file.path(), input.split_at(input.len() / 2));
    std::fs::write(path, early).unwrap();
    let mut followed = transcript::TranscriptInputs::new(path.into());
    followed.refresh();
    std::io::Write::write_all(&mut std::fs::File::options().append(true).open(path).unwrap(), late).unwrap();
    followed.refresh();
    let mut whole = transcript::TranscriptInputs::new(path.into());
    whole.refresh();
    let words =
        |inputs: &transcript::TranscriptInputs| Vec::from_iter(inputs.prompts.iter().map(|prompt| prompt.text.clone()));
    assert_eq!(words(&followed), words(&whole), "where a write ends makes no difference");
    transcript::digest(path).unwrap();
    transcript::end_of_turn(path, true);
    transcript::first_reply(path);
}

/// The first line is an event. Each other is an exit code of one digit, then what that handler has printed.
fn replies(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let Some((name, outputs)) = text.split_once('\n') else { return };
    let (event, payload) = (Event::named(name), json!({"hook_event_name": name}).to_string());
    let read = |line: &str| {
        let (code, stdout) = line.split_at_checked(1)?;
        Reply::read(&event, Exit::Code(code.parse().ok()?), stdout, "why").ok()
    };
    let alone: Vec<_> = outputs.lines().filter_map(read).filter(|reply| *reply != Reply::default()).collect();
    let named: Vec<_> = alone.iter().map(|reply| ("handler", reply)).collect();
    let output = merge(&Payload::parse(&payload).unwrap(), &named).into_output(&event);
    let together = Reply::read(&event, Exit::Code(output.code.into()), &output.stdout.unwrap_or_default(), "why");
    let blocks = |reply: &Reply| reply.blocks() || reply.exit_two.is_some();
    // One hook's path for a worktree is used although another has failed.
    if event != Event::WorktreeCreate && alone.iter().any(blocks) {
        assert!(together.as_ref().is_ok_and(blocks), "a block was lost: {together:?}");
    }
}

/// The first line is a size, a duration, a matcher or an `if`. The rest is what those last two are tried on.
fn values(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let (value, rest) = text.split_once('\n').unwrap_or((&text, ""));
    if let Ok(limit) = value.parse::<Limit>() {
        assert_eq!(limit.to_string().parse().ok(), Some(limit), "`install` writes a limit, and the hook reads it back");
        limit.resolve(Some(Tokens(u64::MAX)), Tokens(0)).brief();
    }
    value.parse::<Tokens>().iter().for_each(|tokens| drop(tokens.brief()));
    ctxswitch_config::parse_duration(value);
    let _ = value.parse::<Matcher>();
    if let Ok(condition) = value.parse::<Condition>() {
        let (tool, arguments) = (value.split('(').next(), json!({"command": rest, "file_path": rest, "pattern": rest}));
        let payload = json!({"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": arguments}).to_string();
        condition.holds(&Payload::parse(&payload).unwrap(), Path::new("/project"));
    }
}
