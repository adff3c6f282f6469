//! Makes any multiplexer a safe backend. Every rule about typing is here.
//!
//! A send has three steps: paste; read the screen until the box holds exactly that text; ask the engine once more,
//! then press Enter. A blind Enter would approve a permission dialog. Only text that we pasted is ever deleted.

use std::time::Duration;

use ctxswitch_rules::clock::{Clock, Steady};
use ctxswitch_rules::reset::{CALM, describe};
use ctxswitch_rules::screen::{InputBox, ScreenReader};
use ctxswitch_rules::{
    Activity, Attempt, Backend, BackendError, Clearance, Delivery, Edit, Line, Multiplexer, Obstacle, Pane, Pid, Probe,
    Token, View, texts,
};

/// How long our text may stay in the box before its Enter counts as lost.
const ENTER_GRACE: Duration = Duration::from_millis(700);
const MAX_ENTERS: usize = 3;
/// How long after a draft was last seen the user still counts as typing.
const QUIET: Duration = Duration::from_secs(1);
/// The part of a send's budget that is kept for taking our text back.
const TAKE_BACK: Duration = Duration::from_millis(500);

/// Finds a command that clears and that the user has not replaced.
pub type ClearCommand<'a> = Box<dyn Fn() -> Option<Line> + 'a>;

pub struct Typist<'a, M: ?Sized> {
    multiplexer: Box<M>,
    pane: Pane,
    host: Pid,
    read_screen: ScreenReader,
    clear_command: ClearCommand<'a>,
    clock: &'a dyn Clock,
    /// Our text that is in the box or on its way there.
    pasted: Option<Pasted>,
    /// When a probe last found a draft of the user's.
    draft_seen_at: Option<Steady>,
}

struct Pasted {
    line: Line,
    /// Until it has been seen in the box, it may still arrive.
    seen: bool,
    /// Whether the keys that delete it were sent. They can be late, so it must not be adopted or erased again.
    erased: bool,
}

struct Look {
    view: View,
    input: InputBox,
    /// What is in the way, apart from the contents of the box.
    obstacle: Option<Obstacle>,
}

impl Look {
    fn holds(&self, line: &str) -> bool {
        matches!(&self.input, InputBox::Draft(draft) if draft.is_exactly(line))
    }

    fn starts_with(&self, line: &Line) -> bool {
        matches!(&self.input, InputBox::Draft(draft) if draft.starts_with(line.as_str()))
    }

    fn box_obstacle(&self) -> Option<Obstacle> {
        match self.input {
            InputBox::Empty => None,
            InputBox::Draft(_) => Some(Obstacle::Draft),
            InputBox::LimitMenu => Some(Obstacle::Dialog),
            InputBox::Unknown => Some(Obstacle::UnknownLayout),
        }
    }

    /// A guess at busyness is left to the engine, which has better evidence.
    fn hindrance(&self, past_agents: bool) -> Option<Obstacle> {
        let active = match self.view.activity {
            None | Some(Activity::Idle | Activity::Shell) => false,
            Some(Activity::Busy) => !past_agents,
            Some(_) => true,
        };
        self.obstacle.filter(|obstacle| *obstacle != Obstacle::LooksBusy).or(active.then_some(Obstacle::LooksBusy))
    }
}

impl<'a, M: Multiplexer + ?Sized> Typist<'a, M> {
    /// Types into `pane` for as long as the process `host` is in it.
    pub fn new(
        multiplexer: Box<M>,
        pane: Pane,
        host: Pid,
        read_screen: ScreenReader,
        clear_command: ClearCommand<'a>,
        clock: &'a dyn Clock,
    ) -> Self {
        Self { multiplexer, pane, host, read_screen, clear_command, clock, pasted: None, draft_seen_at: None }
    }

    fn look(&mut self, deadline: Steady) -> Result<Look, BackendError> {
        let view = self.multiplexer.view(&self.pane, self.host, self.left(deadline))?;
        self.pane = view.pane.clone();
        let screen = (self.read_screen)(&view.screen, view.cursor);
        let certain = view.obstacle.filter(|obstacle| !matches!(obstacle, Obstacle::LooksBusy | Obstacle::Typing));
        let look = Look { obstacle: certain.or(screen.hint).or(view.obstacle), input: screen.input, view };
        if let (Some(pasted), InputBox::Draft(draft)) = (&mut self.pasted, &look.input) {
            pasted.seen |= look.starts_with(&pasted.line) || draft.rows.concat().contains(pasted.line.as_str());
        }
        Ok(look)
    }

