//! The dashboard, in a real tmux.

use crate::harness::agent::{Move, bash};
use crate::harness::{Live, Setup, TASK, binary, wait_for};

/// A tmux session of its own, in which `line` runs between two looks at the terminal's settings.
struct Window<'a>(&'a Live);

impl<'a> Window<'a> {
    fn open(live: &'a Live, line: &str) -> Self {
        let script = format!("before=$(stty -g); {line}; [ $before = $(stty -g) ] && echo as it was; read -r _");
        let project = live.sandbox.project().display().to_string();
        live.terminal.run(&[
            "new-session",
            "-d",
            "-s",
            "board",
            "-x",
            "80",
            "-y",
            "24",
            "-c",
            &project,
            "sh",
            "-c",
            &script,
        ]);
        Self(live)
    }

    #[track_caller]
    fn see(&self, text: &str) {
        let screen = || self.0.terminal.run(&["capture-pane", "-p", "-t", "board:"]);
        let seen = ctxswitch_sys::clock::poll(crate::harness::PATIENCE, || screen().contains(text).then_some(()));
        assert!(seen.is_some(), "{text:?} is not on:\n{}", screen());
    }

    fn press(&self, keys: &[&str]) {
        self.0.terminal.run(&[&["send-keys", "-t", "board:"], keys].concat());
    }

    /// A key that comes just after its row has changed is turned down.
    #[track_caller]
    fn act(&self, key: &str) {
        let screen = || self.0.terminal.run(&["capture-pane", "-p", "-t", "board:"]);
        wait_for(key, || {
            // Any key takes the last message away.
            self.press(&["Home"]);
            let before = wait_for("no message", || Some(screen()).filter(|it| !it.contains("Look again")));
            self.press(&[key]);
            wait_for("the key's effect", || Some(screen()).filter(|now| *now != before))
                .find("Look again")
                .is_none()
                .then_some(())
        });
    }

    #[track_caller]
    fn assert_given_back(&self) {
        self.see("as it was");
        assert_eq!(
            self.0.terminal.run(&["display", "-p", "-t", "board:", "#{alternate_on} #{cursor_flag}"]).trim(),
            "0 1"
        );
    }
}

#[test]
fn a_session_is_dealt_with_from_the_dashboard() {
    let live = Setup { tokens: |_| 20_000, ..Setup::new("auto", "") }.start(|heard| match heard.replies {
        0 => bash("touch approved"),
        1 => Move::Say("Which database do you want?".into()),
        _ => Move::Say("It is SQLite, then.".into()),
    });
    // Outside tmux's own variables, `attach` lends it the terminal.
    let window = Window::open(&live, &format!("env -u TMUX {}", binary().display()));
    window.see("nothing needs you");
    live.submit(TASK);
    window.see("command: touch approved");
    window.act("a");
    window.see("? Which database do you want?");
    live.await_file("approved");
    window.act("r");
    window.press(&["日本語 and SQLite", "Enter"]);
    live.told("日本語 and SQLite");
    window.see("It is SQLite, then.");
    window.act("v");
    window.see("Last words");
    window.press(&["q"]);
    window.act("Enter");
    window.see("manual mode on");
    window.press(&["C-b", "d"]);
    window.see("nothing needs you");
    window.press(&["q"]);
    window.assert_given_back();
}

#[test]
#[ignore = "it is the program of the next test"]
fn panics() {
    ctxswitch_dashboard::run(|| panic!("on purpose"), || std::process::Command::new("false")).unwrap();
}

#[test]
fn the_terminal_is_given_back_after_a_panic() {
    let live = Setup::new("auto", "").start(|_| Move::Say("Done.".into()));
    let line =
        format!("{} --ignored --exact dashboard::panics --nocapture", std::env::current_exe().unwrap().display());
    let window = Window::open(&live, &line);
    window.assert_given_back();
    window.see("on purpose");
}
