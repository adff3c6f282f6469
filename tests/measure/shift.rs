//! A shift's speed, and a whole night of one.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use ctxswitch_sys::clock;
use serde_json::Value;

use crate::harness::agent::{OVERLOADED, bash, between};
use crate::harness::crew::{Crew, worker};
use crate::harness::kill_all;
use crate::soak::setting;

const NIGHT_LASTS: Duration = Duration::from_secs(900);
const OUTAGE: Duration = Duration::from_secs(20);

/// Each task takes two replies.
pub fn speed() {
    let latency = Duration::from_secs(setting("SHIFT_LATENCY", 10));
    let list = String::from_iter((1..=20).map(|n| format!("- [ ] T{n} Write {{echo {n} > file-{n}}}\n")));
    let crew = Crew::with(Crew::setup(""), &list, move |heard| (std::thread::sleep(latency), worker(heard)).1);
    let began = Instant::now();
    assert!(crew.start(&["--workers", "5", "--wait"]).status.success());
    let (took, ideal) = (began.elapsed().as_secs_f64(), latency.as_secs_f64() * 2.0 * 20.0 / 5.0);
    println!("20 tasks on 5 workers: {took:.1} s, ideal {ideal:.0} s, {:.2}x", took / ideal);
    assert_eq!(crew.landed().len(), 20);

    let long = String::from_iter((2..=1000).map(|n| format!("- [ ] T{n} Task (after T{}, T{})\n", n / 2, n - 1)));
    crew.sandbox.write("project/long.md", &format!("- [ ] T1 First\n{long}"));
    let plan = |_| {
        let began = Instant::now();
        assert!(crew.run(&["start", "long.md", "--dry-run"]).status.success());
        began.elapsed()
    };
    println!(
        "1,000 tasks in one line of dependencies, planned: {:.0} ms",
        crate::spread((0..10).map(plan).collect()).0
    );
}

fn task(n: usize) -> String {
    let own = format!("echo {n} > file-{n}");
    match n {
        1 => "Left {touch left}".into(),
        2 => "Right {touch right}".into(),
        13 => "Bad {touch broken}".into(),
        39 => format!("Blocked (after T13) {{{own}}}"),
        _ if n.is_multiple_of(11) => format!("Unsure ASKS {{{own}}}"),
        _ if n.is_multiple_of(7) => format!("Long RESETS {{{own}}}"),
        _ if n % 5 == 3 || n % 10 == 4 => format!("Shared {{grep -qx {n} shared || echo {n} >> shared}}"),
        _ if n.is_multiple_of(10) => {
            format!("Later (after T{0}, T{1}) {{cat file-{0} file-{1} > file-{n}}}", n - 1 - n / 40 * 2, n - 4)
        }
        _ => format!("Plain {{{own}}}"),
    }
}

pub fn night() {
    let (list, is_down) =
        (String::from_iter((1..=40).map(|n| format!("- [ ] T{n} {}\n", task(n)))), Arc::new(AtomicBool::new(false)));
    let api_is_down = is_down.clone();
    let crew = Crew::with(Crew::setup("[retry]\nfirst_wait = \"3s\""), &list, move |heard| {
        std::thread::sleep(Duration::from_millis(fastrand::u64(200..2000)));
        let last_command = heard.calls.last().and_then(|(_, input)| input["command"].as_str());
        match last_command
            .filter(|_| heard.news.contains("was cut short") && between(&heard.news, "has not landed. ", " ").is_none())
        {
            _ if api_is_down.load(Ordering::SeqCst) => OVERLOADED,
            Some(command) => bash(command),
            None => worker(heard),
        }
    });
    let in_state = |state: &str| {
        let tasks = crew.review()["tasks"].as_array().cloned().unwrap_or_default().into_iter();
        Vec::from_iter(tasks.filter(|task| task["state"] == state).map(|task| task["id"].as_str().unwrap().to_owned()))
    };
    let until = |what: &str, is_so: &dyn Fn() -> bool| {
        let look = || is_so().then_some(()).or_else(|| (std::thread::sleep(Duration::from_millis(500)), None).1);
        clock::poll(NIGHT_LASTS, look).unwrap_or_else(|| panic!("gave up waiting for {what}"));
    };
    let began = Instant::now();
    assert!(crew.start(&["--workers", "5"]).status.success());
    until("the outage", &|| in_state("landed").len() >= 8);
    is_down.store(true, Ordering::SeqCst);
    std::thread::sleep(OUTAGE);
    is_down.store(false, Ordering::SeqCst);
    until("the reboot", &|| in_state("landed").len() >= 20);
    kill_all(&crew.sandbox.root.join("home"));
    assert!(crew.run(&["resume", "--all"]).status.success());
    until("the morning", &|| crew.review()["state"] != "running");

    let asking = in_state("needs_you");
    assert_eq!(asking, ["T11", "T22", "T33"]);
    asking.iter().for_each(|id| assert!(crew.run(&["reply", id, "Take SQLite"]).status.success()));
    until("the end", &|| crew.review()["state"] == "ended");
    crew.await_end();
    let mut landed = Vec::from_iter(
        crew.landed().iter().map(|subject| subject[1..].split(':').next().unwrap().parse::<usize>().unwrap()),
    );
    landed.sort();
    assert_eq!(landed, Vec::from_iter((1..=40).filter(|n| ![13, 39].contains(n))));
    assert_eq!((in_state("parked"), in_state("waiting")), (vec!["T13".to_owned()], vec!["T39".to_owned()]));
    assert_eq!(
        crew.sh(
            "git show night:shared | sort | uniq -d; git show night:shared | grep '^[<=>]'; git status --porcelain"
        ),
        ""
    );
    let setbacks = |n: &usize| crew.task(&format!("T{n}"))["setbacks"].as_array().map_or(0, Vec::len);
    let resets = crew.sandbox.ctxswitch(&["status"])["requests"].as_array().map_or(0, |all: &Vec<Value>| all.len());
    let (took, sent_back) = (began.elapsed().as_secs(), landed.iter().map(setbacks).sum::<usize>());
    println!(
        "38 of 40 tasks landed once each in {took} s, after {sent_back} conflicts and failed checks, and {resets} resets"
    );
}
