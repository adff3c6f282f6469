//! Whole processes, from spawn to exit, each run alternating with its baseline. Input goes through a pipe.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use ctxswitch_core::text;
use ctxswitch_mock::{Rig, Session};
use serde_json::{Value, json};

use crate::compare;
use crate::harness::{agent, binary, wait_for};

struct Bench {
    rig: Rig,
    session: Session,
    transcript: PathBuf,
    root: tempfile::TempDir,
}

#[derive(Clone)]
struct Job {
    words: Vec<String>,
    /// The environment and the folder come from here.
    like: std::rc::Rc<Command>,
    input: std::rc::Rc<str>,
}

impl Job {
    fn command(&self, before: &[&str]) -> Command {
        let words: Vec<&str> = before.iter().copied().chain(self.words.iter().map(String::as_str)).collect();
        let mut command = Command::new(words[0]);
        command
            .args(&words[1..])
            .env_clear()
            .envs(self.like.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.current_dir(self.like.get_current_dir().unwrap()).stdin(Stdio::piped()).stdout(Stdio::null());
        command
    }

    fn time(&self) -> Duration {
        let (mut command, start) = (self.command(&[]), Instant::now());
        let mut child = command.spawn().unwrap();
        let _ = child.stdin.take().unwrap().write_all(self.input.as_bytes());
        assert!(child.wait().unwrap().success());
        start.elapsed()
    }

    fn instead(&self, words: &[&str]) -> Self {
        Self { words: words.iter().map(|word| word.to_string()).collect(), ..self.clone() }
    }

    /// Needs GNU time.
    fn peak_memory(&self) -> String {
        let Ok(mut child) = self.command(&["/usr/bin/time", "-f", "%M"]).stderr(Stdio::piped()).spawn() else {
            return String::new();
        };
        let _ = child.stdin.take().unwrap().write_all(self.input.as_bytes());
        let kib = String::from_utf8_lossy(&child.wait_with_output().unwrap().stderr).trim().parse::<f64>();
        kib.map(|kib| format!("{:.1} MiB", kib / 1024.0)).unwrap_or_default()
    }
}

/// `between` runs before each pair, and is not timed.
fn race(name: &str, runs: usize, ours: &Job, baseline: &Job, between: impl Fn()) {
    let pair = |_| {
        between();
        (ours.time(), baseline.time())
    };
    let (mine, base) = (0..runs).map(pair).unzip();
    compare(name, mine, base, &ours.peak_memory());
}

impl Bench {
    /// `scale` multiplies a 100 MiB transcript, 10,000 earlier events, 50 sessions and 10,000 old requests.
    fn new(config: &str, scale: usize) -> Self {
        let root = tempfile::tempdir().unwrap();
        let rig = Rig::new(&binary(), root.path(), "", config).unwrap();
        assert!(rig.command().env("PATH", "/nowhere").arg("install").output().unwrap().status.success());
        let mut session = rig.start().unwrap();
        session.prompt("work").unwrap();
        let this = Self { transcript: root.path().join("transcript.jsonl"), rig, session, root };
        (0..scale * 2400 + 1).for_each(|_| this.grow());
        let events = ["PreToolUse", "PostToolBatch"].map(|event| this.hook(event, 10));
        (0..scale * 10_000).for_each(|index| _ = events[index % 2].time());
        let state = this.rig.state();
        (0..scale * 50).for_each(|n| std::fs::write(state.join(format!("seats/1-{n}.json")), "").unwrap());
        (0..scale * 10_000).for_each(|n| std::fs::create_dir_all(state.join(format!("requests/0{n:013}"))).unwrap());
        assert!(Command::new("sync").status().unwrap().success());
        this
    }

    /// One more tool call's worth of transcript: a reply, and a 43 KB row after it.
    fn grow(&self) {
        let reply = r#"{"type":"assistant","timestamp":"2026-01-01T00:00:00Z","message":{"content":[],"usage":{"input_tokens":90000}}}"#;
        let rows = format!("{reply}\n{{\"type\":\"api-request\",\"body\":\"{}\"}}\n", "some text ".repeat(4350));
        std::fs::File::options()
            .create(true)
            .append(true)
            .open(&self.transcript)
            .unwrap()
            .write_all(rows.as_bytes())
            .unwrap();
    }

    fn settings(&self) -> Value {
        serde_json::from_slice(&std::fs::read(self.rig.project().join(".claude/settings.local.json")).unwrap()).unwrap()
    }

    fn job(&self, words: Vec<String>, input: String) -> Job {
        let mut like = self.rig.command();
        like.env("CLAUDE_PID", self.session.pid().to_string())
            .env("CLAUDE_PROJECT_DIR", self.rig.project())
            .env("LANG", "C.UTF-8");
        Job { words, like: like.into(), input: input.into() }
    }

