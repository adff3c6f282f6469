//! Which of a session's options go to the process that takes its work over.

use std::path::Path;

use ctxswitch_core::seat::Seat;
use ctxswitch_core::text::BOM;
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

/// Whether nothing runs unasked in this mode, beyond what the rules allow.
fn is_narrow(mode: &str) -> bool {
    matches!(mode, "default" | "manual" | "plan" | "dontAsk")
}

/// For a process in the same project. What widens permissions is kept only with `keep_permissions`.
pub fn carry(options: &Options, seat: &Seat, keep_permissions: bool) -> Carried {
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
        let is_wide_mode = flag.name == MODE && !flag.values.iter().all(|mode| is_narrow(mode));
        if flag.bearing == Bearing::Unknown || (!keep_permissions && (flag.bearing == Bearing::Widens || is_wide_mode))
        {
            carried.dropped.push(flag.name);
            continue;
        }
        let is_settings = flag.name == "--settings";
        let takes_paths = is_settings || ["-file", "-dir", "-config"].iter().any(|end| flag.name.ends_with(end));
        for value in &mut flag.values {
            let (path, project) = (seat.place.project.join(&value), &seat.place.project);
            if let Some(narrow) = (is_settings && !keep_permissions).then(|| narrowed(value, project)).flatten() {
                *value = narrow;
                carried.dropped.push("what --settings allows".into());
            } else if takes_paths && path.exists() {
                // The new process may start in another folder of the project.
                *value = path.to_string_lossy().into();
            }
        }
        carried.words.extend(options::words([&flag]));
    }
    carried
}

/// The settings without what widens permissions, if they have any of that.
fn narrowed(value: &str, project: &Path) -> Option<String> {
    let text = given_on_command_line(value, project)?;
    let mut settings: Map<String, Value> = serde_json::from_str(text.trim_start_matches(BOM)).ok()?;
    let permissions = settings.get_mut("permissions")?.as_object_mut()?;
    let before = permissions.len();
    permissions.retain(|key, value| match key.as_str() {
        "allow" | "additionalDirectories" => false,
        "defaultMode" => value.as_str().is_some_and(is_narrow),
        _ => true,
    });
    (permissions.len() < before).then_some(())?;
    // This goes on a command line. The variables come with the environment.
    settings.remove("env");
    Some(Value::from(settings).to_string())
}
