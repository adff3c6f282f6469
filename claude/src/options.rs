//! Claude Code's command line.

/// How many words follow an option.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Takes {
    Nothing,
    One,
    /// One, unless another option comes first.
    Optional,
    /// All up to the next option.
    Several,
}

/// What an option means for a process that takes the work over.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bearing {
    /// It makes the worker what it is.
    Worker,
    /// It can keep the worker from something.
    Restricts,
    /// It lets the worker do more, or lets more reach it.
    Widens,
    /// It is about this one session, or this one start.
    Session,
    Unknown,
}

/// The spellings of one option are joined by `|`, and we call it by the first.
#[rustfmt::skip]
const KNOWN: [(Bearing, Takes, &str); 14] = {
    use {Bearing::*, Takes::*};
    [
        (Restricts, Nothing, "--bare --safe-mode --restricted --strict-mcp-config --disable-slash-commands --no-chrome"),
        (Restricts, One, "--agent --permission-mode --settings --managed-settings --setting-sources"),
        (Restricts, Several, "--disallowedTools|--disallowed-tools --tools"),
        (Worker, Nothing, "--brief --ide --verbose --ax-screen-reader --exclude-dynamic-system-prompt-sections"),
        (Worker, One, "--model --fallback-model --advisor --effort --agents --autocompact --system-prompt \
            --system-prompt-file --append-system-prompt --append-system-prompt-file --append-subagent-system-prompt \
            --append-subagent-system-prompt-file --system-prompt-snapshot --plan-mode-instructions --plugin-dir \
            --plugin-url --teammate-mode --thinking --thinking-display --max-thinking-tokens --fast-mode"),
        (Worker, Several, "--mcp-config --betas"),
        (Widens, Nothing, "--dangerously-skip-permissions --allow-dangerously-skip-permissions --chrome"),
        (Widens, One, "--permission-prompt-tool"),
        (Widens, Optional, "--remote-control|--rc"),
        (Widens, Several, "--allowedTools|--allowed-tools --add-dir --channels --dangerously-load-development-channels"),
        (Session, Nothing, "--print|-p --continue|-c --help|-h --version|-v --fork-session --reply-on-resume --tmux \
            --bg|--background --no-session-persistence --include-hook-events --include-partial-messages \
            --replay-user-messages --forward-subagent-text --allow-account-switch --init --maintenance --desktop"),
        (Session, One, "--session-id --name|-n --output-format --input-format --json-schema --max-turns \
            --max-budget-usd --task-budget --debug-file --permission-prompts --prefill --resume-session-at \
            --environment --remote-control-session-name-prefix"),
        (Session, Optional, "--resume|-r --debug|-d --worktree|-w --from-pr --teleport --cloud --prompt-suggestions"),
        (Session, Several, "--file"),
    ]
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Flag {
    pub name: String,
    pub values: Vec<String>,
    pub bearing: Bearing,
}

impl Flag {
    fn named(spelling: &str) -> (Self, Takes) {
        let options = KNOWN.iter().flat_map(|(bearing, takes, all)| all.split(' ').map(|one| (*bearing, *takes, one)));
        let mut matching = options.filter(|(.., spellings)| spellings.split('|').any(|known| known == spelling));
        let (bearing, takes, spellings) = matching.next().unwrap_or((Bearing::Unknown, Takes::Optional, spelling));
        (Self { name: spellings.split('|').take(1).collect(), values: Vec::new(), bearing }, takes)
    }

    pub fn with_value(name: &str, value: impl Into<String>) -> Self {
        Self { values: vec![value.into()], ..Self::named(name).0 }
    }
}

/// Flags as the words of a command line.
pub fn words<'a>(flags: impl IntoIterator<Item = &'a Flag>) -> Vec<String> {
    flags.into_iter().flat_map(|flag| [&flag.name].into_iter().chain(&flag.values)).cloned().collect()
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Options {
    pub flags: Vec<Flag>,
    /// The words that belong to no option. The first is the prompt.
    pub operands: Vec<String>,
}

fn is_option(word: &str) -> bool {
    word.len() > 1 && word.starts_with('-')
}

impl Options {
    /// An option that we do not know is taken to have a value, if one follows.
    pub fn parse(arguments: Vec<String>) -> Self {
        let (mut parsed, mut rest) = (Self::default(), std::collections::VecDeque::from(arguments));
        while let Some(word) = rest.pop_front() {
            if word == "--" {
                parsed.operands.extend(rest.drain(..));
                continue;
            } else if !is_option(&word) {
                parsed.operands.push(word);
                continue;
            }
            let (spelling, mut attached) = match word.starts_with("--") {
                true => word.split_once('=').map_or((&*word, None), |(name, value)| (name, Some(value))),
                false => word.split_at_checked(2).map_or((&*word, None), |(name, more)| (name, Some(more))),
            };
            let (mut flag, takes) = Flag::named(spelling);
            // As in `-pc`.
            if let Some(more) =
                attached.take_if(|more| spelling.len() == 2 && (takes == Takes::Nothing || more.is_empty()))
            {
                (!more.is_empty()).then(|| rest.push_front(format!("-{more}")));
            }
            flag.values.extend(attached.map(String::from));
            let (required, most) = match takes {
                _ if attached.is_some() => (0, 0),
                Takes::Nothing => (0, 0),
                Takes::One => (1, 1),
                Takes::Optional => (0, 1),
                Takes::Several => (1, usize::MAX),
            };
            while let Some(next) = rest.front().filter(|_| flag.values.len() < most) {
                if flag.values.len() >= required && is_option(next) {
                    break;
                }
                flag.values.extend(rest.pop_front());
            }
            parsed.flags.push(flag);
        }
        parsed
    }

    pub fn has(&self, name: &str) -> bool {
        self.flags.iter().any(|flag| flag.name == name)
    }

    pub fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.flags.iter().filter(move |flag| flag.name == name).flat_map(|flag| &flag.values).map(String::as_str)
    }

    /// The last one wins.
    pub fn value(&self, name: &str) -> Option<&str> {
        self.values(name).last()
    }

    /// The entries of a list of tools or rules. Commas and spaces part them, except within brackets.
    pub fn list(&self, name: &str) -> Vec<String> {
        let entries = self.values(name).flat_map(|value| {
            let mut depth = 0_i32;
            value.split(move |c| {
                depth += i32::from(c == '(') - i32::from(c == ')');
                depth <= 0 && (c == ',' || c == ' ')
            })
        });
        entries.filter(|entry| !entry.is_empty()).map(String::from).collect()
    }
}
