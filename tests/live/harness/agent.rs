//! A stand-in agent. It has no memory and no access to the disk: it knows only what a request holds.

use std::time::Instant;

use serde_json::{Value, json};

#[derive(Clone)]
pub enum Move {
    Say(String),
    Call(&'static str, Value),
    /// Several calls of one tool in one reply.
    Calls(&'static str, Vec<Value>),
    /// The API refuses the request with this message. Claude Code does not try it again.
    Fail(&'static str),
    /// The reply breaks off with this stop reason.
    BreakOff(&'static str),
    /// The API answers with this status and these headers.
    Status(u16, Headers),
    /// That move, with these headers.
    With(Headers, Box<Move>),
}

pub type Headers = Vec<(&'static str, String)>;

/// A subscription's limit, which ends at this second.
pub fn usage_limit(ends_at: i64) -> Move {
    let headers = [
        ("anthropic-ratelimit-unified-status", "rejected".into()),
        ("anthropic-ratelimit-unified-representative-claim", "five_hour".into()),
        ("anthropic-ratelimit-unified-reset", ends_at.to_string()),
    ];
    Move::Status(429, headers.into())
}

/// How much is used of a subscription's window, which ends at this second.
pub fn quota(share: f64, ends_at: i64) -> Headers {
    vec![
        ("anthropic-ratelimit-unified-status", "allowed".into()),
        ("anthropic-ratelimit-unified-5h-utilization", share.to_string()),
        ("anthropic-ratelimit-unified-5h-reset", ends_at.to_string()),
    ]
}

pub const OVERLOADED: Move = Move::Status(529, Vec::new());

/// Claude Code does not wait so long by itself.
pub fn rate_limited() -> Move {
    Move::Status(429, vec![("retry-after", "3600".into())])
}

pub fn bash(command: &str) -> Move {
    Move::Call("Bash", json!({"command": command, "description": "Run it"}))
}

#[derive(Debug, Clone)]
pub struct Conversation {
    /// When the request began to arrive, and when it had been read. Only the benchmark looks.
    #[allow(dead_code)]
    pub arrived: Instant,
    #[allow(dead_code)]
    pub parsed: Instant,
    /// Everything that the model was told, tool results included.
    pub told: String,
    /// The same in its pieces, each with its role, which for a tool's result is `tool`.
    pub voices: Vec<(String, String)>,
    /// The part of that since its last reply.
    pub news: String,
    /// Whether that includes the result of a tool.
    pub has_tool_results: bool,
    /// Its tool calls so far.
    pub calls: Vec<(String, Value)>,
    pub replies: u64,
    pub model: String,
    pub tools: Vec<String>,
    pub system: String,
}

fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => format!("{text}\n"),
        Value::Array(blocks) => {
            blocks.iter().map(|block| text_of(&block["text"]) + &text_of(&block["content"])).collect()
        }
        _ => String::new(),
    }
}

/// What stands between the last `before` and the next `after`.
pub fn between<'a>(text: &'a str, before: &str, after: &str) -> Option<&'a str> {
    Some(text.rsplit_once(before)?.1.split_once(after)?.0)
}

pub fn checkpoint() -> Value {
    let preparation = json!({"quiescent": true, "active_tools": [], "workers": [], "waits": []});
    json!({"task": "Count", "next_action": "Count on", "preparation": preparation})
}

impl Conversation {
    pub fn new(request: &Value, arrived: Instant) -> Self {
        let mut this = Self {
            arrived,
            parsed: Instant::now(),
            told: String::new(),
            voices: Vec::new(),
            news: String::new(),
            has_tool_results: false,
            calls: Vec::new(),
            replies: 0,
            model: text_of(&request["model"]).trim().into(),
            tools: request["tools"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|tool| text_of(&tool["name"]).trim().into())
                .collect(),
            system: text_of(&request["system"]),
        };
        for message in request["messages"].as_array().into_iter().flatten() {
            if message["role"] == "assistant" {
                let calls =
                    message["content"].as_array().into_iter().flatten().filter(|block| block["type"] == "tool_use");
                this.calls.extend(calls.map(|call| (call["name"].as_str().unwrap().into(), call["input"].clone())));
                this.replies += 1;
                this.news.clear();
                this.has_tool_results = false;
            } else {
                let content = &message["content"];
                for block in content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice) {
                    let role = if block["type"] == "tool_result" { "tool" } else { message["role"].as_str().unwrap() };
                    let text = text_of(block) + &text_of(&block["text"]) + &text_of(&block["content"]);
                    this.voices.push((role.into(), text));
                }
                this.told += &text_of(&message["content"]);
                this.news += &text_of(&message["content"]);
                let mut blocks = message["content"].as_array().into_iter().flatten();
                this.has_tool_results |= blocks.any(|block| block["type"] == "tool_result");
            }
        }
        this
    }

