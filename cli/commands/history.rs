use std::collections::HashMap;
use std::fmt::Write;
use std::time::Duration;

use clap::Args;
use ctxswitch_claude::transcript;
use ctxswitch_report::{Event, events};
use ctxswitch_rules::chain::ChainId;
use ctxswitch_rules::error::{Result, optional};
use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::reset::{Outcome, Receipt, Stage, StopRecord};
use ctxswitch_rules::{RequestId, Time, text};
use ctxswitch_store::{self as store, Store};
use ctxswitch_supervisor::ack::Ack;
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
            tokens_after: acknowledged().or_else(|| first_reply(progress.new_session.as_ref()?)),
            milliseconds_lost: resumed_at
                .or(receipt.end.as_ref().map(|end| end.at))
                .map(|at| at.since(request.created_at).as_millis()),
        }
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
            Some((name, Err(error))) => Some(chains::named(store, name, chains::is_live).map_err(|_| error)?.id),
            None => None,
        };
        let since = Time::now() - self.since;
        let known = store.chains()?;
        let (names, mut chains) =
            (Names::among(known.iter().filter(|chain| chain.active_at() >= Some(since))), Vec::<Chain>::new());
        let chain_of = HashMap::<_, _>::from_iter(
            known.iter().flat_map(|chain| chain.sessions.iter().map(move |session| (&session.id, chain))),
        );
        let mut index_of = HashMap::new();
        let receipts = store.request_ids()?.into_iter().rev().filter_map(|id| store.receipt(&id).ok());
        for receipt in receipts.take_while(|receipt| receipt.request.created_at >= since) {
            let request = &receipt.request;
            let chain = chain_of.get(&request.session);
            let id = chain.map_or_else(|| store.chain_of(&request.session), |chain| chain.id.clone());
            let index = *index_of.entry(id.clone()).or_insert_with(|| {
                let name = chain.map_or_else(|| output::path(&request.place.project), |chain| names.of(chain));
                chains.push(Chain { chain_id: id, name, resets: Vec::new(), events: Vec::new() });
                chains.len() - 1
            });
            chains[index].resets.push(Reset::new(store, &receipt));
        }
        let without_resets = known.iter().filter(|chain| {
            !index_of.contains_key(&chain.id) && (chain.active_at() >= Some(since) || chains::is_live(chain))
        });
        chains.extend(without_resets.map(|chain| Chain {
            chain_id: chain.id.clone(),
            name: names.of(chain),
            resets: Vec::new(),
            events: Vec::new(),
        }));
        for chain in &mut chains {
            chain.resets.reverse();
            chain.events = events(&store.journal(&chain.chain_id), since);
        }
        chains.retain(|chain| only.as_ref().is_none_or(|only| *only == chain.chain_id));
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
