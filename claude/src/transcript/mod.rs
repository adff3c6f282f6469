//! The transcript: one JSON row a line. It lags the hooks by about 100 ms, can be huge, and may not exist.

pub mod content;
pub mod deeds;
mod digest;
mod inputs;
mod last_command;
mod lines;
mod meter;
mod rewind;
mod row;
pub mod spending;
mod unfinished;

use std::fs::File;
use std::path::Path;

use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::place::Mode;
use ctxswitch_rules::reset::Request;
use ctxswitch_rules::seat::{CallId, Fact, Session};
use ctxswitch_rules::watcher::UsageLimit;
use ctxswitch_rules::{QueuedClear, SessionId, Time, texts};
use row::{Kind, REPLY_MARKERS, Row, TURN_MARKERS};

use crate::{failure, lossy};

pub use digest::{digest, digest_after};
pub use inputs::{Gap, Position, Prompt, PromptOrigin, TranscriptInputs, length};
pub use last_command::last_command;
pub use meter::spending as metered;
pub use rewind::Rewound;
pub use row::Usage;
pub use unfinished::unfinished_work;

/// How far a search for a reply goes before it gives up.
const MAX_SEARCH: u64 = 16 << 20;
/// How Claude Code says that it will wait out a usage limit.
const CONTINUES: &str = "continue automatically";
/// How far a search for what has only just happened goes.
const TAIL: u64 = 1 << 20;

/// Brings the session's reading up to date from what the transcript has gained since the last look.
pub fn measure(session: &mut Session) {
    let Some(path) = &session.transcript else { return };
    let Some(length) = std::fs::metadata(path).ok().filter(|file| file.is_file()).map(|file| file.len()) else {
        return;
    };
    if length == session.transcript_read {
        return;
    }
    let Ok(file) = File::open(path) else { return };
    let known = if session.transcript_read < length { session.transcript_read } else { 0 };
    let mut lines = lines::Backwards::new(file, length, known.max(length.saturating_sub(MAX_SEARCH)));
    session.transcript_read = length;
    while let Some(line) = lines.next() {
        let Some(row) = Row::parse(line, &REPLY_MARKERS) else { continue };
        if let Some(reading) = row.reading() {
            session.metering.is_blank = false;
            session.metering.has_iterations |= row.has_iterations();
            return session.measure(reading);
        } else if row.is_from_model() {
            return session.metering.is_blank = true;
        }
    }
}

/// Passes over what the transcript holds so far. After a compaction, its readings are void.
pub fn skip_to_end(session: &mut Session) {
    let file = session.transcript.as_ref().and_then(|path| std::fs::metadata(path).ok());
    session.transcript_read = file.map_or(session.transcript_read, |file| file.len());
}

/// How a turn has ended, if that was by Esc or an API error. Some versions fire no hook on Esc, and any hook can be killed.
///
/// Esc before any reply leaves no row either, so a line of ours that was never answered counts too.
pub fn end_of_turn(path: &Path, is_in_turn: bool) -> Option<Fact> {
    let read = |row: Row<'_>| match row::text_of(row.message.content)? {
        text if row.is_api_error_message => Some(Fact::Failed(failure::read(lossy::text(row.error), Some(text), None))),
        text => (row.kind == Kind::User
            && (text.starts_with(inputs::INTERRUPTED) || (is_in_turn && texts::is_own_line(&text))))
        .then_some(Fact::Interrupted),
    };
    find_last(path, MAX_SEARCH, &TURN_MARKERS, |row| row.is_of_a_turn().then(|| read(row)))?
}

/// Whether a prompt with this line in it has reached the model.
pub fn has_prompt(path: &Path, line: &str) -> bool {
    let look =
        |row: Row<'_>| row::text_of(row.message.content).filter(|text| row.kind == Kind::User && text.contains(line));
    find_first(path, &["\"user\""], look).is_some()
}

/// Whether this text has gone to the model as a mod's note. Until then, its row holds it under another name.
pub fn has_sent_note(path: &Path, text: &str) -> bool {
    let look = |row: Row<'_>| {
        let parts: Vec<lossy::Text> = lossy::field(row.attachment.content)?;
        (row.attachment.kind == "plugin_note" && parts.iter().any(|part| part.0.trim() == text.trim())).then_some(())
    };
    find_first(path, &["\"plugin_note\""], look).is_some()
}

/// Whether the result of this recent call has reached the file.
pub fn has_result(path: &Path, call: &CallId) -> bool {
    let is_it = |block: &row::Block<'_>| block.kind == "tool_result" && block.id == call.0;
    find_last(path, MAX_SEARCH, &[&call.0], |row| row.blocks().iter().any(is_it).then_some(())).is_some()
}

