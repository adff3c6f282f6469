//! Which options and which mode go to a later process, and when it counts as less confined.

use ctxswitch_claude::options::Options;
use ctxswitch_claude::successor::{self, Carried};
use ctxswitch_rules::confinement::{Confinement, Mount, Trait};
use ctxswitch_rules::place::{Mode, Model};
use ctxswitch_rules::restart::Keys;

/// `~` is a space within a word.
fn options(line: &str) -> Options {
    Options::parse(line.split(' ').map(|word| word.replace('~', " ")).collect())
}

fn carried(line: &str) -> Carried {
    Carried::of(&options(line), "/nowhere".as_ref(), None)
}

#[test]
fn the_worker_and_its_restrictions_are_kept_and_what_widens_is_named() {
    let cases = [
        ("task --model=m --disallowed-tools A B -c --agent x", "--model m --disallowedTools A B --agent x", ""),
        ("-cw tree --resume id --session-id id --tools Read -n name", "--tools Read", ""),
        ("--append-system-prompt --odd -- --model", "--append-system-prompt --odd", ""),
        ("--dangerously-skip-permissions task --add-dir a b", "", "--dangerously-skip-permissions --add-dir"),
        ("--allowed-tools=Bash --new-limit 3", "--new-limit 3", "--allowedTools"),
        (
            r#"--settings {"env":{"K":"v"},"permissions":{"allow":["Bash"],"deny":["Agent"]}}"#,
            r#"--settings FILE:{"permissions":{"deny":["Agent"]}}"#,
            "what --settings allows",
        ),
    ];
    for (line, kept, dropped) in cases {
        let (folder, mut carried) = (tempfile::tempdir().unwrap(), carried(line));
        let file = folder.path().join("s");
        carried.drop_permissions(folder.path(), &file).unwrap();
        let written = format!("FILE:{}", std::fs::read_to_string(&file).unwrap_or_default());
        let words = carried.words().join(" ").replace(file.to_str().unwrap(), &written);
        assert_eq!((words, carried.dropped.join(" ")), (kept.into(), dropped.into()), "{line}");
    }
    let chosen = Carried::of(&options("--model a"), "/".as_ref(), Some(&Model("b".into())));
    assert_eq!(chosen.words(), ["--model", "b"]);
}

#[test]
fn another_project_gets_the_restrictions_alone() {
    let mut carried =
        carried("--model m --tools Read --restricted --append-system-prompt x --agents {} --mcp-config m");
    carried.keep_only_restrictions();
    assert_eq!(carried.words().join(" "), "--tools Read --restricted");
}

#[test]
fn a_word_that_may_be_the_prompt_is_never_passed_on_as_a_value() {
    let doubts = ["--new-flag fix~it", "--new-flag 3", "--new-flag a~b task"]
        .map(|line| successor::in_doubt(&options(line)).is_some());
    assert_eq!(doubts, [true, false, false]);
}

