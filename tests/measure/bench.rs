//! An installation with a history, and the calls that Claude Code would make to it. Input goes through a pipe.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use ctxswitch_mock::{Rig, Session};
use serde_json::{Value, json};

use crate::harness::binary;

pub struct Bench {
    pub rig: Rig,
    pub session: Session,
    transcript: PathBuf,
    _root: tempfile::TempDir,
}

#[derive(Clone)]
pub struct Job {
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

    pub fn time(&self) -> Duration {
        let (mut command, start) = (self.command(&[]), Instant::now());
        let mut child = command.spawn().unwrap();
        let _ = child.stdin.take().unwrap().write_all(self.input.as_bytes());
        assert!(child.wait().unwrap().success());
        start.elapsed()
    }

    /// Runs it under another program, such as a tracer, and returns what went to standard error.
    pub fn under(&self, program: &[&str]) -> std::io::Result<String> {
        let mut child = self.command(program).stderr(Stdio::piped()).spawn()?;
        let _ = child.stdin.take().unwrap().write_all(self.input.as_bytes());
        Ok(String::from_utf8_lossy(&child.wait_with_output()?.stderr).into_owned())
    }

    pub fn instead(&self, words: &[&str]) -> Self {
        Self { words: words.iter().map(|word| word.to_string()).collect(), ..self.clone() }
    }

    /// Needs GNU time.
    pub fn peak_memory(&self) -> String {
        let kib = self.under(&["/usr/bin/time", "-f", "%M"]).unwrap_or_default().trim().parse::<f64>();
        kib.map(|kib| format!("{:.1} MiB", kib / 1024.0)).unwrap_or_default()
    }
}

impl Bench {
    /// `scale` multiplies a 100 MiB transcript, 10,000 earlier events, 50 sessions and 10,000 old requests.
    pub fn new(config: &str, scale: usize) -> Self {
        let root = tempfile::tempdir().unwrap();
        let rig = Rig::new(&binary(), root.path(), "", config).unwrap();
        assert!(rig.command().env("PATH", "/nowhere").arg("install").output().unwrap().status.success());
        let mut session = rig.start().unwrap();
        session.prompt("work").unwrap();
        let this = Self { transcript: root.path().join("transcript.jsonl"), rig, session, _root: root };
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
    pub fn grow(&self) {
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

    pub fn job(&self, words: Vec<String>, input: String) -> Job {
        let mut like = self.rig.command();
        like.env("CLAUDE_PID", self.session.pid().to_string())
            .env("CLAUDE_PROJECT_DIR", self.rig.project())
            .env("LANG", "C.UTF-8");
        Job { words, like: like.into(), input: input.into() }
    }

    /// The hook as installed, with a tool result of this many lines of 64 bytes.
    pub fn hook(&self, event: &str, lines: usize) -> Job {
        let result = "    let value = compute(\"some argument\", index) + offset; //\n".repeat(lines);
        let call = json!({"tool_name": "Read", "tool_use_id": "t1", "tool_input": {"file_path": "/a/b.rs"}, "tool_response": result});
        let mut payload = if event == "PostToolBatch" { json!({"tool_calls": [call]}) } else { call };
        let common = json!({"hook_event_name": event, "session_id": self.session.id().unwrap(), "transcript_path": self.transcript, "cwd": "/", "permission_mode": "default"});
        payload.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
        let hook = self.settings()["hooks"][event][0]["hooks"][0].take();
        let words = [&hook["command"]].into_iter().chain(hook["args"].as_array().unwrap());
        self.job(words.map(|word| word.as_str().unwrap().into()).collect(), payload.to_string())
    }

    /// The status line as installed, round this command of the user's.
    pub fn status_line(&self, own: &str) -> Job {
        let settings = json!({"statusLine": {"type": "command", "command": own}});
        std::fs::write(self.rig.project().join(".claude/settings.json"), settings.to_string()).unwrap();
        let mut input: Value = serde_json::from_str(include_str!("../recordings/statusline.json")).unwrap();
        input["session_id"] = json!(self.session.id().unwrap());
        let words = ["/bin/sh", "-c", self.settings()["statusLine"]["command"].as_str().unwrap()].map(String::from);
        self.job(words.into(), input.to_string())
    }

    /// One whose only handler is a library, built in `dir`, that does nothing.
    pub fn with_library(dir: &Path) -> Self {
        let library = dir.join("handler.so");
        let source = "unsigned ctxswitch_abi_version(void) { return 1; } int ctxswitch_call() { return 0; }";
        let build = r#"echo "$0" | cc -O2 -shared -fPIC -x c - -o "$1" && chmod 755 "$1""#;
        assert!(Command::new("sh").args(["-c", build, source]).arg(&library).status().unwrap().success());
        Self::new(&format!("[[handler]]\nname = 'lib'\nevents = ['PreToolUse']\nlibrary = {library:?}"), 0)
    }
}
