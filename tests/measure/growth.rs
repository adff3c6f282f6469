//! How the state folder, and the commands that read it, grow with the resets of a chain and with the number of chains.

use std::path::Path;
use std::time::Duration;

use ctxswitch_mock::Session;
use serde_json::json;

use crate::bench::{Bench, Job};
use crate::harness::{agent, binary, wait_for};
use crate::processes::race;
use crate::soak::{setting, size};

const CONFIG: &str = "[budget]\nno_progress = \"off\"";

/// Each reset adds a prompt of 1 KB and a decision to all that the chain carries.
fn reset(session: &mut Session, number: usize) {
    let old = session.id().unwrap();
    session.prompt(&format!("/handoff {number} {}", "word ".repeat(200))).unwrap();
    let mut checkpoint = agent::checkpoint();
    checkpoint["decisions"] = json!([format!("Decision {number}: {}", "why ".repeat(25))]);
    session.checkpoint(&checkpoint.to_string()).unwrap();
    assert_eq!(session.stop().unwrap()["continue"], false);
    let has_bootstrap =
        || session.sent().unwrap().iter().filter(|sent| format!("{sent:?}").starts_with("Enter(\"[")).count() > number;
    wait_for("the reset", || (session.id().unwrap() != old && has_bootstrap()).then_some(()));
    // This returns once the turn that the bootstrap started has ended.
    session.fire("Notification", json!({})).unwrap();
}

fn with_resets(resets: usize) -> Bench {
    let mut bench = Bench::new(CONFIG, 0);
    bench.session.stop().unwrap();
    (0..resets).for_each(|number| reset(&mut bench.session, number));
    bench
}

/// So many copies of a chain of ten resets that has been closed, under other ids.
fn with_chains(chains: usize) -> Bench {
    let bench = Bench::new(CONFIG, 0);
    let (state, mut session) = (bench.rig.state(), bench.rig.start().unwrap());
    let first = session.id().unwrap().to_string();
    (0..10).for_each(|number| reset(&mut session, number));
    session.fire("SessionEnd", json!({"reason": "prompt_input_exit"})).unwrap();
    drop(session);
    let path = state.join(format!("chains/{first}/log.jsonl"));
    let log =
        wait_for("its end", || std::fs::read_to_string(&path).ok().filter(|log| log.ends_with("\"let_rest\"}\n")));
    let requests = ctxswitch_sys::file::names_in(&state.join("requests")).unwrap();
    let put = |path: &Path, text: &[u8]| {
        std::fs::create_dir_all(path.parent().unwrap()).and(std::fs::write(path, text)).unwrap()
    };
    for copy in 1..chains {
        let (chain, renamed) =
            (format!("{copy:08}{}", &first[8..]), |id: &str| format!("{}{copy:04}", &id[..id.len() - 4]));
        let log = requests.iter().fold(log.replace(&first, &chain), |log, id| log.replace(id, &renamed(id)));
        put(&state.join(format!("chains/{chain}/log.jsonl")), log.as_bytes());
        for (id, name) in requests.iter().flat_map(|id| ["checkpoint.json", "handoff.md"].map(|name| (id, name))) {
            let file = |id: &str| state.join("requests").join(id).join(name);
            put(&file(&renamed(id)), &std::fs::read(file(id)).unwrap());
        }
    }
    bench
}

fn command(bench: &Bench, arguments: &str) -> Job {
    let words = [binary().to_str().unwrap()].into_iter().chain(arguments.split(' ')).map(String::from).collect();
    bench.job(words, String::new())
}

/// Everything is then old enough to expire.
fn age(bench: &Bench) {
    let touch = ["-exec", "touch", "-c", "-t", "200001010000", "{}", "+"];
    assert!(std::process::Command::new("find").arg(bench.rig.state()).args(touch).status().unwrap().success());
    // A file that has not reached the disk is far quicker to remove.
    assert!(std::process::Command::new("sync").status().unwrap().success());
}

fn compare(what: &str, big: &Bench, small: &Bench) {
    let [large, little] = [big, small].map(|bench| size(&bench.rig.state()) as f64 / 1e6);
    println!("{what}: {large:.1} MB against {little:.1} MB, {:.2}x", large / little);
    for arguments in ["status", "report", "gc"] {
        race(&format!("  {arguments}"), 20, &command(big, arguments), &command(small, arguments), || ());
    }
    let [long, short]: [Duration; 2] = [big, small].map(|bench| (age(bench), command(bench, "gc").time()).1);
    crate::compare("  gc, when all has expired", vec![long], vec![short], "");
}

pub fn run() {
    let resets = setting("GROWTH_RESETS", 40) as usize;
    compare(
        &format!("{} resets of one chain / {resets}", resets * 10),
        &with_resets(resets * 10),
        &with_resets(resets),
    );
    compare("1,000 chains / 100", &with_chains(1000), &with_chains(100));
}

/// The morning's commands, with 50 live sessions and 1,000 chains that ended long ago.
pub fn status() {
    let bench = with_chains(1000);
    age(&bench);
    // Or the next session would start a `gc`.
    std::fs::remove_file(bench.rig.state().join("gc.json")).unwrap();
    let _sessions: Vec<_> = (1..50).map(|_| bench.rig.start().unwrap()).collect();
    for arguments in ["status", "status --json", "history", "history --json", "report"] {
        let job = command(&bench, arguments);
        race(&format!("{arguments}, 50 live, 10,000 requests / cat"), 30, &job, &job.instead(&["/bin/cat"]), || ());
    }
}
