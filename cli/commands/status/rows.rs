//! The overview's chains in one form, which the table, `status NAME` and the dashboard all draw from.

use ctxswitch_rules::Time;
use ctxswitch_rules::answer::OpenDialog;
use ctxswitch_rules::chain::{Phase, State};
use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::watcher::Concern;
use ctxswitch_supervisor::sessions::Kind;
use ctxswitch_supervisor::summary::Summary;

use super::overview::{CutShort, Ended, Overview};
use super::session::LiveSession;
use crate::output;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Group {
    NeedsYou,
    Ended,
    Running,
}

pub struct Row<'a> {
    pub group: Group,
    pub summary: &'a Summary,
    pub state: String,
    /// Its size and its limit, while a process runs it.
    pub context: Option<(Option<Tokens>, Tokens)>,
    pub resets: u32,
    pub pane: &'a str,
    pub dialog: Option<&'a OpenDialog>,
    /// What is amiss, with what to do.
    pub alert: Option<String>,
}

/// The day is left out if it was within the last twenty hours.
pub fn when(time: Time) -> String {
    output::clock(time, if Time::now().since(time).as_secs() < 20 * 3600 { "%R" } else { "%m-%d %R" })
}

impl<'a> Row<'a> {
    fn gone(group: Group, summary: &'a Summary, resets: u32, alert: Option<String>) -> Self {
        Self { group, summary, state: summary.phase.to_string(), context: None, resets, pane: "-", dialog: None, alert }
    }

    pub fn ended(Ended { summary, resets, attention, needs_user }: &'a Ended) -> Self {
        let group = if *needs_user { Group::NeedsYou } else { Group::Ended };
        Self::gone(group, summary, *resets, attention.as_ref().map(ToString::to_string))
    }

    pub fn cut_short(cut: &'a CutShort) -> Self {
        Self::gone(Group::NeedsYou, &cut.summary, cut.resets, Some(cut.attention.to_string()))
    }

    pub fn live(session: &'a LiveSession) -> Self {
        let (summary, phase) = (&session.summary, session.summary.phase);
        let is_plain = matches!(session.state, State::Idle | State::Working | State::Asked | State::ApiError);
        let is_asked = session.dialog.is_some() || (summary.question.is_some() && phase == Phase::Question);
        let elsewhere = match session.kind {
            Kind::Background => "bg",
            Kind::Headless => "run",
            Kind::Interactive => "-",
        };
        Self {
            group: match phase {
                _ if session.needs_user => Group::NeedsYou,
                Phase::Finished | Phase::Replied if summary.shift_task.is_none() => Group::Ended,
                Phase::Stopped => Group::Ended,
                _ => Group::Running,
            },
            summary,
            state: if is_plain || phase == Phase::Dialog { phase.to_string() } else { session.state.to_string() },
            context: Some((session.tokens, session.limit)),
            resets: session.resets,
            // A worker's is in a server of its own.
            pane: if summary.shift_task.is_some() { "shift" } else { session.pane.as_deref().unwrap_or(elsewhere) },
            dialog: session.dialog.as_ref(),
            alert: session
                .attention
                .as_ref()
                .filter(|it| !is_asked || it.concern != Concern::Answer)
                .map(ToString::to_string),
        }
    }

    pub fn context_brief(&self) -> Option<String> {
        self.context.map(|(tokens, limit)| format!("{}/{}", tokens.map_or("?".into(), Tokens::brief), limit.brief()))
    }

    /// What else the user should know.
    pub fn remarks(&self) -> Vec<String> {
        let Summary { denied, replies_waiting, goes_on_at, .. } = self.summary;
        let denied = denied.iter().map(|call| format!("denied, as nobody answered: {call}"));
        let waiting = (*replies_waiting > 0).then(|| "It has not had your reply yet.".into());
        let goes_on = goes_on_at.map(|at| format!("It goes on at {}.", ctxswitch_sys::clock::upcoming(at)));
        let parked =
            self.summary.parked.as_ref().map(|why| format!("Its task is parked: {why}. `reply` has it tried again."));
        let asking = self.summary.shift_task.as_ref().filter(|_| self.summary.phase == Phase::Question);
        let landing = asking.map(|task| format!("`ctxswitch resume {task} --dismiss` lands it as it is."));
        denied.chain(parked).chain(landing).chain(waiting).chain(goes_on).collect()
    }
}

impl Overview {
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let live = self.sessions.iter().map(Row::live);
        live.chain(self.ended.iter().map(Row::ended)).chain(self.interrupted.iter().map(Row::cut_short))
    }
}
