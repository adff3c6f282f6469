//! Gathering the user's words. The transcript says who sent what; the archive has what the transcript lacks.

use std::time::Duration;

use ctxswitch_claude::prompt;
use ctxswitch_claude::transcript::{Position, Prompt, PromptOrigin, TranscriptInputs};
use ctxswitch_core::error::Result;
use ctxswitch_core::handoff::{MessageKind, UserMessage, UserMessages};
use ctxswitch_core::{RequestId, SessionId, Time, texts};
use ctxswitch_store::{self as store, Entry, EntryKind, Store};

pub fn is_bootstrap(store: &Store, id: &RequestId, text: &str) -> bool {
    let expected = || store.request(id).ok()?.bootstrap(&store.folder(id).handoff()).ok();
    text.contains(id.as_str()) && expected().is_some_and(|line| line.as_str() == prompt::unwrapped(text))
}

/// The words of the chain so far. `parent` created `session`, whose place in the chain is `number`.
pub fn gather(
    store: &Store,
    session: &SessionId,
    parent: Option<&RequestId>,
    number: u32,
    inputs: &TranscriptInputs,
) -> Result<UserMessages> {
    let mut chain = UserMessages::default();
    if let Some(parent) = parent {
        match store::read_record(&store.folder(parent).words())? {
            Some(earlier) => chain = earlier,
            None => chain.incomplete = true,
        }
    }
    let mut rows: Vec<&Prompt> = inputs.prompts.iter().collect();
    if let Some(own) = parent.and_then(|id| rows.iter().position(|row| is_bootstrap(store, id, &row.text))) {
        rows.remove(own);
    }
    let mut entries = store.archive(session).entries()?;
    drop_blocked(&mut entries, inputs);
    entries.retain(|entry| entry.kind != EntryKind::Prompt || !entry.text.is_empty());
    let mut was_done = false;
    for Said { at, kind, text, row } in merge(entries, rows) {
        let kind = match (kind, row.map(|row| row.origin)) {
            (EntryKind::Answer, _) => MessageKind::Answer,
            (EntryKind::Plan, _) => MessageKind::Plan,
            (EntryKind::Note, _) | (EntryKind::Prompt, Some(PromptOrigin::Human | PromptOrigin::Local)) => {
                MessageKind::Prompt
            }
            (EntryKind::Prompt, Some(PromptOrigin::Machine | PromptOrigin::TakenBack)) => continue,
            (EntryKind::Prompt, Some(PromptOrigin::Unmarked) | None) => MessageKind::UnknownOrigin,
            (EntryKind::Done, _) => {
                chain.words.iter_mut().for_each(|word| word.finished = true);
                was_done = true;
                continue;
            }
            (EntryKind::Full, _) => {
                chain.incomplete = true;
                continue;
            }
        };
        chain.words.push(UserMessage { at, kind, session: number, finished: false, text });
    }
    // A backend that cannot set a goal again leaves no trace of it in the next transcript.
    let active = inputs.goal.clone().unwrap_or_else(|| chain.goal.take().filter(|_| !was_done));
    chain.goal = active.filter(|goal| chain.words.iter().any(|word| sets_goal(word, goal)));
    Ok(chain)
}

/// An entry of the archive, a row of the transcript, or the two records of one prompt.
struct Said<'a> {
    at: Time,
    kind: EntryKind,
    text: String,
    row: Option<&'a Prompt>,
}

/// The archive in its own order, with the user's prompts that only the transcript has put in their places. Those were
/// typed before ctxswitch was installed, or after the archive was full.
fn merge(entries: Vec<Entry>, mut rows: Vec<&Prompt>) -> Vec<Said<'_>> {
    let mut all = Vec::new();
    for Entry { at, kind, text, .. } in entries {
        let is_prompt = matches!(kind, EntryKind::Prompt | EntryKind::Note);
        let row = rows.iter().position(|row| is_prompt && same_words(&row.text, &text)).map(|index| rows.remove(index));
        all.push(Said { at, kind, text, row });
    }
    rows.retain(|row| row.origin == PromptOrigin::Human && texts::errand_of(prompt::unwrapped(&row.text)).is_none());
    for row in rows {
        let Position { length, at } = row.position;
        let is_earlier = |said: &Said<'_>| said.row.is_some_and(|other| other.position.length < length);
        let after_rows = all.iter().rposition(is_earlier).map_or(0, |index| index + 1);
        // Times are used only where neither file gives the order, such as between this row and an answer.
        let unplaced = all[after_rows..].iter().take_while(|said| said.row.is_none() && said.at <= at).count();
        all.insert(after_rows + unplaced, Said { at, kind: EntryKind::Prompt, text: row.text.clone(), row: Some(row) });
    }
    all
}

/// A prompt is archived whatever other hooks make of it. Only one for which the transcript has no row is taken out.
fn drop_blocked(entries: &mut Vec<Entry>, inputs: &TranscriptInputs) {
    // Hooks run side by side, and the first to block is not kept waiting for ours.
    const OUR_LAG: Duration = Duration::from_secs(2);
    for blocked in &inputs.blocked {
        let fits = |entry: &Entry| match &blocked.text {
            Some(text) => same_words(text, &entry.text),
            None => entry.at <= blocked.at + OUR_LAG,
        };
        let is_unheard = |entry: &Entry| {
            let archived = entries.iter().filter(|other| same_words(&other.text, &entry.text)).count();
            archived > inputs.prompts.iter().filter(|row| same_words(&row.text, &entry.text)).count()
        };
        let may_be_it = |entry: &Entry| entry.kind == EntryKind::Prompt && fits(entry) && is_unheard(entry);
        let candidates = (0..entries.len()).filter(|index| may_be_it(&entries[*index]));
        if let Some(index) = candidates.min_by_key(|index| entries[*index].at.millis().abs_diff(blocked.at.millis())) {
            entries.remove(index);
        }
    }
}

/// A goal is submitted again only if these are the user's own recorded words.
fn sets_goal(word: &UserMessage, goal: &str) -> bool {
    word.kind == MessageKind::Prompt && prompt::goal(&word.text).is_some_and(|given| same_words(given, goal))
}

/// The two copies of a prompt can differ in white space and in the wrapper round a paste.
fn same_words(a: &str, b: &str) -> bool {
    prompt::unwrapped(a).split_whitespace().eq(prompt::unwrapped(b).split_whitespace())
}
