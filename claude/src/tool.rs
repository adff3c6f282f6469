//! The few tools whose input or result means something to us.

use std::ops::Range;
use std::path::{Path, PathBuf};

use ctxswitch_rules::chain::SaidKind;
use ctxswitch_rules::seat::{CallId, Fact, TaskId, ToolUse};
use ctxswitch_rules::text;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::lossy::{Text, field};

/// The tools that hooks are most often written for.
pub const COMMON: &[&str] =
    &["Agent", "Bash", "Edit", "Glob", "Grep", "NotebookEdit", "Read", "Task", "WebFetch", "WebSearch", "Write"];

/// The tools that leave nothing behind, or only a shell or an agent that hooks and the transcript show.
#[rustfmt::skip]
const FOLLOWED: &[&str] = &[
    "AskUserQuestion", "EnterPlanMode", "EnterWorktree", "ExitPlanMode", "ExitWorktree", "LSP", "ListMcpResourcesTool",
    "Monitor", "PowerShell", "ReadMcpResourceTool", "Skill", "SubagentHandback", "TaskCreate", "TaskGet", "TaskList",
    "TaskOutput", "TaskStop", "TaskUpdate", "TodoWrite", "ToolSearch",
];

/// How many words of a shell's line are tried as paths.
const MAX_PATHS: usize = 200;

/// The tools whose PostToolUse we need. PostToolBatch covers the others.
pub const POST_TOOL_MATCHER: &str = "Read|Agent|Task|TaskStop|AskUserQuestion|ExitPlanMode";

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ToolCall<'a> {
    pub tool_name: String,
    pub(crate) tool_use_id: CallId,
    #[serde(borrow)]
    pub(crate) tool_input: Option<&'a RawValue>,
    /// A batch has results only as text.
    pub(crate) tool_response: Option<&'a RawValue>,
}

/// The files that a call names.
pub struct FileUse {
    pub paths: Vec<PathBuf>,
    pub writes: bool,
    /// Whether reading or writing them is all that it does.
    pub does_no_more: bool,
}

impl FileUse {
    /// Every word of a line may be a path. Only a plain `cat` or the like is known to do no more than read them.
    fn of_line(line: &str) -> Self {
        let words = shlex::split(line).unwrap_or_default();
        // That folder is named for ctxswitch itself, which has checks of its own.
        let state_dir = words.iter().enumerate().find_map(|(index, word)| match word.split_once('=') {
            Some(("--state-dir" | "CTXSWITCH_STATE_DIR", dir)) => Some(dir),
            _ => words.get(index + 1).filter(|_| word == "--state-dir").map(String::as_str),
        });
        let state_dir = state_dir.map(|dir| dir.trim_end_matches(';'));
        let is_plain = !line.contains(|c: char| ";&|<>`$(){}*?[]!#\\\n\r".contains(c));
        let is_count = |word: &str| {
            word.trim_start_matches(['-', '+']).trim_start_matches(['n', 'c']).bytes().all(|byte| byte.is_ascii_digit())
        };
        if is_plain && words.first().is_some_and(|program| ["cat", "head", "tail"].contains(&program.as_str())) {
            let is_option = |word: &&String| is_count(word) && (word.starts_with(['-', '+']) || words[0] != "cat");
            let paths = words[1..].iter().filter(|word| !is_option(word)).map(PathBuf::from).collect();
            return Self { paths, writes: false, does_no_more: true };
        }
        // A path with a space in it is whole only among the words, and one in a substitution only among the pieces.
        let pieces = line.split(|c: char| c.is_whitespace() || "\"'`;&|<>()=".contains(c)).map(String::from);
        let pieces = pieces.filter(|piece| !words.iter().any(|word| word.starts_with(&format!("{piece} "))));
        let whole =
            words.iter().map(|word| word.trim_end_matches([';', ')']).to_owned()).filter(|word| word.contains(' '));
        let is_path = |word: &String| word.contains(std::path::is_separator) && Some(word.as_str()) != state_dir;
        Self {
            paths: pieces.chain(whole).filter(is_path).take(MAX_PATHS).map(PathBuf::from).collect(),
            writes: false,
            does_no_more: false,
        }
    }
}

