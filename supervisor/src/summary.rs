//! A chain as its user thinks of it: its name, its task, how it stands, what it has cost and what it said last.

use std::collections::HashMap;
use std::ffi::OsString;

use ctxswitch_claude::{prompt, tool, transcript};
use ctxswitch_rules::chain::{Chain, ChainId};
use ctxswitch_rules::journal::{Phase, question_in};
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::{SessionId, Time, text};
use ctxswitch_store::{EntryKind, Store};
use ctxswitch_sys::checkout::Checkout;
use serde::Serialize;

use crate::{blocked, revival, secrets};

const MAX_TEXT: usize = 600;

/// Tells the chains of one folder apart.
pub struct Names(HashMap<OsString, usize>);

impl Names {
    pub fn among<'a>(chains: impl IntoIterator<Item = &'a Chain>) -> Self {
        let mut counts = HashMap::new();
        let unnamed = chains.into_iter().filter(|chain| chain.given_name.is_none());
        unnamed
            .filter_map(|chain| chain.project.file_name())
            .for_each(|folder| *counts.entry(folder.into()).or_default() += 1);
        Self(counts)
    }

    pub fn of(&self, chain: &Chain) -> String {
        chain.name(chain.project.file_name().and_then(|folder| self.0.get(folder)) > Some(&1))
    }
}

/// Claude Code's own estimate, summed over a chain.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Cost {
    /// `None` if it is not known.
    pub cost_usd: Option<f64>,
    /// Whether that of some sessions is missing from it.
    pub cost_is_partial: bool,
}

impl Cost {
    pub fn of(chain: &Chain) -> Self {
        let has_worked = chain.sessions.last().is_some_and(|last| last.tokens.is_some());
        let earlier = &chain.sessions[..chain.sessions.len().saturating_sub(usize::from(!has_worked))];
        let cost_usd = chain.spent.usd.filter(|usd| *usd > 0.0);
        Self {
            cost_usd,
            cost_is_partial: cost_usd.is_some() && earlier.iter().any(|session| session.cost_usd.is_none()),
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
    pub phase: Phase,
    #[serde(serialize_with = "as_text")]
    pub since: Option<Time>,
    #[serde(flatten)]
    pub cost: Cost,
    pub last_words: Option<String>,
    /// What the agent, or an open dialog, asks.
    pub question: Option<String>,
}

pub fn as_text<S: serde::Serializer>(time: &Option<Time>, serializer: S) -> Result<S::Ok, S::Error> {
    time.map(|time| time.to_string()).serialize(serializer)
}

/// Without `keep_prompts` they are only in the transcript, and during a turn that has later ones.
pub(crate) fn last_words(
    store: &Store,
    session: &SessionId,
    transcript: Option<&std::path::Path>,
    is_in_turn: bool,
) -> Option<String> {
    let (stored, written) = (|| store.last_said(session).words, || transcript::last_words(transcript?));
    if is_in_turn { written() } else { stored().or_else(written) }.filter(|words| !words.trim().is_empty())
}

pub(crate) fn branch_of(seat: &Seat) -> Option<String> {
    Checkout::of(seat.session.cwd.as_ref().unwrap_or(&seat.place.project))?
        .branch()
        .map(|branch| text::one_line(&branch))
}

fn task(store: &Store, chain: &Chain) -> Option<String> {
    let entries = chain.sessions.iter().take(2).flat_map(|session| blocked::unblocked(store, session));
    let mut prompts = entries.filter(|entry| entry.kind == EntryKind::Prompt).map(|entry| entry.text);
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
        let texts = [&mut self.task, &mut self.last_words, &mut self.question];
        texts.into_iter().flatten().for_each(|text| *text = secrets::masked(text));
        self
    }

    /// `seat` runs its latest session, if any does.
    pub fn of(store: &Store, chain: &Chain, seat: Option<&Seat>, name: String) -> Self {
        let latest = chain.sessions.last();
        let is_in_turn =
            seat.is_some_and(|seat| seat.session.turn == ctxswitch_rules::Turn::Running) || chain.cut_short.is_some();
        let words = latest.and_then(|latest| last_words(store, &latest.id, latest.transcript.as_deref(), is_in_turn));
        let cut_short = revival::cut_short(store, chain);
        let phase = match seat {
            Some(seat) => Phase::of(seat, || words.clone()),
            None if cut_short.is_some() => Phase::Died,
            None if matches!(chain.phase, Phase::Finished | Phase::Question) => chain.phase,
            None => Phase::Closed,
        };
        let question = match phase {
            Phase::Dialog => latest.and_then(|latest| store.last_said(&latest.id).dialog),
            Phase::Question => words.as_deref().map(|words| question_in(words).unwrap_or(words).into()),
            _ => None,
        };
        let seen_at = seat.map(|seat| seat.updated_at).or(cut_short.map(|cut| cut.at)).or(chain.active_at());
        let shown = |text: String| text::one_line(&text::clip(&text, MAX_TEXT));
        Self {
            chain_id: chain.id.clone(),
            name,
            branch: seat.and_then(branch_of).or(chain.branch.clone()),
            task: task(store, chain).map(shown),
            phase,
            since: chain.phase_since.filter(|_| chain.phase == phase).or(seen_at),
            cost: Cost::of(chain),
            last_words: words.map(shown),
            question: question.map(shown),
        }
    }
}
