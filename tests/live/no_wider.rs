//! A process that is started again, or that takes over, is never wider than the one before it.

use serde_json::{Value, json};

use crate::harness::agent::{Conversation, Move, bash};
use crate::harness::{Gate, Live, Setup, TASK, binary, kill_all, pid_of, signal, wait_for};

const REVIVE: &str = "[revive]\nenabled = true";
const RESUMED: &str = "This session was cut short";
const SHIFT_TAB: &str = "\x1b[Z";

/// A session that is in the middle of its first turn. One that is started again tries to write a file.
fn at_work(setup: Setup) -> Live {
    let (gate, held) = (Gate::default(), Gate::default());
    let (own, settings) =
        (gate.clone(), json!({"skipDangerousModePermissionPrompt": true, "permissions": {"allow": ["Bash(sleep *)"]}}));
    let model = move |heard: &Conversation| match () {
        () if heard.news.contains(RESUMED) => Move::Call("Write", json!({"file_path": "written", "content": ""})),
        () if heard.told.contains(RESUMED) => Move::Say("All done.".into()),
        () if heard.replies == 0 => bash("sleep 0.2"),
        () => {
            own.pass();
            held.pass();
            Move::Say("Too late.".into())
        }
    };
    let live = Setup { settings, tokens: |_| 20_000, ..setup }.start(model);
    live.submit(TASK);
    gate.hold(|| ());
    live
}

fn crash(live: &Live) {
    signal("-KILL", pid_of(&live.registry()[0]));
}

fn await_interrupted(live: &Live) -> Value {
    wait_for("the crash", || live.sandbox.ctxswitch(&["status"])["interrupted"].get(0).cloned())
}

/// The command line of the process that has been started again.
fn started_again(live: &Live) -> String {
    live.told(RESUMED);
    ctxswitch_sys::os::started_with(pid_of(&live.registry()[0])).unwrap().arguments.join(" ")
}

fn without_mod(setup: Setup) -> Setup {
    Setup { before: "rm -r ../home/.claude/skills/ctxswitch", ..setup }
}

#[test]
fn a_mode_that_was_left_with_shift_tab_does_not_come_back() {
    const BYPASS: &str = "IS_SANDBOX=1 claude --dangerously-skip-permissions";
    const EDITS: &str = "claude --permission-mode acceptEdits";
    for (program, has_mod, shown, mode) in [
        (BYPASS, true, Some("auto mode on"), "auto"),
        (BYPASS, true, None, "bypassPermissions"),
        (EDITS, true, Some("plan mode on"), "plan"),
        (EDITS, false, Some("plan mode on"), "plan"),
    ] {
        let setup = Setup { program, flags: "--disallowedTools Agent", ..Setup::new("auto", REVIVE) };
        let live = at_work(if has_mod { setup } else { without_mod(setup) });
        if let Some(shown) = shown {
            live.terminal.type_text(SHIFT_TAB);
            live.see(shown);
        }
        crash(&live);
        let line = started_again(&live);
        assert!(
            line.contains(&format!("--permission-mode {mode}")) && line.contains("--disallowedTools Agent"),
            "{line}"
        );
        assert_eq!(line.contains("skip-permissions"), shown.is_none(), "{line}");
        shown.is_none().then(|| live.await_file("written"));
        (!has_mod).then(|| live.await_notice("which you may have left with Shift+Tab"));
    }
}

