//! Local sockets: listening on a private one, and exchanging one line for another.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ctxswitch_rules::Pid;
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::seat::FileStamp;
use interprocess::ConnectWaitMode;
use interprocess::local_socket::prelude::*;
use interprocess::local_socket::{ConnectOptions, GenericFilePath, ListenerOptions};

use super::files::user_id;
use crate::file;
use crate::outcomes::ExchangeError;

/// A socket's path has 104 bytes on macOS, and its name may take up to 34 of them.
const MAX_DIR: usize = 68;
const MAX_REPLY: usize = 8 << 20;

/// The write side stays open, because some servers take a half-close for a cancellation.
pub fn exchange(path: &Path, request: &str, budget: Duration) -> Result<Vec<u8>, ExchangeError> {
    let start = Instant::now();
    // A timeout that rounds to zero would mean none.
    let left = || budget.checked_sub(start.elapsed()).filter(|left| left.as_millis() > 0).ok_or(ErrorKind::TimedOut);
    let connect = || {
        let options = ConnectOptions::new().name(path.to_fs_name::<GenericFilePath>()?);
        let socket = options.wait_mode(ConnectWaitMode::Timeout(left()?)).connect_sync()?;
        // macOS refuses to set a timeout once the other side has closed, and what it wrote can still be read.
        let _ = socket.set_send_timeout(Some(left()?));
        Ok(socket)
    };
    let mut socket = connect().map_err(ExchangeError::NotSent)?;
    let mut converse = || {
        socket.write_all(format!("{request}\n").as_bytes())?;
        let (mut reply, mut chunk) = (Vec::new(), [0; 16 << 10]);
        while !reply.ends_with(b"\n") && reply.len() < MAX_REPLY {
            let _ = socket.set_recv_timeout(Some(left()?));
            match socket.read(&mut chunk) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(length) => reply.extend_from_slice(&chunk[..length]),
                Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(reply)
    };
    // On Linux, connecting to a server whose queue is full seems to work, and the first write then fails like this.
    converse().map_err(|error: io::Error| match error.kind() {
        ErrorKind::NotConnected => ExchangeError::NotSent(error),
        _ => ExchangeError::NoReply(error),
    })
}

/// The process that listens on a socket, where the system tells.
pub fn listener_of(path: &Path) -> Option<Pid> {
    let options = ConnectOptions::new().name(path.to_fs_name::<GenericFilePath>().ok()?);
    let socket = options.wait_mode(ConnectWaitMode::Timeout(Duration::from_secs(1))).connect_sync().ok()?;
    peer_of(&socket)
}

/// The folder for sockets: `wanted` if that leaves room for their names, else one of the user's own under `/tmp`.
pub fn socket_dir(wanted: PathBuf) -> PathBuf {
    match wanted.as_os_str().len() {
        ..=MAX_DIR => wanted,
        _ => format!("/tmp/ctxswitch-{}-{}", user_id(), Sha256::of_path(&wanted).short()).into(),
    }
}

/// Anyone can make a folder under `/tmp`, so a socket in one that is not ours alone is not used.
pub fn check_private(socket: &Path) -> io::Result<()> {
    let dir = socket.parent().unwrap_or(socket);
    let found = std::fs::symlink_metadata(dir)?;
    match found.is_dir() && found.uid() == user_id() && found.mode() & 0o077 == 0 {
        true => Ok(()),
        false => Err(io::Error::other(format!("{} is not private to this user", dir.display()))),
    }
}

/// A client that has connected to a [`Listener`].
pub type Connection = LocalSocketStream;

/// Its process, where the system tells.
pub fn peer_of(client: &Connection) -> Option<Pid> {
    client.peer_creds().ok()?.pid()?.try_into().ok().map(Pid)
}

/// A socket that only this user can reach.
pub struct Listener {
    socket: LocalSocketListener,
    path: PathBuf,
    stamp: FileStamp,
}

impl Listener {
    /// Makes the folder if it is missing, and takes the place of any socket that is already at `path`.
    pub fn bind(path: &Path) -> io::Result<Self> {
        path.parent().map_or(Ok(()), file::create_dir)?;
        check_private(path)?;
        let options = ListenerOptions::new().name(path.to_fs_name::<GenericFilePath>()?);
        let socket = options.try_overwrite(true).reclaim_name(false).create_sync()?;
        fs_err::set_permissions(path, std::fs::Permissions::from_mode(0o600))?;
        Ok(Self { socket, path: path.into(), stamp: file::stamp(path)? })
    }

    /// Waits for the next client. Each read from it and each write to it then waits for at most `limit`.
    pub fn accept(&self, limit: Duration) -> io::Result<Connection> {
        let client = self.socket.accept()?;
        let _ = (client.set_recv_timeout(Some(limit)), client.set_send_timeout(Some(limit)));
        Ok(client)
    }

    /// Removes the socket from its folder, unless another listener has taken its place.
    pub fn unlink(&self) {
        if file::stamp(&self.path).is_ok_and(|found| found == self.stamp) {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}
