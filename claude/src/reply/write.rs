//! From a reply to the exit code and output that Claude Code reads as that reply.

use serde_json::Value;

use super::fields::{Decision, Reply, append};
use crate::event::Event::{self, WorktreeCreate};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Output {
    /// 0, 1 for a failure that the reply cannot show, or 2.
    pub code: u8,
    pub stdout: Option<String>,
    pub stderr: Option<String>,
}

impl Reply {
    pub fn into_output(mut self, event: &Event) -> Output {
        let mut failure = self.failure.take();
        self.later.take().iter().for_each(|note| self.tell_model(note));
        if event.shows_messages() {
            failure.take().iter().for_each(|failure| self.tell_user(failure));
        }
        let (plain, exit_two) = (self.plain.take(), self.exit_two.take());
        let blocks = self.decision == Some(Decision::Block);
        if let Some(reason) = exit_two.as_ref().filter(|_| blocks) {
            append(&mut self.reason, reason);
        }
        let json = (blocks || !event.takes_output_as_text()).then(|| self.into_json(event)).flatten();
        let plain = plain.filter(|_| json.is_none());
        // A path that one hook has given is used, whatever became of the others.
        let exit_two = exit_two.filter(|_| !(*event == WorktreeCreate && plain.is_some()));
        let code =
            if exit_two.is_some() { 2 } else { u8::from(failure.is_some() && plain.is_none() && json.is_none()) };
        Output { code, stdout: json.or(plain), stderr: exit_two.or(failure) }
    }

    /// `None` if there is nothing to say.
    fn into_json(mut self, event: &Event) -> Option<String> {
        if self == Self::default() {
            return None;
        }
        let has_specific = !self.specific.is_empty();
        self.specific.hook_event_name = Some(event.clone());
        let mut json = serde_json::to_value(self).ok()?;
        if !has_specific {
            json["hookSpecificOutput"].take();
        }
        for part in ["/hookSpecificOutput/decision", "/hookSpecificOutput", ""] {
            if let Some(Value::Object(fields)) = json.pointer_mut(part) {
                fields.retain(|_, value| !value.is_null());
            }
        }
        Some(json.to_string())
    }
}
