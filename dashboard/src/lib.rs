//! The live screen. It has no rules of its own: it draws a [`Board`], and each key becomes one of the commands. Internal to
//! ctxswitch: any release can change it.

mod board;
mod detail;
mod draw;
mod keys;
mod order;
mod screen;
mod terminal;
mod text;

pub use board::{Board, Entry, Rank, Target, TaskLine};
pub use order::{Done, Order, Showing};
pub use screen::Screen;
pub use terminal::run;
pub use text::{cell, fold, fold_call, sparkline};
