use std::fmt::Write;
use std::time::Duration;

use clap::Args;
use ctxswitch_claude::transcript;
use ctxswitch_core::chain::ChainId;
use ctxswitch_core::error::{Result, optional};
use ctxswitch_core::limit::Tokens;
use ctxswitch_core::reset::{Outcome, Receipt, Stage, StopRecord};
use ctxswitch_core::{RequestId, Time, text};
use ctxswitch_store::{self as store, Store};
use ctxswitch_supervisor::ack::Ack;
use serde::Serialize;

use super::globals::Globals;
use super::status::receipt::{Shown, style};
use crate::output::{self, BOLD, Exit, cell, paint};

/// Show what happened: each chain of sessions and its resets
#[derive(Args)]
#[command(
    after_help = "Examples:\n  ctxswitch history --since 12h\n  ctxswitch history 1mapq      One reset's last reply and handoff"
)]
pub struct History {
    /// A request, by a unique prefix of its id
    id: Option<String>,
    /// How far back to look, such as 12h or 7d
    #[arg(long, default_value = "24h", value_parser = span)]
    since: Duration,
}

fn span(text: &str) -> Result<Duration, &'static str> {
    ctxswitch_config::parse_duration(text).ok_or("give a time such as 90m, 12h or 7d")
}

#[derive(Serialize)]
struct Reset {
    #[serde(flatten)]
    shown: Shown,
    number: u32,
    tokens_before: Option<Tokens>,
    tokens_after: Option<Tokens>,
    /// From the checkpoint until the agent was at work again, or until the request ended.
    milliseconds_lost: Option<u128>,
}

#[derive(Serialize)]
struct Chain {
    chain_id: ChainId,
    resets: Vec<Reset>,
}

#[derive(Serialize)]
struct Detail {
    #[serde(flatten)]
    reset: Reset,
    last_reply: Option<String>,
    handoff: Option<String>,
}

impl Reset {
    fn new(store: &Store, receipt: &Receipt) -> Self {
        let (request, progress) = (&receipt.request, &receipt.request.progress);
        let acknowledged = || store::read_record::<Ack>(&store.folder(&request.id).ack()).ok()??.tokens;
        let first_reply = |session| {
            let beside = request
                .transcript
                .as_ref()
                .map(|old| old.with_file_name(format!("{session}.jsonl")))
                .filter(|path| path.exists());
            transcript::first_reply(&beside.or_else(|| transcript::find(&request.place.claude_dir, session))?)
        };
        let resumed_at = progress.reached(Stage::Submitted).or(progress.reached(Stage::Working));
        Self {
            shown: Shown::new(store, receipt),
            number: request.number,
            tokens_before: request.tokens,
            tokens_after: progress.new_session.as_ref().and_then(first_reply).or_else(acknowledged),
            milliseconds_lost: resumed_at
                .or(receipt.end.as_ref().map(|end| end.at))
                .map(|at| at.since(request.created_at).as_millis()),
        }
    }

    fn row(&self) -> String {
        let shown = &self.shown;
        let brief = |tokens: Option<Tokens>| tokens.map_or("?".into(), Tokens::brief);
        let after =
            shown.new_session_id.as_ref().map(|_| format!(" → {}", brief(self.tokens_after))).unwrap_or_default();
        let row = format!(
            "  {} {} #{:<3} {} {} {}\n",
            shown.request_id,
            shown.stages.first().map(|first| output::clock(first.at, "%m-%d %R")).unwrap_or_default(),
            self.number,
            cell(&(brief(self.tokens_before) + &after), 13),
            self.milliseconds_lost.map_or(cell("", 8), |lost| format!("{:>7.1}s", lost as f64 / 1e3)),
            paint(style(shown.outcome), shown.state()),
        );
        let notes = shown.reason.iter().filter(|_| shown.outcome != Some(Outcome::Resumed)).chain(&shown.warning);
        row + &notes.map(|note| output::wrapped("      ", &text::sanitize_line(note))).collect::<String>()
    }
}

impl History {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let store = &globals.store;
        if let Some(prefix) = &self.id {
            return detail(globals, &store.find_request(prefix)?);
        }
        let since = Time::now() - self.since;
        let receipts = store.request_ids()?.into_iter().rev().filter_map(|id| store.receipt(&id).ok());
        let recent: Vec<Receipt> = receipts.take_while(|receipt| receipt.request.created_at >= since).collect();
        let mut chains: Vec<Chain> = Vec::new();
        let mut chain_of = std::collections::HashMap::new();
        for receipt in recent.iter().rev() {
            let request = &receipt.request;
            let index = *chain_of.entry(request.session.clone()).or_insert_with(|| {
                chains.push(Chain { chain_id: store.chain_of(&request.session), resets: Vec::new() });
                chains.len() - 1
            });
            chain_of.extend(request.progress.new_session.clone().map(|session| (session, index)));
            chains[index].resets.push(Reset::new(store, receipt));
        }
        globals.done(&serde_json::json!({"chains": chains}), |_| describe(&chains))
    }
}

fn describe(chains: &[Chain]) -> String {
    let mut text = String::new();
    for chain in chains {
        let Some(first) = chain.resets.first() else { continue };
        let resumed = chain.resets.iter().filter(|reset| reset.shown.outcome == Some(Outcome::Resumed)).count();
        let lost = chain.resets.iter().filter_map(|reset| reset.milliseconds_lost).sum::<u128>() as f64 / 1e3;
        let _ = writeln!(
            text,
            "{}: {resumed} of {} resumed, {lost:.1}s lost",
            paint(BOLD, output::path(&first.shown.project)),
            chain.resets.len()
        );
        text.extend(chain.resets.iter().map(Reset::row));
    }
    text + if chains.is_empty() {
        "No resets in that time. --since looks further back."
    } else {
        "\n`ctxswitch history ID` shows one reset's last reply and handoff."
    }
}

fn detail(globals: &Globals, id: &RequestId) -> Result<Exit> {
    let (store, folder) = (&globals.store, globals.store.folder(id));
    let detail = Detail {
        reset: Reset::new(store, &store.receipt(id)?),
        last_reply: store::read_record::<StopRecord>(&folder.stop())?.and_then(|stop| stop.last_reply),
        handoff: optional(fs_err::read_to_string(folder.handoff()))?,
    };
    globals.done(&detail, |detail| {
        let part = |title, body: &Option<String>| {
            format!("\n{}\n{}", paint(BOLD, title), text::prefixed("  ", body.as_deref().unwrap_or("(none)")))
        };
        detail.reset.shown.describe() + &part("Last reply", &detail.last_reply) + &part("Handoff", &detail.handoff)
    })
}
