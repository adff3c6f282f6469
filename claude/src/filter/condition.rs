//! A hook's `if`: one permission rule, such as `Bash(git *)` or `Edit(*.ts)`.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use ctxswitch_sys::{env, spelling};
use serde::Deserialize;

use super::matcher::present_name;
use super::shell;
use crate::event::Payload;
use crate::lossy::{Text, field};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Condition {
    tool: String,
    /// `None` for every call of the tool.
    pattern: Option<String>,
}

/// The part of a tool's input that a pattern is compared with.
#[derive(Default, Deserialize)]
struct Arguments {
    command: Option<Text>,
    #[serde(alias = "notebook_path")]
    file_path: Option<Text>,
    pattern: Option<Text>,
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (tool, pattern) = text.strip_suffix(')').and_then(|rule| rule.split_once('(')).unwrap_or((text, ""));
        let tool = tool.strip_suffix("__*").filter(|server| server.starts_with("mcp__")).unwrap_or(tool);
        if tool.is_empty()
            || !tool.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
            || ends_early(pattern)
        {
            return Err(format!("expected one rule such as \"Bash(git *)\" or \"Edit(*.ts)\", not {text:?}"));
        }
        let pattern =
            Some(pattern.replace("\\(", "(").replace("\\)", ")")).filter(|pattern| !matches!(&**pattern, "" | "*"));
        Ok(Self { tool: tool.into(), pattern })
    }
}

/// Whether a bracket closes the rule before its end, as in a list of several rules.
fn ends_early(pattern: &str) -> bool {
    let bare = pattern.replace("\\(", "").replace("\\)", "");
    let step = |depth: usize, c| if c == ')' { depth.checked_sub(1) } else { Some(depth + usize::from(c == '(')) };
    bare.chars().try_fold(0, step).is_none()
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.tool)?;
        self.pattern.iter().try_for_each(|pattern| write!(f, "({pattern})"))
    }
}

impl Condition {
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// Whether its brackets hold what only a command or a path would.
    pub fn has_arguments(&self) -> bool {
        self.pattern
            .as_ref()
            .is_some_and(|pattern| !pattern.starts_with('?') && pattern.contains([' ', '*', '/', ':', '.']))
    }

    /// The name of an MCP server stands for all its tools.
    fn names(&self, tool: &str) -> bool {
        let is_its_server = self.tool.starts_with("mcp__") && tool.starts_with(&format!("{}__", self.tool));
        is_its_server || present_name(&self.tool) == tool
    }

    /// It holds wherever we cannot tell, so that no guard is passed by.
    pub fn holds(&self, payload: &Payload<'_>, project: &Path) -> bool {
        let call = payload.tool();
        if !payload.hook_event_name.is_about_one_tool() || !self.names(&call.tool_name) {
            return false;
        }
        let Some(pattern) = &self.pattern else { return true };
        let Arguments { command, file_path, pattern: searched } = field(call.tool_input).unwrap_or_default();
        match call.tool_name.as_str() {
            "Bash" => command.is_none_or(|script| fits_script(pattern, &script.0)),
            "Read" | "Edit" | "Write" | "NotebookEdit" => {
                let cwd = payload.cwd().unwrap_or_else(|| project.into());
                // The agent may have changed its folder.
                let fits_from = |file: &str, start| fits_file(pattern, file, start, project);
                file_path.is_none_or(|file| fits_from(&file.0, &cwd) || fits_from(&file.0, project))
            }
            "Glob" | "Grep" => searched.is_none_or(|searched| fits(pattern, &searched.0)),
            _ => true,
        }
    }
}

/// `*` stands for any text, and one that is the last word can also stand for no word.
fn fits(pattern: &str, text: &str) -> bool {
    let start = pattern.trim().strip_suffix(" *").or(pattern.strip_suffix(":*")).filter(|start| !start.contains('*'));
    if let Some(start) = start {
        return text.strip_prefix(start).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '));
    }
    // `\*` is a star itself.
    let pieces = Vec::from_iter(pattern.trim().replace("\\*", "\0").split('*').map(|piece| piece.replace('\0', "*")));
    let [first, middle @ .., last] = &pieces[..] else { return pieces == [text] };
    let inner = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    inner.and_then(|inner| middle.iter().try_fold(inner, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}

fn fits_script(pattern: &str, script: &str) -> bool {
    let Some(found) = shell::commands(script) else { return true };
    let name = pattern.strip_suffix('*').map(|start| start.trim_end_matches([' ', ':']));
    let names_only_the_program = name.is_some_and(|name| !name.contains([' ', '*', '?', '[']));
    (found.has_expansions && !names_only_the_program) || found.lines.iter().any(|line| fits(pattern, line))
}

/// Claude Code is laxer with a hook's `if` than with a permission rule.
fn fits_file(pattern: &str, file: &str, cwd: &Path, project: &Path) -> bool {
    let path = file.strip_prefix("~/").map_or_else(|| cwd.join(file), |rest| env::home().join(rest));
    let goes_up = path.components().any(|part| part == std::path::Component::ParentDir);
    let is_plain = pattern.starts_with('*') || !pattern.contains('*');
    goes_up || covers(pattern, &path, cwd, project).unwrap_or(true) || (is_plain && fits(pattern, file))
}

/// Whether the path in a permission rule covers `file`.
pub fn covers_file(pattern: &str, file: &Path, project: &Path) -> bool {
    covers(pattern, file, project, project).unwrap_or(false)
}

/// As a line of `.gitignore` would, in the folder that the start of the pattern names. `None` if it is no pattern.
fn covers(pattern: &str, path: &Path, cwd: &Path, project: &Path) -> Option<bool> {
    let from_drive = format!("/{}", spelling::posix(pattern.as_ref()).display());
    let pattern = if Path::new(pattern).is_absolute() && !pattern.starts_with('/') { &from_drive } else { pattern };
    let starts = [("//", PathBuf::from("/")), ("~/", env::home()), ("/", project.into()), ("./", cwd.into())];
    let rooted = starts.into_iter().find_map(|(start, root)| Some((root, pattern.strip_prefix(start)?.to_owned())));
    let (root, glob) = rooted.unwrap_or_else(|| match pattern.trim_end_matches('/').contains('/') {
        true => (cwd.into(), pattern.into()),
        false => (cwd.into(), format!("**/{pattern}")),
    });
    let glob = glob::Pattern::new(glob.trim_end_matches('/')).ok()?;
    let options = glob::MatchOptions { case_sensitive: false, require_literal_separator: true, ..Default::default() };
    let is_hit = |inside: &Path| inside.ancestors().any(|part| glob.matches_path_with(part, options));
    Some(spelling::folded(path).strip_prefix(spelling::folded(&root)).is_ok_and(is_hit))
}
