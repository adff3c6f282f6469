//! The order that `start` reads from a list. What it then does is in the live tests and the simulation.

use ctxswitch_rules::shift::{ChangedFile, Flag, TaskKey, flags_of};
use serde_json::Value;

use crate::common::*;

fn dry_run(list: &str, arguments: &[&str]) -> Ran {
    let world = World::new("", "");
    write(world.rig.project().join("TODO.md"), list);
    for line in ["init -q", "-c user.name=T -c user.email=t@example.invalid commit -q --allow-empty -m First"] {
        let mut git = std::process::Command::new("git");
        run(git.args(line.split(' ')).current_dir(world.rig.project()).env("HOME", &world.root), "").ok();
    }
    let ran = world.cli(&[&["start", "--dry-run"], arguments].concat());
    assert!(!world.rig.state().join("shifts").exists());
    ran
}

/// Its rounds, such as `T1 T2 | T3`.
fn order(list: &str) -> String {
    let ids = |round: &Value| Vec::from_iter(round.as_array().unwrap().iter().filter_map(Value::as_str)).join(" ");
    Vec::from_iter(dry_run(list, &["--json"]).ok().json()["order"].as_array().unwrap().iter().map(ids)).join(" | ")
}

#[test]
#[cfg_attr(windows, ignore = "needs git")]
fn dependencies_are_read_as_people_write_them() {
    #[rustfmt::skip]
    let spellings = [
        "(after T1, T2)", "(AFTER t1 and t2)", "(Depends on T001 & T002)", "blocked by T1, T2.", "**Blocked By:** T1/T2", "(needs T1-T2)",
        "after T1 through T2", "(after `T1`; requires T2)", "\n  - depends on: T1, T2", "not before T1 and T2",
        "(depends on T1 to get the schema, and T2 – the lexer)", "depends on T1 (parser) and T2 (lexer)", "(after T1 parser, T2 lexer)",
        "\n  Depends on:\n  - T1\n  - T2", "(depends on [T1](#t1), [T2](#t2))", "blocked by T1's migration and T2!", "after T1+T2", "once T1 and T2 are done",
    ];
    for words in spellings {
        assert_eq!(order(&format!("- [ ] T3 Third {words}\n- [ ] T1 One\n- [ ] T2 Two\n")), "T1 T2 | T3", "{words}");
    }
    assert_eq!(
        order("- [ ] T1 A\n- [ ] T5 B\n- [ ] T3 C\n- [ ] T2 D (after T5)\n- [ ] T9 (after T1-T3)\n"),
        "T1 T5 T3 | T2 | T9"
    );
    assert_eq!(
        order("- [ ] T1 A\n- [ ] T2 B (after T1, before T3 and T4)\n- [ ] T3 C\n- [ ] T4 D\n"),
        "T1 | T2 | T3 T4"
    );
    assert_eq!(order("## B (after T1)\n- [ ] T2 B\n## A\n- [ ] T1 A\n"), "T1 | T2");
    for list in ["- [ ] 1. A\n- [ ] 2. B (after 1)\n", "- [ ] t1 A\n- [ ] t2 B (after t1)\n"] {
        assert_eq!(order(list).matches('|').count(), 1, "{list}");
    }
    assert_eq!(order("- [ ] #1 Tidy up after #482 was merged, needs 2 hours\n"), "#1");
    let prose =
        "- [ ] T1 Retry after HTTP2 errors, needs UTF8\n- [ ] T2 Not blocked by T1\n- [ ] T3 Clean up (after lunch)\n";
    assert_eq!(order(prose), "T1 T2 T3");
    assert_has(
        dry_run("- [ ] T1 One\n- [ ] T2 Use what T1 makes\n", &[]).ok().err,
        "line 2 names T1, and does not wait",
    );
    assert_eq!(
        order("- [ ] T1 One\n- [ ] T2 Two (blocks T1)\n- [x] T3 Three (after T9)\n- [ ] T4 (after T3)\n"),
        "T2 T4 | T1"
    );
    assert_eq!(
        order("\u{feff}- [ ] T1 One\r\n- [ ] T2 All (after T1)\r\n  - [ ] T3 Part\r\n  - [ ] T4 Part\r\n"),
        "T1 | T3 T4 | T2"
    );
}

