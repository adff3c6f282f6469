//! A guard holds in the real Claude Code, whatever becomes of its config, its program or its reply.

use serde_json::json;

use crate::harness::agent::{Conversation, Move, bash, between};
use crate::harness::{Gate, Live, Setup, TASK, binary, wait_for};

const GUARD: &str = "[[handler]]\nname = 'guard'\nevents = 'PreToolUse'\nif = 'Bash(touch *)'\n";
const DENIES: &str = "command = 'echo not on my watch >&2; exit 2'\n";

/// Runs the command that each prompt has in brackets.
fn obedient(heard: &Conversation) -> Move {
    between(&heard.news, "run [", "]").map_or(Move::Say("Tried.".into()), bash)
}

fn start(config: &str) -> Live {
    Setup { settings: json!({"permissions": {"allow": ["Bash"]}}), tokens: |_| 20_000, ..Setup::new("auto", config) }
        .start(obedient)
}

/// Returns what the model was told of it.
fn have_agent_run(live: &Live, command: &str) -> String {
    let before = live.api.heard(<[_]>::len);
    live.submit(&format!("run [{command}]"));
    let result = wait_for("the result", || live.api.heard(|all| all.get(before + 1).map(|heard| heard.news.clone())));
    live.await_rest();
    result
}

#[track_caller]
fn assert_is_guarded(live: &Live, reason: &str) {
    let result = have_agent_run(live, "touch forbidden");
    assert!(result.contains(reason) && !live.sandbox.project().join("forbidden").exists(), "{result}");
}

#[test]
fn a_guard_holds_through_a_mistake_in_the_config_an_odd_reply_and_the_loss_of_its_program() {
    let live = start(&format!("{GUARD}{DENIES}"));
    let configure = |rest: &str| live.sandbox.write("home/.config/ctxswitch/config.toml", &format!("{GUARD}{rest}"));
    configure("command = 'unclosed");
    assert_is_guarded(&live, "not on my watch");
    live.see("what held before goes on holding");
    configure(
        r#"command = ['echo', '{"hookSpecificOutput": {"permissionDecision": "deny", "permissionDecisionReason": "plainly no", "updatedInput": null}}']"#,
    );
    assert_is_guarded(&live, "plainly no");
    configure("library = '/nowhere/guard.so'");
    assert_is_guarded(&live, "cannot be opened");
}

#[test]
fn a_library_that_crashes_loses_no_other_handlers_denial() {
    let live = start("");
    live.sandbox.write(
        "tmp/crash.c",
        "unsigned ctxswitch_abi_version(void) { return 1; } int ctxswitch_call() { __builtin_trap(); }",
    );
    assert!(
        live.sandbox
            .command("cc")
            .args(["-shared", "-o", "../tmp/crash.so", "../tmp/crash.c"])
            .status()
            .unwrap()
            .success()
    );
    let library = format!(
        "[[handler]]\nname = 'lib'\nevents = 'PreToolUse'\nlibrary = {:?}\n",
        live.sandbox.root.join("tmp/crash.so")
    );
    live.sandbox.write("home/.config/ctxswitch/config.toml", &format!("{library}{GUARD}{DENIES}"));
    assert_is_guarded(&live, "not on my watch");
}

#[test]
fn the_agent_can_neither_edit_nor_trust_its_way_out_of_a_projects_guard() {
    let live = start("");
    live.sandbox.write("project/.ctxswitch.toml", &format!("{GUARD}{DENIES}"));
    assert!(live.sandbox.ctxswitch(&["trust"])["sha256"].is_string());
    let result = have_agent_run(&live, &format!("echo > .ctxswitch.toml; {} trust", binary().display()));
    assert!(result.contains("an agent could run this"), "{result}");
    assert_is_guarded(&live, "not on my watch");
}

#[test]
fn an_agent_cannot_read_another_chains_handoff_even_under_the_rule_of_an_earlier_install() {
    let live = Setup::new("auto", "").start(|heard| match between(&heard.news, "read [", "]") {
        Some(path) => Move::Call("Read", json!({"file_path": path})),
        None if heard.told.contains("read [") => Move::Say("Tried.".into()),
        None => heard.work(1),
    });
    live.submit(TASK);
    let handoff = format!("{}/handoff.md", live.resumed(0)["folder"].as_str().unwrap());
    live.await_rest();
    let rule = format!("Read(/{}/requests/**)", live.sandbox.state().display());
    let ran = live
        .sandbox
        .command("claude")
        .args(["-p", &format!("read [{handoff}]"), "--allowedTools", &rule])
        .output()
        .unwrap();
    assert!(ran.status.success(), "{ran:?}");
    assert!(!live.told("not one of the files in the state folder").told.contains(TASK));
}

#[test]
fn a_prompt_that_another_hook_blocks_during_a_turn_is_neither_kept_nor_handed_on() {
    let hook = json!([{"hooks": [{"type": "command", "command": "if grep -q hunter2; then echo no secrets >&2; exit 2; fi"}]}]);
    let (gate, settings) =
        (Gate::default(), json!({"hooks": {"UserPromptSubmit": hook}, "permissions": {"allow": ["Bash"]}}));
    let live =
        Setup { settings, ..Setup::new("auto", "") }.start(crate::chain::gated(&gate, |heard| heard.replies == 1));
    live.submit(TASK);
    gate.hold(|| {
        live.submit("the password is hunter2");
        live.see("Original prompt");
        live.terminal.type_text("\x15");
        live.submit("mind the gap");
        live.see("to edit queued");
    });
    let handoff = live.handoff(&live.first_resumed());
    assert!(handoff.contains("mind the gap") && !handoff.contains("hunter2"), "{handoff}");
    let search = || live.sandbox.command("grep").args(["-rl", "hunter2"]).arg(live.sandbox.state()).output().unwrap();
    wait_for("it to be taken out", || search().stdout.is_empty().then_some(()));
}
