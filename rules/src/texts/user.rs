//! What the model is told when the user speaks from outside the session.

use std::path::Path;

use crate::seat::DialogKind;

pub(super) const REPLY_LINE: &str = "[ctxswitch] The user has sent you a message.";

pub(super) const AFTER_STOP_LINE: &str =
    "[ctxswitch] The user had stopped this work, and now wants it to go on. Carry on from where you were.";

pub fn letter(text: &str, is_mid_turn: bool) -> String {
    let when = if is_mid_turn { ", before your last step had ended" } else { "" };
    format!(
        "[ctxswitch] The user has sent this with `ctxswitch reply`{when}. It is a prompt of theirs, verbatim:\n\n{text}"
    )
}

pub fn long_letter(file: &Path) -> String {
    format!(
        "[ctxswitch] The user has sent a long prompt with `ctxswitch reply`. Read all of it before anything else: {}",
        file.display()
    )
}

pub fn denial(kind: DialogKind, why: Option<&str>) -> String {
    let what = match kind {
        DialogKind::Permission => {
            "The user has denied this call. Do not repeat it, and do not get round the permission."
        }
        DialogKind::Question => "The user has chosen not to answer.",
        DialogKind::Plan => "The user has not approved this plan.",
    };
    format!("{what} {}", why.map_or("Go on without it.".into(), |why| format!("They said:\n{why}")))
}

/// How the reason for a denial is kept among the user's words.
pub fn kept_denial(kind: DialogKind, call: &str, why: &str) -> String {
    match kind {
        DialogKind::Permission => format!("Q: May I make this call? {call}\nA: No. {why}"),
        DialogKind::Question => format!("Q: {call}\nA: {why}"),
        DialogKind::Plan => format!("Q: Do you approve this plan? {call}\nA: No. {why}"),
    }
}
