//! Putting together what each chain did, from its record, its journal, its requests, its transcripts and git.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::time::Duration;

use ctxswitch_claude::transcript::spending;
use ctxswitch_rules::chain::Chain;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::handoff::LessonKind;
use ctxswitch_rules::journal::{Happening, JournalEntry, Phase};
use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::reset::Outcome;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::{SessionId, Time, clock, text};
use ctxswitch_store::Store;
use ctxswitch_supervisor::summary::{Cost, Names, Summary};
use ctxswitch_supervisor::{git, sessions};
use serde::Serialize;

use crate::events::{Event, EventKind, events};

const MAX_COMMITS: usize = 200;

#[derive(Serialize)]
pub struct Report {
    #[serde(serialize_with = "crate::clock::as_text")]
    pub since: Time,
    #[serde(serialize_with = "crate::clock::as_text")]
    pub until: Time,
    #[serde(flatten)]
    pub cost: Cost,
    /// Those that need the user come first.
    pub chains: Vec<ChainReport>,
}

/// A size of the context. Release 0.1.0 has recorded no limit with it.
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

/// What the report needs of a request.
struct Reset {
    at: Time,
    tokens: Option<Tokens>,
    is_cleared: bool,
    failure: Option<String>,
}

fn resets_since(store: &Store, since: Time) -> Result<HashMap<SessionId, Vec<Reset>>> {
    let mut all = HashMap::<_, Vec<_>>::new();
    let receipts = store.request_ids()?.into_iter().rev().filter_map(|id| store.receipt(&id).ok());
    for receipt in receipts.take_while(|receipt| receipt.request.created_at >= since) {
        let (request, outcome) = (&receipt.request, receipt.outcome());
        let failure = outcome
            .filter(|outcome| *outcome != Outcome::Resumed)
            .map(|outcome| format!("A reset ended as {outcome}: {}.", receipt.summary()));
        let reset = Reset {
            at: request.created_at,
            tokens: request.tokens,
            is_cleared: request.progress.new_session.is_some(),
            failure,
        };
        all.entry(receipt.request.session).or_default().push(reset);
    }
    Ok(all)
}

/// Also brings the chain's cost up to date, where Claude Code has written a session's totals.
fn count_tokens(chain: &mut Chain) -> Option<Tokens> {
    let (mut tokens, mut counted, mut whole) = (0u64, spending::Counted::default(), HashMap::new());
    let originals = HashSet::<_>::from_iter(chain.sessions.iter().filter_map(|session| session.copy_of.clone()));
    for session in chain.sessions.clone() {
        let Some(path) = &session.transcript else { continue };
        let totals = spending::totals(path);
        totals.iter().for_each(|totals| chain.note_final_cost(&session.id, totals.usd));
        // A fork's totals include its original's. Unlike the replies, they also include subagents.
        let copied = session.copy_of.as_ref().and_then(|original| whole.get(original).copied()).unwrap_or(0);
        let needs_replies = totals.is_none() || session.copy_of.is_some() || originals.contains(&session.id);
        let replies = if needs_replies { spending::replies(path, &mut counted) } else { Vec::new() };
        let by_replies =
            replies.iter().map(|reply| reply.context.saturating_add(reply.output)).fold(0, u64::saturating_add);
        let own = by_replies.max(totals.map_or(0, |totals| totals.tokens.saturating_sub(copied)));
        whole.insert(session.id, own.saturating_add(copied));
        tokens = tokens.saturating_add(own);
    }
    (tokens > 0).then_some(Tokens(tokens))
}

/// After a reboot the journal ends in mid-work, and only the summary says that the chain has died.
fn phases(journal: &[JournalEntry], summary: &Summary, within: &Range<Time>, end: Time) -> Vec<(Range<Time>, Phase)> {
    let mut starts = Vec::from_iter(journal.iter().filter_map(|entry| match entry.happening {
        Happening::Phase { phase } => Some((entry.at, phase)),
        _ => None,
    }));
    let last = starts.last().copied().filter(|(_, phase)| *phase != summary.phase);
    starts.extend(last.zip(summary.since).map(|((before, _), since)| (since.max(before), summary.phase)));
    let ends = starts.iter().skip(1).map(|(at, _)| *at).chain([end]);
    let spans =
        starts.iter().zip(ends).map(|((start, phase), end)| (within.start.max(*start)..end.min(within.end), *phase));
    spans.filter(|(span, _)| !span.is_empty()).collect()
}

