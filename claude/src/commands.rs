//! Slash commands of the user's that take the place of built-in ones.

use std::path::Path;

use ctxswitch_rules::{Line, texts};
use ctxswitch_sys::file;

const CLEARING: [&str; 3] = ["clear", "new", "reset"];

/// Whether this text is one of the commands that clear a session.
pub fn is_clear(text: &str) -> bool {
    text.trim().strip_prefix('/').is_some_and(|name| CLEARING.contains(&name))
}

/// The first of the commands that clear a session which nothing of the user's replaces.
pub fn clear_command(project: &Path, claude_dir: &Path) -> Option<Line> {
    let taken = all_custom_names(project, claude_dir);
    let free = CLEARING.into_iter().find(|name| !taken.iter().any(|t| t.eq_ignore_ascii_case(name)));
    format!("/{}", free?).parse().ok()
}

/// Whether `/handoff` is something of the user's rather than ours.
pub fn has_own_handoff(project: &Path, claude_dir: &Path) -> bool {
    all_custom_names(project, claude_dir).iter().any(|name| name == "handoff")
}

fn all_custom_names(project: &Path, claude_dir: &Path) -> Vec<String> {
    let roots = project.ancestors().map(|dir| dir.join(".claude")).chain([claude_dir.to_owned()]);
    roots.flat_map(|root| custom_names(&root)).collect()
}

fn custom_names(root: &Path) -> Vec<String> {
    let list = |dir: &str| file::names_in(&root.join(dir)).unwrap_or_default();
    let mut names: Vec<_> = list("commands").iter().filter_map(|f| f.strip_suffix(".md").map(str::to_owned)).collect();
    for skill in list("skills") {
        let Ok(text) = file::read_text(&root.join("skills").join(&skill).join("SKILL.md"), 1 << 20) else { continue };
        if text.contains(texts::HANDOFF_SKILL_MARK) {
            continue;
        }
        let front_matter = text.lines().skip(1).take_while(|line| line.trim() != "---");
        let declared = front_matter.filter_map(|line| line.strip_prefix("name:"));
        names.extend(declared.map(|name| name.trim().trim_matches(['"', '\'']).to_owned()));
        names.push(skill);
    }
    names
}
