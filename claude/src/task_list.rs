//! Claude Code's own task list, which a clear empties.

use std::path::Path;

use ctxswitch_rules::SessionId;
use ctxswitch_store as store;
use ctxswitch_sys::file;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::lossy;

#[derive(Deserialize)]
struct Item {
    #[serde(alias = "content")]
    subject: String,
    #[serde(default)]
    description: String,
    status: String,
}

fn open(items: impl IntoIterator<Item = Item>) -> Vec<String> {
    let describe = |Item { subject, description, status }| {
        let more =
            if description.is_empty() || description == subject { String::new() } else { format!(": {description}") };
        format!("{subject}{}{more}", if status == "in_progress" { " (in progress)" } else { "" })
    };
    items.into_iter().filter(|item| matches!(item.status.as_str(), "pending" | "in_progress")).map(describe).collect()
}

/// `None` if the session has kept no list through the task tools.
pub fn open_items(claude_dir: &Path, session: &SessionId) -> Option<Vec<String>> {
    let dir = claude_dir.join("tasks").join(session.as_str());
    let names = file::names_in(&dir).ok().filter(|names| !names.is_empty())?;
    let mut numbers = Vec::from_iter(names.iter().filter_map(|name| name.strip_suffix(".json")?.parse::<u64>().ok()));
    numbers.sort();
    Some(open(numbers.iter().filter_map(|number| store::read_record(&dir.join(format!("{number}.json"))).ok()?)))
}

/// From the input of a TodoWrite call.
pub(crate) fn open_todos(input: Option<&RawValue>) -> Vec<String> {
    #[derive(Deserialize)]
    struct Input {
        todos: Vec<Item>,
    }
    open(lossy::field::<Input>(input).into_iter().flat_map(|input| input.todos))
}
