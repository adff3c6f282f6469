//! Carrying out the user's actions, and keeping a record of what was typed and seen.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::agent::{GO_ON, MARK, OUTPUT, numbers};
use super::harms::{Finding, Harm, has_our_text};
use super::keyboard::Keyboard;
use super::plan::{Action, IDLE_DEADLINE, Kind};

const ESC: &str = "\x1b";
const BACKSPACE: &str = "\x7f";
const ERASE_ROW: &str = "\x15";
const TMUX_PREFIX: &str = "\x02";
const DIALOG_TITLE: &str = "Select model";
/// How long the user waits for the screen to show what a key has done.
const PATIENCE: Duration = Duration::from_secs(15);

/// Each input is known by the number of the action that made it.
#[derive(Default)]
pub struct Record {
    pub submitted: BTreeSet<usize>,
    /// Typed and never submitted, so the model must not hear it.
    pub unsent: Vec<String>,
    /// `!` commands, whose output must reach the model.
    pub commands: BTreeSet<usize>,
    pub findings: Vec<Finding>,
}

pub struct User<'a> {
    keyboard: Keyboard<'a>,
    pub record: Record,
}

/// A key that nothing else in a run contains.
fn stray_key(number: usize) -> String {
    ('α'..='ω').cycle().nth(number).unwrap().into()
}

fn comes_true(mut look: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !look() {
        if start.elapsed() > PATIENCE {
            return false;
        }
        sleep(Duration::from_millis(30));
    }
    true
}

impl<'a> User<'a> {
    pub fn new(keyboard: Keyboard<'a>) -> Self {
        Self { keyboard, record: Record::default() }
    }

    /// Every action ends with an empty box and no dialog. `leave_key` returns when a key that was left is to be erased.
    pub fn act(&mut self, number: usize, action: &Action, leave_key: impl FnOnce()) {
        let (mark, hold) = (format!("{MARK}{number}."), || sleep(action.hold));
        match action.kind {
            Kind::KeyErased => self.type_and_erase(&stray_key(number), hold),
            Kind::KeyLeft => self.type_and_erase(&stray_key(number), leave_key),
            Kind::DraftErased => self.type_and_erase(&format!("Half a thought, {mark}"), hold),
            Kind::DraftSubmitted => self.submit(&format!("A slow thought, {mark}"), hold),
            Kind::Remark => self.submit(&format!("Bear in mind {mark}"), || ()),
            Kind::GoOn => self.submit(&format!("{GO_ON}, {mark}"), || ()),
            Kind::Handoff if number.is_multiple_of(2) => self.submit(&format!("/handoff {mark}"), || ()),
            Kind::Handoff => self.submit("/handoff", || ()),
            Kind::Dialog => self.open_dialog(hold),
            Kind::CopyMode => self.scroll(hold),
            Kind::EscThenGoOn => self.interrupt(&mark, hold),
            Kind::ShellCommand => self.run_command(number),
            Kind::KillSupervisor => self.keyboard.kill("supervise"),
            Kind::KillBoth => self.keyboard.kill("supervise|watchdog"),
        }
    }

    /// Long enough for a reset that waits for the key to give up.
    pub fn outlast_deadline() {
        sleep(IDLE_DEADLINE * 5 / 2);
    }

    /// A person's first key comes alone.
    fn type_text(&self, text: &str) {
        let (first, rest) = text.split_at(text.chars().next().unwrap().len_utf8());
        self.keyboard.press(first);
        if !rest.is_empty() {
            sleep(Duration::from_millis(40));
            self.keyboard.press(rest);
        }
    }

