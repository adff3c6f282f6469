//! Gathering the user's words. The transcript says who sent what; the archive has what the transcript lacks.

use std::path::Path;

use ctxswitch_claude::prompt::{self, same_words};
use ctxswitch_claude::transcript::{Position, Prompt, PromptOrigin, Rewound, TranscriptInputs, content};
use ctxswitch_rules::error::Result;
use ctxswitch_rules::handoff::{MessageKind, UserMessage, UserMessages};
use ctxswitch_rules::reset::StopRecord;
use ctxswitch_rules::{RequestId, SessionId, Time, text, texts};
use ctxswitch_store::{self as store, Entry, EntryKind, Store};
use ctxswitch_sys::file;

use crate::blocked;

pub fn is_bootstrap(store: &Store, id: &RequestId, text: &str) -> bool {
    let expected = || store.request(id).ok()?.bootstrap(&store.folder(id).handoff()).ok();
    text.contains(id.as_str()) && expected().is_some_and(|line| line.as_str() == prompt::unwrapped(text))
}

/// A prompt of this many characters needs the reply before it. One of the second length does if that reply asks.
const BARE_ANSWER: usize = 40;
const SHORT_ANSWER: usize = 300;
/// Plans that follow one another without a reset are followed no further back.
const MAX_PLANS: usize = 100;

/// The session whose words are gathered.
pub struct Source<'a> {
    pub session: &'a SessionId,
    /// The request that created it, and its place in the chain.
    pub parent: Option<&'a RequestId>,
    pub number: u32,
    pub inputs: &'a TranscriptInputs,
    /// Where copies of pasted images go, if any are to be made.
    pub images: Option<&'a Path>,
}

/// The words of the chain so far.
pub fn gather(store: &Store, source: Source<'_>) -> Result<UserMessages> {
    let mut chain = UserMessages::default();
    if let Some(parent) = source.parent {
        let gather_again = || {
            let request = store.request(parent).ok().filter(|request| request.number < source.number)?;
            let mut inputs = TranscriptInputs::new(request.transcript.clone().unwrap_or_default());
            inputs.refresh();
            let (session, parent, number) = (&request.session, request.parent.as_ref(), request.number);
            let mut words = gather(store, Source { session, parent, number, inputs: &inputs, ..source }).ok()?;
            words.incomplete |= inputs.gap.is_some();
            Some(words)
        };
        match store::read_or_rebuild(&store.folder(parent).words(), gather_again)? {
            Some(earlier) => chain = earlier,
            None => chain.incomplete = true,
        }
    }
    // Each request has its own link to an image, since the earlier ones expire first.
    for (path, folder) in
        chain.words.iter_mut().flat_map(|word| &mut word.images).filter_map(|path| Some((path, source.images?)))
    {
        let own = folder.join(path.file_name().unwrap_or_default());
        if own.exists() || std::fs::hard_link(&path, &own).is_ok() {
            *path = own;
        }
    }
    let planned = std::iter::successors(store.planned_in(source.session), |later| store.planned_in(later));
    for session in Vec::from_iter(planned.take(MAX_PLANS)).iter().rev() {
        let mut inputs = TranscriptInputs::new(source.inputs.path().with_file_name(format!("{session}.jsonl")));
        inputs.refresh();
        add_session(store, &mut chain, &Source { session, inputs: &inputs, ..source })?;
    }
    add_session(store, &mut chain, &source)?;
    chain.words.retain(|word| !prompt::is_bare_handoff(&word.text));
    for word in &mut chain.words {
        word.untyped = prompt::pastes(&word.text);
        if word.kind == MessageKind::Plan {
            word.untyped = Vec::from_iter(std::iter::once(0..word.text.len()));
        }
    }
    Ok(chain)
}

fn add_session(store: &Store, chain: &mut UserMessages, source: &Source<'_>) -> Result<()> {
    let (inputs, rewound) = (source.inputs, Rewound::find(source.inputs.path(), 0));
    let mut rows: Vec<&Prompt> = inputs.prompts.iter().collect();
    if let Some(own) = source.parent.and_then(|id| rows.iter().position(|row| is_bootstrap(store, id, &row.text))) {
        rows.remove(own);
    }
    let mut entries = store.archive(source.session).entries()?;
    blocked::places(&entries, inputs).into_iter().for_each(|index| entries[index].text.clear());
    entries.retain(|entry| entry.kind != EntryKind::Prompt || !entry.text.is_empty());
    // A question that came before the reset is answered in this session.
    let waited = source.parent.filter(|id| store.request(id).is_ok_and(|request| request.declared.is_some()));
    let mut open_question =
        waited.and_then(|id| store::read_record::<StopRecord>(&store.folder(id).stop()).ok()??.last_reply);
    let mut was_done = false;
    for Said { at, kind, text, row } in merge(entries, rows) {
        let is_mid_turn = matches!(kind, EntryKind::Answer | EntryKind::Plan | EntryKind::Done);
        if row.map_or(is_mid_turn && rewound.covers(at), |row| rewound.holds(row.position.length - 1)) {
            continue;
        }
        let is_queued = row.is_none() && inputs.is_queued(|queued| same_words(queued, &text));
        let kind = match (kind, row.map(|row| row.origin)) {
            (EntryKind::Prompt, None) if is_queued => MessageKind::Prompt,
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
        let first_copy =
            |word: &UserMessage| word.is_queued && word.session < source.number && same_words(&word.text, &text);
        if let Some(index) = chain.words.iter().position(first_copy) {
            chain.words.remove(index);
        }
        let mut word = UserMessage { is_queued, ..UserMessage::new(at, kind, source.number, text) };
        let reply = open_question.take().or(row.map(|row| row.after_reply.clone()));
        word.in_reply_to =
            reply.filter(|reply| is_answer_to(&word.text, reply)).map(|reply| text::tail(&reply, 600).into());
        if let Some((offset, folder)) = row.and_then(|row| row.images_at).zip(source.images) {
            for (image, number) in content::images_at(inputs.path(), offset).into_iter().zip(1..) {
                let copy = folder.join(format!("image-{}-{number}.{}", chain.words.len() + 1, image.extension));
                file::write_atomic(&copy, &image.bytes)?;
                word.images.push(copy);
            }
        }
        chain.words.push(word);
    }
    chain.words.iter_mut().for_each(|word| word.is_queued &= word.session == source.number);
    // A backend that cannot set a goal again leaves no trace of it in the next transcript.
    let active = inputs.goal.clone().unwrap_or_else(|| chain.goal.take().filter(|_| !was_done));
    chain.goal = active.filter(|goal| chain.words.iter().any(|word| sets_goal(word, goal)));
    Ok(())
}

fn is_answer_to(prompt: &str, reply: &str) -> bool {
    let longest = if reply.contains(['?', '？', '؟']) { SHORT_ANSWER } else { BARE_ANSWER };
    !reply.is_empty() && !prompt.starts_with('/') && prompt.chars().count() <= longest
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

/// A goal is submitted again only if these are the user's own recorded words.
fn sets_goal(word: &UserMessage, goal: &str) -> bool {
    word.kind == MessageKind::Prompt && prompt::goal(&word.text).is_some_and(|given| same_words(given, goal))
}
