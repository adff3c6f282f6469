//! An interactive session, for the rows in which the screen matters.

use super::play::Session;
use crate::harness::agent::{Conversation, Move};
use crate::harness::{Live, Sandbox, Setup, wait_for};

const ESC: &str = "\x1b";
/// A copy of all that Claude Code writes to its terminal.
const OUTPUT: &str = "tmp/output";
const BEFORE: &str = "export CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION=0 CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS=1";

pub struct Screen {
    live: Live,
    shown: String,
}

impl Screen {
    fn has_status(&self, status: &str) -> bool {
        self.live.registry().first().is_some_and(|entry| entry["status"] == status)
    }

    fn look(&mut self) {
        self.shown += &self.live.terminal.screen();
    }

    /// Each title that was sent to the terminal's window.
    fn titles(&self) -> String {
        let output = std::fs::read(self.live.sandbox.root.join(OUTPUT)).unwrap();
        let output = String::from_utf8_lossy(&output);
        output.split("\x1b]2;").skip(1).filter_map(|rest| rest.split('\x07').next()).collect()
    }
}

impl Session for Screen {
    fn start(setup: Setup, model: impl Fn(&Conversation) -> Move + Send + Sync + 'static) -> Self {
        let setup = Setup { size: (200, 70), before: BEFORE, flags: "--teammate-mode in-process", ..setup };
        let live = setup.start(model);
        let copy = format!("cat > {}", live.sandbox.root.join(OUTPUT).display());
        live.terminal.run(&["pipe-pane", "-t", &live.terminal.pane, &copy]);
        Self { live, shown: String::new() }
    }

    fn sandbox(&self) -> &Sandbox {
        &self.live.sandbox
    }

    fn submit(&mut self, prompt: &str) {
        let terminal = &self.live.terminal;
        let draft = || {
            let screen = terminal.screen();
            // The input box is the last prompt sign that stands under a rule.
            let lines = Vec::from_iter(screen.lines());
            let found = lines.windows(2).rfind(|pair| pair[0].starts_with('─') && pair[1].starts_with('❯'));
            found.map(|pair| pair[1].trim_start_matches('❯').trim().to_owned())
        };
        // A prompt that was blocked or interrupted can be back in the box, so Ctrl-U comes first.
        terminal.type_text("\x15");
        terminal.type_text(prompt);
        wait_for("the prompt in the box", || draft().filter(|draft| draft == prompt));
        self.look();
        self.live.terminal.type_text("\r");
    }

    fn finish(&mut self, has_begun: &dyn Fn() -> bool, may_answer: &dyn Fn() -> bool) -> bool {
        let mut had_dialog = false;
        wait_for("the turn to end", || {
            let has_begun = has_begun();
            let screen = self.live.terminal.screen();
            if self.has_status("waiting") && screen.contains("Do you want to proceed?") && may_answer() {
                had_dialog = true;
                self.look();
                self.escape();
                wait_for("the dialog to close", || (!self.has_status("waiting")).then_some(()));
            }
            if screen.contains("❯ No, leave it out") {
                self.live.terminal.type_text("\x1b[B");
                wait_for("the other answer", || self.live.terminal.screen().contains("❯ Yes, add it").then_some(()));
            }
            if screen.contains("Yes, for this session") || screen.contains("❯ Yes, add it") {
                // `/add-dir` asks. One more Enter would do no harm, since the box is empty.
                self.live.terminal.type_text("\r");
            }
            (has_begun && self.has_status("idle") && !screen.contains("esc to interrupt")).then_some(())
        });
        self.look();
        had_dialog
    }

    fn escape(&mut self) {
        self.live.terminal.type_text(ESC);
    }

    fn restart(&mut self, _: &[&str]) {
        panic!("only `claude -p` is restarted");
    }

    fn shown(&mut self) -> String {
        self.look();
        format!("{}{}", self.shown, self.titles())
    }
}
