//! Typing into tmux while the user types too.

use std::cell::Cell;
use std::time::{Duration, Instant};

use ctxswitch_backends::Typist;
use ctxswitch_claude::screen::{self, InputBox};
use ctxswitch_rules::reset::CALL_BUDGET;
use ctxswitch_rules::texts::{CARRY_ON_LINE, NOW_LINE};
use ctxswitch_rules::*;
use ctxswitch_sys::clock::SystemClock;
use ctxswitch_tmux::Tmux;

use crate::harness::agent::Move;
use crate::harness::{Live, Setup, wait_for};

/// tmux, with the user acting once between our last look and our Enter.
struct Raced<'a>(Cell<Option<&'a dyn Fn()>>);

impl Multiplexer for Raced<'_> {
    fn nominate(&self) -> Option<Pane> {
        None
    }

    fn view(&self, pane: &Pane, host: Pid, budget: Duration) -> Result<View, BackendError> {
        Tmux.view(pane, host, budget)
    }

    fn paste(&self, _: &Pane, _: &Line, _: Duration) -> Delivery {
        panic!("a paste was made without a check")
    }

    fn enter(&self, _: &Pane, _: Duration) -> Delivery {
        panic!("Enter was pressed without a check")
    }

    fn edit_if_unchanged(&self, seen: &View, edit: Edit<'_>, budget: Duration) -> Delivery {
        if edit == Edit::Enter {
            self.0.take().into_iter().for_each(|user| user());
        }
        Tmux.edit_if_unchanged(seen, edit, budget)
    }

    fn forget_paste(&self, pane: &Pane, budget: Duration) {
        Tmux.forget_paste(pane, budget);
    }
}

struct Desk {
    live: Live,
    pane: Pane,
    host: Pid,
    /// A pane that runs a client attached to Claude Code's session. Keys sent to it arrive as a person's do.
    keyboard: String,
}

impl Desk {
    fn new(setup: Setup) -> Self {
        let install = |sandbox: &crate::harness::Sandbox| drop(sandbox.ctxswitch(&["install", "900k"]));
        let live = Setup { install, ..setup }.start(|_| Move::Say("Noted.".into()));
        let socket = live.sandbox.root.join("tmux").display().to_string();
        let keyboard = live.terminal.attach_client((60, 40));
        let host = Pid(live.registry()[0]["pid"].as_u64().unwrap() as u32);
        Self { pane: Pane { socket, id: live.terminal.pane.clone() }, host, keyboard, live }
    }

    fn press(&self, keys: &str) {
        self.live.terminal.run(&["send-keys", "-l", "-t", &self.keyboard, keys]);
    }

    fn view(&self) -> View {
        Tmux.view(&self.pane, self.host, CALL_BUDGET).unwrap()
    }

    /// Presses a key, and returns once tmux has it. Claude Code may not have drawn it yet.
    fn press_unseen(&self, keys: &str) {
        self.press(keys);
        wait_for("tmux to get the key", || (self.view().obstacle == Some(Obstacle::Typing)).then_some(()));
    }

    fn holds(&self, text: &str) -> bool {
        let view = self.view();
        match screen::read(&view.screen, view.cursor).input {
            InputBox::Draft(draft) => draft.is_exactly(text),
            other => other == InputBox::Empty && text.is_empty(),
        }
    }

    #[track_caller]
    fn await_box(&self, text: &str) {
        wait_for(&format!("{text:?} alone in the box"), || self.holds(text).then_some(()));
    }

    fn typist<'a>(&self, user: &'a dyn Fn()) -> Typist<'a, Raced<'a>> {
        let (raced, clear) = (Box::new(Raced(Some(user).into())), Box::new(|| "/clear".parse().ok()));
        Typist::new(raced, self.pane.clone(), self.host, screen::read, clear, &SystemClock)
    }

    /// Submits `line`, or clears, with a new backend once its probe finds the way clear. Also returns what is left.
    fn send(&self, line: Option<&str>, user: &dyn Fn()) -> (Delivery, Option<Line>) {
        let mut typist = self.typist(user);
        let ready = |probe: &Probe| probe.obstacle.is_none() && self.live.registry()[0]["status"] == "idle";
        let probe = wait_for("the way to be clear", || typist.probe(CALL_BUDGET).ok().filter(ready));
        let mut go = || Clearance::Go;
        let attempt = Attempt::new(&probe.token, &mut go, CALL_BUDGET);
        let delivery = match line {
            Some(line) => typist.submit(&line.parse().unwrap(), attempt),
            None => typist.clear(attempt),
        };
        (delivery, typist.left_in_box())
    }

    /// Leaves our text in the box, by copy mode coming between the paste and the Enter.
    fn leave(&self, line: Option<&str>) {
        let (delivery, left) = self.send(line, &|| drop(self.live.terminal.run(&["copy-mode", "-t", &self.pane.id])));
        assert!(matches!(delivery, Delivery::Refused(_)), "{delivery:?}");
        assert_eq!(left.unwrap().as_str(), line.unwrap_or("/clear"));
        self.live.terminal.run(&["send-keys", "-t", &self.pane.id, "-X", "cancel"]);
    }
}

