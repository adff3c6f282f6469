use std::io::Read;

use clap::Subcommand;
use ctxswitch_claude::screen::{self, InputBox};
use ctxswitch_rules::error::Result;
use ctxswitch_rules::{Cursor, Obstacle};
use serde::Serialize;

use super::globals::Globals;
use crate::output::Exit;

/// See what ctxswitch sees
#[derive(Subcommand)]
pub enum Debug {
    /// Read an ANSI capture on standard input, and print `empty`, `draft` or `unknown`
    #[command(after_help = "Example:\n  tmux capture-pane -p -e -t %3 | ctxswitch debug screen")]
    Screen {
        /// Where the terminal's cursor is, counted from 0
        #[arg(long, value_name = "X,Y", value_parser = cursor)]
        cursor: Option<Cursor>,
    },
}

fn cursor(text: &str) -> Result<Cursor, &'static str> {
    let parse = || {
        text.split_once(',').and_then(|(x, y)| Some(Cursor { x: x.trim().parse().ok()?, y: y.trim().parse().ok()? }))
    };
    parse().ok_or("give a column and a row, such as 2,36")
}

#[derive(Serialize)]
struct Report {
    state: &'static str,
    obstacle: Option<Obstacle>,
}

impl Debug {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let Self::Screen { cursor } = self;
        let mut capture = Vec::new();
        std::io::stdin().take(16 << 20).read_to_end(&mut capture)?;
        let screen = screen::read(&String::from_utf8_lossy(&capture), cursor);
        let state = match screen.input {
            InputBox::Empty => "empty",
            InputBox::Draft(_) => "draft",
            InputBox::LimitMenu | InputBox::Unknown => "unknown",
        };
        globals.done(&Report { state, obstacle: screen.hint }, |report| report.state.into())
    }
}
