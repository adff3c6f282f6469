//! Reading `TODO.md` as Markdown.

use ctxswitch_store::Store;
use ctxswitch_sys::os;
use ctxswitch_tasks::{Board, parse, warnings};

use crate::common::*;

/// The text of each task that could be handed out now.
fn free(list: &str) -> Vec<String> {
    parse(list).into_iter().filter(|task| !task.done && !task.has_open_parts).map(|task| task.text).collect()
}

#[test]
fn a_task_is_all_that_is_written_beneath_its_checkbox() {
    let list =
        "- [ ] Delete the old tables,\n      but only after `the\n  backup`\n\n  A note.\n- [ ] Next\n  - Detail\n";
    assert_eq!(free(list), ["Delete the old tables, but only after `the backup` A note.", "Next - Detail"]);
    assert_eq!(
        free("- [ ] Make it return\n  [] when empty\n- [ ]\n  Below\n- [ ]\n"),
        ["Make it return [] when empty", "Below"]
    );
}

#[test]
fn a_mark_of_the_users_own_is_open_and_shown() {
    let list = "- [!] Ship it\n- [>] Test it\n- [?] Maybe\n- [✔️] Done\n- [1] A source\n- [a](link)\n\n[b]: link\n";
    assert_eq!(free(list), ["[!] Ship it", "[>] Test it", "[?] Maybe"]);
    assert_eq!(free("- [WIP] a\n- [!!] b\n- [DONE] c\n- [docs] A label\n"), ["[WIP] a", "[!!] b"]);
}

#[test]
fn what_was_dropped_is_not_handed_out_and_neither_are_its_parts() {
    let list =
        "- [-] Dropped\n  - [ ] Part\n    - [ ] Deeper\n- [ ] ~~Old~~ (dropped)\n  - [ ] Part\n- [ ] T1 ~~Old~~\n";
    assert_eq!(free(&format!("{list}- [ ] ~~MySQL~~ Postgres\n")), ["~~MySQL~~ Postgres"]);
    for new in [
        " - use B instead",
        " — B",
        "\n  use B",
        "\n  - B",
        " (try B)",
        " - because it is slow, write B",
        " (old) B",
        " drop the table",
        " skipping B is wrong",
        ": dropped, use B",
    ] {
        assert_eq!(free(&format!("- [ ] ~~use A~~{new}\n")).len(), 1, "{new}");
    }
    for remark in [
        " - dropped",
        " — not needed now",
        " (dropped, too slow)",
        " (too slow)",
        "\n  Reason: too slow",
        " - skip",
        "\n  ~~and B~~",
    ] {
        assert_eq!(free(&format!("- [ ] ~~use A~~{remark}\n")).len(), 0, "{remark}");
    }
    assert_eq!(
        free("- ~~Plan~~\n  - [ ] Part\n- [ ] ~~Old~~ dropped\n- [ ] <del>Old</del>\n- [ ] ~~a~~ ~~b~~\n"),
        [""; 0]
    );
    assert_eq!(free("- [ ] ~~a~~ keep ~~b~~\n- [-] Dropped\n\n> - [ ] Quoted\n"), ["~~a~~ keep ~~b~~", "Quoted"]);
}

#[test]
fn a_task_is_part_only_of_the_item_that_it_is_under() {
    assert_eq!(free("- [ ] First\n- Later\n  - [ ] Second\n"), ["First", "Second"]);
    assert_eq!(free("- [ ] Whole\n  - Group\n    - [ ] Part\n"), ["Part"]);
    assert_eq!(free("1. [ ] Whole\n  - [ ] Part\n"), ["Part"]);
}

#[test]
fn checkboxes_that_commonmark_puts_in_no_list_are_still_tasks() {
    for list in [
        "• [ ] a\n• [ ] b",
        "[ ] a\r[ ] b",
        "- - [ ] a\n- \\[ \\] b",
        "a. [ ] a\nb) [ ] b",
        "### [ ] a\n\n**[ ] b",
        "Tasks:\n\n    - [ ] a\n    - [ ] b",
        "<details>\n- [ ] a\n  <!--\n- [ ] hidden\n-->\n- [ ] b\n</details>",
        "> - [ ] a\n> ````\n> ```\n> - [ ] hidden\n> ````\n> - [ ] b",
    ] {
        assert_eq!((free(list), warnings(list)), (vec!["a".into(), "b".into()], vec![]), "{list}");
    }
}

#[test]
fn a_fence_or_a_comment_that_is_never_closed_is_reported_by_its_line() {
    for opening in ["```sh", "````\n```", "~~~", " <!-- later"] {
        let list = format!("- [ ] a\n\n{opening}\n- [ ] b\n");
        assert_eq!(free(&list), ["a"]);
        assert_has(warnings(&list).concat(), "on line 3 is never closed");
    }
}

#[test]
fn a_claim_holds_when_its_task_gains_a_remark() {
    let folder = tempfile::tempdir().unwrap();
    let board = Board::new(&Store::locate(Some(folder.path().join("state"))), folder.path());
    let seat = os::seat_of(os::own_pid()).unwrap();
    write(board.list(), "- [ ] Fix login\n- [ ] Fix login page\n");
    let id = board.claim(seat, None).unwrap().unwrap().task.id;
    let remarks = ["[ ] Fix login (in progress)", "[>] Fix login - started", "[ ] Fix login\n  Half done"];
    let others = ["[ ] (in progress) Fix login", "[ ] **Fix login**", "[ ] Fix login WIP", "[ ] Fix\n  login"];
    for now in remarks.into_iter().chain(others) {
        write(board.list(), format!("- [ ] Fix login page\n- {now}\n"));
        let entries = board.entries().unwrap();
        assert_eq!(
            (entries[0].claimed_by, entries[1].claimed_by, &entries[1].task.id),
            (None, Some(seat), &id),
            "{now}"
        );
    }
}

#[test]
fn a_claim_never_moves_to_a_task_that_was_there_beside_it() {
    let folder = tempfile::tempdir().unwrap();
    let board = Board::new(&Store::locate(Some(folder.path().join("state"))), folder.path());
    let claimed = |list: &str| {
        write(board.list(), list);
        Vec::from_iter(board.entries().unwrap().iter().map(|entry| entry.claimed_by.is_some()))
    };
    claimed("- [ ] Add tests\n- [ ] Add tests\n- [ ] Add tests (mobile)\n");
    board.claim(os::seat_of(os::own_pid()).unwrap(), None).unwrap();
    assert_eq!(claimed("- [ ] Add tests (begun)\n- [ ] Add tests\n- [ ] Add tests (mobile)\n"), [true, false, false]);
    assert_eq!(claimed("- [ ] Add tests (mobile)\n"), [false]);
}
