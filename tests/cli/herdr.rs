//! The Herdr backend, against a stand-in server that keeps the recorded framing, replies and errors.

use std::io::{BufRead, BufReader, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ctxswitch_backends::Typist;
use ctxswitch_herdr::Herdr;
use ctxswitch_mock::{Screen, draw};
use ctxswitch_rules::{
    Attempt, Backend, BackendError, Clearance, Delivery, Launcher, Multiplexer, Obstacle, Pane, Pid, Tab,
};
use ctxswitch_sys::clock::SystemClock;
use interprocess::local_socket::prelude::*;
use interprocess::local_socket::{GenericFilePath, ListenerOptions};
use serde_json::{Value, json};

use crate::common::*;

/// The process in the recorded pane.
const CLAUDE: Pid = Pid(19016);
const BUDGET: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct State {
    /// The pane's id, and old ones that still lead to it.
    ids: Vec<&'static str>,
    status: &'static str,
    scrolled: u32,
    input: String,
    /// A method, and the recorded error that it answers with; with none, the connection just closes.
    failing: Option<(&'static str, Option<&'static str>)>,
    pub sends: Vec<Value>,
}

pub struct Server {
    pub pane: Pane,
    pub state: Arc<Mutex<State>>,
    _folder: tempfile::TempDir,
}

fn answer(state: &mut State, request: &Value) -> Option<Value> {
    let recorded: Value = serde_json::from_str(&recording("herdr.json")).unwrap();
    let reply = |name: &str| recorded[name]["response"].clone();
    let (method, params) = (str_of(request, "method"), &request["params"]);
    assert!(request["id"].is_string() && params.is_object(), "{request}");
    if let Some((_, error)) = state.failing.filter(|(failing, _)| *failing == method) {
        return error.map(reply);
    }
    if method.starts_with("pane.") && !state.ids.contains(&str_of(params, "pane_id")) {
        return Some(reply("error-pane-not-found"));
    }
    let edited = |name: &str, edits: &[(&str, Value)]| {
        let mut reply = reply(name);
        edits.iter().for_each(|(pointer, value)| *reply["result"].pointer_mut(pointer).unwrap() = value.clone());
        reply
    };
    let id = json!(state.ids.first());
    Some(match method {
        "pane.get" => edited(
            "claude-idle-fresh-pane-get",
            &[
                ("/pane/pane_id", id),
                ("/pane/agent_status", json!(state.status)),
                ("/pane/scroll/offset_from_bottom", json!(state.scrolled)),
            ],
        ),
        "agent.list" => edited("claude-agent-list", &[("/agents/0/pane_id", id)]),
        "pane.process_info" => reply("claude-pane-process-info"),
        "pane.read" => {
            assert_eq!((&params["source"], &params["format"]), (&json!("visible"), &json!("ansi")));
            edited(
                "claude-idle-fresh-pane-read",
                &[("/read/text", json!(draw(Screen::Prompt, &state.input, 60).trim_end().replace('\n', "\r\n")))],
            )
        }
        "pane.send_input" | "pane.send_keys" | "pane.close" | "pane.report_metadata" => {
            state.sends.push(json!([method, params]));
            state.input = if params["keys"].is_null() {
                format!("{}{}", state.input, str_of(params, "text"))
            } else {
                String::new()
            };
            reply("claude-send-input-clear")
        }
        // No recording has this one. It follows Herdr's schema.
        "layout.apply" => {
            state.sends.push(json!([method, params]));
            json!({"id": request["id"], "result": {"type": "layout_apply", "layout": {"focused_pane_id": "w1:p2"}}})
        }
        _ => reply("error-unknown-method"),
    })
}

impl Server {
    pub fn start() -> Self {
        let folder = short_folder();
        let socket = folder.path().join("herdr.sock");
        let listener = {
            let name = if cfg!(windows) { format!(r"\\.\pipe\{}", socket.display()).into() } else { socket.clone() };
            ListenerOptions::new().name(name.to_fs_name::<GenericFilePath>().unwrap()).create_sync().unwrap()
        };
        let state = Arc::new(Mutex::new(State { ids: vec!["w1:p1"], status: "idle", ..State::default() }));
        let shared = state.clone();
        // One request for each connection, then it closes.
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut line = String::new();
                BufReader::new(&stream).read_line(&mut line).unwrap();
                if let Some(reply) = answer(&mut shared.lock().unwrap(), &serde_json::from_str(&line).unwrap()) {
                    let _ = writeln!(stream, "{reply}");
                }
            }
        });
        Self { pane: Pane { socket: socket.display().to_string(), id: "w1:p1".into() }, state, _folder: folder }
    }

    fn typist(&self, host: Pid) -> impl Backend {
        let clear_command = Box::new(|| "/clear".parse().ok());
        Typist::new(
            Box::new(Herdr),
            self.pane.clone(),
            host,
            ctxswitch_claude::screen::read,
            clear_command,
            &SystemClock,
        )
    }
}

