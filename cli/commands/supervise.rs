//! The hidden commands that run in the background.

use clap::Subcommand;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::shift::ShiftId;
use ctxswitch_store::Origin;
use ctxswitch_supervisor::{background, shift};

use super::globals::Globals;
use crate::output::Exit;

#[derive(Subcommand)]
pub enum Background {
    #[command(hide = true)]
    Supervise {
        seat: SeatId,
        #[arg(long)]
        origin: Option<String>,
        #[arg(long, default_value_t)]
        deaths: u8,
    },
    #[command(hide = true)]
    Watchdog {
        seat: SeatId,
        #[arg(long, default_value_t)]
        deaths: u8,
    },
    #[command(hide = true)]
    Shift {
        id: String,
        #[arg(long)]
        drive: bool,
        #[arg(last = true)]
        options: Vec<String>,
    },
    #[command(hide = true)]
    Mock,
}

impl Background {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let store = &globals.store;
        (!matches!(self, Self::Mock)).then(|| background::start_logging(store));
        match self {
            Self::Supervise { seat, origin, deaths } => background::supervise(store, seat, origin.map(Origin), deaths)?,
            Self::Watchdog { seat, deaths } => background::stand_by(store, seat, deaths)?,
            Self::Shift { id, drive: true, options } => shift::drive(store, &ShiftId(id), &options)?,
            Self::Shift { id, options, .. } => shift::watch_over(store, &ShiftId(id), &options)?,
            Self::Mock => ctxswitch_mock::play()?,
        }
        Ok(Exit::Success)
    }
}