impl ChainReport {
    fn of(
        store: &Store,
        mut chain: Chain,
        name: String,
        seat: Option<&Seat>,
        resets: &[&Reset],
        within: &Range<Time>,
    ) -> Self {
        let (tokens, journal) = (count_tokens(&mut chain), store.journal(&chain.id));
        let summary = Summary::of(store, &chain, seat, name).without_secrets();
        let is_open = seat.is_some() || summary.phase == Phase::Died;
        let end = chain.active_at().filter(|_| !is_open).unwrap_or(within.end);
        let phases = phases(&journal, &summary, within, end);
        let seconds = |counts: fn(Phase) -> bool| {
            phases
                .iter()
                .filter(|(_, phase)| counts(*phase))
                .map(|(span, _)| span.end.since(span.start))
                .sum::<Duration>()
                .as_secs()
        };
        let learnt = store.learnt(
            chain.sessions.iter().rev().find_map(|session| session.created_by.as_ref()),
            chain.sessions.last().map_or(&chain.id.0, |last| &last.id),
        );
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
        // What was committed after the chain had stopped is somebody else's.
        let worked_until = summary.since.filter(|_| summary.phase != Phase::Working).unwrap_or(within.end);
        let commits = store
            .first_commit(&chain.id)
            .and_then(|first| git::commits_since(&chain.project, first, worked_until, MAX_COMMITS));
        let failure = |reset: &&Reset| {
            Some(Event { at: reset.at, kind: EventKind::FailedReset, text: text::one_line(reset.failure.as_ref()?) })
        };
        let mut events =
            Vec::from_iter(events(&journal, within.start).into_iter().chain(resets.iter().filter_map(failure)));
        events.sort_by_key(|event| event.at);
        let (mut samples, mut tasks_ticked) = (Vec::new(), Vec::new());
        for JournalEntry { at, happening } in journal.into_iter().filter(|entry| entry.at >= within.start) {
            match happening {
                Happening::Context { tokens, limit } => samples.push(Sample { at, tokens, limit: Some(limit) }),
                Happening::Ticked { text } => tasks_ticked.push(text),
                _ => {}
            }
        }
        samples.extend(
            resets.iter().filter_map(|reset| Some(Sample { at: reset.at, tokens: reset.tokens?, limit: None })),
        );
        samples.sort_by_key(|sample| sample.at);
        let reset_times = Vec::from_iter(resets.iter().filter(|reset| reset.is_cleared).map(|reset| reset.at));
        Self {
            resets: reset_times.len(),
            seconds_working: seconds(|phase| phase == Phase::Working),
            seconds_waiting: seconds(Phase::is_stall),
            commits: commits.iter().flatten().map(|commit| text::one_line(commit)).collect(),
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
        let (within, resets) = (since..Time::now(), resets_since(store, since)?);
        let seats = Vec::from_iter(sessions::watched(store)?.flatten());
        let seat_of = |chain: &Chain| {
            seats.iter().find(|seat| chain.sessions.last().is_some_and(|latest| latest.id == seat.session.id))
        };
        let mut chains = store.chains()?;
        let is_working = |chain: &Chain| seat_of(chain).is_some() && chain.phase != Phase::Finished;
        chains.retain(|chain| {
            (chain.began_at.is_some() || chain.spent.resets > 0)
                && (chain.active_at() >= Some(since) || is_working(chain))
        });
        let names = Names::among(&chains);
        let report = |chain: Chain| {
            let own = Vec::from_iter(chain.sessions.iter().filter_map(|session| resets.get(&session.id)).flatten());
            let (name, seat) = (names.of(&chain), seat_of(&chain));
            ChainReport::of(store, chain, name, seat, &own, &within)
        };
        let mut chains = Vec::from_iter(chains.into_iter().map(report));
        chains.sort_by_key(|chain| (!chain.summary.phase.is_stall(), chain.summary.name.clone()));
        let costs = || chains.iter().map(|chain| chain.summary.cost);
        let cost_usd = costs().filter_map(|cost| cost.cost_usd).reduce(|sum, usd| sum + usd);
        let cost_is_partial = cost_usd.is_some() && costs().any(|cost| cost.cost_is_partial || cost.cost_usd.is_none());
        Ok(Self { since, until: within.end, cost: Cost { cost_usd, cost_is_partial }, chains })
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
                "Claude Code's estimate of the cost is {}${:.2}.",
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
