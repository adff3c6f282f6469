//! What the model is told of a hook that has run in the background. Claude Code is more lenient with such output.

use serde_json::{Map, Value};

use super::fields::{Reply, append};
use super::read::Exit;
use crate::lossy;

fn is_async_notice(object: &Map<String, Value>) -> bool {
    object.get("async") == Some(&Value::Bool(true))
}

/// What follows a first line of `{"async": true}`, by which a hook sends itself to the background.
pub fn after_async_notice(stdout: &str) -> Option<&str> {
    let (first, rest) = stdout.trim_start().split_once('\n')?;
    lossy::object(first).is_ok_and(|object| is_async_notice(&object)).then_some(rest)
}

impl Reply {
    /// It decides nothing. The JSON can be one line among others, and a field of the wrong type is left out.
    pub fn read_background(exit: Exit, stdout: &str, stderr: &str) -> Self {
        let mut objects = [stdout].into_iter().chain(stdout.lines()).filter_map(|text| lossy::object(text).ok());
        let json = Value::Object(objects.find(|object| !is_async_notice(object)).unwrap_or_default());
        let mut reply = Self::default();
        let notes = [&json["systemMessage"], &json["hookSpecificOutput"]["additionalContext"]];
        notes.into_iter().filter_map(Value::as_str).for_each(|note| append(&mut reply.later, note));
        if exit == Exit::Code(2) {
            append(
                &mut reply.later,
                &format!("A hook in the background exited with 2, too late to block: {}", stderr.trim()),
            );
        }
        reply
    }
}
