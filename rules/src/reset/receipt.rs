//! What came of a request, and what the operator can do about it.

use super::outcome::{Cause, End, Outcome, Reason};
use super::request::{Request, Stage};
use crate::forced::Forced;

/// A request as it stands now.
#[derive(Debug, Clone)]
pub struct Receipt {
    pub request: Request,
    /// The recorded end, or the one that a dead supervisor implies. `None` while it runs.
    pub end: Option<End>,
}

impl Receipt {
    /// Of a request whose record says all.
    pub fn of(request: Request) -> Self {
        Self { end: request.progress.end.clone(), request }
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.end.as_ref().map(|end| end.outcome)
    }

    pub fn has_failed(&self) -> bool {
        self.outcome().is_some_and(Outcome::is_failure)
    }

    /// Whether its end is worth interrupting the user for.
    pub fn needs_user(&self) -> bool {
        use Cause::{MachineInput, UserInput};
        let is_routine =
            |end: &End| end.outcome == Outcome::Resumed || matches!(end.reason.cause, UserInput | MachineInput);
        self.request.progress.warning.is_some() || !self.end.as_ref().is_none_or(is_routine)
    }

    /// Whether it cleared nothing, and its session is still there to be asked again.
    pub fn left_session_intact(&self) -> bool {
        self.end.as_ref().is_some_and(|end| {
            let sent_nothing = end.outcome != Outcome::Resumed && self.request.progress.stage() < Stage::ClearIntent;
            sent_nothing && !matches!(end.reason.cause, Cause::SessionChanged | Cause::Exited)
        })
    }

    /// Why it ended, or what it waits for.
    pub fn reason(&self) -> Option<&Reason> {
        self.end.as_ref().map(|end| &end.reason).or(self.request.progress.waiting_for.as_ref())
    }

    /// What a send may have left behind, and what the handoff may lack.
    pub fn warning(&self) -> Option<String> {
        let progress = &self.request.progress;
        let forced = self.request.forced.filter(|forced| *forced != Forced::NextTask).map(|forced| forced.to_string());
        forced
            .into_iter()
            .chain(progress.warning.iter().chain(&progress.handoff_warning).cloned())
            .reduce(|all, next| format!("{all}; {next}"))
    }

    /// Why it ended, and what it may have left behind.
    pub fn summary(&self) -> String {
        let parts = self.end.iter().map(|end| end.reason.detail.clone()).chain(self.warning());
        parts.collect::<Vec<_>>().join("; ")
    }

    /// What the operator can do about it.
    pub fn advice(&self) -> String {
        let (id, stage) = (&self.request.id, self.request.progress.stage());
        let cause = self.end.as_ref().map(|end| end.reason.cause);
        match self.outcome() {
            _ if cause == Some(Cause::TrustDialog) => {
                "The old session is intact. Close the new tab, and launch again with --trust or after trusting the folder.".into()
            }
            Some(Outcome::Resumed) if self.request.progress.warning.is_some() => "Close the old one when you are done with it.".into(),
            Some(outcome) if self.request.is_stop() && outcome != Outcome::Resumed => {
                "The session was not ended. Type /exit there when you are done with it.".into()
            }
            Some(outcome) if self.request.launch.is_some() && outcome != Outcome::Resumed => {
                "The old session was not ended. Look at the new tab, if there is one, and close it before you launch again.".into()
            }
            None if stage == Stage::Scheduled => "The agent must end its turn.".into(),
            None if stage == Stage::Waiting => "Leave the session idle and its input box empty. A prompt cancels.".into(),
            None if stage == Stage::Submitted => "If the new session has stopped without reading handoff.md, tell it to.".into(),
            None => "Wait, and do not type in that session.".into(),
            Some(Outcome::Resumed) => "Nothing to do.".into(),
            Some(_) if stage < Stage::ClearIntent => format!(
                "The session is intact, and the agent goes on once nothing is in the way. To ask again now, type /handoff \
                 there, or have the agent run `ctxswitch request --retry-of {id}` with a fresh checkpoint."
            ),
            Some(_) if stage < Stage::Cleared => {
                "Delete any /clear that is left in the input box. The work then goes on, whether the clear came or not.".into()
            }
            Some(_) if stage < Stage::Submitted => "The new session is given its handoff once nothing is in the way.".into(),
            Some(_) => "The new session got the bootstrap, and is told to read handoff.md. If it does not, tell it to.".into(),
        }
    }
}
