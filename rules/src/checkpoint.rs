//! The agent's checkpoint: read leniently, checked strictly, with every fault named at once.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::hash::Sha256;
use crate::text;

pub const MAX_BYTES: usize = 32 * 1024;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Continue,
    Waiting,
    Done,
}

#[derive(Debug, Clone)]
pub struct Checkpoint {
    /// The JSON as the agent wrote it, without a BOM or a code fence. This is what is stored and hashed.
    pub json: String,
    pub status: Status,
    pub task: String,
    pub next_action: String,
    pub worktree: Option<PathBuf>,
    pub instructions: Vec<PathBuf>,
    pub authority_sources: Vec<PathBuf>,
    /// Every other field, known to us or not, as lines of text under its name.
    pub notes: Vec<(String, Vec<String>)>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct Faults(pub Vec<String>);

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("; "))
    }
}

impl Checkpoint {
    /// Checks the form alone.
    pub fn parse(text: &str) -> Result<Self, Faults> {
        Self::parse_checking(text, |_| Ok(false))
    }

    /// Also checks the paths that it names. `is_file` fails for one that cannot be read.
    pub fn parse_checking(text: &str, is_file: impl Fn(&Path) -> io::Result<bool>) -> Result<Self, Faults> {
        let (checkpoint, mut faults) = Self::read(text)?;
        faults.extend(checkpoint.unreadable_paths(is_file));
        if faults.is_empty() { Ok(checkpoint) } else { Err(Faults(faults)) }
    }

    pub fn sha256(&self) -> Sha256 {
        Sha256::of(&self.json)
    }

    fn unreadable_paths(&self, is_file: impl Fn(&Path) -> io::Result<bool>) -> Vec<String> {
        let named = [
            ("worktree", self.worktree.as_slice()),
            ("instructions", &self.instructions),
            ("authority_sources", &self.authority_sources),
        ];
        let fault = |key: &str, path: &Path| match is_file(path) {
            _ if !path.is_absolute() => Some(format!("`{key}`: {path:?} is not an absolute path")),
            Ok(true) if key == "worktree" => Some(format!("`{key}`: {path:?} is not a folder")),
            found => found.err().map(|error| format!("`{key}`: {path:?} cannot be read: {error}")),
        };
        named.iter().flat_map(|(key, paths)| paths.iter().filter_map(|path| fault(key, path))).collect()
    }

    fn read(text: &str) -> Result<(Self, Vec<String>), Faults> {
        let json = unfenced(text.trim_start_matches(text::BOM));
        let map = serde_json::from_str(json).map_err(|error| Faults(vec![format!("not a JSON object: {error}")]))?;
        let mut fields = Fields { map, faults: Vec::new() };
        let task = fields.required("task");
        let next_action = fields.required("next_action");
        fields.preparation();
        let checkpoint = Self {
            json: json.to_owned(),
            task,
            next_action,
            status: fields.status(),
            worktree: fields.worktree(),
            instructions: fields.paths("instructions"),
            authority_sources: fields.paths("authority_sources"),
            notes: fields.map.into_iter().map(|(key, value)| (key, lines(value))).collect(),
        };
        Ok((checkpoint, fields.faults))
    }
}

fn unfenced(text: &str) -> &str {
    let inside = text.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```")?.split_once('\n'));
    inside.map_or(text, |(_language, json)| json.trim_end_matches('`'))
}

fn lines(value: Value) -> Vec<String> {
    let line = |value| match value {
        Value::String(text) => text,
        other => other.to_string(),
    };
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.into_iter().map(line).collect(),
        single => vec![line(single)],
    }
}

struct Fields {
    map: Map<String, Value>,
    faults: Vec<String>,
}

impl Fields {
    fn take(&mut self, key: &str) -> Option<Value> {
        self.map.shift_remove(key).filter(|value| !value.is_null())
    }

    fn fault<T: Default>(&mut self, fault: String) -> T {
        self.faults.push(fault);
        T::default()
    }

    fn required(&mut self, key: &str) -> String {
        match self.take(key) {
            Some(Value::String(text)) if !text.trim().is_empty() => text,
            _ => self.fault(format!("`{key}` must be a string that is not empty")),
        }
    }

    fn status(&mut self) -> Status {
        let Some(value) = self.take("status") else { return Status::default() };
        let word = value.as_str().unwrap_or_default().trim().to_lowercase();
        Status::deserialize(Value::String(word))
            .unwrap_or_else(|_| self.fault(format!("`status` must be continue, waiting or done, not {value}")))
    }

    fn worktree(&mut self) -> Option<PathBuf> {
        match self.take("worktree")? {
            Value::String(path) => Some(path).filter(|path| !path.is_empty()).map(PathBuf::from),
            _ => self.fault("`worktree` must be one absolute path".into()),
        }
    }

    fn paths(&mut self, key: &str) -> Vec<PathBuf> {
        let paths = self.take(key).map(lines).unwrap_or_default();
        paths.into_iter().filter(|path| !path.is_empty()).map(PathBuf::from).collect()
    }

    fn preparation(&mut self) {
        let preparation = self.take("preparation").unwrap_or_default();
        if preparation.get("quiescent") != Some(&Value::Bool(true)) {
            self.faults.push("`preparation.quiescent` must be true".into());
        }
        for key in ["active_tools", "workers", "waits"] {
            if !preparation.get(key).and_then(Value::as_array).is_some_and(Vec::is_empty) {
                self.faults.push(format!("`preparation.{key}` must be an empty list: finish or collect them first"));
            }
        }
    }
}
