//! What the user says from outside a session: an answer goes to its dialog, and anything else waits as a letter until a
//! prompt or a hook can pass it on.

use std::time::Duration;

use super::call::{Command, Prompt};
use super::driver::{Driver, Role};
use super::storage::{Letters, Seats};
use super::telemetry::observe;
use super::world::World;
use crate::answer::{Answer, Letter, Meant, OpenDialog, Word};
use crate::chain::SaidKind;
use crate::error::{Error, Result};
use crate::place::SeatId;
use crate::watcher::{Errand, Message, Occasion};
use crate::{Activity, clock, text, texts};

/// A dialog can be answered from outside this soon after it has opened, or never.
const OPENING_WAIT: Duration = Duration::from_secs(3);
/// Of the call that a denial's reason is kept with.
const MAX_CALL: usize = 200;

pub enum Spoken {
    Answered(OpenDialog, Answer),
    Posted(Letter),
}

/// For a command that only the user may run. `harm` is what an agent could do with it.
pub fn refuse_agents(is_under_agent: bool, command: &str, harm: &str) -> Result<()> {
    match is_under_agent {
        true => Err(Error::refused(
            format!("an agent could run this, and so {harm}"),
            format!("Run `ctxswitch {command}` in a terminal of your own."),
        )),
        false => Ok(()),
    }
}

pub fn speak(world: &impl World, id: SeatId, word: &Word, meant: &Meant) -> Result<Spoken> {
    refuse_agents(world.is_under_agent(), word.command(), "answer for you")?;
    let mut driver = Driver::open(world, id, Role::Command)?;
    driver.release()?;
    let look = || {
        let seat = world.store().seat(id).unwrap_or_else(|_| driver.seat.clone());
        let is_waiting = || *meant == Meant::Whichever && observe(world, &seat).activity == Some(Activity::Waiting);
        Some(world.open_dialog(&seat)).filter(|open| open.is_some() || !is_waiting())
    };
    let found = clock::poll(world, OPENING_WAIT, look);
    let open = found.clone().flatten();
    if found.is_none() && !matches!(word, Word::Reply(_)) {
        return Err(Error::refused("its dialog cannot be answered from outside", "`ctxswitch attach` goes to it."));
    }
    let Some((answer, open)) = word.answer_to(open.as_ref(), meant)?.zip(open) else {
        let letter = world.store().post(&driver.seat.session.chain, word.text().unwrap_or_default())?;
        let done = driver.locked(|driver| driver.obey(Command::Call(Errand::Reply)));
        // The user is told that it has failed, and would send it again.
        let chain = driver.seat.session.chain.clone();
        driver.close(done).inspect_err(|_| drop(world.store().remove_letter(&chain, &letter)))?;
        return Ok(Spoken::Posted(letter));
    };
    if !world.answer(&driver.seat, &open, &answer) {
        return Err(Error::refused(
            format!("dialog {} has just been answered, or has closed", open.id),
            "Nothing was sent.",
        ));
    }
    // Claude Code reports the answer to a question, and an approved plan, to our hooks.
    if let (Answer::Deny(_), Some(why)) = (&answer, word.text()) {
        let call = text::one_line(&text::clip(&open.text, MAX_CALL));
        driver.keep_said(SaidKind::Answer, &texts::user::kept_denial(open.kind, &call, why), world.now())?;
    }
    let _ = driver.change(|seat| open.recorded.iter().for_each(|id| seat.dialogs.note_answered(id)));
    Ok(Spoken::Answered(open, answer))
}

impl<W: World> Driver<'_, W> {
    /// The mod submits a letter as the user's own prompt.
    pub(super) fn note_letter_arrived(&self, prompt: &Prompt) {
        let chain = &self.seat.session.chain;
        let first = self.store.letters(chain).into_iter().next();
        first.filter(|it| it.text.trim() == prompt.text.trim()).map(|letter| self.store.remove_letter(chain, &letter));
    }

    /// At a hook whose words the model is about to get.
    pub(super) fn pass_letters_on(&mut self) -> Result<()> {
        let is_heard = self.reply.end_turn.is_none() && self.reply.refusal.is_none();
        let chain = self.seat.session.chain.clone();
        if !is_heard || self.store.letters(&chain).is_empty() {
            return Ok(());
        }
        self.locked(|this| {
            if !this.seat.watcher.can_take_letters(this.around.occasion) {
                return Ok(());
            }
            let (mut messages, now) = (Vec::new(), this.world.now());
            let passed = this.store.letters(&chain).into_iter().try_for_each(|letter| {
                this.keep_said(SaidKind::Reply, &letter.text, letter.sent_at)?;
                this.store.remove_letter(&chain, &letter)?;
                this.seat.session.hear_user(now);
                (this.around.occasion == Occasion::Prompt).then(|| this.seat.watcher.note_prompt_has_letters());
                messages.push(Message::Letter {
                    text: letter.text,
                    is_mid_turn: this.around.occasion == Occasion::Boundary,
                });
                Ok(())
            });
            this.reply.to_model.splice(..0, messages);
            passed
        })?;
        self.take_up_kept_questions()
    }
}
