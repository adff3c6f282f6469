//! The terminal and the mod, as the real runner, sender and typist see them: slowly, and with losses.

use std::time::Duration;

use ctxswitch_backends::Typist;
use ctxswitch_mock::{Screen, draw};
use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::screen::{self, Draft, InputBox};
use ctxswitch_rules::*;

use super::machine::Sim;
use super::script::{Guard, Happening, Route};
use super::world::{LAG, Queued, World};

/// 0 if the call goes well, else one of `kinds` ways to fail.
fn mishap(world: &mut World, kinds: u32) -> u32 {
    if world.by_mischance(world.setup.unreliable) { world.rng.u32(1..=kinds) } else { 0 }
}

const LIMIT_MENU: &str =
    "────\n What do you want to do?\n ❯ 1. Upgrade your plan\n   2. Stop and wait for limit to reset";

/// Reads a screen that is only the text of the box, or `?` for a dialog.
fn read_plainly(text: &str, _: Option<Cursor>) -> screen::Screen {
    let input = match text {
        "" => InputBox::Empty,
        "?" => InputBox::Unknown,
        LIMIT_MENU => InputBox::LimitMenu,
        _ => InputBox::Draft(Draft { rows: vec![text.into()], caret_at_end: true }),
    };
    screen::Screen { input, hint: None }
}

impl Sim<'_> {
    /// A freshly opened backend of this schedule's kind.
    pub fn backend(&self, seat: SeatId) -> Box<dyn Backend + '_> {
        let setup = self.world.borrow().setup;
        if setup.route == Route::Native {
            return Box::new(Mod { sim: self, seat, draft_changed_at: 0, lost_until: None });
        }
        let read = if setup.real_screen { ctxswitch_claude::screen::read } else { read_plainly };
        let pane = Pane { socket: String::new(), id: String::new() };
        Box::new(Typist::new(Box::new(self), pane, seat.pid, read, Box::new(|| "/clear".parse().ok()), self))
    }
}

impl Multiplexer for &Sim<'_> {
    fn nominate(&self) -> Option<Pane> {
        None
    }

    fn view(&self, pane: &Pane, host: Pid, budget: Duration) -> Result<View, BackendError> {
        let mut world = self.step();
        let (mishap, latency) = (mishap(&mut world, 1), world.rng.i64(1..30));
        world.pass(if mishap == 0 { latency } else { (latency * 20).min(budget.as_millis() as i64) });
        let claude = &world.claude;
        if mishap > 0 {
            return Err(BackendError::Unavailable("no answer".into()));
        } else if (claude.replaced || claude.seat.pid != host) && !world.breaks(Guard::Host) {
            return Err(BackendError::NotHosted("another process".into()));
        }
        let has_dialog = (claude.picker || claude.has_dialog) && !world.breaks(Guard::Dialog);
        let input = if world.breaks(Guard::ReadBack) { claude.input.trim_matches('x') } else { &claude.input };
        let screen = match world.setup.real_screen {
            _ if claude.has_limit_menu => LIMIT_MENU.into(),
            true => draw(if has_dialog { Screen::Dialog } else { Screen::Prompt }, input, 44),
            false => if has_dialog { "?" } else { input }.into(),
        };
        let mut view = View::new(pane.clone(), screen);
        view.obstacle = claude
            .copy_mode
            .then_some(Obstacle::Scrolled)
            .or((!claude.queue.is_empty() || world.has_clear_queued()).then_some(Obstacle::Queued));
        // tmux knows when its client last sent a key.
        if world.has_clear_queued() && world.now < claude.keyed_at + 2 * LAG {
            view.obstacle = Some(Obstacle::Typing);
        }
        view.pasted = claude.pasted.as_deref().map(Line::lossy);
        Ok(view)
    }

    fn paste(&self, _: &Pane, text: &Line, _: Duration) -> Delivery {
        let mut world = self.step();
        world.require(World::is_our_text(text.as_str()), "text that is not fixed was sent");
        let (latency, late) = (world.rng.i64(1..30), world.span());
        world.pass(latency);
        let (delay, delivery) = match mishap(&mut world, 4) {
            _ if world.claude.copy_mode => return Delivery::Refused("copy mode".into()),
            0 => (latency, Delivery::Sent),
            1 => (late, Delivery::Unknown("late".into())),
            2 => return Delivery::Unknown("lost".into()),
            3 => return Delivery::Sent,
            _ => return Delivery::Refused("refused".into()),
        };
        world.claude.pasted = (world.setup.route == Route::TypedAndErased).then(|| text.to_string());
        world.plan(delay, Happening::Pasted(text.to_string()));
        delivery
    }

    /// No time passes between the last look and the key. That gap is real, and the docs say so.
    fn enter(&self, _: &Pane, _: Duration) -> Delivery {
        let mut world = self.step();
        let (latency, late) = (world.rng.i64(1..30), world.span());
        let (delay, delivery) = match mishap(&mut world, 5) {
            0 => (latency, Delivery::Sent),
            1 => (late, Delivery::Sent),
            2 => (late, Delivery::Unknown("late".into())),
            3 => return Delivery::Unknown("lost".into()),
            4 => return Delivery::Sent,
            _ => return Delivery::Refused("refused".into()),
        };
        world.press_enter(delay);
        delivery
    }

    fn edit_if_unchanged(&self, seen: &View, edit: Edit<'_>, budget: Duration) -> Delivery {
        match edit {
            Edit::Paste(text) => self.paste(&seen.pane, text, budget),
            Edit::Enter => self.enter(&seen.pane, budget),
            Edit::RetypeShellMark { .. } => Delivery::Sent,
            Edit::Unqueue(line) => {
                let mut world = self.step();
                if world.setup.route != Route::TypedAndErased {
                    return Delivery::Refused("it cannot".into());
                }
                let is_typed = |queued: &Queued| queued.hook.is_some_and(|(sender, _)| sender == Sender::User);
                let is_alone =
                    world.claude.input.is_empty() && !world.claude.picker && !world.claude.queue.iter().any(is_typed);
                world.require(is_alone, "Up was pressed on the user's input");
                world.claude.pasted = Some(line.to_string());
                world.plan(0, Happening::Unqueued);
                Delivery::Sent
            }
            Edit::EraseFirst { characters, .. } => {
                let mut world = self.step();
                let is_ours = world.claude.input.get(..characters).is_some_and(World::is_our_text);
                world.require(is_ours, "a key of the user's was erased");
                world.plan(0, Happening::Erased(characters));
                Delivery::Sent
            }
        }
    }

    fn escape(&self, _: &View, _: Duration) -> Delivery {
        let mut world = self.step();
        let is_menu = world.claude.has_limit_menu;
        world.require(is_menu, "Esc was pressed on something other than the limit's menu");
        world.close_limit_menu()
    }

    fn forget_paste(&self, _: &Pane, _: Duration) {
        self.step().claude.pasted = None;
    }
}

