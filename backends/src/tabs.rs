//! Picks where a new tab opens.

use ctxswitch_core::reset::{CALL_BUDGET, TabRoute};
use ctxswitch_core::{BackendError, BackendName, Launcher, Pid};
use ctxswitch_desktop::Desktop;

use crate::{Backends, NATIVE};

const TEMPLATE: &str = "command";
/// A tmux session that nobody is attached to.
const BACKGROUND: &str = "background";

impl Backends<'_> {
    /// The configured launcher; else the multiplexer that hosts `caller`; else the configured backend; else the
    /// desktop's terminal; else the background.
    pub fn tab_route(&self, caller: Pid) -> TabRoute {
        let hosting = |name: &BackendName| {
            let terminal = self.multiplexer(name).ok()?;
            let pane = terminal.nominate()?;
            ctxswitch_core::os::lineage(caller)
                .take(8)
                .find_map(|pid| terminal.view(&pane, pid, CALL_BUDGET).ok())
                .map(|view| view.pane)
        };
        let settings = &self.config.new_session;
        let template = settings.template.as_ref().map(|_| BackendName::builtin(TEMPLATE));
        let multiplexer = self.config.backend.clone().filter(|name| name.as_str() != NATIVE);
        if let Some(launcher) = settings.launcher.clone().or(template).or(multiplexer) {
            return TabRoute {
                beside: self.multiplexer(&launcher).ok().and_then(|terminal| terminal.nominate()),
                launcher,
            };
        }
        let mut names = self.names().into_iter().filter(|name| name.as_str() != "mock");
        names.find_map(|launcher| Some(TabRoute { beside: Some(hosting(&launcher)?), launcher })).unwrap_or_else(|| {
            TabRoute { launcher: BackendName::builtin(Desktop::detect().unwrap_or(BACKGROUND)), beside: None }
        })
    }

    pub fn launcher(&self, name: &BackendName) -> Result<Box<dyn Launcher>, BackendError> {
        Ok(match (name.as_str(), Desktop::named(name.as_str())) {
            (_, Some(desktop)) => Box::new(desktop),
            (BACKGROUND, _) => Box::new(ctxswitch_tmux::Detached),
            (TEMPLATE, _) => {
                let unset = || BackendError::Unavailable("`new_session.template` is not set".into());
                let template = self.config.new_session.template.as_ref().ok_or_else(unset)?;
                Box::new(Desktop::Template { words: template.0.clone(), shell: template.is_shell_line() })
            }
            _ => self.multiplexer(name)?,
        })
    }
}
