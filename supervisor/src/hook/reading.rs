//! Following what a new session reads, and acknowledging its handoff once that is all of it.

use std::collections::HashSet;
use std::path::PathBuf;

use ctxswitch_rules::error::Result;
use ctxswitch_rules::reset::AckBy;
use ctxswitch_rules::seat::{HandoffProgress, LinesRead};
use ctxswitch_rules::texts;
use ctxswitch_store::Store;
use ctxswitch_sys::file;

use super::call::Hook;
use crate::ack::{self, AckClaim, AckFault};

/// The handoff, and the typed words that had no room in it. There is seldom a file of those.
fn to_read<'a>(store: &Store, successor: &'a mut HandoffProgress) -> [(PathBuf, &'a mut LinesRead); 2] {
    let folder = store.folder(&successor.request);
    [(folder.handoff(), &mut successor.pages), (folder.typed_words(), &mut successor.pages_of_words)]
}

impl Hook<'_> {
    /// What tells the agent of the first file that it has not read.
    pub(super) fn still_to_read(&self) -> Option<String> {
        let successor = self.seat.session.successor.as_ref()?;
        let folder = self.context.store.folder(&successor.request);
        if !std::fs::read_to_string(folder.handoff()).is_ok_and(|handoff| successor.pages.cover(&handoff)) {
            return Some(texts::read_handoff(&folder.handoff()));
        }
        let words = std::fs::read_to_string(folder.typed_words()).ok()?;
        (!successor.pages_of_words.cover(&words)).then(|| texts::read_typed_words(&folder.typed_words()))
    }

    pub(super) fn after_read(&mut self) -> Result<()> {
        let (store, tool) = (&self.context.store, self.payload.tool());
        let successor = self.seat.session.successor.as_mut().filter(|successor| !successor.has_been_read);
        let Some((successor, file)) = successor.zip(tool.file().filter(|_| tool.tool_name == "Read")) else {
            return Ok(());
        };
        let is_it = |path: &PathBuf| {
            file::is_same(&file, path)
                || file::canonicalize(&file).is_ok_and(|real| file::canonicalize(path).ok() == Some(real))
        };
        let Some((_, read)) = to_read(store, successor).into_iter().find(|(path, _)| is_it(path)) else {
            return Ok(());
        };
        tool.page().into_iter().for_each(|lines| read.note(lines));
        self.acknowledge_if_read()
    }

    /// An agent may read with `cat` or the like. Each line that the model was shown counts.
    pub(super) fn after_batch(&mut self) -> Result<()> {
        let Some(successor) = self.seat.session.successor.as_mut().filter(|successor| !successor.has_been_read) else {
            return Ok(());
        };
        let calls = self.payload.batch().iter().filter(|call| call.tool_name != "Read");
        let outputs = Vec::from_iter(
            calls.filter_map(|call| call.output_if_naming(&["handoff", "user-words", successor.request.as_str()])),
        );
        if outputs.is_empty() {
            return Ok(());
        }
        // `cat -n` and `grep -n` put a number before each line.
        let unnumbered = |line: &str| {
            line.trim_start().trim_start_matches(|c: char| c.is_ascii_digit()).get(1..).map(str::trim).map(String::from)
        };
        let lines = outputs.iter().flat_map(|output| output.lines());
        let shown: HashSet<String> =
            lines.flat_map(|line| [Some(line.trim().into()), unnumbered(line)]).flatten().collect();
        for (path, read) in to_read(&self.context.store, successor) {
            for (line, number) in std::fs::read_to_string(path).unwrap_or_default().lines().map(str::trim).zip(1..) {
                if line.is_empty() || shown.contains(line) {
                    read.note(number..number + 1);
                }
            }
        }
        self.acknowledge_if_read()
    }

    fn acknowledge_if_read(&mut self) -> Result<()> {
        let (store, unread) = (&self.context.store, self.still_to_read());
        let Some(successor) = self.seat.session.successor.as_mut().filter(|successor| successor.submitted) else {
            return Ok(());
        };
        if let Some(unread) = unread {
            let is_next = successor.pages_of_words == LinesRead::default()
                && unread == texts::read_typed_words(&store.folder(&successor.request).typed_words());
            is_next.then(|| self.reply.tell_model(&unread));
            return Ok(());
        }
        successor.has_been_read = true;
        let request = store.request(&successor.request)?;
        let claim = AckClaim { by: AckBy::Read, session: self.seat.session.id.clone(), checkpoint_sha256: None };
        if request.policy.ack == AckBy::Read {
            match ack::acknowledge(store, &request, &mut self.seat, claim) {
                Ok(()) => {}
                Err(AckFault::Altered(why)) => self.reply.tell_model(&texts::ack_refused(&why)),
                // The handoff is sound, and the agent goes on with it.
                Err(other) => self.tell_user(&format!("the handoff has been read, but not acknowledged: {other}.")),
            }
        }
        Ok(())
    }
}
