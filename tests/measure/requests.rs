//! One long task with a model that takes 3 s to answer: what its resets cost, beside 0.2.0's and auto-compact's.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ctxswitch_sys::env;
use serde_json::json;

use crate::harness::agent::{Conversation, Move, bash, checkpoint};
use crate::harness::{Sandbox, Setup, TASK};

const LATENCY: Duration = Duration::from_secs(3);
const STEPS: usize = 30;
/// Auto-compact starts at about this size on a window of 200k.
const LIMIT: &str = "165k";

/// Each step adds 15,000 tokens, and all other text a token for each four bytes.
fn tokens(heard: &Conversation) -> u64 {
    20_000 + 15_000 * heard.calls.iter().filter(|(tool, _)| tool == "Bash").count() as u64 + heard.told.len() as u64 / 4
}

struct Request {
    at: Instant,
    tokens: u64,
    is_work: bool,
}

fn install_release(sandbox: &Sandbox) {
    let release = env::path("CTXSWITCH_LIVE_RELEASES").unwrap().join("0.2.0/ctxswitch");
    assert!(sandbox.command(release).args(["install", LIMIT]).output().unwrap().status.success());
}

fn play(backend: &str, install: fn(&Sandbox), compacts: bool) -> Vec<Request> {
    let made = Arc::new(Mutex::new(Vec::<Request>::new()));
    let (noted, steps) = (made.clone(), |all: &[Request]| all.iter().filter(|it| it.is_work).count());
    let mut settings = json!({"permissions": {"allow": ["Bash"]}, "autoCompactEnabled": compacts});
    settings["autoCompactWindow"] = json!(if compacts { 200_000 } else { 1_000_000 });
    let live = Setup { settings, install, tokens, ..Setup::new(backend, "") }.start(move |heard| {
        let done = steps(&noted.lock().unwrap());
        let mut notes = checkpoint();
        notes["next_action"] = format!("Step {done}").into();
        let other = match heard.inbox() {
            Some(path) => Some(Move::Call("Write", json!({"file_path": path, "content": notes.to_string()}))),
            None if heard.news.contains("Respond with TEXT ONLY") => {
                Some(Move::Say("<summary>Count on.</summary>".into()))
            }
            None => heard.follow_ctxswitch(),
        };
        noted.lock().unwrap().push(Request { at: heard.arrived, tokens: tokens(heard), is_work: other.is_none() });
        std::thread::sleep(LATENCY);
        other.unwrap_or(if done < STEPS { bash("sleep 0.2") } else { Move::Say("All done.".into()) })
    });
    live.submit(TASK);
    let is_over = || (steps(&made.lock().unwrap()) > STEPS).then_some(());
    ctxswitch_sys::clock::poll(LATENCY * STEPS as u32 * 3, is_over).expect("the task is not finished");
    std::mem::take(&mut made.lock().unwrap())
}

pub fn run() {
    let today: fn(&Sandbox) = |sandbox| drop(sandbox.ctxswitch(&["install", LIMIT]));
    let ways = [
        ("0.2.0, mod", "native", install_release as fn(&Sandbox), false),
        ("today, mod", "native", today, false),
        ("today, tmux", "tmux", today, false),
        ("auto-compact", "auto", |_| (), true),
    ];
    for (name, backend, install, compacts) in ways {
        let all = play(backend, install, compacts);
        let work = Vec::from_iter(all.iter().enumerate().filter(|(_, it)| it.is_work));
        let (plain, broken): (Vec<_>, Vec<_>) = work.windows(2).partition(|pair| pair[1].0 == pair[0].0 + 1);
        let median = |pairs: &[&[(usize, &Request)]]| {
            crate::spread(pairs.iter().map(|pair| pair[1].1.at - pair[0].1.at).collect()).0 / 1e3
        };
        let billed =
            |is_counted: fn(&&Request) -> bool| all.iter().filter(is_counted).map(|it| it.tokens).sum::<u64>() / 1000;
        println!(
            "{name:<14} {} pauses of {:.1} s; {} requests, {} not work; {:.0} s; {}k input tokens, {}k not work",
            broken.len(),
            median(&broken) - median(&plain),
            all.len(),
            all.len() - work.len(),
            (all[all.len() - 1].at - all[0].at + LATENCY).as_secs_f64(),
            billed(|_| true),
            billed(|it| !it.is_work),
        );
    }
}
