//! The hidden commands that run in the background.

use clap::Subcommand;
use ctxswitch_rules::RequestId;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::watcher::{Errand, Input};
use ctxswitch_store::Origin;
use ctxswitch_supervisor::{Context, background};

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
        #[arg(value_parser = watched)]
        watched: Watched,
        #[arg(long, default_value_t)]
        deaths: u8,
    },
    #[command(hide = true)]
    Mock,
    // A process of release 0.1.0 calls these three.
    #[command(hide = true)]
    Helper { id: RequestId },
    #[command(hide = true)]
    StartTurn { seat: SeatId },
    #[command(hide = true)]
    RestoreGoal { id: RequestId },
}

#[derive(Clone)]
pub enum Watched {
    Supervisor(SeatId),
    /// As release 0.1.0 calls it.
    Request(RequestId),
}

fn watched(text: &str) -> Result<Watched, ctxswitch_rules::InvalidText> {
    text.parse().map(Watched::Supervisor).or_else(|_| text.parse().map(Watched::Request))
}

impl Background {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let store = &globals.store;
        if !matches!(self, Self::Mock) {
            background::start_logging(store);
        }
        let delegate = |seat, errand| {
            Context::for_place(store, &store.seat(seat)?.place).feed(seat, Input::Delegated(errand)).map(drop)
        };
        match self {
            Self::Supervise { seat, origin, deaths } => background::supervise(store, seat, origin.map(Origin), deaths)?,
            Self::Watchdog { watched: Watched::Supervisor(seat), deaths } => background::stand_by(store, seat, deaths)?,
            Self::Watchdog { watched: Watched::Request(id), .. } => background::await_request(store, &id)?,
            Self::Mock => ctxswitch_mock::play()?,
            Self::Helper { id } => background::adopt_request(store, &id)?,
            Self::StartTurn { seat } => delegate(seat, Errand::NextTask)?,
            Self::RestoreGoal { id } => delegate(store.request(&id)?.seat, Errand::Goal)?,
        }
        Ok(Exit::Success)
    }
}
