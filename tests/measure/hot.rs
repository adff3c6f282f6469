//! Lists the functions that Claude Code's frequent calls run, for `build.rs` to link side by side.

use std::collections::BTreeSet;

use crate::bench::Bench;

/// A mangled name as a pattern that outlasts a change of compiler or dependency, which changes its hashes.
fn pattern(name: &str) -> Option<String> {
    if name.starts_with("_ZN") {
        return Some(format!("{}17h*", name.rsplit_once("17h")?.0));
    }
    let mut parts = name.strip_prefix("_R")?.split("Cs");
    let start = format!("_R{}", parts.next()?);
    let unhashed =
        parts.fold(start, |all, part| format!("{all}Cs*_{}", part.split_once('_').map_or("", |(_hash, rest)| rest)));
    // The rest of such a name is types, and offsets that move with the length of the hashes.
    Some(format!("{unhashed:.90}*"))
}

pub fn write() {
    let (folder, traces) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (plain, library) = (Bench::new("", 0), Bench::with_library(folder.path()));
    let hooks = ["PreToolUse", "PostToolUse", "PostToolBatch"].map(|event| plain.hook(event, 10));
    let output = format!("--callgrind-out-file={}/%p", traces.path().display());
    // The status line ends by becoming the user's command, and a trace that is not written by then is lost.
    let valgrind =
        ["valgrind", "--tool=callgrind", "--demangle=no", "--trace-children=yes", "--dump-before=execvp", &output];
    for job in hooks.into_iter().chain([library.hook("PreToolUse", 10), plain.status_line("true; true")]) {
        // The traced run finds the config cached, as all but the first do.
        job.under(&valgrind[..1]).expect("this needs valgrind");
        job.time();
        plain.grow();
        job.under(&valgrind).unwrap();
    }
    let mut patterns = BTreeSet::new();
    for trace in std::fs::read_dir(traces.path()).unwrap() {
        let trace = std::fs::read_to_string(trace.unwrap().path()).unwrap();
        let functions = trace.lines().filter(|line| line.starts_with("fn=") || line.starts_with("cfn="));
        patterns.extend(functions.filter_map(|line| pattern(line.split([' ', '\'']).nth(1)?)));
    }
    assert!(!patterns.is_empty(), "the binary has no symbols");
    let list: String = patterns.iter().map(|pattern| format!("{pattern}\n")).collect();
    std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/cli/hot-functions.txt"), list).unwrap();
    println!("{} functions", patterns.len());
}
