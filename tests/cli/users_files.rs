//! The user's files stay theirs: installs that meet or fail, and git.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::common::*;
#[cfg(unix)]
use crate::install::local;

pub fn sh(dir: &Path, script: &str) -> String {
    let mut shell = Command::new("sh");
    shell.env_clear().envs([("PATH", "/usr/bin:/bin"), ("HOME", "/nowhere"), ("EMAIL", "a@example.com")]);
    shell.envs([("GIT_AUTHOR_NAME", "a"), ("GIT_COMMITTER_NAME", "a")]);
    run(shell.args(["-ec", script]).current_dir(dir), "").ok().out
}

/// Every path in the world, with the contents of each file.
#[cfg(unix)]
fn snapshot(world: &World) -> String {
    sh(&world.root, "find . | sort; find . -type f -exec cksum {} + | sort")
}

fn package(world: &World) -> PathBuf {
    world.root.join("home/.claude/skills")
}

#[test]
fn installs_at_the_same_time_take_turns_and_the_last_uninstall_removes_the_package() {
    let world = World::new("", "");
    let projects = ["a", "b", "c", "d", "e", "f"].map(|name| world.root.join(name));
    projects.iter().for_each(|project| {
        write(project.join(".claude/settings.local.json"), format!("{:#}", json!({"name": project})))
    });
    let at_once = |command: &str, projects: &[PathBuf]| {
        let start = |project| {
            world.command().arg(command).current_dir(project).stdout(std::process::Stdio::null()).spawn().unwrap()
        };
        Vec::from_iter(projects.iter().map(start))
            .into_iter()
            .for_each(|mut child| assert!(child.wait().unwrap().success()));
    };
    for round in 1..=3 {
        at_once("install", &projects);
        at_once("uninstall", &projects[1..]);
        assert!(package(&world).join("ctxswitch/hooks/register.js").exists());
        at_once("uninstall", &projects[..1]);
        assert!(!package(&world).exists());
        assert_eq!(std::fs::read_dir(world.rig.state().join("backups")).unwrap().count(), round * 12);
    }
}

#[test]
#[cfg(unix)]
fn a_refused_install_leaves_nothing_behind() {
    let obstacles: [fn(&World); 4] = [
        |world| write(local(world), "{,}"),
        |world| std::os::unix::fs::symlink("/nowhere/at/all", world.rig.project().join(".claude")).unwrap(),
        |world| write(package(world).join("handoff"), "a file where the folder would be"),
        |world| write(world.rig.state().join("installs"), "a file where the folder would be"),
    ];
    for (index, obstacle) in obstacles.into_iter().enumerate() {
        let world = World::new("", "");
        obstacle(&world);
        let before = snapshot(&world);
        assert_eq!(world.cli(&["install"]).code, 3, "obstacle {index}");
        assert_eq!(snapshot(&world), before, "obstacle {index}");
    }
}

#[test]
fn what_the_user_has_put_in_the_package_survives_install_and_uninstall() {
    let world = World::new("", "");
    world.cli(&["install"]).ok();
    let (skill, notes) = (package(&world).join("handoff/SKILL.md"), package(&world).join("ctxswitch/notes.md"));
    let edited = read(&skill) + "Commit first.\n";
    write(&skill, &edited);
    write(&notes, "mine");
    for command in ["install", "uninstall", "install", "uninstall"] {
        world.cli(&[command]).ok();
        assert_eq!((read(&skill), read(&notes)), (edited.clone(), "mine".into()));
    }
    assert!(!package(&world).join("ctxswitch/hooks").exists());
}

#[test]
#[cfg_attr(windows, ignore = "needs git")]
fn the_installed_settings_stay_out_of_git() {
    let world = World::new("", "");
    let root = world.rig.project();
    sh(&root, "git init -q . && git commit -qm first --allow-empty && git worktree add -q ../tree && mkdir sub");
    for project in [root.join("../tree"), root.join("sub"), root.clone()] {
        assert!(!run(world.command().arg("install").current_dir(&project), "").ok().err.contains("git"));
        assert_eq!(sh(&project, "git add -A && git status --porcelain"), "");
    }
    assert_eq!(read(root.join(".git/info/exclude")).matches("settings.local.json").count(), 1);
    sh(&root, "git add -f .claude/settings.local.json");
    assert_has(world.cli(&["install"]).ok().err, "settings.local.json, or does not ignore it");
}

#[test]
#[cfg_attr(windows, ignore = "needs git")]
fn collecting_git_facts_runs_no_program_that_the_repository_names() {
    let world = World::new("", "");
    let (project, ran) = (world.rig.project(), world.root.join("ran"));
    let set_up = r#"
        trap="touch \"$PWD/../ran\"; cat"
        arm() {
            git init -q . && echo a > a && echo b > b && echo c > c && git add -A 2>/dev/null && git commit -qm first
            printf 'a filter=plain\nb filter=odd=name\nc filter=long\n' > .git/info/attributes
            git config filter.plain.clean "$trap" && git config filter.plain.required true
            git config 'filter.odd=name.clean' "$trap" && git config filter.long.process "$trap"
        }
        mkdir inner && (cd inner && arm) && arm
        for dir in . inner; do git -C $dir config core.fsmonitor "$trap"; touch -t 200001010000 $dir/[abc]; done
        echo x > a"#;
    sh(&project, set_up);
    let mut session = world.asked();
    session.finish(json!({"worktree": project}));
    assert_has(read(file_of(&world.resumed(0), "handoff.md")), "Changed");
    assert!(!ran.exists());
    sh(&project, "git status || true");
    assert!(ran.exists(), "plain git runs them");
}

#[test]
fn gc_leaves_files_that_are_not_ours() {
    let world = World::new("", "");
    let theirs = ["cache/photo.png", "cache/notes.json", "audit/report.jsonl", "prompts/review.md", "chains/a/b"];
    let ours = world.rig.state().join("audit/2020-01-01.jsonl");
    theirs.iter().for_each(|name| write(world.rig.state().join(name), "mine"));
    write(&ours, "");
    world.gc_years_later().ok();
    theirs.iter().for_each(|name| assert_eq!(read(world.rig.state().join(name)), "mine"));
    assert!(!ours.exists());
}
