//! What stops a command. Every error says what to do next.

use std::io;
use std::path::PathBuf;

use crate::{BackendError, Delivery};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the record {} is unreadable: {source}", path.display())]
    Record { path: PathBuf, source: serde_json::Error },
    #[error("the record {} belongs to an earlier release, whose processes still use it", .0.display())]
    EarlierFormat(PathBuf),
    #[error("{why}")]
    Refused { why: String, next: String },
}

impl Error {
    pub fn refused(why: impl Into<String>, next: impl Into<String>) -> Self {
        Self::Refused { why: why.into(), next: next.into() }
    }

    /// With its next step, for where there is one line to say it in.
    pub fn in_full(&self) -> String {
        format!("{self}. {}", self.next_step())
    }

    pub fn next_step(&self) -> &str {
        match self {
            Self::Io(error) if error.kind() == io::ErrorKind::InvalidData => "Correct that file, then try again.",
            Self::Io(error) if error.kind() == io::ErrorKind::NotFound => "Check the path, then try again.",
            Self::Io(_) => "Check the path, its permissions and the free space on that disk, then try again.",
            Self::Record { .. } => "If a newer ctxswitch wrote it, upgrade. Otherwise move it aside.",
            Self::EarlierFormat(_) => "Run `ctxswitch install` again in that session's project.",
            Self::Refused { next, .. } => next,
        }
    }
}

/// Turns "no such file" into `None`.
pub fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// The only one of the things whose id starts with `prefix`.
pub fn unique<T>(mut matches: Vec<T>, what: &str, prefix: &str) -> Result<T> {
    match (matches.pop(), matches.len()) {
        (Some(only), 0) => Ok(only),
        (None, _) if prefix.is_empty() => {
            Err(Error::refused(format!("there is no {what}"), "`ctxswitch status` shows what there is."))
        }
        (_, others) if prefix.is_empty() => Err(Error::refused(
            format!("there are {} {what}s, so name one", others + 1),
            "`ctxswitch status` shows their names.",
        )),
        (None, _) => {
            Err(Error::refused(format!("{prefix:?} names no {what}"), "`ctxswitch status` shows what there is."))
        }
        (_, others) => Err(Error::refused(
            format!("{prefix:?} matches {} ids", others + 1),
            "Give more of the id, or a name that `ctxswitch status` shows.",
        )),
    }
}

/// How a call to a multiplexer failed, which decides whether a send may be tried again.
#[derive(Debug)]
pub enum CallFailure {
    /// It certainly did nothing.
    Rejected(BackendError),
    Unanswered(String),
}

impl From<CallFailure> for BackendError {
    fn from(failure: CallFailure) -> Self {
        match failure {
            CallFailure::Rejected(error) => error,
            CallFailure::Unanswered(why) => Self::Unavailable(why),
        }
    }
}

impl From<CallFailure> for Delivery {
    fn from(failure: CallFailure) -> Self {
        match failure {
            CallFailure::Rejected(error) => Self::Refused(error.to_string()),
            CallFailure::Unanswered(why) => Self::Unknown(why),
        }
    }
}
