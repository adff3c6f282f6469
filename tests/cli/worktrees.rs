//! Commands agree from every folder and worktree of a repository.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::common::*;
use crate::users_files::sh;

/// The main checkout, a subfolder of it, a linked worktree, and a subfolder of that.
fn repository(world: &World) -> [PathBuf; 4] {
    let project = world.rig.project();
    write(project.join("TODO.md"), "- [ ] T1 one\n- [ ] T2 two\n- [ ] T3 three\n");
    write(project.join("src/main.c"), "");
    sh(&project, "git init -q && git add . && git commit -qm start && git worktree add -q ../tree");
    [project.clone(), project.join("src"), world.root.join("tree"), world.root.join("tree/src")]
}

fn json_in(world: &World, dir: &Path, arguments: &[&str]) -> Value {
    run(world.command().current_dir(dir).args(arguments).arg("--json"), "").json()
}

#[test]
#[cfg_attr(windows, ignore = "needs git")]
fn install_config_status_and_uninstall_agree_from_every_folder() {
    let world = World::new("", "");
    let folders = repository(&world);
    let file = folders[0].join(".claude/settings.local.json");
    write(folders[0].join(".ctxswitch.toml"), "[limit]\nat = '77k'");
    for installed_from in &folders {
        assert_eq!(json_in(&world, installed_from, &["install"])["settings"], file.to_str().unwrap());
        for dir in &folders {
            let found = json_in(&world, dir, &["status"])["installations"].take();
            assert_eq!((str_of(&found[0], "settings"), str_of(&found[0], "limit")), (file.to_str().unwrap(), "77k"));
            assert_eq!(json_in(&world, dir, &["doctor"])["ok"], true);
        }
        assert_eq!(json_in(&world, &folders[3], &["uninstall"])["changed"], true);
        assert!(!file.exists());
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs git")]
fn a_folder_that_only_claims_to_be_a_worktree_gets_nothing_of_the_repositorys() {
    let world = World::new("", "");
    let [project, _, tree, _] = repository(&world);
    json_in(&world, &project, &["install"]);
    write(world.root.join("other/.git"), read(tree.join(".git")));
    assert_eq!(json_in(&world, &world.root.join("other"), &["status"])["installations"], serde_json::json!([]));
}

#[test]
#[cfg_attr(windows, ignore = "needs git")]
fn worktrees_share_their_claims_and_a_tick_counts_before_it_is_merged() {
    let world = World::new("", "");
    let [project, _, tree, _] = repository(&world);
    let (mut first, mut second) = (world.working(), world.working());
    let claim = "unset CLAUDE_PROJECT_DIR; ctxswitch task claim --json";
    assert_eq!(first.sh(&format!("cd ../tree/src; {claim}")).json()["task"]["id"], "T1");
    assert_eq!(second.sh(claim).json()["task"]["id"], "T2");
    write(tree.join("TODO.md"), read(tree.join("TODO.md")).replace("[ ] T1", "[x] T1"));
    drop(first);
    assert_eq!(json_in(&world, &project, &["task", "next"])["task"]["id"], "T3");
}

#[test]
#[cfg_attr(windows, ignore = "needs git")]
fn a_task_that_another_worktree_has_finished_is_not_checked_again() {
    let world = World::new("", "[keep_going]\nenabled = true\ncheck = 'echo >> ~/checks'");
    let [_, _, tree, _] = repository(&world);
    write(world.root.join("home/checks"), "");
    let (mut first, mut second) = (world.working(), world.working());
    let in_tree = format!(
        "cd ../tree; export CLAUDE_PROJECT_DIR={}; ctxswitch",
        ctxswitch_rules::text::shell_word(tree.to_str().unwrap())
    );
    first.sh(&format!("{in_tree} task claim")).ok();
    second.sh("ctxswitch task claim").ok();
    write(tree.join("TODO.md"), read(tree.join("TODO.md")).replace("[ ] T1", "[x] T1"));
    let stop = serde_json::json!({"hook_event_name": "Stop", "session_id": first.id().unwrap()});
    first.shell(&format!("{in_tree} hook"), &stop.to_string()).unwrap();
    second.stop().unwrap();
    assert_eq!(read(world.root.join("home/checks")), "\n");
}
