//! A chain as its user thinks of it: its name, its task, how it stands, what it has cost and what it said last.

use std::collections::HashMap;
use std::ffi::OsString;

use ctxswitch_claude::transcript::{self, Rewound, TranscriptInputs};
use ctxswitch_claude::{prompt, tool};
use ctxswitch_rules::chain::{Chain, ChainId, ChainSession, Happening, Live, Phase, Said, SaidKind, Standing, State};
use ctxswitch_rules::drive::{self, Wait};
use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::shift::{Stage, TaskKey};
use ctxswitch_rules::watcher::Attention;
use ctxswitch_rules::{Time, text};
use ctxswitch_store::{Letters, Store};
use serde::Serialize;

use crate::context::Context;
use crate::handoff::blocked;
use crate::notices::secrets;
use crate::project::{git, tasks};

const MAX_TEXT: usize = 600;

/// Tells the chains of one folder apart.
pub struct Names(HashMap<OsString, usize>);

impl Names {
    pub fn among<'a>(chains: impl IntoIterator<Item = &'a Chain>) -> Self {
        let mut counts = HashMap::new();
        let unnamed = chains.into_iter().filter(|chain| chain.labels.given_name.is_none());
        unnamed
            .filter_map(|chain| chain.launched.place.project.file_name())
            .for_each(|folder| *counts.entry(folder.into()).or_default() += 1);
        Self(counts)
    }

    pub fn of(&self, chain: &Chain) -> String {
        chain.name(chain.launched.place.project.file_name().and_then(|folder| self.0.get(folder)) > Some(&1))
    }
}

/// An estimate, summed over a chain.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Cost {
    /// `None` if it is not known.
    pub cost_usd: Option<f64>,
    /// Whether that of some sessions is missing from it.
    pub cost_is_partial: bool,
}

impl Cost {
    pub fn of(chain: &Chain) -> Self {
        let has_worked = chain.sessions.last().is_some_and(|(_, last)| last.usage.tokens.is_some());
        let mut earlier = chain.sessions.values().rev().skip(usize::from(!has_worked));
        let cost_usd = chain.cost_usd().filter(|usd| *usd > 0.0);
        Self {
            cost_usd,
            cost_is_partial: cost_usd.is_some() && earlier.any(|session| session.usage.cost_usd.is_none()),
        }
    }

    pub fn brief(self) -> Option<String> {
        let mark = if self.cost_is_partial { '>' } else { '~' };
        self.cost_usd.map(|usd| format!("{mark}${:.2}", usd.max(0.01)))
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Summary {
    pub chain_id: ChainId,
    pub name: String,
    pub branch: Option<String>,
    /// The start of the user's first prompt.
    pub task: Option<String>,
    /// The id of that task, if it is a shift's.
    pub shift_task: Option<TaskKey>,
    /// Why that is parked, if it is.
    pub parked: Option<String>,
    pub phase: Phase,
    #[serde(serialize_with = "as_text")]
    pub since: Option<Time>,
    #[serde(flatten)]
    pub cost: Cost,
    pub last_words: Option<String>,
    /// What the agent, or an open dialog, asks.
    pub question: Option<String>,
    /// The calls that were denied since the user's last prompt, because nobody answered.
    pub denied: Vec<String>,
    /// When a retry comes, or a wait for the quota ends.
    #[serde(serialize_with = "as_text")]
    pub goes_on_at: Option<Time>,
    /// How many of the user's replies the agent has not been given yet.
    pub replies_waiting: usize,
    #[serde(skip)]
    pub whole: Whole,
}

/// What a summary has only the start of, with its line breaks.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Whole {
    pub task: Option<String>,
    pub last_words: Option<String>,
    pub question: Option<String>,
    /// The size of its context over time.
    pub sizes: Vec<Tokens>,
}

/// For a session's own screen. Only the mod `sees_esc`.
pub fn about_wait(wait: Wait, sees_esc: bool) -> String {
    let (what, at) = match wait {
        Wait::Retry(at) => ("retrying", at),
        Wait::Quota(at) => ("keeping your quota, and going on", at),
    };
    let stop = if sees_esc { "Esc or `ctxswitch pause`" } else { "`ctxswitch pause`" };
    format!("{what} at {}. {stop} stops that.", ctxswitch_sys::clock::upcoming(at))
}

pub fn as_text<S: serde::Serializer>(time: &Option<Time>, serializer: S) -> Result<S::Ok, S::Error> {
    time.map(|time| time.to_string()).serialize(serializer)
}

/// What can be seen of a seat now, with what is wrong in its project.
pub fn live(context: &Context, seat: &Seat) -> Live {
    let mut live = drive::live(context, seat);
    let broken_config =
        context.config.all_faults().next().map(|fault| Attention::new(fault.to_string(), "Fix the config."));
    live.trouble =
        broken_config.or_else(|| (live.state() == State::Idle).then(|| tasks::set_aside(context, &live.seat))?);
    live
}

/// Without what was blocked or rewound. Of a long transcript only the start is read, where the first prompt is.
fn standing_words(session: &ChainSession) -> Vec<Said> {
    const SHORT: u64 = 1 << 20;
    let path = session.transcript.clone().unwrap_or_default();
    let mut inputs =
        TranscriptInputs::new(if transcript::length(&path) <= SHORT { path.clone() } else { Default::default() });
    inputs.refresh();
    let mut said = blocked::unblocked(&session.said, &inputs);
    // Only a later prompt can have taken the place of one.
    if said.len() > 1 {
        let rewound = Rewound::find_at_start(&path, SHORT * 8);
        let is_rewound = |said: &Said| {
            let mut rows = inputs.prompts.iter().filter(|row| prompt::same_words(&row.text, &said.text)).peekable();
            if rows.peek().is_some() {
                rows.all(|row| rewound.holds(row.position.length - 1))
            } else {
                rewound.has_prompt(said.at)
            }
        };
        said.retain(|said| !is_rewound(said));
    }
    said
}

fn task(chain: &Chain) -> Option<String> {
    let entries = chain.sessions.values().take(2).flat_map(standing_words);
    let mut prompts =
        entries.filter(|entry| matches!(entry.kind, SaidKind::Prompt | SaidKind::Reply)).map(|entry| entry.text);
    let mut first = prompts.find(|text| !text.trim().is_empty() && !prompt::is_handoff(text))?;
    let pasted_alone = prompt::unwrapped(&first).to_owned();
    if pasted_alone == first.trim() {
        prompt::pastes(&first).into_iter().rev().for_each(|range| first.replace_range(range, "…"));
        return Some(first);
    }
    Some(pasted_alone)
}

impl Summary {
    /// For whatever may be passed on, which `status` is not.
    pub fn without_secrets(mut self) -> Self {
        if self.phase == Phase::Dialog {
            self.question = self.question.map(|question| tool::without_arguments(&question).into());
        }
        self.denied = self.denied.iter().map(|call| secrets::masked(&tool::with_program_only(call))).collect();
        self.whole = Whole::default();
        let texts = [&mut self.task, &mut self.last_words, &mut self.question];
        texts.into_iter().flatten().for_each(|text| *text = secrets::masked(text));
        self
    }

