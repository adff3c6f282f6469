//! A turn's `result` row, and the one result that stands for a whole chain.

use std::time::Duration;

use serde_json::{Map, Value, json};

/// These count from the start of the turn.
const PER_TURN: [&str; 3] = ["num_turns", "usage", "model_usage_since_last_result"];
/// These count from the last clear.
const PER_SESSION: [&str; 3] = ["total_cost_usd", "modelUsage", "duration_api_ms"];
/// Numbers among the counts that are no counts.
const NOT_SUMMED: [&str; 2] = ["contextWindow", "maxOutputTokens"];

/// Kept whole, because a caller must get the fields that we do not know too.
#[derive(Debug, Clone, Default)]
pub struct RunResult(pub(super) Map<String, Value>);

/// Why a chain was ended before its agent had finished.
#[derive(Debug, Clone, PartialEq)]
pub enum Cutoff {
    Turns(u64),
    Budget(f64),
    /// We have stopped the agent, and it will not be started again.
    Stranded(String),
}

/// Why a result is an error.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Failure {
    Turns,
    Budget,
    /// With Claude Code's words for it.
    Api(String),
    Other(String),
}

impl RunResult {
    fn field(&self, name: &str) -> &Value {
        self.0.get(name).unwrap_or(&Value::Null)
    }

    pub fn is_error(&self) -> bool {
        *self.field("is_error") == true
    }

    pub fn is_api_error(&self) -> bool {
        self.is_error() && *self.field("subtype") == "success"
    }

    /// `None` for a success.
    pub fn failure(&self) -> Option<Failure> {
        let said = |value: &Value| value.as_str().unwrap_or("Claude Code gave no reason").to_owned();
        self.is_error().then(|| match self.field("subtype").as_str() {
            Some("error_max_turns") => Failure::Turns,
            Some("error_max_budget_usd") => Failure::Budget,
            Some("success") => Failure::Api(said(self.field("result"))),
            _ => Failure::Other(said(&self.field("errors")[0])),
        })
    }

    /// A command such as `/clear` has a result too.
    pub fn ran_no_turn(&self) -> bool {
        *self.field("num_turns") == 0
    }

    /// Whether a hook ended the turn, as ours does for a reset.
    pub fn was_stopped(&self) -> bool {
        matches!(self.field("terminal_reason").as_str(), Some("stop_hook_prevented" | "hook_stopped"))
    }

    pub fn cost_usd(&self) -> Option<f64> {
        self.field("total_cost_usd").as_f64()
    }

    /// Makes it the error that Claude Code itself gives for the same cause.
    pub fn cut_off(&mut self, cutoff: &Cutoff) {
        let (subtype, reason, error) = match cutoff {
            Cutoff::Turns(most) => {
                ("error_max_turns", "max_turns", format!("Reached maximum number of turns ({most})"))
            }
            Cutoff::Budget(usd) => {
                ("error_max_budget_usd", "budget_exhausted", format!("Reached maximum budget (${usd})"))
            }
            Cutoff::Stranded(why) => ("error_during_execution", "hook_stopped", format!("ctxswitch: {why}")),
        };
        self.0.retain(|name, _| !["result", "api_error_status"].contains(&name.as_str()));
        let fields = [("subtype", json!(subtype)), ("terminal_reason", json!(reason)), ("errors", json!([error]))];
        self.0.extend(fields.into_iter().chain([("is_error", json!(true))]).map(|(name, value)| (name.into(), value)));
        // Claude Code counts the turn that it did not take.
        if let Cutoff::Turns(most) = cutoff {
            self.0.insert("num_turns".into(), json!(most + 1));
        }
    }

    pub fn json(&self) -> String {
        Value::from(self.0.clone()).to_string()
    }

    /// What `--output-format text` prints.
    pub fn text(&self) -> String {
        let error = self.field("errors")[0].as_str().unwrap_or_default();
        let amount = error.rsplit(['(', '$']).next().unwrap_or_default().trim_end_matches(')');
        match self.field("subtype").as_str() {
            Some("success") => {
                let text = self.field("result").as_str().unwrap_or_default();
                format!("{}\n", text.strip_suffix('\n').unwrap_or(text))
            }
            Some("error_max_turns") => format!("Error: Reached max turns ({amount})"),
            Some("error_max_budget_usd") => format!("Error: Exceeded USD budget ({amount})"),
            Some("error_during_execution") => "Execution error".into(),
            _ => format!("Error: {error}"),
        }
    }
}

#[derive(Default)]
pub struct Totals {
    /// The latest result as it came, and how many there were.
    latest: Option<(RunResult, usize)>,
    turns: Map<String, Value>,
    earlier_sessions: Map<String, Value>,
    this_session: Map<String, Value>,
    denials: Vec<Value>,
}

/// Numbers are added, at any depth. Of anything else the later one stands.
fn add(sum: &mut Map<String, Value>, more: Map<String, Value>) {
    for (name, value) in more {
        let is_count = !NOT_SUMMED.contains(&name.as_str());
        match (sum.entry(name).or_insert(Value::Null), value) {
            (Value::Object(sum), Value::Object(more)) => add(sum, more),
            (Value::Number(sum), Value::Number(more)) if is_count => {
                let whole = sum.as_u64().zip(more.as_u64()).map(|(sum, more)| sum.saturating_add(more).into());
                let fraction = || serde_json::Number::from_f64(sum.as_f64()? + more.as_f64()?);
                *sum = whole.or_else(fraction).unwrap_or(more);
            }
            (sum, value) => *sum = value,
        }
    }
}

impl Totals {
    pub fn note(&mut self, result: RunResult) {
        let part = |names: &[&str]| result.0.clone().into_iter().filter(|(name, _)| names.contains(&&**name)).collect();
        let mut turn: Map<String, Value> = part(&PER_TURN);
        // At a tool boundary, Claude Code has already counted the reply that it did not ask for.
        if let Some(count) =
            result.field("num_turns").as_u64().filter(|_| *result.field("terminal_reason") == "hook_stopped")
        {
            turn.insert("num_turns".into(), count.saturating_sub(1).into());
        }
        add(&mut self.turns, turn);
        self.this_session = part(&PER_SESSION);
        for denial in result.field("permission_denials").as_array().into_iter().flatten() {
            self.denials.extend((!self.denials.contains(denial)).then(|| denial.clone()));
        }
        self.latest = Some((result, self.latest.as_ref().map_or(1, |(_, count)| count + 1)));
    }

    pub fn latest(&self) -> Option<&RunResult> {
        self.latest.as_ref().map(|(result, _)| result)
    }

    pub fn note_clear(&mut self) {
        add(&mut self.earlier_sessions, std::mem::take(&mut self.this_session));
    }

    /// What the sessions before this one have cost.
    pub fn earlier_usd(&self) -> f64 {
        self.earlier_sessions.get("total_cost_usd").and_then(Value::as_f64).unwrap_or(0.0)
    }

    /// The latest result, with the counts of all.
    pub fn sum(mut self, took: Duration) -> Option<RunResult> {
        self.note_clear();
        let (mut result, count) = self.latest?;
        if count > 1 {
            result.0.extend(self.turns.into_iter().chain(self.earlier_sessions));
            result.0.insert("duration_ms".into(), json!(took.as_millis() as u64));
            result.0.insert("permission_denials".into(), self.denials.into());
            result.0.entry("result_index").and_modify(|index| *index = json!(0));
        }
        Some(result)
    }
}
