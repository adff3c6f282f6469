//! Gathering the user's words. The transcript says who sent what; the log has what the transcript lacks.

use std::path::Path;

use ctxswitch_claude::prompt::{self, same_words};
use ctxswitch_claude::transcript::{Position, Prompt, PromptOrigin, Rewound, TranscriptInputs, content};
use ctxswitch_rules::chain::{self, Chain, SaidKind};
use ctxswitch_rules::error::Result;
use ctxswitch_rules::handoff::{MessageKind, UserMessage, UserMessages};
use ctxswitch_rules::watcher::Errand;
use ctxswitch_rules::{RequestId, SessionId, text, texts};
use ctxswitch_store::{Logs, Store};
use ctxswitch_sys::file;

use super::blocked;

/// A prompt of this many characters needs the reply before it. One of the second length does if that reply asks.
const BARE_ANSWER: usize = 40;
const SHORT_ANSWER: usize = 300;

/// A prompt's row and its hook are no further apart.
const HOOK_LAG: std::time::Duration = std::time::Duration::from_secs(10);

/// The session whose words are gathered.
pub struct Source<'a> {
    pub chain: &'a Chain,
    pub session: &'a SessionId,
    /// The request that created it, and its place in the chain.
    pub parent: Option<&'a RequestId>,
    pub number: u32,
    pub inputs: &'a TranscriptInputs,
    /// Where copies of pasted images go, if any are to be made.
    pub images: Option<&'a Path>,
}