    /// The line that we pasted, here or in another process, if it is all that the box holds. The user can type
    /// `/clear` too, so the text alone proves nothing.
    fn leftover(&self, look: &Look) -> Option<Line> {
        let mut pasted =
            self.pasted.iter().filter(|pasted| !pasted.erased).map(|pasted| &pasted.line).chain(&look.view.pasted);
        pasted.find(|line| look.holds(line.as_str())).cloned()
    }

    fn left(&self, deadline: Steady) -> Duration {
        deadline.since(self.clock.steady())
    }

    /// Waits a little longer each time. Returns false once `deadline` has passed.
    fn nap(&self, since: Steady, deadline: Steady) -> bool {
        let waited = self.clock.steady().since(since);
        self.clock.sleep((waited / 8).clamp(Duration::from_millis(2), Duration::from_millis(100)));
        self.clock.steady() < deadline
    }

    fn send(&mut self, line: &Line, mut attempt: Attempt<'_>) -> Delivery {
        let start = self.clock.steady();
        let (deadline, end) = (start + (attempt.budget - TAKE_BACK.min(attempt.budget / 4)), start + attempt.budget);
        if let Err(why) = self.put_in_box(line, &mut attempt, deadline) {
            return Delivery::Refused(why);
        }
        let (mut tries, mut pressed) = (0, false);
        let why = loop {
            let look = match self.await_alone(line, &mut attempt, deadline) {
                Ok(look) => look,
                Err(why) => break format!("Enter was withheld: {why}"),
            };
            let why = match self.multiplexer.edit_if_unchanged(&look.view, Edit::Enter, self.left(end)) {
                Delivery::Refused(why) => why,
                Delivery::Unknown(why) => {
                    pressed = true;
                    break why;
                }
                Delivery::Sent if self.await_gone(line, &mut attempt, deadline) => {
                    self.pasted = None;
                    return Delivery::Sent;
                }
                Delivery::Sent => {
                    pressed = true;
                    "Enter had no effect".into()
                }
            };
            tries += 1;
            if tries == MAX_ENTERS {
                break why;
            }
        };
        if pressed {
            self.pasted = None;
            return Delivery::Unknown(format!("{why}; `{line}` may be left in the input box"));
        }
        self.take_back(line, end);
        Delivery::Refused(why)
    }

    /// Pastes `line` into an empty box, unless an earlier send has left it there. Another leftover is erased first.
    fn put_in_box(&mut self, line: &Line, attempt: &mut Attempt<'_>, deadline: Steady) -> Result<(), String> {
        let mut look = self.look(deadline).map_err(|error| error.to_string())?;
        if look.view.pane.id != attempt.token.0 {
            return Err("the pane has moved".into());
        }
        let leftover = self.leftover(&look);
        // Nobody else writes our own lines, so one of those is adopted whoever pasted it.
        let present = leftover.as_ref() == Some(line) || (!line.as_str().starts_with('/') && look.holds(line.as_str()));
        if let Some(other) = leftover.filter(|_| !present && look.hindrance(attempt.past_agents).is_none()) {
            self.take_back(&other, self.clock.steady() + self.left(deadline) / 2);
            look = self.look(deadline).map_err(|error| error.to_string())?;
        }
        if let Some(obstacle) = look.hindrance(attempt.past_agents).or(look.box_obstacle().filter(|_| !present)) {
            return Err(describe(obstacle).detail);
        }
        if !present && self.pasted.as_ref().is_some_and(|pasted| !pasted.seen) {
            return Err("our text was pasted and has not appeared in the input box".into());
        }
        if let Clearance::Hold(why) | Clearance::Abort(why) = (attempt.recheck)() {
            return Err(why);
        }
        let paste = || self.multiplexer.edit_if_unchanged(&look.view, Edit::Paste(line), self.left(deadline));
        if !present && let Delivery::Refused(why) = paste() {
            return Err(why);
        }
        self.pasted = Some(Pasted { line: line.clone(), seen: present, erased: false });
        Ok(())
    }