    /// `live` runs one of its sessions, if any does.
    pub fn of(store: &Store, chain: &Chain, live: Option<&Live>, name: String) -> (Self, Standing) {
        let session = chain.sessions.get(live.map_or(&chain.current, |live| &live.seat.session.id));
        let standing = chain
            .standing(live, drive::cut_short(store, chain), || transcript::last_words(session?.transcript.as_ref()?));
        let shown = |text: &String| text::one_line(&text::clip(text, MAX_TEXT));
        let of_shift = store
            .desk_at(&chain.launched.place.project)
            .and_then(|(id, desk)| store.shift(&id).ok()?.task_at(&desk).map(|(id, task)| (id.clone(), task.clone())));
        let (shift_task, record) = of_shift.unzip();
        let parked = record
            .as_ref()
            .and_then(|it| if let Stage::Parked(why) = &it.stage { Some(it.why_parked(why)) } else { None });
        let title = record.map(|task| task.title);
        let size =
            |(_, it): &(_, Happening)| if let Happening::Context { tokens, .. } = it { Some(*tokens) } else { None };
        let now = live.and_then(|live| live.seat.session.reading).map(|reading| reading.tokens);
        let mut sizes = Vec::from_iter(chain.timeline.iter().filter_map(size).chain(now));
        sizes.dedup();
        let whole = Whole {
            task: title.filter(|title| !title.is_empty()).or_else(|| task(chain)),
            last_words: standing.last_words.clone(),
            question: standing.question.clone(),
            sizes,
        };
        let summary = Self {
            chain_id: chain.id.clone(),
            name,
            branch: live.and_then(|live| git::branch_of(&live.seat)).or(chain.labels.branch.clone()),
            task: whole.task.as_ref().map(shown),
            replies_waiting: store.letters(&chain.id).len(),
            whole,
            shift_task,
            parked,
            phase: standing.phase,
            since: standing.since,
            cost: Cost::of(chain),
            last_words: standing.last_words.as_ref().map(shown),
            question: standing.question.as_ref().map(shown),
            denied: standing.denied.iter().map(shown).collect(),
            goes_on_at: live
                .and_then(|live| live.goes_on_in)
                .map(|wait| Time::from_millis(((Time::now() + wait).millis() + 500) / 1000 * 1000)),
        };
        (summary, standing)
    }
}
