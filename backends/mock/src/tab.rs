//! A tab of the mock's. It runs a real command, with a file for its keyboard and one for its screen.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use ctxswitch_core::{BackendError, Delivery, Pane, Pid, Tab, View};
use ctxswitch_store as store;
use ctxswitch_sys::{clock, file, os};

use crate::errand::{Errand, KEYS, PID, SCREEN};

pub struct Running(PathBuf);

impl Running {
    /// `None` for the pane of a pretend session.
    pub fn of(pane: &Pane) -> Option<Self> {
        pane.id.starts_with("tab-").then(|| Self(Path::new(&pane.socket).with_extension("panes").join(&pane.id)))
    }

    pub fn open(binary: &Path, script: &Path, tab: &Tab, budget: Duration) -> io::Result<Pane> {
        let pane =
            Pane { socket: script.to_string_lossy().into(), id: format!("tab-{}", uuid::Uuid::new_v4().simple()) };
        let this = Self::of(&pane).ok_or(io::ErrorKind::InvalidInput)?;
        store::write_record(&this.0.join("tab.json"), tab)?;
        Errand::Tab { dir: this.0.clone(), words: tab.command.clone() }
            .start_apart(Command::new(binary).current_dir(&tab.dir))?;
        clock::poll(budget, || this.0.join(PID).metadata().ok());
        Ok(pane)
    }

    fn pid(&self) -> Option<Pid> {
        let pid = Pid(std::fs::read_to_string(self.0.join(PID)).ok()?.trim().parse().ok()?);
        os::process(pid).map(|_| pid)
    }

    pub fn view(&self, pane: &Pane, host: Pid) -> Result<View, BackendError> {
        match self.pid().is_some_and(|pid| os::lineage(host).any(|ancestor| ancestor == pid)) {
            true => Ok(View::new(pane.clone(), std::fs::read_to_string(self.0.join(SCREEN)).unwrap_or_default())),
            false => Err(BackendError::NotHosted("the tab hosts another process".into())),
        }
    }

    pub fn send(&self, keys: &str) -> Delivery {
        if self.pid().is_some() && file::append(&self.0.join(KEYS), keys).is_ok() {
            Delivery::Sent
        } else {
            Delivery::Refused("the tab is gone".into())
        }
    }

    pub fn close(&self) -> io::Result<()> {
        self.pid().map_or(Ok(()), os::terminate)
    }
}