    /// Waits until the box holds `line` alone and the engine has just said go.
    fn await_alone(&mut self, line: &Line, attempt: &mut Attempt<'_>, deadline: Steady) -> Result<Look, String> {
        let since = self.clock.steady();
        // After a spell of activity, its traces need time to reach the engine.
        let mut not_before = since;
        loop {
            let alone = match self.look(deadline) {
                Err(BackendError::NotHosted(why)) => return Err(why),
                Err(error) => Err(error.to_string()),
                Ok(look) if look.starts_with(line) && !look.holds(line.as_str()) => {
                    self.draft_seen_at = Some(self.clock.steady());
                    return Err(describe(Obstacle::Typing).detail);
                }
                Ok(look) => match look.hindrance(attempt.past_agents) {
                    // The key may be one that has yet to be drawn, so our text is not left in its way.
                    Some(Obstacle::Typing) if look.starts_with(line) => return Err(describe(Obstacle::Typing).detail),
                    Some(obstacle) => Err(describe(obstacle).detail),
                    None if look.holds(line.as_str()) => Ok(look),
                    None => Err("our text was not seen alone in the box".into()),
                },
            };
            let why = match ((attempt.recheck)(), alone) {
                (Clearance::Abort(why), _) => return Err(why),
                (Clearance::Hold(why), _) => {
                    not_before = self.clock.steady() + CALM;
                    why
                }
                (Clearance::Go, Err(why)) => why,
                (Clearance::Go, Ok(look)) if self.clock.steady() >= not_before => return Ok(look),
                (Clearance::Go, Ok(_)) => "the session did not settle".into(),
            };
            if !self.nap(since, deadline) {
                return Err(why);
            }
        }
    }

    /// Whether the session has taken the line. False if it is still there after the grace.
    fn await_gone(&mut self, line: &Line, attempt: &mut Attempt<'_>, deadline: Steady) -> bool {
        let since = self.clock.steady();
        let mut looked = since;
        while self.nap(since, deadline.min(since + ENTER_GRACE)) {
            // Hooks usually tell first, and looking takes processor time from Claude Code just when it needs it.
            if matches!((attempt.recheck)(), Clearance::Abort(_)) {
                return true;
            }
            if self.clock.steady().since(looked) >= ENTER_GRACE / 5 {
                looked = self.clock.steady();
                if !self.look(deadline).is_ok_and(|look| look.holds(line.as_str())) {
                    return true;
                }
            }
        }
        false
    }

    /// Erases `line` from the start of the box, and leaves what the user has typed after it. The keys are sent at most
    /// once, and only where the multiplexer itself has a note that it pasted this line.
    fn take_back(&mut self, line: &Line, deadline: Steady) {
        let (since, mut sent) = (self.clock.steady(), false);
        // Outside ASCII, one key can delete several characters.
        while line.as_str().is_ascii()
            && let Ok(look) = self.look(deadline)
        {
            let in_reach =
                matches!(look.obstacle, None | Some(Obstacle::Typing | Obstacle::LooksBusy | Obstacle::Queued));
            match &look.input {
                // The user's `!` was meant for an empty box, where it turns shell mode on. After our text it did not.
                InputBox::Draft(draft) if sent && in_reach && draft.starts_with("!") => {
                    self.pasted = None;
                    let retype = Edit::RetypeShellMark { rows: draft.rows.len() };
                    let delivery = self.multiplexer.edit_if_unchanged(&look.view, retype, self.left(deadline));
                    if !matches!(delivery, Delivery::Refused(_)) {
                        return;
                    }
                }
                InputBox::Empty | InputBox::Draft(_) if sent && !look.starts_with(line) => {
                    self.pasted = None;
                    return;
                }
                _ if sent => {}
                _ if look.view.pasted.as_ref() != Some(line) || !in_reach => return,
                InputBox::Draft(draft) if draft.starts_with(line.as_str()) => {
                    let erase = Edit::EraseFirst { characters: line.as_str().len(), rows: draft.rows.len() };
                    let delivery = self.multiplexer.edit_if_unchanged(&look.view, erase, self.left(deadline));
                    sent = !matches!(delivery, Delivery::Refused(_));
                    self.pasted = Some(Pasted { line: line.clone(), seen: true, erased: sent });
                }
                InputBox::Empty if self.pasted.as_ref().is_some_and(|pasted| !pasted.seen) => {}
                _ => return,
            }
            if !self.nap(since, deadline) {
                return;
            }
        }
    }
}

