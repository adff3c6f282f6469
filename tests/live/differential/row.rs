//! What a table is written in.
//!
//! In a script, a prompt or a tool call, `@word` becomes a marker that no other row has. Effects are found by looking
//! for those markers, so the wording around them does not matter. `@word.made` is the name of a file.

use std::collections::BTreeSet;

use ctxswitch_claude::event::Event;
use serde_json::{Value, json};

use crate::harness::agent::{Move, bash};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// A tool or a script has made the file `@word.made`.
    Made(&'static str),
    /// The model was told `@word`.
    Model(&'static str),
    /// The user was shown `@word`.
    User(&'static str),
    /// The user was asked, and refused a tool or filled in a form.
    Dialog,
    /// The turn ended before the model's last reply.
    Halted,
    /// The model was called again after its last reply.
    Continued,
    /// The script at this index was not started.
    Skipped(usize),
    /// The script at this index was still running after the row.
    Lingered(usize),
}

pub type Effects = BTreeSet<Effect>;

/// When and how a script is run.
#[derive(Clone, PartialEq)]
pub struct Hook {
    pub event: Event,
    pub matcher: Option<&'static str>,
    pub condition: Option<&'static str>,
    pub is_async: bool,
    pub timeout_seconds: Option<u64>,
}

/// It runs at most once, in its own row.
#[derive(Clone)]
pub struct Script {
    pub hook: Hook,
    pub text: String,
}

pub fn runs(event: Event, text: &str) -> Script {
    let hook = Hook { event, matcher: None, condition: None, is_async: false, timeout_seconds: None };
    Script { hook, text: text.into() }
}

pub fn prints(event: Event, output: impl ToString) -> Script {
    runs(event, &format!("printf '%s\\n' '{}'", output.to_string()))
}

/// Prints these fields as its `hookSpecificOutput`.
pub fn says(event: Event, fields: Value) -> Script {
    says_with(event, fields, json!({}))
}

/// Prints these fields as its `hookSpecificOutput`, beside the top-level fields of `reply`.
pub fn says_with(event: Event, mut fields: Value, mut reply: Value) -> Script {
    fields["hookEventName"] = event.to_string().into();
    reply["hookSpecificOutput"] = fields;
    prints(event, reply)
}

/// Prints nothing but `@err`, on stderr.
pub fn exits(event: Event, code: u8) -> Script {
    runs(event, ":").exit(code)
}

impl Script {
    pub fn then(mut self, line: &str) -> Self {
        self.text = format!("{}\n{line}", self.text);
        self
    }

    pub fn after(mut self, line: &str) -> Self {
        self.text = format!("{line}\n{}", self.text);
        self
    }

    /// With `@err` on stderr.
    pub fn exit(self, code: u8) -> Self {
        self.then(&format!("echo @err >&2; exit {code}"))
    }

    pub fn matcher(mut self, matcher: &'static str) -> Self {
        self.hook.matcher = Some(matcher);
        self
    }

    pub fn only_if(mut self, rule: &'static str) -> Self {
        self.hook.condition = Some(rule);
        self
    }

    pub fn in_background(mut self) -> Self {
        self.hook.is_async = true;
        self
    }

    pub fn timeout(mut self, seconds: u64) -> Self {
        self.hook.timeout_seconds = Some(seconds);
        self
    }
}

/// What is done to fire a row's events.
#[derive(Clone)]
pub enum Step {
    /// The user submits this. The model makes these moves, and then its last reply.
    Turn(&'static str, Vec<Move>),
    /// The user submits a command that leads to no reply.
    Command(&'static str),
    /// As a turn, but the model starts another agent, so its replies are not counted.
    Launch(Move),
    /// As a turn, but the user presses Esc once the first script has started.
    Escape(Vec<Move>),
    /// `claude -p` ends, and starts again with these flags.
    Restart(&'static [&'static str]),
    /// The user runs this in the project, in another terminal.
    Shell(&'static str),
    /// The user runs this again and again until the scripts have run: a file is not watched from the first instant.
    ShellUntilNoticed(&'static str),
    /// Turns go by until the model has been told this word.
    TurnsUntilTold(&'static str),
    /// The model runs this command in turn after turn, until it has been told this word.
    CallsUntilTold(&'static str, &'static str),
    /// A turn goes by that the user has not asked for.
    Listen,
    /// The row's scripts that have not run by now never will.
    Disarm,
}

pub fn turn(moves: impl Into<Vec<Move>>) -> Step {
    Step::Turn("Go on", moves.into())
}

/// A call that the settings allow.
pub fn allowed_call() -> Step {
    turn([bash("touch @call.made")])
}

/// A call that needs the user's consent.
pub fn unlisted_call() -> Step {
    turn([bash("mkdir @call.made")])
}

pub struct Row {
    pub name: String,
    pub steps: Vec<Step>,
    pub scripts: Vec<Script>,
    /// More than one where timing decides.
    pub native: Vec<Effects>,
    pub handled: Effects,
}

pub fn row(
    name: impl ToString,
    steps: impl Into<Vec<Step>>,
    scripts: impl Into<Vec<Script>>,
    effects: &[Effect],
) -> Row {
    let effects = Effects::from_iter(effects.iter().copied());
    let (steps, scripts) = (steps.into(), scripts.into());
    Row { name: name.to_string(), steps, scripts, native: vec![effects.clone()], handled: effects }
}

impl Row {
    /// Another outcome that Claude Code's own hooks can have, and handlers cannot.
    pub fn or_by_timing(mut self, effects: &[Effect]) -> Self {
        self.native.push(effects.iter().copied().collect());
        self
    }

    /// A difference that `docs/reference/handlers.md` lists.
    pub fn but_as_handlers(mut self, effects: &[Effect]) -> Self {
        self.handled = effects.iter().copied().collect();
        self
    }
}
