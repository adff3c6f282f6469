//! Laying one file over the config.

use std::path::Path;

use ctxswitch_claude::event::Event;
use ctxswitch_rules::limit::LimitSetting;
use ctxswitch_rules::text;
use ctxswitch_store::Lifetime;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::handler::{Action, HandlerSpec, OnError};
use crate::keys::{KEYS, Key};
use crate::model::{Config, Fault, Source};
use crate::sink::{Destination, Sink};
use crate::trust;
use crate::value::{LibraryPath, Raw, Value, nearest};

const LISTS: [&str; 2] = ["handler", "notify"];

/// How far a file is believed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// The user's own.
    Users,
    Trusted,
    Untrusted,
    /// It was trusted with other contents, and is now as good as untrusted.
    Changed,
}

#[derive(Clone, Copy)]
pub struct Text<'a> {
    pub path: &'a Path,
    pub whole: &'a str,
    pub standing: Standing,
    /// Whether it is what the file held earlier.
    pub is_copy: bool,
}

struct Layer<'a> {
    config: &'a mut Config,
    text: Text<'a>,
    /// The offset at which each line ends.
    line_ends: Vec<usize>,
    faults: Vec<Fault>,
    handler_names: Vec<String>,
}

/// Returns what is wrong in it. The rest counts.
pub fn apply(config: &mut Config, text: Text<'_>) -> Vec<Fault> {
    // A command of several lines would keep its carriage returns.
    let toml = &text.whole.trim_start_matches(text::BOM).replace("\r\n", "\n");
    let line_ends = toml.match_indices('\n').map(|(offset, _)| offset).collect();
    let mut layer = Layer { config, text, line_ends, faults: Vec::new(), handler_names: Vec::new() };
    match DeTable::parse(toml) {
        Ok(table) => layer.table("", table.get_ref()),
        Err(error) => {
            let hint = r#"; a size or a time goes in straight quotes, as in "250k" or "5m""#;
            let is_unquoted =
                ["must be quoted", "unexpected key or value"].iter().any(|words| error.message().contains(words));
            layer.fault(
                error.span().unwrap_or_default().start,
                format!("{}{}", error.message(), if is_unquoted { hint } else { "" }),
            );
        }
    }
    layer.faults
}

impl<'a> Layer<'a> {
    fn origin(&self, offset: usize) -> Source {
        let source = if self.text.is_copy { Source::Copy } else { Source::File };
        source(self.text.path.into(), self.line_ends.partition_point(|end| *end < offset) + 1)
    }

    fn fault(&mut self, offset: usize, message: String) {
        self.faults.push(Fault { origin: self.origin(offset), message: text::sanitize_line(&message) });
    }

    fn raw<'v>(&self, value: &'v Spanned<DeValue<'v>>) -> Raw<'v>
    where
        'a: 'v,
    {
        Raw { value: value.get_ref(), dir: self.text.path.parent().unwrap_or(self.text.path) }
    }

    fn is_trusted(&self) -> bool {
        matches!(self.text.standing, Standing::Users | Standing::Trusted)
    }

    /// Whether a privileged key counts. One that does not is noted.
    fn permits(&mut self, name: &str) -> bool {
        let name = text::sanitize_line(name);
        if !self.is_trusted() && !self.text.is_copy && !self.config.untrusted.contains(&name) {
            self.config.untrusted.push(name);
        }
        self.is_trusted()
    }

    fn table(&mut self, prefix: &str, table: &DeTable<'_>) {
        for (key, value) in table {
            self.entry(&format!("{prefix}{}", key.get_ref()), key.span().start, value);
        }
    }

