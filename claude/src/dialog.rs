//! What a dialog about a call shows, and what Claude Code takes for an answer to it.

use ctxswitch_rules::answer::{Answer, DialogKind, OpenDialog};
use ctxswitch_rules::seat::DialogId;
use ctxswitch_rules::text;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::reply::DialogAnswer;
use crate::tool::ToolCall;

/// These say what a call does, and so come first.
const MAIN_FIELDS: [&str; 4] = ["command", "file_path", "url", "plan"];

pub struct AskedCall {
    tool: String,
    input: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Question {
    question: String,
    options: Vec<Choice>,
    multi_select: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice {
    label: String,
    description: String,
}

impl Question {
    /// The labels of the choices that an answer gives by number, unless the labels are numbers themselves.
    fn chosen(&self, answer: &str) -> Option<String> {
        self.options.iter().all(|choice| !choice.label.starts_with(|c: char| c.is_ascii_digit())).then_some(())?;
        let label =
            |number: &str| Some(self.options.get(number.trim().parse::<usize>().ok()?.checked_sub(1)?)?.label.as_str());
        Some(answer.split(',').map(label).collect::<Option<Vec<_>>>()?.join(", "))
    }
}

impl AskedCall {
    /// `None` unless all of its input can be shown.
    pub fn new(tool: &str, input: &str) -> Option<Self> {
        Some(Self { tool: tool.into(), input: serde_json::from_str(input).ok()? })
    }

    pub fn of(call: &ToolCall<'_>) -> Option<Self> {
        Self::new(&call.tool_name, call.tool_input?.get())
    }

    pub fn kind(&self) -> DialogKind {
        match self.tool.as_str() {
            "AskUserQuestion" => DialogKind::Question,
            "ExitPlanMode" => DialogKind::Plan,
            _ => DialogKind::Permission,
        }
    }

    pub fn shown_as(&self, id: DialogId) -> OpenDialog {
        let whole = if self.kind() == DialogKind::Question { self.questions_in_full() } else { self.fields_in_full() };
        let (tool, text) = (text::visible(&self.tool), text::visible(whole.trim_end_matches('\n')));
        OpenDialog { id, kind: self.kind(), tool, text, recorded: None, held_by_mod: None }
    }

    fn questions(&self) -> Vec<Question> {
        self.input.get("questions").and_then(|questions| Vec::deserialize(questions).ok()).unwrap_or_default()
    }

    fn questions_in_full(&self) -> String {
        let choice = |(Choice { label, description }, number): (&Choice, u32)| match description.as_str() {
            "" => format!("  {number}. {label}\n"),
            _ => format!("  {number}. {label}: {description}\n"),
        };
        let question = |it: &Question| {
            let several = if it.multi_select { " (any of these)" } else { "" };
            format!("{}{several}\n{}", it.question, String::from_iter(it.options.iter().zip(1..).map(choice)))
        };
        let questions = self.questions();
        let how = (questions.len() > 1).then(|| "Give a line for each question, or one answer for all.".into());
        questions.iter().map(question).chain(how).collect()
    }

    /// The later lines of a value are indented, so that none can pass for another field.
    fn fields_in_full(&self) -> String {
        let mut fields = Vec::from_iter(&self.input);
        fields.sort_by_key(|(name, _)| !MAIN_FIELDS.contains(&name.as_str()));
        let field = |(name, value): (&String, &Value)| {
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            format!("{name}: {value}").replace('\n', "\n  ") + "\n"
        };
        fields.into_iter().map(field).collect()
    }

    /// A bare allow is ignored for a question or a plan.
    pub fn decision(&self, answer: Answer) -> DialogAnswer {
        let mut input = self.input.clone();
        match answer {
            Answer::Deny(message) => return DialogAnswer::Deny { message: Some(message), interrupt: None },
            Answer::Words(words) => drop(input.insert("answers".into(), self.answers(&words).into())),
            Answer::Allow => {}
        }
        let updated_input = (self.kind() != DialogKind::Permission).then_some(input);
        DialogAnswer::Allow { updated_input, updated_permissions: None }
    }

    /// Several questions get a line each if there are as many lines, and otherwise each gets the whole reply.
    fn answers(&self, words: &str) -> Map<String, Value> {
        let (questions, lines) =
            (self.questions(), Vec::from_iter(words.lines().filter(|line| !line.trim().is_empty())));
        let answers =
            if questions.len() == lines.len() && lines.len() > 1 { lines } else { vec![words; questions.len()] };
        questions
            .into_iter()
            .zip(answers)
            .map(|(it, answer)| (it.question.clone(), it.chosen(answer).unwrap_or(answer.into()).into()))
            .collect()
    }
}
