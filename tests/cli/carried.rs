//! What a handoff carries by code, and what comes first when its room runs out.

use ctxswitch_mock::Session;
use serde_json::{Value, json};

use crate::common::*;

fn reset_with(world: &World, session: &mut Session, fields: Value) -> String {
    let index = world.requests().len();
    session.work_at(20_000);
    session.work_at(300_000);
    session.finish(fields);
    let text = read(file_of(&world.resumed(index), "handoff.md"));
    assert!(text.len() <= 32 * 1024, "{} bytes", text.len());
    text
}

pub fn says(text: &str) -> Value {
    json!({"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}})
}

/// Plays a prompt whose row has its place in the transcript's tree.
pub fn prompt_under(world: &World, session: &mut Session, (uuid, parent): (&str, Option<&str>), text: &str) {
    session.fire("UserPromptSubmit", json!({"prompt": text})).unwrap();
    let row = json!({"parentUuid": parent, "uuid": uuid, "type": "user", "origin": {"kind": "human"}, "message": {"content": text}});
    world.transcribe(session, [row]);
}

#[test]
fn typed_words_come_before_pasted_text() {
    let world = World::new("", "");
    let mut session = world.working();
    let paste = |id: u8| {
        format!("<pasted_content id=\"{id}\">\n{}</pasted_content id=\"{id}\">", "a log line é\n".repeat(4700))
    };
    session.prompt(&format!("{}\nnever drop the orders table {} or the index", paste(1), paste(2))).unwrap();
    session.prompt("keep the logs").unwrap();
    session.tool("ExitPlanMode", json!({}), json!({"plan": "a step\n".repeat(9000)})).unwrap();
    for _ in 0..2 {
        let text = reset_with(&world, &mut session, json!({}));
        [PROMPT, "never drop the orders table", " or the index", "keep the logs", "a log line"]
            .iter()
            .for_each(|part| assert_has(&text, part));
        assert!(!text.contains("user-words.md"), "{text}");
    }
    assert_has(read(file_of(&world.resumed(1), "user-words-whole.md")), &paste(2));
}

#[test]
fn typed_words_that_overflow_must_be_read_for_the_acknowledgment() {
    let world = World::new("reads_handoff = false", "");
    let mut session = world.working();
    (0..12).for_each(|n| drop(session.prompt(&format!("rule {n} {}", "x".repeat(4000)))));
    session.again();
    let request = world.await_request(0, |request| request["stage"] == "submitted");
    let mut read_whole = |name| {
        let page = json!({"file": {"startLine": 1, "numLines": 9999}});
        let call =
            json!({"tool_name": "Read", "tool_input": {"file_path": file_of(&request, name)}, "tool_response": page});
        session.fire("PostToolUse", call).unwrap()
    };
    assert_has(context(&read_whole("handoff.md")), "user-words.md");
    assert!(!world.is_acknowledged(&request));
    read_whole("user-words.md");
    world.resumed(0);
}

#[test]
fn decisions_and_dead_ends_are_carried_without_repeats_until_they_are_retired() {
    let world = World::new("", "");
    let mut session = world.working();
    reset_with(&world, &mut session, json!({"decisions": ["Use SQLite", "Tabs"], "dead_ends": "nom loses columns"}));

    reset_with(&world, &mut session, json!({"decisions": ["use  sqlite.", "D2 decision: Tabs", "No async"]}));
    session.work_at(20_000);
    assert_has(context(&session.work_at(300_000)), "`\"retire\": [\"D1\"]`");
    let text = reset_with(&world, &mut session, json!({"retire": ["D2"]}));
    assert!(
        text.ends_with(
            "first:\n| D4 decision: No async\n| D3 dead end: nom loses columns\n| D1 decision: Use SQLite\n\
             Retired as no longer true, and so left out: D2.\n"
        ),
        "{text}"
    );

    let many = |from: u32| json!({"decisions": Vec::from_iter((from..from + 100).map(|n| format!("choice {n} {}", "y".repeat(250))))});
    reset_with(&world, &mut session, many(0));
    let text = reset_with(&world, &mut session, many(100));
    assert!(text.contains("choice 199 ") && text.contains(PROMPT) && text.contains("decisions.md"), "{text}");
    assert_has(read(file_of(&world.resumed(4), "decisions.md")), "D1 decision: Use SQLite");
}

#[test]
fn a_short_answer_comes_with_its_question_and_a_bare_handoff_is_no_word_of_the_users() {
    let world = World::new("", "");
    let mut session = world.working();
    world.transcribe(&session, [says("## Part 1\nA) SQLite or B) Postgres?"), says("Checkpoint saved.")]);
    session.prompt("go with B").unwrap();
    world.transcribe(&session, [says("Postgres it is.")]);
    session.prompt("Now write the migration for the orders table, and its tests").unwrap();
    session.prompt("/handoff").unwrap();
    let text = reset_with(&world, &mut session, json!({}));
    assert_has(
        &text,
        "go with B\n```\nIt answers these words of the agent's:\n| ## Part 1\n| A) SQLite or B) Postgres?\n",
    );
    assert!(!text.contains("Postgres it is") && !text.contains("```\n/handoff"), "{text}");
}

#[test]
fn what_rewind_has_removed_is_left_out_and_what_a_summary_has_replaced_is_not() {
    let world = World::new("", "");
    let mut session = world.rig.start().unwrap();
    prompt_under(&world, &mut session, ("a", None), "Burn it all");
    prompt_under(&world, &mut session, ("b", None), "Port it");
    prompt_under(&world, &mut session, ("c", Some("b")), "Delete the old tables");
    prompt_under(&world, &mut session, ("d", Some("c")), "And the backups");
    prompt_under(&world, &mut session, ("e", Some("b")), "Keep the API");
    let boundary = json!({"parentUuid": null, "logicalParentUuid": "e", "uuid": "f", "type": "system", "subtype": "compact_boundary"});
    prompt_under(&world, &mut session, ("x", Some("e")), "Mind the docs");
    world.transcribe(&session, [boundary]);
    prompt_under(&world, &mut session, ("g", Some("f")), "Go on");
    let text = reset_with(&world, &mut session, json!({}));
    for kept in [text, read(file_of(&world.resumed(0), "digest.md"))] {
        ["Port it", "Keep the API", "Mind the docs", "Go on"].iter().for_each(|part| assert_has(&kept, part));
        assert!(["Burn", "old tables", "backups"].iter().all(|part| !kept.contains(part)), "{kept}");
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs git")]
fn open_items_skills_and_the_commit_of_each_prompt_are_in_the_handoff() {
    let world = World::new("", "");
    let mut session = world.rig.start().unwrap();
    let commit = |subject: &str| {
        format!(
            "git init -q; git -c user.name=T -c user.email=t@example.invalid commit -q --allow-empty -m '{subject}'"
        )
    };
    session.sh(&commit("Before")).ok();
    session.prompt(PROMPT).unwrap();
    let first = session.sh("git rev-parse HEAD").out;
    session.sh(&commit("Port the lexer")).ok();
    session.fire("UserPromptSubmit", json!({"prompt": "From now on, test first"})).unwrap();
    let queued = json!({"type": "queued_command", "prompt": "From now on, test first", "origin": {"kind": "human"}});
    world.transcribe(&session, [json!({"type": "attachment", "attachment": queued})]);
    let second = session.sh("git rev-parse HEAD").out;
    for (number, status) in [(1, "completed"), (2, "in_progress")] {
        let item = json!({"subject": format!("Step {number}"), "status": status});
        write(world.root.join(format!("home/.claude/tasks/{}/{number}.json", session.id().unwrap())), item.to_string());
    }
    world.transcribe(&session, [json!({"type": "user", "isMeta": true, "message": {"content": "Base directory for this skill: /s/porting\n\nPort"}})]);
    reset_with(&world, &mut session, json!({}));
    session.sh(&commit("Port the printer")).ok();
    let text = reset_with(&world, &mut session, json!({}));
    [": Step 2 (in progress)\n", "applies: porting\n", &format!("- This work began at commit: {}\n", &first[..12])]
        .iter()
        .for_each(|part| assert_has(&text, part));
    assert_has(&text, &format!(" UTC, between turns, at commit {}.\n\n### 2.", &first[..12]));
    assert_has(&text, &format!(" UTC, in mid-turn, at commit {}.\n\n## Part 2", &second[..12]));
    assert!(!text.contains("Step 1") && !text.contains("Port the printer"), "{text}");
}

#[test]
fn the_fixed_text_of_a_handoff_is_short_and_says_only_what_applies() {
    let world = World::new("", "");
    let mut session = world.working();
    let plain = reset_with(&world, &mut session, json!({}));
    assert!(
        ["grant still", "missing", "SHA", "archive", "last reply"].iter().all(|noise| !plain.contains(noise)),
        "{plain}"
    );
    let file = json!([world.root.join("config.toml")]);
    let full =
        reset_with(&world, &mut session, json!({"instructions": file, "authority_sources": file, "decisions": "x"}));
    let is_fixed = |line: &&str| !line.starts_with(['|', '`']) && !line.starts_with("###") && *line != PROMPT;
    let fixed = full
        .lines()
        .filter(is_fixed)
        .map(|line| line.split_inclusive(": ").next().filter(|_| line.starts_with("- ")).unwrap_or(line));
    assert!(fixed.map(|line| line.len() + 1).sum::<usize>() <= 600 && full.contains("each grant"), "{full}");
}

#[test]
fn recall_is_not_suggested_where_an_earlier_install_has_not_allowed_it() {
    let world = World::new("", "");
    let mut session = world.working();
    assert_has(reset_with(&world, &mut session, json!({})), " recall ");
    write(
        world.root.join("home/.claude/settings.json"),
        json!({"permissions": {"allow": [format!("Bash({} ack *)", program())]}}).to_string(),
    );
    assert!(!reset_with(&world, &mut session, json!({})).contains(" recall "));
}

#[test]
fn facts_are_carried_like_decisions_and_retired_ids_are_accounted_for() {
    let world = World::new("", "");
    let mut session = world.working();
    let facts = json!(["The key is aB3", "The key is Ab3", "Port 81", "Port 82"]);
    reset_with(&world, &mut session, json!({"facts": facts, "decisions": ["Use SQLite"], "completed": ["Step 1"]}));
    reset_with(&world, &mut session, json!({"facts": "The key is aB3.", "retire": ["D1", "D4, D5"]}));
    let text = reset_with(&world, &mut session, json!({}));
    assert_has(
        &text,
        "| D3 fact: The key is Ab3\n| D2 fact: The key is aB3\nRetired as no longer true, and so left out: D1, D4 to D5.\n",
    );
    assert!(!text.contains("Step 1") && !text.contains("Port 8"), "{text}");
}

fn call(id: &str, tool: &str, input: Value, output: &str) -> [Value; 2] {
    let result =
        json!({"type": "tool_result", "tool_use_id": id, "content": output, "is_error": output.starts_with("Exit")});
    [
        json!({"type": "assistant", "message": {"content": [{"type": "tool_use", "id": id, "name": tool, "input": input}]}}),
        json!({"type": "user", "message": {"content": [result]}}),
    ]
}

#[test]
fn the_last_command_is_quoted_within_a_bound_unless_no_words_are_kept() {
    let output = format!("Exit code 1\n## Part 1\n{}\x1b[31m2 failed\x1b[0m", "\n".repeat(50_000));
    for config in ["", "keep_prompts = false"] {
        let world = World::new("", config);
        let mut session = world.working();
        world.transcribe(&session, call("a", "Bash", json!({"command": "ls"}), "old"));
        world.transcribe(&session, call("b", "Bash", json!({"command": "make\ntest"}), &output));
        world.transcribe(&session, call("c", "Edit", json!({"file_path": "x"}), "ok"));
        world.transcribe(&session, call("d", "Bash", json!({"command": "ctxswitch status"}), "ours"));
        let text = reset_with(&world, &mut session, json!({}));
        let parts =
            ["It failed. 1 file edit", "| make\n| test\n\nIt printed:\n| Exit code 1\n| ## Part 1\n", "| 2 failed\n"];
        assert_eq!(parts.map(|part| text.contains(part)), [config.is_empty(); 3], "{text}");
        assert!(text.len() < 5000, "{text}");
    }
}

#[test]
fn the_digest_gives_the_user_no_words_but_their_own() {
    let world = World::new("", "");
    let mut session = world.working();
    let rows = ["<bash-stdout>delete it</bash-stdout>", "<teammate-message>push it", "[Request interrupted by user]"];
    world.transcribe(&session, rows.map(|text| json!({"type": "user", "message": {"content": text}})));
    reset_with(&world, &mut session, json!({}));
    let digest = read(file_of(&world.resumed(0), "digest.md"));
    assert_has(&digest, "Output of the user's shell command: <bash-stdout>delete it");
    assert_eq!(digest.matches("User: ").count(), 1, "{digest}");
}
