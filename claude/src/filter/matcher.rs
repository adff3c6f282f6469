//! A hook's `matcher`.

use std::fmt;
use std::str::FromStr;

use crate::event::Event;

/// The earlier names of tools, which still match them.
const RENAMED_TOOLS: [(&str, &str); 8] = [
    ("Task", "Agent"),
    ("KillShell", "TaskStop"),
    ("KillBash", "TaskStop"),
    ("ListPeers", "ListAgents"),
    ("Brief", "SendUserMessage"),
    ("ListMcpResources", "ListMcpResourcesTool"),
    ("ReadMcpResource", "ReadMcpResourceTool"),
    ("ReadMcpResourceDir", "ReadMcpResourceDirTool"),
];

pub(super) fn present_name(tool: &str) -> &str {
    RENAMED_TOOLS.iter().find(|(earlier, _)| *earlier == tool).map_or(tool, |(_, present)| present)
}

/// Everything, a list of exact names, or an unanchored JavaScript regular expression.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Matcher(String);

impl FromStr for Matcher {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let matcher = Self(text.into());
        if !matcher.is_everything() && matcher.names(&Event::PreToolUse).is_none() {
            regress::Regex::new(text).map_err(|error| format!("{text:?} is not a regular expression: {error}"))?;
        }
        Ok(matcher)
    }
}

impl fmt::Display for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Matcher {
    fn is_everything(&self) -> bool {
        matches!(self.0.as_str(), "" | "*")
    }

    /// `None` unless it is a list of exact names.
    fn names(&self, event: &Event) -> Option<Vec<&str>> {
        let signs = if matches!(event, Event::StopFailure | Event::FileChanged) { "_|" } else { "_|-, " };
        let is_list = !self.0.is_empty() && self.0.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c));
        is_list.then(|| {
            self.0.split(['|', ',']).map(str::trim).filter(|name| !name.is_empty()).map(present_name).collect()
        })
    }

    /// The names that a registration for `event` must list. `None` if it must take everything.
    pub fn names_to_register(&self, event: &Event) -> Option<Vec<&str>> {
        // For this one event the matcher is also the list of files to watch.
        if *event == Event::FileChanged { Some(self.0.split('|').collect()) } else { self.names(event) }
    }

    pub fn matches(&self, event: &Event, subject: &str) -> bool {
        if let Some(names) = self.names(event) {
            return names.contains(&subject);
        }
        let earlier = RENAMED_TOOLS.iter().filter(|(_, present)| *present == subject).map(|(earlier, _)| *earlier);
        let is_found = |regex: regress::Regex| earlier.chain([subject]).any(|name| regex.find(name).is_some());
        self.is_everything() || regress::Regex::new(&self.0).is_ok_and(is_found)
    }
}