#[test]
fn a_key_just_before_our_enter_is_kept_and_our_text_is_taken_back() {
    for version in ["2.1.358", "2.1.278"] {
        let desk = Desk::new(Setup { version, ..Setup::new("tmux", "") });
        let session = desk.live.registry()[0]["sessionId"].clone();
        // A key that a program sends is known only by the cursor.
        let by_program = || {
            desk.live.terminal.type_text("h");
            desk.live.see("/clearh");
        };
        let by_person = || desk.press_unseen("h");
        for (line, user) in [(None, &by_person as &dyn Fn()), (Some(CARRY_ON_LINE), &by_person), (None, &by_program)] {
            let (delivery, _) = desk.send(line, user);
            assert!(matches!(delivery, Delivery::Refused(_)), "{delivery:?}");
            desk.await_box("h");
            desk.press("\x7f");
            desk.await_box("");
        }
        assert_eq!(desk.live.registry()[0]["sessionId"], session);
        desk.live.api.heard(|all| assert!(all.is_empty()));
    }
}

#[test]
fn a_leftover_is_erased_in_vim_insert_mode_and_left_whole_in_normal_mode() {
    let vim = || serde_json::json!({"editorMode": "vim"});
    let desk = Desk::new(Setup { settings: vim(), preferences: vim(), ..Setup::new("tmux", "") });
    desk.live.see("-- INSERT --");
    desk.leave(None);
    assert_eq!(desk.send(Some(NOW_LINE), &|| {}), (Delivery::Sent, None));
    assert!(desk.live.told(NOW_LINE).news.lines().any(|line| line == NOW_LINE));

    desk.live.see("Noted.");
    desk.live.terminal.type_text("\x1b");
    wait_for("normal mode", || (!desk.live.terminal.screen().contains("-- INSERT --")).then_some(()));
    desk.leave(None);
    let (delivery, left) = desk.send(Some(CARRY_ON_LINE), &|| {});
    assert_eq!(delivery, Delivery::Refused("the input box holds a draft".into()));
    assert!(left.is_some() && desk.holds("/clear"));
}

#[test]
fn nothing_is_pasted_until_the_keys_have_been_quiet() {
    let desk = Desk::new(Setup::new("tmux", ""));
    desk.live.submit("hello");
    desk.live.see("Noted.");
    let pressed = Instant::now();
    // Ctrl+E changes nothing in an empty box.
    desk.press_unseen("\x05");
    assert_eq!(desk.send(Some(NOW_LINE), &|| {}).0, Delivery::Sent);
    assert!(pressed.elapsed() >= Duration::from_secs(1));
    desk.live.told(NOW_LINE);
}

#[test]
fn a_new_backend_erases_or_adopts_what_another_left_in_the_box() {
    let desk = Desk::new(Setup::new("tmux", ""));
    let session = desk.live.registry()[0]["sessionId"].clone();
    desk.leave(None);
    assert_eq!(desk.send(Some(CARRY_ON_LINE), &|| {}), (Delivery::Sent, None));
    assert!(desk.live.told(CARRY_ON_LINE).news.lines().any(|line| line == CARRY_ON_LINE));
    assert_eq!(desk.live.registry()[0]["sessionId"], session);

    desk.leave(None);
    assert_eq!(desk.send(None, &|| {}), (Delivery::Sent, None));
    wait_for("the clear", || (desk.live.registry()[0]["sessionId"] != session).then_some(()));

    // The same words are the user's once ours have left the box.
    wait_for("an empty box", || desk.typist(&|| {}).probe(CALL_BUDGET).ok().filter(|probe| probe.obstacle.is_none()));
    desk.live.draft("/clear");
    let mut typist = desk.typist(&|| {});
    let probe = typist.probe(CALL_BUDGET).unwrap();
    assert_eq!(probe.obstacle, Some(Obstacle::Draft));
    let delivery =
        typist.submit(&NOW_LINE.parse().unwrap(), Attempt::new(&probe.token, &mut || Clearance::Go, CALL_BUDGET));
    assert!(matches!(delivery, Delivery::Refused(_)) && desk.holds("/clear"), "{delivery:?}");
}

#[test]
#[ignore = "it measures the figures in docs/backends.md"]
fn the_width_of_the_race() {
    const TRIES: usize = 20;
    let desk = Desk::new(Setup::new("tmux", ""));
    let mut draws = Vec::new();
    for _ in 0..TRIES {
        desk.await_box("");
        let start = Instant::now();
        desk.live.terminal.type_text("h");
        ctxswitch_sys::clock::poll(CALL_BUDGET, || desk.holds("h").then_some(())).unwrap();
        draws.push(start.elapsed());
        desk.live.terminal.type_text("\x7f");
    }
    draws.sort();
    println!("a key is seen drawn after {:?} at the median and {:?} at most", draws[TRIES / 2], draws[TRIES - 1]);
    let (by_person, by_program) = (|| desk.press("ψ"), || desk.live.terminal.type_text("ψ"));
    for (who, user) in [("an attached client", &by_person as &dyn Fn()), ("send-keys", &by_program)] {
        let mut lost = 0;
        for _ in 0..TRIES {
            let _ = desk.send(Some("[ctxswitch] A line."), user);
            let kept = wait_for("the box to settle", || ["", "ψ"].iter().position(|text| desk.holds(text)));
            // A key that came just after our Enter may take a moment longer.
            let late = || ctxswitch_sys::clock::poll(Duration::from_millis(500), || desk.holds("ψ").then_some(()));
            lost += usize::from(kept == 0 && late().is_none());
            desk.live.terminal.type_text("\x15");
            desk.await_box("");
        }
        println!("{who}: {lost} of {TRIES} keys that were sent just before our Enter left the box");
    }
}
