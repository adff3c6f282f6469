//! What a chain's log says of the process that runs it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::place::{Mode, Nomination, Place, SeatId};
use crate::seat::{Ending, Seat};
use crate::{SessionId, Time};

/// Names one run of the machine. Process ids mean nothing across two.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BootId(pub String);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Launched {
    pub seat: SeatId,
    pub boot_id: Option<BootId>,
    /// The session that it runs.
    pub session: SessionId,
    pub place: Place,
    pub mode: Option<Mode>,
    pub panes: Vec<Nomination>,
}

impl Launched {
    pub fn of(seat: &Seat, boot_id: Option<BootId>) -> Self {
        let (place, panes, session) = (seat.place.clone(), seat.nominations.clone(), &seat.session);
        Self { seat: seat.id, boot_id, session: session.id.clone(), place, mode: session.mode.clone(), panes }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Labels {
    /// The name that the user has given a session of the chain.
    pub given_name: Option<String>,
    pub branch: Option<String>,
    /// Where a bell is heard.
    pub terminal: Option<PathBuf>,
}

/// A process has ended in mid-work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct CutShort {
    pub at: Time,
    pub how: Ending,
    /// Whether the user has asked for it to go on.
    pub is_wanted: bool,
}

impl CutShort {
    pub fn what(&self) -> &'static str {
        match self.how {
            Ending::Crash => "died in mid-work",
            Ending::Reboot => "was cut short by a reboot",
            Ending::Signal | Ending::Quit => "was ended in mid-work, by a signal or with its terminal",
        }
    }
}

/// What has come of starting a chain again by itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Revival {
    Paused,
    UnderWay,
    ByService,
    /// With the command that shows its tab, if nobody can see that.
    Started(Option<String>),
    Needless(String),
    Refused(String),
    /// After so many tries in a row, of which the last failed for this reason.
    GaveUp(u32, String),
}

impl Revival {
    /// `command` is the one that starts the chain by hand.
    pub fn with_remedy(&self, command: &str) -> String {
        match self {
            Self::Paused => "It is paused, and so not started again".into(),
            Self::UnderWay => "It is being started again".into(),
            Self::ByService => "Claude Code's background service starts it again".into(),
            Self::Started(None) => "It has been started again".into(),
            Self::Started(Some(attach)) => format!("It has been started again. To see it: {attach}"),
            Self::Needless(why) => format!("It is not started: {why}"),
            Self::Refused(why) => format!("It is not started again: {why}. `{command}` tries again"),
            Self::GaveUp(tries, why) => {
                format!("It is not started again after {tries} tries in a row: {why}. `{command}` tries again")
            }
        }
    }
}
