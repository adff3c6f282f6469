//! What `status`, `report` and `history` say of the work.

use ctxswitch_mock::Session;
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use crate::common::*;

fn named(world: &World, name: &str, task: &str) -> Session {
    let mut session = world.rig.start().unwrap();
    write(world.root.join(format!("home/.claude/sessions/{}.json", session.pid())), json!({"name": name}).to_string());
    session.prompt(task).unwrap();
    session.work_at(20_000);
    session
}

fn await_phase(world: &World, list: &str, name: &str, phase: &str) -> Value {
    let is_it = |chain: &&Value| chain["name"] == name && chain["phase"] == phase;
    wait_for(&format!("{name} to be {phase}"), || world.status()[list].as_array()?.iter().find(is_it).cloned())
}

fn cost(session: &mut Session, usd: f64) -> String {
    let input = json!({"session_id": session.id().unwrap(), "cost": {"total_cost_usd": usd}});
    Ran::from(session.shell("ctxswitch statusline", &input.to_string()).unwrap()).ok().out
}

#[test]
fn what_needs_the_user_comes_first_with_its_question_and_fits_80_columns() {
    let world = World::new("", "");
    let mut done = named(&world, "modules", &"Port 日本語 modules. ".repeat(20));
    done.say("All six modules are ported.\x1b[2J");
    await_phase(&world, "sessions", "modules", "replied");
    world.cli(&["status", "--check"]).ok();
    let mut asking = named(&world, "storage", "Add storage");
    asking.say("Both would do.\n\nPostgres or SQLite?");
    assert_eq!(await_phase(&world, "sessions", "storage", "question")["question"], "Postgres or SQLite?");
    let mut held = named(&world, "deploy", "Ship it");
    held.fire("PermissionRequest", json!({"tool_name": "Bash", "tool_input": {"command": "git push -f"}})).unwrap();
    await_phase(&world, "sessions", "deploy", "dialog");

    let shown = world.cli(&["status", "--check"]);
    let at = |part: &str| shown.out.find(part).unwrap_or_else(|| panic!("no {part:?} in\n{}", shown.out));
    assert!(at("Postgres or SQLite?").max(at("git push -f")) < at("All six modules are ported."));
    assert!(shown.out.lines().all(|line| line.width() <= 80 && !line.contains('\x1b')), "{}", shown.out);
    assert!(shown.code == 4 && shown.out.contains("unknown") && !shown.out.contains("$0"), "{shown:?}");
}

#[test]
fn a_chain_that_has_ended_is_shown_until_the_user_has_looked() {
    let world = World::new("", "");
    let mut session = named(&world, "modules", "Port the modules");
    session.say("All ported.");
    await_phase(&world, "sessions", "modules", "replied");
    session.fire("SessionEnd", json!({"reason": "prompt_input_exit"})).unwrap();
    drop(session);
    await_phase(&world, "ended", "modules", "replied");
    assert_has(world.cli(&["status"]).out, "All ported.");
    wait_for("it to be old news", || (!world.cli(&["status"]).out.contains("All ported.")).then_some(()));
    assert_has(world.cli(&["report"]).out, "All ported.");
}

#[test]
fn a_name_serves_as_an_id_and_all_means_every_session() {
    let world = World::new("", "");
    let _sessions = ["lexer", "parser"].map(|name| named(&world, name, "Port it"));
    ["lexer", "parser"].into_iter().for_each(|name| _ = await_phase(&world, "sessions", name, "working"));
    let paused = || {
        let sessions = world.status()["sessions"].take();
        let paused = sessions.as_array().unwrap().iter().filter(|session| session["state"] == "paused");
        Vec::from_iter(paused.map(|session| str_of(session, "name").to_owned()))
    };
    world.cli(&["pause", "parser"]).ok();
    assert_eq!(paused(), ["parser"]);
    world.cli(&["pause", "--all"]).ok();
    assert_eq!(paused().len(), 2);
    world.cli(&["unpause", "--all"]).ok();
    assert_eq!(paused().len(), 0);
    world.cli(&["recall", "--chain", "lexer", "Port"]).ok();
}

#[test]
fn without_keep_prompts_no_task_question_or_command_is_stored() {
    let world = World::new("", "keep_prompts = false");
    let mut session = named(&world, "quiet", "SECRET task");
    session.fire("PermissionRequest", json!({"tool_name": "Bash", "tool_input": {"command": "SECRET"}})).unwrap();
    await_phase(&world, "sessions", "quiet", "dialog");
    session.work_at(30_000);
    world.transcribe(&session, [json!({"type": "assistant", "message": {"content": "Is it SECRET?"}})]);
    session.say("Is it SECRET?");
    wait_for("the notice", || {
        let _ = fs_err::read_dir(world.rig.state().join("audit")).ok()?;
        world.audit_log().contains("has a question").then_some(())
    });
    session.prompt("go on").unwrap();
    session.reply(300_000).unwrap();
    session.say("SECRET answer");
    session.finish(json!({}));
    world.resumed(0);
    assert_eq!(files_holding(&world.rig.state(), "SECRET").first(), None);
}

