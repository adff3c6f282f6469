//! The one background process of each seat: how it lives, dies and is replaced.

use ctxswitch_mock::{Screen, Session};
use ctxswitch_rules::Pid;
use ctxswitch_sys::os;
use serde_json::json;

use crate::common::*;

/// The live processes that run this hidden command for the session's seat.
fn running(command: &str, session: &Session) -> Vec<u64> {
    let pattern = format!("^[^ ]*ctxswitch {command} {}-", session.pid());
    let found = run(std::process::Command::new("pgrep").args(["-f", &pattern]), "");
    found.out.lines().map(|pid| pid.parse().unwrap()).collect()
}

fn only(command: &str, session: &Session, other_than: u64) -> u64 {
    wait_for(command, || Some(running(command, session)).filter(|all| all.len() == 1 && all[0] != other_than))[0]
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn one_supervisor_runs_every_reset_of_a_seat_and_ends_with_it() {
    let world = World::new("", "");
    let mut session = world.working();
    let processes = [only("supervise", &session, 0), only("watchdog", &session, 0)];
    for index in 0..2 {
        session.again();
        assert_eq!(world.resumed(index)["helper_pid"], processes[0]);
    }
    assert_eq!([only("supervise", &session, 0), only("watchdog", &session, 0)], processes);
    drop(session);
    wait_for("both to end", || processes.iter().all(|pid| os::process(Pid(*pid as u32)).is_none()).then_some(()));
    assert_eq!(std::fs::read_dir(world.rig.state().join("run")).unwrap().count(), 0);
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn the_supervisor_and_its_watchdog_start_each_other_again_with_no_hook() {
    let world = World::new("", "");
    let mut session = world.working();
    for victim in ["supervise", "watchdog", "supervise"] {
        let (pid, _) = (only(victim, &session, 0), only("watchdog", &session, 0));
        session.sh(&format!("kill -9 {pid}")).ok();
        only(victim, &session, pid);
    }
    let both = [only("watchdog", &session, 0), only("supervise", &session, 0)];
    session.sh(&format!("kill -STOP {0} {1}; kill -9 {0} {1}", both[0], both[1])).ok();
    session.again();
    world.resumed(0);
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn killed_together_in_mid_reset_they_come_back_at_any_hook_and_any_look() {
    for trigger in ["hook", "status", "report", "history", "doctor"] {
        let world = World::new("draft = 'wait'", "");
        let mut session = world.scheduled();
        world.await_request(0, |request| request["reason_code"] == "draft");
        let both = [only("watchdog", &session, 0), only("supervise", &session, 0)];
        session.sh(&format!("kill -STOP {0} {1}; kill -9 {0} {1}", both[0], both[1])).ok();
        wait_for("both to end", || both.iter().all(|pid| os::process(Pid(*pid as u32)).is_none()).then_some(()));
        session.show(Screen::Prompt, "").unwrap();
        match trigger {
            "hook" => drop(session.fire("Notification", json!({})).unwrap()),
            command => drop(world.cli(&[command])),
        }
        session.await_line(CARRY_ON);
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn one_whose_post_is_torn_is_displaced_and_ends() {
    let world = World::new("", "");
    let mut session = world.working();
    let first = only("supervise", &session, 0);
    only("watchdog", &session, 0);
    let post = world.rig.state().join(format!("run/{}.supervisor", os::seat_of(session.pid()).unwrap()));
    write(post, "");
    session.again();
    assert_ne!(world.resumed(0)["helper_pid"], first);
    drop(session);
    wait_for("the first to end", || os::process(Pid(first as u32)).is_none().then_some(()));
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn a_hook_of_another_binary_brings_a_supervisor_of_its_own() {
    let world = World::new("", "");
    let mut session = world.working();
    let first = only("supervise", &session, 0);
    let stop = json!({"hook_event_name": "Stop", "session_id": session.id().unwrap()});
    assert!(
        session
            .shell(&format!("cp '{BINARY}' ctxswitch; ./ctxswitch hook"), &stop.to_string())
            .unwrap()
            .status
            .success()
    );
    world.await_session(|session| session["supervisor_pid"].as_u64().is_some_and(|pid| pid != first));
    wait_for("the first to end", || os::process(Pid(first as u32)).is_none().then_some(()));
}

#[test]
fn it_ends_with_its_session_though_the_record_went_in_mid_request() {
    let world = World::new("draft = 'wait'", "");
    let session = world.scheduled();
    let request = world.await_request(0, |request| request["reason_code"] == "draft");
    let supervisor = Pid(request["helper_pid"].as_u64().unwrap() as u32);
    std::fs::remove_file(world.seat_file()).unwrap();
    drop(session);
    wait_for("it to end", || os::process(supervisor).is_none().then_some(()));
}

#[test]
fn its_states_go_to_a_bounded_log_that_doctor_names_and_no_words_do() {
    let world = World::new("", "");
    let log = world.rig.state().join("logs/background.log");
    write(&log, "earlier\n".repeat(150_000));
    let _session = world.scheduled();
    world.resumed(0);
    let text = wait_for("the log", || fs_err::read_to_string(&log).ok().filter(|text| text.contains("resetting")));
    assert!(!text.contains("earlier") && !text.contains(PROMPT) && log.with_extension("log.old").exists(), "{text}");
    assert_has(world.cli(&["doctor", "--json"]).out, "background.log");
}

#[test]
fn a_headless_run_has_no_supervisor() {
    let world = World::new("", "");
    let mut command = world.command();
    command.arg("hook").env("CLAUDE_PID", std::process::id().to_string()).env("CLAUDE_CODE_ENTRYPOINT", "sdk-cli");
    run(&mut command, &json!({"hook_event_name": "SessionStart", "session_id": "s"}).to_string()).ok();
    assert!(world.rig.state().join("seats").exists() && !world.rig.state().join("run").exists());
}
