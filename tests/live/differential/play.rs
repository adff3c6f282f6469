//! Plays a table in one Claude Code, and notes what came of each row.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ctxswitch_sys::{clock, file};
use serde_json::Value;

use super::row::{Effect, Effects, Row, Step};
use super::stage::{self, Armed, FENCE, Side, mark};
use crate::harness::agent::{Conversation, Move, bash};
use crate::harness::{Sandbox, Setup};

/// How long an event may take to come. Only a row that fails waits this long.
const EVENT_PATIENCE: Duration = Duration::from_secs(10);
/// How long a script may take to go, once it has been killed.
const END_PATIENCE: Duration = Duration::from_secs(4);

/// A running Claude Code, as its user meets it.
pub trait Session {
    fn start(setup: Setup, model: impl Fn(&Conversation) -> Move + Send + Sync + 'static) -> Self;
    fn sandbox(&self) -> &Sandbox;
    fn submit(&mut self, prompt: &str);
    /// Waits until what was submitted is over, and returns whether a dialog opened. `has_begun` and `may_answer` are
    /// for a session that does not say when it has taken a prompt, or when the hooks behind a dialog are done.
    fn finish(&mut self, has_begun: &dyn Fn() -> bool, may_answer: &dyn Fn() -> bool) -> bool;
    fn escape(&mut self);
    fn restart(&mut self, flags: &[&str]);
    /// Everything that the user has been shown.
    fn shown(&mut self) -> String;
}

/// The stand-in model.
#[derive(Default)]
struct Model {
    moves: VecDeque<Move>,
    requests: usize,
    last_replies: usize,
    told: String,
}

impl Model {
    fn answer(&mut self, heard: &Conversation) -> Move {
        self.told += &heard.news;
        self.requests += 1;
        self.moves.pop_front().unwrap_or_else(|| {
            self.last_replies += 1;
            Move::Say("Done.".into())
        })
    }
}

struct Player<S> {
    session: S,
    model: Arc<Mutex<Model>>,
    /// How many of the row's scripts had started before the last prompt.
    started_earlier: usize,
}

/// The row that is being played.
struct Scene {
    number: usize,
    scripts: Vec<Armed>,
    /// The indexes of the scripts that are worth waiting for.
    awaited: Vec<usize>,
    effects: Effects,
}

impl Scene {
    fn started(&self) -> usize {
        self.scripts.iter().filter(|script| script.has_started()).count()
    }

    fn all_awaited(&self, holds: fn(&Armed) -> bool) -> bool {
        self.awaited.iter().all(|index| holds(&self.scripts[*index]))
    }
}

/// Gives up quietly: the row's effects then show what is missing.
fn wait(limit: Duration, holds: impl Fn() -> bool) -> bool {
    clock::poll(limit, || holds().then_some(())).is_some()
}

/// The effects of each row, and all that the model and the user were told.
pub fn play<S: Session>(rows: &[Row], side: Side) -> (Vec<Effects>, String) {
    let model = Arc::new(Mutex::new(Model::default()));
    let shared = model.clone();
    let session = S::start(stage::setup(rows, side), move |heard| shared.lock().unwrap().answer(heard));
    let mut player = Player { session, model, started_earlier: 0 };
    let mut all = Vec::from_iter((0..rows.len()).map(|number| player.play_row(rows, number, side)));

    // Some words come only with a later request, so they are looked for after one more turn.
    let mut last = Scene { number: rows.len(), scripts: Vec::new(), awaited: Vec::new(), effects: Effects::new() };
    stage::disarm(player.session.sandbox());
    player.take_turn(&mut last, "That is all", &[]);
    let (told, shown) = (player.model.lock().unwrap().told.clone(), player.session.shown());
    let files = file::names_in(&player.session.sandbox().project()).unwrap().join("\n");
    for (number, word) in markers(&files, true) {
        all[number].insert(Effect::Made(word));
    }
    for (text, effect) in [(&told, Effect::Model as fn(_) -> _), (&shown, Effect::User)] {
        for (number, word) in markers(text, false) {
            all[number].insert(effect(word));
        }
    }
    (all, format!("{told}\n{shown}"))
}

/// The row and the word of each marker in `text`: of those that name a file, or of the others.
fn markers(text: &str, of_files: bool) -> BTreeSet<(usize, &'static str)> {
    // The screen can break a line anywhere.
    let text: String = text.split_whitespace().collect();
    let parts = Vec::from_iter(text.split(FENCE));
    let found = parts.windows(2).filter(|pair| pair[1].starts_with(".made") == of_files).filter_map(|pair| {
        let (number, word) = pair[0].split_at(pair[0].find(|c: char| !c.is_ascii_digit())?);
        Some((number.parse().ok()?, word)).filter(|_| word.chars().all(|c| c.is_ascii_lowercase()))
    });
    BTreeSet::from_iter(found).into_iter().map(|(number, word)| (number, &*word.to_owned().leak())).collect()
}

impl<S: Session> Player<S> {
    fn play_row(&mut self, rows: &[Row], number: usize, side: Side) -> Effects {
        let row = &rows[number];
        let expected = if side == Side::Native { &row.native[0] } else { &row.handled };
        let awaited = (0..row.scripts.len()).filter(|index| !expected.contains(&Effect::Skipped(*index))).collect();
        let scripts = stage::arm(self.session.sandbox(), rows, number);
        let mut scene = Scene { number, scripts, awaited, effects: Effects::new() };
        row.steps.iter().for_each(|step| self.take(step, &mut scene));
        wait(EVENT_PATIENCE, || scene.all_awaited(Armed::has_started));
        for (index, script) in scene.scripts.iter().enumerate() {
            let lingers = Effect::Lingered(index);
            wait(END_PATIENCE, || !script.is_running() || expected.contains(&lingers));
            scene.effects.extend(script.is_running().then_some(lingers));
            scene.effects.extend((!script.has_started()).then_some(Effect::Skipped(index)));
        }
        scene.effects
    }

