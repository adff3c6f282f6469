//! "What should my limit be?" Past sessions are taken apart into work and the overhead of resets, and the work is
//! replayed under other limits.

mod history;
mod replay;
mod tariff;

pub use history::{HandoffRoute, History, Overhead};
pub use replay::{Bill, Policy};
pub use tariff::{CacheUse, ModelUse, PerMillion, Pricing};
