//! A process that ends in mid-work is reported, and started again by hand or by itself.

use serde_json::{Value, json};

use crate::chain::gated;
use crate::harness::agent::{Conversation, Move, bash};
use crate::harness::{GIT_PROJECT, Gate, Live, Setup, TASK, UNTIL_GO, kill_all, pid_of, signal, wait_for};

const REVIVE: &str = "[revive]\nenabled = true";
const RESUMED: &str = "This session was cut short";

/// Only the first session grows. The replies that a resume adds would bring the second to the limit too.
fn with_one_reset(config: &str) -> Setup {
    let tokens = |heard: &Conversation| if heard.has_bootstrap() { 20_000 } else { heard.tokens() };
    Setup { tokens, ..Setup::new("auto", config) }
}

fn interrupted(live: &Live) -> Vec<Value> {
    live.sandbox.ctxswitch(&["status"])["interrupted"].as_array().unwrap().clone()
}

fn resume(live: &Live, arguments: &[&str]) -> Value {
    let mut chain = live.sandbox.ctxswitch(&[&["resume"], arguments].concat())["chains"][0].take();
    eprintln!("{chain}");
    chain["action"].take()
}

fn await_the_end(live: &Live) {
    assert!(live.told("this is reset 1;").told.contains(TASK));
    live.await_session("the end", |session| session["run_state"] == "idle" && session["resets"] == 1);
    assert!(interrupted(live).is_empty() && live.registry().len() == 1, "{:?}", live.registry());
}

#[test]
fn a_crash_is_shown_with_its_command_and_resume_starts_it_once() {
    let gate = Gate::default();
    let live = with_one_reset("").start(gated(&gate, |heard| heard.replies == 2));
    live.submit(TASK);
    let entry = live.registry().remove(0);
    gate.hold(|| signal("-KILL", pid_of(&entry)));
    let cut = wait_for("the crash", || interrupted(&live).pop());
    assert_eq!((&cut["session_id"], &cut["cause"]), (&entry["sessionId"], &json!("crash")));
    live.await_notice(cut["command"].as_str().unwrap());

    assert_eq!((resume(&live, &["--all", "--dry-run"]), live.registry().len()), (json!("started"), 0));
    let both = std::thread::scope(|scope| {
        [(); 2].map(|()| scope.spawn(|| resume(&live, &["--all"]))).map(|run| run.join().unwrap())
    });
    assert_eq!(both.iter().filter(|action| **action == "started").count(), 1, "{both:?}");
    assert!(live.told(RESUMED).told.contains(TASK));
    await_the_end(&live);
}

#[test]
fn with_revive_a_crash_at_each_point_of_a_reset_ends_in_one_finished_chain() {
    let points: [fn(&Conversation) -> bool; 3] =
        [|heard| heard.inbox().is_some(), Conversation::has_just_checkpointed, |heard| heard.has_bootstrap()];
    for when in points {
        let gate = Gate::default();
        let (before, flags) = ("export NIGHT_SHIFT=yes", "--append-system-prompt 'Mind the gap.'");
        let live = Setup { before, flags, ..with_one_reset(REVIVE) }.ending_with_stop().start(gated(&gate, when));
        live.submit(TASK);
        gate.hold(|| signal("-KILL", pid_of(&live.registry()[0])));
        assert!(live.told(RESUMED).system.contains("Mind the gap."));
        await_the_end(&live);
        let started = ctxswitch_sys::os::started_with(pid_of(&live.registry()[0])).unwrap();
        assert_eq!(started.environment[std::ffi::OsStr::new("NIGHT_SHIFT")], "yes");
        live.await_notice("It has been started again");
    }
}

#[test]
fn a_power_cut_between_the_clear_and_the_bootstrap_is_resumed_with_the_handoff() {
    let command = format!("touch cleared; {UNTIL_GO}");
    let hooks = json!({"SessionStart": [{"matcher": "clear", "hooks": [{"type": "command", "command": command}]}]});
    let setup = Setup { before: GIT_PROJECT, settings: json!({"hooks": hooks}), ..with_one_reset("") };
    let live = setup.start(|heard| heard.work(1));
    live.submit(TASK);
    live.await_file("cleared");
    live.await_session("the new session", |session| session["resets"] == 1);
    kill_all(&live.sandbox.root.join("home"));
    assert_eq!(resume(&live, &[]), "started");
    await_the_end(&live);
}

