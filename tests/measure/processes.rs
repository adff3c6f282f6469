//! Whole processes, from spawn to exit, each run alternating with its baseline.

use std::process::Command;

use crate::bench::{Bench, Job};
use crate::compare;
use crate::harness::binary;

const RUNS: usize = 1000;
const CAT: [&str; 1] = ["/bin/cat"];

/// `between` runs before each pair, and is not timed.
pub fn race(name: &str, runs: usize, ours: &Job, baseline: &Job, between: impl Fn()) {
    let pair = |run: usize| {
        between();
        // Whichever goes second finds the caches warmer, so they take turns.
        let first = run.is_multiple_of(2).then(|| baseline.time());
        (ours.time(), first.unwrap_or_else(|| baseline.time()))
    };
    let (mine, base) = (0..runs).map(pair).unzip();
    compare(name, mine, base, &ours.peak_memory());
}

/// A file that has just been copied sits in larger pages, and starts faster than it will after a reboot. Needs GNU dd.
fn read_binary_afresh() {
    let evict = r#"sync; dd if="$0" iflag=nocache count=0 2>/dev/null"#;
    Command::new("sh").args(["-c", evict]).arg(binary()).status().unwrap();
}

/// Times PreToolUse in two set-ups, each call with a batch of its own.
fn race_calls(name: &str, ours: &Bench, baseline: &Bench) {
    let batches = [ours, baseline].map(|bench| bench.hook("PostToolBatch", 10));
    let end_batches = || batches.iter().for_each(|batch| _ = batch.time());
    race(name, RUNS, &ours.hook("PreToolUse", 10), &baseline.hook("PreToolUse", 10), end_batches);
}

pub fn run() {
    read_binary_afresh();
    let bench = Bench::new("", 1);
    let [before, after, batch] = ["PreToolUse", "PostToolUse", "PostToolBatch"].map(|event| bench.hook(event, 10));
    race("PreToolUse / cat", RUNS, &before, &before.instead(&CAT), || _ = batch.time());
    race("PostToolUse / cat", RUNS, &after, &after.instead(&CAT), || ());
    race("PostToolBatch / cat", RUNS, &batch, &batch.instead(&CAT), || bench.grow());
    let large = bench.hook("PostToolBatch", 163_840);
    race("10 MiB result / cat", 100, &large, &large.instead(&CAT), || ());
    status_line(&bench, "a program", "/bin/cat");
    status_line(&bench, "a shell line", "cat >/dev/null; echo mine");
    handlers();
}

pub fn scale() {
    read_binary_afresh();
    let benches = [10, 1].map(|scale| Bench::new("", scale));
    let [big, small] = benches.each_ref().map(|bench| bench.hook("PostToolBatch", 10));
    race("ten times the history / PostToolBatch", RUNS, &big, &small, || benches.iter().for_each(Bench::grow));
}

fn status_line(bench: &Bench, kind: &str, own: &str) {
    let wrapped = bench.status_line(own);
    let (alone, cat) = (wrapped.instead(&["/bin/sh", "-c", own]), wrapped.instead(&CAT));
    let (added, base) = (0..RUNS).map(|_| (wrapped.time().saturating_sub(alone.time()), cat.time())).unzip();
    compare(&format!("statusline, added to {kind} / cat"), added, base, "");
}

fn handlers() {
    let handler =
        |n| format!("[[handler]]\nname = 'h{n}'\nevents = ['PreToolUse']\nmatcher = 'mcp__s{n}__.*'\ncommand = 'x'\n");
    let (none, folder) = (Bench::new("", 0), tempfile::tempdir().unwrap());
    race_calls("50 handlers, none matching / none", &Bench::new(&(0..50).map(handler).collect::<String>(), 0), &none);
    let with_library = Bench::with_library(folder.path());
    // If it cannot be loaded, the complaint would be timed instead.
    match with_library.hook("PreToolUse", 10).under(&["/bin/sh", "-c", r#""$@" >&2"#, "sh"]).unwrap().trim() {
        "" => race_calls("one matching library / none", &with_library, &none),
        complaint => println!("one matching library: not measured: {complaint}"),
    }
}