impl ToolCall<'_> {
    /// A shell's line is looked at only if it has `mark` in it.
    pub fn file_use(&self, mark: &str) -> Option<FileUse> {
        #[derive(Deserialize)]
        struct Input {
            #[serde(alias = "file_path", alias = "notebook_path")]
            path: Option<PathBuf>,
            pattern: Option<Text>,
            command: Option<Text>,
        }
        let (input, name) = (self.tool_input?, self.tool_name.as_str());
        let is_shell = matches!(name, "Bash" | "PowerShell" | "Monitor") && input.get().contains(mark);
        let writes = matches!(name, "Write" | "Edit" | "NotebookEdit");
        let input: Input = field((is_shell || writes || matches!(name, "Read" | "Grep" | "Glob")).then_some(input))?;
        if is_shell {
            return input.command.map(|line| FileUse::of_line(&line.0));
        }
        let pattern = input
            .pattern
            .filter(|_| name == "Glob")
            .map(|pattern| input.path.clone().unwrap_or_default().join(pattern.0));
        Some(FileUse { paths: Vec::from_iter(pattern.or(input.path)), writes, does_no_more: true })
    }

    pub(crate) fn call(&self, is_work: bool) -> ToolUse {
        let (id, name, is_answer) =
            (self.tool_use_id.clone(), self.tool_name.clone(), self.tool_name == "StructuredOutput");
        ToolUse { id, name, is_work, may_linger: self.may_linger(), is_answer }
    }

    /// For a call in a batch: whether the model was given these words in place of a result.
    pub fn was_answered_with(&self, words: &str) -> bool {
        self.tool_response.is_some_and(|response| text::head(response.get(), words.len() + 100).contains(words))
    }

    /// What it does, without what the agent says of it. `None` if it does nothing but talk, wait or keep books.
    pub(crate) fn deed(&self) -> Option<String> {
        let mut input: serde_json::Map<String, serde_json::Value> = field(self.tool_input)?;
        input.retain(|name, _| !matches!(name.as_str(), "description" | "timeout" | "reason" | "prompt"));
        let is_idle = |line: &str| {
            let mut programs =
                line.split([';', '&', '|', '\n']).filter_map(|command| command.split_whitespace().next());
            !line.contains(['>', '`', '('])
                && programs.all(|name| ["echo", "printf", "sleep", "true", ":"].contains(&name))
        };
        let is_idle = input.get("command").and_then(|line| line.as_str()).is_some_and(is_idle);
        (!is_idle && !self.is_bookkeeping()).then(|| format!("{} {}", self.tool_name, serde_json::Value::from(input)))
    }

    /// A tool that we do not know may, as a workflow or a schedule does.
    fn may_linger(&self) -> bool {
        let has = |json: Option<&RawValue>, word| json.is_some_and(|json| json.get().contains(word));
        match self.tool_name.as_str() {
            "Agent" | "Task" => has(self.tool_input, "\"remote\"") || has(self.tool_input, "\"name\":"),
            // Claude Code moves a slow call to the background, and its result then says so.
            name if name.starts_with("mcp__") => has(self.tool_response, "background"),
            name => !(COMMON.contains(&name) || FOLLOWED.contains(&name)),
        }
    }

    /// Whether `output` is of the kind that the tool has returned. An MCP tool can return anything.
    pub fn could_return(&self, output: &serde_json::Value) -> bool {
        let is_object = self.tool_response.is_some_and(|response| response.get().starts_with('{'));
        !output.is_null() && (output.is_object() || !is_object || self.tool_name.starts_with("mcp__"))
    }

    /// The file that a Read, Write or Edit names.
    pub fn file(&self) -> Option<PathBuf> {
        #[derive(Deserialize)]
        struct Input {
            file_path: PathBuf,
        }
        let is_file_tool = matches!(self.tool_name.as_str(), "Read" | "Write" | "Edit");
        field::<Input>(self.tool_input.filter(|_| is_file_tool)).map(|input| input.file_path)
    }

    /// Whether it only keeps the agent's own books, or runs one ctxswitch command and nothing else.
    pub fn is_bookkeeping(&self) -> bool {
        #[derive(Deserialize)]
        struct Input {
            command: String,
        }
        match self.tool_name.as_str() {
            "TodoWrite" | "TaskCreate" | "TaskUpdate" | "TaskList" | "TaskGet" | "ToolSearch" => true,
            "Bash" | "PowerShell" => {
                let input = self.tool_input.filter(|input| input.get().contains("ctxswitch"));
                field::<Input>(input).is_some_and(|input| own_subcommand(&input.command).is_some())
            }
            _ => false,
        }
    }

    /// A message sets a resting teammate to work again.
    pub fn starts_agent(&self) -> bool {
        matches!(self.tool_name.as_str(), "Agent" | "Task" | "SendMessage")
    }

    /// For a call in a batch that tried to change `file`: what the model was answered, as one short line.
    pub fn result_of_writing(&self, file: &Path) -> Option<String> {
        (self.tool_name != "Read" && ctxswitch_sys::file::is_same(&self.file()?, file)).then_some(())?;
        let result = field::<Text>(self.tool_response).map(|result| result.0).filter(|result| !result.is_empty());
        Some(text::sanitize_line(&text::clip(&result.unwrap_or("the call was denied, or failed".into()), 300)))
    }

    /// For a call in a batch: whether it tried to change `file`, and the model was given a result.
    pub fn is_answered_write(&self, file: &Path) -> bool {
        self.tool_response.is_some() && self.result_of_writing(file).is_some()
    }

    pub(crate) fn worker_fact(&self) -> Option<Fact> {
        #[derive(Deserialize)]
        struct Agent {
            #[serde(rename = "agentId")]
            id: TaskId,
            status: String,
        }
        #[derive(Deserialize)]
        struct Stopped {
            task_id: TaskId,
        }
        let call = self.tool_use_id.clone();
        match self.tool_name.as_str() {
            "Agent" | "Task" => field::<Agent>(self.tool_response).map(|agent| match agent.status.as_str() {
                "completed" => Fact::WorkerCompleted(agent.id, call),
                _ => Fact::WorkerLaunched(agent.id),
            }),
            "TaskStop" => field::<Stopped>(self.tool_response).map(|stopped| Fact::WorkerKilled(stopped.task_id, call)),
            _ => None,
        }
    }

    /// The lines that a Read returned, from 1. `None` for the `file_unchanged` that answers a repeated one.
    pub fn page(&self) -> Option<Range<u64>> {
        #[derive(Deserialize)]
        struct Response {
            file: File,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct File {
            start_line: u64,
            num_lines: u64,
            #[serde(default)]
            truncated_by_token_cap: bool,
        }
        let file = field::<Response>(self.tool_response)?.file;
        // A read that hit the cap reports success, and its last line may be cut.
        let whole_lines = file.num_lines.saturating_sub(file.truncated_by_token_cap.into());
        Some(file.start_line..file.start_line.saturating_add(whole_lines))
    }

    /// For a call in a batch: what the model was shown, if the call names one of these.
    pub fn output_if_naming(&self, names: &[&str]) -> Option<String> {
        names.iter().any(|name| self.tool_input.is_some_and(|input| input.get().contains(name))).then_some(())?;
        field::<Text>(self.tool_response).map(|result| result.0)
    }

    /// What a dialog about this call asks: the agent's question, or what it wants to do.
    pub fn question(&self) -> String {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Input {
            questions: Vec<Input>,
            #[serde(alias = "command", alias = "file_path", alias = "url", alias = "plan")]
            question: Text,
        }
        let input: Input = field(self.tool_input).unwrap_or_default();
        let asked = match self.tool_name.as_str() {
            "AskUserQuestion" => Vec::from_iter(input.questions.into_iter().map(|one| one.question.0)).join(" "),
            "ExitPlanMode" => format!("Approve this plan? {}", input.question.0),
            name => format!("{name}: {}", input.question.0),
        };
        text::one_line(&text::clip(asked.trim_end_matches([':', ' ']), 600))
    }

    /// What the user said through this tool.
    pub fn user_words(&self) -> Option<(SaidKind, String)> {
        #[derive(Deserialize)]
        struct Answers {
            answers: serde_json::Map<String, serde_json::Value>,
            #[serde(default)]
            annotations: std::collections::BTreeMap<String, Annotation>,
        }
        #[derive(Deserialize)]
        struct Annotation {
            notes: Option<Text>,
        }
        #[derive(Deserialize)]
        struct Plan {
            plan: Text,
        }
        match self.tool_name.as_str() {
            "AskUserQuestion" => {
                let given: Answers = field(self.tool_response).or_else(|| field(self.tool_input))?;
                let pair = |(question, answer): (&String, &serde_json::Value)| {
                    let answer = answer.as_str().map_or_else(|| answer.to_string(), str::to_owned);
                    let notes = given.annotations.get(question).and_then(|annotation| annotation.notes.as_ref());
                    let notes = notes.map(|notes| format!("\nA: {}", notes.0)).unwrap_or_default();
                    format!("Q: {}\nA: {answer}{notes}", text::sanitize_line(question))
                };
                Some((SaidKind::Answer, given.answers.iter().map(pair).collect::<Vec<_>>().join("\n")))
            }
            "ExitPlanMode" => {
                let approved: Plan = field(self.tool_response).or_else(|| field(self.tool_input))?;
                Some((SaidKind::Plan, approved.plan.0))
            }
            _ => None,
        }
    }
}

