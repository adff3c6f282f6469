//! Putting together what each chain did, from its log, its transcripts and git.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::time::Duration;

use ctxswitch_claude::transcript::spending;
use ctxswitch_rules::chain::{self, Chain, Entry, Happening, Live, Phase, SessionEvent};
use ctxswitch_rules::error::Result;
use ctxswitch_rules::handoff::LessonKind;

use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::reset::Outcome;
use ctxswitch_rules::{Time, clock, text};
use ctxswitch_store::{Storage, Store};
use ctxswitch_supervisor::shift::{self, Detail, ShiftReport};
use ctxswitch_supervisor::summary::{self, Cost, Names, Summary};
use ctxswitch_supervisor::{Context, commits, sessions};
use serde::Serialize;

use crate::events::{Event, EventKind, events};

const MAX_COMMITS: usize = 200;
const MAX_DIFF: usize = 30_000;

fn recent_shifts(
    store: &Store,
    since: Time,
) -> Result<impl Iterator<Item = std::sync::Arc<ctxswitch_rules::shift::Shift>>> {
    Ok(store.shifts()?.into_iter().filter(move |shift| shift.ended_at.is_none_or(|at| at >= since)))
}

#[derive(Serialize)]
pub struct Report {
    #[serde(serialize_with = "crate::clock::as_text")]
    pub since: Time,
    #[serde(serialize_with = "crate::clock::as_text")]
    pub until: Time,
    #[serde(flatten)]
    pub cost: Cost,
    pub shifts: Vec<ShiftReport>,
    /// For each task of each of those.
    #[serde(skip)]
    pub(crate) details: Vec<Vec<Detail>>,
    /// Those that need the user come first.
    pub chains: Vec<ChainReport>,
}

/// A size of the context. That of a request has no limit with it.
pub(crate) struct Sample {
    pub at: Time,
    pub tokens: Tokens,
    pub limit: Option<Tokens>,
}

/// Its cost, tokens, commits and decisions are those of the whole chain. The rest is within the report's time.
#[derive(Serialize)]
pub struct ChainReport {
    #[serde(flatten)]
    pub summary: Summary,
    pub resets: usize,
    /// All that the API has read and written, cached or not.
    pub tokens: Option<Tokens>,
    pub seconds_working: u64,
    /// For the API, for the user, or for a restart.
    pub seconds_waiting: u64,
    /// The latest first.
    pub commits: Vec<String>,
    pub tasks_ticked: Vec<String>,
    pub decisions: Vec<String>,
    pub dead_ends: Vec<String>,
    pub events: Vec<Event>,
    #[serde(skip)]
    pub(crate) phases: Vec<(Range<Time>, Phase)>,
    #[serde(skip)]
    pub(crate) samples: Vec<Sample>,
    #[serde(skip)]
    pub(crate) reset_times: Vec<Time>,
}

/// Also brings the chain's cost up to date, where Claude Code has written a session's totals.
fn count_tokens(chain: &mut Chain) -> Option<Tokens> {
    let (mut tokens, mut counted, mut whole) = (0u64, spending::Counted::default(), HashMap::new());
    let originals =
        HashSet::<_>::from_iter(chain.sessions.values().filter_map(|session| session.parentage.copy_of.clone()));
    let sessions = Vec::from_iter(
        chain
            .sessions
            .values()
            .map(|it| (it.id.clone(), it.transcript.clone(), it.parentage.copy_of.clone(), it.inherited)),
    );
    for (id, transcript, copy_of, inherited) in sessions {
        let Some(path) = &transcript else { continue };
        let totals = spending::totals(path);
        let settled =
            totals.as_ref().map(|totals| chain::Event::Session(id.clone(), SessionEvent::CostSettled(totals.usd)));
        settled.into_iter().for_each(|event| chain.apply(Entry::new(Time::now(), event)));
        // A fork's totals include its original's. Unlike the replies, they also include subagents.
        let copied = copy_of.as_ref().and_then(|original| whole.get(original).copied());
        let copied = copied.or(inherited.map(|it| it.tokens)).unwrap_or(0);
        let needs_replies = totals.is_none() || copy_of.is_some() || originals.contains(&id);
        let mut replies = if needs_replies { spending::replies(path, &mut counted) } else { Vec::new() };
        replies.retain(|reply| reply.at >= inherited.map(|it| it.at));
        let by_replies =
            replies.iter().map(|reply| reply.context.saturating_add(reply.billed.output)).fold(0, u64::saturating_add);
        let own = by_replies.max(totals.map_or(0, |totals| totals.tokens.saturating_sub(copied)));
        whole.insert(id, own.saturating_add(copied));
        tokens = tokens.saturating_add(own);
    }
    (tokens > 0).then_some(Tokens(tokens))
}

