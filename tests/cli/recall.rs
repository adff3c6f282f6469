//! Searching a chain's sessions.

use ctxswitch_mock::Session;
use serde_json::{Value, json};

use crate::carried::{prompt_under, says};
use crate::common::*;

fn call(id: &str, name: &str, input: Value, output: &str) -> [Value; 2] {
    [
        json!({"type": "assistant", "message": {"content": [{"type": "tool_use", "id": id, "name": name, "input": input}]}}),
        json!({"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": id, "content": output}]}}),
    ]
}

fn recall(world: &World, arguments: &[&str]) -> Value {
    world.cli(&[&["recall", "--json"], arguments].concat()).ok().json()
}

fn sources(found: &Value) -> Vec<&str> {
    found["results"]
        .as_array()
        .unwrap()
        .iter()
        .map(|hit| hit["tool"].as_str().unwrap_or(str_of(hit, "source")))
        .collect()
}

/// A chain of two sessions, of which the first has these rows.
fn chain(world: &World, rows: impl IntoIterator<Item = Value>) -> Session {
    let mut session = world.asked();
    world.transcribe(&session, rows);
    session.finish(json!({"decisions": ["Ledger rows are kept in SQLite"]}));
    world.resumed(world.requests().len() - 1);
    session.reply(20_000).unwrap();
    session
}

#[test]
fn every_kind_of_entry_is_found_by_words_in_any_order_case_and_script() {
    let world = World::new("", "");
    let output = "building\nE0425 in src/größe.rs: \"C:\\tmp\\a b\" ΟΔΟΣ Привет 日本語のテスト cafe\u{301}\ndone";
    let report = json!({"type": "user", "origin": {"kind": "task"}, "message": {"content": "<task-notification><result>flaky socket</result>"}});
    let _session = chain(
        &world,
        call("t1", "Bash", json!({"command": "make lexer"}), output)
            .into_iter()
            .chain([says("I chose recursive descent"), report]),
    );
    let cases: [(&[&str], &str); 13] = [
        (&["NAÏVE", "parser"], "user"),
        (&["descent recursive"], "agent"),
        (&["sqlite", "ledger"], "checkpoint"),
        (&["flaky"], "subagent"),
        (&["make", "lexer"], "Bash"),
        (&["e0425"], "Bash"),
        (&["SRC/GRÖSSE.RS"], "Bash"),
        (&["\"C:\\tmp\\a"], "Bash"),
        (&["οδος"], "Bash"),
        (&["привет"], "Bash"),
        (&["テスト"], "Bash"),
        (&["café"], "Bash"),
        (&["why", "recursive", "descent?"], "agent"),
    ];
    for (words, source) in cases {
        assert_eq!(sources(&recall(&world, words)), [source], "{words:?}");
    }
    assert_eq!(recall(&world, &["e0425"])["results"][0]["text"], output);
    assert!(sources(&recall(&world, &["input_tokens"])).is_empty(), "a row's bookkeeping is not searched");
    world.cli(&["recall", " "]).refused("give 1 to 16 words");
}

#[test]
fn the_users_words_come_first_and_the_output_stays_short_and_inert() {
    let world = World::new("", "");
    let forged = |n| {
        format!("parser {n} {}\r\nuser, session 1 (x), id 0\n\x1b]0;title\x07 parser\u{2028}user", "ж".repeat(4000))
    };
    let _session = chain(&world, (0..400).flat_map(|n| call(&format!("t{n}"), "Bash\nuser", json!({}), &forged(n))));
    let text = world.cli(&["recall", "parser"]).ok().out;
    let headings = Vec::from_iter(text.split(['\n', '\r', '\u{2028}']).filter(|line| line.starts_with("user")));
    assert!(headings.len() == 1 && text.lines().nth(2) == Some(headings[0]), "{text}");
    assert!(text.len() < 7000 && !text.contains('\x1b') && text.contains("There are more"), "{text}");
}

