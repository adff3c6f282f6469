//! `claude -p` with stream-json on both sides: one JSON row a line, with requests in either direction among them.

mod exchange;
mod result;
mod rows;

pub use exchange::{Exchange, FileCall};
pub use result::{Cutoff, Failure, RunResult, Totals};
pub use rows::{
    Cancelled, ContextUsage, CostUsage, Initialized, MessageId, Question, RequestId, Row, answer, refusal, user_message,
};