/// Adds the words of a session to those that its handoff has carried.
pub fn gather(store: &Store, mut chain: UserMessages, source: Source<'_>) -> Result<UserMessages> {
    for session in source.chain.planned_before(source.session) {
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

/// What the user has typed for a chain, oldest first.
pub fn typed_for(store: &Store, chain: &Chain) -> Vec<String> {
    let transcript = chain.sessions.get(&chain.current).and_then(|session| session.transcript.clone());
    let (mut inputs, parent) =
        (TranscriptInputs::new(transcript.unwrap_or_default()), chain.creator_of(&chain.current));
    inputs.refresh();
    let source =
        Source { chain, session: &chain.current, parent, number: chain.resets() + 1, inputs: &inputs, images: None };
    let words = gather(store, chain.memory_at(parent).words, source).unwrap_or_default().words;
    words.into_iter().filter(|word| word.kind == MessageKind::Prompt).map(|word| word.text).collect()
}

fn add_session(store: &Store, chain: &mut UserMessages, source: &Source<'_>) -> Result<()> {
    let (inputs, rewound) = (source.inputs, Rewound::find(source.inputs.path(), 0));
    let mut rows: Vec<&Prompt> = inputs.prompts.iter().collect();
    let parent = source.parent.and_then(|id| store.request(id).ok());
    let bootstrap = parent.as_ref().and_then(|it| it.request.bootstrap(&store.folder(&it.request.id).handoff()).ok());
    if let Some(own) =
        bootstrap.as_ref().and_then(|line| rows.iter().position(|row| line.as_str() == prompt::unwrapped(&row.text)))
    {
        rows.remove(own);
    } else if rows.first().is_some_and(|row| texts::looks_like_bootstrap(prompt::unwrapped(&row.text))) {
        // If no request is on record for it, the log has lost what came before.
        chain.incomplete |= source.chain.creator_of(source.session).is_none();
        rows.remove(0);
    }
    let mut entries = blocked::unblocked(source.chain.said_in(source.session), inputs);
    entries.retain(|entry| entry.kind != SaidKind::Prompt || !entry.text.is_empty());
    // A question that came before the reset is answered in this session.
    let mut open_question =
        parent.filter(|it| it.request.declared.is_some()).and_then(|it| it.stop.as_ref()?.last_reply.clone());
    let mut was_done = false;
    for Said { heard: chain::Said { at, kind, text, during, commit }, row } in merge(entries, rows) {
        let is_mid_turn = matches!(kind, SaidKind::Reply | SaidKind::Answer | SaidKind::Plan | SaidKind::Done);
        if row.map_or(is_mid_turn && rewound.covers(at), |row| rewound.holds(row.position.length - 1)) {
            continue;
        }
        let is_queued = row.is_none() && inputs.is_queued(|queued| same_words(queued, &text));
        let kind = match (kind, row.map(|row| row.origin)) {
            (SaidKind::Prompt, None) if is_queued => MessageKind::Prompt,
            (SaidKind::Answer, _) => MessageKind::Answer,
            (SaidKind::Plan, _) => MessageKind::Plan,
            (SaidKind::Note | SaidKind::Reply, _)
            | (SaidKind::Prompt, Some(PromptOrigin::Human | PromptOrigin::Local)) => MessageKind::Prompt,
            (SaidKind::Prompt, Some(PromptOrigin::Machine | PromptOrigin::TakenBack)) => continue,
            (SaidKind::Prompt, Some(PromptOrigin::Unmarked) | None) => MessageKind::UnknownOrigin,
            (SaidKind::Done, _) => {
                chain.words.iter_mut().for_each(|word| word.finished = true);
                was_done = true;
                continue;
            }
            (SaidKind::Full, _) => {
                chain.incomplete = true;
                continue;
            }
        };
        let first_copy =
            |word: &UserMessage| word.is_queued && word.session < source.number && same_words(&word.text, &text);
        if let Some(index) = chain.words.iter().position(first_copy) {
            chain.words.remove(index);
        }
        let mut word = UserMessage { is_queued, commit, ..UserMessage::new(at, kind, source.number, text) };
        word.is_mid_turn = during.is_some() || row.is_some_and(|row| row.is_mid_turn);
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

/// An entry of the log, a row of the transcript, or the two records of one prompt.
struct Said<'a> {
    heard: chain::Said,
    row: Option<&'a Prompt>,
}

/// The log's entries in their own order, with the user's prompts that only the transcript has put in their places. Those were
/// typed before ctxswitch was installed, or after the session's room was used up.
fn merge(entries: Vec<chain::Said>, mut rows: Vec<&Prompt>) -> Vec<Said<'_>> {
    let mut all = Vec::new();
    for heard in entries {
        let is_prompt = matches!(heard.kind, SaidKind::Prompt | SaidKind::Note);
        let has_brought = |row: &Prompt| {
            let is_later = row.position.at + HOOK_LAG > heard.at;
            let is_its_line = texts::errand_of(prompt::unwrapped(&row.text)) == Some(Errand::Reply);
            heard.kind == SaidKind::Reply && heard.during.is_none() && is_later && is_its_line
        };
        let is_its = |row: &&Prompt| (is_prompt && same_words(&row.text, &heard.text)) || has_brought(row);
        let row = rows.iter().position(is_its).map(|index| rows.remove(index));
        // A reply can have waited behind a dialog, whose answer is then the user's later word.
        let is_later = |other: &&Said<'_>| other.heard.kind == SaidKind::Answer && other.heard.at > heard.at;
        let overtaken = all.iter().rev().take_while(is_later).filter(|_| heard.kind == SaidKind::Reply).count();
        all.insert(all.len() - overtaken, Said { heard, row });
    }
    rows.retain(|row| row.origin == PromptOrigin::Human && texts::errand_of(prompt::unwrapped(&row.text)).is_none());
    for row in rows {
        let Position { length, at } = row.position;
        let is_earlier = |said: &Said<'_>| said.row.is_some_and(|other| other.position.length < length);
        let after_rows = all.iter().rposition(is_earlier).map_or(0, |index| index + 1);
        // Times are used only where neither file gives the order, such as between this row and an answer.
        let unplaced = all[after_rows..].iter().take_while(|said| said.row.is_none() && said.heard.at <= at).count();
        let heard = chain::Said { at, kind: SaidKind::Prompt, text: row.text.clone(), during: None, commit: None };
        all.insert(after_rows + unplaced, Said { heard, row: Some(row) });
    }
    all
}

/// A goal is submitted again only if these are the user's own recorded words.
fn sets_goal(word: &UserMessage, goal: &str) -> bool {
    word.kind == MessageKind::Prompt && prompt::goal(&word.text).is_some_and(|given| same_words(given, goal))
}