#[test]
#[cfg_attr(windows, ignore = "needs git")]
fn a_spec_kit_list_runs_by_its_phases_and_marks() {
    let list = "## Phase 1: Setup\n- [ ] T001 A\n- [ ] T002 [P] B\n- [ ] T003 [P] C\n\n## Phase 2: User Story 1 (Priority: P1)\n\
        ### Tests for User Story 1 (OPTIONAL - only if tests requested)\n- [ ] T004 [P] [US1] D\n- [x] T005 [P] [US1] E\n\
        ### Implementation\n- [ ] T006 [P] [US1] F\n- [ ] T007 [P] [US1] G\n- [ ] T008 [US1] H (depends on T006, T007)\n- [ ] T009 I\n";
    assert_eq!(order(list), "T001 | T002 T003 | T004 | T006 T007 | T008 | T009");
    assert_eq!(
        order("# Phase 1\n- [ ] T1 A\n- [ ] T2 B\n# Phase 2\n- [ ] T3 C\n# Chores\n- [ ] T4 D\n"),
        "T1 T2 T4 | T3"
    );
}

#[test]
#[cfg_attr(windows, ignore = "needs git")]
fn tasks_under_some_headings_are_left_out_also_by_task() {
    let left_out = [
        "## Won’t do",
        "## SOMEDAY / maybe",
        "## ✅ Done (2026-12)",
        "Later\n-----",
        "**Nice to have:**",
        "## Phase 9 (optional)",
        "## Won't do for now",
        "## Done in v1.2",
        "## Things to do later",
    ];
    for heading in left_out {
        let list = format!("# Plan\n\n{heading}\n\n- [ ] T1 No\n\n## Now\n\n- [ ] T2 Yes\n");
        let shown = dry_run(&list, &[]).ok().out;
        assert!(shown.find("T2") < shown.find("Left out") && shown.find("Left out") < shown.find("T1"), "{shown}");
        let world = World::new("", "");
        write(world.rig.project().join("TODO.md"), list);
        assert_has(world.cli(&["task", "next"]).out, "T2");
    }
    assert_eq!(
        order("## Optional chaining\n- [ ] T1 A\n## Not done\n- [ ] T2 B\n## Someday\n### Deeper\n- [ ] T3 C\n"),
        "T1 T2"
    );
    for heading in
        ["Sprint 3 (60% complete)", "Items (2/5 done)", "Phase 3: Archive", "Search & Archive", "Complete this week"]
    {
        assert_eq!(order(&format!("## {heading}\n- [ ] T1 A\n")), "T1", "{heading}");
    }
    assert_eq!(order("- **Won't do**\n  - [ ] T1 A\n- Backend\n  - [ ] T2 B\n"), "T2");
    assert_eq!(order("- [ ] T1 (after T3)\n- [ ] T2 (after T4)\n## Someday\n- [ ] T3 C\n## Done\n- [ ] T4 D\n"), "T2");
}

#[test]
#[cfg_attr(windows, ignore = "needs git")]
fn a_cycle_or_an_id_that_is_unknown_or_not_unique_is_refused() {
    dry_run("- [ ] T0 (after T1)\n- [ ] T1 (after T2)\n- [ ] T2 (after T1)\n", &[])
        .refused("T1 comes after T2 comes after T1");
    dry_run("- [ ] T1 One\n- [ ] T2 Two, blocked by T7\n", &[]).refused("line 2 names T7");
    dry_run("- [ ] One (after T7)\n", &[]).refused("no such task");
    dry_run("- [ ] T1 One\n- [ ] T1 Two\n- [ ] T2 (after T1)\n", &[]).refused("lines 1 and 2");
}

#[test]
fn a_worker_is_given_the_prose_and_the_bullets_round_its_task() {
    let list =
        "## Now\n\n- [ ] T1 A\n\nUse tabs.\n\n- [ ] T2 B\n- Backend (use sqlx)\n  - [ ] T3 C\n\n## Then\n- [ ] T4 D\n";
    let contexts = Vec::from_iter(ctxswitch_tasks::plan(list).unwrap().tasks.into_values().map(|task| task.context));
    assert_eq!(contexts, ["## Now\n\nUse tabs.", "## Now\n\nUse tabs.", "## Now\n\n- Backend (use sqlx)", "## Then"]);
}

