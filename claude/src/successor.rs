//! Which of a session's options go to the process that takes its work over.

use std::io;
use std::path::Path;

use ctxswitch_core::seat::Seat;
use ctxswitch_core::text::BOM;
use ctxswitch_sys::file;
use serde_json::{Map, Value};

use crate::options::{self, Bearing, Flag, Options};
use crate::settings::given_on_command_line;

const MODE: &str = "--permission-mode";

#[derive(Debug, Default)]
pub struct Carried {
    pub words: Vec<String>,
    /// Names only, because a value can hold a key.
    pub dropped: Vec<String>,
}

impl Carried {
    /// For a process in another project.
    pub fn nothing_of(options: &Options) -> Self {
        let named = options.flags.iter().filter(|flag| flag.bearing != Bearing::Session);
        Self { words: Vec::new(), dropped: named.map(|flag| flag.name.clone()).collect() }
    }
}

/// How much runs unasked in a mode, beyond what the rules allow.
fn width(mode: &str) -> u8 {
    match mode {
        "default" | "manual" | "plan" | "dontAsk" => 0,
        "acceptEdits" => 1,
        "auto" => 2,
        _ => 3,
    }
}

/// What becomes of the options that widen permissions.
pub enum Widening<'a> {
    Kept,
    Dropped {
        /// A mode that is no wider than this one widens nothing.
        default_mode: Option<&'a str>,
        /// Where the rest of what `--settings` names is written. It can hold keys, so it is not put on a command line.
        settings_file: &'a Path,
    },
}

/// For a process in the same project.
pub fn carry(options: &Options, seat: &Seat, widening: &Widening<'_>) -> io::Result<Carried> {
    let mut flags = options.flags.clone();
    // The user can change both in the session.
    let mode = seat.mode.now.as_ref().filter(|_| options.has(MODE)).or(seat.mode.changed_to());
    let mode = mode.or(seat.mode.now.as_ref().filter(|mode| mode.is("plan") || mode.is("dontAsk")));
    for (name, value) in [("--model", seat.model.changed_to().map(|model| &model.0)), (MODE, mode.map(|mode| &mode.0))]
    {
        flags.retain(|flag| flag.name != name || value.is_none());
        flags.extend(value.map(|value| Flag::with_value(name, value)));
    }
    let mut carried = Carried::default();
    for mut flag in flags.into_iter().filter(|flag| flag.bearing != Bearing::Session) {
        let is_dropped = match widening {
            Widening::Dropped { default_mode, .. } if flag.name == MODE => {
                flag.values.iter().any(|mode| width(mode) > default_mode.map_or(0, width))
            }
            Widening::Dropped { .. } => flag.bearing != Bearing::Worker,
            Widening::Kept => flag.bearing == Bearing::Unknown,
        };
        if is_dropped {
            carried.dropped.push(flag.name);
            continue;
        }
        let is_settings = flag.name == "--settings";
        let takes_paths = is_settings || ["-file", "-dir", "-config"].iter().any(|end| flag.name.ends_with(end));
        for value in &mut flag.values {
            let (path, project) = (seat.place.project.join(&value), &seat.place.project);
            if let Widening::Dropped { settings_file, .. } = widening
                && let Some(narrow) = is_settings.then(|| narrowed(value, project)).flatten()
            {
                file::write_atomic(settings_file, narrow.as_bytes())?;
                *value = settings_file.to_string_lossy().into();
                carried.dropped.push("what --settings allows".into());
            } else if takes_paths && path.exists() {
                // The new process may start in another folder of the project.
                *value = path.to_string_lossy().into();
            }
        }
        carried.words.extend(options::words([&flag]));
    }
    Ok(carried)
}

/// The options without what must not be stored: JSON that is given in place of a file can hold keys. Also returns the
/// names of what was left out and chose the endpoint or the account.
pub fn storable(mut options: Options) -> (Options, Vec<String>) {
    let mut choosers = Vec::new();
    for flag in &mut options.flags {
        let is_json = |value: &str| value.trim_start().starts_with('{');
        match flag.name.as_str() {
            "--mcp-config" => flag.values.retain(|value| !is_json(value)),
            "--settings" | "--managed-settings" => {
                for value in flag.values.iter_mut().filter(|value| is_json(value)) {
                    let mut settings: Map<String, Value> = serde_json::from_str(value).unwrap_or_default();
                    let variables =
                        settings.shift_remove("env").and_then(|env| env.as_object().cloned()).unwrap_or_default();
                    choosers.extend(
                        variables
                            .into_iter()
                            .map(|(name, _)| name)
                            .filter(|name| crate::process::chooses_account(name)),
                    );
                    choosers.extend(settings.shift_remove("apiKeyHelper").map(|_| "apiKeyHelper".into()));
                    *value = Value::from(settings).to_string();
                }
            }
            _ => {}
        }
    }
    options.flags.retain(|flag| flag.name != "--mcp-config" || !flag.values.is_empty());
    (options, choosers)
}

/// The settings without what widens permissions, if they have any of that.
fn narrowed(value: &str, project: &Path) -> Option<String> {
    let text = given_on_command_line(value, project)?;
    let mut settings: Map<String, Value> = serde_json::from_str(text.trim_start_matches(BOM)).ok()?;
    let permissions = settings.get_mut("permissions")?.as_object_mut()?;
    let before = permissions.len();
    permissions.retain(|key, value| match key.as_str() {
        "allow" | "additionalDirectories" => false,
        "defaultMode" => value.as_str().is_some_and(|mode| width(mode) == 0),
        _ => true,
    });
    (permissions.len() < before).then_some(())?;
    // The variables come with the environment.
    settings.remove("env");
    Some(Value::from(settings).to_string())
}
