//! A state folder on a disk that really is full, or read-only. These need a mount namespace, not Claude Code.

use std::process::Command;

use ctxswitch_mock::{Rig, Screen, Sent};
use serde_json::json;

use crate::harness::{agent, binary, wait_for};

fn mount(arguments: &[&str], rig: &Rig) {
    assert!(Command::new("mount").args(arguments).arg(rig.state()).status().unwrap().success());
}

#[test]
fn on_a_disk_that_is_full_from_the_start_supervisors_do_not_pile_up() {
    let root = tempfile::tempdir().unwrap();
    let rig = Rig::new(&binary(), root.path(), "", "").unwrap();
    std::fs::create_dir(rig.state()).unwrap();
    mount(&["-t", "tmpfs", "-o", "size=1m", "tmpfs"], &rig);
    std::fs::write(rig.state().join("filler"), vec![0; 2 << 20]).unwrap_err();
    let mut session = rig.start().unwrap();
    for _ in 0..30 {
        session.prompt("work").and_then(|_| session.stop()).unwrap();
    }
    let pattern = format!("ctxswitch supervise {}-", session.pid());
    let running = || {
        Command::new("pgrep").args(["-f", &pattern]).output().unwrap().stdout.split(|byte| *byte == b'\n').count() - 1
    };
    wait_for("one supervisor at most", || (running() <= 1).then_some(()));
    std::fs::remove_file(rig.state().join("filler")).unwrap();
    session.prompt("/handoff").unwrap();
    session.checkpoint(&agent::checkpoint().to_string()).and_then(|_| session.stop()).unwrap();
    assert_eq!(rig.finished_request().unwrap()["outcome"], "resumed");
    Command::new("umount").arg("-l").arg(rig.state()).status().unwrap();
}

#[test]
fn a_full_or_read_only_disk_gives_a_clear_error_and_no_clear() {
    let fill: fn(&Rig) = |rig| {
        // The log's last page would still have room.
        let chain = std::fs::read_dir(rig.state().join("chains")).unwrap().next().unwrap().unwrap().path();
        let (_lock, log) = (ctxswitch_sys::file::lock_dir(&chain).unwrap(), chain.join("log.jsonl"));
        let text = std::fs::read_to_string(&log).unwrap();
        std::fs::write(
            log,
            format!("{}{}\n", text.trim_end(), " ".repeat(text.len().next_multiple_of(4096) - text.len())),
        )
        .unwrap();
        drop(std::fs::write(rig.state().join("filler"), vec![0; 2 << 20]))
    };
    // The supervisor has a file open for writing, so a remount would be refused. A read-only view goes on top instead.
    let freeze: fn(&Rig) = |rig| mount(&["-o", "bind,ro", rig.state().to_str().unwrap()], rig);
    for (spoil, error, while_waiting) in
        [(fill, "No space", false), (freeze, "Read-only", false), (fill, "No space", true)]
    {
        let root = tempfile::tempdir().unwrap();
        let rig = Rig::new(&binary(), root.path(), "", "").unwrap();
        std::fs::create_dir(rig.state()).unwrap();
        mount(&["-t", "tmpfs", "-o", "size=1m", "tmpfs"], &rig);
        let mut session = rig.start().unwrap();
        session.prompt("work").unwrap();
        for tokens in [1000, 300_000] {
            session.reply(tokens).unwrap();
            session.tool("Bash", json!({}), json!({})).unwrap();
        }
        session.checkpoint(&agent::checkpoint().to_string()).unwrap();
        if while_waiting {
            session.show(Screen::Prompt, "draft").unwrap();
            session.stop().unwrap();
            let status =
                || String::from_utf8(rig.command().args(["status", "--json"]).output().unwrap().stdout).unwrap();
            wait_for("the helper to wait", || status().contains("holds a draft").then_some(()));
            spoil(&rig);
            session.show(Screen::Prompt, "").unwrap();
            let told = |sent: &Sent| matches!(sent, Sent::Notice(text) if text.contains(error));
            wait_for("the notice", || session.sent().unwrap().iter().any(told).then_some(()));
        } else {
            spoil(&rig);
            let reply = session.stop().unwrap();
            assert!(reply["systemMessage"].as_str().unwrap().contains(error) && reply["continue"].is_null(), "{reply}");
        }
        assert!(!session.sent().unwrap().contains(&Sent::Paste("/clear".into())));
        while Command::new("umount").arg("-l").arg(rig.state()).output().unwrap().status.success() {}
    }
}