    /// The context grows by 20,000 tokens a reply, and stays clear of auto-compact.
    pub fn tokens(&self) -> u64 {
        (20_000 * (self.replies + 1)).min(160_000)
    }

    /// Where it has just been told to save a checkpoint.
    pub fn inbox(&self) -> Option<String> {
        let notice = self.news.rsplit_once("[ctxswitch]")?.1;
        let path = between(notice, "checkpoint to ", " and end your turn").or(between(
            notice,
            "Save it to ",
            " and end your turn",
        ));
        path.map(String::from)
    }

    pub fn is_asked(&self) -> bool {
        self.inbox().is_some()
    }

    pub fn has_bootstrap(&self) -> bool {
        self.told.contains("] Read all of ") || self.told.contains("] Your handoff is above")
    }

    /// Only a turn that needs its Stop has a request after the checkpoint.
    pub fn has_just_checkpointed(&self) -> bool {
        let wrote =
            |(name, input): &(String, Value)| name == "Write" && input["file_path"].to_string().contains("/inbox/");
        self.calls.last().is_some_and(wrote) && self.news.contains("/inbox/") && !self.news.contains("[ctxswitch]")
    }

    /// How many resets its handoff speaks of.
    pub fn resets(&self) -> u32 {
        between(&self.told, "this is reset ", ";").map_or(0, |number| number.parse().unwrap())
    }

    /// What ctxswitch has just told it to do, if anything.
    pub fn follow_ctxswitch(&self) -> Option<Move> {
        if let Some(path) = self.inbox() {
            let mut checkpoint = checkpoint();
            checkpoint["next_action"] = format!("Count on from {}", self.resets()).into();
            Some(Move::Call("Write", json!({"file_path": path, "content": checkpoint.to_string()})))
        } else if self.has_just_checkpointed() {
            Some(Move::Say("Checkpoint saved.".into()))
        } else if let Some(path) = between(&self.news, "] Read all of ", " and continue the task.").or(between(
            &self.news,
            "instructions. Read all of ",
            " with the Read tool now",
        )) {
            Some(Move::Call("Read", json!({"file_path": path})))
        } else if let Some(path) =
            between(&self.news, "is above, copied from ", " for you.").filter(|_| self.resets() == 0)
        {
            Some(Move::Call("Read", json!({"file_path": path})))
        } else {
            between(&self.news, "Acknowledge this handoff by running: ", "\n").map(bash)
        }
    }

    /// Follows ctxswitch's instructions, and otherwise works until it has been through `resets` resets, or has been
    /// told that there will be none.
    pub fn work(&self, resets: u32) -> Move {
        let gives_up = self.replies > 14 || self.told.contains("Carry on with the task in this");
        self.work_until(gives_up || self.resets() >= resets)
    }

    /// Like `work`, but it works on after a reset that failed.
    pub fn work_on(&self, resets: u32) -> Move {
        self.work_until(self.replies > 30 || self.resets() >= resets)
    }

    pub fn work_until(&self, is_done: bool) -> Move {
        // The sleep is long enough for the transcript to catch up.
        self.follow_ctxswitch().unwrap_or(if is_done { Move::Say("All done.".into()) } else { bash("sleep 0.15") })
    }
}
