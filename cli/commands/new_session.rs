use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use ctxswitch_claude::event::{Event, Payload};
use ctxswitch_claude::process;
use ctxswitch_claude::settings::folder_trust;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::reset::{Deadline, FirstPrompt, Launch, OldSession, Receipt, Stage};
use ctxswitch_rules::{text, texts};
use ctxswitch_store::{Logs, Storage};
use ctxswitch_supervisor::Context;
use ctxswitch_supervisor::launch::{self, LaunchCaller};
use ctxswitch_sys::{clock, os};

use super::args;
use super::globals::Globals;
use super::status::receipt::Shown;
use crate::output::{self, Exit};

/// Hand the work to a fresh Claude Code in a new tab, and end this one once that is seen working
#[derive(Args)]
#[command(after_help = "Examples:
  ctxswitch new-session                          Carry on in a new tab
  ctxswitch new-session --project-dir ~/other --no-close --prompt 'Fix the build'
  ctxswitch new-session --stop                   End this session, and open none")]
pub struct NewSession {
    /// Where the new session works [default: $CLAUDE_PROJECT_DIR, else the current folder]
    #[arg(long, value_name = "DIR")]
    pub(super) project_dir: Option<PathBuf>,
    /// Work there instead, and leave the calling session running. --project-dir is then the project that is left
    #[arg(long, value_name = "DIR")]
    pub(super) target_project: Option<PathBuf>,
    /// Its first prompt. From an agent, this is a note in SESSION_STATE.md instead
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub(super) prompt: Option<String>,
    /// Say what would happen, and change nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    /// Seconds to wait for the new session to work [default: 45]
    #[arg(long, value_name = "S", value_parser = args::deadline)]
    pub(super) timeout: Option<Deadline>,
    /// Leave the calling session running
    #[arg(long, conflicts_with = "close_tab")]
    pub(super) no_close: bool,
    /// Close the calling session's pane too
    #[arg(long, visible_alias = "close-old-tab")]
    pub(super) close_tab: bool,
    /// Save SESSION_STATE.md, end the calling session when its turn is over, close its pane, and open nothing
    #[arg(long, conflicts_with = "no_close")]
    pub(super) stop: bool,
    /// Mark the folder as trusted in Claude Code first
    #[arg(long)]
    pub(super) trust: bool,
}

/// Only hooks get both variables. Anyone else's standard input may never end, so it is not waited for.
fn hook_input() -> Option<String> {
    process::project_dir().and(process::named_pid())?;
    let (sender, receiver) = std::sync::mpsc::channel();
    let read = move || sender.send(os::read_input().map(|bytes| String::from_utf8_lossy(&bytes).into_owned()));
    std::thread::Builder::new().spawn(read).ok()?;
    receiver.recv_timeout(Duration::from_secs(2)).ok()?.ok()
}

