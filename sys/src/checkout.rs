//! Which checkout of a git repository a folder is in. Every hook asks, so git itself is not run.

use std::path::{Path, PathBuf};

use crate::file;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Checkout {
    /// The folder with `.git` in it.
    pub top: PathBuf,
    /// The top of the main checkout, if this is a linked worktree. For a bare repository, that repository.
    pub main: PathBuf,
}

impl Checkout {
    pub fn of(dir: &Path) -> Option<Self> {
        let top = dir.ancestors().find(|folder| folder.join(".git").exists())?;
        Some(Self { main: main_of(top).unwrap_or_else(|| top.into()), top: top.into() })
    }

    /// `None` if a commit is checked out.
    pub fn branch(&self) -> Option<String> {
        let link = self.top.join(".git");
        let own = if link.is_file() { named_in(&link)? } else { link };
        let head = file::read_text(&own.join("HEAD"), 8192).ok()?;
        // A repository that keeps its references in a table has a placeholder here.
        head.trim().strip_prefix("ref: refs/heads/").filter(|name| *name != ".invalid").map(String::from)
    }

    /// Where `path`, which is in this checkout, is in the main one.
    pub fn in_main(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.top).map_or_else(|_| path.into(), |inside| self.main.join(inside))
    }
}

/// The real path that one of git's files names.
fn named_in(file: &Path) -> Option<PathBuf> {
    let text = file::read_text(file, 8192).ok()?;
    file::canonicalize(file.parent()?.join(text.trim_start_matches("gitdir:").trim())).ok()
}

fn main_of(top: &Path) -> Option<PathBuf> {
    let link = top.join(".git");
    let own = named_in(Some(&link).filter(|link| link.is_file())?)?;
    let common = named_in(&own.join("commondir"))?;
    // Any folder can claim to be a worktree of a repository that the user trusts. That repository must say so too.
    let is_confirmed =
        own.parent()?.parent()? == common && named_in(&own.join("gitdir"))? == file::canonicalize(link).ok()?;
    let main = if common.ends_with(".git") { common.parent()? } else { &common };
    is_confirmed.then(|| main.into())
}