    fn entry(&mut self, name: &str, offset: usize, value: &Spanned<DeValue<'_>>) {
        let raw = self.raw(value);
        if let Some(key) = KEYS.iter().find(|key| key.name == name) {
            return self.set(key, offset, raw);
        }
        if name == "handler" {
            return self.list(name, offset, value, HandlerSpec::KEYS, |fields| {
                let Some(handler) = HandlerSpec::read(fields).filter(|_| fields.is_sound()) else { return };
                // A later file replaces a handler of the same name. Within one file that is a mistake.
                let key = format!("handler.{}", handler.name);
                if fields.layer.handler_names.contains(&handler.name) {
                    fields.lacks::<()>("a name of its own");
                    return;
                }
                fields.layer.handler_names.push(handler.name.clone());
                let origin = fields.layer.origin(fields.offset);
                let warn = |doubt| text::sanitize_line(&format!("{origin}: handler `{}` {doubt}", handler.name));
                fields.layer.config.warnings.extend(handler.doubts().map(warn));
                fields.set_origin(key);
                fields.layer.config.handlers.retain(|earlier| earlier.name != handler.name);
                fields.layer.config.handlers.push(handler);
            });
        }
        if name == "notify" {
            return self.list(name, offset, value, Sink::KEYS, |fields| {
                let Some(sink) = Sink::read(fields).filter(|_| fields.is_sound()) else { return };
                if fields.layer.config.notify.contains(&sink) {
                    return;
                }
                fields.layer.config.notify.push(sink);
                fields.set_origin(format!("notify.{}", fields.layer.config.notify.len()));
            });
        }
        if let Some(backend) = name.strip_prefix("backends.").filter(|rest| *rest != "mock" && !rest.contains('.')) {
            let Some(mut fields) = self.permits(name).then(|| self.fields(name, value, &["library"])).flatten() else {
                return;
            };
            let library = fields.required::<LibraryPath>("library");
            let backend = backend.parse().map_or_else(|_| fields.lacks("a name of letters, digits, `-` and `_`"), Some);
            fields.set_origin(format!("{name}.library"));
            return self.config.libraries.extend(backend.zip(library.map(|library| library.0)));
        }
        let tables = || KEYS.iter().flat_map(|key| key.name.match_indices('.').map(|(dot, _)| &key.name[..dot]));
        match raw.value.as_table() {
            Some(table) if tables().any(|table| table == name) => self.table(&format!("{name}."), table),
            Some(_) => self.unknown(name, offset, tables()),
            None if raw.value.is_array() => self.unknown(name, offset, KEYS.iter().map(|key| key.name).chain(LISTS)),
            None => self.unknown(name, offset, KEYS.iter().map(|key| key.name)),
        }
    }

    fn tightens_budget(&self, key: &Key, raw: Raw<'_>) -> bool {
        let mut tried = Config { budget: self.config.budget, ..Config::default() };
        key.name.starts_with("budget.")
            && (key.set)(&mut tried, raw).is_ok()
            && trust::is_as_tight(&tried.budget, &self.config.budget)
    }

    fn set(&mut self, key: &Key, offset: usize, raw: Raw<'_>) {
        let (name, is_trusted) = (key.name, self.is_trusted());
        if trust::is_for_user_only(name) && self.text.standing != Standing::Users {
            return self.fault(offset, format!("`{name}` can be set only in the user's own config"));
        } else if name == "limit.at" && !is_trusted {
            return self.propose_limit(offset, raw);
        } else if !is_trusted && !trust::turns_off(name, raw.value) && !self.tightens_budget(key, raw) {
            // A mistake in it is still pointed out.
            if let Err(why) = (key.set)(&mut Config::default(), raw) {
                self.fault(offset, format!("`{name}`: {why}"));
            }
            self.permits(name);
            return;
        }
        let origin = self.origin(offset);
        if let Err(why) = (key.set)(self.config, raw) {
            return self.fault(offset, format!("`{name}`: {why}"));
        }
        if name.starts_with("keep.") && Lifetime::read(raw) == Ok(Lifetime::Forever) {
            let wrong = raw.wrong("an hour or more, in hours, days or weeks, such as \"12h\", \"30d\" or \"26w\"");
            self.config.warnings.push(text::sanitize_line(&format!("{origin}: `{name}` deletes nothing: {wrong}")));
        }
        self.config.origins.insert(name.into(), origin);
    }

    fn propose_limit(&mut self, offset: usize, raw: Raw<'_>) {
        match LimitSetting::read(raw).map(|wanted| self.config.limit.at.with_proposal(wanted)) {
            Ok(Some(limit)) => {
                self.config.limit.at = limit;
                self.config.origins.insert("limit.at".into(), self.origin(offset));
            }
            Ok(None) => _ = self.permits("limit.at"),
            Err(why) => self.fault(offset, format!("`limit.at`: {why}")),
        }
    }

