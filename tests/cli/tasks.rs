//! The task list, keeping an agent going, and check-ins.

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::common::*;

fn list(world: &World, text: &str) {
    write(world.rig.project().join("TODO.md"), text);
}

#[test]
fn checkboxes_are_read_as_people_write_them() {
    let text = "\u{feff}- [ ] **T034**: naïve\r\n* [X] [AB-7] done\r\n\t+ [] part\r\n```\r\n- [ ] code\r\n```\r\n<!--\r\n- [ ] hidden\r\n-->\r\n1. [ ] 日本語\r\n- [x](link)\r\n- [ ] T034 twice\r\n";
    let read: Vec<_> = ctxswitch_tasks::parse(text)
        .iter()
        .map(|task| {
            format!("{} {} {}", task.id.to_string().split("t-").next().unwrap(), task.done, task.has_open_parts)
        })
        .collect();
    assert_eq!(read, ["T034 false false", "AB-7 true true", " false false", " false false", "T034~2 false false"]);
}

proptest! {
    #![proptest_config(crate::parsers::seeded())]

    #[test]
    fn every_checkbox_gets_an_id_of_its_own_whatever_the_line_ends(items in prop::collection::vec(("[ \t]{0,4}[-*+]", "[ xX]", "(T[0-9] )?[a-cé]{1,2}"), 0..20)) {
        let text: String = items.iter().map(|(bullet, mark, words)| format!("{bullet} [{mark}] {words}\n")).collect();
        let tasks = ctxswitch_tasks::parse(&text);
        prop_assert_eq!(tasks.iter().map(|task| task.id.to_string()).collect::<std::collections::BTreeSet<_>>().len(), items.len());
        prop_assert_eq!(ctxswitch_tasks::parse(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), tasks);
    }
}

#[test]
#[cfg_attr(windows, ignore = "starts more processes than Wine can in time")]
fn thirty_two_racing_claimants_never_get_the_same_task() {
    let world = World::new("", "");
    list(&world, &(0..20).map(|n| format!("- [ ] T{n} job\n")).collect::<String>());
    let mut sessions: Vec<_> = (0..32).map(|_| world.rig.start().unwrap()).collect();
    let claimed: Vec<Value> = std::thread::scope(|scope| {
        let racers: Vec<_> = sessions
            .iter_mut()
            .map(|session| scope.spawn(|| session.sh("ctxswitch task claim --json").ok().json()))
            .collect();
        racers.into_iter().map(|racer| racer.join().unwrap()["task"]["id"].take()).filter(|id| !id.is_null()).collect()
    });
    assert_eq!(
        (claimed.len(), claimed.iter().map(Value::to_string).collect::<std::collections::BTreeSet<_>>().len()),
        (20, 20)
    );
}

#[test]
fn a_claim_lasts_through_a_reset_and_lapses_with_its_seat() {
    let world = World::new("", "");
    list(&world, "- [ ] T1 one\n- [ ] T2 two\n");
    let (mut holder, mut other) = (world.working(), world.working());
    holder.sh("ctxswitch task claim t1").ok();
    holder.again();
    world.resumed(0);
    other.sh("ctxswitch task claim T1").refused("holds T1");
    other.sh("ctxswitch task release T1").refused("holds T1");
    assert_has(other.sh("ctxswitch task next").ok().out, "T2");
    drop(holder);
    other.sh("ctxswitch task claim T1").ok();
    assert_eq!(other.sh("ctxswitch task release --json").ok().json()["released"], json!(["T1"]));
}

const KEEP_GOING: &str = "[keep_going]\nenabled = true\nmessage = \"Next, with {{ctxswitch}}\"";

#[test]
fn an_agent_is_kept_going_until_the_list_ends_or_nothing_moves() {
    let world = World::new("", KEEP_GOING);
    assert_has(&world.cli(&["install", "--json"]).json()["permissions_to_add"], "checkin *");
    list(&world, "- [ ] T1\n- [ ] T2\n");
    let mut session = world.on_the_list();
    let mut urged = || context(&session.stop().unwrap()) == format!("Next, with {}", program());
    assert_eq!([urged(), urged(), urged(), urged(), urged()], [true, true, true, false, false]);
    list(&world, "- [x] T1\n- [ ] T2\n");
    assert!(urged());
    list(&world, "- [x] T1\n- [x] T2\n");
    assert!(!urged());
}