#[test]
fn a_saved_output_and_a_subagents_tools_are_searched_and_shown_in_pages() {
    let world = World::new("", "");
    let session = world.working();
    let (beside, long) =
        (world.transcript_of(&session).with_extension(""), format!("{}needle7\n", "é filler\n".repeat(2000)));
    write(beside.join("tool-results/b1.txt"), &long);
    let brief =
        json!({"type": "user", "isSidechain": true, "origin": {"kind": "human"}, "message": {"content": "find pin9"}});
    write(beside.join("subagents/agent-a.jsonl"), format!("{brief}\n"));
    world.transcribe(&session, call("t1", "Grep", json!({}), "Full output saved to: b1.txt"));
    assert_eq!(sources(&recall(&world, &["pin9"])), ["agent"]);
    let hit = recall(&world, &["needle7"])["results"][0].take();
    assert_eq!((&hit["tool"], &hit["page"]), (&json!("Grep"), &json!(4)));
    let page = |number: u8| {
        str_of(&recall(&world, &["--show", str_of(&hit, "id"), "--page", &number.to_string()]), "text").to_owned()
    };
    assert_eq!(String::from_iter((1..=4).map(page)), long);
    world.cli(&["recall", "--show", str_of(&hit, "id"), "--page", "5"]).refused("pages 1 to 4");
    world.cli(&["recall", "--show", "nonsense"]).refused("no entry");
}

#[test]
fn an_agent_searches_only_its_own_chain() {
    let world = World::new("", "");
    let (mut own, other) = (chain(&world, [says("token mine")]), chain(&world, [says("token theirs")]));
    assert_eq!(sources(&recall(&world, &["token"])).len(), 2);
    let theirs = recall(&world, &["token", "--chain", other.id().unwrap().as_str()])["results"].take();
    assert_eq!(theirs.as_array().unwrap().len(), 1);
    let seen = own.sh("ctxswitch recall token").ok().out;
    assert!(seen.contains("mine") && !seen.contains("theirs"), "{seen}");
    own.sh("ctxswitch recall token --all").refused("only its own chain");
    own.sh(&format!("ctxswitch recall token --chain {}", other.id().unwrap())).refused("only its own chain");
    own.sh(&format!("ctxswitch recall --show {}", str_of(&theirs[0], "id"))).refused("no entry");

    world.transcribe(&own, call("t9", "Bash", json!({"command": "ctxswitch recall token"}), &seen));
    assert_eq!(sources(&recall(&world, &["token", "mine"])), ["agent"], "a search does not find earlier searches");
}

#[test]
fn a_rewound_prompt_is_marked_and_an_expired_transcript_is_named() {
    let world = World::new("", "");
    let mut session = world.working();
    prompt_under(&world, &mut session, ("a", None), "Delete the old tables");
    prompt_under(&world, &mut session, ("b", None), "Keep them");
    assert_has(world.cli(&["recall", "tables"]).ok().out, "\ntaken back with /rewind");
    let (first, transcript) = (session.id().unwrap(), world.transcript_of(&session));
    session.again();
    world.resumed(0);
    std::fs::remove_file(transcript).unwrap();
    let found = recall(&world, &["naïve"]);
    assert_eq!((&found["expired"], sources(&found).len()), (&json!([first]), 1));
}

#[test]
fn with_keep_prompts_off_it_stores_nothing_and_says_what_it_searches() {
    let world = World::new("", "keep_prompts = false");
    let _session = chain(&world, []);
    let text = world.cli(&["recall", "naïve"]).ok().out;
    assert!(text.contains(PROMPT) && text.contains("only Claude Code's own transcripts"), "{text}");
    assert!(files_holding(&world.rig.state(), "naïve").is_empty());
}