    /// The hook as installed, with a tool result of this many lines of 64 bytes.
    fn hook(&self, event: &str, lines: usize) -> Job {
        let result = "    let value = compute(\"some argument\", index) + offset; //\n".repeat(lines);
        let call = json!({"tool_name": "Read", "tool_use_id": "t1", "tool_input": {"file_path": "/a/b.rs"}, "tool_response": result});
        let mut payload = if event == "PostToolBatch" { json!({"tool_calls": [call]}) } else { call };
        let common = json!({"hook_event_name": event, "session_id": self.session.id().unwrap(), "transcript_path": self.transcript, "cwd": "/", "permission_mode": "default"});
        payload.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
        let hook = self.settings()["hooks"][event][0]["hooks"][0].take();
        let words = [&hook["command"]].into_iter().chain(hook["args"].as_array().unwrap());
        self.job(words.map(|word| word.as_str().unwrap().into()).collect(), payload.to_string())
    }
}

pub fn run() {
    let (small, cat) = (Bench::new("", 1), ["/bin/cat"]);
    for event in ["PreToolUse", "PostToolUse", "PostToolBatch"] {
        let hook = small.hook(event, 10);
        race(&format!("{event} / cat"), 1000, &hook, &hook.instead(&cat), || {
            if event == "PostToolBatch" {
                small.grow()
            }
        });
    }
    let large = small.hook("PostToolBatch", 163_840);
    race("10 MiB result / cat", 100, &large, &large.instead(&cat), || ());
    status_line(&small, "a program", "/bin/cat");
    status_line(&small, "a shell line", "cat >/dev/null; echo mine");
    handlers();
    status();
}

pub fn scale() {
    let (small, big) = (Bench::new("", 1), Bench::new("", 10));
    race(
        "ten times the history / PostToolBatch",
        1000,
        &big.hook("PostToolBatch", 10),
        &small.hook("PostToolBatch", 10),
        || [&big, &small].iter().for_each(|bench| bench.grow()),
    );
}

fn status_line(bench: &Bench, kind: &str, own: &str) {
    std::fs::write(
        bench.rig.project().join(".claude/settings.json"),
        json!({"statusLine": {"type": "command", "command": own}}).to_string(),
    )
    .unwrap();
    let mut input: Value = serde_json::from_str(include_str!("../recordings/statusline.json")).unwrap();
    input["session_id"] = json!(bench.session.id().unwrap());
    let wrapped = bench.job(
        ["/bin/sh", "-c", bench.settings()["statusLine"]["command"].as_str().unwrap()].map(String::from).into(),
        input.to_string(),
    );
    let (alone, cat) = (wrapped.instead(&["/bin/sh", "-c", own]), wrapped.instead(&["/bin/cat"]));
    let (added, base) = (0..1000).map(|_| (wrapped.time().saturating_sub(alone.time()), cat.time())).unzip();
    compare(&format!("statusline, added to {kind} / cat"), added, base, "");
}

fn handlers() {
    let none = Bench::new("", 0);
    let handler = |n| {
        format!(
            "[[handler]]\nname = 'h{n}'\nevents = ['PreToolUse']\nmatcher = 'mcp__server{n}__.*'\ncommand = ['/opt/guard', '--strict']\n"
        )
    };
    let fifty = Bench::new(&(0..50).map(handler).collect::<String>(), 0);
    race("50 handlers, none matching / none", 1000, &fifty.hook("PreToolUse", 10), &none.hook("PreToolUse", 10), || ());

    let library = none.root.path().join("handler.so");
    let source = "unsigned ctxswitch_abi_version(void) { return 1; } int ctxswitch_call() { return 0; }";
    let build = format!(
        "echo {} | cc -O2 -shared -fPIC -x c - -o {1} && chmod 755 {1}",
        text::shell_word(source),
        library.display()
    );
    assert!(Command::new("sh").args(["-c", &build]).status().unwrap().success());
    let one = Bench::new(&format!("[[handler]]\nname = 'lib'\nevents = ['PreToolUse']\nlibrary = {library:?}"), 0);
    race("one matching library / none", 1000, &one.hook("PreToolUse", 10), &none.hook("PreToolUse", 10), || ());
}

/// The processor time of a process and of the children that it has waited for. Linux only.
pub fn processor_time(pid: &Value) -> Option<Duration> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let ticks: u64 =
        stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(4).map(|n| n.parse::<u64>().unwrap()).sum();
    Some(Duration::from_millis(ticks * 10))
}

fn status() {
    let mut bench = Bench::new("", 0);
    bench.session.stop().unwrap();
    bench.session.prompt("/handoff").unwrap();
    bench.session.checkpoint(&agent::checkpoint().to_string()).unwrap();
    bench.session.stop().unwrap();
    let request = bench.rig.finished_request().unwrap();
    let record = wait_for("the record", || {
        std::fs::read(Path::new(request["folder"].as_str().unwrap()).join("request.json")).ok()
    });
    for n in 0..10_000 {
        let folder = bench.rig.state().join(format!("requests/0{n:013}"));
        std::fs::create_dir_all(&folder).and_then(|()| std::fs::write(folder.join("request.json"), &record)).unwrap();
    }
    let _sessions: Vec<_> = (1..50).map(|_| bench.rig.start().unwrap()).collect();
    for arguments in [&["status"][..], &["status", "--json"]] {
        let job = bench.job(
            [binary().to_str().unwrap()].iter().chain(arguments).map(|word| word.to_string()).collect(),
            String::new(),
        );
        race(
            &format!("{}, 50 live, 10,000 old / cat", arguments.join(" ")),
            100,
            &job,
            &job.instead(&["/bin/cat"]),
            || (),
        );
    }
}
