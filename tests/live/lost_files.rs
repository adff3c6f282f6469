//! Files that fail in the middle of a reset. The work goes on, and the fault is reported as ours.

use crate::chain::gated;
use crate::harness::agent::Conversation;
use crate::harness::{Gate, Live, Setup, TASK, wait_for};
use crate::hazards::after_checkpoint;
use crate::native::plain;

/// The old session is sent back to its task, and can be reset once `mend` has run.
fn assert_goes_on(live: &Live, mend: impl FnOnce()) {
    assert!(live.told("Carry on with the task in this session").told.contains(TASK));
    live.see("All done.");
    mend();
    live.await_rest();
    live.submit("/handoff");
    assert!(live.handoff(&live.first_resumed()).contains(TASK));
}

/// A session whose record is new may be asked again by itself, so nothing is typed here.
fn assert_can_be_reset(live: &Live) {
    let request = wait_for("a reset", || {
        let (requests, session) = (live.requests(), live.session());
        let is_idle = session["run_state"] == "idle" && session["reset_state"] != "resetting";
        if is_idle && requests.iter().all(|request| request["outcome"].is_string() && request["outcome"] != "resumed") {
            live.sandbox.ctxswitch(&["now"]);
        }
        requests.into_iter().find(|request| request["outcome"] == "resumed")
    });
    assert!(live.handoff(&request).contains(TASK));
}

#[test]
fn the_work_goes_on_when_the_state_folder_is_away_at_the_stop() {
    for backend in ["native", "tmux"] {
        let away = |live: &Live| live.sandbox.root.join("away");
        let live = after_checkpoint(Setup::new(backend, ""), |live| {
            std::fs::rename(live.sandbox.state(), away(live)).unwrap();
            // With a file in its place, no new folder can be made.
            std::fs::write(live.sandbox.state(), "").unwrap();
        });
        live.see("Not a directory");
        std::fs::remove_file(live.sandbox.state()).unwrap();
        std::fs::rename(away(&live), live.sandbox.state()).unwrap();
        assert_goes_on(&live, || ());
    }
}

#[test]
fn the_work_goes_on_when_the_state_folder_is_deleted_while_the_request_waits() {
    for backend in ["native", "tmux"] {
        let live = after_checkpoint(Setup::new(backend, ""), |live| live.draft("x"));
        live.await_reason(0, "draft");
        wait_for("it to go", || std::fs::remove_dir_all(live.sandbox.state()).ok());
        live.terminal.type_text("\x7f");
        assert!(live.told("Carry on with the task in this session").told.contains(TASK));
        assert_can_be_reset(&live);
    }
}

#[test]
fn the_work_goes_on_when_the_state_folder_is_deleted_before_the_stop() {
    for backend in ["native", "tmux"] {
        let live = after_checkpoint(Setup::new(backend, ""), |live| {
            wait_for("it to go", || std::fs::remove_dir_all(live.sandbox.state()).ok());
        });
        // It is sent back to work, or asked again at once.
        live.see("All done.");
        assert_can_be_reset(&live);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_work_goes_on_when_the_disk_is_full_at_the_stop() {
    use std::process::Command;

    let install = |sandbox: &crate::harness::Sandbox| {
        std::fs::create_dir_all(sandbox.state()).unwrap();
        let mount = ["-t", "tmpfs", "-o", "size=1m,mode=700", "tmpfs"];
        assert!(Command::new("mount").args(mount).arg(sandbox.state()).status().unwrap().success());
        sandbox.ctxswitch(&["install", "60k"]);
    };
    let filler = |live: &Live| live.sandbox.state().join("filler");
    let live = after_checkpoint(Setup { install, ..plain("") }, |live| {
        std::fs::write(filler(live), vec![0; 2 << 20]).unwrap_err();
    });
    live.see("No space left");
    assert_goes_on(&live, || std::fs::remove_file(filler(&live)).unwrap());
    Command::new("umount").arg("-l").arg(live.sandbox.state()).status().unwrap();
}

#[test]
fn an_ack_that_cannot_be_written_is_not_blamed_on_the_handoff() {
    let gate = Gate::default();
    let live = plain("").start(gated(&gate, |heard: &Conversation| heard.has_bootstrap() && heard.replies == 0));
    live.submit(TASK);
    gate.hold(|| {
        let log = live.log_file();
        wait_for("a folder in its place", || std::fs::remove_file(&log).and(std::fs::create_dir(&log)).ok());
    });
    live.see("All done.");
    assert!(!live.told("this is reset 1;").told.contains("Do not act on it"));
}

#[test]
fn a_transcript_that_cannot_be_read_refuses_the_clear_and_the_work_goes_on() {
    let live = after_checkpoint(plain(""), |live| live.draft("x"));
    live.await_reason(0, "draft");
    let transcript = live.transcript().unwrap();
    // Claude Code makes the file again if it writes a row between these two steps.
    wait_for("a folder in its place", || std::fs::remove_file(&transcript).and(std::fs::create_dir(&transcript)).ok());
    live.terminal.type_text("\x7f");
    let request = live.expect(0, "not_cleared", "no_telemetry");
    assert!(request["reason"].to_string().contains("transcript"), "{request:#}");
    assert!(live.told("Carry on with the task in this session").told.contains(TASK));
}
