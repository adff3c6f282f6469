//! The config as typed values, with its defaults and what was wrong in it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use ctxswitch_core::budget::Budget;
use ctxswitch_core::error::{Error, Result};
use ctxswitch_core::limit::{Limit, LimitSetting, Tokens};
use ctxswitch_core::reset::{Deadline, Policy};
use ctxswitch_core::seat::Threshold;
use ctxswitch_core::watcher::RetryPolicy;
use ctxswitch_core::{BackendName, text};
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
    pub reset: Policy,
    pub strategy: Strategy,
    pub new_session: NewSession,
    pub keep_going: KeepGoing,
    pub keep: Retention,
    pub notify: Vec<Sink>,
    /// Whether what needs the user raises a desktop notification, or rings the terminal.
    pub alerts: bool,
    pub mock_script: Option<PathBuf>,
    /// Backends that are loaded at run time.
    pub libraries: BTreeMap<BackendName, PathBuf>,
    pub handlers: Vec<HandlerSpec>,
    pub faults: Vec<Fault>,
    /// What the user should know, and that stops nothing.
    pub warnings: Vec<String>,
    /// Keys of the project's file that were ignored because it is not trusted.
    pub untrusted: Vec<String>,
    /// The user has trusted that file, and it has changed since.
    pub(crate) lost_trust: bool,
    pub(crate) origins: BTreeMap<String, Source>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    Default,
    File(PathBuf, usize),
    /// A flag that `install` wrote into the hook's command line.
    Flag,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::File(path, line) => write!(f, "{}:{line}", path.display()),
            Self::Flag => f.write_str("ctxswitch install"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    pub origin: Source,
    pub message: String,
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
            budget: Budget { usd: None, time: None, resets: None, no_progress: Some(8) },
            reset: Policy::default(),
            strategy: Strategy::InPlace,
            new_session: NewSession {
                launcher: None,
                template: None,
                timeout: Deadline::LAUNCH,
                trust: false,
                keep_permissions: false,
            },
            keep_going: KeepGoing {
                enabled: false,
                message: None,
                fresh: false,
                check: None,
                check_timeout: Duration::from_secs(600),
            },
            keep: Retention { records: Lifetime::For(DAY * 30), audit: Lifetime::For(DAY * 7) },
            notify: Vec::new(),
            alerts: true,
            mock_script: None,
            libraries: BTreeMap::new(),
            handlers: Vec::new(),
            faults: Vec::new(),
            warnings: Vec::new(),
            untrusted: Vec::new(),
            lost_trust: false,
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
        match self.fault_list() {
            None => Ok(()),
            Some(faults) => Err(Error::refused(faults, "Fix the config. `ctxswitch config` shows what is in effect.")),
        }
    }

    fn fault_list(&self) -> Option<String> {
        (!self.faults.is_empty()).then(|| self.faults.iter().map(Fault::to_string).collect::<Vec<_>>().join("\n"))
    }

    /// What is wrong, and what is off because of it.
    fn fault_notice(&self) -> Option<String> {
        let faults = self.fault_list()?;
        let running = Vec::from_iter(self.handlers.iter().map(|handler| text::sanitize_line(&handler.name))).join(", ");
        let except = if running.is_empty() { running } else { format!(", except for {running}") };
        Some(format!(
            "the config is wrong, so no reset is asked for, no prompt is stored, a budget that cannot be read does not hold, and your handlers are off{except}:\n{faults}"
        ))
    }

    fn trust_notice(&self) -> Option<String> {
        let (keys, since) = (self.untrusted.join(", "), if self.lost_trust { " since it was changed" } else { "" });
        (!keys.is_empty()).then(|| {
            format!(".ctxswitch.toml is not trusted{since}, so these are ignored: {keys}. Read it, then run `ctxswitch trust`.")
        })
    }

    /// The notice for handlers that the user counts on, and that do not run.
    pub fn handlers_off(&self) -> Option<String> {
        let had_handlers = self.lost_trust && self.untrusted.iter().any(|key| key == "handler");
        self.fault_notice().or_else(|| self.trust_notice().filter(|_| had_handlers))
    }

    /// What the user must be told.
    pub fn notices(&self) -> Vec<String> {
        self.fault_notice().into_iter().chain(self.trust_notice()).chain(self.warnings.iter().cloned()).collect()
    }
}
