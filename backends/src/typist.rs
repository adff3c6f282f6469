//! Makes any multiplexer a safe backend. Every rule about typing is here.
//!
//! A send has three steps: paste; read the screen until the box holds exactly that text; ask the engine once more,
//! then press Enter. A blind Enter would approve a permission dialog. Nothing is ever deleted from the box.

use std::time::Duration;

use ctxswitch_claude::screen::{self, InputBox};
use ctxswitch_core::clock::Clock;
use ctxswitch_core::reset::{CALM, describe};
use ctxswitch_core::{
    Activity, Attempt, Backend, BackendError, Clearance, Delivery, Line, Multiplexer, Obstacle, Pane, Pid, Probe, Time,
    Token, View,
};

/// How long our text may stay in the box before its Enter counts as lost.
const ENTER_GRACE: Duration = Duration::from_millis(700);
const MAX_ENTERS: usize = 3;

pub struct Typist<'a, M: ?Sized> {
    pub multiplexer: Box<M>,
    pub pane: Pane,
    pub host: Pid,
    /// Finds a command that clears and that the user has not replaced.
    pub clear_command: Box<dyn Fn() -> Option<Line> + 'a>,
    pub clock: &'a dyn Clock,
}

struct Look {
    view: View,
    input: InputBox,
    /// What is in the way, apart from the contents of the box.
    obstacle: Option<Obstacle>,
}

impl Look {
    fn holds(&self, line: &Line) -> bool {
        matches!(&self.input, InputBox::Draft(draft) if draft.is_exactly(line.as_str()))
    }

    fn box_obstacle(&self) -> Option<Obstacle> {
        match self.input {
            InputBox::Empty => None,
            InputBox::Draft(_) => Some(Obstacle::Draft),
            InputBox::Unknown => Some(Obstacle::UnknownLayout),
        }
    }

    /// A guess at busyness is left to the engine, which has better evidence.
    fn hindrance(&self) -> Option<Obstacle> {
        let active = self.view.activity.is_some_and(|activity| !matches!(activity, Activity::Idle | Activity::Shell));
        self.obstacle.filter(|obstacle| *obstacle != Obstacle::LooksBusy).or(active.then_some(Obstacle::LooksBusy))
    }
}