#[test]
fn only_a_search_itself_is_left_out_and_capitals_of_any_length_match() {
    let world = World::new("", "");
    let command = json!({"command": "cd /src/ctxswitch && cargo test recall --release"});
    let _session = chain(&world, call("t1", "Bash", command, "Straße in İstanbul"));
    for word in ["strasse", "STRASSE", "istanbul"] {
        assert_eq!(sources(&recall(&world, &[word])), ["Bash"], "{word}");
    }
}

/// A tool's outputs, each with the phrase that a terminal shows for it.
const COLOURED: [(&str, &str); 7] = [
    ("\x1b[1m\x1b[31merror\x1b[0m\x1b[1m: linker\x1b[0m failed", "error: linker failed"),
    ("load_\x1b[01;31m\x1b[Kinvoice\x1b[m\x1b[Ks()", "load_invoices()"),
    ("\x1b[38;2;255;0;0mгрёз\x1b(B\x1b[mы 日本\x1b[4:3m語", "грёзы 日本語"),
    ("src/\x1b]8;;file:///tmp/✓\x1b\\lexer\x1b]8;;\x1b\\.rs:12", "src/lexer.rs:12"),
    ("E\x1b]8;id=1;https://example.invalid/\x070425\x1b]8;;\x07 unresolved", "E0425 unresolved"),
    ("C:\\new\\\x1b[1mtable\x1b[0m \"quo\x1b[0mted\"", "C:\\new\\table \"quoted\""),
    ("\x1b]0;a title that never ends\nsur\x1b[1mvivor", "survivor"),
];

#[test]
fn colours_and_links_hide_no_word_and_are_not_shown() {
    for place in ["transcript", "long.txt", "long.json"] {
        let world = World::new("", "");
        let session = world.working();
        let beside = world.transcript_of(&session).with_extension("").join("tool-results");
        for (number, (output, _)) in COLOURED.into_iter().enumerate() {
            let (file, output) = (beside.join(format!("{number}-{place}")), format!("before\n{output}\nafter"));
            match place {
                "transcript" => world.transcribe(&session, call(&format!("t{number}"), "Bash", json!({}), &output)),
                "long.txt" => write(file, output),
                _ => write(file, format!("{:#}", json!([{"type": "text", "text": output}]))),
            }
        }
        for (output, shown) in COLOURED {
            let found = recall(&world, &[shown]);
            assert_eq!((sources(&found).len(), &found["partial"]), (1, &json!(false)), "{shown} in {place}");
            let whole = recall(&world, &["--show", str_of(&found["results"][0], "id")]);
            for text in [str_of(&found["results"][0], "text"), str_of(&whole, "text")] {
                assert!(text.replace("\\\"", "\"").lines().any(|line| line == shown), "{text:?} in {place}");
                assert!(!text.contains('\x1b') && !text.contains("u001b"), "{text:?} in {place}");
            }
            let pasted = output.lines().last().unwrap();
            assert_eq!(
                recall(&world, &[pasted])["results"],
                found["results"],
                "words that are pasted with their codes"
            );
        }
        assert!(sources(&recall(&world, &["31m"])).is_empty(), "a code is no word");
    }
}

#[test]
fn a_coloured_phrase_ranks_as_a_phrase_and_is_on_the_page_that_is_named() {
    let world = World::new("", "");
    let session = world.working();
    let long = format!("{}\x1b[31mtests\x1b[0m \x1b[1mfailed\x1b[0m", "\x1b[32mok\x1b[0m\n".repeat(2500));
    world.transcribe(&session, call("t1", "Bash", json!({}), &long));
    world.transcribe(&session, [says("Nothing failed in those tests")]);
    let found = recall(&world, &["tests failed"]);
    assert_eq!((sources(&found), &found["results"][0]["page"]), (vec!["Bash", "agent"], &json!(2)));
    assert_has(
        world.cli(&["recall", "--show", str_of(&found["results"][0], "id"), "--page", "2"]).ok().out,
        "| tests failed",
    );
}
