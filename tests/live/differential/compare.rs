//! Plays a table on both sides, and reports every row that is not as pinned.

use std::collections::BTreeSet;

use ctxswitch_rules::text::clip;

use super::play::{Session, play};
use super::row::Row;
use super::stage::{FENCE, Side};

pub fn compare<S: Session>(tables: impl IntoIterator<Item = Vec<Row>>) {
    let rows = Vec::from_iter(tables.into_iter().flatten());
    let ((native, native_words), (handled, handled_words)) = std::thread::scope(|scope| {
        let native = scope.spawn(|| play::<S>(&rows, Side::Native));
        let handled = play::<S>(&rows, Side::Handlers);
        (native.join().unwrap(), handled)
    });
    let mut report = String::new();
    for (number, row) in rows.iter().enumerate() {
        let (native, handled) = (&native[number], &handled[number]);
        if !row.native.contains(native) || row.handled != *handled {
            report += &format!("\n{}\n  hooks:    {native:?}, pinned as {:?}\n", row.name, row.native);
            report += &quote(&native_words, number);
            report += &format!("  handlers: {handled:?}, pinned as {:?}\n", row.handled);
            report += &quote(&handled_words, number);
        }
    }
    println!("{} rows", rows.len());
    if !report.is_empty() {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap().keep();
        std::fs::write(folder.join("hooks"), native_words).unwrap();
        std::fs::write(folder.join("handlers"), handled_words).unwrap();
        panic!("{report}\nAll that the model and the user were told is in {}", folder.display());
    }
}

/// The lines that hold a marker of this row.
fn quote(words: &str, row: usize) -> String {
    let start = format!("{FENCE}{row}");
    let is_marked = |line: &&str| {
        !line.contains(".made") && line.split(&start).skip(1).any(|rest| rest.starts_with(char::is_alphabetic))
    };
    let lines = BTreeSet::from_iter(words.lines().filter(is_marked).map(str::trim));
    lines.into_iter().take(3).map(|line| format!("    | {}\n", clip(line, 160))).collect()
}
