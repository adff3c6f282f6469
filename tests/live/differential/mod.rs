//! A handler has the effect that the same script has as Claude Code's own hook.
//!
//! Each table is played twice, side by side: with its scripts as hooks in the settings, and with them as handlers.
//! A row pins what Claude Code's own hooks do, and what handlers do where `docs/reference/handlers.md` lists a difference.

mod compare;
mod headless;
mod play;
mod row;
mod screen;
mod stage;
mod tables;