impl<M: Multiplexer + ?Sized> Backend for Typist<'_, M> {
    fn probe(&mut self, budget: Duration) -> Result<Probe, BackendError> {
        let deadline = self.clock.steady() + budget;
        let look = self.look(deadline)?;
        // Once our text has left the box, the same words there again would be the user's.
        if look.input == InputBox::Empty && self.pasted.as_ref().is_none_or(|pasted| pasted.seen) {
            self.pasted = None;
            if look.view.pasted.is_some() {
                self.multiplexer.forget_paste(&self.pane, self.left(deadline));
            }
        }
        let is_ours = self.leftover(&look).is_some() || texts::ERRAND_LINES.iter().any(|(_, line)| look.holds(line));
        let (now, in_box) = (self.clock.steady(), look.box_obstacle().filter(|_| !is_ours));
        if in_box == Some(Obstacle::Draft) {
            self.draft_seen_at = Some(now);
        }
        let typing = self.draft_seen_at.is_some_and(|at| now.since(at) < QUIET).then_some(Obstacle::Typing);
        let certain = look.obstacle.filter(|obstacle| !matches!(obstacle, Obstacle::LooksBusy | Obstacle::Typing));
        let mut probe = Probe::new(Token(look.view.pane.id.clone()));
        probe.obstacle = certain.or(in_box).or(typing).or(look.obstacle);
        (probe.activity, probe.session) = (look.view.activity, look.view.session);
        Ok(probe)
    }

    fn clear(&mut self, mut attempt: Attempt<'_>) -> Delivery {
        attempt.past_agents = false;
        match (self.clear_command)() {
            Some(command) => self.send(&command, attempt),
            None => Delivery::Refused("custom commands replace /clear, /new and /reset; rename one of them".into()),
        }
    }

    fn submit(&mut self, line: &Line, attempt: Attempt<'_>) -> Delivery {
        self.send(line, attempt)
    }

    /// Up brings the queue back into the box. If the clear has just run, it brings the same text from the history.
    fn unqueue_clear(&mut self, attempt: Attempt<'_>) -> Delivery {
        let deadline = self.clock.steady() + attempt.budget;
        let (Some(command), Ok(look)) = ((self.clear_command)(), self.look(deadline)) else {
            return Delivery::Refused("the pane cannot be read".into());
        };
        let is_free = look.input == InputBox::Empty
            && matches!(look.view.obstacle, None | Some(Obstacle::LooksBusy | Obstacle::Queued));
        if !is_free || look.obstacle != Some(Obstacle::Queued) {
            return Delivery::Refused("the box does not offer the queue, or the user is at it".into());
        } else if let Clearance::Hold(why) | Clearance::Abort(why) = (attempt.recheck)() {
            return Delivery::Refused(why);
        }
        let delivery = self.multiplexer.edit_if_unchanged(&look.view, Edit::Unqueue(&command), self.left(deadline));
        if !matches!(delivery, Delivery::Refused(_)) {
            self.pasted = Some(Pasted { line: command.clone(), seen: false, erased: false });
            self.take_back(&command, deadline);
        }
        delivery
    }

    fn close_limit_menu(&mut self, budget: Duration) -> Delivery {
        let deadline = self.clock.steady() + budget;
        match self.look(deadline) {
            Ok(Look { input: InputBox::LimitMenu, obstacle: None | Some(Obstacle::Dialog), view }) => {
                self.multiplexer.escape(&view, self.left(deadline))
            }
            _ => Delivery::Refused("the pane does not show that menu, or the user is at it".into()),
        }
    }

    fn notify(&mut self, message: &Line, budget: Duration) {
        self.multiplexer.notify(&self.pane, message, budget);
    }

    fn show_hold(&mut self, hold: Option<&Line>, budget: Duration) {
        hold.into_iter().for_each(|hold| self.multiplexer.show_hold(&self.pane, hold, budget));
    }

    fn left_in_box(&self) -> Option<Line> {
        self.pasted.as_ref().map(|pasted| pasted.line.clone())
    }
}