#[test]
fn a_clear_is_a_paste_and_an_enter_to_the_panes_present_id() {
    for ids in [vec!["w1:p1"], vec!["w2:p1", "w1:p1"], vec!["w2:p1"]] {
        let server = Server::start();
        server.state.lock().unwrap().ids = ids.clone();
        let mut typist = server.typist(CLAUDE);
        let probe = typist.probe(BUDGET).unwrap();
        assert_eq!(probe.session.unwrap().as_str(), "5f97393d-2757-41c9-9514-87dcd59bfd70");
        assert_eq!(typist.clear(Attempt::new(&probe.token, &mut || Clearance::Go, BUDGET)), Delivery::Sent);
        let paste = json!(["pane.send_input", {"pane_id": ids[0], "text": "/clear"}]);
        assert_eq!(
            server.state.lock().unwrap().sends,
            [paste, json!(["pane.send_keys", {"pane_id": ids[0], "keys": ["enter"]}])]
        );
    }
}

#[test]
fn idle_and_done_are_ready_and_nothing_else_is() {
    let server = Server::start();
    let cases = [
        ("idle", 0, None),
        ("done", 0, None),
        ("working", 0, Some(Obstacle::LooksBusy)),
        ("unknown", 0, Some(Obstacle::LooksBusy)),
        ("blocked", 0, Some(Obstacle::Dialog)),
        ("idle", 3, Some(Obstacle::Scrolled)),
    ];
    for (status, scrolled, obstacle) in cases {
        let mut state = server.state.lock().unwrap();
        (state.status, state.scrolled) = (status, scrolled);
        drop(state);
        assert_eq!(server.typist(CLAUDE).probe(BUDGET).unwrap().obstacle, obstacle, "{status}");
    }
}

#[test]
fn a_pane_that_hosts_another_process_is_not_ours() {
    assert!(matches!(Server::start().typist(Pid(1)).probe(BUDGET), Err(BackendError::NotHosted(_))));
}

#[test]
fn a_rejection_is_a_refusal_and_silence_is_unknown() {
    let server = Server::start();
    server.state.lock().unwrap().failing = Some(("pane.send_keys", Some("error-server-unavailable")));
    assert!(matches!(Herdr.enter(&server.pane, BUDGET), Delivery::Refused(_)));
    server.state.lock().unwrap().failing = Some(("pane.send_keys", None));
    assert!(matches!(Herdr.enter(&server.pane, BUDGET), Delivery::Unknown(_)));
    let gone = Pane { socket: format!("{}.gone", server.pane.socket), ..server.pane.clone() };
    assert!(matches!(Herdr.enter(&gone, BUDGET), Delivery::Refused(_)));
}

#[test]
fn a_socket_that_the_system_denies_is_reported_as_a_sandbox() {
    // ERROR_ACCESS_DENIED, or EPERM.
    let error =
        BackendError::from_io("the socket", &std::io::Error::from_raw_os_error(if cfg!(windows) { 5 } else { 1 }));
    assert_has(error, "sandbox");
}

#[test]
fn a_tab_runs_its_command_with_nothing_typed() {
    let server = Server::start();
    let mut tab = Tab::new("a; b".parse().unwrap(), "/p q".into(), vec!["/bin/c s".into(), "$(x)".into()]);
    tab.beside = Some(server.pane.clone());
    assert_eq!(Herdr.open(&tab, BUDGET).unwrap().pane.unwrap().id, "w1:p2");
    let root = json!({"type": "pane", "command": tab.command, "cwd": "/p q"});
    let [call] = &server.state.lock().unwrap().sends[..] else { panic!() };
    assert_eq!((&call[1]["root"], &call[1]["tab_label"], &call[1]["focus"]), (&root, &json!("a; b"), &json!(false)));
}

#[test]
fn a_named_session_has_a_socket_of_its_own() {
    let world = World::new("", "[new_session]\nlauncher = 'herdr'");
    let ran = run(world.command().args(["new-session", "--json"]).env("HERDR_SESSION", "night"), "");
    assert_has(&ran.json()["reason"], "herdr/sessions/night/herdr.sock");
}
