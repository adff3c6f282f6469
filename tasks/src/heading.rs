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

/// As in "Done this week" and "Won't do for now".
const TIMES: [&str; 13] =
    ["now", "this", "last", "week", "month", "sprint", "release", "today", "yesterday", "so", "far", "in", "v"];

fn meaning(clause: &str) -> Option<Exclusion> {
    // "60% complete" says that work is left.
    (!clause.contains('%')).then_some(())?;
    let clause = clause.to_lowercase().replace(['\'', '’'], "").replace("to do later", "later");
    let words = Vec::from_iter(clause.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()));
    let without =
        |left_out: &[&str]| Vec::from_iter(words.iter().copied().filter(|word| !left_out.contains(word))).join(" ");
    // With a time, these are orders.
    let is_order = words.contains(&"complete") || words.contains(&"archive");
    let readings =
        [without(&[]), without(&FILLERS), without(&[&FILLERS[..], if is_order { &[] } else { &TIMES }].concat())];
    let is_one_of = |phrases: &str| phrases.split(',').any(|phrase| readings.iter().any(|reading| reading == phrase));
    is_one_of(SETTLED).then_some(Exclusion::Settled).or(is_one_of(PUT_OFF).then_some(Exclusion::PutOff))
}

/// A whole part of the heading must say so. "Done when", "Optional chaining" and "Import / Archive" are about work.
pub fn exclusion(heading: &str) -> Option<Exclusion> {
    let of_all = |part: &str| {
        let meanings = part.split(['/', '&']).map(meaning).collect::<Option<Vec<_>>>()?;
        meanings.iter().find(|it| **it == Exclusion::PutOff).or(meanings.first()).copied()
    };
    let heading = heading.replace(" - ", ":");
    let split = |(index, part): (usize, &str)| match index % 2 {
        0 => Vec::from_iter(part.split([':', ',', '—', '–']).map(String::from)),
        _ => vec![part.into()],
    };
    let parts = heading.split(['(', ')', '[', ']']).enumerate().flat_map(split).enumerate();
    // After a label such as "Phase 3:", it names a feature.
    let mut parts = parts.filter(|(index, part)| *index == 0 || !part.trim().eq_ignore_ascii_case("archive"));
    parts.find_map(|(_, part)| of_all(&part))
}

/// A line that serves as a heading without being one, such as `**Someday**` or `Later:`.
pub fn is_label(line: &str) -> bool {
    let is_bold = ["**", "__"].iter().any(|mark| line.starts_with(mark) && line.trim_end_matches(':').ends_with(mark));
    (is_bold || (line.ends_with(':') && line.starts_with(char::is_alphanumeric)))
        && line.split_whitespace().count() <= 5
}
