//! What the user says to a session from outside it, and what an open dialog is told for that.

use std::convert::Infallible;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
pub use crate::seat::DialogKind;
use crate::seat::{CallId, DialogId};
use crate::{Time, texts};

/// Any other reply to a plan sends it back.
const ASSENTS: [&str; 9] = ["y", "yes", "ok", "okay", "approve", "approved", "go", "go ahead", "lgtm"];

/// A dialog that can be answered from outside.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenDialog {
    /// No other dialog has it, and no other call.
    pub id: DialogId,
    pub kind: DialogKind,
    pub tool: String,
    /// The whole call, question or plan, with each control character made visible.
    pub text: String,
    /// Which of the seat's dialogs it is, if a hook has told of it.
    #[serde(skip)]
    pub recorded: Option<DialogId>,
    /// The call, if it is the mod that takes the answer. Otherwise the dialog's own hook does.
    #[serde(skip)]
    pub held_by_mod: Option<CallId>,
}

impl OpenDialog {
    pub fn heading(&self) -> String {
        match self.kind {
            DialogKind::Permission => format!("Allow this call of {}?", self.tool),
            DialogKind::Question => "The agent asks:".into(),
            DialogKind::Plan => "Approve this plan?".into(),
        }
    }
}

/// Which dialog the user was shown.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Meant {
    #[default]
    Whichever,
    NoDialog,
    This(DialogId),
}

impl FromStr for Meant {
    type Err = Infallible;

    fn from_str(id: &str) -> Result<Self, Infallible> {
        Ok(if id == "none" { Self::NoDialog } else { Self::This(DialogId(id.into())) })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Word {
    Approve,
    /// With why.
    Deny(Option<String>),
    Reply(String),
}

/// What a dialog is told.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// This once.
    Allow,
    /// To the agent's questions.
    Words(String),
    /// With what the agent is told.
    Deny(String),
}

impl Word {
    /// What the `open` dialog is to be told. `None` for a reply that is not for a dialog.
    pub fn answer_to(&self, open: Option<&OpenDialog>, meant: &Meant) -> Result<Option<Answer>> {
        let open = match (meant, open) {
            (Meant::This(id), _) if open.is_none_or(|open| open.id != *id) => {
                let instead = open.map(|open| format!("Dialog {} is open now.", open.id));
                return Err(Error::refused(format!("dialog {id} is not open"), instead.unwrap_or_default()));
            }
            (Meant::NoDialog, _) => None,
            (_, open) => open,
        };
        let is_assent =
            |text: &str| ASSENTS.contains(&text.trim().trim_end_matches(['.', '!']).to_lowercase().as_str());
        Ok(Some(match (self, open.map(|open| open.kind)) {
            (Self::Reply(_), None | Some(DialogKind::Permission)) => return Ok(None),
            (_, None) => return Err(Error::refused("no dialog is open", "`ctxswitch reply` answers a question.")),
            (Self::Approve, Some(DialogKind::Question)) => {
                return Err(Error::refused("the agent asks a question", "Answer it with `ctxswitch reply`."));
            }
            (Self::Approve, _) => Answer::Allow,
            (Self::Reply(text), Some(DialogKind::Question)) => Answer::Words(text.clone()),
            (Self::Reply(text), Some(DialogKind::Plan)) if is_assent(text) => Answer::Allow,
            (Self::Reply(text), Some(DialogKind::Plan)) => {
                Answer::Deny(texts::user::denial(DialogKind::Plan, Some(text)))
            }
            (Self::Deny(why), Some(kind)) => Answer::Deny(texts::user::denial(kind, why.as_deref())),
        }))
    }

    pub fn command(&self) -> &'static str {
        match self {
            Self::Approve => "approve",
            Self::Deny(_) => "deny",
            Self::Reply(_) => "reply",
        }
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Approve => None,
            Self::Deny(why) => why.as_deref(),
            Self::Reply(text) => Some(text),
        }
    }
}

/// A reply that the agent has not been given yet.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Letter {
    /// Later ones sort after earlier ones.
    pub name: String,
    pub sent_at: Time,
    pub text: String,
}

impl Letter {
    /// Whether it can be a prompt as it stands. Claude Code would take some for a command, and we for a machine's.
    pub fn is_plain(&self) -> bool {
        !self.text.trim_start().starts_with(['/', '!', '<', '['])
    }
}
