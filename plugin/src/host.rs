//! The process in which a library runs, so that its crash ends nothing else. Internal.
#![allow(missing_docs)]

use std::ffi::{CString, c_void};
use std::io::{self, BufRead, Read, Write};
use std::path::{Path, PathBuf};

use ctxswitch_sys::{file, os};
use serde::{Deserialize, Serialize};

use crate::abi;

/// The subcommand that runs [`serve`].
pub const COMMAND: &str = "library-host";
/// Begins the line of an answer, since a library may print other things.
pub(crate) const MARK: &[u8] = b"\0ctxswitch-answer ";

/// One line, which `length` bytes of input follow.
#[derive(Serialize, Deserialize)]
pub(crate) struct Call {
    /// `None` only loads the library.
    pub method: Option<String>,
    pub length: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Answer {
    NotLoaded(String),
    Flood,
    Returned { code: i32, stdout: String, stderr: String },
}

/// Answers calls from standard input, one at a time. It returns when that closes, even in the middle of a call.
pub fn serve(path: &Path) -> io::Result<()> {
    let (path, (sender, calls)) = (path.to_owned(), std::sync::mpsc::channel());
    std::thread::Builder::new().spawn(move || {
        let entry = load(&path);
        calls.into_iter().try_for_each(|(call, input): (Call, Vec<u8>)| {
            let answer = entry.clone().map_or_else(Answer::NotLoaded, |entry| answer(entry, call, &input));
            let mut output = io::stdout().lock();
            output.write_all(&[&b"\n"[..], MARK, &serde_json::to_vec(&answer)?, b"\n"].concat())?;
            output.flush()
        })
    })?;
    let (mut stdin, mut line) = (io::stdin().lock(), String::new());
    while stdin.read_line(&mut line)? > 0 {
        let (call, mut input): (Call, _) = (serde_json::from_str(&std::mem::take(&mut line))?, Vec::new());
        stdin.by_ref().take(call.length).read_to_end(&mut input)?;
        sender.send((call, input)).map_err(io::Error::other)?;
    }
    Ok(())
}

fn answer(entry: abi::EntryPoint, call: Call, input: &[u8]) -> Answer {
    let mut streams = Streams::default();
    let code = call.method.and_then(|method| CString::new(method).ok()).map_or(0, |method| {
        // SAFETY: the arguments are as the header describes, and all outlive the call.
        unsafe { entry(method.as_ptr(), input.as_ptr(), input.len(), collect, (&raw mut streams).cast()) }
    });
    if streams.iter().any(|stream| stream.len() > os::MAX_OUTPUT) {
        return Answer::Flood;
    }
    let [stdout, stderr] = streams.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Answer::Returned { code, stdout, stderr }
}

/// Whoever can change the file, or swap it for another, can run code as this user.
fn vetted(path: &Path) -> Result<PathBuf, String> {
    if !path.is_absolute() {
        return Err("is not an absolute path; give the whole path in the config".into());
    }
    let missing =
        |error: io::Error| format!("cannot be opened ({}); build it, or correct `library` in the config", error.kind());
    let real = file::canonicalize(path).map_err(missing)?;
    file::writable_by_others(&real)
        .map_err(missing)?
        .map_or(Ok(real), |remedy| Err(format!("can be written by others; {remedy}")))
}

fn load(path: &Path) -> Result<abi::EntryPoint, String> {
    let real = vetted(path)?;
    // SAFETY: loading runs the library's initialisers. The user configured this file, and nobody else can write it.
    let library = unsafe { libloading::Library::new(&real) }.map_err(|error| {
        let detail = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
        format!("cannot be loaded ({detail}); build it as a shared library for this machine")
    })?;
    let library = Box::leak(Box::new(library));
    let lacks = |name| format!("does not export `{name}`; build it with ctxswitch.h or the `export!` macro");
    // SAFETY: every version of the header gives this function this type.
    let version = unsafe { library.get::<unsafe extern "C" fn() -> u32>(b"ctxswitch_abi_version\0").map(|get| get()) };
    match version.map_err(|_| lacks("ctxswitch_abi_version"))? {
        abi::VERSION => {
            // SAFETY: the library has just declared the version in which the function has this type. It stays loaded.
            unsafe { library.get(b"ctxswitch_call\0") }.map(|call| *call).map_err(|_| lacks("ctxswitch_call"))
        }
        other => Err(format!(
            "has ABI version {other}, and this ctxswitch has {}; rebuild it against this one",
            abi::VERSION
        )),
    }
}

/// Standard output and standard error. Each takes one byte over the limit, to show that there was more.
type Streams = [Vec<u8>; 2];

unsafe extern "C" fn collect(sink: *mut c_void, stream: i32, bytes: *const u8, length: usize) {
    // SAFETY: by the header, `sink` is what `answer` passed, and both it and `bytes` are valid during this call.
    let (streams, bytes) = unsafe { (&mut *sink.cast::<Streams>(), abi::slice(bytes, length)) };
    let stream = &mut streams[usize::from(stream != abi::STDOUT)];
    stream.extend_from_slice(&bytes[..bytes.len().min(os::MAX_OUTPUT + 1 - stream.len())]);
}
