//! `keybindings.json`, as far as it decides what a typed Enter does.

use std::path::Path;

use ctxswitch_rules::text::BOM;
use ctxswitch_sys::file;
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Deserialize)]
struct File {
    bindings: Vec<Block>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    context: String,
    bindings: Map<String, Value>,
}

/// Whether Enter submits what is in the input box. Claude Code ignores a file that it cannot read.
pub fn enter_submits(claude_dir: &Path) -> bool {
    let text = file::read_text(&claude_dir.join("keybindings.json"), 1 << 20).unwrap_or_default();
    let blocks = serde_json::from_str::<File>(text.trim_start_matches(BOM)).map_or(Vec::new(), |file| file.bindings);
    let mut bindings = blocks.iter().filter(|block| block.context == "Chat").flat_map(|block| &block.bindings);
    // A chord that starts with Enter takes that key too.
    let is_enter = |keys: &str| matches!(keys.to_lowercase().split_whitespace().next(), Some("enter" | "return"));
    bindings.rfind(|(keys, _)| is_enter(keys)).is_none_or(|(_, action)| action == "chat:submit")
}