#[test]
fn a_task_without_an_id_is_known_again_after_an_edit_of_the_list() {
    use ctxswitch_rules::shift::{Desk, Shift, ShiftEvent, TaskEvent};
    let plan = |list: &str| ctxswitch_tasks::plan(list).unwrap();
    let (before, mut shift) = (plan("# Parser\n- [ ] Add tests\n- [ ] Spead up the tokeniser\n"), Shift::default());
    for (id, task) in &before.tasks {
        let (title, section, wording) = (task.title.clone(), task.section.clone(), task.wording());
        let (desk, title_hash) = (Desk(id.0.clone()), ctxswitch_rules::hash::Sha256::of(&title));
        shift.apply(
            Default::default(),
            ShiftEvent::Task(id.clone(), TaskEvent::Assigned { desk, section, title, title_hash, wording }),
        );
    }
    let after =
        shift.recognise(&plan("# Lexer\n- [ ] Add tests\n# Parser\n- [ ] Add tests\n- [ ] Speed up the tokeniser\n"));
    assert!(after.tasks.keys().skip(1).eq(before.tasks.keys()) && after.tasks.len() == 3, "{after:#?}");
}

#[test]
fn a_tick_changes_one_box_and_no_other_byte() {
    let list = "\u{feff}# Plan\r\n\r\n* \\[ \\] T1 One [link](x)\r\n1. [wip] T2 Two\r\n";
    let tick = |id: &str, title| {
        let users = ctxswitch_tasks::plan(&format!("- [ ] {id} {title}")).unwrap();
        ctxswitch_tasks::with_mark(list, &TaskKey(id.into()), Some(&users.tasks[0]), true)
    };
    assert_eq!(tick("T1", "One [link](x)"), Some(list.replace("\\[ \\]", "\\[x\\]")));
    assert_eq!(tick("T2", "Two, reworded"), Some(list.replace("[wip]", "[x]")));
    assert_eq!((tick("T2", "Another task"), tick("T3", "Three")), (None, None));
}

#[test]
fn of_tasks_with_one_title_the_one_under_the_same_heading_is_ticked() {
    let list = "# Lexer\n- [ ] Add tests\n# Parser\n- [ ] Add tests\n";
    let tick_first_of = |users: &str| {
        let (id, planned) = ctxswitch_tasks::plan(users).unwrap().tasks.swap_remove_index(0).unwrap();
        ctxswitch_tasks::with_mark(list, &id, Some(&planned), true)
    };
    assert_eq!(tick_first_of(list).unwrap(), "# Lexer\n- [x] Add tests\n# Parser\n- [ ] Add tests\n");
    let parsers = tick_first_of("# Parser\n- [ ] Add tests\n");
    assert_eq!(parsers.unwrap(), "# Lexer\n- [ ] Add tests\n# Parser\n- [x] Add tests\n");
    assert_eq!(tick_first_of(&format!("# Printer\n- [ ] Add tests\n{list}")), None);
}

#[test]
fn what_may_have_weakened_the_check_is_flagged() {
    let flags = |check: &str, path: &str, is_deleted, added: &[&str], removed: &[&str]| {
        flags_of(
            &[ChangedFile { path, is_new: false, is_deleted, added: added.into(), removed: removed.into() }],
            check,
        )
    };
    assert_eq!(flags("make test", "Makefile", false, &["true"], &[]), [Flag::ChangesCheck("Makefile".into())]);
    assert_eq!(flags("./ci/run --all", "ci/run", false, &["exit"], &[]), [Flag::ChangesCheck("ci/run".into())]);
    assert_eq!(flags("pytest", "tests/test_a.py", true, &[], &["x"]), [Flag::DeletesTests("tests/test_a.py".into())]);
    assert_eq!(flags("cargo test", "src/a.rs", false, &[], &["    #[test]"]), [Flag::DeletesTests("src/a.rs".into())]);
    assert_eq!(flags("cargo test", "src/a.rs", false, &["#[ignore]"], &[]), [Flag::SkipsTests("src/a.rs".into())]);
    assert_eq!(flags("cargo test", "src/a.rs", false, &["#[test]", "all.skip(1)"], &["#[test]"]), []);
    assert_eq!(flags("cargo test", "Makefile", false, &["x"], &[]), []);
}

#[test]
fn keep_going_leaves_a_session_alone_that_has_nothing_to_do_with_the_list() {
    let world = World::new("", "[keep_going]\nenabled = true");
    write(world.rig.project().join("TODO.md"), "- [ ] T1 One\n- [ ] T2 Two\n");
    let [mut asking, mut told, mut claiming] = [world.working(), world.on_the_list(), world.working()];
    claiming.sh("ctxswitch task claim").ok();
    let is_sent_on =
        [&mut asking, &mut told, &mut claiming].map(|session| context(&session.stop().unwrap()).contains("TODO.md"));
    assert_eq!(is_sent_on, [false, true, true]);
}
