//! Putting files back as they were, when a change to several of them fails half way.

use std::path::{Path, PathBuf};

use crate::file;

pub struct Undo {
    /// Each file with what it held, if it was there.
    files: Vec<(PathBuf, Option<Vec<u8>>)>,
    /// The folders that were not there, the deepest first.
    folders: Vec<PathBuf>,
}

impl Undo {
    /// Notes how these files stand, and which of their folders and of `folders` are missing.
    pub fn prepare(files: &[PathBuf], folders: &[PathBuf]) -> Self {
        let is_missing = |path: &&Path| path.symlink_metadata().is_err();
        let all = files.iter().filter_map(|path| path.parent()).chain(folders.iter().map(PathBuf::as_path));
        let mut folders: Vec<_> =
            all.flat_map(|path| path.ancestors().take_while(is_missing)).map(PathBuf::from).collect();
        folders.sort_by(|a, b| b.cmp(a));
        // One that is there and cannot be read is left out, so that it is never removed.
        let held =
            |path: &PathBuf| if is_missing(&path.as_path()) { Some(None) } else { std::fs::read(path).ok().map(Some) };
        Self { files: files.iter().filter_map(|path| Some((path.clone(), held(path)?))).collect(), folders }
    }

    /// As far as that can be done. A folder that holds anything else stays.
    pub fn restore(&self) {
        for (path, held) in &self.files {
            let _ = match held {
                held if std::fs::read(path).ok() == *held => continue,
                Some(bytes) => file::write_keeping_mode(path, bytes),
                None => std::fs::remove_file(path),
            };
        }
        self.folders.iter().for_each(|folder| drop(std::fs::remove_dir(folder)));
    }
}