/// What follows `ctxswitch`, if a shell's line runs that and nothing else.
pub fn own_subcommand(line: &str) -> Option<String> {
    let words = shlex::split(line.strip_suffix("2>&1").unwrap_or(line).trim_start_matches("& "))?;
    let has_operator = |word: &String| word.contains([';', '&', '|', '>', '`']) || word.contains("$(");
    let is_ours = words.first()?.rsplit(['/', '\\']).next()?.trim_end_matches(".exe") == "ctxswitch";
    (is_ours && !line.trim().contains('\n') && !words.iter().any(has_operator))
        .then(|| words.get(1).cloned().unwrap_or_default())
}

/// What [`ToolCall::question`] has said, without a call's arguments. They can hold a key that no rule would find.
pub fn without_arguments(question: &str) -> &str {
    let is_tool =
        |name: &&str| COMMON.contains(name) || name.starts_with("mcp__") || ["PowerShell", "Monitor"].contains(name);
    question.split_once(": ").map(|(name, _)| name).filter(is_tool).unwrap_or(question)
}

/// Like [`without_arguments`], with the program of a command.
pub fn with_program_only(question: &str) -> String {
    let tool = without_arguments(question);
    let program =
        question.strip_prefix("Bash: ").and_then(|line| line.split(' ').next()).filter(|word| !word.contains('='));
    program.map_or(tool.into(), |program| format!("{tool}: {program} …"))
}
