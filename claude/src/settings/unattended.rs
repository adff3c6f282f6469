//! The `--settings` of a session that nobody watches.

use ctxswitch_rules::place::Mode;
use ctxswitch_rules::text::BOM;
use serde_json::{Map, Value};

/// The user's own, with these variables, and without the advice to commit and push that a background session gets.
///
/// The user's `usual` mode is named again, or Claude Code would offer them auto mode in a dialog after the first turn. A
/// wider one is not, since Claude Code may have ignored it where it stood.
pub fn unattended(users: Option<&str>, usual: Option<Mode>, variables: &[(&str, String)]) -> Result<String, String> {
    let parsed = serde_json::from_str::<Map<String, Value>>(users.unwrap_or("{}").trim_start_matches(BOM));
    let mut all = parsed.map_err(|error| format!("--settings cannot be read: {error}"))?;
    let mode =
        usual.as_ref().filter(|mode| mode.width() <= 1).map(|mode| ("permissions", "defaultMode", mode.0.as_str()));
    let added = variables.iter().map(|(name, value)| ("env", *name, value.as_str())).chain(mode);
    for (name, key, value) in added.chain([("worktree", "bgIsolation", "none")]) {
        let table = all.entry(name).or_insert_with(|| Map::new().into()).as_object_mut();
        table.ok_or_else(|| format!("`{name}` in --settings must be an object"))?.insert(key.into(), value.into());
    }
    Ok(Value::from(all).to_string())
}
