//! A scripted night on pretend sessions, for the README. libfaketime moves the clock of every ctxswitch process.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use ctxswitch_mock::{Rig, Session};
use ctxswitch_sys::env;
use serde_json::{Value, json};

use crate::harness::{agent, binary, wait_for};

const STEP: i64 = 600;
/// From 23:00 to 07:00.
const STEPS: i64 = 48;

enum Ending {
    Says(&'static str),
    Dialog(&'static str),
    Dies,
    Never,
}

/// A name, a task, the growth of the context in a step, and the step at which it ends, and how.
const PARTS: [(&str, &str, u64, i64, Ending); 10] = [
    ("storage", "Add persistent storage for the job queue", 21_000, 27, Ending::Says("Postgres or SQLite?")),
    (
        "parser",
        "Port the parser to Rust. Do not touch the public API.",
        34_000,
        38,
        Ending::Says("All six modules are ported, and the tests pass."),
    ),
    ("flaky", "Find out why the upload test is flaky", 15_000, 0, Ending::Never),
    ("release", "Prepare the release branch", 26_000, 19, Ending::Dialog("git push --force origin release")),
    ("docs", "Rewrite the manual for the new flags", 18_000, 31, Ending::Dies),
    ("lints", "Clear every warning", 40_000, 14, Ending::Says("No warning is left.")),
    ("cache", "Cache the index between runs", 24_000, 42, Ending::Says("The second run now skips indexing.")),
    ("i18n", "Move every message into the catalogue", 30_000, 0, Ending::Never),
    ("auth", "Replace the session cookies", 12_000, 22, Ending::Says("Should old sessions be logged out?")),
    ("bench", "Add benchmarks for the hot paths", 28_000, 34, Ending::Says("Four benchmarks are added.")),
];

struct Played {
    rig: Rig,
    session: Option<Session>,
    tokens: u64,
    usd: f64,
    resets: usize,
}

fn shell(dir: &Path, line: &str) {
    assert!(Command::new("sh").args(["-c", line]).current_dir(dir).status().unwrap().success(), "{line}");
}

impl Played {
    fn start(root: &Path, name: &str, task: &str) -> Self {
        let own = root.join(name);
        fs_err::create_dir_all(own.join("home/.claude/sessions")).unwrap();
        symlink(root.join("state"), own.join("state")).unwrap();
        let rig = Rig::new(&root.join("ctxswitch"), &own, "", "alerts = false\n[retry]\nfirst_wait = \"5s\"").unwrap();
        shell(&rig.project(), &format!("git init -qb night/{name} && git commit -q --allow-empty -m Start"));
        let mut session = rig.start().unwrap();
        let entry = own.join(format!("home/.claude/sessions/{}.json", session.pid()));
        fs_err::write(entry, json!({"name": name}).to_string()).unwrap();
        session.prompt(task).unwrap();
        Self { rig, session: Some(session), tokens: 20_000, usd: 0.0, resets: 0 }
    }

    fn work(&mut self, growth: u64) {
        let session = self.session.as_mut().unwrap();
        (self.tokens, self.usd) = (self.tokens + growth, self.usd + self.tokens as f64 * 3e-6);
        session.reply(self.tokens).unwrap();
        let cost = json!({"session_id": session.id().unwrap(), "cost": {"total_cost_usd": self.usd}});
        session.shell("ctxswitch statusline", &cost.to_string()).unwrap();
        if session
            .tool("Bash", json!({"command": "make"}), json!({}))
            .unwrap()
            .to_string()
            .contains("save a checkpoint")
        {
            self.resets += 1;
            shell(&self.rig.project(), &format!("git commit -q --allow-empty -m 'Finish part {}'", self.resets));
            let mut checkpoint = agent::checkpoint();
            checkpoint["decisions"] = json!(["Keep the old entry points as thin wrappers"]);
            session.checkpoint(&checkpoint.to_string()).unwrap();
            session.stop().unwrap();
            assert_eq!(self.rig.finished_request().unwrap()["outcome"], "resumed");
            (self.tokens, self.usd) = (20_000, 0.0);
            self.work(0);
        }
    }

    fn fire(&mut self, event: &str, fields: Value) {
        self.session.as_mut().unwrap().fire(event, fields).unwrap();
    }
}

/// As a private tmux shows it.
fn dashboard(rig: &Rig, root: &Path) -> String {
    let like = rig.command();
    let tmux = |arguments: &[&str]| {
        let mut command = Command::new("tmux");
        command.env_clear().envs(like.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.env("PATH", env::text("PATH").unwrap()).current_dir(rig.project()).args(["-u", "-f/dev/null", "-S"]);
        String::from_utf8(command.arg(root.join("tmux")).args(arguments).output().unwrap().stdout).unwrap()
    };
    tmux(&["new", "-d", "-x80", "-y15", root.join("ctxswitch").to_str().unwrap()]);
    let see =
        |text: &str| wait_for(text, || Some(tmux(&["capture-pane", "-p"])).filter(|screen| screen.contains(text)));
    see("need you");
    while !tmux(&["capture-pane", "-p"]).contains("── storage") {
        tmux(&["send-keys", "n"]);
        std::thread::sleep(Duration::from_millis(300));
    }
    (see("── storage"), tmux(&["kill-server"])).0
}

/// Writes `dashboard.txt` and `report.html` into `$SHOWCASE_DIR`. It must itself run under libfaketime.
pub fn run() {
    let (out, clock): (PathBuf, _) =
        (env::path("SHOWCASE_DIR").unwrap(), env::path("FAKETIME_TIMESTAMP_FILE").unwrap());
    let count = env::text("SHOWCASE_CHAINS").map_or(5, |count| count.parse().unwrap());
    let today = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 % 86_400;
    let set_clock = |step: i64| {
        let offset = format!("{:+}", step * STEP - 3600 - today);
        ctxswitch_sys::file::write_atomic(&clock, offset.as_bytes()).unwrap();
    };
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    let faking = env::all()
        .into_iter()
        .filter(|(name, _)| ["FAKE", "LD_PRELOAD"].iter().any(|part| name.to_string_lossy().contains(part)));
    let exports =
        String::from_iter(faking.map(|(name, value)| format!("export {}='{}'\n", name.display(), value.display())));
    fs_err::write(root.join("ctxswitch"), format!("#!/bin/sh\n{exports}exec '{}' \"$@\"\n", binary().display()))
        .unwrap();
    fs_err::set_permissions(root.join("ctxswitch"), std::fs::Permissions::from_mode(0o700)).unwrap();
    ctxswitch_sys::file::create_dir(&root.join("state")).unwrap();

    set_clock(0);
    let mut all = Vec::from_iter(PARTS.iter().take(count).map(|(name, task, ..)| Played::start(root, name, task)));
    for step in 1..=STEPS {
        set_clock(step);
        for (played, (_, _, growth, last, ending)) in all.iter_mut().zip(&PARTS) {
            match (step, ending) {
                (step, ending) if step > *last && !matches!(ending, Ending::Never) => {}
                (step, Ending::Says(words)) if step == *last => {
                    played.fire("Stop", json!({"last_assistant_message": words}))
                }
                (step, Ending::Dialog(command)) if step == *last => {
                    played.fire("PermissionRequest", json!({"tool_name": "Bash", "tool_input": {"command": command}}));
                }
                (step, Ending::Dies) if step == *last => played.session = None,
                (10, _) => played.fire(
                    "StopFailure",
                    json!({"error": "server_error", "last_assistant_message": "API Error: 529 Overloaded"}),
                ),
                (11, _) => {}
                (12, _) => {
                    let was_retried = || {
                        played
                            .session
                            .as_ref()?
                            .sent()
                            .ok()
                            .filter(|sent| format!("{sent:?}").contains("Enter(\"[ctxswitch] An API"))
                    };
                    wait_for("the retry", was_retried);
                    played.work(*growth);
                }
                _ => played.work(*growth),
            }
        }
        // This wakes the supervisors, which write their journals before the clock moves on.
        all[0].rig.command().args(["unpause", "--all"]).output().unwrap();
        std::thread::sleep(Duration::from_millis(300));
    }
    let ask = |arguments: &[&str]| all[0].rig.command().args(arguments).output().unwrap().stdout;
    ask(&["install", "--scope", "user"]);
    fs_err::write(out.join("dashboard.txt"), dashboard(&all[0].rig, root)).unwrap();
    ask(&["report", "--since", "9h", "--html", out.join("report.html").to_str().unwrap()]);
}
