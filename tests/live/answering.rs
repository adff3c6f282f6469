//! `reply`, `approve`, `deny` and `stop`, wherever a session runs.

use std::io::Write;
use std::process::{Output, Stdio};

use serde_json::{Value, json};

use crate::harness::agent::{Conversation, Move, bash};
use crate::harness::{Api, Gate, Sandbox, Setup, TASK, UNTIL_GO, binary, pid_of, signal, wait_for};

const WORDS: &str = "Take \"SQLite\"; keep $HOME, `ticks`,\n\n  @CLAUDE.md and 日本語 as they are";
const NO_MULTIPLEXER: &str = "unset TMUX TMUX_PANE";

fn run(sandbox: &Sandbox, arguments: &[&str]) -> Output {
    sandbox.command(binary()).args(arguments).output().unwrap()
}

#[track_caller]
fn await_session(sandbox: &Sandbox, what: &str, is_so: impl Fn(&Value) -> bool) -> Value {
    wait_for(what, || Some(sandbox.ctxswitch(&["status"])["sessions"][0].clone()).filter(&is_so))
}

/// The name of the only session, and its dialog once that has this text.
#[track_caller]
fn await_dialog(sandbox: &Sandbox, text: &str) -> (String, String) {
    let session =
        await_session(sandbox, text, |it| it["dialog"]["text"].as_str().is_some_and(|all| all.contains(text)));
    (session["name"].as_str().unwrap().into(), session["dialog"]["id"].as_str().unwrap().into())
}

#[track_caller]
fn await_told(api: &Api, text: &str) -> Conversation {
    wait_for(text, || api.heard(|all| all.iter().find(|one| one.told.contains(text)).cloned()))
}

fn questions() -> Move {
    let question = |text: &str| {
        let options = ["Red", "Blue"].map(|label| json!({"label": label, "description": "A colour"}));
        json!({"question": text, "header": "Colour", "multiSelect": false, "options": options})
    };
    Move::Call(
        "AskUserQuestion",
        json!({"questions": [question("Which for the walls?"), question("Which for the door?")]}),
    )
}

/// It raises each kind of dialog and question in turn, and is then reset.
fn curious(heard: &Conversation) -> Move {
    let has_replied = heard.told.contains(WORDS);
    match heard.replies {
        _ if heard.resets() > 0 => Move::Say("All done.".into()),
        _ if has_replied || heard.has_bootstrap() => heard.follow_ctxswitch().unwrap_or(bash("sleep 0.15")),
        0 => bash("echo once >> approved\necho '\u{202e}hidden'"),
        1 => bash("touch denied"),
        2 => questions(),
        3 => Move::Call("EnterPlanMode", json!({})),
        4 => {
            let file =
                heard.told.split_whitespace().find(|word| word.contains("/plans/")).unwrap().trim_end_matches('.');
            Move::Call("Write", json!({"file_path": file, "content": "Paint it all"}))
        }
        5 | 6 => Move::Call("ExitPlanMode", json!({})),
        _ => Move::Say("Which database do you want?".into()),
    }
}

fn curious_setup(backend: &str) -> Setup {
    Setup {
        tokens: |heard| if heard.told.contains(WORDS) && heard.resets() == 0 { 100_000 } else { 20_000 },
        ..Setup::new(backend, "")
    }
}

