//! The log of a chain or of a shift as a file: a line of JSON for each entry. A process folds it once, and then only what is added.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ctxswitch_rules::chain::{self, Chain};
use ctxswitch_rules::error::{Error, Result, optional};
use ctxswitch_rules::seat::FileStamp;
use ctxswitch_sys::file;
use fs_err::File;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// How much of the end is read to tell whether a log has been replaced, or how it ends.
const TAIL: usize = 96;

/// What the lines of a log add up to.
pub(crate) trait Fold: Clone {
    type Entry: Serialize + DeserializeOwned;

    /// As it was before the first line.
    fn emptied(&self) -> Self;
    /// `None` stands for a line that is damaged.
    fn fold(&mut self, entry: Option<Self::Entry>);
}

impl Fold for Chain {
    type Entry = chain::Entry;

    fn emptied(&self) -> Self {
        Self::new(self.id.clone())
    }

    fn fold(&mut self, entry: Option<chain::Entry>) {
        match entry {
            Some(entry) => self.apply(entry),
            None => self.damaged_lines += 1,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Log<T> {
    path: PathBuf,
    pub state: Arc<T>,
    /// The file as it was when it was last read.
    stamp: Option<FileStamp>,
    /// Where its last whole line ends, and the bytes before that.
    folded: (u64, Vec<u8>),
}

pub(crate) fn lines_of<'a, Entry: Serialize + 'a>(entries: impl IntoIterator<Item = &'a Entry>) -> io::Result<String> {
    entries.into_iter().map(|entry| Ok(serde_json::to_string(entry)? + "\n")).collect()
}

/// `None` for a line that is damaged. One of another format is an error.
fn parse<Entry: DeserializeOwned>(path: &Path, line: &[u8]) -> Result<Option<Entry>> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    match serde_json::from_slice(line) {
        Err(source) if serde_json::from_slice(line).is_ok_and(|Versioned { format }| format != 2) => {
            Err(Error::Record { path: path.into(), source })
        }
        parsed => Ok(parsed.ok()),
    }
}

fn read_from(path: &Path, offset: u64) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(offset))?;
    file.read_to_end(&mut bytes).map(|_| bytes)
}

/// A last line with no end is being written, or was torn by a power cut.
fn whole_lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"))
}

/// The last entry, if it is a short one.
pub(crate) fn last_entry(path: &Path) -> Option<chain::Entry> {
    let tail = read_from(path, path.metadata().ok()?.len().saturating_sub(TAIL as u64)).ok()?;
    serde_json::from_slice(whole_lines(&tail).last()?).ok()
}

impl<T: Fold> Log<T> {
    pub fn new(path: PathBuf, empty: T) -> Self {
        Self { path, state: empty.into(), stamp: None, folded: (0, Vec::new()) }
    }

    /// Folds in what has been added since the last call.
    pub fn refresh(&mut self) -> Result<()> {
        let stamp = optional(file::stamp(&self.path))?;
        if stamp == self.stamp {
            return Ok(());
        }
        let (end, tail) = &self.folded;
        let is_same_file = stamp.zip(self.stamp).is_some_and(|(now, then)| now.inode == then.inode);
        let added = is_same_file.then(|| read_from(&self.path, end - tail.len() as u64)).transpose()?;
        let added = match added.as_ref().and_then(|bytes| bytes.strip_prefix(&tail[..])) {
            Some(added) => added.to_vec(),
            None => {
                *self = Self::new(self.path.clone(), self.state.emptied());
                optional(fs_err::read(&self.path))?.unwrap_or_default()
            }
        };
        for line in whole_lines(&added) {
            Arc::make_mut(&mut self.state).fold(parse(&self.path, line)?);
            self.folded.0 += line.len() as u64;
            line[line.len().saturating_sub(TAIL)..].clone_into(&mut self.folded.1);
        }
        self.stamp = stamp;
        Ok(())
    }

    /// For the holder of the log's lock, after a refresh. A torn last line is dropped. Returns the file, to be synced.
    pub fn append(&self, entries: &[T::Entry]) -> io::Result<File> {
        if self.stamp.is_some_and(|stamp| stamp.size > self.folded.0) {
            fs_err::OpenOptions::new().write(true).open(&self.path)?.set_len(self.folded.0)?;
        }
        let mut file = file::open_log(&self.path)?;
        file.write_all(lines_of(entries)?.as_bytes()).map(|()| file)
    }

    /// For the holder of the log's lock. `change` may alter an entry, and says whether it stays. The file keeps its age.
    pub fn rewrite(&self, mut change: impl FnMut(&mut T::Entry) -> bool) -> Result<()> {
        let Some(old) = optional(fs_err::read(&self.path))? else { return Ok(()) };
        let (modified, mut new) = (fs_err::metadata(&self.path)?.modified()?, Vec::new());
        for line in whole_lines(&old) {
            match parse(&self.path, line)? {
                Some(mut entry) => new.extend(lines_of(change(&mut entry).then_some(&entry))?.bytes()),
                None => new.extend(line),
            }
        }
        if new != old {
            file::write_atomic(&self.path, &new)?;
            fs_err::OpenOptions::new().write(true).open(&self.path)?.file().set_modified(modified)?;
        }
        Ok(())
    }
}
