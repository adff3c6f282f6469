//! The backends that can be named, and opening a multiplexer by its name.

use std::path::Path;

use ctxswitch_config::Config;
use ctxswitch_plugin::loader::Library;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::place::Nomination;
use ctxswitch_rules::reset::CALL_BUDGET;
use ctxswitch_rules::{BackendError, BackendName, Launcher, Multiplexer, Pane, Pid};
use ctxswitch_store::Store;

/// A multiplexer that is also asked for tabs.
pub trait Terminal: Multiplexer + Launcher {}

impl<T: Multiplexer + Launcher> Terminal for T {}

pub struct Hosting {
    pub terminal: Box<dyn Terminal>,
    pub pane: Pane,
}

pub struct Backends<'a> {
    pub config: &'a Config,
    pub store: &'a Store,
    /// ctxswitch itself, whose hook the mock calls.
    pub binary: &'a Path,
}

type Factory = fn(&Backends<'_>) -> Result<Box<dyn Terminal>, BackendError>;

pub const NATIVE: &str = "native";
pub const HERDR: &str = "herdr";
pub const MOCK: &str = "mock";

pub const ENTER_IS_REBOUND: &str =
    "keybindings.json gives Enter another job than `chat:submit`, so nothing can be typed";

/// In the order in which `auto` tries them, after the native backend. It never tries the mock.
const MULTIPLEXERS: [(&str, Factory); 3] = [
    (HERDR, |_| Ok(Box::new(ctxswitch_herdr::Herdr))),
    ("tmux", |_| Ok(Box::new(ctxswitch_tmux::Tmux))),
    (MOCK, |backends| Ok(Box::new(backends.mock()?))),
];

impl Backends<'_> {
    /// Every backend that can be named.
    pub(crate) fn names(&self) -> Vec<BackendName> {
        let built_in = [NATIVE].into_iter().chain(MULTIPLEXERS.map(|(name, _)| name)).map(BackendName::builtin);
        built_in
            .filter(|name| !self.config.libraries.contains_key(name))
            .chain(self.config.libraries.keys().cloned())
            .collect()
    }

    /// The backends that the config allows, in order.
    pub fn candidates(&self) -> Vec<BackendName> {
        match &self.config.backend {
            Some(name) => vec![name.clone()],
            None => self.names().into_iter().filter(|name| name.as_str() != MOCK).collect(),
        }
    }

    fn mock(&self) -> Result<ctxswitch_mock::Mock, BackendError> {
        let unset = || BackendError::Unavailable("`backends.mock.script` is not set".into());
        ctxswitch_mock::Mock::open(
            self.config.mock_script.as_deref().ok_or_else(unset)?,
            self.binary,
            self.store.root(),
        )
    }

    pub fn multiplexer(&self, name: &BackendName) -> Result<Box<dyn Terminal>, BackendError> {
        if let Some(path) = self.config.libraries.get(name) {
            let library = Library { path: path.clone(), binary: self.binary.into() };
            return library.check().map(|()| Box::new(library) as _).map_err(BackendError::Unavailable);
        } else if name.as_str() == NATIVE {
            return Err(BackendError::Unsupported("the native backend has no panes".into()));
        }
        let unknown = || {
            let names: Vec<_> = self.names().iter().map(BackendName::to_string).collect();
            BackendError::Unavailable(format!("there is no backend `{name}`; choose auto, {}", names.join(", ")))
        };
        MULTIPLEXERS.iter().find(|(known, _)| *known == name.as_str()).ok_or_else(unknown)?.1(self)
    }

    /// Refuses a configured backend that does not exist.
    pub fn check_choice(&self) -> Result<()> {
        let unknown = self.config.backend.as_ref().filter(|name| !self.names().contains(name));
        let error = unknown.and_then(|name| self.multiplexer(name).err());
        error.map_or(Ok(()), |error| Err(Error::refused(error.to_string(), "Nothing was written.")))
    }

    /// The panes that this process's environment names.
    pub fn nominate(&self) -> Vec<Nomination> {
        let nominate = |backend| Some(Nomination { pane: self.multiplexer(&backend).ok()?.nominate()?, backend });
        self.candidates().into_iter().filter_map(nominate).collect()
    }

    /// The pane of `name` that the environment names, if it really hosts one of these processes.
    pub(crate) fn hosting(
        &self,
        name: &BackendName,
        hosts: impl IntoIterator<Item = Pid>,
    ) -> Result<Hosting, BackendError> {
        let terminal = self.multiplexer(name)?;
        let not_hosted = |why: &str| BackendError::NotHosted(why.into());
        let pane = terminal.nominate().ok_or_else(|| not_hosted("this terminal is not one of its panes"))?;
        let mut failure = not_hosted("this process has no terminal");
        for host in hosts {
            match terminal.view(&pane, host, CALL_BUDGET) {
                Ok(view) => return Ok(Hosting { terminal, pane: view.pane }),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }
}
