//! What a StopFailure means for the session.

use ctxswitch_rules::seat::{ApiFailure, Outlook};
use ctxswitch_rules::text::{clip, sanitize_line};

pub fn read(kind: Option<String>, message: Option<String>, details: Option<String>) -> ApiFailure {
    let (kind, message) = (kind.unwrap_or("unknown".into()), message.unwrap_or_default());
    let all = format!("{message} {}", details.as_deref().unwrap_or_default()).to_lowercase();
    let status = message.strip_prefix("API Error: ").and_then(|rest| rest.get(..3)?.parse::<u16>().ok());
    let is_our_fault = status.is_some_and(|status| (400..500).contains(&status) && ![408, 409, 429].contains(&status));
    let outlook = match kind.as_str() {
        _ if ["prompt is too long", "input is too long", "context limit reached"]
            .iter()
            .any(|words| all.contains(words)) =>
        {
            Outlook::ContextFull
        }
        "rate_limit" if message.starts_with("You've hit your") || all.contains("usage limit") => Outlook::UsageLimit,
        "rate_limit" | "server_error" | "overloaded" => Outlook::Passes,
        "unknown" if !is_our_fault => Outlook::Passes,
        _ => Outlook::NeedsUser,
    };
    let said = Some(message).filter(|message| !message.is_empty()).or(details).unwrap_or_default();
    ApiFailure { kind: clip(&kind, 60).into(), message: sanitize_line(clip(&said, 300).trim_end_matches('.')), outlook }
}
