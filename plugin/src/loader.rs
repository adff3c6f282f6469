//! ctxswitch's side of the boundary. Internal.
#![allow(missing_docs)]

use std::ffi::{CStr, c_void};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use ctxswitch_sys::{file, os};
use serde::de::DeserializeOwned;

use crate::abi::{self, Arguments, Fallible};
use crate::{BackendError, Delivery, Launcher, Line, Multiplexer, Opened, Pane, Pid, Response, Tab, View};

/// Loaded at its first call, and never unloaded: a call that was abandoned may still be running in it.
#[derive(Debug, Clone)]
pub struct Library(pub PathBuf);

#[derive(Debug)]
pub enum CallError {
    /// Nothing of the library's ran for this call.
    NotCalled(String),
    Unsupported(String),
    Failed(String),
}

impl std::fmt::Display for CallError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::NotCalled(why) | Self::Unsupported(why) | Self::Failed(why)) = self;
        f.write_str(why)
    }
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
    // SAFETY: by the header, `sink` is what `call_here` passed, and both it and `bytes` are valid during this call.
    let (streams, bytes) = unsafe { (&mut *sink.cast::<Streams>(), abi::slice(bytes, length)) };
    let stream = &mut streams[usize::from(stream != abi::STDOUT)];
    stream.extend_from_slice(&bytes[..bytes.len().min(os::MAX_OUTPUT + 1 - stream.len())]);
}

impl Library {
    fn named(&self, what: impl std::fmt::Display) -> String {
        format!("the library {} {what}", self.0.display())
    }

    /// Loads it, and calls nothing but its version.
    pub fn check(&self) -> Result<(), String> {
        load(&self.0).map(drop).map_err(|why| self.named(why))
    }

    fn call_here(&self, method: &CStr, input: &[u8]) -> Result<Response, CallError> {
        let call = load(&self.0).map_err(|why| CallError::NotCalled(self.named(why)))?;
        let mut streams = Streams::default();
        // SAFETY: the arguments are as the header describes, and all outlive the call.
        let code = unsafe { call(method.as_ptr(), input.as_ptr(), input.len(), collect, (&raw mut streams).cast()) };
        if streams.iter().any(|stream| stream.len() > os::MAX_OUTPUT) {
            return Err(CallError::Failed(self.named(os::RunError::Flood)));
        }
        let [stdout, stderr] = streams.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        match code {
            abi::UNSUPPORTED => Err(CallError::Unsupported(self.named(format_args!("has no method {method:?}")))),
            abi::FAILED => Err(CallError::Failed(self.named(format_args!("failed: {stderr}")))),
            code => Ok(Response { code, stdout, stderr }),
        }
    }

    /// A thread cannot be killed, so at `limit` the call is abandoned, and it ends with this process.
    pub fn call(&self, method: &'static CStr, input: Vec<u8>, limit: Duration) -> Result<Response, CallError> {
        let (library, (sender, receiver)) = (self.clone(), mpsc::sync_channel(1));
        let thread = std::thread::Builder::new().spawn(move || sender.send(library.call_here(method, &input)));
        thread.map_err(|error| CallError::NotCalled(error.to_string()))?;
        receiver
            .recv_timeout(limit)
            .map_err(|_| CallError::Failed(self.named(os::RunError::Timeout(limit, Default::default()))))?
    }

    fn ask<T: DeserializeOwned>(
        &self,
        method: &'static CStr,
        arguments: Arguments,
        budget: Duration,
    ) -> Result<T, CallError> {
        let arguments = Arguments { budget_ms: budget.as_millis() as u64, ..arguments };
        let input = serde_json::to_vec(&arguments).map_err(|error| CallError::NotCalled(error.to_string()))?;
        let answer = self.call(method, input, budget)?.stdout;
        serde_json::from_str(&answer)
            .map_err(|error| CallError::Failed(self.named(format_args!("answered {method:?} wrongly: {error}"))))
    }

    fn fallible<T: DeserializeOwned>(
        &self,
        method: &'static CStr,
        arguments: Arguments,
        budget: Duration,
    ) -> Result<T, BackendError> {
        match self.ask(method, arguments, budget) {
            Ok(Fallible::Ok(value)) => Ok(value),
            Ok(Fallible::Error(error)) => Err(error),
            Err(CallError::Unsupported(why)) => Err(BackendError::Unsupported(why)),
            Err(error) => Err(BackendError::Unavailable(error.to_string())),
        }
    }

    fn send(&self, method: &'static CStr, arguments: Arguments, budget: Duration) -> Delivery {
        self.ask(method, arguments, budget).unwrap_or_else(|error| match error {
            CallError::NotCalled(why) | CallError::Unsupported(why) => Delivery::Refused(why),
            CallError::Failed(why) => Delivery::Unknown(why),
        })
    }
}

fn at(pane: &Pane) -> Arguments {
    Arguments { pane: Some(pane.clone()), ..Arguments::default() }
}

impl Multiplexer for Library {
    fn nominate(&self) -> Option<Pane> {
        self.ask(c"nominate", Arguments::default(), Duration::from_secs(2)).ok()?
    }

    fn view(&self, pane: &Pane, host: Pid, budget: Duration) -> Result<View, BackendError> {
        self.fallible(c"view", Arguments { host: Some(host), ..at(pane) }, budget)
    }

    fn paste(&self, pane: &Pane, text: &Line, budget: Duration) -> Delivery {
        self.send(c"paste", Arguments { text: Some(text.clone()), ..at(pane) }, budget)
    }

    fn enter(&self, pane: &Pane, budget: Duration) -> Delivery {
        self.send(c"enter", at(pane), budget)
    }

    fn notify(&self, pane: &Pane, message: &Line, budget: Duration) {
        let _ = self.ask::<()>(c"notify", Arguments { text: Some(message.clone()), ..at(pane) }, budget);
    }
}

impl Launcher for Library {
    fn open(&self, tab: &Tab, budget: Duration) -> Result<Opened, BackendError> {
        self.fallible(c"open", Arguments { tab: Some(tab.clone()), ..Arguments::default() }, budget)
    }

    fn close(&self, pane: &Pane, budget: Duration) -> Result<(), BackendError> {
        self.fallible(c"close", at(pane), budget)
    }

    fn keep_open(&self, pane: &Pane, budget: Duration) {
        let _ = self.ask::<()>(c"keep_open", at(pane), budget);
    }
}