#[test]
fn keeping_going_yields_to_a_reset_an_interrupt_an_error_and_a_waiting_agent() {
    for (status, resets) in [("continue", true), ("waiting", false), ("done", true)] {
        let world = World::new("", KEEP_GOING);
        list(&world, "- [ ] T1\n");
        let mut session = world.on_the_list();
        session.work_at(300_000);
        session.checkpoint(&checkpoint(json!({"status": status}))).unwrap();
        let reply = session.stop().unwrap();
        assert_eq!((context(&reply), reply["continue"] == false), ("", resets), "{status}");
        if resets {
            assert_has(read(file_of(&world.resumed(0), "handoff.md")), &format!("session 1\n```\n{PROMPT}"));
        }
    }
    for event in ["Interrupt", "StopFailure"] {
        let world = World::new("", KEEP_GOING);
        list(&world, "- [ ] T1\n");
        let mut session = world.on_the_list();
        session.fire(event, json!({})).unwrap();
        assert_eq!(session.stop().unwrap(), Value::Null);
        session.work_at(300_000);
        session.checkpoint(&checkpoint(json!({"status": "done"}))).unwrap();
        assert_has(&session.stop().unwrap()["systemMessage"], "nothing was cleared");
    }
}

#[test]
fn after_an_api_error_any_new_turn_is_sent_on_to_the_tasks_and_after_esc_only_the_users() {
    for (event, is_sent_on) in [("StopFailure", true), ("Interrupt", false)] {
        let world = World::new("", KEEP_GOING);
        list(&world, "- [ ] T1\n");
        let mut session = world.on_the_list();
        session.fire(event, json!({})).unwrap();
        session.fire("UserPromptSubmit", json!({"prompt": "<task-notification>the shell has ended"})).unwrap();
        assert_eq!(context(&session.stop().unwrap()).starts_with("Next"), is_sent_on, "{event}");
    }
}

#[test]
fn before_the_cap_on_blocks_in_a_row_a_new_turn_is_started_instead() {
    let world = World::new("", KEEP_GOING);
    let mut session = world.on_the_list();
    for done in 0..6 {
        list(&world, &format!("{}- [ ] more\n", "- [x] T\n".repeat(done)));
        assert_eq!(session.fire("Stop", json!({"stop_hook_active": done > 0})).unwrap().is_null(), done == 5);
    }
    assert_has(wait_for("the line", || session.submitted().pop()), "Carry on with the task list");
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn check_ins_and_outcomes_reach_the_sinks_and_the_audit_log() {
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let http = format!(
        "[[notify]]\nurl = \"http://{}/chat\"\ntoken_env = \"TOKEN\"\nbody = '{{\"text\": \"{{{{message}}}}\"}}'",
        server.server_addr()
    );
    let world = World::new("", &format!("[[notify]]\ncommand = 'cat >> ~/heard'\n{http}"));
    write(world.root.join("home/heard"), "");
    let mut command = world.command();
    command
        .args(["checkin", "--status", "done", "--task", "T1", "--detail", "a \"b\"\n\\{{task}}", "--project", "p"])
        .env("TOKEN", "secret");
    let checkin = std::thread::spawn(move || run(&mut command, ""));
    let mut request = server.recv_timeout(std::time::Duration::from_secs(30)).unwrap().unwrap();
    assert!(request.headers().iter().any(|header| header.value == "Bearer secret"));
    assert_eq!(
        serde_json::from_reader::<_, Value>(request.as_reader()).unwrap(),
        json!({"text": "[p] done T1 a \"b\"\n\\{{task}}"})
    );
    request.respond(tiny_http::Response::empty(200)).unwrap();
    checkin.join().unwrap().ok();
    world.cli(&["checkin", "--status", "error"]).refused("$TOKEN is not set");

    let _session = world.scheduled();
    wait_for("the outcome", || read(world.root.join("home/heard")).contains("\"status\":\"resumed\"").then_some(()));
    assert_has(world.audit_log(), str_of(&world.resumed(0), "request_id"));
}

#[test]
fn an_ask_at_a_stop_that_comes_to_nothing_does_not_end_keep_going() {
    let world = World::new("", "[keep_going]\nenabled = true");
    write(world.rig.project().join("TODO.md"), "- [ ] T1 one");
    let mut session = world.on_the_list();
    session.reply(300_000).unwrap();
    assert_has(context(&session.stop().unwrap()), ASK);
    let rejected = [0; 4].map(|_| session.checkpoint("{}").and_then(|_| session.stop()).unwrap());
    assert_has(context(&rejected[3]), CARRY_ON);
}

#[test]
fn a_status_counts_however_it_is_written_and_a_misspelt_one_is_refused() {
    let world = World::new("", "");
    write(world.rig.project().join("TODO.md"), "- [ ] T1 one\n");
    let pid = std::process::id().to_string();
    let task = |words: &[&str]| world.cli(&[&["task"], words, &["--session", "a", "--pid", &pid]].concat());
    for status in ["Completed", "DONE", "failed"] {
        task(&["claim", "T1"]).ok();
        assert_has(task(&["release", "T1", "--status", "complted"]).err, "give one of completed");
        task(&["release", "T1", "--status", status]).ok();
    }
    assert_eq!(world.cli(&["task", "stats", "--json"]).json()["chains"][0]["finished"], 2);
}