impl<M: Multiplexer + ?Sized> Typist<'_, M> {
    fn look(&mut self, budget: Duration) -> Result<Look, BackendError> {
        let view = self.multiplexer.view(&self.pane, self.host, budget)?;
        self.pane = view.pane.clone();
        let screen = screen::read(&view.screen, view.cursor);
        let certain = view.obstacle.filter(|obstacle| *obstacle != Obstacle::LooksBusy);
        Ok(Look { obstacle: certain.or(screen.hint).or(view.obstacle), input: screen.input, view })
    }

    fn left(&self, deadline: Time) -> Duration {
        deadline.since(self.clock.now())
    }

    /// Waits a little longer each time. Returns false once `deadline` has passed.
    fn nap(&self, since: Time, deadline: Time) -> bool {
        let waited = self.clock.now().since(since);
        self.clock.sleep((waited / 8).clamp(Duration::from_millis(2), Duration::from_millis(100)));
        self.clock.now() < deadline
    }

    /// `adopt` lets a line that is already in the box be finished with Enter.
    fn send(&mut self, line: &Line, mut attempt: Attempt<'_>, adopt: bool) -> Delivery {
        let deadline = self.clock.now() + attempt.budget;
        let look = match self.look(attempt.budget) {
            Ok(look) => look,
            Err(error) => return Delivery::Refused(error.to_string()),
        };
        let present = adopt && look.holds(line);
        if look.view.pane.id != attempt.token.0 {
            return Delivery::Refused("the pane has moved".into());
        }
        if let Some(obstacle) = look.hindrance().or(look.box_obstacle().filter(|_| !present)) {
            return Delivery::Refused(describe(obstacle).detail);
        }
        if let Clearance::Hold(why) | Clearance::Abort(why) = (attempt.recheck)() {
            return Delivery::Refused(why);
        }
        if !present && let Delivery::Refused(why) = self.multiplexer.paste(&self.pane, line, self.left(deadline)) {
            return Delivery::Refused(why);
        }
        let mut pressed = 0;
        let why = loop {
            if let Err(why) = self.await_alone(line, &mut attempt, deadline) {
                break why;
            }
            let delivery = self.multiplexer.enter(&self.pane, self.left(deadline));
            pressed += 1;
            match delivery {
                Delivery::Unknown(why) => break why,
                Delivery::Sent if self.await_gone(line, &mut attempt, deadline) => return Delivery::Sent,
                _ if pressed == MAX_ENTERS => break "Enter had no effect".into(),
                _ => {}
            }
        };
        Delivery::Unknown(format!("{why}; `{line}` may be left in the input box"))
    }

    /// Waits until the box holds `line` alone and the engine has just said go.
    fn await_alone(&mut self, line: &Line, attempt: &mut Attempt<'_>, deadline: Time) -> Result<(), String> {
        let since = self.clock.now();
        // After a spell of activity, its traces need time to reach the engine.
        let mut not_before = since;
        loop {
            let hindrance = match self.look(self.left(deadline)) {
                Err(BackendError::NotHosted(why)) => return Err(why),
                Err(error) => Some(error.to_string()),
                Ok(look) => match look.hindrance() {
                    Some(obstacle) => Some(describe(obstacle).detail),
                    None => (!look.holds(line)).then(|| "our text was not seen alone in the box".into()),
                },
            };
            let why = match ((attempt.recheck)(), hindrance) {
                (Clearance::Abort(why), _) => return Err(format!("Enter was withheld: {why}")),
                (Clearance::Hold(why), _) => {
                    not_before = self.clock.now() + CALM;
                    why
                }
                (Clearance::Go, Some(why)) => why,
                (Clearance::Go, None) if self.clock.now() >= not_before => return Ok(()),
                (Clearance::Go, None) => "the session did not settle".into(),
            };
            if !self.nap(since, deadline) {
                return Err(format!("Enter was withheld: {why}"));
            }
        }
    }

    /// Whether the session has taken the line. False if it is still there after the grace.
    fn await_gone(&mut self, line: &Line, attempt: &mut Attempt<'_>, deadline: Time) -> bool {
        let since = self.clock.now();
        let mut looked = since;
        while self.nap(since, deadline.min(since + ENTER_GRACE)) {
            // Hooks usually tell first, and looking takes processor time from Claude Code just when it needs it.
            if matches!((attempt.recheck)(), Clearance::Abort(_)) {
                return true;
            }
            if self.clock.now().since(looked) >= ENTER_GRACE / 5 {
                looked = self.clock.now();
                if !self.look(self.left(deadline)).is_ok_and(|look| look.holds(line)) {
                    return true;
                }
            }
        }
        false
    }
}

impl<M: Multiplexer + ?Sized> Backend for Typist<'_, M> {
    fn probe(&mut self, budget: Duration) -> Result<Probe, BackendError> {
        let look = self.look(budget)?;
        let mut probe = Probe::new(Token(look.view.pane.id.clone()));
        let certain = look.obstacle.filter(|obstacle| *obstacle != Obstacle::LooksBusy);
        probe.obstacle = certain.or(look.box_obstacle()).or(look.obstacle);
        (probe.activity, probe.session) = (look.view.activity, look.view.session);
        Ok(probe)
    }

    fn clear(&mut self, attempt: Attempt<'_>) -> Delivery {
        match (self.clear_command)() {
            Some(command) => self.send(&command, attempt, false),
            None => Delivery::Refused("custom commands replace /clear, /new and /reset; rename one of them".into()),
        }
    }

    fn submit(&mut self, line: &Line, attempt: Attempt<'_>) -> Delivery {
        self.send(line, attempt, true)
    }

    fn notify(&mut self, message: &Line, budget: Duration) {
        self.multiplexer.notify(&self.pane, message, budget);
    }
}
