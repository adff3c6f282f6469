//! The run itself: start the process, follow its rows, and end it once nothing more is due.

use std::io::{self, BufRead, BufReader};
use std::process::{ChildStdout, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use ctxswitch_claude::event::{Event, Payload};
use ctxswitch_claude::settings::Registration;
use ctxswitch_claude::stream::{self, Cutoff, Initialized, Question, RequestId, Row, RunResult, Totals};
use ctxswitch_claude::version::Version;
use ctxswitch_config::Program;
use ctxswitch_native::server;
use ctxswitch_rules::Pid;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::place::{Place, SeatId};
use ctxswitch_rules::reset::{CALL_BUDGET, Outcome};
use ctxswitch_store::{Seats, Storage, Store};
use ctxswitch_sys::clock;
use ctxswitch_sys::os::{self, Listener};
use serde_json::value::RawValue;

use super::backend;
use super::between_turns::{Background, LastTurn, Outlook};
use super::command::Command;
use super::hooks::Hooks;
use super::link::Link;
use super::output::progress;
use crate::context::Context;
use crate::hook::Caller;

const LOOK_EVERY: Duration = Duration::from_millis(100);
const INITIALIZE: &str = "initialize";

struct Run<'a> {
    store: &'a Store,
    place: Place,
    command: Command,
    child: SeatId,
    link: Arc<Link>,
    /// Both are there once Claude Code has taken our hooks.
    attached: Option<(Arc<Hooks>, Arc<Listener>)>,
    totals: Totals,
    has_shown_init: bool,
    /// Whether a budget or a cap has ended it, so that not even its agents are waited for.
    is_cut_off: bool,
    /// When the last turn ended.
    idle_since: Option<Instant>,
    background: Background,
    /// The latest request whose success the caller has been told of.
    reported: Option<ctxswitch_rules::RequestId>,
}

/// The user's wrapper goes before `program` if that is Claude Code itself, and so no wrapper already.
pub fn claude_command(
    store: &Store,
    place: &Place,
    program: &str,
    arguments: &[String],
) -> Result<std::process::Command> {
    let config = Context::for_place(store, place).config;
    let wrapper = config.wrapper.filter(|_| super::command::is_claude(program));
    let program = ctxswitch_claude::process::find(program).unwrap_or(program.into());
    Program::wrap(wrapper.as_ref(), &program, arguments, &place.project).map_err(|why| Error::refused(why, ""))
}

/// Returns the exit code.
pub fn run(store: &Store, place: Place, command: Command, hooks: &[Registration], rules: &[String]) -> Result<u8> {
    let (began, program) = (Instant::now(), command.program.first().cloned().unwrap_or_default());
    let mut process = claude_command(store, &place, &program, &command.arguments(rules))?;
    process.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut process = os::spawn_dependent(&mut process)
        .map_err(|error| Error::refused(format!("{program} could not start: {error}"), "Is it on the PATH?"))?;
    let (Some(stdin), Some(stdout), Some(child)) =
        (process.stdin.take(), process.stdout.take(), os::seat_of(Pid(process.id())))
    else {
        return Ok(os::exit_code(process.wait()?));
    };
    let link = Arc::new(Link::new(stdin, command.caps)?);
    let on_signal = link.clone();
    os::pass_signals_to(child, move || on_signal.close())?;
    link.send(Question::Initialize(hooks).row(&RequestId(INITIALIZE.into())));
    let mut run = Run {
        store,
        place,
        command,
        child,
        link,
        attached: None,
        totals: Totals::default(),
        has_shown_init: false,
        is_cut_off: false,
        idle_since: None,
        background: Background::default(),
        reported: None,
    };
    let followed = rows_of(stdout).and_then(|rows| run.follow(&rows));
    run.link.close();
    if followed.is_err() {
        let _ = os::terminate(child.pid);
    }
    let code = os::exit_code(process.wait()?);
    run.detach();
    followed?;
    let seat = run.attached.as_ref().and_then(|(hooks, _)| store.seat(hooks.caller.seat).ok());
    let code = run.finish(began.elapsed(), code)?;
    if let Some(seat) = seat.filter(|_| code == 0) {
        let _ = ctxswitch_rules::drive::note_run_succeeded(&Context::for_place(store, &seat.place), &seat);
    }
    Ok(code)
}

fn rows_of(stdout: ChildStdout) -> io::Result<Receiver<String>> {
    let (sender, rows) = mpsc::sync_channel(64);
    let mut lines = BufReader::new(stdout).split(b'\n').map_while(io::Result::ok);
    thread::Builder::new()
        .spawn(move || lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into())))?;
    Ok(rows)
}

