//! The files in which the sessions of some chains can be searched.

use std::path::PathBuf;

use ctxswitch_claude::transcript::{self, content};
use ctxswitch_rules::SessionId;
use ctxswitch_rules::chain::Chain;
use ctxswitch_rules::hash::Sha256;
use ctxswitch_store::Store;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Shape {
    /// A session's own, or a subagent's. Each line is an entry.
    Transcript,
    /// The chain's log, whose lines of this session's prompts stand in for a transcript that has gone.
    Prompts,
    /// An output that was too long for this transcript. The whole file is one entry, and so is a checkpoint.
    Output(PathBuf),
    Checkpoint,
}

pub(crate) struct Document {
    pub path: PathBuf,
    pub shape: Shape,
    pub session: SessionId,
    /// The session's place in its chain, from 1.
    pub number: usize,
}

impl Document {
    /// How the ids of its entries begin.
    pub fn key(&self) -> String {
        // The sessions of a chain share its log.
        let named = if self.shape == Shape::Prompts { &self.path.join(self.session.as_str()) } else { &self.path };
        format!("{:.8}", Sha256::of_path(named).short())
    }

    /// Only a saved output can be plain text.
    pub fn is_json(&self) -> bool {
        !matches!(self.shape, Shape::Output(_)) || self.path.extension().is_some_and(|ending| ending == "json")
    }

    pub fn is_one_entry(&self) -> bool {
        matches!(self.shape, Shape::Output(_) | Shape::Checkpoint)
    }
}

pub struct Corpus {
    /// Oldest first.
    pub(crate) documents: Vec<Document>,
    /// The sessions whose transcripts have expired, or cannot be read.
    pub expired: Vec<SessionId>,
    /// Reading these only repeats what is here already.
    pub(crate) handoffs: PathBuf,
}

impl Corpus {
    pub fn of(store: &Store, chains: &[std::sync::Arc<Chain>]) -> Self {
        let mut this = Self { documents: Vec::new(), expired: Vec::new(), handoffs: store.requests_dir() };
        for chain in chains {
            for (session, number) in chain.sessions.values().zip(1..) {
                let recorded = session.transcript.clone().filter(|path| path.is_file());
                let path = recorded.or_else(|| transcript::find(&chain.launched.place.claude_dir, &session.id));
                let mut files = Vec::new();
                match path.filter(|path| path.is_file() && std::fs::File::open(path).is_ok()) {
                    Some(path) => {
                        let shape = |side: &PathBuf| {
                            if side.extension() == path.extension() {
                                Shape::Transcript
                            } else {
                                Shape::Output(path.clone())
                            }
                        };
                        files.extend(content::side_files(&path).into_iter().map(|side| (shape(&side), side)));
                        files.push((Shape::Transcript, path));
                    }
                    None => {
                        files.push((Shape::Prompts, store.log_path(&chain.id)));
                        // One in which nothing was said has never had a transcript.
                        this.expired.extend(
                            (session.usage.tokens.is_some()
                                || number < chain.sessions.len()
                                || !session.said.is_empty())
                            .then(|| session.id.clone()),
                        );
                    }
                }
                files.extend(session.claimant.as_ref().map(|id| (Shape::Checkpoint, store.folder(id).checkpoint())));
                let document = |(shape, path)| Document { path, shape, session: session.id.clone(), number };
                this.documents.extend(files.into_iter().filter(|(_, path)| path.is_file()).map(document));
            }
        }
        this
    }
}
