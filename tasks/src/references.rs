//! The tasks that a text names after words such as "depends on".

use std::collections::BTreeMap;

use crate::checkbox::given_id;
use crate::list::Task;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    After,
    Before,
}

/// Whatever follows one of these is meant as an order.
const CERTAIN: [&str; 9] = [
    "depends on",
    "depend on",
    "dependent on",
    "depending on",
    "depends",
    "deps",
    "dependencies",
    "blocked by",
    "blocked on",
];
/// These are common in plain prose too.
const AFTER: [&str; 12] = [
    "after",
    "requires",
    "needs",
    "not before",
    "once",
    "when",
    "following",
    "builds on",
    "wait for",
    "waits for",
    "waiting for",
    "waiting on",
];
const BEFORE: [&str; 2] = ["before", "blocks"];
const JOINERS: [&str; 10] = [",", ";", "/", "and", "&", "+", "-", "task", "tasks", "both"];
const RANGE_MARKS: [&str; 4] = ["..", "–", "through", "to"];

/// The letters and the number of an id, so that `T12` and `t012` are the same. A bare number has no letters.
type Id = (String, Vec<u64>);

fn id_of(word: &str) -> Option<Id> {
    let word = word.trim_matches(|c| "*_`~[]():.,".contains(c)).to_uppercase();
    let (prefix, number) = word.split_at(word.find(|c: char| c.is_ascii_digit())?);
    (prefix.is_empty() || given_id(&word).is_some()).then_some(())?;
    Some((prefix.trim_end_matches('-').into(), number.split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?))
}

/// The words and marks up to the end of the sentence, or of the brackets that it began in.
fn tokens(text: &str) -> Vec<String> {
    let mut depth = 0;
    let is_end = |c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth < 0 || c == '!' || c == '?'
    };
    let sentence = text.split(is_end).next().unwrap_or_default().replace("..", " – ");
    let sentence = sentence.split(". ").next().unwrap_or_default().replace("'s", " s").replace("’s", " s");
    let spaced = [",", ";", "/", "&", "+", "–"]
        .iter()
        .fold(sentence.replace('—', "–"), |all, mark| all.replace(mark, &format!(" {mark} ")));
    let words = spaced.split(|c: char| c.is_whitespace() || "*_`:[]()".contains(c)).filter(|word| !word.is_empty());
    // `T1-T3` is a range, and `AB-7` an id.
    let split = |word: &str| {
        let ends = word.match_indices('-').map(|(at, _)| (&word[..at], &word[at + 1..]));
        let range = ends.into_iter().find(|(from, to)| id_of(from).is_some() && id_of(to).is_some());
        range.map_or(vec![word.into()], |(from, to)| [from, "–", to].map(String::from).into())
    };
    words.flat_map(split).collect()
}

pub struct Ids<'a> {
    tasks: &'a [Task],
    places: BTreeMap<Id, Vec<usize>>,
}

impl<'a> Ids<'a> {
    pub fn of(tasks: &'a [Task]) -> Self {
        let mut places = BTreeMap::<_, Vec<_>>::new();
        for (place, task) in tasks.iter().enumerate() {
            let first = task.outline.title.split_whitespace().next().and_then(id_of);
            first.into_iter().for_each(|id| places.entry(id).or_default().push(place));
        }
        Self { tasks, places }
    }

    /// The tasks whose ids stand anywhere in this text.
    pub fn mentioned_in(&self, text: &str) -> impl Iterator<Item = usize> {
        let ids = text.split(|c: char| c.is_whitespace() || ",;/'’".contains(c)).filter_map(id_of);
        ids.filter(|(letters, _)| !letters.is_empty()).filter_map(|id| self.places.get(&id)).flatten().copied()
    }

