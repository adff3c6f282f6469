//! The config as typed values, with its defaults and what was wrong in it.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU8;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ctxswitch_rules::budget::Budget;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::limit::{Limit, LimitSetting, Tokens};
use ctxswitch_rules::reset::{Deadline, Policy};
use ctxswitch_rules::seat::Threshold;
use ctxswitch_rules::watcher::RetryPolicy;
use ctxswitch_rules::{BackendName, text};
use ctxswitch_store::{Lifetime, Retention};
use serde::{Deserialize, Serialize};

use crate::handler::{HandlerSpec, Program};

use crate::sink::Sink;

#[derive(Debug, Clone)]
pub struct Config {
    /// `None` is `auto`.
    pub backend: Option<BackendName>,
    pub keep_prompts: bool,
    pub limit: Threshold,
    /// `None` is `off`.
    pub hard_limit: Option<Limit>,
    pub retry: RetryPolicy,
    pub revive: bool,
    pub budget: Budget,
    /// How long a dialog waits before its call is denied. `None` is `off`.
    pub deny_after: Option<Duration>,
    pub reset: Policy,
    pub strategy: Strategy,
    pub new_session: NewSession,
    /// What stands before `claude` whenever we start one.
    pub wrapper: Option<Program>,
    pub keep_going: KeepGoing,
    pub start: Start,
    pub keep: Retention,
    pub notify: Vec<Sink>,
    /// Whether what needs the user raises a desktop notification, or rings the terminal.
    pub alerts: bool,
    pub mock_script: Option<PathBuf>,
    /// Backends that are loaded at run time.
    pub libraries: BTreeMap<BackendName, PathBuf>,
    pub handlers: Vec<HandlerSpec>,
    /// What is wrong where no earlier copy stands in. It stops resets.
    pub faults: Vec<Fault>,
    /// What is wrong in a file whose last sound copy holds, or that is not trusted. It stops nothing.
    pub covered: Vec<Fault>,
    /// What the user should know, and that stops nothing.
    pub warnings: Vec<String>,
    /// Keys of the project's file that were ignored because it is not trusted.
    pub untrusted: Vec<String>,
    /// Files that have changed since the user trusted them, each with whether there is a copy of what was trusted.
    pub changed: Vec<(PathBuf, bool)>,
    pub(crate) updates: Vec<Update>,
    pub(crate) origins: BTreeMap<String, Source>,
}

/// What a load has found that the kept copy of a file should be.
#[derive(Debug, Clone)]
pub(crate) struct Update {
    pub file: PathBuf,
    /// `None` if the file has gone.
    pub text: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    Default,
    File(PathBuf, usize),
    /// A line of the copy that was last sound, or that was trusted.
    Copy(PathBuf, usize),
    /// A flag that `install` wrote into the hook's command line.
    Flag,
}

