//! Settings, gateways and habits that could defeat a reset.

use serde_json::{Value, json};

use crate::harness::agent::{Move, bash, between};
use crate::harness::{Live, Reporting, Sandbox, Setup, TASK, binary};
use crate::hazards::at_checkpoint;
use crate::native::plain;

fn doctor(sandbox: &Sandbox) -> String {
    let output = sandbox.command(binary()).arg("doctor").output().unwrap();
    Vec::from_iter(String::from_utf8(output.stdout).unwrap().split_whitespace()).join(" ")
}

fn set_permission(live: &Live, name: &str, value: Value) {
    let file = live.sandbox.root.join("home/.claude/settings.json");
    let mut settings: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    settings["permissions"][name] = value;
    std::fs::write(file, settings.to_string()).unwrap();
}

/// The agent works to its end, is never asked, and the user can see why.
fn is_never_asked(setup: Setup, cause: &str) -> Live {
    let live = setup.start(|heard| heard.work(1));
    live.submit(TASK);
    live.see("All done.");
    assert!(live.requests().is_empty() && live.api.heard(|all| all.iter().all(|one| one.inbox().is_none())));
    let (attention, report) = (live.session()["attention"].to_string(), doctor(&live.sandbox));
    assert!(attention.contains(cause), "{attention}");
    assert!(report.contains(cause) && !report.contains("Resets can work"), "{report}");
    live
}

#[test]
fn a_block_outside_the_working_directories_is_named_and_the_advised_line_lifts_it() {
    for setting in ["blockReadsOutsideWorkingDirectories", "blockWritesOutsideWorkingDirectories"] {
        let settings = json!({"permissions": {"allow": ["Bash(sleep *)"], setting: true}});
        let live = is_never_asked(Setup { settings, ..plain("") }, setting);
        let report = doctor(&live.sandbox);
        let folders = between(&report, "add \"additionalDirectories\": ", " to `permissions`").unwrap();
        set_permission(&live, "additionalDirectories", serde_json::from_str(folders).unwrap());
        crate::harness::wait_for("doctor to be content", || {
            doctor(&live.sandbox).ends_with("Resets can work.").then_some(())
        });
        live.submit("/handoff");
        live.resumed(0);
    }
}

#[test]
fn a_rule_or_an_option_that_covers_our_files_is_named() {
    let settings = json!({"permissions": {"allow": ["Bash(sleep *)"], "deny": ["Read(~/**/*.md)"]}});
    is_never_asked(Setup { settings, version: "2.1.278", ..Setup::new("tmux", "") }, "Read(~/**/*.md)");
    is_never_asked(Setup { flags: "--tools Bash,Write", ..plain("") }, "leaves out Read");
}

#[test]
fn a_block_that_comes_after_the_checkpoint_stops_the_clear() {
    let live = at_checkpoint(Setup::new("tmux", ""), |live| {
        set_permission(live, "blockReadsOutsideWorkingDirectories", json!(true));
        crate::harness::wait_for("Claude Code to load it", || {
            Some(()).filter(|()| live.session()["attention"].is_object())
        });
    });
    live.see("All done.");
    assert!(live.requests().iter().all(|request| request["outcome"] == "not_cleared"));
}

#[test]
fn the_default_limit_stays_below_auto_compact_however_that_is_set() {
    let install = |sandbox: &Sandbox| drop(sandbox.ctxswitch(&["install"]));
    let setups = [
        (
            Setup { settings: json!({"autoCompactWindow": 200_000, "permissions": {"allow": ["Bash"]}}), ..plain("") },
            120_000,
        ),
        (Setup { flags: "--autocompact 150k", ..plain("") }, 84_000),
        (Setup { flags: "--model claude-sonnet-4-5", ..plain("") }, 120_000),
    ];
    for (setup, limit) in setups {
        let live = Setup { install, ..setup }.start(|heard| heard.work(1));
        live.submit(TASK);
        live.resumed(0);
        live.told(&format!("the limit is {limit}."));
    }
}

#[test]
fn a_limit_above_auto_compact_draws_a_warning() {
    let install = |sandbox: &Sandbox| drop(sandbox.ctxswitch(&["install", "250k"]));
    let live = Setup { install, flags: "--autocompact 200k", ..plain("") }.start(|heard| heard.work(0));
    live.submit(TASK);
    live.see("the limit of 250k is never reached");
    assert!(doctor(&live.sandbox).ends_with("See the warnings above."));
}

#[test]
fn summed_or_late_usage_gives_a_reset_at_the_true_size() {
    for reporting in [Reporting::Summed, Reporting::Late] {
        let live = Setup { reporting, ..plain("") }.start(|heard| match heard.work(1) {
            // Long enough for the status line to report too.
            Move::Call("Bash", _) => bash("sleep 0.5"),
            other => other,
        });
        live.submit(TASK);
        live.resumed(0);
        let asked = live.told("save a checkpoint");
        let size: u64 = between(&asked.told, "This session holds ", " tokens").unwrap().parse().unwrap();
        assert!((60_000..=20_000 * asked.replies).contains(&size), "{size} after {} replies", asked.replies);
    }
}

#[test]
fn with_no_usage_at_all_the_user_is_told() {
    is_never_asked(Setup { reporting: Reporting::Never, ..plain("") }, "the replies carry no usage")
        .see("carry no usage");
}

#[test]
fn a_handoff_that_is_read_with_cat_is_acknowledged() {
    let settings = json!({"permissions": {"allow": ["Bash"]}});
    let live = Setup { settings, ..plain("") }.start(|heard| match heard.work(1) {
        Move::Call("Read", input) => bash(&format!("cat {}", input["file_path"])),
        other => other,
    });
    live.submit(TASK);
    live.resumed(0);
}

#[test]
fn nothing_is_pasted_where_enter_makes_a_line_break() {
    let before = r#"echo '{"bindings": [{"context": "Chat", "bindings": {"enter": "chat:newline"}}]}' > ~/.claude/keybindings.json"#;
    let live = Setup { before, flags: "'Count on'", ..Setup::new("tmux", "") }.start(|heard| heard.work(1));
    live.see("All done.");
    assert!(live.requests().is_empty() && !live.terminal.screen().contains("/clear"));
    assert!(live.session()["attention"].to_string().contains("keybindings.json"));
}

#[test]
fn an_install_under_a_running_session_says_to_reload_and_that_is_enough() {
    let live = Setup { install: |_| (), ..plain("") }.start(|heard| heard.work(1));
    let unwatched = live.sandbox.ctxswitch(&["status"])["unwatched"].to_string();
    assert!(unwatched.contains("not installed"), "{unwatched}");
    let installed = live.sandbox.ctxswitch(&["install", "60k"]).to_string();
    assert!(installed.contains("/reload-plugins"), "{installed}");
    live.submit("/reload-plugins");
    crate::harness::wait_for("the mod", || live.bridge());
    live.submit(TASK);
    live.resumed(0);
}

#[test]
fn hooks_whose_binary_has_moved_are_said_not_to_be_running() {
    let install = |sandbox: &Sandbox| {
        let script = "cp \"$0\" ../ctxswitch && ../ctxswitch install 60k";
        assert!(sandbox.command("sh").args(["-c", script]).arg(binary()).output().unwrap().status.success());
    };
    let live = Setup { install, ..plain("") }.start(|heard| heard.work(1));
    live.await_session("its seat", |_| true);
    std::fs::remove_file(live.sandbox.root.join("ctxswitch")).unwrap();
    let attention = live.session()["attention"].to_string();
    assert!(attention.contains("the hooks are not running") && attention.contains("has moved"), "{attention}");
}
