//! The baseline commit's binary starts a chain of resets, and today's replaces it in mid-task.

use std::path::{Path, PathBuf};
use std::process::Command;

use ctxswitch_sys::env;
use serde_json::Value;

use crate::harness::agent::Conversation;
use crate::harness::{Gate, Live, Sandbox, Setup, TASK, binary, wait_for};

const RESETS: usize = 4;

/// When the binary is replaced.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Moment {
    /// The first reset is over, and the agent is at work.
    BetweenResets,
    /// The old binary has begun the second reset, and waits for a draft to go.
    BeforeTheClear,
    /// The old binary has cleared the first session, and waits for the new one to read its handoff.
    AfterTheClear,
}

impl Moment {
    /// Whether the model's reply to `heard` is the one to hold back.
    fn has_come(self, heard: &Conversation) -> bool {
        match self {
            Self::BetweenResets => heard.resets() == 1,
            Self::BeforeTheClear => heard.resets() == 1 && heard.has_just_checkpointed(),
            Self::AfterTheClear => heard.news.contains("] Read all of "),
        }
    }
}

fn baseline() -> PathBuf {
    env::path("CTXSWITCH_LIVE_BASELINE").expect("start the live tests with tests/live/run")
}

fn installed(sandbox: &Sandbox) -> PathBuf {
    sandbox.root.join("bin/ctxswitch")
}

/// Puts `binary` in place as a package manager does, so that running processes keep the old file.
fn put_in_place(sandbox: &Sandbox, binary: &Path) {
    let staged = installed(sandbox).with_extension("new");
    std::fs::create_dir_all(sandbox.root.join("bin")).unwrap();
    // Another process copies it: a file that this one has open for writing cannot be run, and threads fork.
    assert!(Command::new("cp").arg(binary).arg(&staged).status().unwrap().success());
    std::fs::rename(staged, installed(sandbox)).unwrap();
}

/// Runs whichever binary is in place. Until the swap, today's must not touch the state folder.
fn ctxswitch(sandbox: &Sandbox, arguments: &[&str]) -> Value {
    let output = sandbox.command(installed(sandbox)).args(arguments).arg("--json").output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{arguments:?}: {output:?}"))
}

/// Replaces the binary once the old one reports this of the request at `index`.
fn swap_when(live: &Live, index: usize, key: &str, value: &str) {
    wait_for(&format!("the old binary to report {key} = {value}"), || {
        (ctxswitch(&live.sandbox, &["status"])["requests"][index][key] == value).then_some(())
    });
    put_in_place(&live.sandbox, &binary());
}

fn a_chain_survives(backend: &str, moment: Moment) {
    let install = |sandbox: &Sandbox| {
        put_in_place(sandbox, &baseline());
        assert_eq!(ctxswitch(sandbox, &["install", "60k"])["changed"], true);
        let settings = std::fs::read_to_string(sandbox.project().join(".claude/settings.local.json")).unwrap();
        assert!(settings.contains(installed(sandbox).to_str().unwrap()), "{settings}");
    };
    let gate = Gate::default();
    let held = gate.clone();
    let live = Setup { install, ..Setup::new(backend, "") }.start(move |heard| {
        if moment.has_come(heard) {
            held.pass();
        }
        heard.work(RESETS as u32)
    });
    live.submit(TASK);
    gate.hold(|| match moment {
        Moment::BetweenResets => swap_when(&live, 0, "outcome", "resumed"),
        Moment::BeforeTheClear => live.draft("x"),
        Moment::AfterTheClear => swap_when(&live, 0, "stage", "submitted"),
    });
    if moment == Moment::BeforeTheClear {
        swap_when(&live, 1, "reason_code", "draft");
        live.terminal.type_text("\x7f");
    }

    let requests: Vec<Value> = (0..RESETS).map(|index| live.resumed(index)).collect();
    assert!(requests.iter().all(|request| request["backend"] == backend), "{requests:#?}");
    assert!(requests.windows(2).all(|pair| pair[0]["new_session_id"] == pair[1]["session_id"]), "{requests:#?}");
    let last_session = live.told(&format!("this is reset {RESETS};"));
    assert_eq!(last_session.told.matches(TASK).count(), 1, "{}", last_session.told);
    let handoff = live.handoff(&requests[RESETS - 1]);
    assert!(handoff.contains(&format!("Prompt, session 1\n```\n{TASK}\n```")), "{handoff}");
    assert_eq!(handoff.matches("\n### ").count(), 1, "nothing else is taken for the user's words: {handoff}");
    live.see("All done.");
    assert_one_chain(&live, &requests);
}

fn assert_one_chain(live: &Live, requests: &[Value]) {
    let status = ctxswitch(&live.sandbox, &["status"]);
    let [session] = &status["sessions"].as_array().unwrap()[..] else { panic!("{status:#}") };
    assert_eq!(session["session_id"], requests[RESETS - 1]["new_session_id"]);
    assert!(session["resets"] == RESETS && session["attention"].is_null(), "{session:#}");

    let history = ctxswitch(&live.sandbox, &["history"]);
    let [chain] = &history["chains"].as_array().unwrap()[..] else { panic!("{history:#}") };
    let listed = chain["resets"].as_array().unwrap();
    assert_eq!(listed.len(), RESETS, "{chain:#}");
    for (index, (reset, request)) in listed.iter().zip(requests).enumerate() {
        assert!(reset["number"] == index + 1 && reset["request_id"] == request["request_id"], "{chain:#}");
    }
}

#[test]
fn a_native_chain_survives_an_upgrade_between_resets() {
    a_chain_survives("native", Moment::BetweenResets);
}

#[test]
fn a_native_chain_survives_an_upgrade_before_a_clear() {
    a_chain_survives("native", Moment::BeforeTheClear);
}

#[test]
fn a_native_chain_survives_an_upgrade_after_a_clear() {
    a_chain_survives("native", Moment::AfterTheClear);
}

#[test]
fn a_chain_in_tmux_survives_an_upgrade_between_resets() {
    a_chain_survives("tmux", Moment::BetweenResets);
}

#[test]
fn a_chain_in_tmux_survives_an_upgrade_before_a_clear() {
    a_chain_survives("tmux", Moment::BeforeTheClear);
}

#[test]
fn a_chain_in_tmux_survives_an_upgrade_after_a_clear() {
    a_chain_survives("tmux", Moment::AfterTheClear);
}