impl Source {
    pub(crate) fn file(&self) -> Option<&Path> {
        if let Self::File(path, _) | Self::Copy(path, _) = self { Some(path) } else { None }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::File(path, line) => write!(f, "{}:{line}", path.display()),
            Self::Copy(path, line) => write!(f, "{}:{line}, as it was before", path.display()),
            Self::Flag => f.write_str("ctxswitch install"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    pub origin: Source,
    pub message: String,
}

impl Fault {
    pub(crate) fn list<'a>(faults: impl IntoIterator<Item = &'a Self>) -> Option<String> {
        Some(Vec::from_iter(faults.into_iter().map(Self::to_string)).join("\n")).filter(|list| !list.is_empty())
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.origin, self.message)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    InPlace,
    NewSession,
}

#[derive(Debug, Clone)]
pub struct NewSession {
    /// `None` is `auto`.
    pub launcher: Option<BackendName>,
    pub template: Option<Program>,
    pub timeout: Deadline,
    pub trust: bool,
    /// Whether a successor gets the options that widen its permissions too.
    pub keep_permissions: bool,
}

#[derive(Debug, Clone)]
pub struct KeepGoing {
    pub enabled: bool,
    pub message: Option<String>,
    pub fresh: bool,
    pub check: Option<Program>,
    pub check_timeout: Duration,
}

/// The defaults of `ctxswitch start`.
#[derive(Debug, Clone)]
pub struct Start {
    pub workers: NonZeroU8,
    pub setup: Option<Program>,
}

impl KeepGoing {
    /// Whether the agent must end its turn after each task.
    pub fn is_stepwise(&self) -> bool {
        self.enabled && (self.fresh || self.check.is_some())
    }
}

const DAY: Duration = Duration::from_secs(86_400);

impl Default for Config {
    fn default() -> Self {
        Self {
            backend: None,
            keep_prompts: true,
            limit: Threshold { at: LimitSetting::Auto, min_growth: Tokens(30_000), rearm: true },
            hard_limit: None,
            retry: RetryPolicy { enabled: true, first_wait: Duration::from_secs(20), give_up: DAY / 2 },
            revive: false,
            budget: Budget { usd: None, time: None, resets: None, no_progress: Some(8), quota: None, share: None },
            deny_after: None,
            reset: Policy::default(),
            strategy: Strategy::InPlace,
            new_session: NewSession {
                launcher: None,
                template: None,
                timeout: Deadline::LAUNCH,
                trust: false,
                keep_permissions: false,
            },
            wrapper: None,
            keep_going: KeepGoing {
                enabled: false,
                message: None,
                fresh: false,
                check: None,
                check_timeout: Duration::from_secs(600),
            },
            start: Start { workers: NonZeroU8::MIN.saturating_add(2), setup: None },
            keep: Retention { records: Lifetime::For(DAY * 30), audit: Lifetime::For(DAY * 7) },
            notify: Vec::new(),
            alerts: true,
            mock_script: None,
            libraries: BTreeMap::new(),
            handlers: Vec::new(),
            faults: Vec::new(),
            warnings: Vec::new(),
            untrusted: Vec::new(),
            covered: Vec::new(),
            changed: Vec::new(),
            updates: Vec::new(),
            origins: BTreeMap::new(),
        }
    }
}

impl Config {
    /// For commands, which stop at a fault where a hook goes on.
    pub fn checked(self) -> Result<Self> {
        self.check().map(|()| self)
    }

    pub fn check(&self) -> Result<()> {
        refuse(&self.faults)
    }

    /// For commands that must not act on an earlier copy, because they install or delete.
    pub fn check_strictly(&self) -> Result<()> {
        refuse(self.all_faults())
    }

    pub fn all_faults(&self) -> impl Iterator<Item = &Fault> {
        self.faults.iter().chain(&self.covered)
    }

    /// What is wrong, and what is off because of it.
    fn fault_notice(&self) -> Option<String> {
        let faults = Fault::list(&self.faults)?;
        let running = Vec::from_iter(self.handlers.iter().map(|handler| text::sanitize_line(&handler.name))).join(", ");
        let except = if running.is_empty() { running } else { format!(", except for {running}") };
        Some(format!(
            "the config is wrong, so no reset is asked for, no prompt is stored, a budget that cannot be read does not hold, and your handlers are off{except}:\n{faults}"
        ))
    }

    fn trust_notice(&self) -> Option<String> {
        let keys = self.untrusted.join(", ");
        let problem = match self.changed.first() {
            Some((file, true)) => format!(
                "{} has changed since you trusted it, or has gone, so the copy that you trusted goes on holding",
                file.display()
            ),
            _ if keys.is_empty() => return None,
            Some(_) => format!(".ctxswitch.toml is not trusted since it was changed, so these are ignored: {keys}"),
            None => format!(".ctxswitch.toml is not trusted, so these are ignored: {keys}"),
        };
        Some(text::sanitize_line(&format!(
            "{problem}. To go by what is there now, read it, then run `ctxswitch trust` in a terminal of your own."
        )))
    }

    /// The notices that say that the config in effect is not the one that the user counts on.
    pub fn alarms(&self) -> Vec<String> {
        let covered = Fault::list(&self.covered)
            .map(|faults| format!("the config is wrong, so what held before goes on holding:\n{faults}"));
        let changed = self.trust_notice().filter(|_| !self.changed.is_empty());
        [self.fault_notice(), covered, changed].into_iter().flatten().collect()
    }

    /// What the user must be told.
    pub fn notices(&self) -> Vec<String> {
        let untrusted = self.trust_notice().filter(|_| self.changed.is_empty());
        self.alarms().into_iter().chain(untrusted).chain(self.warnings.iter().cloned()).collect()
    }
}

fn refuse<'a>(faults: impl IntoIterator<Item = &'a Fault>) -> Result<()> {
    let next = "Fix the config. `ctxswitch config` shows what is in effect.";
    Fault::list(faults).map_or(Ok(()), |faults| Err(Error::refused(faults, next)))
}
