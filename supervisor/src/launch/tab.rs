//! Running Claude Code in a new tab, with an inheritance and no request.

use std::path::Path;

use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::reset::{self, TabRoute};
use ctxswitch_rules::{Opened, Tab};
use ctxswitch_store as store;
use ctxswitch_sys::os;

use super::inheritance::Inheritance;
use super::worker_tab::WorkerTab;
use crate::context::{self, Context};

pub(crate) enum Destination<'a> {
    /// The first of these that works.
    Routes(Vec<TabRoute>),
    Worker(&'a WorkerTab),
}

pub(crate) struct NewTab {
    pub opened: Opened,
    /// `None` if nothing has started there.
    pub process: Option<SeatId>,
    offer: String,
}

impl NewTab {
    pub fn open(
        context: &Context,
        mut inheritance: Inheritance,
        claude: &Path,
        project: &Path,
        to: Destination<'_>,
    ) -> Result<Self> {
        let (store, patience) = (&context.store, context.config.new_session.timeout.duration());
        let offer = format!("{:.12}", uuid::Uuid::new_v4().simple().to_string());
        let mut command = context::command_line(store, "reenter", &offer);
        command.extend([claude, project].map(|path| path.to_string_lossy().into_owned()));
        if let Destination::Worker(worker) = &to {
            inheritance.arguments.splice(..0, worker.options());
            inheritance.variables.extend(worker.variables().map(|(name, value)| (name.into(), value.into())));
        }
        let tab = |beside| -> Tab { reset::tab_for(project, command.clone(), beside) };
        let (opened, pid) = inheritance.offer(store, &offer, |fetcher| {
            let by_route = |route: &TabRoute| {
                context.backends().launcher(&route.launcher)?.open(&tab(route.beside.clone()), patience)
            };
            let mut tries: Box<dyn Iterator<Item = _>> = match &to {
                Destination::Routes(routes) => Box::new(routes.iter().map(by_route)),
                Destination::Worker(worker) => Box::new(std::iter::once(worker.open(&tab(None)))),
            };
            let mut failure = String::from("there is no launcher");
            let opened =
                tries.find_map(|result| result.map_err(|error| failure = format!("no tab was opened: {error}")).ok());
            opened
                .map(|opened| (opened, fetcher.recv_timeout(patience).ok()))
                .ok_or_else(|| Error::refused(failure, ""))
        })??;
        Ok(Self { opened, process: pid.and_then(os::seat_of), offer })
    }

    /// Why the tab would not start Claude Code, if it has said.
    pub fn take_refusal(&self, context: &Context) -> Option<String> {
        let path = context.store.run_path(&self.offer, "refusal");
        store::read_record(&path).ok().flatten().inspect(|_| drop(std::fs::remove_file(&path)))
    }
}
