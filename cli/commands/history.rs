use std::fmt::Write;
use std::time::Duration;

use clap::Args;
use ctxswitch_claude::transcript;
use ctxswitch_report::{Event, events};
use ctxswitch_rules::chain::{self, ChainId, RequestRecord};
use ctxswitch_rules::error::{Result, optional};
use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::reset::{Outcome, Stage};
use ctxswitch_rules::{RequestId, Time, text};
use ctxswitch_store::{Logs, Storage, Store};
use ctxswitch_supervisor::summary::Names;
use serde::Serialize;

use super::globals::Globals;
use super::status::receipt::{Shown, style};
use super::{args, chains};
use crate::output::{self, BOLD, Exit, cell, paint};

/// Show each chain's resets, errors, retries and stalls
#[derive(Args)]
#[command(
    after_help = "Examples:\n  ctxswitch history --since 12h\n  ctxswitch history 1mapq      One reset's last reply and handoff"
)]
pub struct History {
    /// A request, by a unique prefix of its id; or a chain, by its name
    id: Option<String>,
    /// How far back to look, such as 12h or 7d
    #[arg(long, default_value = "24h", value_parser = args::span)]
    since: Duration,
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
    name: String,
    resets: Vec<Reset>,
    events: Vec<Event>,
}

#[derive(Serialize)]
struct Listed {
    chains: Vec<Chain>,
}

#[derive(Serialize)]
struct Detail {
    #[serde(flatten)]
    reset: Reset,
    last_reply: Option<String>,
    handoff: Option<String>,
}

impl Reset {
    fn new(store: &Store, chain: &chain::Chain, record: &RequestRecord) -> Result<Self> {
        let receipt = &store.receipt_of(record)?;
        let (request, progress) = (&receipt.request, &receipt.request.progress);
        let first_reply = |session| {
            let beside = request
                .transcript
                .as_ref()
                .map(|old| old.with_file_name(format!("{session}.jsonl")))
                .filter(|path| path.exists());
            transcript::first_reply(&beside.or_else(|| transcript::find(&request.place.claude_dir, session))?)
        };
        let resumed_at = progress.reached(Stage::Submitted).or(progress.reached(Stage::Working));
        Ok(Self {
            shown: Shown::new(store, chain, receipt),
            number: request.number,
            tokens_before: request.tokens,
            tokens_after: record
                .ack
                .as_ref()
                .and_then(|ack| ack.tokens)
                .or_else(|| first_reply(progress.new_session.as_ref()?)),
            milliseconds_lost: resumed_at
                .or(receipt.end.as_ref().map(|end| end.at))
                .map(|at| at.since(request.created_at).as_millis()),
        })
    }

    fn at(&self) -> Time {
        self.shown.stages.first().map(|first| first.at).unwrap_or_default()
    }

    fn row(&self) -> String {
        let shown = &self.shown;
        let brief = |tokens: Option<Tokens>| tokens.map_or("?".into(), Tokens::brief);
        let after =
            shown.new_session_id.as_ref().map(|_| format!(" → {}", brief(self.tokens_after))).unwrap_or_default();
        let row = format!(
            "  {} {} #{:<3} {} {} {}\n",
            output::clock(self.at(), "%m-%d %R"),
            shown.request_id,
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
        ctxswitch_supervisor::replace_lost_supervisors(store);
        let only = match self.id.as_deref().map(|name| (name, store.find_request(name))) {
            Some((_, Ok(request))) => return detail(globals, &request),
            Some((name, Err(error))) => {
                Some(chains::named(store, name, chains::is_live).map_err(|_| error)?.id.clone())
            }
            None => None,
        };
        let since = Time::now() - self.since;
        let known = store.chains_since(since, drop)?;
        let names = Names::among(known.iter().map(|chain| &**chain).filter(|chain| chain.active_at() >= Some(since)));
        let listed = |chain: &chain::Chain| {
            let recent = chain.requests.values().filter(|record| record.request.created_at >= since);
            let resets = recent.flat_map(|record| Reset::new(store, chain, record)).collect();
            let place = &chain.launched.place;
            let name = if place.interactive { names.of(chain) } else { output::path(&place.project) };
            Chain { chain_id: chain.id.clone(), name, resets, events: events(chain, since) }
        };
        let chosen = known.iter().filter(|chain| only.as_ref().is_none_or(|only| *only == chain.id));
        let mut chains = Vec::from_iter(chosen.map(|chain| listed(chain)));
        chains.retain(|chain| !(chain.resets.is_empty() && chain.events.is_empty()));
        chains.sort_by_key(|chain| chain.resets.first().map(Reset::at).or(chain.events.first().map(|event| event.at)));
        globals.done(&Listed { chains }, |listed| describe(&listed.chains))
    }
}

fn describe(chains: &[Chain]) -> String {
    let mut text = String::new();
    for chain in chains {
        let resumed = chain.resets.iter().filter(|reset| reset.shown.outcome == Some(Outcome::Resumed)).count();
        let lost = chain.resets.iter().filter_map(|reset| reset.milliseconds_lost).sum::<u128>() as f64 / 1e3;
        let resets = match chain.resets.len() {
            0 => "no resets".into(),
            count => format!("{resumed} of {count} resets resumed, taking {lost:.1}s"),
        };
        let _ = writeln!(text, "{}: {resets}", paint(BOLD, &chain.name));
        let event = |event: &Event| (event.at, output::wrapped(&output::clock(event.at, "  %m-%d %R "), &event.text));
        let mut rows = Vec::from_iter(
            chain.resets.iter().map(|reset| (reset.at(), reset.row())).chain(chain.events.iter().map(event)),
        );
        rows.sort_by_key(|(at, _)| *at);
        text.extend(rows.into_iter().map(|(_, row)| row));
    }
    text + if chains.is_empty() {
        "No reset, error or stall in that time. --since looks further back."
    } else {
        "\n`ctxswitch history ID` shows one reset's last reply and handoff."
    }
}

fn detail(globals: &Globals, id: &RequestId) -> Result<Exit> {
    let (store, folder, chain) = (&globals.store, globals.store.folder(id), globals.store.chain_with(id)?);
    let detail = Detail {
        reset: Reset::new(store, &chain, &chain.requests[id])?,
        last_reply: chain.requests[id].stop.as_ref().and_then(|stop| stop.last_reply.clone()),
        handoff: optional(fs_err::read_to_string(folder.handoff()))?,
    };
    globals.done(&detail, |detail| {
        let part = |title, body: &Option<String>| {
            format!("\n{}\n{}", paint(BOLD, title), text::prefixed("  ", body.as_deref().unwrap_or("(none)")))
        };
        detail.reset.shown.describe() + &part("Last reply", &detail.last_reply) + &part("Handoff", &detail.handoff)
    })
}
