//! Starting a worker, sending it back to work, and ending it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use ctxswitch_backends::PrivateServer;
use ctxswitch_claude::options::{self, Flag, Options};
use ctxswitch_claude::process::{self, Role};
use ctxswitch_claude::settings::Layers;
use ctxswitch_claude::{account, service, settings};
use ctxswitch_rules::drive::{self, Action, Command};
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::shift::{Attempt, Desk, Host, Outcome, Planned, Retiring, Shift, TaskKey, Terms};
use ctxswitch_rules::watcher::{Errand, Input};
use ctxswitch_rules::{text, texts};
use ctxswitch_store::{Logs, Seats};
use ctxswitch_sys::{clock, env, file, os};

use super::briefing::{list_name, said_before};
use super::checking::{Runner, end_processes_of};
use super::git::reference;
use super::landing::tip_of;
use super::watching::{chain_in, seats_in};
use super::worktree::Worktree;
use crate::context::Context;
use crate::launch::worker_tab::{WorkerTab, socket_of};
use crate::launch::{Destination, Inheritance, NewTab};
use crate::revival;

const END_WAIT: Duration = Duration::from_secs(10);

/// A service that is running gives its sessions its own account and its own confinement.
pub fn check_service(terms: &Terms) -> Result<()> {
    let Some(pid) = service::process(&process::config_dir()).filter(|_| terms.host == Host::Service) else {
        return Ok(());
    };
    let (theirs, ours) = (os::started_with(pid).unwrap_or_default().environment, env::all());
    let mut names =
        theirs.keys().chain(ours.keys()).filter_map(|name| name.to_str()).filter(|name| account::chooses_account(name));
    let differs = |name: &&str| {
        *name != process::CONFIG_DIR && theirs.get(std::ffi::OsStr::new(name)) != ours.get(std::ffi::OsStr::new(name))
    };
    let unconfined = || {
        terms
            .restart
            .confinement
            .missing_in(&os::confinement(pid).unwrap_or_default())
            .map(|what| format!("lacks {what}"))
    };
    match names.find(differs).map(|name| format!("has another {name}")).or_else(unconfined) {
        Some(what) => Err(Error::refused(
            format!("Claude Code's background service would run the workers, and it {what}"),
            "Install tmux, or end that service with `claude daemon stop --any`.",
        )),
        None => Ok(()),
    }
}

pub struct Hosting<'a> {
    pub context: &'a Context,
    pub shift: &'a Shift,
    /// The user's options for Claude Code, whole.
    pub options: &'a [String],
}

