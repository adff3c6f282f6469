//! Which files make up the config, in what order, and what holds while one of them is wrong or has lost its trust.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ctxswitch_claude::project::Project;
use ctxswitch_rules::error::{self, Error};
use ctxswitch_rules::limit::LimitSetting;
use ctxswitch_rules::place::Flags;
use ctxswitch_rules::text;
use ctxswitch_store::Store;
use ctxswitch_sys::{env, file};

use crate::kept;
use crate::layer::{self, Standing, Text};
use crate::model::{Config, Fault, Source, Update};
use crate::trust::{self, Trust};

const NAME: &str = ".ctxswitch.toml";
const MAX_BYTES: usize = 1 << 20;

fn user_file() -> PathBuf {
    let file = env::path("CTXSWITCH_CONFIG");
    let file = file.unwrap_or_else(|| env::xdg("XDG_CONFIG_HOME", ".config").join("config.toml"));
    std::path::absolute(&file).unwrap_or(file)
}

/// The file that a user in the start folder has read, or has removed. A worktree's exact copy stands for the main
/// checkout's.
pub fn nearest_file(store: &Store, project: &Project) -> PathBuf {
    let files = [&project.start, &project.top, &project.root].map(|dir| dir.join(NAME));
    let nearest = files.iter().find(|file| file.exists() || trust::was_granted(store, file)).unwrap_or(&files[2]);
    let twin = project.in_root(nearest);
    let is_copy = std::fs::read(nearest).is_ok_and(|own| std::fs::read(&twin).ok() == Some(own));
    if is_copy { twin } else { nearest.clone() }
}

/// A project's files, the one that wins last: the repository's, and then that of the subfolder that is started in.
///
/// A worktree's copy of the repository's file can be older, so it counts only if the main checkout has none, or if the
/// user has trusted that very copy.
fn project_files(store: &Store, project: &Project) -> Vec<PathBuf> {
    let [root, top, start] = [&project.root, &project.top, &project.start].map(|dir| dir.join(NAME));
    let counts = |file: &Path| file.symlink_metadata().is_ok() || trust::was_granted(store, file);
    let has_own = top != root && (trust::was_granted(store, &top) || (counts(&top) && !counts(&root)));
    let subfolder = (start != top).then_some(start);
    [if has_own { top } else { root }].into_iter().chain(subfolder).collect()
}

/// `None` if there is no such file.
fn read(path: &Path, must_exist: bool) -> Option<Result<String, Fault>> {
    let error = match file::read_text(path, MAX_BYTES) {
        Ok(text) => return Some(Ok(text)),
        Err(error) => error,
    };
    let is_absent = matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory);
    let message = match path.ancestors().take(2).find(|part| part.is_symlink() && !part.exists()) {
        Some(link) => format!("{} is a link to nothing", link.display()),
        None if is_absent && !must_exist => return None,
        None => error.to_string(),
    };
    Some(Err(Fault { origin: Source::File(path.into(), 1), message }))
}

/// Ends the hold of the repository that this folder has left. Returns whether it had one.
pub fn forget_earlier_project(store: &Store, project: &Project) -> bool {
    Config::default().earlier_project(store, project).is_some() && kept::forget(store, &project.start)
}

/// Trusts a project's file. One with a fault is refused, since it would take the place of one that works.
pub fn trust_file(store: &Store, path: &Path) -> error::Result<Trust> {
    let whole = file::read_text(path, MAX_BYTES)?;
    let faults =
        layer::apply(&mut Config::default(), Text { path, whole: &whole, standing: Standing::Trusted, is_copy: false });
    match Fault::list(&faults) {
        Some(faults) => {
            Err(Error::refused(faults, "Fix that, then trust it. Until then, what you trusted before holds."))
        }
        None => trust::grant(store, path, whole),
    }
}

/// An editor empties a file, or moves it away, for a moment. Its copy must outlast that.
fn is_being_saved(path: &Path) -> bool {
    let age = path.metadata().and_then(|found| found.modified()).ok().and_then(|at| at.elapsed().ok());
    age.is_some_and(|age| age < Duration::from_secs(10))
}

impl Config {
    pub fn load(store: &Store, project: &Path, flags: &Flags) -> Self {
        let mut config = Self::default();
        let (user, project) = (user_file(), Project::find(project));
        config.add_file(store, &user, read(&user, env::path("CTXSWITCH_CONFIG").is_some()), Standing::Users);
        // An untrusted file is judged against the limit that is really in effect.
        config.add_flags(flags);
        if let Some(earlier) = config.earlier_project(store, &project) {
            config.add_project(store, &earlier, &user);
        }
        config.add_project(store, &project, &user);
        // The line that is wrong may be the one that forbids it.
        config.keep_prompts &= config.faults.is_empty();
        config.add_flags(flags);
        config
    }

    fn add_project(&mut self, store: &Store, project: &Project, user_file: &Path) {
        for local in project_files(store, project).into_iter().filter(|local| local != user_file) {
            self.add_project_file(store, &local, &project.in_root(&local));
            if local.parent() != Some(&project.start) && project.start != project.top {
                self.run_handlers_of(&local, &project.top);
            }
        }
    }

