//! A process that goes on after a crash gets all that the dead one had, however it starts.

use ctxswitch_rules::texts::RESUME_LINE;
use serde_json::{Value, json};

use crate::common::*;

/// A world whose only session has died with T2 claimed and its handoff unread, and that session's request.
fn crashed() -> (World, Value) {
    let world = World::new("reads_handoff = false", "[new_session]\ntimeout = 3");
    write(world.rig.project().join("TODO.md"), "- [ ] T1 one\n- [ ] T2 two\n");
    let mut session = world.working();
    session.sh("ctxswitch task claim T2").ok();
    session.work_at(300_000);
    session.finish(json!({}));
    let request = world.await_request(0, |request| request["stage"] == "submitted");
    drop(session);
    wait_for("the crash", || world.status()["interrupted"].get(0).cloned());
    (world, request)
}

fn assert_is_taken_up(world: &World, request: &Value, events: &[&str]) {
    let (mut again, id) = (world.rig.start().unwrap(), &request["new_session_id"]);
    let recorded = || {
        let log = read(world.log_file(&request["session_id"]));
        let seen = log.lines().rfind(|line| line.contains("process_seen")).unwrap();
        serde_json::from_str::<Value>(seen).unwrap()["event"]["process_seen"]["seat"]["pid"].take()
    };
    for event in events {
        again.fire(event, json!({"session_id": id, "source": "resume", "prompt": RESUME_LINE})).unwrap();
        if *event == "Notification" {
            // It has woken the supervisor, which must leave the chain to the dead process.
            for _ in 0..10 {
                world.status();
                assert_ne!(recorded(), json!(again.pid()));
            }
        } else {
            wait_for("the chain to name the new process", || (recorded() == json!(again.pid())).then_some(()));
        }
    }
    assert_eq!(
        again.sh("ctxswitch task status --json").ok().json()["tasks"][1]["claimed_by"]["pid"],
        json!(again.pid())
    );
    assert_has(context(&again.fire("Stop", json!({"session_id": id})).unwrap()), "handoff.md");
}

#[test]
fn the_first_prompt_may_come_before_or_after_the_start() {
    for events in [["SessionStart", "UserPromptSubmit"], ["UserPromptSubmit", "SessionStart"]] {
        let (world, request) = crashed();
        assert_is_taken_up(&world, &request, &events);
    }
}

#[test]
fn the_supervisor_may_look_before_either() {
    let (world, request) = crashed();
    assert_is_taken_up(&world, &request, &["Notification", "UserPromptSubmit"]);
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn a_start_that_outlasts_the_wait_is_not_repeated_and_loses_nothing() {
    let (world, request) = crashed();
    script(world.root.join("bin/claude"), "touch started; while [ -e started ]; do sleep 0.1; done");
    let resume = || world.cli(&["resume", "--all", "--json"]).json()["chains"][0].take();
    assert_has(resume(), "may be waiting at a dialog");
    assert_has(resume(), "it is open in process");
    assert_is_taken_up(&world, &request, &["SessionStart", "UserPromptSubmit"]);
}

#[test]
#[cfg(target_os = "linux")]
fn the_manuals_unit_finds_a_path_that_is_set_for_logins_or_for_interactive_shells() {
    let line = example("guides/overnight", "ini", 0)
        .lines()
        .find_map(|line| line.strip_prefix("ExecStart="))
        .unwrap()
        .to_owned();
    for (file, guard) in [(".bashrc", "case $- in *i*) ;; *) return;; esac"), (".bash_profile", "")] {
        let home = tempfile::tempdir().unwrap();
        write(home.path().join(file), format!("{guard}\nexport PATH=$HOME/own:$PATH\n"));
        script(home.path().join("own/ctxswitch"), "echo \"ran $*\"");
        // In a session of its own, as under systemd, or the shell would take this terminal.
        let mut shell = std::process::Command::new("setsid");
        shell.env_clear().env("HOME", home.path()).env("PATH", "/usr/bin:/bin").args(["-w", "sh", "-c", &line]);
        assert_has(run(&mut shell, "").out, "ran resume --all");
    }
}
