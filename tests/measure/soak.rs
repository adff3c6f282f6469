//! Many resets, counting everything that must stay at zero.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use ctxswitch_mock::{Rig, Screen, Sent, Session};
use ctxswitch_rules::reset::Stage;
use ctxswitch_rules::texts;
use ctxswitch_store::{Logs, Seats, Storage, Store};
use ctxswitch_sys::{clock, env, os};
use serde_json::json;

use crate::harness::agent::{self, Conversation};
use crate::harness::{Setup, TASK, binary, wait_for};

/// The mock's context at its first ask.
const OVER_THE_LIMIT: u64 = 300_000;
/// After a reset that did not happen, the next ask must come within this much growth.
const LONGEST_UNASKED: u64 = 150_000;
/// A supervisor that keeps dying is started again after a minute at most.
const LONGEST_STOP: Duration = Duration::from_secs(90);

/// A number from the environment.
pub fn setting(name: &str, default: u64) -> u64 {
    env::text(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

#[derive(Debug, Default, PartialEq)]
struct Harm {
    stranded: usize,
    limit_off: usize,
    double_clears: usize,
    stray_keystrokes: usize,
    lost_prompts: usize,
    leftover_processes: usize,
}

/// `clears` is how many really happened. No more may than there are sessions with a recorded intent. The
/// sessions must have ended, because each has a supervisor for as long as it lives.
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

pub fn size(path: &Path) -> u64 {
    std::fs::read_dir(path).map_or_else(
        |_| path.metadata().map_or(0, |file| file.len()),
        |entries| entries.flatten().map(|entry| size(&entry.path())).sum(),
    )
}

pub fn live() {
    let resets = setting("SOAK_RESETS", 200) as u32;
    let chain = |backend: &'static str| {
        let setup = Setup::new(backend, "[budget]\nno_progress = \"off\"").lifelike(setting("SOAK_SEED", 0));
        let live = setup.start(move |heard| heard.work_until(heard.resets() >= resets));
        let store = Store::locate(Some(live.sandbox.root.join("home/.local/state/ctxswitch")));
        live.submit(TASK);
        (1..=resets).for_each(|reset| drop(live.told(&format!("this is reset {reset};"))));
        live.see("All done.");
        let (clears, stray_keystrokes) = live.api.heard(|all| {
            let openings: Vec<_> =
                all.iter().filter(|heard| heard.replies == 0 && !heard.is_subagents()).skip(1).collect();
            let bootstraps = |heard: &Conversation| {
                heard.news.matches("] Read all of").count() + heard.news.matches("] Your handoff is above").count()
            };
            let is_stray =
                |heard: &&Conversation| heard.replies > 0 && (heard.news.contains("/clear") || bootstraps(heard) > 0);
            (
                openings.len(),
                all.iter().filter(is_stray).count() + openings.iter().filter(|heard| bootstraps(heard) != 1).count(),
            )
        });
        live.terminal.run(&["kill-server"]);
        report(backend, &store, clears, Harm { stray_keystrokes, ..Harm::default() });
    };
    std::thread::scope(|scope| {
        ["native", "tmux"].into_iter().for_each(|backend| drop(scope.spawn(move || chain(backend))))
    });
}

/// What became of one mock session.
#[derive(Default)]
struct Life {
    sent: Vec<Sent>,
    kills: usize,
    /// How often the user had to delete a `/clear` that a killed supervisor had pasted.
    deletions: usize,
    is_stranded: bool,
    is_limit_off: bool,
}

/// Grows the context from `tokens` until a checkpoint is asked for. Returns its size then.
fn work_until_asked(session: &mut Session, tokens: u64) -> Option<u64> {
    (tokens..=tokens + LONGEST_UNASKED).step_by(25_000).find(|tokens| {
        session.reply(*tokens).unwrap();
        session.fire("PostToolBatch", json!({})).unwrap().to_string().contains("save a checkpoint")
    })
}

/// How many lines have started a turn.
fn turns(session: &Session) -> usize {
    session.sent().unwrap().iter().filter(|sent| matches!(sent, Sent::Enter(line) if line != "/clear")).count()
}

/// Whether our `/clear` is still in the box, which the mock cannot erase, and the user has been told since.
fn is_asked_to_delete(session: &Session) -> bool {
    let sent = session.sent().unwrap();
    let last_key = sent.iter().rfind(|sent| !matches!(sent, Sent::Notice(_)));
    last_key == Some(&Sent::Paste("/clear".into())) && matches!(sent.last(), Some(Sent::Notice(_)))
}

/// Kills the supervisor once the session's request has reached `stage`. Returns whether the request was still running.
fn kill_supervisor(store: &Store, session: &Session, stage: Stage) -> bool {
    let seat = os::seat_of(session.pid()).unwrap();
    let id = store.seat(seat).unwrap().request.unwrap();
    let is_due = || {
        let receipt = store.receipt(&id).unwrap();
        let progress = &receipt.request.progress;
        let has_reached = progress.helper_pid.is_some() && progress.stage() >= stage;
        if receipt.end.is_some() { Some(false) } else { has_reached.then_some(true) }
    };
    clock::poll(LONGEST_STOP, is_due) == Some(true)
        && store.supervisor_of(seat).is_some_and(|holder| os::terminate(holder.process.pid).is_ok())
}

/// One session and its resets. After each checkpoint nobody submits anything and no hook fires, until a line arrives.
fn live_through(rig: &Rig, store: &Store, seed: u64, resets: u64) -> Life {
    let stages = [Stage::Scheduled, Stage::ClearIntent, Stage::ClearSent, Stage::Cleared, Stage::BootstrapIntent];
    let (mut rng, mut life, mut tokens) = (fastrand::Rng::with_seed(seed), Life::default(), OVER_THE_LIMIT);
    let mut session = rig.start().unwrap();
    session.prompt(TASK).unwrap();
    for _ in 0..resets {
        if tokens == OVER_THE_LIMIT {
            session.reply(20_000).unwrap();
            session.fire("PostToolBatch", json!({})).unwrap();
        }
        let Some(asked_at) = work_until_asked(&mut session, tokens) else {
            life.is_limit_off = true;
            break;
        };
        let (old, turns_before) = (session.id().unwrap(), turns(&session));
        session.checkpoint(&agent::checkpoint().to_string()).unwrap();
        assert_eq!(session.stop().unwrap()["continue"], false, "seed {seed}");
        if rng.u8(..5) == 0 {
            life.kills += usize::from(kill_supervisor(store, &session, rng.choice(stages).unwrap()));
        }
        let mut has_deleted = false;
        let goes_on = || {
            if !has_deleted && is_asked_to_delete(&session) {
                session.show(Screen::Prompt, "").unwrap();
                (has_deleted, life.deletions) = (true, life.deletions + 1);
            }
            (turns(&session) > turns_before).then_some(())
        };
        if clock::poll(LONGEST_STOP, goes_on).is_none() {
            life.is_stranded = true;
            break;
        }
        // This returns once the turn that the line started has ended.
        session.fire("Notification", json!({})).unwrap();
        let request = store.chain(&store.chain_of(&old)).unwrap().claimant_of(&old).map(|it| it.request.id.clone());
        request.iter().for_each(|id| drop(wait_for("the request to end", || store.receipt(id).unwrap().end)));
        tokens = if session.id().unwrap() == old { asked_at + 1 } else { OVER_THE_LIMIT };
    }
    life.sent = session.sent().unwrap();
    if life.is_stranded || life.is_limit_off {
        let record = store.seat(os::seat_of(session.pid()).unwrap()).unwrap();
        let last: Vec<_> = life.sent.iter().rev().take(4).collect();
        println!("seed {seed} failed. Sent to it, newest first: {last:?}\n{:?}", record.watcher);
    }
    life
}

pub fn mock() {
    let root = tempfile::tempdir().unwrap();
    let rig = Rig::new(&binary(), root.path(), "", "[budget]\nno_progress = \"off\"").unwrap();
    let store = Store::locate(Some(rig.state()));
    let (seeds, resets) = (setting("SOAK_SEED", 0).., setting("SOAK_RESETS", 40));
    let lives: Vec<Life> = std::thread::scope(|scope| {
        let (rig, store) = (&rig, &store);
        let start = |seed| scope.spawn(move || live_through(rig, store, seed, resets));
        let seats: Vec<_> = seeds.take(setting("SOAK_SEATS", 50) as usize).map(start).collect();
        seats.into_iter().map(|seat| seat.join().unwrap()).collect()
    });
    let sent = || lives.iter().flat_map(|life| &life.sent);
    let mut bootstraps = std::collections::HashSet::new();
    let is_stray = |sent: &&Sent| match sent {
        Sent::Enter(text) if text == "/clear" || text == texts::CARRY_ON_LINE => false,
        Sent::Enter(text) => {
            !(text.starts_with("[ctxswitch ") && text.ends_with("the task.") && bootstraps.insert(text.clone()))
        }
        other => **other == Sent::StrayEnter,
    };
    let harm = Harm {
        stranded: lives.iter().filter(|life| life.is_stranded).count(),
        limit_off: lives.iter().filter(|life| life.is_limit_off).count(),
        stray_keystrokes: sent().filter(is_stray).count(),
        ..Harm::default()
    };
    let (kills, deletions) = lives.iter().fold((0, 0), |sums, life| (sums.0 + life.kills, sums.1 + life.deletions));
    let name = format!("mock, {kills} supervisors killed, {deletions} times waiting for the user to delete /clear");
    report(&name, &store, sent().filter(|sent| **sent == Sent::Enter("/clear".into())).count(), harm);
}
