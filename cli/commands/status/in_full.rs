//! `status NAME`: one chain, with nothing cut short.

use std::path::PathBuf;

use ctxswitch_dashboard::{fold, fold_call, sparkline};
use ctxswitch_rules::chain::Chain;
use ctxswitch_rules::{SessionId, drive, text};
use ctxswitch_store::{Letters, Store};
use ctxswitch_supervisor::attach;
use ctxswitch_supervisor::sessions::{self, Examiner};
use ctxswitch_supervisor::summary::Summary;
use serde::Serialize;
use serde_json::Value;

use super::overview::{CutShort, Ended};
use super::rows::{Group, Row, when};
use super::session::LiveSession;
use super::table::how_to_answer;
use crate::output::{self, BOLD, WARN, paint, wrapped};

#[derive(Serialize)]
#[serde(untagged)]
enum Found {
    Live(Box<LiveSession>),
    CutShort(CutShort),
    Ended(Ended),
}

pub struct InFull {
    found: Found,
    project: PathBuf,
    session: SessionId,
    whereabouts: Option<String>,
    letters: Vec<String>,
}

impl InFull {
    pub fn of(store: &Store, chain: &Chain) -> Self {
        let (seat, name) = (sessions::of_chain(store, &chain.id), chain.name(false));
        let found = match (&seat, drive::cut_short(store, chain)) {
            (Some(seat), _) => Found::Live(
                LiveSession::new(&Examiner::for_place(store, &seat.place), chain, seat.clone(), name).into(),
            ),
            (_, Some(cut)) => Found::CutShort(CutShort::new(chain, cut, Summary::of(store, chain, None, name).0)),
            _ => Found::Ended(Ended::new(store, chain, name)),
        };
        Self {
            found,
            project: chain.launched.place.project.clone(),
            session: chain.current.clone(),
            whereabouts: seat.map(|seat| attach::whereabouts(chain, &seat)),
            letters: store.letters(&chain.id).into_iter().map(|letter| letter.text).collect(),
        }
    }

    fn row(&self) -> Row<'_> {
        match &self.found {
            Found::Live(session) => Row::live(session),
            Found::CutShort(cut) => Row::cut_short(cut),
            Found::Ended(ended) => Row::ended(ended),
        }
    }

    pub fn needs_user(&self) -> bool {
        self.row().group == Group::NeedsYou
    }

    /// The fields that it has in the overview, with its texts whole.
    pub fn as_json(&self) -> Value {
        let rest =
            serde_json::json!({"project": self.project, "session_id": self.session, "needs_user": self.needs_user()});
        let parts = [serde_json::to_value(&self.found), serde_json::to_value(&self.row().summary.whole), Ok(rest)];
        let fields = |part| if let Ok(Value::Object(fields)) = part { fields } else { Default::default() };
        parts.into_iter().flat_map(fields).collect()
    }

    pub fn describe(&self) -> String {
        let row = self.row();
        let (summary, whole) = (row.summary, &row.summary.whole);
        let since = summary.since.map(|at| format!(" since {}", when(at))).unwrap_or_default();
        let mut shown = format!("{}: {}{since}\n", paint(BOLD, text::sanitize_line(&summary.name)), row.state);
        let chart = sparkline(&whole.sizes, row.context.map(|(_, limit)| limit), 50);
        let facts = [
            ("folder", Some(output::path(&self.project))),
            ("branch", summary.branch.clone()),
            ("session", Some(self.session.to_string())),
            ("runs as", self.whereabouts.clone()),
            ("context", row.context_brief().into_iter().chain(chart).reduce(|size, chart| format!("{size} {chart}"))),
            ("resets", Some(row.resets.to_string())),
            ("cost", summary.cost.brief()),
        ];
        let fact = |(label, value): (&str, Option<String>)| {
            Some(wrapped(&format!("  {label:<9}"), &text::sanitize_line(&value?)))
        };
        shown.extend(facts.into_iter().filter_map(fact));
        let alerts = row.alert.iter().cloned().chain(row.remarks());
        shown.extend(alerts.map(|alert| paint(WARN, wrapped("  ! ", &text::sanitize_line(&alert)))));

        let mut section = |heading: &str, lines: Vec<String>| {
            let lines = String::from_iter(lines.iter().map(|line| format!("  {line}\n")));
            shown += &format!("\n{}\n{lines}", paint(BOLD, heading));
        };
        whole.task.iter().for_each(|task| section("Task", fold(task, 78)));
        whole.last_words.iter().for_each(|words| section("Last words", fold(words, 78)));
        self.letters.iter().for_each(|letter| section("Your reply, which it has not had yet", fold(letter, 78)));
        match row.dialog {
            Some(dialog) => {
                section(&format!("{} (dialog {})", dialog.heading(), dialog.id), fold_call(&dialog.text, 78))
            }
            None => whole.question.iter().for_each(|question| section("Question", fold(question, 78))),
        }
        shown.extend(row.dialog.map(|dialog| format!("\n{}", wrapped("", &how_to_answer(dialog, &summary.name)))));
        shown
    }
}
