//! All the settings that a session runs under, as far as they can defeat a reset.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ctxswitch_rules::limit::{Limit, LimitSetting, Tokens};
use ctxswitch_rules::place::Mode;
use ctxswitch_rules::watcher::Attention;
use ctxswitch_sys::env;
use serde::Deserialize;
use serde_json::Value;

use super::{document, folder_trust, lookup, managed};
use crate::lossy::or_default;
use crate::options::Options;

/// The smallest that it has been seen to make of a larger window by itself.
const USUAL_COMPACTION_WINDOW: Tokens = Tokens(400_000);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Rank {
    Managed,
    CommandLine,
    Project,
    User,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Values {
    #[serde(deserialize_with = "or_default")]
    pub permissions: Permissions,

    allow_managed_hooks_only: Value,
    strict_plugin_only_customization: Value,
    disable_all_hooks: Value,
    auto_compact_enabled: Value,
    auto_compact_window: Value,
    verbose: Value,
    view_mode: Value,
    api_key_helper: Value,
    #[serde(deserialize_with = "or_default")]
    env: BTreeMap<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Permissions {
    pub allow: Vec<String>,
    pub ask: Vec<String>,
    pub deny: Vec<String>,
    pub additional_directories: Vec<String>,
    pub default_mode: Value,
    pub block_reads_outside_working_directories: Value,
    pub block_writes_outside_working_directories: Value,
}

pub(super) struct Layer {
    pub rank: Rank,
    /// Where the user finds it.
    pub source: String,
    pub values: Values,
}

pub struct Layers {
    /// The one that wins first.
    pub(super) all: Vec<Layer>,
    pub(super) project: PathBuf,
    pub(super) user_file: PathBuf,
    pub(super) options: Options,
}

/// On the command line, and only there, a bare number from 100 to 1000 counts in thousands.
fn window_given(value: &str) -> String {
    let is_thousands = value.trim().parse::<u64>().is_ok_and(|number| (100..=1000).contains(&number));
    if is_thousands { format!("{}k", value.trim()) } else { value.into() }
}

/// The JSON that `--settings` holds or names.
pub fn given_on_command_line(value: &str, project: &Path) -> Option<String> {
    if value.trim_start().starts_with('{') {
        Some(value.into())
    } else {
        document::read_text(&project.join(value)).ok()?
    }
}

fn as_text(value: &Value) -> Option<String> {
    value.as_str().map(String::from).or_else(|| (!value.is_null()).then(|| value.to_string()))
}

impl Layers {
    /// A file that cannot be read is passed over, as Claude Code does.
    pub fn load(project: &Path, claude_dir: &Path, options: Options) -> Self {
        let user_file = lookup::user_file(claude_dir);
        let layer = |rank, source: &Path, text: Option<String>| {
            Some(Layer { rank, source: source.display().to_string(), values: document::parse(source, &text?).ok()? })
        };
        let from_file = |rank, file: &Path| layer(rank, file, document::read_text(file).ok()?);
        let managed = |(source, settings)| {
            Some(Layer { rank: Rank::Managed, source, values: Values::deserialize(Value::Object(settings)).ok()? })
        };
        let mut all = Vec::from_iter(managed::in_force(claude_dir).into_iter().filter_map(managed));
        let permissions = Permissions {
            deny: options.list("--disallowedTools"),
            additional_directories: options.values("--add-dir").map(String::from).collect(),
            ..Permissions::default()
        };
        let auto_compact_window = options.value("--autocompact").map(window_given).into();
        let values = Values { permissions, auto_compact_window, ..Values::default() };
        all.push(Layer { rank: Rank::CommandLine, source: "the command line".into(), values });
        let given = options.value("--settings").and_then(|value| given_on_command_line(value, project));
        all.extend(layer(Rank::CommandLine, Path::new("--settings"), given));
        for file in lookup::files(project, claude_dir) {
            let (rank, name) = match file.ends_with("settings.local.json") {
                true => (Rank::Project, "local"),
                false if file == user_file => (Rank::User, "user"),
                false => (Rank::Project, "project"),
            };
            let is_loaded = options.value("--setting-sources").is_none_or(|sources| sources.contains(name));
            all.extend((is_loaded && !options.has("--restricted")).then(|| from_file(rank, &file)).flatten());
        }
        Self { all, project: project.into(), user_file, options }
    }

    /// The value that wins, and where it is set.
    fn setting(&self, field: impl Fn(&Values) -> &Value) -> Option<(&Value, &str)> {
        self.all.iter().map(|layer| (field(&layer.values), &*layer.source)).find(|(value, _)| !value.is_null())
    }

    /// Whether this very rule is listed.
    pub fn allows(&self, rule: &str) -> bool {
        self.all.iter().any(|layer| layer.values.permissions.allow.iter().any(|allowed| allowed == rule))
    }

    /// An allow rule for writing files, whichever files it covers.
    pub fn rule_allowing_writes(&self) -> Option<&String> {
        let mut rules = self.all.iter().flat_map(|layer| &layer.values.permissions.allow);
        rules.find(|rule| matches!(rule.split('(').next(), Some("Write" | "Edit" | "*")))
    }

    pub(super) fn managed(&self) -> impl Iterator<Item = &Layer> {
        self.all.iter().filter(|layer| layer.rank == Rank::Managed)
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.all.iter().find_map(|layer| as_text(layer.values.env.get(name)?)).or_else(|| env::text(name))
    }

    /// All that the settings give, those that win last.
    pub(crate) fn variables(&self) -> impl Iterator<Item = (String, String)> {
        self.all
            .iter()
            .rev()
            .flat_map(|layer| &layer.values.env)
            .filter_map(|(name, value)| Some((name.clone(), as_text(value)?)))
    }

    pub(crate) fn key_helper(&self) -> Option<String> {
        as_text(self.setting(|values| &values.api_key_helper)?.0)
    }

    fn is_set(&self, variable: &str) -> bool {
        self.variable(variable)
            .is_some_and(|value| !matches!(&*value.to_lowercase(), "" | "0" | "false" | "no" | "off"))
    }

    pub fn is_verbose(&self) -> bool {
        let by_view = self.setting(|values| &values.view_mode).map(|(mode, _)| *mode == "verbose");
        let by_setting = || self.setting(|values| &values.verbose).map(|(is_on, _)| *is_on == true);
        self.options.has("--verbose") || by_view.or_else(by_setting).unwrap_or_else(folder_trust::prefers_verbose)
    }

    /// The option or the variable that turns off every hook, even those of a program that drives the session.
    pub fn without_any_hooks(&self) -> Option<&'static str> {
        let option = ["--bare", "--safe-mode"].into_iter().find(|name| self.options.has(name));
        option.or_else(|| ["CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"].into_iter().find(|name| self.is_set(name)))
    }

    pub fn keeps_no_transcript(&self) -> bool {
        self.options.has("--no-session-persistence") || self.is_set("CLAUDE_CODE_SKIP_PROMPT_HISTORY")
    }

    /// The permission mode that a process starts in if no option names one.
    pub fn default_mode(&self) -> Option<Mode> {
        self.setting(|values| &values.permissions.default_mode)?.0.as_str().map(Mode::named)
    }

    /// The variables that the project's own settings give to a session.
    pub fn project_variables(&self) -> impl Iterator<Item = &String> {
        self.all.iter().filter(|layer| layer.rank == Rank::Project).flat_map(|layer| layer.values.env.keys())
    }

    /// Whether these settings load the file that an installation is in.
    pub fn loads(&self, file: &Path) -> bool {
        self.all.iter().any(|layer| Path::new(&layer.source) == file)
    }

    /// What keeps the hooks in the user's and the project's settings from running, if anything.
    pub fn hooks_off(&self) -> Option<Attention> {
        if let Some(option) = self.without_any_hooks() {
            return Some(Attention::new(format!("`{option}` turns hooks off"), "Start it without that."));
        } else if let Some((Value::Bool(true), source)) = self.setting(|values| &values.disable_all_hooks) {
            return Some(Attention::new(
                format!("`disableAllHooks` is on in {source}"),
                "Remove it from your settings.",
            ));
        }
        self.managed().find_map(|Layer { source, values, .. }| {
            let strict = &values.strict_plugin_only_customization;
            let is_strict = *strict == true || strict.as_array().is_some_and(|kinds| kinds.contains(&"hooks".into()));
            let name = (values.allow_managed_hooks_only == true).then_some("allowManagedHooksOnly");
            let name = name.or(is_strict.then_some("strictPluginOnlyCustomization"))?;
            Some(Attention::new(format!("`{name}` in {source} turns our hooks off"), "Ask your administrator."))
        })
    }

    /// Where Claude Code compacts by itself, or else where its window ends. `reported` is its own word on that.
    pub fn compacts_at(&self, window: Option<Tokens>, reported: Option<Tokens>) -> Tokens {
        let window = window.unwrap_or(Limit::LARGEST_WINDOW);
        let is_off = self.setting(|values| &values.auto_compact_enabled).is_some_and(|(value, _)| *value == false);
        if is_off || self.is_set("DISABLE_AUTO_COMPACT") || self.is_set("DISABLE_COMPACT") {
            return reported.unwrap_or(window);
        }
        let chosen = self.variable("CLAUDE_CODE_AUTO_COMPACT_WINDOW");
        let chosen = chosen.or_else(|| as_text(self.setting(|values| &values.auto_compact_window)?.0));
        let chosen = chosen.and_then(|text| text.parse().ok()).map(|size: Tokens| size.max(Tokens(100_000)));
        let by_settings =
            chosen.unwrap_or(USUAL_COMPACTION_WINDOW).min(window).0.saturating_sub(LimitSetting::COMPACTION_RESERVE);
        let at = reported.unwrap_or(Tokens(by_settings));
        // Claude Code's own word leaves this one out.
        let percent = self.variable("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE").and_then(|text| text.parse::<f64>().ok());
        percent
            .filter(|percent| *percent > 0.0)
            .map_or(at, |percent| at.min(Tokens((at.0 as f64 * percent / 100.0) as u64)))
    }
}
