//! ctxswitch's side of the boundary. Internal.
#![allow(missing_docs)]

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use ctxswitch_sys::os;
use serde::de::DeserializeOwned;

use crate::abi::{self, Arguments, Fallible};
use crate::host::{self, Answer, Call};
use crate::{BackendError, Delivery, Launcher, Line, Multiplexer, Opened, Pane, Pid, Response, Tab, View};

const LOAD_BUDGET: Duration = Duration::from_secs(5);

#[derive(Debug, Clone)]
pub struct Library {
    pub path: PathBuf,
    /// ctxswitch itself, in which it is loaded.
    pub binary: PathBuf,
}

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

/// A process that has loaded one library. It is killed when this is dropped.
struct Host {
    library: PathBuf,
    process: Child,
}

enum Silence {
    Late,
    Ended(String),
}

/// Between calls a library keeps its process, and with that its state.
static IDLE: Mutex<Vec<Host>> = Mutex::new(Vec::new());

impl Host {
    fn ask(mut self, method: Option<&str>, input: Vec<u8>, limit: Duration) -> Result<(Self, Answer), Silence> {
        let call = Call { method: method.map(String::from), length: input.len() as u64 };
        let (pipes, (sender, receiver)) = (self.process.stdin.take().zip(self.process.stdout.take()), mpsc::channel());
        let talk = move || {
            let (mut stdin, mut stdout) = pipes?;
            writeln!(stdin, "{}", serde_json::to_string(&call).ok()?).and_then(|()| stdin.write_all(&input)).ok()?;
            let mut lines = BufReader::new(&mut stdout).split(b'\n').map_while(Result::ok);
            let answer =
                lines.find_map(|line| serde_json::from_slice::<Answer>(line.strip_prefix(host::MARK)?).ok())?;
            sender.send((stdin, stdout, answer)).ok()
        };
        std::thread::Builder::new().spawn(talk).map_err(|error| Silence::Ended(error.to_string()))?;
        match receiver.recv_timeout(limit) {
            Ok((stdin, stdout, answer)) => {
                (self.process.stdin, self.process.stdout) = (Some(stdin), Some(stdout));
                Ok((self, answer))
            }
            Err(RecvTimeoutError::Timeout) => Err(Silence::Late),
            Err(RecvTimeoutError::Disconnected) => {
                let _ = self.process.kill();
                Err(Silence::Ended(
                    self.process.wait().map_or_else(|error| error.to_string(), |status| status.to_string()),
                ))
            }
        }
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

impl Library {
    fn named(&self, what: impl std::fmt::Display) -> String {
        format!("the library {} {what}", self.path.display())
    }

    /// Loads it, and calls nothing but its version.
    pub fn check(&self) -> Result<(), String> {
        self.exchange(None, Vec::new(), LOAD_BUDGET).map(drop).map_err(|error| error.to_string())
    }

    /// At `limit`, the library's process is killed.
    pub fn call(&self, method: &str, input: Vec<u8>, limit: Duration) -> Result<Response, CallError> {
        let response = self.exchange(Some(method), input, limit)?;
        match response.code {
            abi::UNSUPPORTED => Err(CallError::Unsupported(self.named(format_args!("has no method {method:?}")))),
            abi::FAILED => Err(CallError::Failed(self.named(format_args!("failed: {}", response.stderr)))),
            _ => Ok(response),
        }
    }

    fn exchange(&self, method: Option<&str>, input: Vec<u8>, limit: Duration) -> Result<Response, CallError> {
        let deadline = Instant::now().checked_add(limit);
        let left = || deadline.map_or(limit, |deadline| deadline.saturating_duration_since(Instant::now()));
        let host = self.idle_host().map_or_else(|| self.start_host(left()), Ok)?;
        match host.ask(method, input, left()) {
            Ok((host, Answer::Returned { code, stdout, stderr })) => {
                IDLE.lock().unwrap_or_else(PoisonError::into_inner).push(host);
                Ok(Response { code, stdout, stderr })
            }
            Ok((_, Answer::NotLoaded(why))) => Err(CallError::NotCalled(self.named(why))),
            Ok((_, Answer::Flood)) => Err(CallError::Failed(self.named(os::RunError::Flood))),
            Err(Silence::Late) => Err(CallError::Failed(self.named(os::RunError::Timeout(limit, Default::default())))),
            Err(Silence::Ended(how)) => Err(CallError::Failed(self.named(format_args!("crashed ({how})")))),
        }
    }

    fn idle_host(&self) -> Option<Host> {
        let mut idle = IDLE.lock().unwrap_or_else(PoisonError::into_inner);
        idle.retain_mut(|host| matches!(host.process.try_wait(), Ok(None)));
        idle.iter().rposition(|host| host.library == self.path).map(|index| idle.remove(index))
    }

    /// A library that crashes or hangs while it is loaded counts as one that cannot be loaded.
    fn start_host(&self, limit: Duration) -> Result<Host, CallError> {
        let mut command = Command::new(&self.binary);
        command.arg(host::COMMAND).arg(&self.path).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let why = match command
            .spawn()
            .map(|process| Host { library: self.path.clone(), process }.ask(None, Vec::new(), limit))
        {
            Ok(Ok((_, Answer::NotLoaded(why)))) => why,
            Ok(Ok((host, _))) => return Ok(host),
            Ok(Err(Silence::Late)) => "did not load in time".into(),
            Ok(Err(Silence::Ended(how))) => format!("crashed while it was loaded ({how})"),
            Err(error) => format!("got no process to run in: {error}"),
        };
        Err(CallError::NotCalled(self.named(why)))
    }

    fn ask<T: DeserializeOwned>(&self, method: &str, arguments: Arguments, budget: Duration) -> Result<T, CallError> {
        let arguments = Arguments { budget_ms: budget.as_millis() as u64, ..arguments };
        let input = serde_json::to_vec(&arguments).map_err(|error| CallError::NotCalled(error.to_string()))?;
        let answer = self.call(method, input, budget)?.stdout;
        serde_json::from_str(&answer)
            .map_err(|error| CallError::Failed(self.named(format_args!("answered {method:?} wrongly: {error}"))))
    }

    fn fallible<T: DeserializeOwned>(
        &self,
        method: &str,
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

    fn send(&self, method: &str, arguments: Arguments, budget: Duration) -> Delivery {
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
        self.ask("nominate", Arguments::default(), Duration::from_secs(2)).ok()?
    }

    fn view(&self, pane: &Pane, host: Pid, budget: Duration) -> Result<View, BackendError> {
        self.fallible("view", Arguments { host: Some(host), ..at(pane) }, budget)
    }

    fn paste(&self, pane: &Pane, text: &Line, budget: Duration) -> Delivery {
        self.send("paste", Arguments { text: Some(text.clone()), ..at(pane) }, budget)
    }

    fn enter(&self, pane: &Pane, budget: Duration) -> Delivery {
        self.send("enter", at(pane), budget)
    }

    fn notify(&self, pane: &Pane, message: &Line, budget: Duration) {
        let _ = self.ask::<()>("notify", Arguments { text: Some(message.clone()), ..at(pane) }, budget);
    }
}

impl Launcher for Library {
    fn open(&self, tab: &Tab, budget: Duration) -> Result<Opened, BackendError> {
        self.fallible("open", Arguments { tab: Some(tab.clone()), ..Arguments::default() }, budget)
    }

    fn close(&self, pane: &Pane, budget: Duration) -> Result<(), BackendError> {
        self.fallible("close", at(pane), budget)
    }

    fn keep_open(&self, pane: &Pane, budget: Duration) {
        let _ = self.ask::<()>("keep_open", at(pane), budget);
    }
}