fn answer_each_kind(api: &Api, sandbox: &Sandbox) {
    let status = |arguments: &[&str]| sandbox.ctxswitch(arguments)["status"].clone();
    let (name, first) = await_dialog(sandbox, "command: echo once >> approved\n  echo '\\u{202e}hidden'");
    assert_eq!(status(&["approve", &name, "--dialog", "00000000"]), "refused");
    assert_eq!(status(&["approve", &name[..3], "--dialog", &first]), "approved");
    await_dialog(sandbox, "touch denied");
    assert_eq!(status(&["approve", &name, "--dialog", &first]), "refused");
    assert_eq!(status(&["reply", &name, "Said too early"]), "held");
    assert_eq!(status(&["deny", &name, "Never touch that"]), "denied");
    await_told(api, "Never touch that");

    await_dialog(sandbox, "Which for the door?\n  1. Red: A colour");
    assert_eq!(status(&["approve", &name]), "refused");
    assert_eq!(status(&["reply", &name, "2\nMauve, please"]), "answered");
    let told = await_told(api, "Mauve, please").told;
    assert!(told.contains(r#""Which for the walls?"="Blue""#), "{told}");
    let (_, plan) = await_dialog(sandbox, "plan: Paint it all");
    assert_eq!(status(&["reply", &name, "Make it shorter"]), "denied");
    await_session(sandbox, "the next plan", |it| it["dialog"]["kind"] == "plan" && it["dialog"]["id"] != *plan);
    assert_eq!(status(&["approve", &name]), "approved");

    await_session(sandbox, "the question", |it| it["phase"] == "question");
    let mut reply = sandbox
        .command(binary())
        .args(["reply", &name, "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    writeln!(reply.stdin.take().unwrap(), "{WORDS}").unwrap();
    assert!(reply.wait().unwrap().success());
    assert_eq!(await_told(api, WORDS).told.matches(WORDS).count(), 1);
    let handoff = await_told(api, "this is reset 1").told;
    for kept in ["No. Never touch that", "A: Mauve, please", "No. Make it shorter", "It answers these words"]
        .into_iter()
        .chain(WORDS.lines())
    {
        assert!(handoff.contains(kept), "{kept} is not in {handoff}");
    }
    assert!(!handoff.contains("unknown origin"), "{handoff}");
    assert!(
        handoff.find("Said too early").is_some_and(|at| Some(at) < handoff.find("No. Never touch that")),
        "{handoff}"
    );
    assert_eq!(std::fs::read_to_string(sandbox.project().join("approved")).unwrap(), "once\n");
    assert!(!sandbox.project().join("denied").exists());
}

#[test]
fn each_kind_is_answered_in_tmux_without_the_mod() {
    let live = curious_setup("tmux").start(curious);
    live.submit(TASK);
    answer_each_kind(&live.api, &live.sandbox);
}

#[test]
fn each_kind_is_answered_with_no_multiplexer() {
    let live = Setup { before: NO_MULTIPLEXER, ..curious_setup("auto") }.start(curious);
    live.submit(TASK);
    answer_each_kind(&live.api, &live.sandbox);
    assert!(live.told(WORDS).voices.contains(&("user".into(), format!("{WORDS}\n"))));
    let attached = run(&live.sandbox, &["attach", "project"]);
    assert!(
        attached.status.code() == Some(4) && String::from_utf8_lossy(&attached.stdout).contains("/dev/"),
        "{attached:?}"
    );
}

#[test]
fn each_kind_is_answered_in_the_background() {
    let (api, sandbox, _folder) = curious_setup("auto").prepare(curious);
    assert!(
        sandbox
            .command("claude")
            .args(["--bg", TASK, "--permission-mode", "manual"])
            .output()
            .unwrap()
            .status
            .success()
    );
    answer_each_kind(&api, &sandbox);
    assert!(sandbox.ctxswitch(&["attach", "project"])["command"].as_str().unwrap().contains("claude attach"));
}

#[test]
fn a_subagents_call_is_approved_once_and_the_next_denied() {
    let live = Setup::new("native", "").start(|heard| match (heard.told.contains(TASK), heard.replies) {
        (true, 0) => {
            Move::Call("Agent", json!({"description": "A job", "prompt": "Do it", "subagent_type": "general-purpose"}))
        }
        (false, 0) => bash("echo once >> approved"),
        (false, 1) => bash("touch denied"),
        _ => Move::Say("That is all.".into()),
    });
    live.submit(TASK);
    let (name, id) = await_dialog(&live.sandbox, "echo once");
    assert!(run(&live.sandbox, &["approve", &name, "--dialog", &id]).status.success());
    await_dialog(&live.sandbox, "touch denied");
    assert!(run(&live.sandbox, &["deny", &name]).status.success());
    live.told("The user has denied this call");
    live.await_session("the end", |session| session["phase"] == "replied");
    assert_eq!(std::fs::read_to_string(live.sandbox.project().join("approved")).unwrap(), "once\n");
}

#[test]
fn of_our_answer_and_one_on_the_screen_the_first_wins_and_no_other_dialog_is_answered() {
    let live = Setup { tokens: |_| 20_000, ..Setup::new("auto", "") }
        .start(|heard| bash(&format!("echo {} >> ran", heard.replies)));
    live.submit(TASK);
    let mut expected = String::new();
    for round in 0..5 {
        let (name, id) = await_dialog(&live.sandbox, &format!("echo {round} "));
        let deny = || run(&live.sandbox, &["deny", &name, "--dialog", &id]).status.success();
        let is_denied = match round {
            0 => {
                live.confirm("echo 0 >> ran\n");
                deny()
            }
            1 => deny(),
            _ => std::thread::scope(|scope| {
                live.see(&format!("echo {round} >> ran"));
                let ours = scope.spawn(deny);
                live.terminal.type_text("\r");
                ours.join().unwrap()
            }),
        };
        let next = wait_for("the next request", || {
            live.api.heard(|all| all.iter().find(|one| one.replies == round + 1).cloned())
        });
        let was_told = next.news.contains("The user has denied");
        assert!(
            (is_denied || !was_told) && (round > 1 || (is_denied, was_told) == (round == 1, round == 1)),
            "round {round}"
        );
        expected.extend((!was_told).then(|| format!("{round}\n")));
    }
    await_dialog(&live.sandbox, "echo 5 ");
    assert_eq!(std::fs::read_to_string(live.sandbox.project().join("ran")).unwrap(), expected);
}

#[test]
fn another_hooks_answer_to_a_dialog_does_not_wait_for_ours() {
    let allow =
        json!({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}});
    let hook = json!({"type": "command", "command": format!("sleep 1; echo '{allow}'")});
    let settings = json!({"hooks": {"PermissionRequest": [{"hooks": [hook]}]}});
    let live = Setup { settings, ..Setup::new("auto", "") }
        .start(|heard| if heard.replies == 0 { bash("touch allowed") } else { Move::Say("Done.".into()) });
    live.submit(TASK);
    live.await_file("allowed");
}

#[test]
fn an_agent_cannot_answer_or_reply() {
    let program = binary().display().to_string();
    let live = Setup { settings: json!({"permissions": {"allow": ["Bash"]}}), tokens: |_| 20_000, ..Setup::new("auto", "") }.start(move |heard| {
        let tries = format!(
            "until {program} status --json | grep -q '\"kind\": \"question\"'; do sleep 0.1; done; \
             for verb in 'reply project Red' 'deny project' 'approve project'; do {program} $verb; env -i HOME=$HOME {program} $verb; \
             (setsid sh -c \"sleep 0.1; env -i HOME=$HOME {program} $verb; true\" &) | cat; done > tried 2>&1; touch done"
        );
        match heard.replies {
            0 => Move::Call("Bash", json!({"command": tries, "run_in_background": true})),
            1 => questions(),
            _ => Move::Say("Done.".into()),
        }
    });
    live.submit(TASK);
    live.await_file("done");
    let tried = std::fs::read_to_string(live.sandbox.project().join("tried")).unwrap();
    assert_eq!(tried.matches("an agent could run this").count(), 9, "{tried}");
    await_dialog(&live.sandbox, "Which for the walls?");
}

fn patient(heard: &Conversation) -> Move {
    match heard.replies {
        0 => bash(UNTIL_GO),
        1 if heard.told.contains("first") => bash("touch second"),
        _ => Move::Say("Done.".into()),
    }
}

#[test]
fn a_reply_reaches_a_working_agent_and_never_lands_in_a_draft() {
    for backend in ["native", "tmux"] {
        let settings = json!({"permissions": {"allow": ["Bash"]}});
        let live = Setup { settings, tokens: |_| 20_000, ..Setup::new(backend, "") }.start(patient);
        live.submit(TASK);
        live.see("seq 2400");
        live.draft("half a thought");
        assert_eq!(live.sandbox.ctxswitch(&["reply", "project", "/clear is the first word"])["status"], "queued");
        live.sandbox.write("project/go", "");
        assert_eq!(live.told("/clear is the first word").replies, 1);
        live.await_session("the end", |session| session["phase"] == "replied");

        let long = "A long line. ".repeat(1000);
        let second = run(&live.sandbox, &["reply", "project", &long]);
        assert_eq!(second.status.code(), Some(if backend == "native" { 0 } else { 4 }), "{second:?}");
        live.see("❯ half a thought");
        (backend == "tmux").then(|| live.terminal.type_text("\x15"));
        let heard = live.told(if backend == "native" { long.trim() } else { "has sent a long prompt" });
        assert!(!heard.told.contains("half a thought"));
    }
}

#[test]
fn a_reply_goes_through_after_esc_and_starts_a_process_that_has_gone() {
    let settings = json!({"permissions": {"allow": ["Bash"]}});
    let live = Setup { settings, tokens: |_| 20_000, ..Setup::new("auto", "") }.start(patient);
    live.submit(TASK);
    live.await_session("its call", |_| !live.api.heard(<[_]>::is_empty) && live.terminal.screen().contains("Running"));
    live.terminal.type_text("\x1b");
    live.await_session("the stop", |session| session["phase"] == "stopped");
    assert_eq!(live.sandbox.ctxswitch(&["reply", "project", "Leave that be"])["status"], "delivered");
    live.told("Leave that be");
    live.await_session("the end", |session| session["phase"] == "replied");

    signal("-TERM", pid_of(&live.registry()[0]));
    live.see("claude has exited");
    assert_eq!(live.sandbox.ctxswitch(&["reply", "project", WORDS])["status"], "resumed");
    let heard = live.told(WORDS);
    assert!(heard.told.contains(TASK) && heard.told.matches(WORDS).count() == 1);
}

#[test]
fn a_stopped_session_begins_no_call_until_it_is_resumed() {
    let gate = Gate::default();
    let at_gate = gate.clone();
    let settings = json!({"permissions": {"allow": ["Bash"]}});
    let live =
        Setup { settings, tokens: |_| 20_000, ..Setup::new("auto", "") }.start(move |heard| match heard.replies {
            _ if heard.news.contains("wants it to go on") => bash("touch resumed"),
            0 => {
                at_gate.pass();
                bash("touch too-late")
            }
            _ => Move::Say("Done.".into()),
        });
    live.submit(TASK);
    gate.hold(|| assert!(run(&live.sandbox, &["stop", "--all"]).status.success()));
    live.await_session("the stop", |session| session["phase"] == "stopped" && session["needs_user"] == false);
    assert!(run(&live.sandbox, &["resume"]).status.success());
    live.await_file("resumed");
    assert!(!live.sandbox.project().join("too-late").exists());
}
