//! Settings that a team commits, as a teammate gets them.

use serde_json::json;

use crate::harness::agent::{Move, bash};
use crate::harness::{Sandbox, Setup, TASK, binary};

const ON_PATH: &str = "PATH=$HOME/bin:$PATH";

/// Leaves only the committed file, and a binary that `ON_PATH` finds.
fn cloned(sandbox: &Sandbox) {
    assert_eq!(sandbox.ctxswitch(&["install", "60k", "--scope", "team"])["changed"], true);
    let script = r#"cd "$HOME" && rm -r .claude/skills .local/state && mkdir bin && ln -s "$0" bin/ctxswitch"#;
    assert!(sandbox.command("sh").args(["-c", script]).arg(binary()).status().unwrap().success());
}

#[test]
fn a_teammate_with_ctxswitch_on_the_path_is_reset_with_no_dialog() {
    for version in ["2.1.358", "2.1.278"] {
        let live =
            Setup { install: cloned, before: ON_PATH, version, ..Setup::new("auto", "") }.start(|heard| heard.work(1));
        live.submit(TASK);
        let request = live.resumed(0);
        assert_eq!(request["backend"], "tmux");
        assert!(live.handoff(&request).contains(": ctxswitch recall"), "{}", live.handoff(&request));
    }
}

#[test]
fn a_teammate_who_installs_again_gets_the_mod() {
    let install = |sandbox: &Sandbox| {
        cloned(sandbox);
        assert_eq!(sandbox.ctxswitch(&["install", "--scope", "team"])["changed"], false);
    };
    let live = Setup { install, before: ON_PATH, ..Setup::new("auto", "") }.start(|heard| heard.work(1));
    live.submit(TASK);
    assert_eq!(live.resumed(0)["backend"], "native");
}

#[test]
fn a_teammate_without_ctxswitch_sees_nothing_of_it() {
    let setup =
        Setup { install: cloned, settings: json!({"permissions": {"allow": ["Bash"]}}), ..Setup::new("auto", "") };
    // This payload is more than a pipe holds, and nothing reads it.
    let live = setup.start(|heard| match heard.replies {
        0 => bash(&format!("true # {}", "x".repeat(400_000))),
        _ => Move::Say("All done.".into()),
    });
    live.submit(TASK);
    live.see("All done.");
    crate::harness::wait_for("rest", || live.registry().first().filter(|entry| entry["status"] == "idle").map(drop));
    let screen = live.terminal.screen().to_lowercase();
    assert!(!screen.contains("hook") && !screen.contains("ctxswitch"), "{screen}");
    assert!(!live.sandbox.state().exists());
}

#[test]
fn beside_the_users_own_installations_each_event_is_handled_once() {
    let install = |sandbox: &Sandbox| {
        cloned(sandbox);
        ["user", "project"].iter().for_each(|scope| drop(sandbox.ctxswitch(&["install", "--scope", scope])));
    };
    let config = "[[handler]]\nname = \"count\"\nevents = [\"UserPromptSubmit\"]\ncommand = \"echo once >> count\"";
    let live = Setup { install, before: ON_PATH, ..Setup::new("auto", config) }.start(|_| Move::Say("Hello.".into()));
    live.submit(TASK);
    live.see("Hello.");
    assert_eq!(std::fs::read_to_string(live.sandbox.project().join("count")).unwrap(), "once\n");
}

#[test]
fn a_subfolder_does_not_load_the_file_and_status_says_so() {
    let before = "PATH=$HOME/bin:$PATH; git init -q; mkdir sub; cd sub";
    let live = Setup { install: cloned, before, ..Setup::new("auto", "") }.start(|_| Move::Say("Hello.".into()));
    live.submit(TASK);
    live.see("Hello.");
    let status = live.sandbox.ctxswitch(&["status"]);
    assert!(
        status["sessions"] == json!([]) && status.to_string().contains("not installed for its project"),
        "{status:#}"
    );
}
