//! A release's own binary starts a chain of resets, and today's replaces it in mid-task.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ctxswitch_sys::env;
use serde_json::{Value, json};

use crate::harness::agent::{Conversation, Move, bash};
use crate::harness::{Gate, Live, Sandbox, Setup, TASK, binary, wait_for};

const RESETS: usize = 4;
const OWN_SETTINGS: &str = "{\n  \"cleanupPeriodDays\": 99\n}\n";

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

fn release(version: &str) -> PathBuf {
    let releases = env::path("CTXSWITCH_LIVE_RELEASES").expect("start the live tests with tests/live/run");
    releases.join(version).join("ctxswitch")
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

/// Waits until the old binary reports this of the request at `index`.
fn await_request(live: &Live, index: usize, key: &str, value: &str) {
    wait_for(&format!("the old binary to report {key} = {value}"), || {
        (ctxswitch(&live.sandbox, &["status"])["requests"][index][key] == value).then_some(())
    });
}

/// A session of this release, whose model's reply waits at `gate` when the moment has come. Each of its checkpoints has a
/// decision. Nobody runs `install` again.
fn start(version: &str, backend: &str, moment: Moment, gate: &Gate) -> Live {
    fn install(sandbox: &Sandbox, version: &str) {
        put_in_place(sandbox, &release(version));
        sandbox.write("project/.claude/settings.local.json", OWN_SETTINGS);
        sandbox.write("project/.ctxswitch.toml", "[[notify]]\ncommand = \"true\"\n");
        sandbox.write("project/TODO.md", "- [ ] T1 one\n- [ ] T2 two\n");
        ctxswitch(sandbox, &["trust"]);
        assert_eq!(ctxswitch(sandbox, &["install", "60k"])["changed"], true);
    }
    let install: fn(&Sandbox) = if version == "0.1.0" { |it| install(it, "0.1.0") } else { |it| install(it, "0.2.0") };
    let (held, settings) = (gate.clone(), json!({"permissions": {"allow": ["Bash"]}}));
    let live = Setup { install, settings, ..Setup::new(backend, "") }.start(move |heard| {
        moment.has_come(heard).then(|| held.pass());
        match heard.work_on(RESETS as u32) {
            _ if heard.replies == 0 && heard.told.contains(TASK) => bash("../bin/ctxswitch task claim T2"),
            Move::Call("Write", mut input) => {
                let mut checkpoint: Value = serde_json::from_str(input["content"].as_str().unwrap()).unwrap();
                checkpoint["decisions"] = json!([format!("Choice of session {}.", heard.resets() + 1)]);
                input["content"] = checkpoint.to_string().into();
                Move::Call("Write", input)
            }
            next => next,
        }
    });
    live.submit(TASK);
    live
}

/// The task ends in one chain, which has lost nothing and has nothing twice.
fn assert_finishes_whole(live: &Live) {
    let told = live.told(&format!("this is reset {RESETS};")).told;
    assert!(told.contains("Prompt, session 1") && told.matches(TASK).count() == 1, "{told}");
    assert_eq!(told.matches("### ").count(), 1, "nothing else is taken for the user's words: {told}");
    assert!((1..=RESETS).all(|session| told.matches(&format!("Choice of session {session}.")).count() == 1), "{told}");
    live.see("All done.");
    live.await_rest();

    let run = |arguments: &[&str]| ctxswitch(&live.sandbox, arguments);
    let (status, history) = (run(&["status"]), run(&["history"]));
    let [session] = &status["sessions"].as_array().unwrap()[..] else { panic!("{status:#}") };
    // A dialog's hook needs more time than those releases gave it.
    let warnings = json!(["Config and settings have drifted (PermissionRequest). Run `ctxswitch install` again."]);
    assert!(
        session["resets"] == RESETS && session["attention"].is_null() && status["warnings"] == warnings,
        "{status:#}"
    );
    let [chain] = &history["chains"].as_array().unwrap()[..] else { panic!("{history:#}") };
    let cleared = chain["resets"].as_array().unwrap().iter().filter(|reset| reset["new_session_id"].is_string());
    assert_eq!(Vec::from_iter(cleared.map(|reset| reset["number"].as_u64().unwrap())), [1, 2, 3, 4], "{chain:#}");
    assert_eq!(run(&["task", "status"])["tasks"][1]["claimed_by"]["pid"], session["pid"]);
    assert_eq!(run(&["config"])["untrusted"], json!([]));
    run(&["uninstall"]);
    let settings = std::fs::read_to_string(live.sandbox.project().join(".claude/settings.local.json")).unwrap();
    assert_eq!(settings, OWN_SETTINGS);
}

fn a_chain_survives(version: &str, backend: &str, moment: Moment) {
    let gate = Gate::default();
    let live = start(version, backend, moment, &gate);
    let swap_when = |index, key, value| {
        await_request(&live, index, key, value);
        put_in_place(&live.sandbox, &binary());
    };
    gate.hold(|| match moment {
        Moment::BetweenResets => swap_when(0, "outcome", "resumed"),
        Moment::BeforeTheClear => live.draft("x"),
        Moment::AfterTheClear => swap_when(0, "stage", "submitted"),
    });
    if moment == Moment::BeforeTheClear {
        swap_when(1, "reason_code", "draft");
        live.terminal.type_text("\x7f");
    }
    assert_finishes_whole(&live);
}

/// Each file with its length.
fn listing(dir: &Path) -> Vec<(PathBuf, u64)> {
    let entries =
        std::fs::read_dir(dir).into_iter().flatten().flatten().filter_map(|it| Some((it.path(), it.metadata().ok()?)));
    entries.flat_map(|(path, file)| if file.is_dir() { listing(&path) } else { vec![(path, file.len())] }).collect()
}

fn an_import_can_be_killed(version: &str) {
    let gate = Gate::default();
    let live = start(version, "native", Moment::BetweenResets, &gate);
    gate.hold(|| {
        await_request(&live, 0, "outcome", "resumed");
        let (state, before) = (live.sandbox.state(), ctxswitch(&live.sandbox, &["status"]));
        put_in_place(&live.sandbox, &binary());
        let mut kills = 0;
        while !state.join("format.json").exists() {
            let (unchanged, mut command) = (listing(&state), live.sandbox.command(installed(&live.sandbox)));
            let mut import = command.arg("status").stdout(Stdio::null()).spawn().unwrap();
            while listing(&state) == unchanged && import.try_wait().unwrap().is_none() {}
            import.kill().unwrap();
            kills += u32::from(!import.wait().unwrap().success());
        }
        let after = ctxswitch(&live.sandbox, &["status"]);
        for part in ["requests/0/request_id", "requests/0/stages", "requests/0/outcome", "sessions/0/tokens"] {
            assert_eq!(after.pointer(&format!("/{part}")), before.pointer(&format!("/{part}")), "after {kills} kills");
        }
        let cost = |status: &Value| status["sessions"][0]["cost_usd"].as_f64();
        assert!(kills > 0 && cost(&after) >= cost(&before), "{before:#} {after:#}");
    });
    assert_finishes_whole(&live);
}

macro_rules! tests_of {
    ($name:ident, $version:literal) => {
        mod $name {
            use super::*;

            #[test]
            fn a_chain_survives_between_resets() {
                a_chain_survives($version, "tmux", Moment::BetweenResets);
            }

            #[test]
            fn a_chain_survives_before_a_clear() {
                ["native", "tmux"]
                    .iter()
                    .for_each(|backend| a_chain_survives($version, backend, Moment::BeforeTheClear));
            }

            #[test]
            fn a_chain_survives_after_a_clear() {
                ["native", "tmux"]
                    .iter()
                    .for_each(|backend| a_chain_survives($version, backend, Moment::AfterTheClear));
            }

            #[test]
            fn an_import_that_is_killed_at_each_change_loses_nothing() {
                an_import_can_be_killed($version);
            }
        }
    };
}

tests_of!(from_0_1, "0.1.0");
tests_of!(from_0_2, "0.2.0");
