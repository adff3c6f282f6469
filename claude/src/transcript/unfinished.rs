//! The background tasks and scheduled jobs that a transcript shows to be alive. Only a Stop lists them, and an agent
//! that hands its work over does so before its Stop.

use std::collections::HashMap;
use std::path::Path;

use ctxswitch_rules::reset::StopRecord;
use ctxswitch_rules::text::clip;
use serde::Deserialize;

use super::lines;
use super::row::{Block, Row, text_of};
use crate::lossy::{Text, field};

/// The fields that matter, of the input or the result of any such tool.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    #[serde(alias = "backgroundTaskId", alias = "taskId", alias = "task_id", alias = "agentId")]
    id: Option<String>,
    status: String,
    description: Text,
    command: Text,
    cron: String,
    prompt: Text,
}

/// Brings `listed`, which is what was alive when the session began, up to date. Returns whether the transcript has
/// got as far as a command that is still running and has `awaited` in it.
pub fn unfinished_work(path: &Path, listed: &mut StopRecord, awaited: &str) -> bool {
    let mut calls: HashMap<String, (String, Fields)> = HashMap::new();
    lines::forwards(path, 0, |line, _| {
        let Some(row) = Row::parse(line, &["\"tool_use\"", "\"toolUseResult\"", "\"queue-operation\""]) else {
            return true;
        };
        if let Some(notice) = text_of(row.content).filter(|notice| notice.contains("<status>")) {
            let id = notice.split_once("<task-id>").and_then(|(_, rest)| rest.split_once("</task-id>"));
            id.into_iter().for_each(|(id, _)| strike(listed, id));
        }
        for block in field::<Vec<Block<'_>>>(row.message.content).unwrap_or_default() {
            if block.kind == "tool_use" {
                calls.insert(block.id.into(), (block.name, field(block.input).unwrap_or_default()));
            } else if let Some((tool, input)) = calls.remove(block.id) {
                note_result(listed, &tool, input, field(row.tool_use_result).unwrap_or_default());
            }
        }
        true
    });
    calls.values().any(|(_, input)| input.command.0.contains(awaited))
}

fn note_result(listed: &mut StopRecord, tool: &str, input: Fields, result: Fields) {
    let Some(id) = result.id else { return };
    let about = format!("{id} ({})", clip(&input.description.0, 200));
    match tool {
        "Bash" | "PowerShell" => listed.background.push(format!("shell {about}: {}", clip(&input.command.0, 1000))),
        "Monitor" => listed.background.push(format!("monitor {about}: {}", clip(&input.command.0, 1000))),
        "Agent" | "Task" if result.status != "completed" => listed.background.push(format!("subagent {about}")),
        "CronCreate" => listed.schedules.push(format!("{id} ({}): {}", input.cron, clip(&input.prompt.0, 1000))),
        "CronDelete" | "TaskStop" => strike(listed, &id),
        _ => {}
    }
}

fn strike(listed: &mut StopRecord, id: &str) {
    for lines in [&mut listed.background, &mut listed.schedules] {
        lines.retain(|line| !line.split(' ').take(2).any(|word| word == id));
    }
}
