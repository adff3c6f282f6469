//! Which lines of its handoff a new session has been shown.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use ctxswitch_claude::tool::ToolCall;
use ctxswitch_claude::transcript;
use ctxswitch_rules::drive::{HandoffPart, Reading};
use ctxswitch_rules::seat::{HandoffProgress, LinesRead, Session};
use ctxswitch_store::{RequestFiles, Store};
use ctxswitch_sys::{clock, file};

/// A quick reply can come before the transcript has the request.
const TRANSCRIPT_LAG: Duration = Duration::from_secs(1);

/// The handoff, and the typed words that had no room in it. There is seldom a file of those.
fn to_read<'a>(store: &Store, successor: &'a mut HandoffProgress) -> [(PathBuf, &'a mut LinesRead); 2] {
    let folder = store.folder(&successor.request);
    [(folder.handoff(), &mut successor.pages), (folder.typed_words(), &mut successor.pages_of_words)]
}

/// The first file of which some is still to be read.
pub(super) fn unread(store: &Store, successor: &HandoffProgress) -> Option<HandoffPart> {
    let folder = store.folder(&successor.request);
    if !std::fs::read_to_string(folder.handoff()).is_ok_and(|handoff| successor.pages.cover(&handoff)) {
        return Some(HandoffPart::Handoff);
    }
    (!successor.pages_of_words.cover(&std::fs::read_to_string(folder.typed_words()).ok()?))
        .then_some(HandoffPart::TypedWords)
}

fn reading(store: &Store, successor: HandoffProgress) -> Reading {
    Reading { unread: unread(store, &successor), pages: successor.pages, pages_of_words: successor.pages_of_words }
}

pub(super) fn by_read(store: &Store, session: &Session, tool: &ToolCall<'_>) -> Option<Reading> {
    let mut successor = session.successor.as_ref().filter(|it| !it.has_been_read && tool.tool_name == "Read")?.clone();
    let file = tool.file()?;
    let is_it = |path: &PathBuf| {
        file::is_same(&file, path)
            || file::canonicalize(&file).is_ok_and(|real| file::canonicalize(path).ok() == Some(real))
    };
    let (_, read) = to_read(store, &mut successor).into_iter().find(|(path, _)| is_it(path))?;
    tool.page().into_iter().for_each(|lines| read.note(lines));
    Some(reading(store, successor))
}

/// The handoff has gone whole into a request, as the mod's note.
pub(crate) fn by_note(store: &Store, session: &Session) -> Option<Reading> {
    let (mut successor, path) = (session.successor.clone()?, session.transcript.as_deref()?);
    let handoff = store.read_handoff(&successor.request)?;
    clock::poll(TRANSCRIPT_LAG, || transcript::has_sent_note(path, &handoff).then_some(()))?;
    successor.pages.note(1..u64::MAX);
    Some(reading(store, successor))
}

/// An agent may read with `cat` or the like. Each line that the model was shown counts.
pub(super) fn in_batch(store: &Store, session: &Session, batch: &[ToolCall<'_>]) -> Option<Reading> {
    let mut successor = session.successor.as_ref().filter(|successor| !successor.has_been_read)?.clone();
    let names = ["handoff", "user-words", successor.request.as_str()];
    let outputs = Vec::from_iter(
        batch.iter().filter(|call| call.tool_name != "Read").filter_map(|call| call.output_if_naming(&names)),
    );
    outputs.first()?;
    // `cat -n` and `grep -n` put a number before each line.
    let unnumbered = |line: &str| {
        line.trim_start().trim_start_matches(|c: char| c.is_ascii_digit()).get(1..).map(str::trim).map(String::from)
    };
    let lines = outputs.iter().flat_map(|output| output.lines());
    let shown: HashSet<String> =
        lines.flat_map(|line| [Some(line.trim().into()), unnumbered(line)]).flatten().collect();
    for (path, read) in to_read(store, &mut successor) {
        for (line, number) in std::fs::read_to_string(path).unwrap_or_default().lines().map(str::trim).zip(1..) {
            (line.is_empty() || shown.contains(line)).then(|| read.note(number..number + 1));
        }
    }
    Some(reading(store, successor))
}
