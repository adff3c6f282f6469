//! Which files make up the config, and in what order.

use std::path::{Path, PathBuf};

use ctxswitch_claude::project::Project;
use ctxswitch_core::limit::LimitSetting;
use ctxswitch_core::place::Flags;
use ctxswitch_store::Store;
use ctxswitch_sys::env;

use crate::model::{Config, Source};
use crate::{layer, trust};

const NAME: &str = ".ctxswitch.toml";

fn user_file() -> PathBuf {
    let file = env::path("CTXSWITCH_CONFIG");
    let file = file.unwrap_or_else(|| env::xdg("XDG_CONFIG_HOME", ".config").join("config.toml"));
    std::path::absolute(&file).unwrap_or(file)
}

/// The file that a user in the start folder has read. A worktree's exact copy stands for the main checkout's.
pub fn nearest_file(project: &Project) -> PathBuf {
    let files = [&project.start, &project.top, &project.root].map(|dir| dir.join(NAME));
    let nearest = files.iter().find(|file| file.exists()).unwrap_or(&files[2]);
    let twin = project.in_root(nearest);
    if std::fs::read(&twin).ok() == std::fs::read(nearest).ok() { twin } else { nearest.clone() }
}

/// A project's files, the one that wins last: the repository's, and then that of the subfolder that is started in.
///
/// A worktree's copy of the repository's file can be older, so it counts only if the main checkout has none, or if the
/// user has trusted that very copy.
fn project_files(store: &Store, project: &Project) -> Vec<PathBuf> {
    let [root, top, start] = [&project.root, &project.top, &project.start].map(|dir| dir.join(NAME));
    let is_there = |file: &Path| file.symlink_metadata().is_ok();
    let has_own = top != root && is_there(&top) && (!is_there(&root) || trust::was_granted(store, &top));
    let subfolder = (start != top && is_there(&start)).then_some(start);
    [if has_own { top } else { root }].into_iter().chain(subfolder).collect()
}

impl Config {
    pub fn load(store: &Store, project: &Path, flags: &Flags) -> Self {
        let mut config = Self::default();
        let (user, project) = (user_file(), Project::find(project));
        layer::apply(&mut config, &user, env::path("CTXSWITCH_CONFIG").is_some(), None);
        for local in project_files(store, &project).into_iter().filter(|local| *local != user) {
            // Trust in a file of the main checkout holds for the same bytes in its worktrees.
            let twin = project.in_root(&local);
            let is_trusted = |text: &str| [&local, &twin].iter().any(|file| trust::is_trusted(store, file, text));
            let (ignored, is_subfolders) = (config.untrusted.len(), local.parent() == Some(&project.start));
            layer::apply(&mut config, &local, false, Some(&is_trusted));
            config.lost_trust |=
                config.untrusted.len() > ignored && [&local, &twin].iter().any(|file| trust::was_granted(store, file));
            if !is_subfolders && project.start != project.top {
                config.run_handlers_of(&local, &project.top);
            }
        }
        // The line that is wrong may be the one that forbids it.
        config.keep_prompts &= config.faults.is_empty();
        if let Some(limit) = flags.limit {
            config.limit.at = LimitSetting::Set(limit);
            config.origins.insert("limit.at".into(), Source::Flag);
        }
        if let Some(backend) = &flags.backend {
            config.backend = Some(backend.clone()).filter(|name| name.as_str() != "auto");
            config.origins.insert("backend".into(), Source::Flag);
        }
        config
    }

    fn run_handlers_of(&mut self, file: &Path, folder: &Path) {
        for handler in &mut self.handlers {
            if matches!(self.origins.get(&format!("handler.{}", handler.name)), Some(Source::File(path, _)) if path == file)
            {
                handler.folder = Some(folder.into());
            }
        }
    }
}
