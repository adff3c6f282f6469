//! Herdr, over its socket. Internal to ctxswitch: any release can change it.

mod launcher;
mod multiplexer;
mod wire;

pub use multiplexer::Herdr;
