//! The hooks' part in a reset: record, ask, schedule, and see the new session in.
//!
//! Each event is folded into the seat's record under its lock. Whatever is slow, such as a probe, comes after that.

mod ask;
mod compact;
mod settle;
mod stop;
pub mod successor;

use ctxswitch_claude::event::{Event, Notification, Payload};
use ctxswitch_claude::reply::Reply;
use ctxswitch_claude::tool::ToolCall;
use ctxswitch_claude::{prompt, transcript};
use ctxswitch_core::error::{Error, Result};
use ctxswitch_core::notice::Notice;
use ctxswitch_core::seat::{Ask, Fact, Report, Seat, Start};
use ctxswitch_core::{Sender, Time};
use ctxswitch_store::{EntryKind, SeatLock};

use crate::{Caller, Context, telemetry};

/// One hook call, with the seat's record as this call last saw it.
struct Hook<'a> {
    context: &'a Context<'a>,
    payload: &'a Payload<'a>,
    reply: &'a mut Reply,
    seat: Seat,
    lock: Option<SeatLock>,
}

/// A fault of ours is shown to the user and blocks nothing.
pub fn on_hook(context: &Context<'_>, caller: &Caller, payload: &Payload<'_>) -> Reply {
    let mut reply = Reply::default();
    // On a tool call it has been told once already, if it can be.
    if let Err(error) = handle(context, caller, payload, &mut reply)
        && !payload.hook_event_name.is_per_tool()
    {
        reply.tell_user(&format!("ctxswitch: {}", error.in_full()));
    }
    crate::keep_going::handle(&crate::keep_going::HookCall { context, caller, payload }, &mut reply);
    reply
}

fn handle(context: &Context<'_>, caller: &Caller, payload: &Payload<'_>, reply: &mut Reply) -> Result<()> {
    let Some(session) = payload.session() else { return Ok(()) };
    let now = Time::now();
    let (lock, stored) = context.store.lock_seat(caller.seat)?;
    let stored = stored.inspect_err(|error| reply.tell_user(&format!("ctxswitch: {error}; starting it afresh")));
    let stored = stored.ok().flatten();
    let is_new_session = stored.as_ref().is_none_or(|seat| seat.session.id != session);
    let mut seat = stored.unwrap_or_else(|| Seat::new(caller.seat, caller.place.clone(), session.clone(), now));
    if caller.place.interactive != seat.place.interactive {
        // A headless run that is not told apart by its process must not speak for the seat.
        return Ok(());
    }
    seat.place.clone_from(&caller.place);

    let inbox = context.store.inbox(&session);
    let sender = |prompt: &str| {
        successor::own_line(context.store, &seat, prompt).unwrap_or_else(|| telemetry::sender(&seat, prompt))
    };
    let is_work = |tool: &ToolCall<'_>| {
        let on_inbox = matches!(seat.session.ask, Ask::Open(_)) && tool.file().is_some_and(|file| file == inbox);
        !on_inbox && !tool.is_bookkeeping()
    };
    let Some(report) = payload.report(sender, is_work) else { return Ok(()) };
    let delivered = seat.session.delivered;
    if !seat.apply(&report, now) {
        return Ok(());
    }
    let mut hook = Hook { context, payload, reply, seat, lock: Some(lock) };
    let acted = if hook.seat.place.interactive { hook.act(&report, is_new_session, delivered) } else { Ok(()) };
    if !hook.seat.place.interactive && payload.hook_event_name == Event::SessionStart {
        context.config.notices().iter().for_each(|notice| hook.tell_once(notice));
    }
    if let Some(why) = acted.as_ref().err().filter(|_| payload.hook_event_name.is_per_tool()).map(Error::in_full) {
        hook.complain_once(&why)?;
    }
    // What happened is recorded even if acting on it failed.
    hook.release().and(acted)
}

