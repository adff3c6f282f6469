//! The state folder, as the rules need it.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use crate::answer::Letter;
use crate::chain::{BootId, Chain, ChainId, Event, Happening, RequestEvent, RequestRecord};
use crate::error::{Error, Result};
use crate::hash::Sha256;
use crate::place::SeatId;
use crate::reset::{Cause, End, Outcome, Reason, Receipt, Request};
use crate::seat::{FileStamp, Seat};
use crate::{RequestId, SessionId};

pub trait Storage: Seats + Logs + RequestFiles + Letters {
    /// The request as it stands now. One that has no outcome, and that no process looks after, has died.
    fn receipt(&self, id: &RequestId) -> Result<Receipt> {
        self.receipt_of(&*self.request(id)?)
    }

    fn receipt_of(&self, RequestRecord { request, .. }: &RequestRecord) -> Result<Receipt> {
        if request.progress.end.is_some() || self.is_held(&request.id)? {
            return Ok(Receipt::of(request.clone()));
        }
        // The supervisor may have finished between the read and the look at its lock.
        let request = self.request(&request.id).map_or_else(|_| request.clone(), |now| now.request.clone());
        let end = request.progress.end.clone().unwrap_or_else(|| End {
            outcome: Outcome::InterruptedUncertain,
            reason: Reason::new(Cause::HelperDied, "the supervisor ended before it recorded an outcome"),
            at: request.progress.stages.last().map_or(request.created_at, |reached| reached.at),
        });
        Ok(Receipt { request, end: Some(end) })
    }
}

impl<T: Seats + Logs + RequestFiles + Letters> Storage for T {}

/// The record of each Claude Code process, and whether that process is still there.
pub trait Seats {
    type Lock;

    /// A record that is unreadable comes back as an error beside the lock, to be replaced.
    fn lock_seat(&self, id: SeatId) -> Result<(Self::Lock, Result<Option<Seat>>)>;
    /// It is not synced.
    fn save_seat(&self, lock: &mut Self::Lock, seat: &Seat) -> io::Result<()>;
    /// Never call it with the lock of a seat.
    fn seat(&self, id: SeatId) -> Result<Seat>;
    fn is_alive(&self, id: SeatId) -> bool;
    fn boot_id(&self) -> Option<BootId>;
    fn is_supervised(&self, id: SeatId) -> bool;
    /// Whether the seat has had a supervisor, and that has been killed.
    fn has_lost_supervisor(&self, id: SeatId) -> bool;
}

/// What a chain is found by.
#[derive(Debug, Clone, Copy)]
pub enum Sought<'a> {
    Session(&'a SessionId),
    /// One that has just started. Only a log that has lately been added to can have promised it.
    NewSession(&'a SessionId),
    Request(&'a RequestId),
    /// The process that runs it now.
    Seat(SeatId),
}

impl Sought<'_> {
    pub fn is_in(self, chain: &Chain) -> bool {
        match self {
            Self::Session(id) | Self::NewSession(id) => {
                chain.sessions.contains_key(id) || chain.promised.contains_key(id)
            }
            Self::Request(id) => chain.requests.contains_key(id),
            Self::Seat(id) => chain.seats.contains_key(&id) && chain.left_at.is_none(),
        }
    }
}

/// The log of each chain.
pub trait Logs {
    /// The fold of the log as it is now. A chain that has none is empty.
    fn chain(&self, id: &ChainId) -> Result<Arc<Chain>>;
    /// A session that has begun a chain is found in that one.
    fn find_chain(&self, sought: Sought<'_>) -> Option<Arc<Chain>>;
    /// Appends what `decide` makes of the chain, with nothing appended in between, and syncs it if any event
    /// [`Event::must_be_synced`]. `decide` may be called more than once.
    fn append(&self, id: &ChainId, decide: impl Fn(&Chain) -> Result<Vec<Event>>) -> Result<()>;
    fn remove_chain(&self, id: &ChainId) -> io::Result<()>;

    fn log(&self, id: &ChainId, event: Event) -> Result<()> {
        self.append(id, |_| Ok(vec![event.clone()]))
    }

    /// For `history` and the report, so a failure stops nothing.
    fn log_happening(&self, id: &ChainId, happening: Happening) {
        let _ = self.append(id, |chain| {
            Ok(Vec::from_iter((!chain.sessions.is_empty()).then(|| Event::Happened(happening.clone()))))
        });
    }

    fn chain_with(&self, id: &RequestId) -> Result<Arc<Chain>> {
        let next = "`ctxswitch status` lists requests. Check --state-dir too.";
        self.find_chain(Sought::Request(id)).ok_or_else(|| Error::refused(format!("there is no request {id}"), next))
    }

    fn request(&self, id: &RequestId) -> Result<Arc<RequestRecord>> {
        Ok(self.chain_with(id)?.requests[id].clone())
    }

    fn log_of_request(&self, id: &RequestId, event: RequestEvent) -> Result<()> {
        let chain = self.chain_with(id)?.id.clone();
        self.log(&chain, Event::Request(id.clone(), event))
    }
}

/// The inbox, and the files and locks of each request.
pub trait RequestFiles {
    /// A lock, which lasts until it is dropped or its process dies.
    type Hold;

    fn inbox_stamp(&self, session: &SessionId) -> Option<FileStamp>;
    /// Leaves the inbox ready for a new file. Some models cannot write over one that they have not read.
    fn empty_inbox(&self, session: &SessionId) -> io::Result<()>;
    fn handoff_path(&self, id: &RequestId) -> PathBuf;
    fn read_handoff(&self, id: &RequestId) -> Option<String>;
    /// Durably. They are all of one request, and appear in the order given.
    fn write_files(&self, files: &[(PathBuf, String)]) -> io::Result<()>;
    /// Checks that the checkpoint and the handoff are still what was recorded, or the handoff what it was `rewritten` as.
    fn verify(&self, request: &Request, rewritten: Option<&Sha256>) -> Result<(), Reason>;
    /// Whether a process offers the request to the supervisor, or is taking it to its end.
    fn is_held(&self, id: &RequestId) -> io::Result<bool>;
    /// The right to take it to its end. `None` if another has that.
    fn take_request(&self, id: &RequestId) -> io::Result<Option<Self::Hold>>;
    /// The right to start a chain's process. `None` if another has that.
    fn take_start(&self, id: &ChainId) -> io::Result<Option<Self::Hold>>;
}

/// The user's replies that wait for a chain's agent. They are not in its log, which may be kept free of their words.
pub trait Letters {
    /// Durably.
    fn post(&self, to: &ChainId, text: &str) -> io::Result<Letter>;
    /// Oldest first.
    fn letters(&self, of: &ChainId) -> Vec<Letter>;
    fn remove_letter(&self, of: &ChainId, letter: &Letter) -> io::Result<()>;
}
