//! "What should my limit be?" Past sessions are taken apart into work and the overhead of resets, and the work is
//! replayed under other limits.

mod history;
mod replay;

pub use history::{History, Overhead};
pub use replay::{Bill, CACHE_LIFETIME, CACHE_READ, CACHE_WRITE, OUTPUT, Policy};
