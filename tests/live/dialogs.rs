//! Dialogs that nobody answers.

use serde_json::json;

use crate::harness::agent::{Conversation, Move, bash};
use crate::harness::{Setup, TASK};

const IMPATIENT: &str = "[dialogs]\ndeny_after = \"3s\"";
const DENIED: &str = "nobody was there to answer";

fn start_agent() -> Move {
    Move::Call(
        "Agent",
        json!({"description": "A side job", "prompt": "Do the side job", "subagent_type": "general-purpose"}),
    )
}

fn asking(heard: &Conversation) -> Move {
    if heard.replies == 0 { bash("touch forbidden") } else { Move::Say("All done.".into()) }
}

#[test]
fn a_call_that_nobody_answers_is_denied_and_the_morning_shows_it() {
    for backend in ["tmux", "native"] {
        let live = Setup::new(backend, IMPATIENT).start(asking);
        live.submit(TASK);
        live.see("Do you want to proceed?");
        live.told(DENIED);
        live.await_session("the denial", |session| session["denied"] == json!(["Bash: touch forbidden"]));
        assert!(live.sandbox.ctxswitch(&["report"]).to_string().contains("nobody answered: Bash: touch"));
        assert!(!live.sandbox.project().join("forbidden").exists());
    }
}

#[test]
fn an_answer_on_the_screen_comes_first_and_nothing_is_shown_as_denied() {
    let live = Setup::new("tmux", "[dialogs]\ndeny_after = \"10m\"").start(asking);
    live.submit(TASK);
    live.confirm("Do you want to proceed?");
    live.await_file("forbidden");
    live.await_session("the end", |session| session["phase"] == "replied" && session["denied"] == json!([]));
    let is_waiting = |entry: std::fs::DirEntry| entry.path().extension().is_some_and(|kind| kind == "dialog");
    let sockets = ctxswitch_store::Store::locate(Some(live.sandbox.state())).socket_dir();
    crate::harness::wait_for("the hook to end", || {
        (!std::fs::read_dir(&sockets).ok()?.flatten().any(is_waiting)).then_some(())
    });
}

#[test]
fn a_subagents_dialog_is_denied_too_and_so_is_one_that_raises_only_a_notification() {
    let in_auto_mode = Setup { program: "claude", ..Setup::new("native", IMPATIENT) };
    for (setup, choice) in [(Setup::new("native", IMPATIENT), None), (in_auto_mode, Some("enter to stay in auto mode"))]
    {
        let live = setup.start(|heard| match heard.told.contains(TASK) {
            true if heard.replies == 0 => start_agent(),
            true => Move::Say("I wait.".into()),
            false => asking(heard),
        });
        live.submit(TASK);
        live.await_session("the dialog", |session| session["phase"] == "dialog" && session["needs_user"] == true);
        choice.into_iter().for_each(|choice| live.confirm(choice));
        live.told(DENIED);
        live.await_session("the denial", |session| session["denied"][0].is_string() && session["phase"] == "replied");
    }
}
