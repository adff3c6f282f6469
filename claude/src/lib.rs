//! Everything that knows a format of Claude Code's. Internal to ctxswitch: any release can change it.

pub mod account;
pub mod commands;
pub mod dialog;
pub mod event;
mod failure;
pub mod filter;
pub mod keybindings;
mod lossy;
pub mod option_files;
pub mod options;
pub mod price;
pub mod process;
pub mod project;
pub mod prompt;
pub mod reply;
pub mod screen;
pub mod service;
pub mod settings;
pub mod statusline;
pub mod stream;
pub mod successor;
pub mod task_list;
pub mod tool;
pub mod traces;
pub mod transcript;
pub mod version;
