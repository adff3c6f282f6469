//! Where Claude Code looks for a project's settings. Whatever of ours belongs to a project is looked for there too.

use std::path::{Path, PathBuf};

use ctxswitch_sys::checkout::Checkout;
use ctxswitch_sys::{env, file, os};

/// Outside a repository, the three folders are the same.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Project {
    /// Where Claude Code was started.
    pub start: PathBuf,
    /// The top of the checkout that holds `start`.
    pub top: PathBuf,
    /// The top of the main checkout, whose local settings serve every subfolder and worktree.
    pub root: PathBuf,
}

impl Project {
    pub fn find(start: &Path) -> Self {
        let checkout = Checkout::of(start).filter(|checkout| checkout.main != start && is_shared(&checkout.main));
        let Checkout { top, main } = checkout.unwrap_or_else(|| Checkout { top: start.into(), main: start.into() });
        Self { start: start.into(), top, root: main }
    }

    /// The main checkout's counterpart of a path in this one.
    pub fn in_root(&self, path: &Path) -> PathBuf {
        Checkout { top: self.top.clone(), main: self.root.clone() }.in_main(path)
    }

    /// The root's file, which wins, and the start folder's own. Claude Code loads both.
    pub fn local_settings(&self) -> Vec<PathBuf> {
        let own = (self.start != self.root).then_some(&self.start);
        [&self.root].into_iter().chain(own).map(|dir| dir.join(LOCAL_SETTINGS)).collect()
    }
}

pub const LOCAL_SETTINGS: &str = ".claude/settings.local.json";

/// Claude Code takes no settings from a root that is the home folder, is bare, or is somebody else's.
fn is_shared(root: &Path) -> bool {
    let claude = root.join(".claude");
    file::canonicalize(env::home()).ok().as_deref() != Some(root)
        && [root, &root.join(".git")].into_iter().all(os::is_owned_by_user)
        && (os::is_owned_by_user(&claude) || !claude.exists())
}