impl Hosting<'_> {
    pub fn worktree(&self, desk: &Desk) -> Result<Worktree> {
        Worktree::of_worker(&self.context.store, &self.shift.id, &self.shift.terms, desk)
    }

    fn claude(&self) -> Result<PathBuf> {
        let own = self.shift.terms.restart.program.clone().filter(|program| os::is_executable(program));
        own.or_else(|| process::find("claude")).ok_or_else(|| Error::refused("`claude` is not on the PATH", ""))
    }

    fn settings_file(&self, desk: &Desk) -> PathBuf {
        self.context.store.shift_dir(&self.shift.id).join(format!("{desk}.settings.json"))
    }

    pub fn start(&self, runner: &Runner<'_>, task: &TaskKey, desk: &Desk, planned: &Planned) -> Result<Outcome> {
        let (store, terms, tree) = (&self.context.store, &self.shift.terms, self.worktree(desk)?);
        // A driver that was killed may have got this far.
        let begun = || Some(Outcome::Started(chain_in(store, &tree.git.0)?.id.clone(), tree.furnishing()?.base));
        let begun_before_its_end = || tree.git.0.exists().then(|| self.end(desk, &[])).and_then(|()| begun());
        if let Some(started) = begun().or_else(begun_before_its_end) {
            return Ok(started);
        }
        let base = tip_of(&tree.users, terms)?;
        runner.furnish(&tree, &base)?;

        let (tab, prompt) = (
            WorkerTab::new(store, &self.shift.id, desk, task),
            texts::worker::prompt(&list_name(terms), planned, &said_before(store, self.shift, task)),
        );
        let mut inheritance = Inheritance::of_command(&self.context.config);
        (inheritance.is_whole, inheritance.confinement) = (true, terms.restart.confinement.clone());
        inheritance.arguments = [self.worker_options(&tab, desk, &tree.folder)?, vec!["--".into(), prompt]].concat();
        let new_tab = match terms.host {
            Host::Service => self.ask_service(&inheritance, &tab, &tree.folder).map(|()| None)?,
            Host::Tmux => {
                Some(NewTab::open(self.context, inheritance, &self.claude()?, &tree.folder, Destination::Worker(&tab))?)
            }
        };
        let has_exited = || new_tab.as_ref().is_some_and(|tab| !tab.process.is_some_and(os::is_alive));
        let has_prompt = || seats_in(store, &tree.git.0).into_iter().find(|seat| seat.session.tally.began_at.is_some());
        let patience = self.context.config.new_session.timeout.duration();
        let came_up = clock::poll(patience, || has_prompt().map(Some).or(has_exited().then_some(None))).flatten();
        if let Some(started) = came_up.map(|seat| Outcome::Started(seat.session.chain, base)).or_else(begun) {
            return Ok(started);
        }
        let what =
            if has_exited() { "Claude Code exited at once" } else { "Claude Code did not take its prompt in time" };
        let said = new_tab.and_then(|new| new.take_refusal(self.context).or_else(|| tab.screen())).unwrap_or_default();
        let lines =
            said.lines().filter(|line| line.contains(char::is_alphanumeric) && !line.starts_with("Pane is dead"));
        let said = text::one_line(&Vec::from_iter(lines).join(" "));
        self.end(desk, &[]);
        Ok(Outcome::Failed(if said.is_empty() { what.into() } else { format!("{what}: {}", text::clip(&said, 600)) }))
    }

    fn worker_options(&self, tab: &WorkerTab, desk: &Desk, folder: &Path) -> Result<Vec<String>> {
        let (mut given, file) = (Options::parse(self.options.into()), self.settings_file(desk));
        // Without them a worker could do more than the user meant.
        let read = |value| {
            settings::given_on_command_line(value, folder)
                .ok_or_else(|| Error::refused(format!("{value} cannot be read"), ""))
        };
        let users = given.value("--settings").map(read).transpose()?;
        let usual = Layers::load(folder, &process::config_dir(), given.clone()).default_mode();
        let all =
            settings::unattended(users.as_deref(), usual, &tab.variables()).map_err(|why| Error::refused(why, ""))?;
        // They can hold keys, so they are put on no command line.
        file::write_atomic(&file, all.as_bytes())?;
        given.flags.retain(|flag| flag.name != "--settings");
        given.flags.push(Flag::with_value("--settings", file.to_string_lossy()));
        Ok(options::words(&given.flags))
    }

    fn ask_service(&self, inheritance: &Inheritance, tab: &WorkerTab, folder: &Path) -> Result<()> {
        check_service(&self.shift.terms)?;
        let (refused, arguments) =
            (|why| Error::refused(why, ""), [&["--bg".into()], &tab.options()[..], &inheritance.arguments].concat());
        service::call(&mut inheritance.claude(&self.claude()?, &arguments, folder).map_err(refused)?).map_err(refused)
    }

    pub fn wake(&self, attempt: &Attempt, errand: Errand) -> Result<Outcome> {
        let store = &self.context.store;
        let chain = store.chain(attempt.chains.last().ok_or_else(|| Error::refused("it has had no worker", ""))?)?;
        let (context, last) = (Context::for_place(store, &chain.launched.place), chain.launched.seat);
        let is_up = |id| store.is_alive(id) && chain.launched.boot_id == store.boot_id();
        if is_up(last) {
            // One that is up again after a crash has been told to carry on already.
            (errand != Errand::Resume)
                .then(|| context.command(last, Command::Feed(Input::Delegated(errand))))
                .transpose()?;
            return Ok(Outcome::Done);
        } else if self.shift.terms.host == Host::Service && service::process(&chain.launched.place.claude_dir).is_some()
        {
            check_service(&self.shift.terms)?;
            let is_back = || store.chain(&chain.id).ok().filter(|now| now.launched.seat != last).map(drop);
            // The service starts a session again that has crashed.
            if chain.cut_short.is_some() && clock::poll(END_WAIT, is_back).is_some() {
                return self.wake(attempt, errand);
            }
        }
        if !revival::has_session_to_go_on_in(store, &chain) {
            return Ok(Outcome::Unsaved);
        }
        let is_withheld =
            |flag: &&Flag| chain.restart.iter().flat_map(|it| &it.withheld).any(|one| one.name.ends_with(&flag.name));
        let withheld = options::words(Options::parse(self.options.into()).flags.iter().filter(is_withheld));
        Ok(match revival::reopen(&context, &chain.id, errand, &withheld)? {
            Action::Started { .. } | Action::Prompted => Outcome::Done,
            Action::Left(why) | Action::Failed(why) | Action::Refused(why) => {
                Outcome::Failed(format!("its worker was not started again: {why}"))
            }
        })
    }

    /// Ends every process of a worker's. `then` has the commands for a background session, after it is stopped.
    fn end(&self, desk: &Desk, then: &[&str]) {
        let (store, worktree) = (&self.context.store, self.context.store.worktree(&self.shift.id, desk));
        let seats = seats_in(store, &worktree);
        for seat in &seats {
            let _ = Context::for_place(store, &seat.place).command(seat.id, Command::Release);
            let job = Role::of(&seat.place.claude_dir, seat.id.pid).job_id.zip(self.claude().ok());
            for (job, claude) in job.iter() {
                ["stop"].iter().chain(then).for_each(|verb| {
                    drop(service::call(std::process::Command::new(claude).args([verb, job.as_str()])))
                });
            }
            let _ = os::is_alive(seat.id).then(|| os::terminate(seat.id.pid));
        }
        clock::poll(END_WAIT, || seats.iter().all(|seat| !os::is_alive(seat.id)).then_some(()));
        end_processes_of(&worktree);
        clock::poll(END_WAIT, || seats.iter().all(|seat| !store.is_supervised(seat.id)).then_some(()));
        (self.shift.terms.host == Host::Tmux)
            .then(|| PrivateServer::at(&socket_of(store, &self.shift.id)).close(&desk.0));
    }

    pub fn suspend(&self, attempt: &Attempt) -> Result<Outcome> {
        let store = &self.context.store;
        self.end(&attempt.desk, &[]);
        if attempt.chains.is_empty() && chain_in(store, &store.worktree(&self.shift.id, &attempt.desk)).is_none() {
            return self.retire(&Retiring { attempt: attempt.clone(), landed: None });
        }
        Ok(Outcome::Done)
    }

    /// Nothing is removed that its branch does not have.
    pub fn retire(&self, Retiring { attempt, landed }: &Retiring) -> Result<Outcome> {
        self.end(&attempt.desk, &["rm"]);
        attempt.chains.iter().for_each(|chain| drop(drive::dismiss(&self.context.store, chain)));
        let _ = std::fs::remove_file(self.settings_file(&attempt.desk));
        let (tree, branch) = (self.worktree(&attempt.desk)?, attempt.desk.branch());
        let base = tree.furnishing().map(|it| it.base);
        if let [nested, ..] = &base.as_ref().map(|_| tree.other_repositories()).transpose()?.unwrap_or_default()[..] {
            let only_copy = tree.git.0.join(nested);
            return Err(Error::refused(
                format!("{} has work that no branch has", only_copy.display()),
                "Save it, or delete it.",
            ));
        }
        base.as_ref().map(|_| tree.put_away()).transpose()?;
        tree.remove()?;
        let is_empty =
            |head: &_| attempt.chains.is_empty() || [landed, &base].iter().any(|other| other.as_ref() == Some(head));
        if let Some(head) = tree.users.tip(&branch).filter(is_empty) {
            tree.users.run(&["update-ref", "-d", &reference(&branch), &head.0])?;
        }
        Ok(Outcome::Done)
    }
}