    /// Reads each table of a privileged `[[name]]`.
    fn list(
        &mut self,
        name: &str,
        offset: usize,
        value: &Spanned<DeValue<'_>>,
        keys: &[&str],
        mut read: impl FnMut(&mut Fields<'_, 'a>),
    ) {
        match value.get_ref().as_array() {
            _ if !self.permits(name) => {}
            Some(items) => items.iter().for_each(|item| self.fields(name, item, keys).iter_mut().for_each(&mut read)),
            None => self.fault(offset, format!("write each of these under `[[{name}]]`, with two brackets")),
        }
    }

    fn fields<'f>(
        &'f mut self,
        name: &'f str,
        value: &'f Spanned<DeValue<'f>>,
        keys: &[&str],
    ) -> Option<Fields<'f, 'a>> {
        let (offset, faults_before) = (value.span().start, self.faults.len());
        let Some(table) = value.get_ref().as_table() else {
            self.fault(offset, format!("`{name}` must be a table"));
            return None;
        };
        for key in table.keys().filter(|key| !keys.contains(&key.get_ref().as_ref())) {
            self.unknown(key.get_ref(), key.span().start, keys.iter().copied());
        }
        Some(Fields { layer: self, name, table, offset, faults_before })
    }

    fn unknown<'n>(&mut self, name: &str, offset: usize, valid: impl IntoIterator<Item = &'n str>) {
        let name = text::head(name, 100);
        self.fault(offset, format!("unknown key `{name}`; did you mean `{}`?", nearest(name, valid)));
    }
}

/// One table whose keys belong together. Each fault is recorded as it is met.
struct Fields<'f, 'a> {
    layer: &'f mut Layer<'a>,
    name: &'f str,
    table: &'f DeTable<'f>,
    offset: usize,
    faults_before: usize,
}

impl Fields<'_, '_> {
    fn is_sound(&self) -> bool {
        self.layer.faults.len() == self.faults_before
    }

    fn set_origin(&mut self, key: String) {
        self.layer.config.origins.insert(key, self.layer.origin(self.offset));
    }

    fn optional<T: Value>(&mut self, key: &str) -> Option<T> {
        let value = self.table.get(key)?;
        T::read(self.layer.raw(value))
            .map_err(|why| self.layer.fault(value.span().start, format!("`{key}`: {why}")))
            .ok()
    }

    fn required<T: Value>(&mut self, key: &str) -> Option<T> {
        self.optional(key).or_else(|| self.lacks(&format!("`{key}`")))
    }

    /// Says nothing if an earlier fault, such as a misspelt key, may be the cause.
    fn lacks<T>(&mut self, what: &str) -> Option<T> {
        if self.is_sound() {
            self.layer.fault(self.offset, format!("this `{}` needs {what}", self.name));
        }
        None
    }
}

impl HandlerSpec {
    const KEYS: &[&str] = &["name", "events", "matcher", "if", "command", "library", "timeout", "async", "on_error"];

    fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        let (name, events) = (fields.required("name"), fields.required::<Vec<String>>("events"));
        let (matcher, timeout, on_error) =
            (fields.optional("matcher"), fields.optional("timeout"), fields.optional("on_error"));
        let (condition, is_async) = (fields.optional("if"), fields.optional("async").unwrap_or(false));
        if is_async && on_error == Some(OnError::Block) {
            return fields.lacks("either `async` or `on_error = \"block\"`: nothing waits for an async handler");
        }
        let action = match (fields.optional("command"), fields.optional::<LibraryPath>("library")) {
            (Some(program), None) => Action::Command(program),
            (None, Some(library)) => Action::Library(library.0),
            _ => return fields.lacks("either `command` or `library`"),
        };
        let matcher = matcher.unwrap_or_default();
        Some(Self {
            name: name?,
            events: events?.iter().map(|name| Event::named(name)).collect(),
            matcher,
            condition,
            action,
            timeout,
            is_async,
            on_error,
            folder: None,
        })
    }
}

impl Sink {
    const KEYS: &[&str] = &["command", "url", "body", "token_env", "topics"];

    fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        let topics = fields.optional("topics");
        let to = match (fields.optional("command"), fields.optional::<String>("url")) {
            (Some(program), None) => Some(Destination::Command(program)),
            (None, Some(url)) if url.starts_with("http://") || url.starts_with("https://") => {
                Some(Destination::Http { url, body: fields.optional("body"), token_env: fields.optional("token_env") })
            }
            _ => fields.lacks("either `command` or a `url` that starts with http:// or https://"),
        };
        Some(Self { to: to?, topics })
    }
}
