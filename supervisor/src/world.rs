//! The machine, as the driver sees it. Nothing is decided here.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ctxswitch_backends::Backends;
use ctxswitch_claude::event::Event;
use ctxswitch_claude::process::{self, Role};
use ctxswitch_claude::settings::{self, Access};
use ctxswitch_claude::transcript::{self, content, spending};
use ctxswitch_config::Strategy;
use ctxswitch_native::Native;
use ctxswitch_rules::answer::{Answer, OpenDialog};
use ctxswitch_rules::chain::{Chain, Labels};
use ctxswitch_rules::checkpoint::{Checkpoint, Faults};
use ctxswitch_rules::clock::{Clock, Steady};
use ctxswitch_rules::drive::{
    self, Call, CheckpointAt, Command, Job, Need, Opening, Original, Registered, Reply, Settings, Wait, Waker, World,
};
use ctxswitch_rules::error::Result;
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::notice::Notice;
use ctxswitch_rules::place::{Nomination, Place, SeatId};
use ctxswitch_rules::reset::{CALL_BUDGET, FirstPrompt, Launch, OldSession, Request, Route, Stage};
use ctxswitch_rules::seat::{Ending, Fact, Seat, Session, Spending, Survey};
use ctxswitch_rules::watcher::{Attention, ResetState, Review, UsageLimit};
use ctxswitch_rules::{Backend, Line, Pid, Probe, QueuedClear, RequestId, SessionId, Time, Turn, Uptime};
use ctxswitch_store::{self as store, Hold, Seats, Store};
use ctxswitch_sys::clock::SystemClock;
use ctxswitch_sys::{alert, boot, file, os};
use ctxswitch_tasks::Board;

use crate::background::wake;
use crate::context::{self, Context};
use crate::handoff::job::RequestJob;
use crate::launch;
use crate::notices::NOTICE_VARIABLE;
use crate::project::{fingerprint, git, tasks};
use crate::session::{access, dialog, fork};

/// How long a dead session's commands get to end by themselves.
const END_WAIT: Duration = Duration::from_secs(2);

fn role(seat: &Seat) -> Role {
    Role::of(&seat.place.claude_dir, seat.id.pid)
}

impl Context {
    pub fn command(&self, seat: SeatId, command: Command) -> Result<Reply> {
        drive::drive(self, seat, Call::Command(command))
    }
}

impl Clock for Context {
    fn now(&self) -> Time {
        SystemClock.now()
    }

    fn steady(&self) -> Steady {
        SystemClock.steady()
    }

    fn sleep(&self, duration: Duration) {
        SystemClock.sleep(duration)
    }
}

impl World for Context {
    type Store = Store;

    fn store(&self) -> &Store {
        &self.store
    }

    fn settings(&self) -> Settings {
        let config = &self.config;
        Settings {
            limit: config.limit,
            hard_limit: config.hard_limit,
            budget: config.budget,
            reset: config.reset,
            retry: config.retry,
            in_place: config.strategy == Strategy::InPlace,
            keep_going: config.keep_going.enabled,
            fresh_tasks: config.keep_going.fresh,
            keep_prompts: config.keep_prompts,
            revive: config.revive,
            deny_after: config.deny_after,
            is_sound: config.faults.is_empty(),
        }
    }

    fn check_config(&self) -> Result<()> {
        self.config.check()
    }

    fn config_notices(&self) -> Vec<(String, bool)> {
        self.config
            .notices()
            .into_iter()
            .map(|notice| (notice.clone(), self.config.alarms().contains(&notice)))
            .collect()
    }

    fn uptime(&self) -> Uptime {
        boot::uptime()
    }

    fn registered(&self, seat: &Seat) -> Option<Registered> {
        process::registered(&seat.place.claude_dir, seat.id.pid)
            .map(|it| Registered { session: it.session_id, activity: it.status })
    }

    fn is_abandoned(&self, seat: &Seat) -> bool {
        role(seat).is_abandoned()
    }

    fn is_spare(&self, seat: &Seat) -> bool {
        !role(seat).is_session()
    }

    fn is_background(&self, seat: &Seat) -> bool {
        role(seat).is_background()
    }

    fn original_of(&self, fork: &SessionId, seat: SeatId, place: &Place) -> Option<Original> {
        fork::original_of(&self.store, fork, seat, place)
    }

    fn labels(&self, seat: &Seat) -> Labels {
        Labels {
            given_name: role(seat).given_name(&seat.place.claude_dir).map(String::from),
            branch: git::branch_of(seat),
            terminal: alert::terminal_of(seat.id.pid),
        }
    }

    fn ending_of(&self, seat: &Seat) -> Option<Ending> {
        let has_moved = seat.session.transcript.as_deref().and_then(transcript::continued_in).is_some();
        // Settings can lack the SessionEnd hook. Only a process that crashes leaves its entry in the registry.
        let is_deaf = settings::effective_installation(&seat.place.project, &seat.place.claude_dir)
            .is_some_and(|found| found.registrations.iter().all(|hook| hook.event != Event::SessionEnd));
        let has_tidied_up = is_deaf && seat.ending.is_none() && role(seat).session_id.is_none();
        has_moved.then_some(Ending::Quit).or(has_tidied_up.then_some(Ending::Signal))
    }

