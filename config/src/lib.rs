//! Layered TOML, validated into typed values. Internal to ctxswitch: any release can change it.
//!
//! Loading never fails. What is wrong is collected in [`Config::faults`], so that a hook can report it and go on.

mod handler;
mod kept;
mod keys;
mod layer;
mod load;
mod model;
mod sink;
pub mod trust;
mod value;

pub use handler::{Action, HandlerSpec, OnError, Program};
pub use keys::Setting;
pub use load::{forget_earlier_project, nearest_file, trust_file};
pub use model::{Config, Fault, KeepGoing, NewSession, Source, Strategy};
pub use sink::{Destination, Sink};
pub use value::{parse_duration, parse_long_duration};
