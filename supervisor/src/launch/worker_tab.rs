//! What the process of a shift's worker has that others lack: a name, two variables, and a place in the shift's own tmux.

use std::path::{Path, PathBuf};

use ctxswitch_backends::PrivateServer;
use ctxswitch_rules::shift::{Desk, ShiftId, TaskKey};
use ctxswitch_rules::{BackendError, Opened, Tab};
use ctxswitch_store::Store;
use ctxswitch_sys::{file, os};

/// Every process that is started for a worktree has this, so that none is left behind.
pub(crate) const WORKTREE_VARIABLE: &str = "CTXSWITCH_WORKTREE";
pub(crate) const TASK_VARIABLE: &str = "CTXSWITCH_TASK";

pub(crate) struct WorkerTab {
    socket: PathBuf,
    desk: Desk,
    task: TaskKey,
    worktree: PathBuf,
}

pub(crate) fn socket_of(store: &Store, shift: &ShiftId) -> PathBuf {
    store.socket_dir().join(format!("{shift}.tmux"))
}

impl WorkerTab {
    pub fn new(store: &Store, shift: &ShiftId, desk: &Desk, task: &TaskKey) -> Self {
        Self {
            socket: socket_of(store, shift),
            desk: desk.clone(),
            task: task.clone(),
            worktree: store.worktree(shift, desk),
        }
    }

    /// For a session in this folder, if that is a worker's.
    pub fn at(store: &Store, project: &Path) -> Option<Self> {
        let (shift, desk) = store.desk_at(project)?;
        Some(Self::new(store, &shift, &desk, store.shift(&shift).ok()?.task_at(&desk)?.0))
    }

    pub fn variables(&self) -> [(&'static str, String); 2] {
        [(TASK_VARIABLE, self.task.to_string()), (WORKTREE_VARIABLE, self.worktree.to_string_lossy().into())]
    }

    pub fn options(&self) -> [String; 2] {
        ["--name".into(), self.task.to_string()]
    }

    pub fn open(&self, tab: &Tab) -> Result<Opened, BackendError> {
        let made_private =
            self.socket.parent().map_or(Ok(()), file::create_dir).and_then(|()| os::check_private(&self.socket));
        made_private.map_err(|error| BackendError::from_io("the folder for sockets", &error))?;
        PrivateServer::at(&self.socket).open(&self.desk.0, tab)
    }

    pub fn screen(&self) -> Option<String> {
        PrivateServer::at(&self.socket).screen(&self.desk.0)
    }
}
