//! The screen reader, over every recorded screen.

use ctxswitch_claude::screen::{self, InputBox};
use ctxswitch_rules::{Cursor, Obstacle};
use serde::Deserialize;

use crate::common::*;

#[derive(Deserialize)]
struct Recorded {
    name: String,
    state: String,
    ambiguous: bool,
    cursor: Option<Cursor>,
    capture: String,
}

fn recorded() -> Vec<Recorded> {
    recording("screens.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn every_decidable_empty_box_reads_as_empty_and_no_draft_or_dialog_does() {
    let world = World::new("", "");
    let mut states = Vec::new();
    // Vim's normal mode looks exactly like an empty box, and takes a paste like one.
    for screen in recorded().iter().filter(|screen| !screen.name.contains("vim-120x40-normal")) {
        let cursor = screen.cursor.map(|cursor| format!("--cursor={},{}", cursor.x, cursor.y));
        let state = run(world.command().args(["debug", "screen"]).args(cursor), &screen.capture).ok().out;
        let expected = if screen.ambiguous { "draft" } else { &screen.state.replace("not-at-prompt", "unknown") };
        assert_eq!(state.trim(), expected, "{}", screen.name);
        assert!(
            screen.state == "empty" || screen::read(&screen.capture, None).input != InputBox::Empty,
            "{}",
            screen.name
        );
        states.push(state);
    }
    let count = |wanted: &str| states.iter().filter(|state| state.trim() == wanted).count();
    assert_eq!(["empty", "draft", "unknown"].map(count), [69, 61, 28]);
}

#[test]
fn a_stash_a_queue_and_a_scrolled_view_are_noticed() {
    let mut hints = Vec::new();
    for screen in recorded() {
        let expected = match &screen.name {
            name if name.contains("stashed") => Some(Obstacle::Stash),
            name if name.contains("queued") => Some(Obstacle::Queued),
            name if name.contains("fullscreen") && name.contains("page-up") || name == "herdr/scrolled-back" => {
                Some(Obstacle::Scrolled)
            }
            _ => None,
        };
        assert_eq!(screen::read(&screen.capture, screen.cursor).hint, expected, "{}", screen.name);
        hints.push(expected);
    }
    let count = |wanted| hints.iter().filter(|hint| **hint == wanted).count();
    assert_eq!(
        [Some(Obstacle::Stash), Some(Obstacle::Queued), Some(Obstacle::Scrolled), None].map(count),
        [3, 4, 3, 149]
    );
}

fn boxed(inside: &str, below: &str, cursor: Option<(u16, u16)>) -> InputBox {
    let rule = "─".repeat(30);
    screen::read(&format!("{rule}\n❯\u{a0}{inside}\x1b[0m\n{rule}\n{below}"), cursor.map(|(x, y)| Cursor { x, y }))
        .input
}

#[test]
fn colour_alone_never_proves_a_suggestion() {
    let drafts = [
        ("\x1b[90mgrey words", None),
        ("\x1b[90mgrey words", Some((12, 1))),
        ("\x1b[90m\x1b[7mg\x1b[27mrey words", Some((2, 1))),
        ("\x1b[7m/\x1b[0;38;5;153mclear", Some((2, 1))),
        ("\x1b[7m[\x1b[0;90mPasted text #1]", Some((2, 1))),
        ("\x1b[7mw\x1b[0;38;2;255;255;255mhite words", Some((2, 1))),
        ("\x1b[38;2;2;2;2mnot dim", None),
        ("typed\x1b[2m and completed", Some((7, 1))),
        ("\n  second row", Some((2, 1))),
    ];
    for (inside, cursor) in drafts {
        assert!(matches!(boxed(inside, "", cursor), InputBox::Draft(_)), "{inside:?}");
    }
}

#[test]
fn a_box_left_above_a_shell_or_a_dialog_is_unknown() {
    for below in ["$ ", " Do you want to proceed?\n ❯ 1. Yes", "  Proceed?\n  ❯ 1. Yes"] {
        assert_eq!(boxed("", below, None), InputBox::Unknown, "{below}");
    }
}

#[test]
fn a_line_is_read_back_across_wrapping_and_with_nothing_beside_it() {
    let holds = |inside: &str| matches!(boxed(inside, "", None), InputBox::Draft(draft) if draft.is_exactly("read /a/long/path now"));
    assert!(holds("read /a/long/path now\x1b[7m ") && holds("read\n  /a/long/pa\n  th now\x1b[7m "));
    for other in [
        " read /a/long/path now",
        "read /a/long/path now \x1b[7m ",
        "\n  read /a/long/path now",
        "read /a/long/path now\n  \x1b[7m ",
        "read /a/long/path",
        "read /a/long/path nowx",
    ] {
        assert!(!holds(other), "{other:?}");
    }
}