    fn last_input_at(&self, terminal: &Path) -> Option<Time> {
        Some(terminal.metadata().ok()?.accessed().ok()?.into())
    }

    fn open_in(&self, chain: &Chain) -> Option<Pid> {
        let claude_dir = &chain.launched.place.claude_dir;
        process::registered_pids(claude_dir).into_iter().find(|pid| {
            let role = Role::of(claude_dir, *pid);
            let is_its_own = role.session_id.as_ref().is_some_and(|id| chain.sessions.contains_key(id));
            // One that has handed its work on does none.
            let is_retired =
                |seat| self.store.seat(seat).is_ok_and(|it| matches!(it.watcher.reset_state(), ResetState::Retired(_)));
            is_its_own
                && !role.is_abandoned()
                && os::seat_of(*pid).is_some_and(|seat| role.describes(seat) && !is_retired(seat))
        })
    }

    fn restorer_of(&self, chain: &Chain) -> Option<String> {
        Backends::restorer_among(&chain.launched.panes).map(ToString::to_string)
    }

    fn check_access(&self, seat: &Seat, need: Need) -> Result<(), Attention> {
        access::check(&self.store, seat, if need == Need::WholeReset { &Access::BOTH } else { &[Access::ReadHandoff] })
    }

    fn survey(&self, seat: &Seat) -> Survey {
        let said = Native::new(&self.store, seat.id).usage(self.config.budget.limits_cost()).unwrap_or_default();
        let (settings, window) = (access::settings_of(seat), seat.window.or(said.window));
        let (compacts_at, keeps_no_transcript) =
            (Some(settings.compacts_at(window, said.compacts_at)), settings.keeps_no_transcript());
        Survey {
            tokens: said.tokens,
            window,
            compacts_at,
            cost_usd: said.cost_usd,
            quota: said.quota(),
            keeps_no_transcript,
        }
    }

    fn open_dialog(&self, seat: &Seat) -> Option<OpenDialog> {
        dialog::open(&self.store, seat)
    }

    fn is_under_agent(&self) -> bool {
        crate::sessions::is_under_agent(&self.store, os::own_pid())
    }

    fn answer(&self, seat: &Seat, dialog: &OpenDialog, answer: &Answer) -> bool {
        dialog::answer(&self.store, seat, dialog, answer)
    }

    fn end_commands_of(&self, dead: SeatId) -> usize {
        let shells = process::commands_of(dead);
        (!shells.is_empty()).then(|| os::end_trees(&shells, END_WAIT));
        shells.len()
    }

    fn spending(&self, session: &Session) -> Spending {
        transcript::metered(session)
    }

    fn has_met_goal(&self, session: &Session) -> bool {
        session.transcript.as_deref().is_some_and(transcript::has_met_goal)
    }

    fn measure(&self, session: &mut Session) {
        transcript::measure(session);
    }

    fn skip_transcript(&self, session: &mut Session) {
        transcript::skip_to_end(session);
    }

    fn baseline(&self, session: &Session) -> Option<Tokens> {
        transcript::baseline(session)
    }

    fn transcript_length(&self, session: &Session) -> Option<u64> {
        session.transcript.as_deref().map(transcript::length)
    }

    fn unanswered(&self, place: &Place, session: &SessionId) -> Option<Option<PathBuf>> {
        Some(transcript::find(&place.claude_dir, session))
            .filter(|found| !found.as_deref().is_some_and(transcript::has_reply))
    }

    fn is_copy(&self, id: &SessionId, of: &Session) -> bool {
        of.transcript
            .as_ref()
            .is_some_and(|path| transcript::begin_alike(&path.with_file_name(format!("{id}.jsonl")), path))
    }

    fn is_clear_queued(&self, request: &Request) -> bool {
        request.progress.stage() >= Stage::ClearIntent
            && transcript::queued_clear(request).is_some_and(QueuedClear::stands)
    }

    fn opening(&self, session: &Session) -> Option<Opening> {
        content::opening(session.transcript.as_deref()?)
    }

    fn has_tool_result_since(&self, session: &Session, at: Time) -> bool {
        session.transcript.as_deref().is_some_and(|path| transcript::has_tool_result_since(path, at))
    }

    fn has_prompt(&self, session: &Session, line: &Line) -> bool {
        session.transcript.as_deref().is_some_and(|path| transcript::has_prompt(path, line.as_str()))
    }

    fn preloaded(&self, session: &Session) -> Option<drive::Reading> {
        crate::hook::reading::by_note(&self.store, session)
    }

    fn end_of_turn(&self, session: &Session) -> Option<Fact> {
        transcript::end_of_turn(session.transcript.as_deref()?, session.turn == Turn::Running)
    }

    fn usage_limit(&self, session: &Session) -> Option<UsageLimit> {
        transcript::usage_limit(session.transcript.as_deref()?, Time::now())
    }

