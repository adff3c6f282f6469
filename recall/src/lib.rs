//! Searches all that the sessions of a chain have seen. It keeps no index, and writes nothing.
//!
//! A first pass notes which lines of the raw files hold which words. Only the most promising lines are then parsed,
//! which says who spoke, and drops those whose words were in a row's bookkeeping.
//!
//! Internal to ctxswitch: any release can change it.

mod corpus;
mod entry;
mod escapes;
mod query;
mod rank;
mod scan;

pub use corpus::Corpus;
pub use entry::{Entry, Source};
pub use query::Query;
pub use rank::{Found, Hit, search};
