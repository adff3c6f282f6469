//! Whether the settings let an agent write its checkpoint, and its successor read the handoff.

use std::path::{Path, PathBuf};

use ctxswitch_rules::text;
use ctxswitch_rules::watcher::Attention;
use ctxswitch_store::Store;
use ctxswitch_sys::{env, file};

use super::layers::{Layer, Layers, Rank};
use crate::filter;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    ReadHandoff,
    WriteCheckpoint,
}

impl Access {
    pub const BOTH: [Self; 2] = [Self::ReadHandoff, Self::WriteCheckpoint];

    pub fn tool(self) -> &'static str {
        if self == Self::ReadHandoff { "Read" } else { "Write" }
    }

    /// What a rule with a path calls that tool.
    fn rule_name(self) -> &'static str {
        if self == Self::ReadHandoff { "Read" } else { "Edit" }
    }

    pub fn folder(self, store: &Store) -> PathBuf {
        if self == Self::ReadHandoff { store.requests_dir() } else { store.inbox_dir() }
    }

    /// A file such as the agent will need.
    pub fn example(self, store: &Store) -> PathBuf {
        self.folder(store).join(if self == Self::ReadHandoff { "0/handoff.md" } else { "0.json" })
    }

    pub fn refused(self, cause: impl std::fmt::Display, remedy: impl Into<String>) -> Attention {
        let loss = match self {
            Self::ReadHandoff => "a new session could not read its handoff",
            Self::WriteCheckpoint => "the agent could not write its checkpoint",
        };
        Attention::new(format!("{loss}: {cause}"), remedy)
    }
}

impl Layers {
    /// What is in the way, and what the user could change. No allow rule is needed, since our hook allows it.
    pub fn barrier(&self, access: Access, store: &Store) -> Option<Attention> {
        let (tool, file, folder) = (access.tool(), access.example(store), access.folder(store));
        let covers = |rule: &&String| match rule.strip_suffix(')').and_then(|rule| rule.split_once('(')) {
            Some((name, "*" | "")) => name == tool,
            Some((name, path)) => name == access.rule_name() && filter::covers_file(path, &file, &self.project),
            None => [tool, access.rule_name(), "*"].contains(&rule.as_str()),
        };
        let tools = self.options.list("--tools");
        if self.options.has("--tools") && !tools.iter().any(|name| name == tool || name == "default") {
            return Some(access.refused(format!("`--tools` leaves out {tool}"), format!("Add {tool} to it.")));
        }

        for Layer { source, values, .. } in &self.all {
            if let Some(rule) = values.permissions.deny.iter().chain(&values.permissions.ask).find(covers) {
                let cause = format!("the deny or ask rule {rule} in {source} covers the state folder");
                return Some(access.refused(cause, "Narrow it, or install with another --state-dir."));
            }
        }
        let is_added = self.is_working_directory(&folder);
        let (setting, is_blocked): (_, fn(&&Layer) -> bool) = match access {
            Access::ReadHandoff => {
                ("Reads", |layer| layer.values.permissions.block_reads_outside_working_directories == true)
            }
            Access::WriteCheckpoint => {
                ("Writes", |layer| layer.values.permissions.block_writes_outside_working_directories == true)
            }
        };
        let quoted = |text: &str| serde_json::Value::from(text);
        if let Some(Layer { source, .. }) = self.all.iter().find(is_blocked).filter(|_| !is_added) {
            let line = format!(r#""additionalDirectories": [{}]"#, quoted(&folder.to_string_lossy()));
            return Some(access.refused(
                format!("`permissions.block{setting}OutsideWorkingDirectories` is on in {source}"),
                format!("To allow that one folder, add {line} to `permissions` in {}.", self.user_file.display()),
            ));
        }
        (self.options.has("--restricted") && !is_added).then(|| {
            let remedy =
                format!("To allow that one folder, add --add-dir {}.", text::shell_word(&folder.to_string_lossy()));
            access.refused("`--restricted` keeps the file tools inside the working folders", remedy)
        })
    }

    /// A folder that a project's own settings add does not lift a block.
    fn is_working_directory(&self, folder: &Path) -> bool {
        let layers = self.all.iter().filter(|layer| layer.rank != Rank::Project);
        let added = layers.flat_map(|layer| &layer.values.permissions.additional_directories);
        let added = added
            .map(|dir| dir.strip_prefix("~/").map_or_else(|| self.project.join(dir), |rest| env::home().join(rest)));
        added.chain([self.project.clone()]).any(|dir| folder.starts_with(file::canonicalize(&dir).unwrap_or(dir)))
    }
}
