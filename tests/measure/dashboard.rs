//! What the dashboard costs beside fifty idle sessions, and how soon it shows a change. It needs Linux and tmux.

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::bench::Bench;
use crate::harness::{binary, wait_for};

const WATCHED_FOR: Duration = Duration::from_secs(60);
const TICKS_A_SECOND: f64 = 100.0;

pub fn run() {
    let mut bench = Bench::new("", 0);
    let _sessions: Vec<_> = (1..50).map(|_| bench.rig.start().unwrap()).collect();
    let (like, socket) = (bench.rig.command(), bench.rig.state().join("tmux"));
    let tmux = |arguments: &[&str]| {
        let mut command = Command::new("tmux");
        command.env_clear().envs(like.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.env("PATH", ctxswitch_sys::env::text("PATH").unwrap()).current_dir(bench.rig.project());
        String::from_utf8(command.arg("-S").arg(&socket).args(arguments).output().unwrap().stdout).unwrap()
    };
    let pid = tmux(&[
        "-f/dev/null",
        "new",
        "-dP",
        "-F#{pane_pid}",
        "-x80",
        "-y24",
        "exec \"$0\"".replace("$0", binary().to_str().unwrap()).as_str(),
    ]);
    let see = |text: &str| wait_for(text, || tmux(&["capture-pane", "-p"]).contains(text).then_some(()));
    see("50 running");
    let ticks = || {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.trim())).unwrap();
        stat.split(' ').skip(13).take(4).map(|field| field.parse::<f64>().unwrap()).sum::<f64>()
    };
    let before = ticks();
    std::thread::sleep(WATCHED_FOR);
    println!(
        "idle, with 50 sessions: {:.2}% of a core",
        (ticks() - before) / TICKS_A_SECOND / WATCHED_FOR.as_secs_f64() * 100.0
    );

    let session = &mut bench.session;
    let mut change = |round: u64| {
        session.prompt("Go on").unwrap();
        see("nothing needs you");
        std::thread::sleep(Duration::from_millis(round * 37));
        session.fire("Stop", json!({"last_assistant_message": "Which one?"})).unwrap();
        let began = Instant::now();
        see("1 needs you");
        began.elapsed()
    };
    let (median, slowest) = crate::spread((0..20).map(&mut change).collect());
    println!("a question is shown after {median:.0} ms, and {slowest:.0} ms at most");
    tmux(&["kill-server"]);
}
