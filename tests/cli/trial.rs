//! `doctor --live`, as far as it goes without Claude Code. The live tests have the rest.

use crate::common::*;

#[test]
fn a_cap_that_is_no_cap_is_a_usage_error() {
    let world = World::new("", "");
    for cap in ["--max-usd=0", "--max-usd=NaN", "--max-usd=inf", "--max-turns=0", "--timeout=0s", "--model="] {
        assert_eq!(world.cli(&["doctor", "--live", cap]).code, 2, "{cap}");
    }
    assert_has(world.cli(&["doctor", "--max-usd=2"]).err, "--live");
}

#[cfg(unix)]
#[test]
fn a_claude_that_gives_no_result_fails_the_trial_in_its_own_words() {
    let world = World::new("", "");
    script(world.root.join("bin/claude"), "echo 'unknown option --tools' >&2");
    let temporary = world.root.join("temporary");
    std::fs::create_dir(&temporary).unwrap();
    let ran = run(world.command().env("TMPDIR", &temporary).args(["doctor", "--live", "--json"]), "");
    assert_eq!((ran.code, temporary.read_dir().unwrap().count()), (4, 0), "{ran:#?}");
    assert_has(&ran.json()["findings"][0]["detail"], "Claude Code ended with no result. unknown option --tools");
}