/// The native backend with its mod.
struct Mod<'a, 'w> {
    sim: &'a Sim<'w>,
    seat: SeatId,
    draft_changed_at: i64,
    /// A send was lost, and expires then.
    lost_until: Option<i64>,
}

impl Mod<'_, '_> {
    fn send(&mut self, text: &str, attempt: Attempt<'_>) -> Delivery {
        if let Clearance::Hold(why) | Clearance::Abort(why) = (attempt.recheck)() {
            return Delivery::Refused(why);
        }
        let mut world = self.sim.step();
        let (mishap, claude) = (mishap(&mut world, 3), &world.claude);
        let has_draft =
            !(claude.input.is_empty() || attempt.past_draft && claude.input_changed_at == self.draft_changed_at);
        let is_busy =
            claude.busy || claude.picker || claude.has_limit_menu || (claude.subagent && !attempt.past_agents);
        if mishap == 1 {
            self.lost_until = Some(world.now + attempt.budget.as_millis() as i64);
            return Delivery::Unknown("lost".into());
        } else if mishap == 2
            || is_busy
            || !world.is_alive(self.seat)
            || claude.mod_saw_esc
            || world.token() != *attempt.token
            || (text == "/clear" && has_draft)
        {
            return Delivery::Refused("the mod objects".into());
        }
        world.note_send(text == "/clear");
        if text == "/clear" && world.by_mischance(40) {
            // The mod is loaded again just then, and drops it.
            world.plan(0, Happening::ModReloads);
            return Delivery::Sent;
        }
        // Another plugin can deny the note, and the clear then stands without it.
        world.claude.has_note = attempt.note.is_some() && !world.by_mischance(8);
        world.take_our_text(text);
        if mishap == 3 { Delivery::Unknown("the reply was lost".into()) } else { Delivery::Sent }
    }
}

impl Backend for Mod<'_, '_> {
    fn probe(&mut self, _: Duration) -> Result<Probe, BackendError> {
        let mut world = self.sim.step();
        let latency = world.rng.i64(1..10);
        world.pass(latency);
        if mishap(&mut world, 1) > 0 || !world.is_alive(self.seat) {
            return Err(BackendError::Unavailable("no answer".into()));
        }
        let (claude, mut probe) = (&world.claude, Probe::new(world.token()));
        let has_draft = !claude.input.is_empty();
        probe.obstacle = claude.mod_saw_esc.then_some(Obstacle::Interrupted).or(has_draft.then_some(Obstacle::Draft));
        probe.activity = Some(if claude.picker { Activity::Waiting } else { world.activity() });
        (probe.session, probe.in_process, probe.in_turn) = (Some(world.session()), true, claude.in_turn);
        probe.draft_age = has_draft.then(|| Duration::from_millis((world.now - claude.input_changed_at) as u64));
        (probe.nothing_since_start, probe.takes_note) = (claude.mod_moves == 0, true);
        probe.last_send_failed = self.lost_until.is_some_and(|expiry| world.now > expiry);
        self.draft_changed_at = claude.input_changed_at;
        Ok(probe)
    }

    fn clear(&mut self, attempt: Attempt<'_>) -> Delivery {
        self.lost_until = None;
        self.send("/clear", attempt)
    }

    fn submit(&mut self, line: &Line, attempt: Attempt<'_>) -> Delivery {
        self.lost_until = None;
        self.send(line.as_str(), attempt)
    }

    fn close_limit_menu(&mut self, _: Duration) -> Delivery {
        self.sim.step().close_limit_menu()
    }
}
