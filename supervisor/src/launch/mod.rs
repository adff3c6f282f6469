//! Handing work to a fresh Claude Code process. If any step fails, the old session is untouched.

mod caller;
mod retire;
mod start;
mod state_file;

use std::path::PathBuf;

use ctxswitch_claude::process;
use ctxswitch_core::error::{Error, Result};
use ctxswitch_core::reset::{Event, FirstPrompt, Launch, OldSession, Request, Stage};
use ctxswitch_core::{Backend, Launcher, Pane};
use ctxswitch_sys::{env, os};
use retire::Retiring;

use crate::{Context, Job};

pub use caller::{LaunchCaller, request};
pub use start::{NewTab, arguments};

/// Decides everything about a launch, and changes nothing.
pub fn plan(context: &Context<'_>, project: PathBuf, prompt: FirstPrompt, old: OldSession) -> Result<Launch> {
    let missing =
        || Error::refused("`claude` is not on the PATH", "Install Claude Code, or add its folder to the PATH.");
    Ok(Launch {
        project,
        session: uuid::Uuid::new_v4().to_string().try_into().map_err(std::io::Error::other)?,
        claude: std::path::absolute(os::which("claude").ok_or_else(missing)?)?,
        config_dir: env::path("CLAUDE_CONFIG_DIR").map(|_| process::config_dir()),
        prompt,
        route: context.host.tab_route(),
        timeout: context.config.new_session.timeout,
        old,
    })
}

impl Job<'_> {
    /// Starts the new session, then ends the old one. `old_tab` is asked only if that is to be done.
    pub fn hand_over(
        mut self,
        backend: Box<dyn Backend>,
        mut request: Request,
        launch: &Launch,
        new_tab: NewTab,
        old_tab: impl FnOnce() -> Option<(Box<dyn Launcher>, Pane)>,
    ) -> Request {
        let started = self.start(&mut request, launch, new_tab);
        let (store, tab) = (self.store, request.replaces_session().then(old_tab).flatten());
        let mut old = Retiring::new(backend, request.seat, tab);
        let mut request = self.run(&mut old, request, Some(Event::Launched(started)));
        if launch.old == OldSession::EndAndClose
            && request.progress.stage() == Stage::Retired
            && let Err(why) = old.close_tab(&request.place.claude_dir)
        {
            request.progress.warning = Some(format!("the old tab stays open: {why}"));
            let _ = store.folder(&request.id).save(&request);
        }
        request
    }
}