impl Run<'_> {
    fn follow(&mut self, rows: &Receiver<String>) -> io::Result<()> {
        loop {
            match rows.recv_timeout(LOOK_EVERY) {
                Ok(line) => self.take(line)?,
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                // Something that it started may hold the pipe open.
                Err(RecvTimeoutError::Timeout) if !os::is_alive(self.child) => return Ok(()),
                Err(RecvTimeoutError::Timeout) => {}
            }
            let in_turn = self.link.conversation().in_turn;
            if let Some(since) = self.idle_since.filter(|_| !in_turn && !self.link.is_closed()) {
                self.end_if_over(since.elapsed());
            }
        }
    }

    fn take(&mut self, line: String) -> io::Result<()> {
        match Row::parse(&line) {
            Row::Answer(id, answer) if id.0 == INITIALIZE => self.begin(answer),
            Row::Answer(id, answer) => self.link.answered(&id, answer),
            Row::Hook(id, payload) => self.hook(id, payload)?,
            Row::OtherRequest(id) => _ = self.link.send(stream::refusal(&id)),
            Row::Tasks(count) => {
                self.background.note_tasks(count);
                self.command.format.row(line);
            }
            Row::Quota(windows) => {
                self.link.conversation().quota = windows;
                self.command.format.row(line);
            }
            Row::Init(version) => {
                self.background.is_waited_for = version.is_none_or(Version::waits_for_shells);
                self.link.conversation().in_turn = true;
                if !std::mem::replace(&mut self.has_shown_init, true) {
                    self.command.format.row(line);
                }
            }
            Row::Result(result) => self.turn_ended(result),
            Row::Reset => self.link.conversation().pending_clear = None,
            Row::Other if !self.link.conversation().is_clearing => self.command.format.row(line),
            Row::Other | Row::Plumbing => {}
        }
        Ok(())
    }

    /// Whatever fails here, the task is still run.
    fn begin(&mut self, answer: Option<Box<RawValue>>) {
        let attached = match answer.and_then(|answer| serde_json::from_str::<Initialized>(answer.get()).ok()) {
            Some(said) => self.attach(said.pid).map_err(|error| error.to_string()),
            None => Err("Claude Code did not take our hooks".into()),
        };
        self.attached = attached.inspect_err(|why| progress(&format!("this run cannot be reset: {why}"))).ok();
        self.link.say(&mut self.link.conversation(), &self.command.prompt);
    }

    fn attach(&self, pid: Option<Pid>) -> io::Result<(Arc<Hooks>, Arc<Listener>)> {
        // Behind a wrapper, Claude Code is not our own child.
        let below = pid.filter(|pid| os::lineage(*pid).any(|ancestor| ancestor == self.child.pid));
        let seat = below.and_then(os::seat_of).unwrap_or(self.child);
        let (link, place) = (self.link.clone(), self.place.clone());
        let listener = server::serve(self.store, seat, move |request, _, _| backend::answer(&link, &place, request))?;
        let caller = Caller { seat, place: self.place.clone() };
        Ok((Arc::new(Hooks::new(self.store, caller, &self.command.options)), listener))
    }

    /// Counts in the order of the stream, and answers in a thread, since a hook can ask the process a question.
    fn hook(&mut self, id: RequestId, json: Box<RawValue>) -> io::Result<()> {
        if let Some(payload) = Payload::parse(json.get()).ok().filter(|payload| !payload.is_from_subagent()) {
            let conversation = &mut *self.link.conversation();
            if conversation.session.is_none() || payload.start().is_some() {
                conversation.session = payload.session();
            }
            match payload.hook_event_name {
                Event::UserPromptSubmit => {
                    (conversation.prompts, conversation.in_turn) = (conversation.prompts + 1, true)
                }
                Event::PostToolBatch | Event::Stop => {
                    (conversation.replies, conversation.awaits_reset) = (conversation.replies + 1, false);
                }
                _ => {}
            }
        }
        self.report_reset();
        let (hooks, link) = (self.attached.as_ref().map(|(hooks, _)| hooks.clone()), self.link.clone());
        let answer = move || {
            let reply =
                hooks.zip(Payload::parse(json.get()).ok()).and_then(|(hooks, payload)| hooks.answer(&link, &payload));
            link.send(stream::answer(&id, reply.as_deref()))
        };
        thread::Builder::new().spawn(answer).map(drop)
    }

    fn turn_ended(&mut self, result: RunResult) {
        // An API error may pass. Any other is Claude Code's last word.
        let is_final = result.is_error() && !result.is_api_error();
        let is_clear = result.ran_no_turn() && self.link.conversation().is_clearing;
        if is_clear {
            self.totals.note_clear();
        } else {
            self.record_cost(result.cost_usd());
            self.totals.latest().into_iter().for_each(|earlier| self.command.format.earlier_result(earlier));
            self.totals.note(result);
        }
        self.idle_since = Some(Instant::now());
        let conversation = &mut *self.link.conversation();
        conversation.is_clearing &= !is_clear;
        conversation.pending_clear.take_if(|_| is_clear);
        (conversation.in_turn, conversation.earlier_usd) = (conversation.is_clearing, self.totals.earlier_usd());
        if is_final {
            self.end();
        }
    }

    /// There is no status line to do it.
    fn record_cost(&self, usd: Option<f64>) {
        let Some((hooks, _)) = &self.attached else { return };
        let _ = self.store.update_seat(hooks.caller.seat, |seat| {
            seat.session.note_cost(usd);
            Ok(())
        });
        let _ = crate::wake_supervisor(self.store, hooks.caller.seat);
    }

    /// Between turns: ends the process, unless something will start another turn.
    fn end_if_over(&mut self, idle: Duration) {
        let hooks =
            self.attached.as_ref().map(|(hooks, _)| hooks).filter(|_| self.link.conversation().cutoff.is_none());
        let last = LastTurn {
            idle,
            has_failed: self.totals.latest().is_some_and(RunResult::is_error),
            was_ended_by_us: self.link.conversation().awaits_reset,
        };
        let outlook = hooks.map_or(Outlook::Over, |hooks| {
            self.background.outlook(&hooks.context(), self.store.seat(hooks.caller.seat), last)
        });
        // Under the lock, so that no line of the supervisor's slips in between.
        let conversation = &mut *self.link.conversation();
        match outlook {
            _ if conversation.in_turn => return,
            Outlook::GoesOn => return,
            Outlook::Stranded(why) => {
                progress(&why);
                conversation.cutoff = Some(Cutoff::Stranded(why));
            }
            Outlook::Over => {}
        }
        (conversation.awaits_reset, self.is_cut_off) = (false, conversation.cutoff.is_some());
        self.end();
    }

    /// With its input closed and nothing more, Claude Code would go on to wait for its background work.
    fn end(&self) {
        if self.background.tasks > 0 && (self.background.is_waited_for || self.is_cut_off) {
            self.link.send(Question::End.row(&RequestId("end".into())));
        }
        self.link.close();
    }

    /// Any other outcome needs the user, and so comes as a notice.
    fn report_reset(&mut self) {
        let seat = self.attached.as_ref().and_then(|(hooks, _)| self.store.seat(hooks.caller.seat).ok());
        let latest = seat.and_then(|seat| seat.request).filter(|id| self.reported.as_ref() != Some(id));
        if let Some(receipt) =
            latest.and_then(|id| self.store.receipt(&id).ok()).filter(|it| it.outcome() == Some(Outcome::Resumed))
        {
            progress(&format!("reset {} has resumed (request {}).", receipt.request.number, receipt.request.id));
            self.reported = Some(receipt.request.id);
        }
    }

    /// Waits for the supervisor to record the end, so that nothing of ours is left running.
    fn detach(&mut self) {
        let Some((hooks, listener)) = &self.attached else { return };
        listener.unlink();
        clock::poll(CALL_BUDGET * 2, || self.store.supervisor_of(hooks.caller.seat).is_none().then_some(()));
        self.report_reset();
    }

    fn finish(self, took: Duration, code: u8) -> io::Result<u8> {
        let (cutoff, has_reset, is_whole) = {
            let conversation = &mut *self.link.conversation();
            (
                conversation.cutoff.take(),
                conversation.earlier_usd > 0.0,
                !conversation.in_turn && !conversation.awaits_reset,
            )
        };
        // The result of an earlier turn must not pass for that of one which was cut short.
        let Some(mut result) = self.totals.sum(took).filter(|_| is_whole) else { return Ok(code) };
        let over_budget = || self.command.caps.over_budget(|| result.cost_usd().unwrap_or(0.0)).filter(|_| has_reset);
        let cutoff = cutoff.or_else(over_budget);
        cutoff.iter().for_each(|cutoff| result.cut_off(cutoff));
        self.command
            .format
            .finish(&result)
            .or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })?;
        Ok(if cutoff.is_some() { code.max(1) } else { code })
    }
}
