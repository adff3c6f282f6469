//! Many resets, counting everything that must stay at zero.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use ctxswitch_core::reset::{Outcome, Stage};
use ctxswitch_mock::{Rig, Screen, Sent, Session};
use ctxswitch_store::Store;
use ctxswitch_sys::{clock, env, os};
use serde_json::json;

use crate::harness::agent::{self, Conversation};
use crate::harness::{Setup, TASK, binary, wait_for};

#[derive(Debug, Default, PartialEq)]
struct Harm {
    double_clears: usize,
    stray_keystrokes: usize,
    lost_prompts: usize,
    leftover_processes: usize,
}

/// `clears` is how many really happened. No more may than there are sessions with a recorded intent.
fn report(name: &str, store: &Store, clears: usize, mut harm: Harm) {
    let receipts: Vec<_> = store.request_ids().unwrap().iter().map(|id| store.receipt(id).unwrap()).collect();
    let intended = receipts.iter().filter(|receipt| receipt.request.progress.stage() >= Stage::ClearIntent);
    harm.double_clears += clears.saturating_sub(
        intended.map(|receipt| &receipt.request.session).collect::<std::collections::HashSet<_>>().len(),
    );
    let handoffs = receipts.iter().filter(|receipt| receipt.request.progress.handoff_sha256.is_some());
    harm.lost_prompts += handoffs
        .filter(|receipt| !std::fs::read_to_string(store.folder(&receipt.request.id).handoff()).unwrap().contains(TASK))
        .count();
    let running = || {
        let listed =
            String::from_utf8_lossy(&Command::new("ps").args(["-A", "ww", "-o", "args="]).output().unwrap().stdout)
                .into_owned();
        listed.matches(store.root().to_str().unwrap()).count()
    };
    clock::poll(Duration::from_secs(10), || (running() == 0).then_some(()));
    harm.leftover_processes = running();
    let mut outcomes = std::collections::BTreeMap::new();
    receipts.iter().for_each(|receipt| *outcomes.entry(receipt.outcome().unwrap()).or_insert(0) += 1);
    println!(
        "{name}: {outcomes:?}\n  {harm:?}\n  state: {:.1} KiB a request",
        size(store.root()) as f64 / 1024.0 / receipts.len() as f64
    );
    assert_eq!(harm, Harm::default());
}

fn size(path: &Path) -> u64 {
    std::fs::read_dir(path).map_or_else(
        |_| path.metadata().map_or(0, |file| file.len()),
        |entries| entries.flatten().map(|entry| size(&entry.path())).sum(),
    )
}

pub fn live() {
    let resets: u32 = env::text("SOAK_RESETS").map_or(200, |count| count.parse().unwrap());
    let chain = |backend: &'static str| {
        let live = Setup::new(backend, "").start(move |heard| heard.work(resets));
        let store = Store::locate(Some(live.sandbox.root.join("home/.local/state/ctxswitch")));
        live.submit(TASK);
        for index in 0..resets as usize {
            let end = wait_for("the next reset", || store.receipt(store.request_ids().ok()?.get(index)?).ok()?.end);
            assert_eq!(end.outcome, Outcome::Resumed, "{backend}, reset {index}: {}", end.reason);
        }
        live.see("All done.");
        let (clears, stray_keystrokes) = live.api.heard(|all| {
            let openings: Vec<_> = all.iter().filter(|heard| heard.replies == 0).skip(1).collect();
            let is_stray = |heard: &&Conversation| {
                heard.replies > 0 && (heard.news.contains("/clear") || heard.news.contains("] Read all of"))
            };
            (
                openings.len(),
                all.iter().filter(is_stray).count()
                    + openings.iter().filter(|heard| heard.news.matches("] Read all of").count() != 1).count(),
            )
        });
        report(backend, &store, clears, Harm { stray_keystrokes, ..Harm::default() });
    };
    std::thread::scope(|scope| {
        ["native", "tmux"].into_iter().for_each(|backend| drop(scope.spawn(move || chain(backend))))
    });
}

/// One reset, whose helper may be killed. A session that this leaves uncleared is replaced, as its user would.
fn reset(rig: &Rig, store: &Store, session: &mut Session, rng: &mut fastrand::Rng) -> bool {
    let old = session.id().unwrap();
    for tokens in [20_000, 300_000] {
        session.reply(tokens).unwrap();
        session.fire("PostToolBatch", json!({})).unwrap();
    }
    session.checkpoint(&agent::checkpoint().to_string()).unwrap();
    assert_eq!(session.stop().unwrap()["continue"], false);
    let id = store.claimant(&old).unwrap().unwrap();
    let target = (rng.u8(..5) == 0)
        .then(|| [Stage::Scheduled, Stage::ClearIntent, Stage::ClearSent, Stage::BootstrapIntent][rng.usize(..4)]);
    let end = wait_for("the request to end", || {
        let receipt = store.receipt(&id).unwrap();
        let progress = &receipt.request.progress;
        if let Some(helper) = progress
            .helper_pid
            .filter(|_| receipt.end.is_none() && target.is_some_and(|stage| progress.stage() >= stage))
        {
            let _ = os::terminate(helper);
        }
        receipt.end
    });
    session.fire("Notification", json!({})).unwrap();
    if end.outcome == Outcome::Resumed || session.id().unwrap() == old {
        return end.outcome == Outcome::Resumed;
    }
    session.show(Screen::Prompt, "").unwrap();
    let recovered = rig.command().args(["recover", id.as_str()]).output().unwrap();
    assert!(recovered.status.success(), "{recovered:?}");
    true
}

pub fn mock() {
    let root = tempfile::tempdir().unwrap();
    let rig = Rig::new(&binary(), root.path(), "", "").unwrap();
    let store = Store::locate(Some(rig.state()));
    let seat = |seed| {
        let (mut rng, mut sent, mut left) = (fastrand::Rng::with_seed(seed), Vec::new(), 40);
        while left > 0 {
            let mut session = rig.start().unwrap();
            session.prompt(TASK).unwrap();
            let mut alive = true;
            while alive && left > 0 {
                (alive, left) = (reset(&rig, &store, &mut session, &mut rng), left - 1);
            }
            sent.extend(session.sent().unwrap());
        }
        sent
    };
    let sent: Vec<Sent> = std::thread::scope(|scope| {
        let seats: Vec<_> = (0..50).map(|seed| scope.spawn(move || seat(seed))).collect();
        seats.into_iter().flat_map(|seat| seat.join().unwrap()).collect()
    });
    let mut bootstraps = std::collections::HashSet::new();
    let is_stray = |sent: &&Sent| match sent {
        Sent::Enter(text) => {
            text != "/clear"
                && !(text.starts_with("[ctxswitch ") && text.ends_with("the task.") && bootstraps.insert(text.clone()))
        }
        other => **other == Sent::StrayEnter,
    };
    let harm = Harm { stray_keystrokes: sent.iter().filter(is_stray).count(), ..Harm::default() };
    report("mock", &store, sent.iter().filter(|sent| **sent == Sent::Enter("/clear".into())).count(), harm);
}
