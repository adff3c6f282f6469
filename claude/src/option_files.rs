//! The files that a session's options name. A temporary one goes with its process, and a later process needs it.

use std::io;
use std::path::{Path, PathBuf};

use ctxswitch_rules::restart::{OptionFile, Withheld};
use ctxswitch_sys::file;
use serde_json::{Map, Value};

use crate::options::{Flag, Options};
use crate::successor::{Carried, is_json};

const MAX_BYTES: usize = 1 << 20;
/// A larger one is kept only in the supervisor's memory.
const MAX_STORED: usize = 64 << 10;

fn names_file(option: &str, value: &str) -> bool {
    (["--settings", "--mcp-config"].contains(&option) || option.ends_with("-prompt-file")) && !is_json(value)
}

/// As they are now. A pipe is left to the process that it is meant for.
pub fn read(options: &Options, project: &Path) -> Vec<OptionFile> {
    let named = options.flags.iter().flat_map(|flag| flag.values.iter().map(move |value| (&flag.name, value)));
    let copy = |(option, value): (&String, &String)| {
        let path = Some(project.join(value)).filter(|path| path.is_file())?;
        let text = file::read_text(&path, MAX_BYTES).ok()?;
        Some(OptionFile { option: option.clone(), path, text, withheld: Vec::new() })
    };
    named.filter(|(option, value)| names_file(option, value)).filter_map(copy).collect()
}

/// What may be stored of a copy: just what would be of the same text on the command line.
pub fn storable(copy: &OptionFile, keep_prompts: bool, holds_secret: impl Fn(&str) -> bool) -> Option<OptionFile> {
    let is_sound = copy.option.ends_with("-file") || serde_json::from_str::<Map<String, Value>>(&copy.text).is_ok();
    (is_sound && copy.text.len() <= MAX_STORED).then_some(())?;
    let mut inline = Carried::default();
    inline.options.flags.push(Flag::with_value(copy.option.trim_end_matches("-file"), &copy.text));
    let withheld = inline.withhold(keep_prompts, holds_secret);
    Some(OptionFile { text: inline.options.flags.pop()?.values.pop()?, withheld, ..copy.clone() })
}

impl Carried {
    /// Puts a copy, at the path that `place` gives for its number, in place of each file that has gone. Returns what the
    /// new process lacks all the same.
    pub fn restore_files(
        &mut self,
        copies: &[OptionFile],
        project: &Path,
        place: impl Fn(usize) -> PathBuf,
    ) -> io::Result<Vec<Withheld>> {
        let mut lacking = Vec::new();
        for Flag { name, values, .. } in &mut self.options.flags {
            for value in values.iter_mut().filter(|value| names_file(name, value) && !project.join(value).is_file()) {
                let Some((number, copy)) =
                    copies.iter().enumerate().find(|(_, copy)| copy.path == project.join(&value))
                else {
                    lacking.push(Withheld { name: name.clone(), may_restrict: name != "--mcp-config" });
                    value.clear();
                    continue;
                };
                file::write_atomic(&place(number), copy.text.as_bytes())?;
                *value = place(number).to_string_lossy().into();
                lacking.extend(copy.withheld.iter().cloned());
            }
        }
        self.options.flags.retain_mut(|flag| {
            let had_values = !flag.values.is_empty();
            flag.values.retain(|value| !(value.is_empty() && names_file(&flag.name, value)));
            !(had_values && flag.values.is_empty())
        });
        Ok(lacking)
    }
}
