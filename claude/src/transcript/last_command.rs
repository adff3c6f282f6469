//! The agent's last shell command, with what it printed.

use std::collections::HashMap;
use std::path::Path;

use ctxswitch_rules::handoff::LastCommand;
use serde::Deserialize;

use super::rewind::Rewound;
use super::row::{Row, text_of};
use super::{inputs, lines};

use crate::lossy::{Text, field};
use crate::tool;

/// A command that lies further back than this is no news.
const MAX_SEARCH: u64 = 16 << 20;

/// How the result of a call begins that was never run.
const REFUSALS: [&str; 4] = ["The user ", "Permission ", "PreToolUse:", "[ctxswitch]"];

#[derive(Deserialize)]
struct Input {
    command: Text,
}

/// Commands that only ran ctxswitch do not count, and nor do those that were denied, or that `/rewind` has removed.
pub fn last_command(path: &Path) -> Option<LastCommand> {
    let length = inputs::length(path);
    let floor = length.saturating_sub(MAX_SEARCH);
    let (mut lines, rewound) =
        (lines::Backwards::new(std::fs::File::open(path).ok()?, length, floor), Rewound::find(path, floor));
    let (mut results, mut later_edits) = (HashMap::<String, (String, bool)>::new(), 0);
    loop {
        let line = lines.next()?.to_vec();
        let row = Row::parse(&line, &["\"tool_use\"", "\"tool_result\""]);
        let Some(row) = row.filter(|row| row.is_of_a_turn() && !rewound.holds(lines.offset() + 1)) else { continue };
        for block in row.blocks().into_iter().rev() {
            if block.kind == "tool_result" {
                results.insert(
                    block.id.into(),
                    (text_of(block.content).unwrap_or_default(), block.is_error == Some(true)),
                );
                continue;
            }
            let Some((output, has_failed)) = results.remove(block.id) else { continue };
            if has_failed && REFUSALS.iter().any(|start| output.starts_with(start)) {
                continue;
            }
            let is_checkpoint = block.input.is_some_and(|input| input.get().contains("\\\"next_action\\\""));
            match (block.name.as_str(), field::<Input>(block.input)) {
                ("Bash" | "PowerShell", Some(Input { command })) if tool::own_subcommand(&command.0).is_none() => {
                    let output = anstream::adapter::strip_str(&output).to_string();
                    return Some(LastCommand { line: command.0, output, has_failed, later_edits });
                }
                ("Edit" | "Write" | "NotebookEdit", _) if !(has_failed || is_checkpoint) => later_edits += 1,
                _ => {}
            }
        }
    }
}
