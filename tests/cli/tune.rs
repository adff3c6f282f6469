//! Replaying past transcripts under other limits.

use serde_json::json;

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