#[test]
fn the_cost_is_summed_over_the_chain() {
    let world = World::new("", "");
    let mut session = world.asked();
    cost(&mut session, 1.25);
    session.finish(json!({}));
    assert!(!cost(&mut session, 1.25).contains("resetting"));
    world.resumed(0);
    session.work_at(20_000);
    assert_has(cost(&mut session, 0.5), "~$1.75");
    session.say("Done.");
    world.await_session(|session| session["cost_usd"] == 1.75);
    assert_has(world.cli(&["report"]).out, "estimate of the cost is $1.75");
}

#[test]
fn the_report_has_the_decisions_and_each_error_and_retry_in_order() {
    let world = World::new("", "[retry]\nfirst_wait = \"1s\"");
    let mut session = world.asked();
    session.finish(json!({"decisions": ["Keep the C API"], "dead_ends": ["bindgen"]}));
    world.resumed(0);
    session.prompt("go on").unwrap();
    session.fire("StopFailure", json!({"error": "server_error", "last_assistant_message": "API Error: 529"})).unwrap();
    let kinds = |chain: &Value| {
        Vec::from_iter(chain["events"].as_array().unwrap().iter().map(|event| str_of(event, "kind").to_owned()))
    };
    let chain = wait_for("the retry", || {
        Some(world.cli(&["report", "--json"]).ok().json()["chains"][0].take()).filter(|chain| kinds(chain).len() > 1)
    });
    assert_eq!(kinds(&chain), ["error", "retry"]);
    assert_eq!((&chain["decisions"], &chain["dead_ends"]), (&json!(["Keep the C API"]), &json!(["bindgen"])));
    assert_eq!((&chain["task"], &chain["resets"], &chain["cost_usd"]), (&json!(PROMPT), &json!(1), &Value::Null));
    assert_has(world.cli(&["report"]).out, "cost unknown");
    assert_has(world.cli(&["history"]).out, "API Error: 529");
    assert_has(world.cli(&["history", "project"]).out, "API Error: 529");
}

#[test]
fn the_page_needs_no_network_and_keeps_text_as_text() {
    let (world, markup) = (World::new("", ""), "</title></svg>\"><script>alert(1)</script>");
    let mut session = named(&world, "<img src=x>", markup);
    session.work_at(300_000);
    session.finish(json!({"decisions": [markup]}));
    world.resumed(0);
    session.prompt("go on").unwrap();
    session.fire("StopFailure", json!({"error": "billing_error", "last_assistant_message": markup})).unwrap();
    session.await_notice("alert(1)");
    world.cli(&["report", "--html", "night.html"]).ok();
    let page = read(world.rig.project().join("night.html"));
    assert!(page.matches("alert(1)").count() >= 3 && page.contains("prefers-color-scheme"), "{page}");
    for forbidden in ["<script", "<img", "<link", "url(", "http"] {
        assert!(!page.replace("http-equiv", "").contains(forbidden), "{forbidden} in {page}");
    }
}

#[test]
fn help_has_daily_use_first_and_hooks_last() {
    let help = World::new("", "").cli(&["--help"]).ok().out;
    let order = [
        "Start here",
        "  install",
        "  start",
        "  status",
        "  reply",
        "Setting up",
        "For agents and hooks",
        "  ack",
        "  hook",
    ];
    assert!(order.map(|part| help.find(part).unwrap()).is_sorted(), "{help}");
}

#[test]
fn only_a_question_that_is_left_open_is_one() {
    let cases = [
        ("Which branch? Let me know.", true),
        ("Which one?\n\n- A\n- B\n\nTell me, and I will go on.", true),
        ("Why did it fail? A stale lock.\nI removed it.\nAll tests pass.", false),
        ("See https://example.org/?a=1, and `x?.y`.", false),
    ];
    for (reply, asks) in cases {
        assert_eq!(ctxswitch_rules::chain::question_in(reply).is_some(), asks, "{reply}");
    }
}

#[test]
fn a_question_still_needs_the_user_after_its_process_has_gone() {
    let world = World::new("", "");
    let mut session = named(&world, "storage", "Add storage");
    session.say("Postgres or SQLite?");
    await_phase(&world, "sessions", "storage", "question");
    assert_eq!(world.cli(&["pause", ""]).code, 2);
    session.fire("SessionEnd", json!({"reason": "prompt_input_exit"})).unwrap();
    drop(session);
    await_phase(&world, "ended", "storage", "question");
    assert_eq!(world.cli(&["status", "--check"]).code, 4);
}

#[test]
fn the_decisions_of_a_checkpoint_that_ends_the_work_are_reported_and_carried() {
    let world = World::new("", "");
    let mut session = world.asked();
    session.checkpoint(&checkpoint(json!({"status": "done", "decisions": ["Use okapi"]}))).unwrap();
    session.say("Done.");
    wait_for("the report", || world.cli(&["report"]).out.contains("Use okapi").then_some(()));
    session.prompt("/handoff").unwrap();
    session.finish(json!({}));
    assert_has(read(file_of(&world.resumed(0), "handoff.md")), "Use okapi");
}
