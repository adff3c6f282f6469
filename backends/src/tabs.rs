//! Picks where a new tab opens.

use ctxswitch_desktop::Desktop;
use ctxswitch_rules::place::Nomination;
use ctxswitch_rules::reset::TabRoute;
use ctxswitch_rules::{BackendError, BackendName, Launcher, Pane, Pid};
use ctxswitch_sys::os;

use crate::registry::{Backends, HERDR, MOCK, NATIVE};

const TEMPLATE: &str = "command";
/// A tmux session that nobody is attached to.
const BACKGROUND: &str = "background";

/// Whether a terminal or its shell sets this variable for each pane, so that a new tab must keep its own.
pub fn is_pane_variable(name: &str) -> bool {
    let exact = "TMUX TMUX_PANE TERM TERMINFO COLORTERM COLUMNS LINES STY WINDOW WINDOWID VTE_VERSION SSH_TTY GPG_TTY \
        PWD OLDPWD SHLVL _ WT_SESSION WT_PROFILE_ID INVOCATION_ID";
    let starts = "HERDR_ ZELLIJ TERM_PROGRAM TERM_SESSION_ID LC_TERMINAL ITERM_ WEZTERM_ KITTY_ GHOSTTY_ ALACRITTY_ \
        KONSOLE_ GNOME_TERMINAL_ VSCODE_";
    exact.split(' ').any(|known| known == name) || starts.split(' ').any(|start| name.starts_with(start))
}

impl Backends<'_> {
    /// The configured launcher; else the multiplexer that hosts `caller`; else the configured backend; else the
    /// desktop's terminal; else the background.
    pub fn tab_route(&self, caller: Pid) -> TabRoute {
        let hosting = |name: &BackendName| Some(self.hosting(name, os::lineage(caller).take(8)).ok()?.pane);
        let settings = &self.config.new_session;
        let template = settings.template.as_ref().map(|_| BackendName::builtin(TEMPLATE));
        let multiplexer = self.config.backend.clone().filter(|name| name.as_str() != NATIVE);
        if let Some(launcher) = settings.launcher.clone().or(template).or(multiplexer) {
            let named = || self.multiplexer(&launcher).ok()?.nominate();
            return TabRoute { beside: hosting(&launcher).or_else(named), launcher };
        }
        let mut names = self.names().into_iter().filter(|name| name.as_str() != MOCK);
        names.find_map(|launcher| Some(TabRoute { beside: Some(hosting(&launcher)?), launcher })).unwrap_or_else(|| {
            TabRoute { launcher: BackendName::builtin(Desktop::detect().unwrap_or(BACKGROUND)), beside: None }
        })
    }

    /// The multiplexer that a process which has ended was in, unless the config names a launcher.
    pub fn route_near(&self, panes: &[Nomination]) -> Option<TabRoute> {
        let is_chosen = self.config.new_session.launcher.is_some() || self.config.new_session.template.is_some();
        let named = panes.first().filter(|_| !is_chosen)?;
        Some(TabRoute { launcher: named.backend.clone(), beside: Some(named.pane.clone()) })
    }

    /// The multiplexer among these that starts its own agents again when it is restarted.
    pub fn restorer_among(panes: &[Nomination]) -> Option<&BackendName> {
        panes.iter().map(|named| &named.backend).find(|name| name.as_str() == HERDR)
    }

    /// The tab that `host` is in. The native backend has no pane, so a request's route cannot say.
    pub fn tab_of(&self, host: Pid) -> Option<(Box<dyn Launcher>, Pane)> {
        match self.names().iter().find_map(|name| self.hosting(name, [host]).ok()) {
            Some(hosting) => Some((hosting.terminal, hosting.pane)),
            None => {
                Some((Box::new(Desktop::WindowsTab), Pane { socket: String::new(), id: os::tab_of(host)?.to_string() }))
            }
        }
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
