//! A JSON file of the user's, edited so that what we do not touch stays byte for byte.

use std::path::Path;

use ctxswitch_rules::error::{Error, Result, optional};
use ctxswitch_rules::text::BOM;
use ctxswitch_sys::file;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Parsed for editing, a file can take a hundred times its size.
const MAX_SETTINGS: usize = 2 << 20;
/// `.claude.json` grows with each project.
const MAX_PREFERENCES: usize = 8 << 20;

/// `None` if there is no such file.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    let most = if path.ends_with(".claude.json") { MAX_PREFERENCES } else { MAX_SETTINGS };
    Ok(optional(file::read_text(path, most))?)
}

fn unparseable(path: &Path, error: impl std::fmt::Display) -> Error {
    Error::refused(
        format!("{} is not valid: {error}", path.display()),
        "Nothing was written. Fix that, then try again.",
    )
}

/// Reads the file as strictly as Claude Code does. An empty file is an empty object.
pub fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T> {
    let json = text.trim_start_matches(BOM);
    let json = if json.trim().is_empty() { "{}" } else { json };
    // serde would also take a list for a struct, and it limits nesting only in what it keeps.
    serde_json::from_str::<serde_json::Map<String, Value>>(json).map_err(|error| unparseable(path, error))?;
    serde_json::from_str(json).map_err(|error| unparseable(path, error))
}

/// The caller must have checked `text` with [`parse`]: the editor forgives too much.
pub fn edit(path: &Path, text: &str, change: impl FnOnce(&CstObject)) -> Result<String> {
    let json = text.trim_start_matches(BOM);
    let source = if json.trim().is_empty() { "{}\n" } else { json };
    let root = CstRootNode::parse(source, &Default::default()).map_err(|error| unparseable(path, error))?;
    change(&root.object_value_or_set());
    Ok(format!("{}{root}", &text[..text.len() - json.len()]))
}

pub fn input(value: &impl Serialize) -> CstInputValue {
    fn convert(value: Value) -> CstInputValue {
        match value {
            Value::Null => CstInputValue::Null,
            Value::Bool(flag) => CstInputValue::Bool(flag),
            Value::Number(number) => CstInputValue::Number(number.to_string()),
            Value::String(text) => CstInputValue::String(text),
            Value::Array(items) => CstInputValue::Array(items.into_iter().map(convert).collect()),
            Value::Object(map) => CstInputValue::Object(map.into_iter().map(|(k, v)| (k, convert(v))).collect()),
        }
    }
    convert(serde_json::to_value(value).unwrap_or_default())
}

pub fn set(object: &CstObject, key: &str, value: &impl Serialize) {
    match object.get(key) {
        Some(property) => property.set_value(input(value)),
        None => drop(object.append(key, input(value))),
    }
}

/// Whether every line of `before` is still in `after`, in order, give or take a comma or a list that was opened up.
pub fn keeps_layout(before: &str, after: &str) -> bool {
    let mut remaining = after.lines().map(|line| line.trim_end().trim_end_matches(','));
    let lines = before.lines().map(|line| line.trim_end().trim_end_matches(','));
    let mut kept = lines.filter(|line| !line.ends_with("[]") && !line.ends_with("{}") && !line.trim().is_empty());
    kept.all(|line| line.trim_start().starts_with("\"command\"") || remaining.any(|later| later == line))
}