impl NewSession {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let input = hook_input();
        let stop = input
            .as_deref()
            .and_then(|json| Payload::parse(json).ok())
            .filter(|payload| payload.hook_event_name == Event::Stop);
        let here = args::project(None)?;
        let current = folder(self.project_dir.clone(), "--project-dir")?;
        let target = self.target_project.clone().map(|dir| folder(Some(dir), "--target-project")).transpose()?;
        let project = target.clone().filter(|_| !self.stop).unwrap_or_else(|| current.clone());
        let mut origin = LaunchCaller::find(&globals.store, stop.as_ref(), &here);
        let context = match origin.seat() {
            Some(seat) => Context::for_place(&globals.store, &seat.place),
            None => Context { store: globals.store.clone(), ..globals.context_for(&project) },
        };
        let context = context.checked()?;
        if stop.is_some() && origin.seat().is_none() {
            return Ok(Exit::Success);
        } else if self.stop {
            return self.end_caller(globals, &context, origin, project);
        } else if !origin.should_act(&context.store, &context.config.limit)? {
            return Ok(Exit::Success);
        }
        let old = match origin.seat() {
            Some(_) if self.close_tab => OldSession::EndAndClose,
            Some(_) if !self.no_close && target.is_none() => OldSession::End,
            _ => OldSession::Keep,
        };
        let (note, given) = if origin.is_agent() { (self.prompt, None) } else { (None, self.prompt) };
        let mut plan =
            launch::plan(&context, project, given.map_or(FirstPrompt::SessionState, FirstPrompt::Given), old)?;
        // Only a session has a state to leave behind.
        plan.left_project = Some(current).filter(|current| *current != plan.project && origin.seat().is_some());
        plan.is_foreign = target.is_some();
        plan.timeout = self.timeout.unwrap_or(plan.timeout);
        context
            .backends()
            .launcher(&plan.route.launcher)
            .map_err(|error| Error::refused(error.to_string(), "See `new_session.launcher`."))?;
        if self.dry_run {
            return globals.done(&plan, describe);
        }
        if self.trust || context.config.new_session.trust {
            folder_trust::mark_trusted(&context.store, &plan.project)?;
        }
        let patience = plan.timeout.duration() + Duration::from_secs(30);
        let id = launch::request(&context, origin, plan, note)?.id;
        if stop.is_some() {
            return Ok(Exit::Success);
        }
        let store = &context.store;
        let decided = |now: &Receipt| {
            now.end.is_some() || (old != OldSession::Keep && now.request.progress.stage() >= Stage::Working)
        };
        let receipt =
            clock::poll(patience, || store.receipt(&id).ok().filter(decided)).map_or_else(|| store.receipt(&id), Ok)?;
        let shown = Shown::new(store, &*store.chain_with(&id)?, &receipt);
        globals.output.print(&shown, |shown| match &shown.new_session_id {
            None => shown.describe(),
            Some(session) => {
                let attach = shown
                    .attach
                    .as_ref()
                    .map(|command| format!("To see it: {}\n", text::sanitize_line(command)))
                    .unwrap_or_default();
                let next = if shown.outcome.is_none() {
                    texts::END_TURN_AFTER_LAUNCH
                } else {
                    shown.warning.as_deref().unwrap_or_default()
                };
                let dropped = text::sanitize_line(&shown.dropped_options.join(", "));
                let dropped = if dropped.is_empty() { dropped } else { format!("It was not given: {dropped}.\n") };
                format!("Session {session} is working (request {id}).\n{dropped}{attach}{next}")
            }
        });
        Ok(if shown.new_session_id.is_some() { Exit::Success } else { Exit::Unsuccessful })
    }

    /// `--stop`. It returns at once, because the session ends only after the turn that this call is part of.
    fn end_caller(self, globals: &Globals, context: &Context, origin: LaunchCaller, project: PathBuf) -> Result<Exit> {
        let (plan, has_session) = (launch::plan_stop(context, project)?, origin.seat().is_some());
        if self.dry_run {
            let state = output::path(&plan.project.join("SESSION_STATE.md"));
            return globals.done(&plan, |_| match has_session {
                true => format!("Would save {state}, end this session, close its pane and open nothing."),
                false => "Would end nothing: this was not run from an interactive Claude Code session.".into(),
            });
        } else if !has_session {
            let why = "--stop ends the session that calls it, and this was not run from an interactive one";
            return Err(Error::refused(why, "Run it from that session, or type /exit there."));
        }
        let is_agent = origin.is_agent();
        let id = launch::request(context, origin, plan, self.prompt)?.id;
        if !is_agent {
            return Ok(Exit::Success);
        }
        let shown = Shown::find(&context.store, &id)?;
        globals.output.print(&shown, |shown| match shown.outcome {
            Some(_) => shown.describe(),
            None => format!("No new session is opened (request {id}).\n{}", texts::END_TURN_AFTER_LAUNCH),
        });
        Ok(shown.exit())
    }
}

fn folder(named: Option<PathBuf>, flag: &str) -> Result<PathBuf> {
    let dir = args::project(named)?;
    match dir.is_dir() {
        true => Ok(dir),
        false => Err(Error::refused(format!("{} is not a folder", dir.display()), format!("Give {flag} a folder."))),
    }
}

fn describe(plan: &Launch) -> String {
    let prompt = match &plan.prompt {
        FirstPrompt::Given(text) => text::sanitize_line(text),
        _ => format!("read {}, then TODO.md", output::path(&plan.state_copy())),
    };
    let old = match plan.old {
        OldSession::Keep => "no session is ended",
        OldSession::End => "this session ends, and its tab stays",
        OldSession::EndAndClose => "this session ends, and its pane closes",
    };
    let (project, claude) = (output::path(&plan.project), output::path(&plan.claude));
    format!(
        "Would open a tab \"{}\" ({}) with {}\n  folder   {project}\n  command  {claude} --session-id {}\n  prompt   {prompt}\n  then     {old}",
        plan.title(),
        plan.colour(),
        plan.route.launcher,
        plan.session
    )
}