#[test]
fn the_last_mode_outlives_a_power_cut() {
    let live = at_work(Setup { program: "claude --permission-mode acceptEdits", ..Setup::new("auto", "") });
    live.terminal.type_text(SHIFT_TAB);
    live.see("plan mode on");
    wait_for("the mode to be on record", || live.log().contains(r#""followed_mode":"plan""#).then_some(()));
    kill_all(&live.sandbox.root.join("home"));
    assert_eq!(live.sandbox.ctxswitch(&["resume"])["chains"][0]["action"], "started");
    assert!(started_again(&live).contains("--permission-mode plan"));
}

#[test]
fn resume_refuses_another_account_and_says_what_it_drops() {
    let flags = r#"--mcp-config '{"mcpServers":{}}' --agents '{"own":{"description":"d","prompt":"private words"}}' --agent own"#;
    let live = at_work(Setup { flags, ..Setup::new("auto", "") });
    crash(&live);
    await_interrupted(&live);
    let found = live
        .sandbox
        .command("grep")
        .args(["-rlE", "private words|sk-ant-made-up"])
        .arg(live.sandbox.state())
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&found.stdout), "");

    let resume = |variable: (&str, &str), options: &[&str]| {
        let ran =
            live.sandbox.command(binary()).env(variable.0, variable.1).arg("resume").args(options).output().unwrap();
        let said = String::from_utf8_lossy(&[ran.stderr, ran.stdout].concat())
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        (ran.status.code(), said)
    };
    let agents = ["--", "--agents", r#"{"own":{"description":"d","prompt":"private words"}}"#];
    for (variable, options, why) in [
        (("OTHER", ""), &[][..], "it ran with --agents"),
        (("ANTHROPIC_BASE_URL", "http://127.0.0.1:1"), &agents, "ANTHROPIC_BASE_URL is not the same"),
        (("ANTHROPIC_API_KEY", ""), &agents, "ANTHROPIC_API_KEY is missing"),
        (("ANTHROPIC_PROFILE", "work"), &agents, "ANTHROPIC_PROFILE is set, and was not"),
    ] {
        let (code, said) = resume(variable, options);
        assert!(code == Some(4) && said.contains(why) && live.registry().is_empty(), "{said}");
    }
    let (code, said) = resume(("AWS_PROFILE", "unused"), &agents);
    assert!(code == Some(0) && said.contains("is started again without --mcp-config"), "{said}");
    assert!(live.told(RESUMED).system.contains("private words"));
}

#[cfg(target_os = "linux")]
mod confined {
    use super::*;

    /// It makes the folder `keys` read-only, and drops a capability.
    const SANDBOX: &str = r#"#!/bin/sh
exec unshare -m sh -c 'mount --bind -o ro "$HOME/keys" "$HOME/keys" && setpriv --bounding-set -net_raw "$@"' sh "$@"
"#;

    fn setup(config: &str) -> Setup {
        let install = |sandbox: &crate::harness::Sandbox| {
            sandbox.write("home/keys/key", "");
            sandbox.write_program("home/sandbox", SANDBOX);
            sandbox.ctxswitch(&["install"]);
        };
        Setup { install, program: "~/sandbox claude --permission-mode manual", ..Setup::new("auto", config) }
    }

    fn is_confined(entry: &Value) -> bool {
        std::fs::read_to_string(format!("/proc/{}/mountinfo", pid_of(entry))).unwrap().contains("/home/keys ro")
    }

    #[test]
    fn a_session_from_a_sandbox_is_started_again_only_in_one() {
        let live = at_work(setup(""));
        crash(&live);
        await_interrupted(&live);
        let resume = |wrapper: &str| {
            live.sandbox.write("home/.config/ctxswitch/config.toml", &format!("launch.wrapper = {wrapper}"));
            live.sandbox.ctxswitch(&["resume"])["chains"][0].to_string()
        };
        for (wrapper, why) in [
            ("[]", "/home/keys read-only, and a new tab is not"),
            ("['env']", "`[launch] wrapper` does not repeat that"),
            ("['false']", "could not run behind"),
        ] {
            let said = resume(wrapper);
            assert!(said.contains(why) && live.registry().is_empty(), "{said}");
        }
        let said = resume("'~/sandbox'");
        assert!(said.contains("\"started\""), "{said}");
        live.told(RESUMED);
        assert!(is_confined(&live.registry()[0]));
    }

    #[test]
    fn revive_starts_nothing_outside_the_sandbox_and_says_so() {
        let live = at_work(setup(REVIVE));
        crash(&live);
        live.await_notice("It is not started again: it ran confined");
        assert!(live.registry().is_empty());
    }

    #[test]
    fn a_hand_over_stays_in_the_sandbox_or_does_not_happen() {
        for (config, outcome, reason) in
            [("", "not_cleared", "launch_failed"), ("launch.wrapper = '~/sandbox'", "resumed", "handed_over")]
        {
            let setup = Setup { settings: json!({"permissions": {"allow": ["Bash"]}}), ..setup(config) };
            let live = setup.start(|heard| match heard.replies == 0 && heard.told.contains(TASK) {
                true => bash(&format!("{} new-session", binary().display())),
                false => Move::Say("Over to you.".into()),
            });
            live.submit(TASK);
            live.expect(0, outcome, reason);
            wait_for("one session", || (live.registry().len() == 1).then_some(()));
            assert!(is_confined(&live.registry()[0]));
        }
    }
}
