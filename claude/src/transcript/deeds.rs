//! What an agent and its subagents have done, as opposed to what they say.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::path::Path;

use ctxswitch_rules::Time;
use ctxswitch_rules::hash::Sha256;
use serde::Deserialize;

use super::lines;
use super::meter::with_subagents;
use super::row::{Row, text_of};
use crate::lossy::{Text, field};
use crate::tool::ToolCall;

fn each_row(transcript: &Path, markers: &[&str], mut look: impl FnMut(Row<'_>)) {
    for path in with_subagents(transcript) {
        lines::forwards(&path, 0, |line, _| Row::parse_any(line, markers).map(&mut look).is_some() | true);
    }
}

/// Its calls, apart from those that name `own_folder`.
pub fn deeds(transcript: &Path, own_folder: &Path) -> HashSet<Sha256> {
    let (mut all, own) = (HashSet::new(), serde_json::Value::from(own_folder.to_string_lossy()).to_string());
    each_row(transcript, &["\"tool_use\""], |row| {
        let calls = row.blocks().into_iter().filter(|block| block.kind == "tool_use");
        let calls =
            calls.map(|block| ToolCall { tool_name: block.name, tool_input: block.input, ..ToolCall::default() });
        let deeds = calls.filter_map(|call| call.deed()).filter(|deed| !deed.contains(own.trim_matches('"')));
        all.extend(deeds.map(Sha256::of));
    });
    all
}

/// A command that has ended.
pub struct Ran {
    pub command: String,
    pub output: String,
    pub during: RangeInclusive<Time>,
}

/// The commands that it has run, of which `is_wanted` sees each.
pub fn commands(transcript: &Path, is_wanted: impl Fn(&Ran) -> bool) -> Vec<Ran> {
    #[derive(Deserialize)]
    struct Input {
        command: Text,
    }
    let (mut all, mut begun) = (Vec::new(), HashMap::<String, (String, Time)>::new());
    each_row(transcript, &["\"tool_use\"", "\"tool_result\""], |row| {
        let at = row.at().unwrap_or_default();
        for block in row.blocks() {
            if let Some(input) = field::<Input>(block.input) {
                begun.insert(block.id.into(), (input.command.0, at));
            } else if let Some((command, began)) = begun.remove(block.id) {
                let ran = Ran { command, output: text_of(block.content).unwrap_or_default(), during: began..=at };
                all.extend(Some(ran).filter(&is_wanted));
            }
        }
    });
    all
}
