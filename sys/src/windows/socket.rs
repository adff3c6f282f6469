//! Local sockets are named pipes here. The file at a socket's path holds its pipe's name, which nobody can guess.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use ctxswitch_rules::Pid;
use windows_sys::Win32::Foundation::ERROR_PIPE_BUSY;
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_FIRST_PIPE_INSTANCE, PIPE_ACCESS_DUPLEX, SECURITY_IDENTIFICATION,
};
use windows_sys::Win32::System::Pipes::*;

use super::api::{bytes_ready, checked, owned, wide};
use super::security::{self, Sid};
use super::system;
use crate::outcomes::ExchangeError;
use crate::{clock, file};

const OURS: &str = r"\\.\pipe\ctxswitch-";
const BUFFER: u32 = 1 << 20;
const MAX_REPLY: u64 = 8 << 20;

/// Herdr's pipe is named after the path itself.
fn pipe_at(path: &Path) -> String {
    let named = file::read_text(path, 256).ok().filter(|name| name.starts_with(OURS));
    named.unwrap_or_else(|| format!(r"\\.\pipe\{}", path.display()))
}

/// Anyone can take a name that is free, so a pipe of another user's is not used.
fn connect(path: &Path, budget: Duration) -> io::Result<(File, Pid)> {
    let open =
        || File::options().read(true).write(true).security_qos_flags(SECURITY_IDENTIFICATION).open(pipe_at(path));
    let is_busy = |error: &io::Error| error.raw_os_error() == Some(ERROR_PIPE_BUSY as i32);
    let pipe = clock::poll(budget, || Some(open()).filter(|opened| !opened.as_ref().is_err_and(is_busy)));
    let (pipe, mut server) = (pipe.ok_or(ErrorKind::TimedOut)??, Pid(0));
    // SAFETY: it writes one number.
    checked(unsafe { GetNamedPipeServerProcessId(pipe.as_raw_handle(), &mut server.0) })?;
    match Sid::running(&system::open(server, 0)?)?.is_ours() {
        true => Ok((pipe, server)),
        false => Err(io::Error::other(format!("another user listens at {}", path.display()))),
    }
}

pub fn exchange(path: &Path, request: &str, budget: Duration) -> Result<Vec<u8>, ExchangeError> {
    let end = Instant::now() + budget;
    let (pipe, _) = connect(path, budget).map_err(ExchangeError::NotSent)?;
    let (server, mut reply) = (Connection { pipe, patience: Patience::Until(end) }, Vec::new());
    let mut converse = || {
        (&server).write_all(format!("{request}\n").as_bytes())?;
        BufReader::new(&server).take(MAX_REPLY).read_until(b'\n', &mut reply)?;
        if reply.ends_with(b"\n") { Ok(()) } else { Err(ErrorKind::UnexpectedEof.into()) }
    };
    converse().map(|()| reply).map_err(ExchangeError::NoReply)
}

pub fn listener_of(path: &Path) -> Option<Pid> {
    connect(path, Duration::from_secs(1)).ok().map(|(_, server)| server)
}

pub fn socket_dir(wanted: PathBuf) -> PathBuf {
    wanted
}

/// Each connection checks its other end.
pub fn check_private(socket: &Path) -> io::Result<()> {
    socket.parent().unwrap_or(socket).metadata().map(drop)
}

enum Patience {
    Until(Instant),
    EachRead(Duration),
}

pub struct Connection {
    pipe: File,
    patience: Patience,
}

pub fn peer_of(client: &Connection) -> Option<Pid> {
    let mut peer = Pid(0);
    // SAFETY: it writes one number.
    checked(unsafe { GetNamedPipeClientProcessId(client.pipe.as_raw_handle(), &mut peer.0) }).ok()?;
    Some(peer)
}

/// A pipe has no timeouts.
impl Read for &Connection {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let limit = match self.patience {
            Patience::Until(end) => end.saturating_duration_since(Instant::now()),
            Patience::EachRead(limit) => limit,
        };
        clock::poll(limit, || (bytes_ready(&self.pipe) != Some(0)).then_some(())).ok_or(ErrorKind::TimedOut)?;
        (&self.pipe).read(bytes)
    }
}

impl Write for &Connection {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&self.pipe).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Listener {
    name: String,
    path: PathBuf,
    /// The instance that the next client gets.
    next: Mutex<File>,
}

fn instance(name: &str, flags: u32) -> io::Result<File> {
    let (name, access) = (wide(name), PIPE_ACCESS_DUPLEX | flags);
    // SAFETY: the name ends with a zero, and the handle is ours.
    let create = |rights: &_| unsafe {
        owned(CreateNamedPipeW(
            name.as_ptr(),
            access,
            PIPE_REJECT_REMOTE_CLIENTS,
            PIPE_UNLIMITED_INSTANCES,
            BUFFER,
            BUFFER,
            0,
            rights,
        ))
    };
    security::privately(create).map(File::from)
}

impl Listener {
    pub fn bind(path: &Path) -> io::Result<Self> {
        let name = format!("{OURS}{}", uuid::Uuid::new_v4());
        let next = Mutex::new(instance(&name, FILE_FLAG_FIRST_PIPE_INSTANCE)?);
        file::write_atomic(path, name.as_bytes()).map(|()| Self { name, path: path.into(), next })
    }

    pub fn accept(&self, limit: Duration) -> io::Result<Connection> {
        let mut next = self.next.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the handle is borrowed for the call. That fails if a client has come first, which a read then shows.
        unsafe { ConnectNamedPipe(next.as_raw_handle(), std::ptr::null_mut()) };
        let pipe = std::mem::replace(&mut *next, instance(&self.name, 0)?);
        Ok(Connection { pipe, patience: Patience::EachRead(limit) })
    }

    pub fn unlink(&self) {
        if pipe_at(&self.path) == self.name {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}
