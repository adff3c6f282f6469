//! What a StopFailure means for the session.

use ctxswitch_rules::seat::{ApiFailure, Outlook};
use ctxswitch_rules::text::{clip, sanitize_line};

pub fn read(kind: Option<String>, message: Option<String>, details: Option<String>) -> ApiFailure {
    let (kind, message) = (kind.unwrap_or("unknown".into()), message.unwrap_or_default());
    let all = format!("{message} {}", details.as_deref().unwrap_or_default()).to_lowercase();
    let status = message.strip_prefix("API Error: ").and_then(|rest| rest.get(..3)?.parse::<u16>().ok());
    let says = |phrases: &[&str]| phrases.iter().any(|words| all.contains(words));
    // Words only hasten a reset, or hold one back. A refusal in words that we do not know leads to one as well.
    let outlook = match (kind.as_str(), status) {
        _ if says(&["prompt is too long", "input is too long", "context limit reached"]) => Outlook::ContextFull,
        ("rate_limit", _) if message.starts_with("You've hit your") || says(&["usage limit"]) => Outlook::UsageLimit,
        ("rate_limit" | "server_error" | "overloaded", _) => Outlook::Passes,
        // A safeguard's refusal is not ours to get round, and the others are not about the conversation.
        _ if says(&["/legal/aup", "usage policy", "disabled organization"]) => Outlook::NeedsUser,
        _ if says(&["output token maximum"]) => Outlook::Doubtful,
        ("invalid_request" | "max_output_tokens", _) => Outlook::Refused,
        ("billing_error" | "model_not_found" | "oauth_org_not_allowed" | "account_on_hold", _) => Outlook::NeedsUser,
        ("unknown", Some(402 | 451)) => Outlook::NeedsUser,
        ("unknown", Some(401..=405 | 407)) => Outlook::Doubtful,
        ("unknown", Some(status @ 400..500)) if ![408, 409, 425, 429, 499].contains(&status) => Outlook::Refused,
        ("unknown", _) => Outlook::Passes,
        _ => Outlook::Doubtful,
    };
    let said = Some(message).filter(|message| !message.is_empty()).or(details).unwrap_or_default();
    ApiFailure { kind: clip(&kind, 60).into(), message: sanitize_line(clip(&said, 300).trim_end_matches('.')), outlook }
}
