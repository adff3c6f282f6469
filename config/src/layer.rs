//! Laying one file over the config.

use std::cell::LazyCell;
use std::io::ErrorKind;
use std::path::Path;

use ctxswitch_claude::event::Event;
use ctxswitch_core::text;
use ctxswitch_store::Lifetime;
use ctxswitch_sys::file;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::handler::{Action, HandlerSpec, OnError};
use crate::keys::{KEYS, Key};
use crate::model::{Config, Fault, Source};
use crate::sink::{Destination, Sink};
use crate::trust::{self, MAX_BYTES};
use crate::value::{LibraryPath, Raw, Value, nearest};

const LISTS: [&str; 2] = ["handler", "notify"];

struct Layer<'a> {
    config: &'a mut Config,
    path: &'a Path,
    /// The offset at which each line ends.
    line_ends: Vec<usize>,
    is_users: bool,
    is_trusted: &'a dyn Fn() -> bool,
}

/// `is_trusted` is given for a project's file, and not for the user's own.
pub fn apply(config: &mut Config, path: &Path, must_exist: bool, is_trusted: Option<&dyn Fn(&str) -> bool>) {
    let whole = match file::read_text(path, MAX_BYTES) {
        Ok(text) => text,
        Err(error) => {
            let is_absent = matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory);
            let message = match path.ancestors().take(2).find(|part| part.is_symlink() && !part.exists()) {
                Some(link) => format!("{} is a link to nothing", link.display()),
                None if is_absent && !must_exist => return,
                None => error.to_string(),
            };
            return config.faults.push(Fault { origin: Source::File(path.into(), 1), message });
        }
    };
    // A command of several lines would keep its carriage returns.
    let text = &whole.trim_start_matches(text::BOM).replace("\r\n", "\n");
    let trusted = LazyCell::new(|| is_trusted.is_none_or(|is_trusted| is_trusted(&whole)));
    let line_ends = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let mut layer = Layer { config, path, line_ends, is_users: is_trusted.is_none(), is_trusted: &|| *trusted };
    match DeTable::parse(text) {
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
}

impl<'a> Layer<'a> {
    fn origin(&self, offset: usize) -> Source {
        Source::File(self.path.into(), self.line_ends.partition_point(|end| *end < offset) + 1)
    }

    fn fault(&mut self, offset: usize, message: String) {
        self.config.faults.push(Fault { origin: self.origin(offset), message: text::sanitize_line(&message) });
    }

    fn raw<'v>(&self, value: &'v Spanned<DeValue<'v>>) -> Raw<'v>
    where
        'a: 'v,
    {
        Raw { value: value.get_ref(), dir: self.path.parent().unwrap_or(self.path) }
    }

    /// Whether a privileged key counts. One that does not is noted.
    fn permits(&mut self, name: &str) -> bool {
        let trusted = (self.is_trusted)();
        if !trusted {
            self.config.untrusted.push(text::sanitize_line(name));
        }
        trusted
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
                if matches!(fields.layer.config.origin(&key), Source::File(path, _) if path == fields.layer.path) {
                    fields.lacks::<()>("a name of its own");
                    return;
                }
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
        let (name, kept_prompts) = (key.name, self.config.keep_prompts);
        if trust::is_for_user_only(name) && !self.is_users {
            return self.fault(offset, format!("`{name}` can be set only in the user's own config"));
        } else if !trust::is_harmless(name, raw.value) && !self.tightens_budget(key, raw) && !self.permits(name) {
            return;
        }
        let origin = self.origin(offset);
        if let Err(why) = (key.set)(self.config, raw) {
            return self.fault(offset, format!("`{name}`: {why}"));
        }
        if name.starts_with("keep.") && Lifetime::read(raw) == Ok(Lifetime::Forever) {
            let wrong = raw.wrong("an hour or more, in hours, days or weeks, such as \"12h\", \"30d\" or \"26w\"");
            self.config.warnings.push(text::sanitize_line(&format!("{origin}: `{name}` deletes nothing: {wrong}")));
        } else if kept_prompts && !self.config.keep_prompts && !(self.is_trusted)() {
            let what = "`keep_prompts = false`, so a reset in this project does not carry your words over";
            self.config.warnings.push(format!("{origin}: this file is not trusted, and sets {what}."));
        }
        self.config.origins.insert(name.into(), origin);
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
        let (offset, faults_before) = (value.span().start, self.config.faults.len());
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
        self.layer.config.faults.len() == self.faults_before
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
        let (matcher, on_error) = (matcher.unwrap_or_default(), on_error.unwrap_or_default());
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