    fn last_words(&self, session: &Session) -> Option<String> {
        transcript::last_words(session.transcript.as_deref()?)
    }

    fn final_cost(&self, seat: &Seat, ended: &SessionId) -> Option<f64> {
        Some(spending::totals(&seat.session.transcript.as_ref()?.with_file_name(format!("{ended}.jsonl")))?.usd)
    }

    fn head_commit(&self, seat: &Seat) -> Option<String> {
        git::head(seat.session.cwd.as_ref().unwrap_or(&seat.place.project))
    }

    fn fingerprint(&self, place: &Place, cwd: Option<&Path>, checkpoint: &Checkpoint) -> Sha256 {
        fingerprint::of(&self.store, &place.project, cwd, checkpoint)
    }

    fn has_done_more(&self, seat: &Seat, checkpoint: &Checkpoint, earlier: &[&Request]) -> bool {
        fingerprint::has_done_more(&self.store, seat, checkpoint, earlier)
    }

    fn has_open_tasks(&self, seat: &Seat) -> bool {
        tasks::has_open(self, seat)
    }

    fn has_claimed_tasks(&self, seat: &Seat) -> bool {
        tasks::has_claimed(self, seat)
    }

    fn held_tasks(&self, seat: &Seat) -> Result<Vec<String>> {
        tasks::held(self, seat)
    }

    fn set_tasks_aside(&self, seat: &Seat, tasks: &[String]) -> Result<()> {
        Board::find(&self.store, &seat.place.project).set_aside_for_answer(seat.id, tasks)
    }

    fn take_tasks_up(&self, seat: &Seat, tasks: &[String]) {
        let board = Board::find(&self.store, &seat.place.project);
        tasks.iter().for_each(|id| drop(board.claim(seat.id, Some(id))));
    }

    fn has_ticked_tasks(&self, seat: &Seat) -> Result<bool> {
        Ok(!tasks::ticked(self, seat)?.is_empty())
    }

    fn review_tasks(&self, seat: &Seat) -> Result<Review> {
        tasks::review(self, seat)
    }

    fn finished_tasks(&self, seat: &Seat) -> Result<Option<usize>> {
        tasks::finished_so_far(self, seat)
    }

    fn task_warnings(&self, seat: &Seat) -> Vec<String> {
        tasks::warnings(self, seat)
    }

    fn next_task_message(&self, seat: &Seat) -> String {
        tasks::message(self, seat)
    }

    fn pass_tasks(&self, project: &Path, from: SeatId, to: SeatId) -> Result<Option<String>> {
        let lost = Board::find(&self.store, project).hand_over(from, to)?;
        Ok((!lost.is_empty()).then(|| tasks::names(&lost)))
    }

    fn nominate(&self) -> Vec<Nomination> {
        self.backends().nominate()
    }

    fn reach(&self, seat: &Seat) -> Result<(Route, Probe, Box<dyn Backend + '_>)> {
        self.backends().reach(seat)
    }

    fn reach_by_keys(&self, seat: &Seat) -> Result<(Route, Probe, Box<dyn Backend + '_>)> {
        self.backends().reach_by_keys(seat)
    }

    fn plan_launch(&self, seat: &Seat) -> Result<Launch> {
        launch::plan(self, file::canonicalize(&seat.place.project)?, FirstPrompt::Bootstrap, OldSession::End)
    }

    fn read_checkpoint(&self, at: CheckpointAt<'_>) -> Result<Checkpoint, Faults> {
        store::load_checkpoint(&match at {
            CheckpointAt::Inbox(session) => self.store.inbox(session),
            CheckpointAt::Request(id) => self.store.folder(id).checkpoint(),
        })
    }

    fn offer(&self, id: &RequestId, checkpoint: &Checkpoint, by: Waker) -> io::Result<Hold> {
        self.store.offer(id, &checkpoint.json, &wake::origin_of(by))
    }

    fn await_supervisor(&self, request: &Request, by: Waker) -> Result<(), String> {
        wake::await_supervisor(&self.store, request, by)
    }

    fn job(&self, request: &Request) -> Box<dyn Job + '_> {
        Box::new(RequestJob::new(self, request))
    }

    fn wake(&self, seat: SeatId, by: Waker) -> io::Result<()> {
        wake::wake(&self.store, seat, by)
    }

    fn is_installed(&self, place: &Place) -> bool {
        settings::effective_installation(&place.project, &place.claude_dir).is_some()
    }

    fn show_wait(&self, seat: &Seat, wait: Option<Wait>) {
        let Ok((_, probe, mut backend)) = self.reach(seat) else { return };
        let line =
            wait.map(|wait| Line::lossy(&format!("ctxswitch: {}", crate::summary::about_wait(wait, probe.in_process))));
        backend.show_hold(line.as_ref(), CALL_BUDGET);
    }

    /// Only if no process can be started is it done here.
    fn announce(&self, notice: &Notice) {
        let json = serde_json::to_string(notice).unwrap_or_default();
        if os::detach(context::background(&self.store, "announce", "--json").env(NOTICE_VARIABLE, json)).is_err() {
            self.deliver(notice);
        }
    }
}
