//! One row of a transcript.

use ctxswitch_rules::Time;
use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::seat::ContextSize;
use memchr::memmem;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::lossy::{self, Text};
use crate::price::{self, Billed, CacheLife, Surcharges};

#[derive(Debug, Default, Deserialize)]
pub struct Usage {
    input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    /// Some gateways leave it out.
    cache_creation: Option<CacheWrites>,
    speed: Option<String>,
    inference_geo: Option<String>,
    /// With these, the counts above are their sum.
    iterations: Option<Vec<Usage>>,
    /// Of an iteration. Any but a `message` is another model's, or a compaction.
    #[serde(rename = "type")]
    kind: Option<String>,
    /// Of an iteration that is another model's.
    model: Option<String>,
}

/// `cache_creation_input_tokens`, split by how long the cache keeps them.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
struct CacheWrites {
    ephemeral_5m_input_tokens: Option<u64>,
    ephemeral_1h_input_tokens: Option<u64>,
}

impl Usage {
    /// Writes to the cache that are not said to last an hour are billed as lasting five minutes.
    pub(super) fn billed(&self) -> Billed {
        let split = self.cache_creation.unwrap_or_default();
        let cache_write_1h = split.ephemeral_1h_input_tokens.unwrap_or(0);
        let other_writes = self.cache_creation_input_tokens.map(|all| all.saturating_sub(cache_write_1h));
        Billed {
            input: self.input_tokens.unwrap_or(0),
            output: self.output_tokens.unwrap_or(0),
            cache_read: self.cache_read_input_tokens.unwrap_or(0),
            cache_write_5m: other_writes.or(split.ephemeral_5m_input_tokens).unwrap_or(0),
            cache_write_1h,
            surcharges: Surcharges {
                fast_mode: self.speed.as_deref() == Some("fast"),
                us_only: self.inference_geo.as_deref() == Some("us"),
            },
        }
    }

    /// What a reply of `model` cost, with any advice that it took from another. `None` if a price is not known.
    pub(super) fn usd(&self, model: &str) -> Option<f64> {
        let advice = self.iterations.iter().flatten().filter(|it| it.kind.as_deref() == Some("advisor_message"));
        advice.chain([self]).map(|usage| price::usd(usage.model.as_deref().unwrap_or(model), &usage.billed())).sum()
    }

    /// The kind of cache that it wrote most to. `None` if it wrote nothing, or does not say.
    pub(super) fn cache_life(&self) -> Option<CacheLife> {
        let split = self.cache_creation?;
        match (split.ephemeral_5m_input_tokens.unwrap_or(0), split.ephemeral_1h_input_tokens.unwrap_or(0)) {
            (0, 0) => None,
            (short, long) if long > short => Some(CacheLife::OneHour),
            _ => Some(CacheLife::FiveMinutes),
        }
    }

