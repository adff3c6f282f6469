use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use clap::Args;
use ctxswitch_claude::process;
use ctxswitch_claude::settings::Layers;
use ctxswitch_config::Strategy;
use ctxswitch_native::package::Package;
use ctxswitch_report::tune::{Bill, CacheUse, HandoffRoute, History, ModelUse, Overhead, PerMillion, Policy, Pricing};
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::{Time, clock, text};
use ctxswitch_supervisor::Context;
use serde::Serialize;

use super::args::{self, ProjectArg};
use super::globals::Globals;
use crate::output::{BOLD, Exit, paint, wrapped};

/// In thousands of tokens.
const LIMITS: [u64; 11] = [60, 80, 100, 120, 160, 200, 250, 300, 400, 600, 800];
/// Of the limits within this factor of the cheapest, the highest is suggested, because it resets least.
const NEAR: f64 = 1.05;
const BAR: f64 = 26.0;

/// Suggest a limit, by replaying your past sessions. It changes nothing
#[derive(Args)]
#[command(after_help = "Example:\n  ctxswitch tune --since 7d")]
pub struct Tune {
    /// How far back to look, such as 12h or 7d
    #[arg(long, default_value = "30d", value_parser = args::span)]
    since: Duration,
    #[command(flatten)]
    project: ProjectArg,
}

#[derive(Serialize)]
struct Tuned {
    sessions: usize,
    replies: usize,
    seconds_at_work: u64,
    overhead: Overhead,
    pricing: Pricing,
    current_limit: Tokens,
    compacts_at: Tokens,
    /// The last is for auto-compact alone.
    replays: Vec<Bill>,
    /// `None` if no limit saves much.
    suggestion: Option<Tokens>,
}

/// The route that a reset would take with today's installation and config.
fn handoff_route(context: &Context, claude_dir: &Path) -> HandoffRoute {
    let may_use_mod = context.config.backend.as_ref().is_none_or(|name| name.as_str() == "native");
    let is_in_place = context.config.strategy == Strategy::InPlace;
    if may_use_mod && is_in_place && Package::new(claude_dir).has_mod() {
        HandoffRoute::Preloaded
    } else {
        HandoffRoute::Read
    }
}

impl Tune {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let (project, claude_dir) = (self.project.resolve()?, process::config_dir());
        let context = globals.context_for(&project).checked()?;
        let history =
            History::read(&context.store, &claude_dir, Time::now() - self.since, handoff_route(&context, &claude_dir));
        if history.replies() == 0 {
            let why =
                format!("{} has no transcript with a reply from that time", claude_dir.join("projects").display());
            return Err(Error::refused(why, "--since looks further back."));
        }
        // A transcript does not name its window.
        let is_small = history.compacted_at.is_some() && history.largest <= 200_000;
        let (window, threshold) = (Some(Tokens(if is_small { 200_000 } else { 1_000_000 })), context.config.limit);
        let compacts_at = Layers::load(&project, &claude_dir, Default::default())
            .compacts_at(window, None)
            .max(Tokens(history.largest));
        let current_limit = threshold.at.resolve(window, Some(compacts_at), Tokens(0));
        let mut limits = Vec::from_iter(
            LIMITS
                .map(|thousands| Tokens(thousands * 1000))
                .into_iter()
                .chain([current_limit])
                .filter(|limit| *limit < compacts_at),
        );
        limits.sort();
        limits.dedup();
        let replay = |limit| history.replay(Policy { limit, min_growth: threshold.min_growth, compacts_at });
        let mut replays = Vec::from_iter(limits.into_iter().map(Some).chain([None]).map(replay));
        replays.retain(|bill| bill.resets > 0 || bill.limit.is_none_or(|limit| limit == current_limit));
        let cheapest = replays.iter().map(|bill| bill.weighted_tokens).min().unwrap_or(0) as f64;
        let suggestion =
            replays.iter().rfind(|bill| bill.weighted_tokens as f64 <= cheapest * NEAR).and_then(|bill| bill.limit);
        let (sessions, replies, seconds_at_work) =
            (history.sessions, history.replies(), history.time_at_work().as_secs());
        globals.done(
            &Tuned {
                sessions,
                replies,
                seconds_at_work,
                overhead: history.overhead,
                pricing: history.pricing,
                current_limit,
                compacts_at,
                replays,
                suggestion,
            },
            Tuned::describe,
        )
    }
}

