//! The user's replies that wait for an agent: a file for each, beside the chain's log.

use std::io;
use std::path::PathBuf;

use ctxswitch_rules::Time;
use ctxswitch_rules::answer::Letter;
use ctxswitch_rules::chain::ChainId;
use ctxswitch_rules::drive::Letters;
use ctxswitch_sys::{file, os};

use crate::root::Store;

const ENDING: &str = ".txt";

impl Store {
    pub fn letter_dir(&self, id: &ChainId) -> PathBuf {
        self.chain_dir(id).join("replies")
    }
}

impl Letters for Store {
    fn post(&self, to: &ChainId, text: &str) -> io::Result<Letter> {
        let sent_at = Time::from_millis(Time::now().millis());
        let name = format!("{:015}-{}{ENDING}", sent_at.millis(), os::own_pid());
        file::write_atomic(&self.letter_dir(to).join(&name), text.as_bytes())?;
        Ok(Letter { name, sent_at, text: text.into() })
    }

    fn letters(&self, of: &ChainId) -> Vec<Letter> {
        let dir = self.letter_dir(of);
        let mut names = file::names_in(&dir).unwrap_or_default();
        names.sort();
        let read = |name: String| {
            let sent_at = Time::from_millis(name.split('-').next()?.parse().ok()?);
            Some(Letter { text: std::fs::read_to_string(dir.join(&name)).ok()?, sent_at, name })
        };
        names.into_iter().filter(|name| name.ends_with(ENDING)).filter_map(read).collect()
    }

    fn remove_letter(&self, of: &ChainId, letter: &Letter) -> io::Result<()> {
        fs_err::remove_file(self.letter_dir(of).join(&letter.name))
    }
}
