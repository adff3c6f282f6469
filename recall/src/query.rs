//! The words that are looked for, in any order and letter case.

use ctxswitch_rules::error::{Error, Result};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use unicode_normalization::UnicodeNormalization;

use crate::escapes;

/// One bit for each word of a query.
pub(crate) type Words = u16;

#[derive(Clone)]
pub struct Query {
    /// These match text both as it is, and as JSON writes it.
    words: Vec<RegexMatcher>,
    /// These find the lines that may hold a word: those that do, and those where an escape sequence could split one.
    candidate_in_text: RegexMatcher,
    candidate_in_json: RegexMatcher,
    /// The words side by side, in their order, and not within longer ones.
    phrase: RegexMatcher,
}

fn pattern(word: &str) -> String {
    let of_form = |form: String| {
        let escape = |c: char| match c {
            '"' => r#"\\*""#.into(),
            '\\' => r"\\+".into(),
            c if c.is_ascii_alphanumeric() => c.to_string(),
            c => format!(r"\x{{{:x}}}", u32::from(c)),
        };
        String::from_iter(form.chars().map(escape))
    };
    // In capitals, ß is written SS, and a Turkish i is İ.
    let lower = word.replace('İ', "i").to_lowercase();
    let dotted = lower.strip_prefix('i').map_or(lower.clone(), |rest| format!("İ{rest}"));
    let spellings = [word.into(), lower.replace('ß', "ss"), lower.replace("ss", "ß"), dotted];
    let mut forms =
        Vec::from_iter(spellings.iter().flat_map(|word| [word.nfc().collect(), word.nfd().collect()]).map(of_form));
    forms.sort();
    forms.dedup();
    format!("(?:{})", forms.join("|"))
}

fn compile(pattern: &str) -> Result<RegexMatcher> {
    let built = RegexMatcherBuilder::new().case_insensitive(true).line_terminator(Some(b'\n')).build(pattern);
    built.map_err(|_| Error::refused("these words are too long to search for", "Give a few short ones."))
}

impl Query {
    pub fn new(arguments: &[String]) -> Result<Self> {
        let joined = arguments.join("\n");
        let all = escapes::strip(&joined);
        let bare = |word| {
            Some(str::trim_matches(word, [',', '?', '`', '"', '\''])).filter(|bare| !bare.is_empty()).unwrap_or(word)
        };
        let patterns = Vec::from_iter(all.split_whitespace().map(bare).map(pattern));
        let any_word = patterns.join("|");
        if !(1..=Words::BITS as usize).contains(&patterns.len()) {
            return Err(Error::refused(format!("give 1 to {} words to search for", Words::BITS), ""));
        }
        Ok(Self {
            words: patterns.iter().map(|pattern| compile(pattern)).collect::<Result<_>>()?,
            candidate_in_text: compile(&format!("{any_word}|{}", escapes::START_IN_TEXT))?,
            candidate_in_json: compile(&format!("{any_word}|{}", escapes::START_IN_JSON))?,
            phrase: compile(&format!(r"\b{{start-half}}{}\b{{end-half}}", patterns.join(r"[ \t,]+")))?,
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.words.len()
    }

    pub(crate) fn candidates(&self, is_json: bool) -> &RegexMatcher {
        if is_json { &self.candidate_in_json } else { &self.candidate_in_text }
    }

    pub(crate) fn words_in(&self, text: &[u8]) -> Words {
        self.words.iter().enumerate().map(|(index, word)| Words::from(word.is_match(text) == Ok(true)) << index).sum()
    }

    pub(crate) fn is_phrase_in(&self, text: &str) -> bool {
        self.phrase.is_match(text.as_bytes()) == Ok(true)
    }

    /// Where the phrase, or else the rarest of `by_rarity`, first stands.
    pub(crate) fn position_in(&self, text: &str, by_rarity: &[usize]) -> usize {
        let matchers = std::iter::once(&self.phrase).chain(by_rarity.iter().map(|index| &self.words[*index]));
        matchers.filter_map(|matcher| matcher.find(text.as_bytes()).ok()?).next().map_or(0, |found| found.start())
    }
}