#[test]
fn what_can_hold_a_key_or_a_prompt_is_not_stored() {
    for (line, keep_prompts, stored, withheld) in [
        ("--mcp-config {} file --agents {}", true, "--mcp-config file", "--mcp-config --agents"),
        ("--agents {} --agent a", true, "--agent a", "--agents!"),
        ("--system-prompt x --plugin-url SECRET", true, "--system-prompt x", "--plugin-url"),
        ("--system-prompt x", false, "", "--system-prompt!"),
        (r#"--settings {"env":{},"a":1}"#, true, r#"--settings {"a":1}"#, "`env` in --settings"),
        (r#"--settings {"hooks":"SECRET"}"#, true, "", "--settings!"),
    ] {
        let mut carried = carried(line);
        let found = carried.withhold(keep_prompts, |value| value.contains("SECRET"));
        let found = Vec::from_iter(found.iter().map(|one| one.name.clone() + if one.may_restrict { "!" } else { "" }));
        assert_eq!((carried.words().join(" "), found.join(" ")), (stored.into(), withheld.into()), "{line}");
    }
}

#[test]
fn no_mode_comes_back_wider() {
    let modes = ["plan", "dontAsk", "default", "acceptEdits", "auto", Mode::BYPASS, "yetToCome"].map(Mode::named);
    for mode in &modes {
        assert_eq!(
            (mode.clone().after(Keys::None), mode.clone().after(Keys::Some)),
            (mode.clone(), Mode::named("plan"))
        );
        assert_eq!(mode.clone().after(Keys::Unknown).width(), 0);
        for usual in modes.iter().cloned().map(Some).chain([None]) {
            let given = mode.clone().narrowed_to(usual.clone()).unwrap_or(Mode::named("auto"));
            assert!(given.width() <= mode.width().min(usual.map_or(2, |usual| usual.width())), "{mode:?} {given:?}");
        }
    }
    let mut carried =
        carried("--dangerously-skip-permissions --allow-dangerously-skip-permissions --permission-mode auto");
    carried.set_mode(Some(&modes[0]));
    assert_eq!(carried.words(), ["--permission-mode", "plan"]);
}

#[test]
fn a_confinement_is_repeated_only_if_nothing_of_it_is_missing() {
    let with = |mounts: &str| {
        let mount = |word: &str| {
            let (point, kind) = word.split_once('=').unwrap_or((word, "disk"));
            Mount { point: point.trim_end_matches('!').into(), kind: kind.into(), is_read_only: point.ends_with('!') }
        };
        Confinement {
            mounts: mounts.split(' ').map(mount).collect(),
            traits: vec![Trait::OwnMounts],
            ..Confinement::default()
        }
    };
    for (old, new, missing) in [
        ("/! /work", "/! /work", None),
        ("/! /work", "/", Some("/ read-only")),
        ("/! /work", "/! /work /home", Some("/home read-only")),
        ("/ /keys=tmpfs", "/", Some("a mount of its own at /keys")),
        ("/=overlay", "/", Some("a mount of its own at /")),
        ("/proc", "/ /proc", Some("a root folder of its own")),
        ("/ /snap/x/1! /run/user/1=tmpfs", "/! /mnt!", None),
    ] {
        assert_eq!(with(old).missing_in(&with(new)).as_deref(), missing, "{old} | {new}");
    }
    let (free, held) = (Confinement::default(), Confinement { lost_capabilities: 4, ..Confinement::default() });
    assert_eq!((held.missing_in(&free).is_some(), free.missing_in(&held)), (true, None));
}

#[test]
fn settings_that_are_given_again_lose_nothing_of_those_that_are_stored() {
    let mut carried = carried(r#"--settings {"permissions":{"deny":["Bash"]}}"#);
    carried.add(options(r#"--settings {"env":{}}"#));
    assert_eq!(carried.words(), ["--settings", r#"{"permissions":{"deny":["Bash"]},"env":{}}"#]);
    carried.add(options("--settings file.json"));
    assert_eq!(carried.dropped, ["its earlier --settings"]);
}

#[test]
fn an_account_is_compared_by_its_settings_too_and_by_names_alone_where_no_more_is_on_record() {
    use ctxswitch_claude::account::{differences, fingerprints};
    use ctxswitch_rules::restart::Restart;
    let (folder, none) = (tempfile::tempdir().unwrap(), Options::default());
    let place = ctxswitch_rules::place::Place {
        project: folder.path().join("p"),
        claude_dir: folder.path().into(),
        ..Default::default()
    };
    let bedrock = [("CLAUDE_CODE_USE_BEDROCK", "1"), ("AWS_PROFILE", "work"), ("ANTHROPIC_API_KEY", "")];
    let bedrock = bedrock.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    let by_names =
        Restart { variables: vec!["CLAUDE_CODE_USE_BEDROCK".into(), "ANTHROPIC_API_KEY".into()], ..Restart::default() };
    let by_values = Restart { values: Some(fingerprints(&bedrock, &none, &place, "salt")), ..Restart::default() };
    let differ = |then| differences(then, &bedrock, &none, &place, "salt").join("; ");
    assert_eq!([differ(&by_names), differ(&by_values)], ["", ""]);
    crate::common::write(folder.path().join("settings.json"), r#"{"env": {"AWS_PROFILE": "home"}}"#);
    assert_eq!(differ(&by_values), "AWS_PROFILE is not the same");
}
