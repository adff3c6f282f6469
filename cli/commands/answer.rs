//! `reply`, `approve` and `deny`.

use clap::Args;
use ctxswitch_rules::answer::{DialogKind, Meant, OpenDialog, Word};
use ctxswitch_rules::chain::ChainId;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::text;
use ctxswitch_supervisor::speak::{self, Outcome};
use ctxswitch_sys::os;
use serde::Serialize;

use super::chains::NameArg;
use super::globals::Globals;
use crate::output::{Exit, wrapped};

/// In bytes. It must fit into one line to the mod, escapes and all.
const MAX_TEXT: usize = 100_000;

#[derive(Args)]
struct Addressee {
    #[command(flatten)]
    name: NameArg,
    /// Refuse unless this dialog is the one that is open; `status --json` has its id. With `none`, answer no dialog
    #[arg(long, value_name = "ID")]
    dialog: Option<Meant>,
}

/// Answer a session's question, or give it a new instruction
#[derive(Args)]
#[command(after_help = "Examples:
  ctxswitch reply api \"Use SQLite\"
  ctxswitch reply api - < notes.md

Exits 4 if the reply is kept, but something must be dealt with before the agent can get it.")]
pub struct Reply {
    #[command(flatten)]
    to: Addressee,
    /// Your words, or `-` to read them from standard input
    #[arg(required = true)]
    text: Vec<String>,
}

/// Allow the call or the plan that a session's dialog asks about, this once
#[derive(Args)]
pub struct Approve {
    #[command(flatten)]
    to: Addressee,
}

/// Refuse that call or plan. The agent goes on without it
#[derive(Args)]
pub struct Deny {
    #[command(flatten)]
    to: Addressee,
    /// What the agent is told, or `-` to read that from standard input
    why: Vec<String>,
}

/// `None` if it is blank.
fn text_of(words: &[String]) -> Result<Option<String>> {
    let text = if words == ["-"] { piped()? } else { words.join(" ") };
    match text.len() {
        ..=MAX_TEXT => Ok(Some(text).filter(|text| !text.trim().is_empty())),
        _ => {
            Err(Error::refused(format!("the text has more than {MAX_TEXT} bytes"), "Put it in a file, and name that."))
        }
    }
}

fn piped() -> Result<String> {
    let bytes = os::read_input()?;
    let (encoding, mark) = encoding_rs::Encoding::for_bom(&bytes).unwrap_or((encoding_rs::UTF_8, 0));
    let text =
        encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]).filter(|it| !it.contains('\0'));
    let text = text.ok_or_else(|| Error::refused("standard input is not UTF-8 text", "Nothing was sent."))?;
    Ok(text.replace("\r\n", "\n").trim_end_matches('\n').into())
}

impl Reply {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let text = text_of(&self.text)?.ok_or_else(|| Error::refused("the reply is empty", "Nothing was sent."))?;
        self.to.say(globals, &Word::Reply(text))
    }
}

impl Approve {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        self.to.say(globals, &Word::Approve)
    }
}

impl Deny {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        self.to.say(globals, &Word::Deny(text_of(&self.why)?))
    }
}

#[derive(Serialize)]
struct Said {
    chain_id: ChainId,
    #[serde(flatten)]
    outcome: Outcome,
}

impl Addressee {
    fn say(self, globals: &Globals, word: &Word) -> Result<Exit> {
        let chain = self.name.resolve(&globals.store)?;
        let outcome = speak::speak(&globals.store, &chain, word, &self.dialog.unwrap_or_default())?;
        let exit = if matches!(outcome, Outcome::Held { .. }) { Exit::Unsuccessful } else { Exit::Success };
        globals
            .output
            .print(&Said { chain_id: chain.id.clone(), outcome }, |said| describe(&chain.name(false), &said.outcome));
        Ok(exit)
    }
}

fn describe(name: &str, outcome: &Outcome) -> String {
    let with_call = |verb: &str, dialog: &OpenDialog| match dialog.kind {
        DialogKind::Permission => format!("{verb} {} for {name}:\n{}", dialog.tool, text::prefixed("  ", &dialog.text)),
        DialogKind::Plan => format!("{verb} the plan of {name}."),
        DialogKind::Question => format!("{verb} the question of {name}."),
    };
    let line = match outcome {
        Outcome::Approved { dialog } => return with_call("Approved", dialog),
        Outcome::Denied { dialog } if dialog.kind == DialogKind::Permission => return with_call("Denied", dialog),
        Outcome::Denied { dialog } => return with_call("Sent back", dialog),
        Outcome::Answered { dialog } => return with_call("Answered", dialog),
        Outcome::Delivered => format!("{name} has your reply."),
        Outcome::Resumed { .. } => format!("{name} is started again, with your reply."),
        Outcome::Queued { when } => format!("{name} gets your reply {when}."),
        Outcome::Held { why } => format!("Your reply is kept, and {name} does not have it yet: {why}."),
    };
    wrapped("", &text::sanitize_line(&line))
}