    /// Zero is no reading: an API error is written as a reply that used nothing.
    pub fn context(&self) -> Option<Tokens> {
        let is_own = |iteration: &&Self| iteration.kind.as_ref().is_none_or(|kind| kind == "message");
        if let Some(last) = self.iterations.iter().flatten().filter(is_own).filter_map(Self::context).next_back() {
            return Some(last);
        }
        let counts = [self.input_tokens, self.cache_creation_input_tokens, self.cache_read_input_tokens];
        Some(Tokens(counts.into_iter().flatten().fold(0, u64::saturating_add))).filter(|tokens| tokens.0 > 0)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    User,
    Assistant,
    Attachment,
    System,
    QueueOperation,
    #[default]
    #[serde(other)]
    Bookkeeping,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Row<'a> {
    #[serde(rename = "type")]
    pub kind: Kind,
    pub subtype: Option<&'a str>,
    #[serde(rename = "totalCostUSD")]
    pub total_cost_usd: Option<f64>,
    pub model_usage: Option<&'a RawValue>,
    pub uuid: Option<&'a str>,
    pub parent_uuid: Option<&'a str>,
    pub logical_parent_uuid: Option<&'a str>,
    pub plan_content: Option<&'a RawValue>,
    pub plan_feedback: Option<&'a RawValue>,
    timestamp: Option<&'a str>,
    pub is_sidechain: bool,
    pub is_meta: bool,
    pub is_api_error_message: bool,
    /// The kind of an API error. Other rows have other things here.
    pub error: Option<&'a RawValue>,
    pub quota_limits: Option<Quota>,
    pub is_compact_summary: bool,
    pub origin: Option<Sender<'a>>,
    pub prompt_source: Option<&'a str>,
    pub prompt_id: Option<&'a str>,
    pub permission_mode: Option<&'a str>,
    pub message: Message<'a>,
    pub attachment: Attachment<'a>,
    pub operation: Option<&'a str>,
    pub content: Option<&'a RawValue>,
    pub compact_metadata: Option<Compaction>,
    pub tool_use_result: Option<&'a RawValue>,
    pub continued_in_session_id: Option<&'a str>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Quota {
    /// In seconds since 1970.
    pub resets_at: Option<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sender<'a> {
    kind: &'a str,
    name: Option<Text>,
    #[serde(default)]
    as_user: bool,
}

impl<'a> Sender<'a> {
    /// Our mod submits nothing as the user but their own replies.
    pub fn kind(&self) -> &'a str {
        let is_ours = self.kind == "plugin" && self.name.as_ref().is_some_and(|name| name.0 == "ctxswitch");
        if is_ours && self.as_user { "human" } else { self.kind }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Message<'a> {
    pub id: Option<&'a str>,
    pub usage: Option<Usage>,
    pub model: Option<&'a str>,
    #[serde(borrow)]
    pub content: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Attachment<'a> {
    #[serde(rename = "type")]
    pub kind: &'a str,
    pub prompt: Option<&'a RawValue>,
    pub origin: Option<Sender<'a>>,
    pub condition: Option<Text>,
    pub met: bool,
    /// Of a goal's row: whether it marks the setting or clearing of that goal, and no verdict.
    pub sentinel: bool,
    pub hook_event: &'a str,
    pub content: Option<&'a RawValue>,
    pub blocking_error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Compaction {
    pub pre_tokens: Option<Tokens>,
    pub post_tokens: Option<Tokens>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Block<'a> {
    #[serde(rename = "type")]
    pub kind: &'a str,
    pub text: Text,
    pub name: String,
    #[serde(alias = "tool_use_id")]
    pub id: &'a str,
    pub input: Option<&'a RawValue>,
    /// Of a tool's result.
    pub content: Option<&'a RawValue>,
    pub is_error: Option<bool>,
    /// Of an image.
    pub source: Option<&'a RawValue>,
}

impl<'a> Row<'a> {
    /// Parses a main-thread row, if it holds one of `markers`. Most rows hold none, and looking is much cheaper.
    pub fn parse(line: &'a [u8], markers: &[&str]) -> Option<Self> {
        Self::parse_any(line, markers).filter(|row| !row.is_sidechain)
    }

    /// Parses a row of any thread, if it holds one of `markers`.
    pub fn parse_any(line: &'a [u8], markers: &[&str]) -> Option<Self> {
        let marked = markers.iter().any(|marker| memmem::find(line, marker.as_bytes()).is_some());
        marked.then(|| serde_json::from_slice::<Self>(line).ok()).flatten()
    }

    /// Its content, if that is a list. A prompt that came in mid-turn has it in its attachment.
    pub fn blocks(&self) -> Vec<Block<'a>> {
        lossy::field(self.message.content.or(self.attachment.prompt)).unwrap_or_default()
    }

    pub fn at(&self) -> Option<Time> {
        Time::parse(self.timestamp?)
    }

    pub fn is_of_a_turn(&self) -> bool {
        matches!(self.kind, Kind::User | Kind::Assistant)
    }

    /// An API error is written as a reply too.
    pub fn is_from_model(&self) -> bool {
        self.kind == Kind::Assistant && self.message.model != Some("<synthetic>") && !self.is_api_error_message
    }

    pub fn has_iterations(&self) -> bool {
        self.message.usage.as_ref().and_then(|usage| usage.iterations.as_ref()).is_some_and(|all| all.len() > 1)
    }

    /// The size of the context that it shows, if any.
    pub fn reading(&self) -> Option<ContextSize> {
        let tokens = match self.kind {
            Kind::Assistant => self.message.usage.as_ref()?.context()?,
            _ => self.compact_metadata.as_ref()?.post_tokens.unwrap_or_default(),
        };
        Some(ContextSize { tokens, at: self.at().unwrap_or_else(Time::now) })
    }
}

/// The text of content that is a string or a list of blocks. `None` for a tool's result.
pub fn text_of(content: Option<&RawValue>) -> Option<String> {
    if !content?.get().starts_with('[') {
        return lossy::text(content);
    }
    let blocks: Vec<Block<'_>> = lossy::field(content)?;
    let texts: Vec<_> = blocks.iter().filter(|block| block.kind == "text").map(|block| block.text.0.as_str()).collect();
    (!texts.is_empty() && blocks.iter().all(|block| block.kind != "tool_result")).then(|| texts.join("\n"))
}

/// A row of the user's or of the model's has one of these.
pub const TURN_MARKERS: [&str; 2] = ["\"user\"", "\"assistant\""];
/// A row that is a reply or a compaction has one of these.
pub const REPLY_MARKERS: [&str; 2] = ["\"assistant\"", "\"compact_boundary\""];
