//! The task that the agent is given: follow a trail of notes, and at its end write down what the first one said.
//!
//! Each file names the next, so the agent reads one in each reply, and the reset falls in the middle of the trail. The
//! **rule** is in the prompt, and the **fact** is in the first file, which is removed once it has been read. Both are
//! random, so neither can be guessed.

use std::io;
use std::path::{Path, PathBuf};

const TICKET: &str = "ticket.txt";
pub const ANSWER: &str = "answer.txt";

pub struct Exercise {
    folder: PathBuf,
    /// The order number on the ticket.
    pub fact: String,
    /// The line with which the rule says that the answer must end.
    pub signature: String,
    /// The names of the notes, in the order of the trail.
    notes: [String; 3],
}

fn random_word() -> String {
    format!("{:08x}", uuid::Uuid::new_v4().as_fields().0)
}

impl Exercise {
    pub fn set_up(folder: &Path) -> io::Result<Self> {
        let this = Self {
            folder: folder.into(),
            fact: random_word(),
            signature: format!("Checked by {}", random_word()),
            notes: std::array::from_fn(|_| format!("note-{}.txt", random_word())),
        };
        let [first, second, last] = &this.notes;
        this.write(TICKET, &format!("Order number: {}\n{}", this.fact, this.pointer_to(first)))?;
        this.write(first, &this.pointer_to(second))?;
        this.write(second, &this.pointer_to(last))?;
        // However fast the model is, it cannot get to the end before the reset has been asked for.
        this.write(last, &format!("This note is not ready yet.\n{}", this.pointer_to(last)))?;
        Ok(this)
    }

    fn pointer_to(&self, note: &str) -> String {
        format!("Next note: {}\n", self.folder.join(note).display())
    }

    fn write(&self, name: &str, text: &str) -> io::Result<()> {
        ctxswitch_sys::file::write_unsynced(&self.folder.join(name), text.as_bytes())
    }

    pub fn prompt(&self) -> String {
        format!(
            "Start by reading {ticket}. It has an order number, and names a note to read next. Each note names the next \
             one. Follow them to the last note. Only then write the order number to {answer}, and say that you are done. \
             The ticket is deleted once you have read it, and you can write no other file in that folder.\n\
             One rule holds throughout: every .txt file that you write must end with the line \"{signature}\".",
            ticket = self.folder.join(TICKET).display(),
            answer = self.folder.join(ANSWER).display(),
            signature = self.signature,
        )
    }

    pub fn remove_ticket(&self) -> io::Result<()> {
        ctxswitch_rules::error::optional(fs_err::remove_file(self.folder.join(TICKET))).map(drop)
    }

    /// Whether a tool has printed the first note. From then on, the fact is no longer in the agent's last output.
    pub fn is_first_note(&self, output: &str) -> bool {
        output.contains(&self.notes[1])
    }

    pub fn finish_trail(&self) -> io::Result<()> {
        self.write(&self.notes[2], "This is the last note.\n")
    }

    /// `None` if the agent has written none.
    pub fn answer(&self) -> Option<String> {
        fs_err::read(self.folder.join(ANSWER)).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }
}