fn find_last<T>(path: &Path, bytes: u64, markers: &[&str], mut look: impl FnMut(Row<'_>) -> Option<T>) -> Option<T> {
    lines::find_last(path, bytes, |line| Row::parse(line, markers).and_then(&mut look))
}

fn find_first<T>(path: &Path, markers: &[&str], look: impl Fn(Row<'_>) -> Option<T>) -> Option<T> {
    let mut first = None;
    lines::forwards(path, 0, |line, offset| {
        first = Row::parse(line, markers).and_then(&look);
        first.is_none() && offset < MAX_SEARCH
    });
    first
}

/// What has become of the clear of `request`, if Claude Code queued it.
pub fn queued_clear(request: &Request) -> Option<QueuedClear> {
    let (path, length) = request.transcript.clone().zip(request.transcript_length)?;
    let mut inputs = TranscriptInputs::after(path, length);
    inputs.refresh();
    inputs.clear_queued_after(length)
}

/// The session in another process that this one has just moved to.
pub fn continued_in(path: &Path) -> Option<SessionId> {
    find_last(path, TAIL, &["\"continued-in\""], |row| row.continued_in_session_id?.parse().ok())
}

/// The permission mode at the latest prompt.
pub fn last_mode(path: &Path) -> Option<Mode> {
    find_last(path, MAX_SEARCH, &["\"permissionMode\""], |row| row.permission_mode.map(Mode::named))
}

/// When the latest tool result came that the model has answered. A hook fires between the two.
pub fn last_answered_tool(path: &Path) -> Option<Time> {
    let mut has_reply = false;
    find_last(path, TAIL, &["\"toolUseResult\"", "\"assistant\""], |row| {
        has_reply |= row.is_from_model();
        row.at().filter(|_| has_reply && row.tool_use_result.is_some())
    })
}

/// Whether a tool's result was saved at or after this time. A call that a crash cut off is closed with an error, so
/// errors do not count.
pub fn has_tool_result_since(path: &Path, time: Time) -> bool {
    let is_result = |block: &row::Block<'_>| block.kind == "tool_result" && block.is_error != Some(true);
    let look = |row: Row<'_>| (row.at() >= Some(time) && row.blocks().iter().any(is_result)).then_some(());
    find_first(path, &["\"tool_result\""], look).is_some()
}

/// What the last reply says of a usage limit, if it is an API error.
pub fn usage_limit(path: &Path, now: Time) -> Option<UsageLimit> {
    let mut is_awaited = false;
    let look = |row: Row<'_>| {
        is_awaited |=
            row.kind == Kind::System && row::text_of(row.content).is_some_and(|text| text.contains(CONTINUES));
        let resets_at = row.quota_limits.as_ref().and_then(|quota| quota.resets_at);
        let at = resets_at
            .map(|seconds| Time::from_millis((seconds * 1000.0) as i64))
            .or(row.at().map(|at| at.min(now)))
            .unwrap_or(now);
        let limit = UsageLimit { is_awaited, resets_in: at.since(now), reset_ago: now.since(at) };
        (row.kind == Kind::Assistant).then(|| (!row.is_from_model()).then_some(limit))
    };
    find_last(path, TAIL, &["\"assistant\"", CONTINUES], look).flatten()
}

/// Whether a `/goal` was met after the last prompt. Clearing a goal leaves a row that says so too.
pub fn has_met_goal(path: &Path) -> bool {
    let look = |row: Row<'_>| match row.attachment.kind {
        "goal_status" => Some(row.attachment.met && !row.attachment.sentinel),
        _ => (row.kind == Kind::User && row.origin.is_some()).then_some(false),
    };
    find_last(path, 128 << 10, &["\"goal_status\"", "\"origin\""], look) == Some(true)
}

/// Whether a hook has blocked a Stop: the last one, or any. Our own hook never does so in this way.
pub fn has_blocked_stop(path: &Path, only_last: bool) -> bool {
    let mut stops = 0;
    let look = |row: Row<'_>| {
        stops += u32::from(row.subtype == Some("stop_hook_summary"));
        let is_block = row.attachment.kind == "hook_blocking_error" && row.attachment.hook_event == "Stop";
        (is_block || (only_last && stops > 1)).then_some(is_block)
    };
    find_last(path, MAX_SEARCH, &["\"stop_hook_summary\"", "\"hook_blocking_error\""], look) == Some(true)
}

/// What the agent has said last, unless it has done much since.
pub fn last_words(path: &Path) -> Option<String> {
    find_last(path, 128 << 10, &["\"assistant\""], |row| {
        row::text_of(row.message.content).filter(|_| row.is_from_model())
    })
}

/// Every transcript that Claude Code has kept.
pub fn all(claude_dir: &Path) -> Vec<std::path::PathBuf> {
    let pattern = format!("{}/projects/*/*.jsonl", glob::Pattern::escape(&claude_dir.to_string_lossy()));
    glob::glob(&pattern).into_iter().flatten().flatten().collect()
}

/// Whether `--resume` can open it. The title and the mode reach the file before the first prompt does.
pub fn has_conversation(path: &Path) -> bool {
    find_first(path, &TURN_MARKERS, |row| row.is_of_a_turn().then_some(())).is_some()
}

/// Whether one is a copy of the other, as a fork's is.
pub fn begin_alike(one: &Path, other: &Path) -> bool {
    let first =
        |path| find_first(path, &REPLY_MARKERS, |row| row.message.id.filter(|_| row.is_from_model()).map(String::from));
    first(one).is_some_and(|id| Some(id) == first(other))
}

pub fn has_reply(path: &Path) -> bool {
    find_first(path, &REPLY_MARKERS, |row| row.is_from_model().then_some(())).is_some()
}

/// The size of the context at the session's first reply.
pub fn first_reply(path: &Path) -> Option<Tokens> {
    find_first(path, &REPLY_MARKERS, |row| row.reading()).map(|reading| reading.tokens)
}

/// The size of a recorded session's context at its first reply.
pub fn baseline(session: &Session) -> Option<Tokens> {
    first_reply(session.transcript.as_ref()?)
}

/// A session's transcript, in whichever project it is.
pub fn find(claude_dir: &Path, session: &SessionId) -> Option<std::path::PathBuf> {
    let projects = std::fs::read_dir(claude_dir.join("projects")).ok()?.flatten();
    projects.map(|project| project.path().join(format!("{session}.jsonl"))).find(|path| path.exists())
}
