//! What one line says of a task: its mark, its id, and whether it is struck out.

/// Words that people put in the box of a task that is not done.
const OPEN_WORDS: [&str; 7] = ["todo", "wip", "doing", "in progress", "blocked", "waiting", "later"];
/// How a remark that explains a struck-out task can begin. None of them can begin an order.
const DROP_REMARKS: &str = "dropped,cancelled,canceled,skipped,obsolete,done,\
                            unneeded,unnecessary,won't,wontfix,duplicate,superseded,moved to,deferred,postponed,n/a,\
                            out of scope,already,reason,because,too,no longer,no need,not needed,not required,not doing,won’t,outdated";
/// These are a remark only by themselves.
const DROP_ORDERS: [&str; 3] = ["drop", "cancel", "skip"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mark<'a> {
    Open,
    Done,
    Dropped,
    /// One of the user's own, such as `[!]`. It counts as open.
    Other(&'a str),
}

pub struct Checkbox<'a> {
    pub mark: Mark<'a>,
    /// It is empty if the task's words start on the next line.
    pub text: &'a str,
    /// Whether a bullet, a number or a heading's sign stands before it.
    pub is_item: bool,
}

/// What follows the bullets, numbers, letters, heading signs and emphasis that open a line.
pub fn after_bullets(mut line: &str) -> &str {
    loop {
        let numbered = line.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix(['.', ')']);
        let lettered = || line.strip_prefix(|c: char| c.is_ascii_alphabetic())?.strip_prefix(['.', ')']);
        match line.strip_prefix(['-', '*', '+', '•', '–', '#', '_']).or(numbered).or_else(lettered) {
            Some(rest) => line = rest.trim_start(),
            None => return line,
        }
    }
}

/// Takes more than GitHub does: any bullet or none, escaped brackets, and marks of the user's own.
pub fn checkbox(line: &str) -> Option<Checkbox<'_>> {
    let rest = after_bullets(line);
    let is_item = rest.len() < line.len();
    let (inside, text) = rest.trim_start_matches('\\').strip_prefix('[')?.split_once(']')?;
    // An emoji can be followed by a character that only picks its style.
    let inside = inside.trim_end_matches('\\').trim().trim_end_matches('\u{fe0f}');
    // A digit, a longer word, or anything outside a list, is more likely a footnote or a label.
    let is_own_mark = match inside.chars().count() {
        1 => !inside.starts_with(|c: char| c.is_ascii_digit()),
        length => length <= 3 && !inside.contains(char::is_alphanumeric),
    };
    let mark = match inside.to_lowercase().as_str() {
        "" | "/" | "~" => Mark::Open,
        "x" | "✓" | "✔" | "✅" | "☑" => Mark::Done,
        "-" => Mark::Dropped,
        "done" if is_item => Mark::Done,
        word if is_item && (is_own_mark || OPEN_WORDS.contains(&word)) => Mark::Other(inside),
        _ => return None,
    };
    let is_link = text.starts_with('(');
    (!is_link).then_some(Checkbox { mark, text: text.trim(), is_item })
}

/// Whether all but an id and a closing remark is struck through. New words in place of the old leave a task open.
pub fn is_struck_out(text: &str) -> bool {
    let text = ["<del>", "</del>", "<s>", "</s>"].iter().fold(text.to_owned(), |text, tag| text.replace(tag, "~~"));
    let parts = Vec::from_iter(text.split("~~"));
    let [before, _, between @ .., after] = &parts[..] else { return false };
    let has_words = |text: &str| text.contains(char::is_alphanumeric);

    !has_words(&before.replacen(given_id(before).unwrap_or_default(), "", 1))
        && !between.iter().step_by(2).any(|part| has_words(part))
        && (!has_words(after) || is_remark(after))
}

/// Whether what follows the struck-out words only says why they are. In doubt it is new work, which must not be lost.
fn is_remark(after: &str) -> bool {
    let after = after.to_lowercase().replace(" - ", ",");
    let clauses = after.split([',', ';', '(', ')', '[', ']', '—', '–']).flat_map(|clause| clause.split(". "));
    let mut clauses =
        clauses.map(|clause| clause.trim_matches(|c: char| !c.is_alphanumeric())).filter(|words| !words.is_empty());
    let opens = |words: &str, opening| {
        words.strip_prefix(opening).is_some_and(|rest: &str| !rest.starts_with(char::is_alphanumeric))
    };
    clauses.all(|words| DROP_ORDERS.contains(&words) || DROP_REMARKS.split(',').any(|opening| opens(words, opening)))
        && !after.contains("instead")
}

/// Capitals then digits, or `#` then digits, at the start of the text and however it is decorated.
pub fn given_id(text: &str) -> Option<&str> {
    let word = text.split_whitespace().next()?.trim_matches(|c| "*_`~[]():.,".contains(c));
    let prefix = word.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let letters = prefix.strip_suffix('-').unwrap_or(prefix);
    let is_prefix =
        letters == "#" || ((1..=10).contains(&letters.len()) && letters.bytes().all(|b| b.is_ascii_uppercase()));
    (is_prefix && prefix.len() < word.len()).then_some(word)
}
