//! The commands that keys stand for.

use std::path::PathBuf;

use crate::board::{Entry, Target};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Order {
    pub target: Target,
    /// For `ctxswitch`.
    pub arguments: Vec<String>,
    /// For its standard input.
    pub input: Option<String>,
    pub folder: Option<PathBuf>,
    pub showing: Showing,
}

/// Where a command's output goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Showing {
    Message,
    Page,
    /// It gets the terminal.
    Itself,
}

pub struct Done {
    pub order: Order,
    pub code: Option<i32>,
    pub output: String,
}

impl Order {
    pub(crate) fn new(target: &Target, words: &[&str], showing: Showing) -> Self {
        let arguments = words.iter().copied().chain(["--", target.name()]).map(String::from).collect();
        let folder = if let Target::Shift { project, .. } = target { Some(project.clone()) } else { None };
        Self { target: target.clone(), arguments, input: None, folder, showing }
    }

    /// It names the dialog that the entry shows, so that no other is answered.
    pub(crate) fn answer(entry: &Entry, verb: &str) -> Self {
        let dialog = entry.dialog.as_ref().map_or("none", |dialog| &dialog.id.0);
        Self::new(&entry.target, &[verb, "--dialog", dialog], Showing::Message)
    }

    pub(crate) fn with_input(mut self, text: String) -> Self {
        self.arguments.push("-".into());
        Self { input: Some(text), ..self }
    }

    pub(crate) fn review(target: &Target) -> Self {
        match target {
            Target::Chain { task: Some((task, project)), .. } => {
                let arguments = ["review", "--", &task.0].map(String::from).into();
                Self { arguments, folder: Some(project.clone()), ..Self::new(target, &[], Showing::Page) }
            }
            Target::Chain { .. } => Self::new(target, &["status"], Showing::Page),
            Target::Shift { .. } => Self::new(target, &["review"], Showing::Page),
        }
    }
}
