//! What the processes that stay beside a real session cost while nothing happens. It reads Linux's `/proc`.

use std::process::Command;
use std::time::Duration;

use ctxswitch_rules::Pid;
use ctxswitch_store::Store;

use crate::harness::{Gate, Live, Setup, TASK, wait_for};

const RESETS: usize = 10;
/// Time for the last hooks to run, and for the supervisor to answer them.
const SETTLE: Duration = Duration::from_secs(3);
const WATCHED: Duration = Duration::from_secs(10);

pub fn run() {
    if !cfg!(target_os = "linux") {
        return println!("waiting: not measured, because it needs Linux's /proc");
    }
    for backend in ["native", "tmux"] {
        let gate = Gate::default();
        let held = gate.clone();
        let live = Setup::new(backend, "[budget]\nno_progress = \"off\"").start(move |heard| {
            heard.is_asked().then(|| held.pass());
            heard.work(RESETS as u32)
        });
        // The first hook's supervisor may still relieve one that the bridge has started.
        std::thread::sleep(SETTLE);
        let processes = wait_for("the supervisor, its watchdog and the bridge", || background(&live));
        watch(&format!("{backend}, idle before any reset"), &processes);

        live.submit(TASK);
        gate.hold(|| live.draft("a draft"));
        let is_held =
            || live.requests().pop().filter(|last| last["outcome"].is_null() && last["reason_code"] == "draft");
        wait_for("the request to wait on the draft", is_held);
        watch(&format!("{backend}, waiting on a draft"), &processes);
        assert!(is_held().is_some(), "the request waited for the whole time");

        // Ctrl+U empties the input box.
        live.terminal.type_text("\x15");
        (0..RESETS).for_each(|index| drop(live.resumed(index)));
        live.see("All done.");
        watch(&format!("{backend}, idle after {RESETS} resets"), &processes);
    }
}

/// They are found once, so one that is replaced in the course of the run fails it.
fn background(live: &Live) -> Option<[(&'static str, Pid); 3]> {
    let store = Store::locate(Some(live.sandbox.root.join("home/.local/state/ctxswitch")));
    let seat = store.live_seats().ok()?.next()?.ok()?.id;
    let found = Command::new("pgrep").args(["-f", &format!("watchdog {seat} ")]).output().unwrap();
    let watchdog = Pid(String::from_utf8_lossy(&found.stdout).trim().parse().ok()?);
    Some([("supervisor", store.supervisor_of(seat)?.process.pid), ("watchdog", watchdog), ("bridge", live.bridge()?)])
}

fn watch(state: &str, processes: &[(&str, Pid)]) {
    std::thread::sleep(SETTLE);
    let before: Vec<_> = processes.iter().map(|&(_, pid)| (processor_time(pid), context_switches(pid))).collect();
    std::thread::sleep(WATCHED);
    for (&(name, pid), (time, switches)) in processes.iter().zip(before) {
        let mib = |field| status_number(&format!("/proc/{pid}"), field) as f64 / 1024.0;
        println!(
            "{:<44} {:>5.1}% of a core  {:>5} switches  {:.2} MiB resident ({:.2} its own)",
            format!("{state}: {name}"),
            (processor_time(pid) - time).div_duration_f64(WATCHED) * 100.0,
            context_switches(pid) - switches,
            mib("VmRSS:"),
            mib("RssAnon:"),
        );
    }
}

/// It includes the children that the process has waited for, and counts in steps of 10 ms.
fn processor_time(pid: Pid) -> Duration {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).expect("the process is still running");
    let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
    Duration::from_millis(fields.skip(11).take(4).map(|ticks| ticks.parse::<u64>().unwrap() * 10).sum())
}

/// Of all its threads. If this stands still, none of them has run at all.
fn context_switches(pid: Pid) -> i64 {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().map(|entry| entry.unwrap().path());
    let fields = ["voluntary_ctxt_switches:", "nonvoluntary_ctxt_switches:"];
    threads.flat_map(|thread| fields.map(|field| status_number(thread.to_str().unwrap(), field))).sum()
}

fn status_number(folder: &str, field: &str) -> i64 {
    let status = std::fs::read_to_string(format!("{folder}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok()).unwrap()
}
