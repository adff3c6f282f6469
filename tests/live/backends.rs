//! Every real multiplexer against the conformance suite, and a backend and a handler that are not built in.

use serde_json::json;

use crate::chain::two_resets;
use crate::harness::agent::{Move, bash};
use crate::harness::{Kind, Sandbox, Setup, binary, wait_for};

/// Builds the config for zellij, whose library Cargo has put beside the binary.
fn zellij_config() -> String {
    let library = binary().with_file_name(format!("deps/libctxswitch_zellij.{}", std::env::consts::DLL_EXTENSION));
    assert!(std::process::Command::new("chmod").arg("go-w").arg(&library).status().unwrap().success());
    format!("[backends.zellij]\nlibrary = {library:?}\n")
}

fn passes_the_conformance_suite(terminal: Kind, name: &str) {
    let install = |sandbox: &Sandbox| {
        sandbox.write("project/check", &format!("{} backend check $1 > checked 2>&1", binary().display()))
    };
    let before = format!("sh check {name}; echo \"exit $?\" >> checked").leak();
    let live = Setup { terminal, before, install, ..Setup::new(name, &zellij_config()) }.start(|heard| heard.work(0));
    let checked = wait_for("the result", || std::fs::read_to_string(live.sandbox.project().join("checked")).ok());
    assert!(checked.matches("ok  ").count() == 8 && checked.ends_with("exit 0\n"), "{name}: {checked}");
}

#[test]
fn tmux_passes_the_conformance_suite() {
    passes_the_conformance_suite(Kind::Tmux, "tmux");
}

#[test]
#[ignore = "needs Herdr, named by HERDR_BIN"]
fn herdr_passes_the_conformance_suite() {
    passes_the_conformance_suite(Kind::Herdr, "herdr");
}

#[test]
#[ignore = "needs zellij, named by ZELLIJ_BIN"]
fn zellij_passes_the_conformance_suite() {
    passes_the_conformance_suite(Kind::Zellij, "zellij");
}

#[test]
#[ignore = "needs zellij, named by ZELLIJ_BIN"]
fn a_session_in_zellij_inside_tmux_is_reset_through_the_library() {
    let settings = json!({"enabledPlugins": {"ctxswitch@skills-dir": false}});
    two_resets(Setup { terminal: Kind::Zellij, settings, ..Setup::new("auto", &zellij_config()) }, "zellij");
}

#[test]
fn a_handlers_exit_two_denies_a_real_tool_call() {
    let config = "[[handler]]\nname = 'guard'\nevents = ['PreToolUse']\nmatcher = 'Bash'\ncommand = 'echo not on my watch >&2; exit 2'";
    let live = Setup::new("tmux", config)
        .start(|heard| if heard.replies == 0 { bash("sleep 0") } else { Move::Say("Fine.".into()) });
    live.submit("try it");
    live.told("not on my watch");
}
