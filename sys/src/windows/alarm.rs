//! Sleeping until another process rings, a process ends, or a time comes. A ring is a named event.

use std::io::{self, PipeWriter};
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::time::Duration;

use ctxswitch_rules::place::SeatId;
use windows_sys::Wdk::Storage::FileSystem::{
    FILE_PIPE_LOCAL_INFORMATION, FilePipeLocalInformation, NtQueryInformationFile,
};
use windows_sys::Win32::System::IO::IO_STATUS_BLOCK;
use windows_sys::Win32::System::Threading::{CreateEventW, EVENT_MODIFY_STATE, OpenEventW, SetEvent};

use super::api::{owned, wait_for_any, wide};
use super::{security, system};
use crate::processes::{is_alive, own_pid, seat_of};

/// The end of a pipe cannot be waited for.
const LOOK_EVERY: Duration = Duration::from_secs(5);

pub struct Alarm {
    rings: OwnedHandle,
    watched: Option<OwnedHandle>,
}

fn name(process: SeatId) -> Vec<u16> {
    wide(format!(r"Global\ctxswitch-{process}"))
}

pub fn ring(process: SeatId) -> bool {
    // SAFETY: the name ends with a zero, and the handle is ours.
    let _ = unsafe {
        owned(OpenEventW(EVENT_MODIFY_STATE, 0, name(process).as_ptr())).map(|event| SetEvent(event.as_raw_handle()))
    };
    is_alive(process)
}

pub fn has_reader(pipe: &PipeWriter) -> bool {
    const CONNECTED: u32 = 3;
    let (mut status, mut found) = (IO_STATUS_BLOCK::default(), FILE_PIPE_LOCAL_INFORMATION::default());
    let size = size_of_val(&found) as u32;
    // SAFETY: it writes only those two, and the second is as large as it is told.
    let result = unsafe {
        NtQueryInformationFile(
            pipe.as_raw_handle(),
            &mut status,
            (&raw mut found).cast(),
            size,
            FilePipeLocalInformation,
        )
    };
    result != 0 || found.NamedPipeState == CONNECTED
}

impl Alarm {
    pub fn new(watched: SeatId) -> io::Result<Self> {
        let own = name(seat_of(own_pid()).ok_or(io::ErrorKind::NotFound)?);
        // SAFETY: the name ends with a zero, and the handle is ours.
        let rings = security::privately(|rights| unsafe { owned(CreateEventW(rights, 0, 0, own.as_ptr())) })?;
        Ok(Self { rings, watched: system::open_seat(watched, 0).ok() })
    }

    pub fn wait(&mut self, limit: Option<Duration>, pipe: Option<&PipeWriter>) {
        let limit = limit.into_iter().chain((pipe.is_some() || self.watched.is_none()).then_some(LOOK_EVERY)).min();
        wait_for_any(&Vec::from_iter(self.watched.iter().chain([&self.rings]).map(|handle| handle as _)), limit);
        // An exit stays signalled for good, and is reported once.
        self.watched.take_if(|process| wait_for_any(&[process], Some(Duration::ZERO)));
    }
}
