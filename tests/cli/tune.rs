//! Replaying past transcripts under other limits.

use ctxswitch_rules::Time;
use serde_json::{Value, json};

use crate::common::*;

#[test]
fn a_long_session_is_billed_as_it_was_without_a_limit_and_for_less_with_one() {
    let world = World::new("", "");
    world.cli(&["tune"]).refused("no transcript");
    let sizes = Vec::from_iter((0..150u64).map(|reply| 20_000 + reply * 2000));
    // A reply takes a row for each of its blocks.
    let rows = sizes.iter().flat_map(|size| {
        let usage = json!({"input_tokens": 10, "cache_read_input_tokens": size - 10, "output_tokens": 100});
        let row = json!({"type": "assistant", "message": {"id": format!("m{size}"), "usage": usage}});
        [format!("{row}\n"), format!("{row}\nnot JSON\n")]
    });
    let rows = Vec::from_iter(rows);
    // The session that it was forked from, whose rows it has copied, and one row that it repeats.
    write(world.root.join("home/.claude/projects/p/s2.jsonl"), rows[..40].concat());
    write(world.root.join("home/.claude/projects/p/s1.jsonl"), rows.concat() + &rows[6]);
    let before = files_under(&world.root);
    let tuned = world.cli(&["tune", "--json"]).ok().json();
    let replays = tuned["replays"].as_array().unwrap();
    let unlimited = replays.last().unwrap();
    assert_eq!((&tuned["replies"], &unlimited["input_tokens"]), (&json!(150), &json!(sizes.iter().sum::<u64>())));
    let suggested = replays.iter().find(|bill| bill["limit"] == tuned["suggestion"]).unwrap();
    assert!(suggested["weighted_tokens"].as_u64() < unlimited["weighted_tokens"].as_u64(), "{tuned:#}");
    assert!(replays.iter().map(|bill| bill["resets"].as_u64()).rev().is_sorted(), "{tuned:#}");
    assert_has(world.cli(&["tune"]).ok().out, "says nothing of the quality");
    assert_eq!(files_under(&world.root), before);
}

