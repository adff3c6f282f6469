//! What a heading says of the tasks beneath it.

/// They are dealt with, one way or the other.
const SETTLED: &str = "done,completed,complete,finished,shipped,archive,archived,cancelled,canceled,dropped,rejected,obsolete,\
    abandoned,wont do,wont fix,wontfix,wontdo,will not do,do not do,dont do,not doing,not planned,out of scope,non goals";
/// They are not meant for now.
const PUT_OFF: &str = "someday,some day,maybe,someday maybe,later,maybe later,future,ideas,icebox,optional,nice to have,\
    on hold,deferred,postponed,parked,parking lot,not now,not yet,wishlist,wish list";
const FILLERS: [&str; 13] = [
    "tasks",
    "items",
    "work",
    "list",
    "stuff",
    "things",
    "already",
    "recently",
    "for",
    "extras",
    "improvements",
    "enhancements",
    "ideas",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exclusion {
    Settled,
    PutOff,
}

fn is_one_of(phrases: &str, clause: &str) -> bool {
    let clause = clause.to_lowercase().replace(['\'', '’'], "");
    let mut words = Vec::from_iter(clause.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()));
    let is_listed = |words: &[&str]| phrases.split(',').any(|phrase| phrase == words.join(" "));
    let is_whole = is_listed(&words);
    words.retain(|word| !FILLERS.contains(word));
    is_whole || is_listed(&words)
}

/// A whole part of the heading must say so. "Done when" and "Optional chaining" are about work.
pub fn exclusion(heading: &str) -> Option<Exclusion> {
    let heading = heading.replace(" - ", ":");
    let parts = heading.split(['(', ')', '[', ']']).enumerate();
    let split = |(index, part): (usize, &str)| match index % 2 {
        0 => Vec::from_iter(part.split([':', '/', ',', '—', '–', '&']).map(String::from)),
        _ => vec![part.into()],
    };
    parts.flat_map(split).find_map(|clause| {
        let settled = is_one_of(SETTLED, &clause).then_some(Exclusion::Settled);
        settled.or(is_one_of(PUT_OFF, &clause).then_some(Exclusion::PutOff))
    })
}

/// A line that serves as a heading without being one, such as `**Someday**` or `Later:`.
pub fn is_label(line: &str) -> bool {
    let is_bold = ["**", "__"].iter().any(|mark| line.starts_with(mark) && line.trim_end_matches(':').ends_with(mark));
    (is_bold || (line.ends_with(':') && line.starts_with(char::is_alphanumeric)))
        && line.split_whitespace().count() <= 5
}
