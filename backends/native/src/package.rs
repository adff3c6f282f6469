//! The mod and the `/handoff` skill, in the user's skills folder. All installations share them, at either scope,
//! because a project's own skills load only where that very folder is trusted.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ctxswitch_claude::commands;
use ctxswitch_claude::settings::Settings;
use ctxswitch_rules::error::{Error, Result, optional};
use ctxswitch_rules::format::Format;
use ctxswitch_rules::texts;
use ctxswitch_store as store;
use ctxswitch_sys::file;
use serde::{Deserialize, Serialize};

const ENTRY: &str = "hooks/register.js";
const SOURCE: &str = include_str!("../mod/register.js");
const MANIFEST: &str = concat!(
    r#"{"name": "ctxswitch", "version": ""#,
    env!("CARGO_PKG_VERSION"),
    r#"", "description": "Lets ctxswitch clear and resume a session from inside", "author": {"name": "ctxswitch"}}"#
);
/// How settings name the mod.
pub const PLUGIN_ID: &str = "ctxswitch@skills-dir";

/// The settings files whose installations need the package.
#[derive(Default, Serialize, Deserialize)]
struct Users {
    format: Format,
    settings: BTreeSet<PathBuf>,
}

pub struct Package {
    claude_dir: PathBuf,
}

impl Package {
    pub fn new(claude_dir: &Path) -> Self {
        Self { claude_dir: claude_dir.into() }
    }

    pub fn mod_dir(&self) -> PathBuf {
        self.claude_dir.join("skills/ctxswitch")
    }

    fn skill(&self) -> PathBuf {
        self.claude_dir.join("skills/handoff/SKILL.md")
    }

    fn users_file(&self) -> PathBuf {
        self.mod_dir().join("installations.json")
    }

    fn mod_files(&self, binary: &Path) -> [(PathBuf, String); 3] {
        let binary = serde_json::Value::from(binary.to_string_lossy());
        let source = SOURCE.replacen(r#"BINARY = "ctxswitch""#, &format!("BINARY = {binary}"), 1);
        let files = [
            (".claude-plugin/plugin.json", MANIFEST.into()),
            (ENTRY, source),
            ("hooks/hooks.json", r#"{"modules": ["./register.js"]}"#.into()),
        ];
        files.map(|(name, text)| (self.mod_dir().join(name), text))
    }

    pub fn has_mod(&self) -> bool {
        self.mod_dir().join(ENTRY).exists()
    }

    /// Whether the mod on disk is the one that `binary` would write.
    pub fn is_current(&self, binary: &Path) -> bool {
        self.mod_files(binary).iter().all(|(path, text)| holds(path, text))
    }

    /// Refuses if the mod's folder belongs to someone else.
    pub fn check(&self) -> Result<()> {
        let own_files = self.mod_files(Path::new("")).map(|(path, _)| path);
        let is_taken = own_files.iter().chain([&self.mod_dir().join("SKILL.md")]).any(|path| path.exists());
        match self.users_file().exists() || !is_taken {
            true => Ok(()),
            false => Err(Error::refused(
                format!("{} is not ctxswitch's", self.mod_dir().display()),
                "Move it, then install again.",
            )),
        }
    }

    /// Whether the user has a `/handoff` of their own, which is left alone.
    pub fn handoff_is_taken(&self) -> bool {
        commands::has_own_handoff(Path::new("/"), &self.claude_dir)
    }

    /// Every file that [`Self::install`] can write.
    pub fn files(&self) -> Vec<PathBuf> {
        self.mod_files(Path::new(""))
            .map(|(path, _)| path)
            .into_iter()
            .chain([self.users_file(), self.skill()])
            .collect()
    }

    /// Held from reading a settings file until it and the package are written, so that installs take turns.
    pub fn lock(&self) -> Result<fs_err::File> {
        Ok(file::lock_dir(&self.claude_dir)?)
    }

    /// Writes only what differs, because a changed file makes every running session reload the mod.
    pub fn install(&self, settings: &Path, binary: &Path, with_mod: bool) -> Result<()> {
        let mut users: Users = store::read_record(&self.users_file())?.unwrap_or_default();
        if users.settings.insert(settings.into()) {
            store::write_record(&self.users_file(), &users)?;
        }
        // One that is there may have the user's edits.
        let is_free = !self.handoff_is_taken() && self.skill().symlink_metadata().is_err();
        let skill = is_free.then(|| (self.skill(), texts::HANDOFF_SKILL.to_owned()));
        let files = self.mod_files(binary).into_iter().filter(|_| with_mod).chain(skill);
        Ok(files
            .filter(|(path, text)| !holds(path, text))
            .try_for_each(|(path, text)| file::write_atomic(&path, text.as_bytes()))?)
    }

    /// Removes the package if no installation is left. Returns whether it did.
    pub fn release(&self) -> Result<bool> {
        let Some(mut users) = store::read_record::<Users>(&self.users_file())? else { return Ok(false) };
        // A file that cannot be read may still hold one.
        users.settings.retain(|file| Settings::load(file).map_or(true, |settings| settings.installation().is_some()));
        if !users.settings.is_empty() {
            store::write_record(&self.users_file(), &users)?;
            return Ok(false);
        }
        let is_ours = |path: &PathBuf| *path != self.skill() || holds(path, texts::HANDOFF_SKILL);
        for path in self.files().into_iter().filter(is_ours) {
            optional(fs_err::remove_file(&path))?;
            // Each of these fails unless the folder is empty.
            let folders = path.ancestors().skip(1).take_while(|folder| *folder != self.claude_dir);
            folders.for_each(|folder| drop(std::fs::remove_dir(folder)));
        }
        Ok(true)
    }
}

fn holds(path: &Path, text: &str) -> bool {
    std::fs::read(path).is_ok_and(|found| found == text.as_bytes())
}
