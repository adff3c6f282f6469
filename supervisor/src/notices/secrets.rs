//! Finding keys and passwords in text, by the rules of `redact-secret`.

use redact_secret::{
    Action, DetectedFinding, DetectorRegistry, PolicyContext, default_placeholder_formatter, scan_and_redact,
};

/// With a placeholder for whatever may be a secret. Text that cannot be searched is left out whole.
pub fn masked(text: &str) -> String {
    thread_local! {
        static RULES: Option<DetectorRegistry> = DetectorRegistry::with_built_in([]).ok();
    }
    let every_finding = |_: &DetectedFinding, _: &PolicyContext| Ok(Action::Redact);
    let done =
        RULES.with(|rules| scan_and_redact(text, rules.as_ref()?, &every_finding, &default_placeholder_formatter).ok());
    done.map_or_else(|| "(left out, since it may hold a secret)".into(), |done| done.text().into())
}
