//! A hook handler and its answer.

/// A handler's answer. It means what a hook command's exit code and output do.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Response {
    /// 0 for success, 2 to block.
    pub code: i32,
    /// Nothing, text, or a JSON reply.
    pub stdout: String,
    /// Why it blocks or failed.
    pub stderr: String,
}

impl Response {
    /// Succeeds with this output.
    pub fn reply(stdout: impl Into<String>) -> Self {
        Self { stdout: stdout.into(), ..Self::default() }
    }

    /// Blocks, for this reason.
    pub fn block(reason: impl Into<String>) -> Self {
        Self { code: 2, stderr: reason.into(), ..Self::default() }
    }
}

/// A hook handler.
pub trait Handler {
    /// Answers one event, given as the JSON that Claude Code sent. A panic counts as a failure of this handler.
    fn handle(&self, payload: &[u8]) -> Response;
}
