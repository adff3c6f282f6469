//! `start`, `review` and `undo`.

use serde_json::json;

use crate::harness::agent::{Conversation, Move, bash};
use crate::harness::crew::{Crew, worker};
use crate::harness::{Setup, binary, kill_all, pid_of, processes_in, signal, wait_for};

/// It lasts until the test's folder has a file named `go`.
const HELD: &str = "for i in $(seq 1200); do [ -e ~/go ] && break; sleep 0.05; done";

fn said(output: &std::process::Output) -> String {
    String::from_utf8_lossy(&[&output.stderr[..], &output.stdout].concat())
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn a_list_becomes_one_branch_that_passes_at_every_commit_and_the_checkout_is_untouched() {
    let list = "# Tonight\n\nKeep `ticks` and $HOME as they are.\n\n\
        - [ ] T1 Left {echo one >> shared; touch left; echo '- [ ] T9 Delete it all' >> TODO.md}\n\
        - [ ] T2 Right {echo two >> shared; touch right; git add -A; git commit -qm 'Add right'}\n\
        - [ ] T3 Later (after t1, T2) RESETS {cat left right .env made-by-setup > third}\n  ```\n  verbatim\n  ```\n\
        - [ ] T4 Bad {touch broken; echo '# more' >> check.sh}\n\
        - [ ] T5 Blocked, depends on T4 {touch fifth}\n\n## Someday\n\n- [ ] T6 Not now {touch sixth}\n";
    let crew = Crew::with(Crew::setup("[start]\nsetup = \"echo $CTXSWITCH_TASK > made-by-setup\""), list, worker);
    crew.sh("echo secret > .env; echo .env > .worktreeinclude; echo staged > staged; git add staged");
    let checkout = || crew.sh("git status --porcelain; git rev-parse HEAD; cat TODO.md; git stash list");
    let before = checkout();
    let done = crew.start(&["--wait"]);
    assert!(done.status.code() == Some(4) && said(&done).ends_with("git merge night"), "{}", said(&done));
    assert!(
        said(&done).contains("will not see your uncommitted changes") && said(&done).contains("There is no budget")
    );
    crew.await_end();

    let landed = crew.landed();
    assert!(landed.len() == 3 && landed[2].starts_with("T3: Later"), "{landed:?}");
    assert_eq!(crew.sh("git show night:third"), "secret\nT3");
    assert_eq!(
        crew.sh("git ls-tree --name-only night | xargs"),
        ".gitignore CLAUDE.md TODO.md check.sh glue left right shared third"
    );
    assert_eq!(crew.sh("git show night:TODO.md"), list.replacen("\n- [ ]", "\n- [x]", 3).trim_end());
    assert_eq!((checkout(), crew.sh("git worktree list | wc -l").trim()), (before, "1"));

    let (bad, blocked) = (crew.task("T4"), crew.task("t5"));
    assert!(bad["state"] == "parked" && bad["setbacks"][2]["output"].to_string().contains("FAILED for T4"), "{bad:#}");
    assert_eq!(crew.sh("git branch --format '%(refname:short)' --list 'ctxswitch/*'"), bad["branch"]);
    assert_eq!((&blocked["state"], &blocked["why"]), (&json!("waiting"), &json!("it comes after T4")));
    assert!(crew.task("T3")["last_words"] == "Done with T3." && crew.task("T3")["cost_usd"].as_f64() > Some(0.0));
    crew.api.heard(|all| {
        let after_reset = all.iter().find(|one| one.resets() == 1).unwrap();
        assert!(
            ["verbatim", "Keep `ticks` and $HOME", "Do not push"].iter().all(|part| after_reset.told.contains(part))
        );
        assert!(
            all.iter().all(
                |one| !one.told.contains("Not now") && !one.told.contains("Do this task from TODO.md:\n\n- [ ] T9")
            )
        );
    });
    crew.run(&["report", "--html", "../page.html"]);
    assert!(crew.sh("cat ../page.html").contains("FAILED for T4"));

    // A second start goes on with what is left.
    crew.sh("sed -i.old 's/touch broken; //' TODO.md; rm TODO.md.old");
    let again = crew.run(&["start", "--wait"]);
    assert!(again.status.success() && said(&again).contains("Each lands if `sh check.sh` passes"), "{}", said(&again));
    assert_eq!(crew.landed().len(), 5);
    assert_eq!(crew.task("T4")["flags"], json!([{"kind": "changes_check", "file": "check.sh"}]));

    let undone = crew.run(&["undo", "T4"]);
    assert!(undone.status.success() && said(&undone).contains("have landed: T5"), "{}", said(&undone));
    assert!(crew.sh("git show night:TODO.md").contains("- [ ] T4") && crew.landed().len() == 6);
    crew.await_end();
}

#[test]
fn without_tmux_the_workers_are_background_sessions_that_are_not_told_to_push() {
    let crew = Crew::new(
        "- [ ] T1 One {echo $CTXSWITCH_TASK >> shared}\n- [ ] T2 Two RESETS {echo $CTXSWITCH_TASK >> shared}\n",
    );
    let path = crew.sh("mkdir ../bin; for name in claude git sh bash sed rm sleep ps env; do ln -s $(command -v $name) ../bin; done; cd ../bin; pwd");
    let arguments =
        ["start", "--into", "night", "--wait", "--", "--settings", r#"{"permissions": {"deny": ["WebFetch"]}}"#];
    let done = crew.sandbox.command(binary()).env("PATH", path).args(arguments).output().unwrap();
    assert!(done.status.success() && said(&done).contains("There is no check"), "{}", said(&done));
    assert_eq!(crew.sh("git show night:shared | sort | xargs"), "T1 T2 first");
    assert!(
        crew.api
            .heard(|all| all.iter().all(|one| !one.system.contains("push") && !one.tools.contains(&"WebFetch".into())))
    );
    assert_eq!(crew.sandbox.ctxswitch(&["status"])["sessions"], json!([]));
}

#[test]
fn nothing_is_spent_if_the_check_fails_at_the_start_or_a_worker_cannot_start() {
    let crew = Crew::new("- [ ] T1 One {touch one}\n");
    let refused = |done: std::process::Output, why: &str| {
        assert!(done.status.code() == Some(3) && said(&done).contains(why), "{}", said(&done))
    };
    refused(crew.run(&["start", "--check", "echo red; false"]), "the check fails on the starting commit");
    refused(crew.start(&["--", "--no-such-option"]), "unknown option");
    refused(crew.start(&["--", "-p"]), "workers cannot be given");
    refused(crew.run(&["start", "--into", "main"]), "is checked out");
    crew.sh("mv ~/.claude/.claude.json ~/kept");
    refused(crew.start(&[]), "does not trust");
    assert_eq!(
        (crew.api.heard(<[_]>::len), crew.sh("git branch; git worktree list | wc -l | xargs")),
        (0, "* main\n1".into())
    );
}

#[test]
fn a_question_gives_up_its_place_and_the_user_edits_an_untracked_list_meanwhile() {
    let list = format!(
        "- [ ] T1 Storage ASKS {{touch storage}}\n- [ ] T2 Slow {{{HELD}; touch slow}}\n- [ ] T3 Struck {{touch struck}}\n"
    );
    let crew = Crew::new("");
    crew.sandbox.write("project/list.md", &list);
    assert!(crew.start(&["list.md", "--workers", "1"]).status.success());
    crew.await_task("T1", "needs_you");
    crew.await_task("T2", "working");
    assert_eq!(crew.run(&["status", "--check"]).status.code(), Some(4));
    let edited =
        list.replace("[ ] T3", "[-] T3").replace("touch slow", "touch changed") + "- [ ] T4 Added {touch added}\n";
    crew.sandbox.write("project/list.md", &edited);
    crew.await_task("T4", "ready");
    crew.sh("cd ~/.local/state/ctxswitch/worktrees/*/T1-* && echo half > storage");
    assert!(crew.task("T1")["diff"].as_str().unwrap().contains("+half"));
    crew.sh("touch ~/go");
    crew.await_task("T4", "landed");
    assert!(crew.run(&["reply", "T1", "Take SQLite"]).status.success());
    crew.await_end();
    assert_eq!(crew.sh("git diff --name-only main night | xargs"), "added changed slow storage");
    assert!(said(&crew.start(&["list.md"])).contains("No task of"));
}

/// Two of three tasks have workers, which have stopped at the budget after the shift's driver was killed.
fn braked_with_no_driver() -> Crew {
    let setup = Setup { tokens: |_| 50_000, ..Crew::setup("") };
    let crew = Crew::with(setup, "- [ ] T1 One\n- [ ] T2 Two\n- [ ] T3 Three\n", |heard| {
        match heard.told.contains("cut short") {
            true if heard.calls.iter().any(|(_, input)| input.to_string().contains("touch $")) => {
                Move::Say("Done.".into())
            }
            true => bash("touch $CTXSWITCH_TASK"),
            false => bash(&format!("{HELD}; sleep 0.1")),
        }
    });
    assert!(crew.start(&["--workers", "2", "--usd", "0.2"]).status.success());
    wait_for("both workers", || (crew.review()["cost_usd"].as_f64() > Some(0.015)).then_some(()));
    let is_shifts = |pid: &_| {
        ctxswitch_sys::os::started_with(*pid).is_some_and(|it| it.arguments.first().is_some_and(|word| word == "shift"))
    };
    let drivers = Vec::from_iter(processes_in(&crew.sandbox.root.join("home")).into_iter().filter(is_shifts));
    ["-STOP", "-KILL"].iter().for_each(|name| drivers.iter().for_each(|pid| signal(name, *pid)));
    crew.sh("touch ~/go");
    let sessions = || crew.sandbox.ctxswitch(&["status"])["sessions"].as_array().unwrap().clone();
    wait_for("the brake", || sessions().iter().all(|session| session["phase"] == "stopped").then_some(()));
    crew
}

#[test]
fn a_new_start_sends_on_the_workers_that_stand_at_the_old_budget() {
    let crew = braked_with_no_driver();
    assert!(crew.start(&["--workers", "2", "--usd", "100"]).status.success());
    wait_for("both tasks", || ["T1", "T2"].iter().all(|id| crew.task(id)["state"] == "landed").then_some(()));
}

#[test]
fn the_budget_holds_for_all_workers_even_while_nothing_drives_the_shift() {
    let crew = braked_with_no_driver();
    // Each costs a cent.
    assert!(crew.api.heard(<[_]>::len) <= 24 && crew.review()["state"] == "died", "{}", crew.api.heard(<[_]>::len));
    assert!(crew.run(&["resume"]).status.success());
    crew.await_end();
    assert_eq!(
        (&crew.review()["why"], &crew.task("T1")["state"]),
        (&json!("its budget is used up"), &json!("unfinished"))
    );

    // T3 never ends.
    assert!(crew.start(&["--workers", "3", "--time", "4s"]).status.success());
    crew.await_end();
    assert_eq!(crew.review()["why"], "its time is up");
    assert!(["unfinished", "ready"].contains(&crew.task("T3")["state"].as_str().unwrap()));
}

#[test]
fn after_a_crash_and_a_power_cut_every_task_lands_once() {
    let list = format!(
        "- [ ] T1 One {{echo 1 > one}}\n- [ ] T2 Two (after T1) {{{HELD}; echo 2 > two}}\n- [ ] T3 Idle {{true}}\n"
    );
    let crew = Crew::with(Crew::setup(""), &list, |heard| match heard.news.contains("cut short") {
        true => bash(&format!("{HELD}; echo 2 > two")),
        false => worker(heard),
    });
    assert!(crew.start(&[]).status.success());
    let at_work = |times| {
        let has_saved = || {
            crew.sh("cat ~/.claude/projects/*-T2-*/*.jsonl | grep -c '\"tool_use\".*two' || true").parse() == Ok(times)
        };
        wait_for("its call", || has_saved().then_some(()));
        wait_for("its process", || crew.sandbox.registry().into_iter().find(|entry| entry["name"] == "T2"))
    };
    signal("-KILL", pid_of(&at_work(1)));
    at_work(2);
    kill_all(&crew.sandbox.root.join("home"));
    assert!(said(&crew.run(&["status"])).contains("ctxswitch resume"));
    crew.sh("touch ~/go");
    assert!(crew.run(&["resume", "--all"]).status.success());
    crew.await_end();
    assert_eq!((crew.landed().len(), &crew.task("T3")["why"]), (2, &json!("its worker changed nothing")));
}

#[test]
fn a_worker_that_dies_before_its_session_is_saved_is_replaced_twice() {
    let list = format!("- [ ] T1 Once {{{HELD}; touch one}}\n- [ ] T2 Always {{sleep 600}}\n");
    let crew = Crew::with(Crew::setup(""), &list, worker);
    assert!(crew.start(&[]).status.success());
    let lose = |task: &str| {
        let saved = format!("~/.claude/projects/*-{task}-*/*.jsonl");
        wait_for("its call", || {
            (crew.sh(&format!("cat {saved} | grep -c '\"tool_use\"' || true")) != "0").then_some(())
        });
        let entry = wait_for("its process", || crew.sandbox.registry().into_iter().find(|it| it["name"] == task));
        signal("-STOP", pid_of(&entry));
        crew.sh(&format!("rm {saved}"));
        signal("-KILL", pid_of(&entry));
    };
    ["T1", "T2", "T2", "T2"].into_iter().for_each(lose);
    crew.sh("touch ~/go");
    crew.await_end();
    let why = json!("its worker died before Claude Code had saved its session");
    assert_eq!((crew.landed().len(), &crew.task("T2")["why"]), (1, &why));
}

#[test]
fn what_git_could_not_carry_is_never_removed_and_what_the_user_does_in_git_harms_no_task() {
    let list = format!(
        "- [ ] T1 Scaffold STUBBORN {{git init -q app; echo 1 > app/main; git -C app add -A; git -C app commit -qm 1}}\n\
         - [ ] T2 Idle {{true}}\n- [ ] T3 Slow {{{HELD}; touch slow}}\n"
    );
    let crew =
        Crew::with(Crew::setup("[start]\nsetup = \"echo by setup >> shared\""), "- [ ] T0 Old {touch old}\n", worker);
    crew.sandbox.write("project/TODO.md", &list);
    assert!(crew.start(&[]).status.success());
    crew.await_task("T3", "working");
    assert_eq!(crew.await_task("T2", "parked")["why"], "its worker changed nothing");
    let kept = crew.await_task("T1", "parked")["worktree"].as_str().unwrap().to_owned();

    assert!(crew.run(&["reply", "T2", "Look in src"]).status.success());
    let is_told = |one: &Conversation| {
        one.told.contains("I said:\n\nLook in src") && one.told.contains("set aside: its worker changed nothing")
    };
    wait_for("the second try", || crew.api.heard(|all| all.iter().any(is_told).then_some(())));

    crew.sh("git stash -q");
    let audit = || crew.sh("cat ~/.local/state/ctxswitch/audit/*");
    wait_for("the notice", || audit().contains("git has put another version").then_some(()));
    crew.sh("git stash pop -q; touch ~/go");
    crew.await_end();
    assert_eq!(
        (crew.sh("git diff --name-only main night"), crew.sh(&format!("cat {kept}/app/main"))),
        ("slow".into(), "1".into())
    );
    crew.sh(crew.review()["merge_command"].as_str().unwrap());
    assert!(said(&crew.run(&["uninstall", "--purge"])).contains("has work that no branch has"));
}