impl Hook<'_> {
    /// `delivered` is the session's count from before this event.
    fn act(&mut self, report: &Report, is_new_session: bool, delivered: u64) -> Result<()> {
        if is_new_session {
            self.restore_chain();
        }
        if report.worker.is_some() {
            return Ok(());
        }
        let event = &self.payload.hook_event_name;
        // Claude Code shows no message for some of the others.
        if event.is_per_tool() || matches!(event, Event::SessionStart | Event::UserPromptSubmit | Event::Stop) {
            self.context.config.notices().iter().for_each(|notice| self.tell_once(notice));
        }
        match (&report.fact, event) {
            (Fact::Started(start), _) => {
                self.seat.nominations = self.context.host.nominate();
                match start {
                    Start::Clear => self.after_clear(),
                    Start::Compact => self.after_compaction(),
                    Start::Startup | Start::Resume => {
                        self.context.store.take_gc_turn().then(|| self.context.host.collect_garbage());
                        Ok(())
                    }
                }
            }
            (Fact::Input(sender), _) => self.input(*sender),
            (Fact::BatchEnded(calls), _) => {
                if matches!(self.seat.session.ask, Ask::Open(_)) {
                    let stamp = self.context.store.inbox_stamp(&report.session);
                    self.seat.session.note_inbox(stamp, delivered, calls);
                }
                transcript::measure(&mut self.seat.session);
                self.settle()?;
                self.tool_boundary()
            }
            (Fact::Stopped(_), _) => self.stop().and_then(|()| self.restore_goal()),
            (Fact::Failed(kind), _) => {
                self.stalled(&format!("an API error ({kind}) has stopped the session"));
                Ok(())
            }
            (_, Event::PostToolUse) => {
                self.payload.tool().user_words().map_or(Ok(()), |(kind, text)| self.archive(kind, &text))?;
                self.after_read()
            }
            (_, Event::Notification) => {
                match self.payload.notification() {
                    Some(Notification::PermissionPrompt) => self.stalled("a dialog is waiting for you"),
                    Some(Notification::AgentNeedsInput) => self.stalled("an agent is waiting for your input"),
                    Some(Notification::Other) | None => {}
                }
                self.settle()
            }
            _ => Ok(()),
        }
    }

    fn input(&mut self, sender: Sender) -> Result<()> {
        let text = self.payload.prompt().unwrap_or_default();
        self.note_bootstrap(&text, sender);
        let archived = match sender == Sender::Own || prompt::looks_machine_made(&text) {
            true => Ok(()),
            false => self.archive(EntryKind::Prompt, &text),
        };
        self.settle()?;
        self.on_request(&text)?;
        if sender == Sender::User && self.seat.session.pending_notice.is_some() {
            let pending_notice = self.change(|seat| seat.session.pending_notice.take())?;
            self.reply.tell_user(&pending_notice.unwrap_or_default());
        }
        archived.and(if sender == Sender::User { self.note_taken_over() } else { Ok(()) })
    }

    fn archive(&self, kind: EntryKind, text: &str) -> Result<()> {
        if self.context.config.keep_prompts {
            self.context.store.archive(&self.seat.session.id).add(kind, text, self.seat.updated_at)?;
        }
        Ok(())
    }

    /// Saves the record, and lets other hooks at it.
    fn release(&mut self) -> Result<()> {
        Ok(self.lock.take().map_or(Ok(()), |mut lock| lock.save(&self.seat))?)
    }

    /// Changes the record, taking its lock again if it was released.
    fn change<T: Default>(&mut self, change: impl FnOnce(&mut Seat) -> T) -> Result<T> {
        if self.lock.is_some() {
            return Ok(change(&mut self.seat));
        }
        self.context.store.update_seat(self.seat.id, |seat| {
            if seat.session.id != self.seat.session.id {
                return Ok(T::default());
            }
            let result = change(seat);
            self.seat = seat.clone();
            Ok(result)
        })
    }

    fn tell_once(&mut self, notice: &str) {
        if self.change(|seat| seat.is_new_notice(notice)).unwrap_or(true) {
            self.reply.tell_user(&format!("ctxswitch: {notice}"));
        }
    }

    /// Only if the telling can be recorded, or it would come at every tool call.
    fn complain_once(&mut self, why: &str) -> Result<()> {
        let first = self.change(|seat| seat.is_new_notice(why))?;
        self.release()?;
        if first {
            self.reply.tell_user(&format!("ctxswitch: {why}"));
            self.stalled(why);
        }
        Ok(())
    }

    fn stalled(&self, why: &str) {
        self.context.host.announce(&Notice::stall(&self.seat, why));
    }
}
