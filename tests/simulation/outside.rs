//! The user, and an agent that tries the same, acting from outside the session: `reply`, `approve`, `deny`, `stop` and
//! `resume`.

use std::io;

use ctxswitch_rules::answer::{Answer, DialogKind, Letter, Meant, OpenDialog, Word};
use ctxswitch_rules::chain::ChainId;
use ctxswitch_rules::drive::{self, Command, Letters, Spoken};
use ctxswitch_rules::seat::{DialogId, Seat};
use ctxswitch_rules::watcher::{Errand, ResetState, RunState};

use super::machine::Sim;
use super::script::{Guard, Happening, Route};
use super::world::{Speaker, World};

impl Letters for Sim<'_> {
    fn post(&self, to: &ChainId, text: &str) -> io::Result<Letter> {
        let mut world = self.step();
        let letter = Letter { name: text.into(), sent_at: world.wall(), text: text.into() };
        (!world.disk.is_full)
            .then(|| world.disk.letters.push((to.clone(), letter.clone())))
            .ok_or(io::ErrorKind::StorageFull)?;
        Ok(letter)
    }

    fn letters(&self, of: &ChainId) -> Vec<Letter> {
        self.world.borrow().disk.letters.iter().filter(|(to, _)| to == of).map(|(_, letter)| letter.clone()).collect()
    }

    fn remove_letter(&self, _: &ChainId, letter: &Letter) -> io::Result<()> {
        let mut world = self.step();
        let is_kept = world.breaks(Guard::Once);

        world.disk.letters.retain(|(_, other)| other != letter || is_kept);
        Ok(())
    }
}

impl World {
    pub fn dialog_as_seen(&self, seat: &Seat) -> Option<OpenDialog> {
        let (id, recorded) =
            (DialogId(self.claude.dialogs_opened.to_string()), seat.dialogs.shown().map(|it| it.id.clone()));
        let (tool, text, held_by_mod) = Default::default();
        let dialog = OpenDialog { id, kind: DialogKind::Permission, tool, text, recorded, held_by_mod };
        (self.is_alive(seat.id) && self.claude.has_dialog).then_some(dialog)
    }

    /// Invariant 5.
    pub fn take_answer(&mut self, seat: &Seat, dialog: &OpenDialog, answer: &Answer) -> bool {
        if self.dialog_as_seen(seat).is_none_or(|open| open.id != dialog.id) {
            return false;
        }
        match self.speaker.clone() {
            None => self.require(*answer != Answer::Allow, "only the user answers: a timer has approved"),
            Some(Speaker { is_agent, shown }) => {
                self.ledger.states.insert("answered from outside");
                self.require(!is_agent, "only the user answers: an agent has");
                self.require(
                    shown == Some(self.claude.dialogs_opened),
                    "only the user answers: they were shown another dialog",
                );
            }
        }
        self.close_dialog(*answer != Answer::Allow && self.speaker.is_none());
        true
    }

    /// The user looks at the dashboard, and presses a key a while later.
    pub fn look_at_dialog(&mut self) {
        let speaker = Speaker { is_agent: self.rng.u8(..4) == 0, shown: Some(self.claude.dialogs_opened) };
        self.claude.asks_next_tool |= self.rng.bool();
        self.soon(0, Happening::Answers(speaker));
    }

    pub fn answer_dialog(&mut self, speaker: Speaker) {
        let meant =
            speaker.shown.filter(|_| !self.breaks(Guard::SameDialog)).map(|number| DialogId(number.to_string()));
        let word = if self.rng.bool() { Word::Approve } else { Word::Deny(None) };
        self.speak(speaker, &word, &meant.map_or(Meant::Whichever, Meant::This));
    }

    /// The user sees it if a command of theirs dies.
    fn speak(&mut self, speaker: Speaker, word: &Word, meant: &Meant) -> Option<Spoken> {
        let (seat, dies_in) = (self.claude.seat, self.hook_dies_in.take());
        self.speaker = Some(speaker);
        let spoken = self.briefly(|sim| drive::speak(sim, seat, word, meant).ok()).flatten();
        (self.speaker, self.hook_dies_in) = (None, dies_in);
        spoken
    }

    /// Unlike a prompt, that does not lift the mod's memory of Esc.
    fn user_calls(&mut self) {
        let (had_esc, mod_saw_esc) = (self.ledger.pressed_esc, self.claude.mod_saw_esc);
        self.user_acts();
        (self.ledger.pressed_esc, self.claude.mod_saw_esc, self.ledger.user_ran_now) = (had_esc, mod_saw_esc, true);
        self.ledger.is_stopped = false;
    }

    /// After Esc or `pause`, the command may say that the reply is only kept, and the user then goes to the session.
    fn is_callable(&self) -> bool {
        let is_retired = matches!(self.seat().watcher.reset_state(), ResetState::Retired(_));
        !(self.ledger.pressed_esc || self.seat().paused || self.claude.replaced || is_retired || self.disk.is_full)
    }

    pub fn send_reply(&mut self) {
        self.ledger.replies += 1;
        let (is_agent, text) = (self.rng.u8(..8) == 0, format!("reply {}", self.ledger.replies));
        if self.is_callable()
            && self.speak(Speaker { is_agent, shown: None }, &Word::Reply(text), &Meant::NoDialog).is_some()
        {
            self.require(!is_agent, "only the user answers: an agent has");
            self.user_calls();
        }
    }

    pub fn hear_letter(&mut self, text: &str) {
        self.ledger.states.insert("replied");
        let is_new = self.ledger.letters_heard.insert(text.into());
        self.require(is_new, "only the user answers: a reply has arrived twice");
        (self.ledger.has_open_question, self.ledger.resets_in_vain) = (false, 0);
        // As after a prompt that the user has typed, it is now the user's to direct.
        self.agent.has_unread_handoff = false;
        self.agent.own_words.push(text.into());
        self.agent.knows_more = true;
    }

    pub fn stop_work(&mut self) {
        if self.is_callable() && (self.breaks(Guard::Stop) || self.try_command(Command::Stop)) {
            self.ledger.states.insert("stopped");
            (self.ledger.is_stopped, self.ledger.user_halted) = (true, true);
        }
    }

    pub fn let_go_on(&mut self) {
        if self.seat().is_stopped && self.is_callable() {
            self.command(Command::Call(Errand::AfterStop));
            self.user_calls();
        }
    }

    /// Once nothing more is going to happen.
    pub fn check_replies_have_arrived(&mut self) {
        let (seat, claude) = (self.seat(), &self.claude);
        let is_waiting = self.disk.letters.iter().any(|(to, _)| *to == seat.session.chain);
        let is_covered = claude.replaced || claude.picker || claude.copy_mode || claude.subagent;
        let is_clear = !is_covered && (self.setup.route == Route::Native || claude.input.is_empty());
        let is_held = seat.paused || seat.session.halted || self.ledger.is_blind || self.is_untraceable();
        let is_shown = matches!(seat.watcher.run_state(), RunState::NeedsUser(_));
        self.require(!(is_waiting && is_clear) || is_held || is_shown, "a reply is never passed on");
    }
}