#[test]
fn a_handoff_is_read_again_only_if_the_crash_kept_it_out_of_the_transcript() {
    const HANDOFF: &str = "this is reset 1;";
    for is_lost in [true, false] {
        let gate = Gate::default();
        let setup = Setup { config: "backend = \"tmux\"".into(), ..with_one_reset("") };
        let live = setup.start(gated(&gate, |heard| heard.news.contains(HANDOFF)));
        live.submit(TASK);
        gate.hold(|| {
            let entry = live.registry().remove(0);
            let (path, rows) = wait_for("the handoff to be saved", || {
                let path = live.transcript()?;
                let rows = std::fs::read_to_string(&path).ok()?;
                (rows.contains(HANDOFF) && rows.ends_with('\n')).then_some((path, rows))
            });
            signal("-KILL", pid_of(&entry));
            wait_for("the crash", || interrupted(&live).pop());
            let kept = rows.split_inclusive('\n').take_while(|row| !(is_lost && row.contains(HANDOFF)));
            std::fs::write(path, String::from_iter(kept)).unwrap();
        });
        assert_eq!(resume(&live, &[]), "started");
        let told = live.told(RESUMED).told;
        assert_eq!((told.contains(TASK), told.contains("You have not read your handoff")), (!is_lost, is_lost));
        await_the_end(&live);
    }
}

/// Kills the session, and leaves its transcript as it is in its first moments: with the mode, and without the prompt.
fn crash_before_the_conversation_is_saved(live: &Live) {
    let entry = live.registry().remove(0);
    let path = wait_for("the transcript", || live.transcript());
    signal("-KILL", pid_of(&entry));
    wait_for("the crash", || interrupted(live).pop());
    let row = json!({"type": "mode", "mode": "normal", "sessionId": entry["sessionId"]});
    std::fs::write(path, format!("{row}\n")).unwrap();
}

#[test]
fn a_first_session_of_which_nothing_was_saved_is_reported_as_such() {
    let gate = Gate::default();
    let live = Setup::new("auto", "").start(gated(&gate, |heard| heard.replies == 1));
    live.submit(TASK);
    gate.hold(|| crash_before_the_conversation_is_saved(&live));
    let chain = live.sandbox.ctxswitch(&["resume"])["chains"][0].take();
    assert!(chain["detail"].as_str().unwrap().contains("has saved nothing of session"), "{chain}");
    assert_eq!((interrupted(&live).len(), live.registry().len()), (1, 0));
}

#[test]
fn a_later_session_of_which_nothing_was_saved_is_replaced_even_if_the_user_had_spoken_to_it() {
    const WORDS: &str = "One more thing.";
    let gate = Gate::default();
    let live = with_one_reset("").start(gated(&gate, |heard| heard.news.contains(WORDS)));
    live.submit(TASK);
    await_the_end(&live);
    live.submit(WORDS);
    gate.hold(|| crash_before_the_conversation_is_saved(&live));
    assert_eq!(resume(&live, &[]), "started");
    assert!(live.told(RESUMED).told.contains("handoff.md"));
}

#[test]
fn a_crash_loop_is_bounded() {
    let settings = json!({"permissions": {"allow": ["Bash"]}});
    let setup = Setup { settings, tokens: |_| 20_000, ..Setup::new("auto", REVIVE) };
    // Until the prompt has reached the transcript, there is nothing to resume.
    let saved = r#"until grep -rqs '"role":"user"' ~/.claude/projects; do sleep 0.05; done"#;
    let live = setup.start(move |_| bash(&format!("{saved}; echo >> crashes; kill -9 $CLAUDE_PID")));
    live.submit(TASK);
    live.await_notice("It is not started again");
    assert_eq!(std::fs::read_to_string(live.sandbox.project().join("crashes")).unwrap().len(), 6);
    assert_eq!(interrupted(&live).len(), 1);
}

