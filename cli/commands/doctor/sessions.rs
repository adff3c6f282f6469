//! What the project's live sessions say. One can lack what the settings now have.

use std::path::Path;

use ctxswitch_claude::project::Project;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::watcher::Attention;
use ctxswitch_rules::{Counts, SessionId, text};
use ctxswitch_supervisor::sessions::{self, Examiner};
use ctxswitch_sys::file;

use super::examination::Examination;
use super::finding::Check;
use super::finding::Level::{self, Failure, Warning};

impl Examination<'_> {
    fn is_own(&self, dir: &Path) -> bool {
        Project::find(&file::canonicalize(dir).unwrap_or_else(|_| dir.into())).root == Project::find(self.project).root
    }

    /// In any folder or worktree of the project.
    pub fn own_seats(&self) -> Vec<Seat> {
        let seats = sessions::watched(&self.context.store).into_iter().flatten().flatten();
        seats.filter(|seat| self.is_own(&seat.place.project)).collect()
    }

    pub fn sessions(&mut self) {
        let seats = self.own_seats();
        for seat in &seats {
            let examiner = Examiner::for_place(&self.context.store, &seat.place);
            // The mod connects a moment after the start.
            let unreached =
                (seat.session.counts != Counts::default()).then(|| examiner.context.backends().reach(seat).err());
            if let Some(error) = unreached.flatten() {
                self.about(&seat.session.id, Failure, Attention::new(error.to_string(), error.next_step()));
            } else if let Some(obstacle) = examiner.obstacle(seat) {
                self.about(&seat.session.id, Warning, obstacle);
            }
        }
        for other in sessions::unwatched(&self.context.store, self.claude_dir) {
            if self.is_own(&other.project) {
                self.about(&other.session_id, Warning, other.attention);
            }
        }
        self.otherwise_ok(Check::Sessions, format!("{} live", seats.len()));
    }

    /// What another check has found already is not said again.
    fn about(&mut self, session: &SessionId, level: Level, Attention { problem, remedy, .. }: Attention) {
        if self.findings.iter().all(|found| found.level == Level::Ok || !problem.ends_with(&found.detail)) {
            self.found(Check::Sessions, level, format!("{}: {problem}", text::head(session.as_str(), 8)), &remedy);
        }
    }
}