/// After a reboot the log ends in mid-work, and only the summary says that the chain has died.
fn phases(chain: &Chain, summary: &Summary, within: &Range<Time>, end: Time) -> Vec<(Range<Time>, Phase)> {
    let entered = |(at, happening): &(Time, Happening)| {
        if let Happening::Phase { phase } = happening { Some((*at, *phase)) } else { None }
    };
    let mut starts = Vec::from_iter(chain.timeline.iter().filter_map(entered));
    let last = starts.last().copied().filter(|(_, phase)| *phase != summary.phase);
    starts.extend(last.zip(summary.since).map(|((before, _), since)| (since.max(before), summary.phase)));
    let ends = starts.iter().skip(1).map(|(at, _)| *at).chain([end]);
    let spans =
        starts.iter().zip(ends).map(|((start, phase), end)| (within.start.max(*start)..end.min(within.end), *phase));
    spans.filter(|(span, _)| !span.is_empty()).collect()
}

impl ChainReport {
    fn of(store: &Store, mut chain: Chain, name: String, live: Option<&Live>, within: &Range<Time>) -> Self {
        let tokens = count_tokens(&mut chain);
        let summary = Summary::of(store, &chain, live, name).0.without_secrets();
        let is_open = live.is_some() || summary.phase == Phase::Died;
        let end = chain.active_at().filter(|_| !is_open).unwrap_or(within.end);
        let phases = phases(&chain, &summary, within, end);
        let seconds = |counts: fn(Phase) -> bool| {
            phases
                .iter()
                .filter(|(_, phase)| counts(*phase))
                .map(|(span, _)| span.end.since(span.start))
                .sum::<Duration>()
                .as_secs()
        };
        let learnt = chain.learnt_in(&chain.current);
        let lessons = |kind| {
            Vec::from_iter(
                learnt
                    .lessons
                    .iter()
                    .rev()
                    .filter(|lesson| lesson.kind == kind)
                    .map(|lesson| text::one_line(&ctxswitch_supervisor::secrets::masked(&lesson.text))),
            )
        };

        let (mut events, mut samples, mut tasks_ticked, mut reset_times) =
            (events(&chain, within.start), Vec::new(), Vec::new(), Vec::new());
        for (at, happening) in chain.timeline.iter().filter(|(at, _)| *at >= within.start) {
            match happening {
                Happening::Context { tokens, limit } => {
                    samples.push(Sample { at: *at, tokens: *tokens, limit: Some(*limit) })
                }
                Happening::Ticked { text } => tasks_ticked.push(text.clone()),
                _ => {}
            }
        }
        let recent = chain.requests.values().filter(|record| record.request.created_at >= within.start);
        for receipt in recent.flat_map(|record| store.receipt_of(record)) {
            let (request, at) = (&receipt.request, receipt.request.created_at);
            let failed = receipt.outcome().filter(|outcome| *outcome != Outcome::Resumed);
            let text =
                failed.map(|outcome| text::one_line(&format!("A reset ended as {outcome}: {}.", receipt.summary())));
            events.extend(text.map(|text| Event { at, kind: EventKind::FailedReset, text }));
            samples.extend(request.tokens.map(|tokens| Sample { at, tokens, limit: None }));
            reset_times.extend(request.progress.new_session.as_ref().map(|_| at));
        }
        events.sort_by_key(|event| event.at);
        samples.sort_by_key(|sample| sample.at);
        Self {
            resets: reset_times.len(),
            seconds_working: seconds(|phase| phase == Phase::Working),
            seconds_waiting: seconds(Phase::is_stall),
            commits: commits::made_by(&chain, MAX_COMMITS).iter().map(|commit| text::one_line(commit)).collect(),
            decisions: lessons(LessonKind::Decision),
            dead_ends: lessons(LessonKind::DeadEnd),
            summary,
            tokens,
            tasks_ticked,
            events,
            phases,
            samples,
            reset_times,
        }
    }

    /// Its cost, tokens, times and resets, in a few words each.
    pub fn figures(&self) -> Vec<String> {
        let span = |seconds| clock::brief(Duration::from_secs(seconds));
        let times = (!self.phases.is_empty()).then(|| {
            [format!("worked {}", span(self.seconds_working)), format!("waited {}", span(self.seconds_waiting))]
        });
        let tokens = self.tokens.map_or("tokens unknown".into(), |tokens| format!("{} tokens", tokens.brief()));
        let resets = format!("{} reset{}", self.resets, if self.resets == 1 { "" } else { "s" });
        [self.summary.cost.brief().unwrap_or("cost unknown".into()), tokens]
            .into_iter()
            .chain(times.into_iter().flatten())
            .chain([resets])
            .collect()
    }

