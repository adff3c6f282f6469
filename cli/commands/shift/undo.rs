use clap::Args;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::shift::TaskKey;
use ctxswitch_supervisor::shift;
use serde_json::json;

use super::find;
use crate::commands::args::ProjectArg;
use crate::commands::globals::{Globals, refuse_agents};
use crate::output::{Exit, wrapped};

/// Take a task that has landed out of its shift's branch again, if the check passes without it
#[derive(Args)]
pub struct Undo {
    /// Its id, or the start of its text
    task: String,
    #[command(flatten)]
    project: ProjectArg,
}

impl Undo {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let project = self.project.resolve()?;
        let store = &globals.store_for(&project);
        refuse_agents(store, "undo", "take out the work of others")?;
        let (shift, task) = find::task(store, &project, &self.task)?;
        let id = &task.standing.id;
        let dependents = shift::detail(store, &shift, id).dependents;
        let (landed, open): (Vec<_>, Vec<_>) = dependents.iter().partition(|other| shift.has_landed(other));
        let named = |ids: &[&TaskKey], what: &str| {
            (!ids.is_empty()).then(|| format!(" {what}: {}.", TaskKey::list(ids.iter().copied())))
        };
        let others = String::from_iter(
            [named(&landed, "These depend on it, and have landed"), named(&open, "These wait for it")]
                .into_iter()
                .flatten(),
        );
        shift::undo(store, &shift, id)
            .map_err(|error| Error::refused(error.to_string(), format!("{}{others}", error.next_step()).trim()))?;
        let said = format!(
            "{id} is out of {}, and open again: the next `ctxswitch start` does it anew.{others}",
            shift.terms.branch
        );
        globals
            .done(&json!({"task": id, "branch": shift.terms.branch, "dependents": dependents}), |_| wrapped("", &said))
    }
}
