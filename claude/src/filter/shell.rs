//! The commands in a line of Bash, as far as an `if` needs them.

use std::iter::Peekable;
use std::str::Chars;

const KEYWORDS: [&str; 11] = ["if", "for", "while", "until", "case", "select", "function", "coproc", "time", "!", "[["];
/// Programs that run the command in their arguments.
#[rustfmt::skip]
const WRAPPERS: [&str; 16] = [
    "builtin", "command", "doas", "env", "exec", "flock", "ionice", "nice", "noglob", "nohup", "setsid", "stdbuf",
    "sudo", "timeout", "watch", "xargs",
];
const MAX_WRAPPER_WORDS: usize = 64;
const MAX_DEPTH: u8 = 16;

#[derive(Default)]
pub struct Commands {
    /// Each one's words, without quotes, leading assignments or redirections.
    pub lines: Vec<String>,
    /// Whether some word is known only when it runs.
    pub has_expansions: bool,
}

/// `None` for anything beyond lists, pipes and substitutions of simple commands.
pub fn commands(script: &str) -> Option<Commands> {
    let mut found = Commands::default();
    read_list(&mut script.chars().peekable(), None, &mut found, 0).map(|()| found)
}

#[derive(Default)]
struct Command {
    words: Vec<String>,
    word: Option<String>,
    /// Whether the next word is the file of a redirection.
    is_redirected: bool,
}

impl Command {
    fn word(&mut self) -> &mut String {
        self.word.get_or_insert_default()
    }

    fn end_word(&mut self) {
        let Some(word) = self.word.take() else { return };
        if !(std::mem::take(&mut self.is_redirected) || (self.words.is_empty() && is_assignment(&word))) {
            self.words.push(word);
        }
    }

    fn end(&mut self, found: &mut Commands) -> Option<()> {
        self.end_word();
        let words = std::mem::take(self).words;
        let Some(program) = words.first() else { return Some(()) };
        // We do not know each wrapper's options, so its command may start at any word.
        let starts =
            if WRAPPERS.contains(&program.rsplit('/').next()?) { words.len().min(MAX_WRAPPER_WORDS) } else { 1 };
        found.lines.extend((0..starts).map(|start| words[start..].join(" ")));
        (!KEYWORDS.contains(&program.as_str()) && !program.contains(['$', '*', '?'])).then_some(())
    }
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| name.chars().all(|c| c.is_ascii_alphanumeric() || "_+".contains(c)))
}

/// Reads up to `closer`, or to the end if there is none.
fn read_list(chars: &mut Peekable<Chars<'_>>, closer: Option<char>, found: &mut Commands, depth: u8) -> Option<()> {
    let (mut command, mut in_quotes) = (Command::default(), false);
    (depth < MAX_DEPTH).then_some(())?;
    loop {
        let next = chars.next();
        if next == closer && !in_quotes {
            return command.end(found);
        }
        match next? {
            '\\' => match chars.next()? {
                '\n' => {}
                escaped => command.word().push(escaped),
            },
            '"' => (in_quotes, _) = (!in_quotes, command.word()),
            '$' if matches!(chars.peek(), Some('{' | '\'' | '[')) => return None,
            start @ ('$' | '`') => {
                found.has_expansions = true;
                command.word().push('$');
                if let Some(closer) = if start == '`' { Some('`') } else { chars.next_if_eq(&'(').map(|_| ')') } {
                    read_list(chars, Some(closer), found, depth + 1)?;
                }
            }
            c if in_quotes => command.word().push(c),
            '\'' => {
                command.word().extend(std::iter::from_fn(|| chars.next_if(|c| *c != '\'')));
                chars.next()?;
            }
            '#' if command.word.is_none() => while chars.next_if(|c| *c != '\n').is_some() {},
            ' ' | '\t' => command.end_word(),
            '&' if chars.peek() == Some(&'>') => command.end_word(),
            ';' | '&' | '|' | '\n' => command.end(found)?,
            '<' if chars.peek() == Some(&'<') => return None,
            '<' | '>' => {
                command.word.take_if(|descriptor| descriptor.chars().all(|c| c.is_ascii_digit()));
                command.end_word();
                chars.next_if(|c| matches!(c, '>' | '&' | '|'));
                command.is_redirected = true;
            }
            '(' | ')' | '{' | '}' => return None,
            c => command.word().push(c),
        }
    }
}
