//! Which of a session's options go to the process that takes its work over.

use std::io;
use std::path::Path;

use ctxswitch_rules::place::{Mode, Model};
use ctxswitch_rules::restart::Withheld;
use ctxswitch_rules::text::BOM;
use ctxswitch_sys::file;
use serde_json::{Map, Value};

use crate::options::{self, Bearing, Flag, Options};
use crate::settings::given_on_command_line;

const MODE: &str = "--permission-mode";
const SKIP: &str = "--dangerously-skip-permissions";
const MAY_SKIP: &str = "--allow-dangerously-skip-permissions";

/// The options of a later process, and the names of those that it does not get. A value can hold a key.
#[derive(Debug, Clone, Default)]
pub struct Carried {
    pub options: Options,
    pub dropped: Vec<String>,
}

/// The mode that these options start a process in.
pub fn mode_of(options: &Options) -> Option<Mode> {
    options.has(SKIP).then_some(Mode::BYPASS).or(options.value(MODE)).map(Mode::named)
}

/// An option that we do not know, and whose value may as well have been the prompt.
pub fn in_doubt(options: &Options) -> Option<&Flag> {
    let is_sentence = |value: &String| value.contains(char::is_whitespace) && !is_json(value);
    let is_it = |flag: &&Flag| flag.bearing == Bearing::Unknown && flag.values.iter().any(is_sentence);
    options.flags.iter().find(is_it).filter(|_| options.operands.is_empty())
}

pub(crate) fn is_json(value: &str) -> bool {
    value.trim_start().starts_with('{')
}

impl Carried {
    /// All that is not about the one session. `model` is one that the user has chosen in it. An option that we do not
    /// know is kept, because it may restrict.
    pub fn of(options: &Options, project: &Path, model: Option<&Model>) -> Self {
        let mut flags = options.flags.clone();
        flags.retain(|flag| flag.bearing != Bearing::Session && (flag.name != "--model" || model.is_none()));
        flags.extend(model.map(|model| Flag::with_value("--model", &model.0)));
        for flag in &mut flags {
            let takes_paths = ["--settings", "-file", "-dir", "-config"].iter().any(|end| flag.name.ends_with(end));
            // The new process may start in another folder.
            let paths = flag.values.iter_mut().filter(|value| takes_paths && project.join(value).exists());
            paths.for_each(|value| *value = project.join(&value).to_string_lossy().into());
        }
        Self { options: Options { flags, operands: Vec::new() }, dropped: Vec::new() }
    }

    pub fn words(&self) -> Vec<String> {
        options::words(&self.options.flags)
    }

    fn drop_where(&mut self, is_dropped: impl Fn(&Flag) -> bool) {
        self.dropped.extend(self.options.flags.extract_if(.., |flag| is_dropped(flag)).map(|flag| flag.name));
    }

    /// The mode is always named, since the settings or a resumed transcript can have a wider one. Plan mode asks nothing
    /// while bypassing is on offer, so that is taken away too.
    pub fn set_mode(&mut self, mode: Option<&Mode>) {
        self.options.flags.retain(|flag| flag.name != MODE);
        if !mode.is_some_and(|mode| mode.is(Mode::BYPASS)) {
            self.drop_where(|flag| [SKIP, MAY_SKIP].contains(&flag.name.as_str()));
        }
        self.options.flags.extend(mode.map(|mode| Flag::with_value(MODE, &mode.0)));
    }

    /// Adds the user's options. Only the last `--settings` counts, so one in JSON is laid over the one that is there.
    pub fn add(&mut self, mut given: Options) {
        let object = |json: &str| serde_json::from_str::<Map<String, Value>>(json).ok();
        let earlier = self.options.value("--settings").filter(|_| given.has("--settings")).map(object);
        let last =
            given.flags.iter_mut().filter(|flag| flag.name == "--settings").flat_map(|flag| &mut flag.values).last();
        if let Some((earlier, value)) = earlier.zip(last) {
            match earlier.zip(object(value)) {
                Some((earlier, later)) => *value = Value::from_iter(earlier.into_iter().chain(later)).to_string(),
                None => self.dropped.push("its earlier --settings".into()),
            }
            self.options.flags.retain(|flag| flag.name != "--settings");
        }
        self.options.flags.extend(given.flags);
    }

    /// For a process in another project.
    pub fn keep_only_restrictions(&mut self) {
        let has_agent = self.options.has("--agent");
        let restricts = |flag: &Flag| {
            matches!(flag.bearing, Bearing::Restricts | Bearing::Unknown) || (has_agent && flag.name == "--agents")
        };
        self.drop_where(|flag| !restricts(flag));
    }

    /// The rest of what `--settings` gives is written to `settings_file`. It can hold keys, so it is put on no command line.
    pub fn drop_permissions(&mut self, project: &Path, settings_file: &Path) -> io::Result<()> {
        self.drop_where(|flag| flag.bearing == Bearing::Widens);
        let settings = self.options.flags.iter_mut().filter(|flag| flag.name == "--settings");
        for value in settings.flat_map(|flag| &mut flag.values) {
            if let Some(narrow) = narrowed(value, project) {
                file::write_atomic(settings_file, narrow.as_bytes())?;
                *value = settings_file.to_string_lossy().into();
                self.dropped.push("what --settings allows".into());
            }
        }
        Ok(())
    }

    /// Takes out what must not be stored: whatever can hold a key, and prompts unless they are kept.
    pub fn withhold(&mut self, keep_prompts: bool, holds_secret: impl Fn(&str) -> bool) -> Vec<Withheld> {
        let (has_agent, mut withheld) = (self.options.has("--agent"), Vec::new());
        let mut note = |name: &str, may_restrict| withheld.push(Withheld { name: name.into(), may_restrict });
        self.options.flags.retain_mut(|Flag { name, values, bearing }| {
            let (count, is_settings) = (values.len(), name.ends_with("-settings"));
            for value in values.iter_mut().filter(|value| is_settings && is_json(value)) {
                let mut settings: Map<String, Value> = serde_json::from_str(value).unwrap_or_default();
                let removed = ["env", "apiKeyHelper"].into_iter().filter(|key| settings.shift_remove(*key).is_some());
                removed.for_each(|key| note(&format!("`{key}` in {name}"), false));
                *value = Value::from(settings).to_string();
            }
            let is_prompt = name.ends_with("-prompt") || name.ends_with("-instructions");
            values.retain(|value| {
                !((is_json(value) && !is_settings) || (is_prompt && !keep_prompts) || holds_secret(value))
            });
            if values.len() < count {
                let restricts = matches!(bearing, Bearing::Restricts | Bearing::Unknown);
                note(name, restricts || is_prompt || (has_agent && name == "--agents"));
            }
            count == 0 || !values.is_empty()
        });
        withheld
    }
}

/// The settings without what widens permissions, if they have any of that.
fn narrowed(value: &str, project: &Path) -> Option<String> {
    let text = given_on_command_line(value, project)?;
    let mut settings: Map<String, Value> = serde_json::from_str(text.trim_start_matches(BOM)).ok()?;
    let permissions = settings.get_mut("permissions")?.as_object_mut()?;
    let before = permissions.len();
    permissions.retain(|key, value| match key.as_str() {
        "allow" | "additionalDirectories" => false,
        "defaultMode" => value.as_str().is_some_and(|mode| Mode::named(mode).width() == 0),
        _ => true,
    });
    (permissions.len() < before).then_some(())?;
    // The variables come with the environment.
    settings.remove("env");
    Some(Value::from(settings).to_string())
}
