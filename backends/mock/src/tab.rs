//! A tab of the mock's. It runs a real command, with a pipe for its keyboard and a file for its screen.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use ctxswitch_core::{BackendError, Delivery, Pane, Pid, Tab, View};
use ctxswitch_store as store;
use ctxswitch_sys::{clock, os};

pub struct Running(PathBuf);

impl Running {
    /// `None` for the pane of a pretend session.
    pub fn of(pane: &Pane) -> Option<Self> {
        pane.id.starts_with("tab-").then(|| Self(Path::new(&pane.socket).with_extension("panes").join(&pane.id)))
    }

    pub fn open(script: &Path, tab: &Tab, budget: Duration) -> io::Result<Pane> {
        let pane =
            Pane { socket: script.to_string_lossy().into(), id: format!("tab-{}", uuid::Uuid::new_v4().simple()) };
        let this = Self::of(&pane).ok_or(io::ErrorKind::InvalidInput)?;
        store::write_record(&this.0.join("tab.json"), tab)?;
        let start = r#"mkfifo "$0/keys"; exec 0<>"$0/keys" >"$0/screen" 2>&1; echo $$ >"$0/pid"; exec "$@""#;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", start]).arg(&this.0).args(&tab.command).current_dir(&tab.dir);
        os::detach(shell.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()))?;
        clock::poll(budget, || this.0.join("pid").metadata().ok().filter(|file| file.len() > 0));
        Ok(pane)
    }

    fn pid(&self) -> Option<Pid> {
        let pid = Pid(std::fs::read_to_string(self.0.join("pid")).ok()?.trim().parse().ok()?);
        os::process(pid).map(|_| pid)
    }

    pub fn view(&self, pane: &Pane, host: Pid) -> Result<View, BackendError> {
        match self.pid().is_some_and(|pid| os::lineage(host).any(|ancestor| ancestor == pid)) {
            true => Ok(View::new(pane.clone(), std::fs::read_to_string(self.0.join("screen")).unwrap_or_default())),
            false => Err(BackendError::NotHosted("the tab hosts another process".into())),
        }
    }

    pub fn send(&self, keys: &str) -> Delivery {
        // Opened for reading too, so that it never waits for a reader.
        let write =
            || std::fs::File::options().read(true).write(true).open(self.0.join("keys"))?.write_all(keys.as_bytes());
        if self.pid().is_some() && write().is_ok() {
            Delivery::Sent
        } else {
            Delivery::Refused("the tab is gone".into())
        }
    }

    pub fn close(&self) -> io::Result<()> {
        self.pid().map_or(Ok(()), os::terminate)
    }
}