impl Tuned {
    fn describe(&self) -> String {
        let at_work = clock::brief(Duration::from_secs(self.seconds_at_work));
        let mut text =
            format!("Replayed {} replies from {} session(s), {at_work} of work.\n\n", self.replies, self.sessions);
        let _ = writeln!(
            text,
            "{}",
            paint(BOLD, format!("{:<13}{:>9}{:>10}  {:<27}{}", "LIMIT", "TOKENS", "COST", "", "RESETS/H"))
        );
        let most = self.replays.iter().map(|bill| bill.weighted_tokens).max().unwrap_or(0).max(1) as f64;
        for bill in &self.replays {
            let bar = "█".repeat((bill.weighted_tokens as f64 / most * BAR).round() as usize);
            let marks = [
                (bill.limit == Some(self.current_limit), " yours"),
                (bill.limit.is_some() && bill.limit == self.suggestion, " best"),
            ];
            let marks = String::from_iter(marks.into_iter().filter_map(|(holds, mark)| holds.then_some(mark)));
            let name = bill.limit.map_or("auto-compact".into(), Tokens::brief);
            let (input, cost) = (Tokens(bill.input_tokens).brief(), format!("${:.2}", bill.usd));
            let _ = writeln!(text, "{name:<13}{input:>9}{cost:>10}  {bar:<27}{:>8.1}{marks}", bill.per_hour);
        }
        let weighted = |limit| {
            self.replays.iter().find(|bill| bill.limit == limit).map_or(1, |bill| bill.weighted_tokens.max(1)) as f64
        };
        let suggestion = match self.suggestion {
            None if weighted(Some(self.current_limit)) > weighted(None) * NEAR => {
                let (extra, own) =
                    (weighted(Some(self.current_limit)) / weighted(None) * 100.0 - 100.0, self.current_limit.brief());
                format!(
                    "Suggestion: a higher limit. Yours, {own}, costs {extra:.0}% more than auto-compact, and none saves 5%."
                )
            }
            None => "No limit would have saved more than 5% over auto-compact, so keep yours.".into(),
            Some(limit) => {
                let (saving, limit) = (100.0 - weighted(Some(limit)) / weighted(None) * 100.0, limit.brief());
                format!(
                    "Suggestion: {limit}, which costs {saving:.0}% less than auto-compact. To set it, run `ctxswitch install {limit}`."
                )
            }
        };
        let suggestion = if self.seconds_at_work < 3600 {
            suggestion + " That rests on less than an hour of work."
        } else {
            suggestion
        };
        let Overhead { measured_resets, checkpoint_replies, reading_replies, reading_tokens, .. } = self.overhead;
        let source = if measured_resets > 0 {
            format!("measured from {measured_resets} of your resets")
        } else {
            "assumed, since you have had no reset".into()
        };
        let assumptions = [
            "This counts tokens at the API's list prices, and says nothing of the quality of the work.".into(),
            "The work would have grown in the same way under any limit. Subagents are left out.".into(),
            describe_cache(self.pricing.cache),
            format!(
                "A reset takes {checkpoint_replies:.1} replies for its checkpoint, and {reading_replies:.1} to read {} tokens again ({source}).",
                Tokens(reading_tokens as u64).brief()
            ),
            format!("Auto-compact starts at {}, and reads as much again after its summary.", self.compacts_at.brief()),
        ];
        let prices = self.pricing.models.iter().map(|used| describe_price(used, self.pricing.assumed_model));
        text + "\n"
            + &wrapped("", &suggestion)
            + "\n"
            + &String::from_iter(assumptions.into_iter().chain(prices).map(|line| wrapped("- ", &line)))
    }
}

fn describe_cache(cache: CacheUse) -> String {
    let kinds = [
        (cache.one_hour, "an hour"),
        (cache.five_minutes, "5 minutes"),
        (cache.assumed, "an assumed 5 minutes, since the transcript does not say,"),
    ];
    let used = kinds.into_iter().filter(|(replies, _)| *replies > 0);
    let lives = Vec::from_iter(used.map(|(replies, life)| format!("{life} for {replies} replies"))).join("; ");
    format!("The cache lasts {lives}. It is also cold after a reset, a compaction or a change of model.")
}

fn describe_price(used: &ModelUse, assumed_model: Option<&str>) -> String {
    let name = used.model.as_deref().map_or("an unnamed model".into(), |id| text::sanitize_line(&text::clip(id, 120)));
    let subject = match assumed_model.filter(|_| !used.price_known) {
        Some(other) => {
            format!("The price of {name} ({} replies) is not known, so that of {other} is assumed", used.replies)
        }
        None => format!("{name} ({} replies)", used.replies),
    };
    let PerMillion { output, cache_read, cache_write_5m, cache_write_1h, .. } = used.usd_per_million;
    format!(
        "{subject}: a million tokens cost ${cache_read:.2} to read from the cache, ${cache_write_5m:.2} to write for 5 \
         minutes or ${cache_write_1h:.2} for an hour, and ${output:.2} as output."
    )
}
