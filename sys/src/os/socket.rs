//! One line out and one line back, over a Unix socket.

use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use socket2::{Domain, SockAddr, Socket, Type};

const MAX_REPLY: usize = 8 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ExchangeError {
    /// The other side got nothing.
    #[error(transparent)]
    NotSent(io::Error),
    /// The other side may have acted, or may yet.
    #[error("no reply: {0}")]
    NoReply(io::Error),
}

/// The write side stays open, because some servers take a half-close for a cancellation.
pub fn exchange(path: &Path, request: &str, budget: Duration) -> Result<Vec<u8>, ExchangeError> {
    let start = Instant::now();
    // A timeout that rounds to zero would mean none.
    let left = || budget.checked_sub(start.elapsed()).filter(|left| left.as_millis() > 0).ok_or(ErrorKind::TimedOut);
    let connect = || {
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        socket.set_write_timeout(Some(left()?))?;
        socket.connect(&SockAddr::unix(path)?)?;
        Ok(socket)
    };
    let mut socket: Socket = connect().map_err(ExchangeError::NotSent)?;
    let mut converse = || {
        socket.write_all(format!("{request}\n").as_bytes())?;
        let (mut reply, mut chunk) = (Vec::new(), [0; 16 << 10]);
        while !reply.ends_with(b"\n") && reply.len() < MAX_REPLY {
            // macOS refuses this once the other side has closed, and what it wrote can still be read.
            let _ = socket.set_read_timeout(Some(left()?));
            match socket.read(&mut chunk) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(length) => reply.extend_from_slice(&chunk[..length]),
                Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(reply)
    };
    converse().map_err(ExchangeError::NoReply)
}