#[test]
fn the_users_own_exit_is_no_crash() {
    let gate = Gate::default();
    let live = Setup::new("auto", REVIVE).start(gated(&gate, |heard| heard.replies == 1));
    live.submit(TASK);
    let supervisor = live.supervisor();
    gate.hold(|| {
        live.submit("/exit");
        live.see("claude has exited");
    });
    wait_for("the supervisor's end", || ctxswitch_sys::os::seat_of(supervisor).is_none().then_some(()));
    assert!(interrupted(&live).is_empty() && live.registry().is_empty() && !live.notices().contains("mid-work"));
}

#[test]
fn resuming_a_session_that_a_reset_has_superseded_names_the_latest() {
    let live = Setup::new("auto", "")
        .start(|heard| if heard.resets() == 2 { Move::Say("Fine.".into()) } else { heard.work(2) });
    live.submit(TASK);
    let (first, latest) = (live.resumed(0)["session_id"].take(), live.resumed(1)["new_session_id"].take());
    live.await_rest();
    live.submit(&format!("/resume {}", first.as_str().unwrap()));
    live.see(&format!("claude --resume {}", latest.as_str().unwrap()));
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "must run alone: the sessions of other tests would see its mount come and go"]
fn a_mount_that_has_gone_since_the_start_is_not_taken_for_a_sandbox() {
    use std::process::Command;

    let install = |sandbox: &crate::harness::Sandbox| {
        sandbox.write("stick/file", "");
        let mounted = Command::new("mount").args(["-t", "tmpfs", "tmpfs"]).arg(sandbox.root.join("stick")).status();
        assert!(mounted.unwrap().success());
        sandbox.ctxswitch(&["install", "60k"]);
    };
    let gate = Gate::default();
    let live = Setup { install, ..with_one_reset(REVIVE) }.start(gated(&gate, |heard| heard.replies == 2));
    live.submit(TASK);
    gate.hold(|| {
        assert!(Command::new("umount").arg(live.sandbox.root.join("stick")).status().unwrap().success());
        signal("-KILL", pid_of(&live.registry()[0]));
    });
    assert!(live.told(RESUMED).told.contains(TASK));
}

#[test]
fn a_session_comes_back_from_its_own_path_with_its_lost_settings_and_without_its_old_command() {
    let before = r#"ln -s "$(readlink -f "$(command -v claude)")" ../own-claude; PATH=/usr/bin:/bin
        echo '{"permissions": {"allow": ["Bash"], "deny": ["WebFetch"]}}' > ../tmp/given.json"#;
    let (program, flags) = ("../own-claude --permission-mode manual", "--settings ../tmp/given.json");
    for config in [REVIVE, ""] {
        let live = Setup { before, program, flags, ..with_one_reset(config) }.start(|heard| match heard.replies {
            0 => bash(&format!("echo $$ > pid; mv pid shell; {UNTIL_GO}")),
            _ => Move::Say("All done.".into()),
        });
        live.submit(TASK);
        live.await_file("shell");
        let shell = std::fs::read_to_string(live.sandbox.project().join("shell")).unwrap().trim().parse().unwrap();
        wait_for("the call to be saved", || {
            std::fs::read_to_string(live.transcript()?).ok()?.contains(r#""type":"assistant""#).then_some(())
        });
        std::fs::remove_file(live.sandbox.root.join("tmp/given.json")).unwrap();
        signal("-KILL", pid_of(&live.registry()[0]));
        if config.is_empty() {
            wait_for("the crash", || interrupted(&live).pop());
            assert_eq!(resume(&live, &[]), "started");
        }
        let heard = live.told(RESUMED);
        assert!(!heard.tools.contains(&"WebFetch".into()) && heard.told.contains("ScheduleWakeup"), "{}", heard.told);
        assert_eq!(ctxswitch_sys::os::seat_of(ctxswitch_rules::Pid(shell)), None);
        let started = ctxswitch_sys::os::started_with(pid_of(&live.registry()[0])).unwrap();
        assert!(started.program.ends_with("own-claude"), "{:?}", started.program);
    }
}