/// One session in which the context grows by 2,000 tokens a reply. `usage` is laid over that of each reply.
fn history(world: &World, replies: impl IntoIterator<Item = (&'static str, Value)>, minutes_apart: u64) {
    let row = |(number, (model, more)): (u64, (&str, Value))| {
        let mut usage = json!({"cache_read_input_tokens": 18_000 + number * 2000, "cache_creation_input_tokens": 2000});
        usage.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        let at = Time::from_millis(1_800_000_000_000 + (number * minutes_apart * 60_000) as i64).to_string();
        let message = json!({"id": format!("m{number}"), "model": model, "usage": usage});
        format!("{}\n", json!({"type": "assistant", "timestamp": at, "message": message}))
    };
    write(world.root.join("home/.claude/projects/p/s1.jsonl"), String::from_iter((0..).zip(replies).map(row)));
}

fn writes(life: &str) -> Value {
    json!({"cache_creation": {format!("ephemeral_{life}_input_tokens"): 2000}})
}

fn tune(world: &World) -> Value {
    world.cli(&["tune", "--json"]).ok().json()
}

#[track_caller]
fn assert_costs_without_a_limit(world: &World, usd: f64) {
    let tuned = tune(world);
    let found = tuned["replays"].as_array().unwrap().last().unwrap()["usd"].as_f64().unwrap();
    assert!((found - usd).abs() < 1e-9, "{found} is not {usd}: {tuned:#}");
}

#[test]
fn cheap_reads_and_dear_writes_raise_the_suggested_limit() {
    let world = World::new("", "");
    let suggested = |model, life| {
        history(&world, vec![(model, writes(life)); 170], 0);
        tune(&world)["suggestion"].as_u64().unwrap_or(u64::MAX)
    };
    let limits =
        [suggested("claude-opus-4-6", "5m"), suggested("claude-opus-5-5", "1h"), suggested("claude-fable-5-1", "1h")];
    assert!(limits[0] < limits[1] && limits[1] < limits[2], "{limits:?}");
}

#[test]
fn each_reply_is_priced_by_its_own_model_and_kind_of_cache() {
    let (world, opus, haiku) = (World::new("", ""), "claude-opus-5-5", "claude-haiku-4-5");
    // After ten minutes, the second reply reads its first 20k from the cache only if that lasts an hour.
    history(&world, [(opus, writes("1h")), (opus, writes("1h"))], 10);
    assert_costs_without_a_limit(&world, 0.022 * 8.0 + 0.020 * 0.2);
    history(&world, [(opus, writes("5m")), (opus, writes("5m"))], 10);
    assert_costs_without_a_limit(&world, 0.042 * 5.0);
    history(&world, [(opus, writes("1h")), (opus, writes("1h"))], 61);
    assert_costs_without_a_limit(&world, 0.042 * 8.0);
    // A reply that does not name its kind has that of the one before.
    history(&world, [(opus, writes("1h")), (opus, json!({})), (opus, writes("5m"))], 10);
    assert_costs_without_a_limit(&world, 0.022 * 8.0 + 0.002 * 5.0 + 0.042 * 0.2);
    assert_eq!(tune(&world)["pricing"]["cache"], json!({"one_hour": 2, "five_minutes": 1, "assumed": 0}));
    // Another model starts with a cold cache.
    history(&world, [(opus, writes("5m")), (haiku, writes("5m"))], 0);
    assert_costs_without_a_limit(&world, 0.020 * 5.0 + 0.022 * 1.25);
}

#[test]
fn a_model_is_known_however_its_provider_spells_it_and_an_unknown_one_is_named() {
    let world = World::new("", "");
    let known = [
        "claude-sonnet-4-5-20250929",
        "claude-sonnet-4-5[1m]",
        "claude-sonnet-4-20250514",
        "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "arn:aws:bedrock:us-east-1:1:inference-profile/global.anthropic.claude-sonnet-4-6-v1[1m]",
        "claude-sonnet-4-5@20250929",
        "claude-3-5-sonnet-v2@20241022",
        "claude-3-7-sonnet-latest",
        "anthropic/Claude-Sonnet-4.5",
    ];
    history(&world, known.map(|model| (model, json!({}))), 0);
    let pricing = tune(&world)["pricing"].take();
    let inputs = pricing["models"].as_array().unwrap().iter().map(|used| used["usd_per_million"]["input"].as_f64());
    assert_eq!((Vec::from_iter(inputs), &pricing["assumed_model"]), (vec![Some(3.0); known.len()], &Value::Null));
    let text = world.cli(&["tune"]).ok().out;
    assert!(!text.contains("known") && text.contains("an assumed 5 minutes"), "{text}");

    let unknown = ["claude-sonnet-4-9", "claude-sonnet-4-5-turbo", "claude-opus-4-300", "claude-", "local\x1b[2Jmodel"];
    history(&world, unknown.map(|model| (model, json!({"output_tokens": u64::MAX}))), 0);
    let pricing = tune(&world)["pricing"].take();
    assert!(pricing["models"].as_array().unwrap().iter().all(|used| used["price_known"] == false), "{pricing:#}");
    assert_eq!((&pricing["assumed_model"], &pricing["spent_usd"]), (&json!("claude-opus-5-6"), &json!(0.0)));
    let text = Vec::from_iter(world.cli(&["tune"]).ok().out.split_whitespace()).join(" ");
    assert_has(text, "The price of claude-sonnet-4-9 (1 replies) is not known, so that of claude-opus-5-6 is assumed");
}

#[test]
fn a_reset_is_assumed_to_take_one_request_through_the_mod_and_two_otherwise() {
    for (backend, requests) in [("auto", 1.0), ("tmux", 2.0)] {
        let world = World::new("", "");
        world.cli(&["install", "--backend", backend]).ok();
        history(&world, [("claude-opus-5-5", json!({}))], 0);
        let overhead = tune(&world)["overhead"].take();
        let replies = ["checkpoint_replies", "reading_replies"].map(|part| overhead[part].as_f64().unwrap());
        assert_eq!(replies[0] + replies[1], requests, "{backend}");
    }
}

#[test]
fn a_real_reset_is_measured_whether_its_handoff_was_preloaded_or_read() {
    for is_preloaded in [true, false] {
        let world = World::new("", "");
        let mut session = world.asked();
        let first = session.id().unwrap();
        session.finish(json!({}));
        world.resumed(0);
        let reply = |tokens: u64, tool: &str, file: &str| {
            let call = json!({"type": "tool_use", "name": tool, "input": {"file_path": world.rig.state().join(file)}});
            let message = json!({"usage": {"input_tokens": tokens}, "content": [call]});
            format!("{}\n", json!({"type": "assistant", "message": message}))
        };
        let save =
            |id, rows: &[String]| write(world.root.join(format!("home/.claude/projects/p/{id}.jsonl")), rows.concat());
        save(
            first,
            &[reply(20_000, "Edit", "../a"), reply(90_000, "Edit", "../a"), reply(91_000, "Write", "inbox/1.json")],
        );
        let second = [reply(20_000, "Read", "requests/1/handoff.md"), reply(26_000, "Edit", "../a")];
        save(session.id().unwrap(), &second[usize::from(is_preloaded)..]);
        let overhead = tune(&world)["overhead"].take();
        let parts = ["measured_resets", "checkpoint_replies", "reading_replies", "handoff_replies", "reading_tokens"];
        let reads = if is_preloaded { 0.0 } else { 1.0 };
        assert_eq!(parts.map(|part| overhead[part].as_f64().unwrap()), [1.0, 1.0, reads, reads, 6000.0]);
    }
}
