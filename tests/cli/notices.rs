//! Who is told of what: the desktop, and sinks with their topics.

use std::time::Duration;

use serde_json::{Value, json};
use tiny_http::{Response, Server};

use crate::common::*;

fn lines_of(world: &World, file: &str, count: usize) -> Vec<Value> {
    wait_for(file, || {
        let text = fs_err::read_to_string(world.root.join(file)).ok()?;
        Some(Vec::from_iter(text.lines().filter_map(|line| line.parse().ok()))).filter(|lines| lines.len() >= count)
    })
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn a_sink_gets_the_topics_that_it_names_and_otherwise_all_each_once() {
    let world = World::new("", "");
    let sink = |file: &str| format!("[[notify]]\ncommand = {}\n", json!(["tee", "-a", world.root.join(file)]));
    let config = world.root.join("config.toml");
    write(&config, read(&config) + &sink("all") + &sink("some") + "topics = [\"question\", \"crash\"]\n");
    let mut session = world.working();
    session.work_at(20_000);
    session.say("All ported.");
    lines_of(&world, "all", 1);
    session.prompt("And storage").unwrap();
    session.say("Postgres or SQLite?");
    lines_of(&world, "all", 2);
    session.prompt("SQLite").unwrap();
    world.await_session(|session| session["phase"] == "working");
    drop(session);
    let topics = |notices: &[Value]| Vec::from_iter(notices.iter().map(|notice| str_of(notice, "topic").to_owned()));
    let all = lines_of(&world, "all", 3);
    assert_eq!(topics(&all), ["finished", "question", "crash"]);
    assert_eq!(topics(&lines_of(&world, "some", 2)), ["question", "crash"]);
    assert_eq!(all[1]["message"], "[project] The agent has a question: Postgres or SQLite?");
}

#[test]
fn the_manuals_sinks_for_ntfy_and_slack_send_what_those_services_take() {
    let server = Server::http("127.0.0.1:0").unwrap();
    let own = format!("http://{}", server.server_addr());
    let sinks = example("reference/notices", "toml", 0)
        .replace("https://ntfy.sh", &own)
        .replace("https://hooks.slack.com", &own);
    assert!(!sinks.contains("https://"), "{sinks}");
    let world = World::new("", &sinks);
    let mut session = world.working();
    session.say("Is \"<!channel>\" right?");
    let mut bodies = [(); 2].map(|()| {
        let mut request = server.recv_timeout(Duration::from_secs(60)).unwrap().unwrap();
        let body: Value = serde_json::from_reader(request.as_reader()).unwrap();
        let path = request.url().to_owned();
        request.respond(Response::empty(200)).unwrap();
        (path, body)
    });
    bodies.sort_by_key(|(path, _)| path.len());
    let [(ntfy_path, ntfy), (_, slack)] = bodies;
    let message = "[project] The agent has a question: Is \"<!channel>\" right?";
    assert!(ntfy_path == "/" && ntfy["topic"].is_string() && ntfy["message"] == message, "{ntfy}");
    assert_eq!(slack["text"], message.replace('<', "‹").replace('>', "›"));
    assert_eq!(slack["blocks"][0]["text"], json!({"type": "plain_text", "text": message}));
}

#[test]
#[cfg(target_os = "linux")]
fn what_needs_the_user_reaches_the_desktop_unless_that_is_off() {
    for (config, count) in [("", 1), ("alerts = false", 0)] {
        let world = World::new("", config);
        script(world.root.join("bin/notify-send"), r#"printf '%s\n' "$@" >> "${HOME%/*}/shown""#);
        for needs_user in [true, false] {
            let notice = json!({"topic": "stall", "status": "stalled", "detail": "a <b> waits", "needs_user": needs_user, "project": world.rig.project()});
            run(world.command().arg("announce").env("CTXSWITCH_NOTICE", notice.to_string()).env("DISPLAY", ":99"), "")
                .ok();
        }
        let shown = fs_err::read_to_string(world.root.join("shown")).unwrap_or_default();
        assert_eq!(shown.matches("A &lt;b&gt; waits.").count(), count, "{shown}");
    }
}

#[test]
fn a_reset_that_is_slow_or_that_the_user_cancels_has_not_gone_wrong() {
    let logged = |world: &World, words: &str| {
        let log = wait_for(words, || Some(world.audit_log()).filter(|log| log.contains(words)));
        assert!(!log.contains("went wrong"), "{log}");
    };
    let world = World::new("reads_handoff = false", "[reset]\nack_deadline = 1");
    let _session = world.scheduled();
    logged(&world, "is taking longer than expected");

    let world = World::new("draft = 'x'", "");
    let mut session = world.scheduled();
    session.prompt("one more thing").unwrap();
    logged(&world, "was cancelled");

    let world = World::new(&dropped_enters(1), "");
    let mut session = world.scheduled();
    world.await_request(0, |request| request["stage"] == "clear_sent");
    session.show(ctxswitch_mock::Screen::Dialog, "").unwrap();
    session.fire("SessionStart", json!({"source": "clear", "session_id": "next"})).unwrap();
    session.prompt("do this instead").unwrap();
    logged(&world, "gave way to the user");
}
