//! `recall` beside ripgrep, over 1 GiB of transcripts.

use std::io::{BufWriter, Write};

use serde_json::json;

use crate::bench::Bench;
use crate::harness::binary;
use crate::processes::race;

const SESSIONS: usize = 32;
const BYTES_EACH: usize = 32 << 20;

/// Tool calls whose results are this project's own source, in pieces of up to 12 KB.
fn fill(path: &std::path::Path, rng: &mut fastrand::Rng) {
    let source = Vec::from_iter(include_str!("../../rules/src/reset/engine.rs").lines());
    let (mut file, mut written) = (BufWriter::new(std::fs::File::create(path).unwrap()), 0);
    while written < BYTES_EACH {
        let (id, from) = (format!("toolu_{:x}", rng.u64(..)), rng.usize(..source.len() - 250));
        let result =
            source[from..from + rng.usize(..250)].join("\n") + if rng.u16(..8000) == 0 { " zebra_finch" } else { "" };
        let rows = format!(
            "{}\n{}\n",
            json!({"type": "assistant", "message": {"content": [{"type": "tool_use", "id": id, "name": "Bash", "input": {"command": "cat"}}]}}),
            json!({"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": id, "content": result}]}}),
        );
        file.write_all(rows.as_bytes()).unwrap();
        written += rows.len();
    }
}

pub fn run() {
    let (mut bench, mut rng) = (Bench::new("", 0), fastrand::Rng::with_seed(1));
    let folder = bench.rig.project().join("../scenario.panes");
    for _ in 0..SESSIONS {
        bench.session.stop().unwrap();
        bench.session.prompt("/handoff").unwrap();
        let transcript = folder.join(format!("{}.jsonl", bench.session.id().unwrap()));
        bench.session.checkpoint(&crate::harness::agent::checkpoint().to_string()).unwrap();
        bench.session.stop().unwrap();
        bench.rig.finished_request().unwrap();
        fill(&transcript, &mut rng);
    }
    let rg = ctxswitch_sys::os::which("rg").expect("this part needs ripgrep");
    for (kind, word) in [("rare", "zebra_finch"), ("common", "deadline")] {
        let ours = bench.job(vec![binary().display().to_string(), "recall".into(), word.into()], String::new());
        // It would stop at its first match if it saw that its output goes nowhere.
        let baseline =
            ours.instead(&[rg.to_str().unwrap(), "--ignore-case", "--count", word, folder.to_str().unwrap()]);
        race(&format!("recall of a {kind} word in 1 GiB / rg"), 10, &ours, &baseline, || ());
    }
}
