//! The native route: the session runs the real `ctxswitch mod-bridge`, and plays the part of `register.js`.

mod answer;
mod bridge;
mod obey;
mod setup;
mod wire;

pub use bridge::run_mod;
pub use setup::{await_bridge, install};
