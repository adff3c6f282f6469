//! What the user sees of a reset.

use serde_json::json;

use crate::harness::agent::{Conversation, Move};
use crate::harness::{Gate, Setup, TASK, wait_for};
use crate::hazards::at_checkpoint;

#[test]
fn one_line_comes_before_a_reset_and_the_task_after_it() {
    for version in ["2.1.358", "2.1.340"] {
        let gate = Gate::default();
        let held = gate.clone();
        let tokens = |heard: &Conversation| if heard.replies == 0 { 20_000 } else { 100_000 };
        let live = Setup { version, tokens, ..Setup::new("native", "") }.start(move |heard| {
            heard.is_asked().then(|| held.pass());
            heard.follow_ctxswitch().unwrap_or(Move::Say(format!("Answer {}.", heard.replies)))
        });
        // The transcript has a reply's size only after that reply's Stop.
        for turn in 0..3 {
            live.await_session("rest", |session| session["state"] != "working");
            if live.session()["reset_state"] != "asked" {
                live.submit(TASK);
                live.see(&format!("Answer {turn}."));
            }
        }
        gate.hold(|| {
            live.see("Saving a checkpoint at 100k");
            let screen = live.terminal.screen();
            let (above_the_box, _) = screen.split_once("────").unwrap();
            assert!(above_the_box.matches("ctxswitch").count() == 1 && !screen.contains("next_action"), "{screen}");
        });
        live.resumed(0);
        live.see("Reset 1 shed 100k tokens. Task: Count Next: Count on from 0");
    }
}

#[test]
fn a_draft_that_holds_a_reset_shows_in_the_status_line() {
    // The user has a status line of their own, so it is the mod's or that of tmux.
    let own = json!({"statusLine": {"type": "command", "command": "echo mine"}, "permissions": {"allow": ["Bash"]}});
    for backend in ["native", "tmux"] {
        let mut client = String::new();
        let live = at_checkpoint(Setup { settings: own.clone(), ..Setup::new(backend, "") }, |live| {
            client = live.terminal.attach_client((120, 40));
            live.draft("x");
        });
        let shown = || live.terminal.run(&["capture-pane", "-p", "-t", &client]);
        wait_for("the reason", || shown().contains("reset waits: the input box holds a draft").then_some(()));
        live.terminal.type_text("\x7f");
        live.resumed(0);
        live.see("All done.");
        wait_for("the line to go", || (!live.terminal.screen().contains("reset waits")).then_some(()));
    }
}
