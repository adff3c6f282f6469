//! The previous session's last shell command, so that the next need not run it again to see what it printed.

use crate::text;
use crate::texts::handoff as texts;

const MAX_COMMAND: usize = 800;
const MAX_OUTPUT: usize = 3000;

#[derive(Debug, Clone)]
pub struct LastCommand {
    pub line: String,
    /// As the model was shown it.
    pub output: String,
    pub has_failed: bool,
    pub later_edits: usize,
}

impl LastCommand {
    pub(super) fn render(&self) -> String {
        let (line, output) = (fit(&self.line, MAX_COMMAND), fit(&self.output, MAX_OUTPUT));
        texts::last_command(&line, &output, self.has_failed, self.later_edits)
    }
}

/// All of it, or else its start and its end. The bar before each line counts towards `most`.
fn fit(whole: &str, most: usize) -> String {
    let cut = |room: usize| {
        let (start, end) = (text::head(whole, room / 4), text::tail(whole, room - room / 4));
        format!("{start}\n[{} bytes are left out here]\n{end}", whole.len() - start.len() - end.len())
    };
    let rooms = std::iter::successors(Some(most), |room| Some(room * 3 / 4)).filter(|room| *room < whole.len());
    let mut forms = [whole.to_owned()].into_iter().chain(rooms.map(cut));
    forms.find(|form| text::prefixed("| ", form).len() <= most).unwrap_or_default()
}
