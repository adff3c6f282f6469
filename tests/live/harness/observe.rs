//! What ctxswitch and Claude Code say of a live session.

use std::path::PathBuf;
use std::process::Command;

use ctxswitch_rules::Pid;
use serde_json::Value;

use super::{Live, wait_for};

impl Live {
    pub fn bridge(&self) -> Option<Pid> {
        let parent = self.registry().first()?["pid"].to_string();
        let found = Command::new("pgrep").args(["-P", &parent, "-f", "mod-bridge"]).output().unwrap();
        String::from_utf8_lossy(&found.stdout).trim().parse().ok().map(Pid)
    }

    pub fn requests(&self) -> Vec<Value> {
        self.sandbox.ctxswitch(&["status"])["requests"].as_array().unwrap().clone()
    }

    /// Waits for the request at `index` to end, and checks how.
    #[track_caller]
    pub fn expect(&self, index: usize, outcome: &str, reason: &str) -> Value {
        let request = wait_for(&format!("request {index} to end"), || {
            self.requests().get(index).filter(|r| !r["outcome"].is_null()).cloned()
        });
        assert_eq!(
            (request["outcome"].as_str(), request["reason_code"].as_str()),
            (Some(outcome), Some(reason)),
            "{request:#}"
        );
        request
    }

    #[track_caller]
    pub fn resumed(&self, index: usize) -> Value {
        self.expect(index, "resumed", "acknowledged")
    }

    pub fn handoff(&self, request: &Value) -> String {
        std::fs::read_to_string(format!("{}/handoff.md", request["folder"].as_str().unwrap())).unwrap()
    }

    /// Waits for a reset to succeed, however many were cancelled before it.
    #[track_caller]
    pub fn first_resumed(&self) -> Value {
        wait_for("a resumed request", || self.requests().into_iter().find(|request| request["outcome"] == "resumed"))
    }

    /// Waits until the request at `index` is held back, or has ended, for this reason.
    #[track_caller]
    pub fn await_reason(&self, index: usize, reason: &str) -> Value {
        wait_for(&format!("request {index} to give the reason {reason}"), || {
            self.requests().get(index).filter(|request| request["reason_code"] == reason).cloned()
        })
    }

    /// The first session in `ctxswitch status`.
    pub fn session(&self) -> Value {
        self.sandbox.ctxswitch(&["status"])["sessions"][0].clone()
    }

    /// Waits until this holds for some session in `ctxswitch status`.
    #[track_caller]
    pub fn await_session(&self, what: &str, holds: impl Fn(&Value) -> bool) {
        wait_for(what, || self.sandbox.ctxswitch(&["status"])["sessions"].as_array()?.iter().any(&holds).then_some(()));
    }

    /// Waits until the turn is over, and ctxswitch has neither a reset nor a restart under way.
    #[track_caller]
    pub fn await_rest(&self) {
        self.await_session("the session to come to rest", |session| {
            matches!(session["run_state"].as_str(), Some("idle" | "needs_user"))
                && session["reset_state"] != "resetting"
                && self.registry().iter().all(|entry| entry["status"] != "busy")
        });
    }

    /// Waits for a file of this name in the project.
    #[track_caller]
    pub fn await_file(&self, name: &str) {
        wait_for(&format!("the file {name}"), || self.sandbox.project().join(name).exists().then_some(()));
    }

    /// Waits until the audit log, and so every sink, has had a notice with this in it.
    #[track_caller]
    pub fn await_notice(&self, part: &str) {
        wait_for(&format!("a notice of {part:?}"), || self.notices().contains(part).then_some(()));
    }

    /// The log of the only chain.
    pub fn log_file(&self) -> PathBuf {
        std::fs::read_dir(self.sandbox.state().join("chains"))
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
            .path()
            .join("log.jsonl")
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log_file()).unwrap()
    }

    pub fn notices(&self) -> String {
        let days = std::fs::read_dir(self.sandbox.state().join("audit")).into_iter().flatten().flatten();
        days.map(|day| std::fs::read_to_string(day.path()).unwrap()).collect()
    }

    pub fn supervisor(&self) -> Pid {
        wait_for("the supervisor", || self.session()["supervisor_pid"].as_u64().map(|pid| Pid(pid as u32)))
    }

    pub fn transcript(&self) -> Option<PathBuf> {
        let session = serde_json::from_value(self.registry().first()?["sessionId"].clone()).ok()?;
        ctxswitch_claude::transcript::find(&self.sandbox.root.join("home/.claude"), &session)
    }
}