    /// An error says which id is wrong, and how.
    pub fn named_in(&self, text: &str) -> Result<Vec<(Direction, usize)>, String> {
        let text = text.to_lowercase().replace("depends-on", "depends on").replace("blocked-by", "blocked by");
        let (phrases, mut found) = (CERTAIN.iter().chain(&AFTER).chain(&BEFORE), Vec::new());
        for (at, phrase) in phrases.flat_map(|phrase| text.match_indices(phrase)) {
            let (before, rest) = (&text[..at], &text[at + phrase.len()..]);
            let is_word = !before.ends_with(char::is_alphanumeric) && !rest.starts_with(char::is_alphanumeric);
            if is_word && !["not ", "n't ", "no longer "].iter().any(|word| before.ends_with(word)) {
                let direction = if BEFORE.contains(&phrase) { Direction::Before } else { Direction::After };
                let named = self.in_clause(&tokens(rest), before.ends_with('('), CERTAIN.contains(&phrase))?;
                found.extend(named.into_iter().map(|place| (direction, place)));
            }
        }
        Ok(found)
    }

    /// The clause must begin with an id. A later one counts if it follows a word such as "and".
    fn in_clause(&self, tokens: &[String], is_bracketed: bool, is_certain: bool) -> Result<Vec<usize>, String> {
        let opens_another = |token: &&String| BEFORE.contains(&token.as_str()) || AFTER.contains(&token.as_str());
        let tokens = Vec::from_iter(tokens.iter().take_while(|token| !opens_another(token)).map(String::as_str));
        let is_glue = |token: &str| JOINERS.contains(&token) || RANGE_MARKS.contains(&token);
        let has_only_ids = tokens.iter().all(|token| is_glue(token) || id_of(token).is_some());
        let (mut found, mut last) = (Vec::new(), None::<(usize, Id)>);
        for (index, token) in tokens.iter().enumerate().filter(|(_, token)| !is_glue(token)) {
            // A bare number is mostly a count.
            let Some(id) = id_of(token).filter(|(letters, _)| !letters.is_empty() || has_only_ids) else {
                if last.is_none() {
                    break;
                }
                continue;
            };
            let before = index.checked_sub(1).map_or(",", |before| tokens[before]);
            let from =
                last.replace((index, id.clone())).filter(|(at, _)| at + 2 == index && RANGE_MARKS.contains(&before));
            if from.is_some() || JOINERS.contains(&before) {
                let is_followed_by_words = tokens.get(index + 1).is_some_and(|next| !is_glue(next));
                let is_meant = is_certain || is_bracketed || !is_followed_by_words;
                found.extend(self.place_of(&id, token, is_meant, is_bracketed && has_only_ids)?);
            }
            let range = from.map(|(_, from)| from).filter(|from| from.0 == id.0 && *from < id);
            found.extend(
                range.into_iter().flat_map(|from| self.places.range(from..id.clone())).flat_map(|(_, places)| places),
            );
        }
        Ok(found)
    }

    /// A word such as "UTF8" is no id unless the list has such ids, or it `is_alone` in its brackets. One that may be mere
    /// prose, and so is not `is_meant` as an order, refuses nothing.
    fn place_of(&self, id: &Id, written: &str, is_meant: bool, is_alone: bool) -> Result<Option<usize>, String> {
        let has_such_ids =
            || self.tasks.iter().filter_map(|task| id_of(given_id(&task.outline.title)?)).any(|it| it.0 == id.0);
        let is_year = id.0.is_empty() && id.1[0] > self.tasks.len() as u64;
        match self.places.get(id).map(Vec::as_slice) {
            Some([place]) => Ok(Some(*place)),
            Some(places) if is_meant => {
                let lines = Vec::from_iter(places.iter().map(|place| self.tasks[*place].line.to_string()));
                Err(format!(
                    "{}, which is the id of the tasks on lines {}",
                    written.to_uppercase(),
                    lines.join(" and ")
                ))
            }
            None if is_meant && !is_year && (is_alone || has_such_ids()) => Err(format!(
                "{}, and there is no such task. An id such as T1 begins its task's text",
                written.trim_end_matches('.').to_uppercase()
            )),
            _ => Ok(None),
        }
    }
}