    fn take(&mut self, step: &Step, scene: &mut Scene) {
        match step {
            Step::Turn(prompt, moves) => self.take_turn(scene, prompt, moves),
            Step::Command(command) => {
                self.submit(scene, command, &[]);
                self.finish(scene);
            }
            Step::Launch(call) => {
                self.submit(scene, "Go on", std::slice::from_ref(call));
                self.finish(scene);
            }
            Step::Escape(moves) => {
                self.submit(scene, "Go on", moves);
                wait(EVENT_PATIENCE, || scene.scripts[0].has_started());
                self.session.escape();
                self.finish(scene);
            }
            Step::Restart(flags) => self.session.restart(flags),
            Step::Shell(line) => self.shell(scene, line),
            Step::ShellUntilNoticed(line) => {
                // Longer than Claude Code waits for a file to stop changing.
                let is_noticed = || wait(Duration::from_secs(3), || scene.all_awaited(Armed::has_ended));
                (0..6).map(|_| self.shell(scene, line)).any(|()| is_noticed());
            }
            Step::TurnsUntilTold(word) => self.repeat_until_told(scene, &[], word),
            Step::CallsUntilTold(command, word) => self.repeat_until_told(scene, &[bash(command)], word),
            Step::Listen => self.finish(scene),
            Step::Disarm => {
                wait(EVENT_PATIENCE, || scene.all_awaited(Armed::has_ended));
                stage::disarm(self.session.sandbox());
            }
        }
    }

    /// A row in which the word never comes takes all of the turns.
    fn repeat_until_told(&mut self, scene: &mut Scene, moves: &[Move], word: &str) {
        let marker = mark(&format!("@{word}"), scene.number);
        wait(EVENT_PATIENCE, || scene.all_awaited(Armed::has_ended));
        for _ in 0..6 {
            self.submit(scene, "Any news", moves);
            self.finish(scene);
            if self.model.lock().unwrap().told.contains(&marker) {
                break;
            }
        }
    }

    fn shell(&self, scene: &Scene, line: &str) {
        let status = self.session.sandbox().command("sh").args(["-c", &mark(line, scene.number)]).status();
        assert!(status.unwrap().success(), "{line}");
    }

    fn submit(&mut self, scene: &Scene, prompt: &str, moves: &[Move]) {
        let marked_input = |input: &Value| mark(&input.to_string(), scene.number).parse().unwrap();
        let marked = |next: &Move| match next {
            Move::Say(text) => Move::Say(mark(text, scene.number)),
            Move::Call(tool, input) => Move::Call(tool, marked_input(input)),
            Move::Calls(tool, inputs) => Move::Calls(tool, inputs.iter().map(marked_input).collect()),
            Move::Fail(_) | Move::BreakOff(_) | Move::Status(..) | Move::With(..) => next.clone(),
        };
        let mut model = self.model.lock().unwrap();
        (model.moves, model.requests, model.last_replies) = (moves.iter().map(marked).collect(), 0, 0);
        drop(model);
        self.started_earlier = scene.started();
        self.session.submit(&mark(prompt, scene.number));
    }

    fn finish(&mut self, scene: &mut Scene) {
        let has_begun = || self.model.lock().unwrap().requests > 0 || scene.started() > self.started_earlier;
        if self.session.finish(&has_begun, &|| scene.all_awaited(Armed::has_ended)) {
            scene.effects.insert(Effect::Dialog);
        }
    }

    fn take_turn(&mut self, scene: &mut Scene, prompt: &str, moves: &[Move]) {
        self.submit(scene, prompt, moves);
        self.finish(scene);
        scene.effects.extend(match self.model.lock().unwrap().last_replies {
            0 => Some(Effect::Halted),
            1 => None,
            _ => Some(Effect::Continued),
        });
    }
}
