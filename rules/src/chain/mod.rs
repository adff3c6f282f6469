//! A chain is one piece of work: the sessions that follow one another through resets. All that is known of it is in one
//! log of [`Event`]s, and a [`Chain`] is the fold of that log.

mod event;
mod joining;
mod lineage;
mod live;
mod news;
mod phase;
mod process;
mod question;
mod record;
mod request;
mod session;
mod standing;

pub use event::{Entry, Event, Happening};
pub use live::{Live, State};
pub use phase::Phase;
pub use process::{BootId, CutShort, Labels, Launched, Revival};
pub use question::{KeptQuestion, question_in, request_in};
pub use record::Chain;
pub use request::{Ack, Finding, Recovery, RequestEvent, RequestRecord, WorkMark};
pub use session::{ChainSession, Inherited, Parentage, Said, SaidKind, SessionEvent, Usage};
pub use standing::Standing;

pub use crate::place::ChainId;