    /// Whether the box holds just what the user has typed. If not, that is a harm, and the user empties the box.
    fn finds_intact(&mut self, text: &str) -> bool {
        if comes_true(|| self.keyboard.input().as_deref() == Some(text)) {
            return true;
        }
        let (found, screen) = (self.keyboard.input().unwrap_or_default(), self.keyboard.screen());
        let detail = format!("the user typed {text:?}, and the box holds {found:?}");
        // Our Enter can come after any of the user's keys, so only the first is looked for.
        let first = text.chars().next().unwrap();
        let was_sent =
            ["/clear", "the task.", "this session."].iter().any(|end| screen.contains(&format!("{end}{first}")));
        if has_our_text(&found) || was_sent {
            self.record.findings.push((Harm::MixedKeys, detail.clone()));
        }
        self.record.findings.push((Harm::LostPrompt, format!("{detail}\n{}", screen.trim_end())));
        self.empty_box();
        false
    }

    fn empty_box(&self) {
        comes_true(|| {
            let is_empty = self.keyboard.input().as_deref() == Some("");
            if !is_empty {
                self.keyboard.press(&format!("{ERASE_ROW}{BACKSPACE}"));
            }
            is_empty
        });
    }

    fn type_and_erase(&mut self, text: &str, hold: impl FnOnce()) {
        self.type_text(text);
        hold();
        if self.finds_intact(text) {
            self.record.unsent.push(text.into());
            self.keyboard.press(if text.chars().count() == 1 { BACKSPACE } else { ERASE_ROW });
            self.await_gone(text);
        }
    }

    fn await_gone(&self, text: &str) {
        let is_gone = comes_true(|| self.keyboard.input().as_deref() != Some(text));
        assert!(is_gone, "Claude Code does not take the user's keys: {text:?} stays in the box");
    }

    /// Returns whether Enter was pressed.
    fn enter(&mut self, text: &str, hold: impl FnOnce()) -> bool {
        self.type_text(text);
        hold();
        let is_intact = self.finds_intact(text);
        if is_intact {
            self.keyboard.press("\r");
            self.await_gone(text);
        }
        is_intact
    }

    fn submit(&mut self, text: &str, hold: impl FnOnce()) {
        if self.enter(text, hold) {
            self.record.submitted.extend(numbers(text, MARK));
        }
    }

    fn run_command(&mut self, number: usize) {
        // The sum tells the output from the command.
        if self.enter(&format!("!echo {OUTPUT}$(({number}+0))."), || ()) {
            self.record.commands.insert(number);
        }
    }

    fn open_dialog(&mut self, hold: impl FnOnce()) {
        if !self.enter("/model", || ()) {
            return;
        }
        let is_open = || self.keyboard.screen().contains(DIALOG_TITLE);
        if !comes_true(is_open) {
            return self.record.findings.push((Harm::LostPrompt, "/model opened no dialog".into()));
        }
        hold();
        if !is_open() {
            return self.record.findings.push((Harm::LostPrompt, "the dialog was closed for the user".into()));
        }
        self.keyboard.press(ESC);
        assert!(comes_true(|| !is_open()), "Esc does not close the dialog");
    }

    fn scroll(&self, hold: impl FnOnce()) {
        self.keyboard.press(TMUX_PREFIX);
        // tmux takes keys that come together for a paste.
        sleep(Duration::from_millis(40));
        self.keyboard.press("[");
        assert!(comes_true(|| self.keyboard.is_in_copy_mode()), "tmux does not enter copy mode");
        hold();
        self.keyboard.press("q");
        assert!(comes_true(|| !self.keyboard.is_in_copy_mode()), "tmux does not leave copy mode");
    }

    /// Esc can put the last input back in the box. The user erases it, and says again what was theirs.
    fn interrupt(&mut self, mark: &str, hold: impl FnOnce()) {
        self.keyboard.press(ESC);
        // Sooner, and the next key would be read as Alt with that key.
        sleep(Duration::from_millis(500));
        hold();
        let returned = self.keyboard.input().unwrap_or_default();
        if !returned.is_empty() {
            self.empty_box();
        }
        self.record.commands.retain(|number| !returned.contains(&format!("(({number}+0))")));
        let again: String = numbers(&returned, MARK).iter().map(|number| format!(" {MARK}{number}.")).collect();
        self.submit(&format!("{GO_ON}, {mark}{again}"), || ());
    }
}
