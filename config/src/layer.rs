//! Laying one file over the config.

use std::cell::LazyCell;
use std::io::ErrorKind;
use std::path::Path;

use ctxswitch_core::text;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::keys::{Access, KEYS};
use crate::value::{Raw, nearest};
use crate::{Config, Fault, Origin};

pub const MAX_BYTES: usize = 1 << 20;

pub struct Layer<'a> {
    pub config: &'a mut Config,
    path: &'a Path,
    /// The offset at which each line ends.
    line_ends: Vec<usize>,
    is_trusted: &'a dyn Fn() -> bool,
}

pub fn apply(config: &mut Config, path: &Path, must_exist: bool, is_trusted: &dyn Fn(&str) -> bool) {
    let whole = match text::read(path, MAX_BYTES) {
        Ok(text) => text,
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) && !must_exist => return,
        Err(error) => {
            return config.faults.push(Fault { origin: Origin::File(path.into(), 1), message: error.to_string() });
        }
    };
    let text = whole.trim_start_matches(text::BOM);
    let trusted = LazyCell::new(|| is_trusted(&whole));
    let line_ends = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let mut layer = Layer { config, path, line_ends, is_trusted: &|| *trusted };
    match DeTable::parse(text) {
        Ok(table) => layer.table("", table.get_ref()),
        Err(error) => layer.fault(error.span().unwrap_or_default().start, error.message().into()),
    }
}

impl<'a> Layer<'a> {
    pub fn origin(&self, offset: usize) -> Origin {
        Origin::File(self.path.into(), self.line_ends.partition_point(|end| *end < offset) + 1)
    }

    pub fn fault(&mut self, offset: usize, message: String) {
        self.config.faults.push(Fault { origin: self.origin(offset), message: text::inert(&message) });
    }

    pub fn raw<'v>(&self, value: &'v Spanned<DeValue<'v>>) -> Raw<'v>
    where
        'a: 'v,
    {
        Raw { value: value.get_ref(), dir: self.path.parent().unwrap_or(self.path) }
    }

    /// Whether a privileged key counts. One that does not is noted.
    pub fn permits(&mut self, name: &str) -> bool {
        let trusted = (self.is_trusted)();
        if !trusted {
            self.config.untrusted.push(text::inert(name));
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
            let is_open = match key.access {
                Access::Open => true,
                Access::PrivilegedWhenOn => raw.value.as_bool() != Some(true),
                Access::Privileged => false,
            };
            if is_open || self.permits(name) {
                match (key.set)(self.config, raw) {
                    Ok(()) => drop(self.config.origins.insert(name.into(), self.origin(offset))),
                    Err(why) => self.fault(offset, format!("`{name}`: {why}")),
                }
            }
            return;
        }
        let tables = || KEYS.iter().flat_map(|key| key.name.match_indices('.').map(|(dot, _)| &key.name[..dot]));
        match raw.value.as_table() {
            Some(table) if tables().any(|table| table == name) => self.table(&format!("{name}."), table),
            Some(_) => self.unknown(name, offset, tables()),
            None => self.unknown(name, offset, KEYS.iter().map(|key| key.name)),
        }
    }

    pub fn unknown<'n>(&mut self, name: &str, offset: usize, valid: impl IntoIterator<Item = &'n str>) {
        let name = text::head(name, 100);
        self.fault(offset, format!("unknown key `{name}`; did you mean `{}`?", nearest(name, valid)));
    }
}