    /// The lists that are not empty, each with its heading.
    pub fn lists(&self) -> Vec<(&'static str, &[String])> {
        let all = [
            ("Commits", &self.commits),
            ("Tasks ticked", &self.tasks_ticked),
            ("Decisions", &self.decisions),
            ("Dead ends", &self.dead_ends),
        ];
        all.into_iter().filter(|(_, items)| !items.is_empty()).map(|(heading, items)| (heading, &items[..])).collect()
    }
}

impl Report {
    pub fn gather(store: &Store, since: Time) -> Result<Self> {
        let (within, seats) = (since..Time::now(), Vec::from_iter(sessions::watched(store)?.flatten()));
        let seat_of = |chain: &Chain| seats.iter().find(|seat| seat.session.id == chain.current);
        let mut chains = store.chains_since(since, drop)?;
        let is_working =
            |chain: &Chain| seat_of(chain).is_some() && !matches!(chain.phase, Phase::Finished | Phase::Replied);
        chains.retain(|chain| {
            (chain.began_at.is_some() || chain.resets() > 0)
                && (chain.active_at() >= Some(since) || is_working(chain) || chain.awaits_answer())
        });
        let names = Names::among(chains.iter().map(|chain| &**chain));
        let report = |chain: std::sync::Arc<Chain>| {
            let live = seat_of(&chain).map(|seat| summary::live(&Context::for_place(store, &seat.place), seat));
            ChainReport::of(store, Chain::clone(&chain), names.of(&chain), live.as_ref(), &within)
        };
        let mut chains = Vec::from_iter(chains.into_iter().map(report));
        chains.sort_by_key(|chain| (!chain.summary.phase.is_stall(), chain.summary.name.clone()));
        let costs = || chains.iter().map(|chain| chain.summary.cost);
        let cost_usd = costs().filter_map(|cost| cost.cost_usd).reduce(|sum, usd| sum + usd);
        let cost_is_partial = cost_usd.is_some() && costs().any(|cost| cost.cost_is_partial || cost.cost_usd.is_none());
        let shifts = Vec::from_iter(recent_shifts(store, since)?.map(|shift| ShiftReport::full(store, &shift)));
        Ok(Self {
            since,
            until: within.end,
            cost: Cost { cost_usd, cost_is_partial },
            shifts,
            details: Vec::new(),
            chains,
        })
    }

    /// Adds what only the page shows of each task of a shift.
    pub fn with_details(mut self, store: &Store) -> Result<Self> {
        let for_page = |mut detail: Detail| {
            detail.diff = detail.diff.map(|diff| ctxswitch_supervisor::secrets::masked(&text::clip(&diff, MAX_DIFF)));
            detail
        };
        for (shift, report) in recent_shifts(store, self.since)?.zip(&self.shifts) {
            let has_begun = |id| shift.tasks.contains_key(id);
            let detail =
                |id| if has_begun(id) { for_page(shift::detail(store, &shift, id)) } else { Detail::default() };
            self.details.push(report.tasks.iter().map(|task| detail(&task.standing.id)).collect());
        }
        Ok(self)
    }

    /// Such as `3 chains: 2 finished, 1 died.`
    pub fn headline(&self) -> String {
        let mut counts: Vec<(Phase, usize)> = Vec::new();
        for phase in self.chains.iter().map(|chain| chain.summary.phase) {
            match counts.iter_mut().find(|(known, _)| *known == phase) {
                Some((_, count)) => *count += 1,
                None => counts.push((phase, 1)),
            }
        }
        let describe = |(phase, count): &(Phase, usize)| match phase {
            Phase::Question => format!("{count} with a question"),
            Phase::Dialog => format!("{count} at a dialog"),
            phase => format!("{count} {phase}"),
        };
        let cost = match (self.cost.cost_usd, self.cost.cost_is_partial) {
            (None, _) => "The cost is unknown.".into(),
            (Some(usd), is_partial) => format!(
                "The estimate of the cost is {}${:.2}.",
                if is_partial { "at least " } else { "" },
                usd.max(0.01)
            ),
        };
        let plural = if self.chains.len() == 1 { "" } else { "s" };
        format!(
            "{} chain{plural}: {}. {cost}",
            self.chains.len(),
            Vec::from_iter(counts.iter().map(describe)).join(", ")
        )
    }
}