    /// A `git init`, or the loss of a `.git`, takes a folder out of the repository whose trusted file guards it. That
    /// file goes on holding.
    fn earlier_project(&mut self, store: &Store, now: &Project) -> Option<Project> {
        let trusted_file = |project: &Project| {
            [&project.top, &project.root]
                .map(|dir| dir.join(NAME))
                .into_iter()
                .find(|file| trust::was_granted(store, file))
        };
        let kept = kept::last_readable(store, &now.start).and_then(|json| serde_json::from_str::<Project>(&json).ok());
        if kept.as_ref() == Some(now) {
            return None;
        } else if let Some((file, earlier)) = kept.and_then(|earlier| Some((trusted_file(&earlier)?, earlier))) {
            let what = format!("this folder has left the repository of {}, which goes on holding here", file.display());
            self.warnings.push(text::sanitize_line(&format!("{what}. `ctxswitch trust`, run here, ends that.")));
            return Some(earlier);
        }
        let is_guarded = now.start != now.root && trusted_file(now).is_some();
        self.updates
            .extend(is_guarded.then(|| Update { file: now.start.clone(), text: serde_json::to_string(now).ok() }));
        None
    }

    fn add_flags(&mut self, flags: &Flags) {
        if let Some(limit) = flags.limit {
            self.limit.at = LimitSetting::Set(limit);
            self.origins.insert("limit.at".into(), Source::Flag);
        }
        if let Some(backend) = &flags.backend {
            self.backend = Some(backend.clone()).filter(|name| name.as_str() != "auto");
            self.origins.insert("backend".into(), Source::Flag);
        }
    }

    /// Trust in `twin`, the same file in the main checkout, holds for its worktrees.
    fn add_project_file(&mut self, store: &Store, path: &Path, twin: &Path) {
        let found = read(path, false);
        let files = [path].into_iter().chain((twin != path).then_some(twin));
        let grants = Vec::from_iter(files.filter_map(|file| trust::granted(store, file)));
        if matches!(&found, Some(Ok(text)) if grants.iter().any(|grant| grant.is_for(text))) {
            return self.add_file(store, path, found, Standing::Trusted);
        }
        if let Some(grant) = grants.first() {
            let trusted =
                grant.text.clone().or_else(|| kept::last_readable(store, path).filter(|text| grant.is_for(text)));
            self.changed.push((path.into(), trusted.is_some()));
            let faults = trusted.map(|whole| {
                layer::apply(self, Text { path, whole: &whole, standing: Standing::Trusted, is_copy: true })
            });
            self.covered.extend(faults.into_iter().flatten());
        }
        self.add_file(store, path, found, if grants.is_empty() { Standing::Untrusted } else { Standing::Changed });
    }

    /// Where the file has a fault, its sound parts are laid over its last copy that had none.
    fn add_file(&mut self, store: &Store, path: &Path, found: Option<Result<String, Fault>>, standing: Standing) {
        let kept = kept::last_readable(store, path);
        let Some(found) = found else {
            let is_forgotten =
                kept.is_some() && standing != Standing::Changed && !path.parent().is_some_and(is_being_saved);
            return self.updates.extend(is_forgotten.then(|| Update { file: path.into(), text: None }));
        };
        let lay =
            |config: &mut Self, whole: &str, is_copy| layer::apply(config, Text { path, whole, standing, is_copy });
        let lay_found = |config: &mut Self| {
            found.as_ref().map_or_else(|fault| vec![fault.clone()], |whole| lay(config, whole, false))
        };
        let before = self.clone();
        let faults = lay_found(self);
        if faults.is_empty() {
            // Release 0.2.0 kept only the hash of a trusted file, so this copy can be the only one of that.
            let text = found.ok().filter(|text| Some(text) != kept.as_ref() && standing != Standing::Changed);
            let text = text.filter(|text| !(text.trim().is_empty() && is_being_saved(path)));
            return self.updates.extend(text.map(|text| Update { file: path.into(), text: Some(text) }));
        }
        if let Some(kept) = &kept {
            *self = before;
            lay(self, kept, true);
            lay_found(self);
        }
        // A line that is new may be the one that forbids storing prompts.
        let is_new =
            |line: &str| line.contains("keep_prompts") && kept.as_ref().is_some_and(|kept| !kept.contains(line));
        let is_covered = (kept.is_some() && !found.is_ok_and(|whole| whole.lines().any(is_new)))
            || matches!(standing, Standing::Untrusted | Standing::Changed);
        if is_covered { &mut self.covered } else { &mut self.faults }.extend(faults);
    }

    fn run_handlers_of(&mut self, file: &Path, folder: &Path) {
        for handler in &mut self.handlers {
            if self.origins.get(&format!("handler.{}", handler.name)).and_then(Source::file) == Some(file) {
                handler.folder = Some(folder.into());
            }
        }
    }
}
