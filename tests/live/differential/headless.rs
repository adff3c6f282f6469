//! A session of `claude -p`, which is quick and says when a turn is over.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};

use super::play::Session;
use crate::harness::agent::{Conversation, Move};
use crate::harness::{Api, Cleanup, PATIENCE, Sandbox, Setup, wait_for};

const FLAGS: &str = "-p --verbose --input-format stream-json --output-format stream-json --permission-mode manual";
/// Claude Code then asks us where it would open a dialog. Without them it refuses the call.
const WITH_DIALOGS: &[&str] = &["--permission-prompt-tool", "stdio"];

pub struct Headless {
    process: Option<Process>,
    shown: String,
    sandbox: Sandbox,
    _api: Api,
    _folder: Cleanup,
}

struct Process {
    child: Child,
    messages: Receiver<Value>,
}

impl Process {
    fn start(sandbox: &Sandbox, flags: &[&str]) -> Self {
        let mut command = sandbox.command("claude");
        command.args(FLAGS.split(' ')).args(flags).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        // A subagent then runs inside its caller's turn, and the task tools are there.
        command.envs([("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"), ("CLAUDE_CODE_ENABLE_TASKS", "1")]);
        command.env("CLAUDE_CODE_ENABLE_TODO_TOOLS", "1");
        let mut child = command.spawn().unwrap();
        let (sender, messages) = channel();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
        std::thread::spawn(move || lines.filter_map(|line| line.parse().ok()).try_for_each(|one| sender.send(one)));
        Self { child, messages }
    }

    fn send(&mut self, message: Value) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn end(&mut self) {
        self.child.stdin.take();
        wait_for("Claude Code to exit", || self.child.try_wait().unwrap());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Whether a program in front of `claude -p` would show it. A hook's raw output and a tool's result are not for that.
fn is_for_the_user(message: &Value) -> bool {
    match message["type"].as_str() {
        Some("system") => matches!(message["subtype"].as_str(), Some("informational" | "notification")),
        Some("assistant") => message["message"]["content"][0]["type"] == "text",
        Some("user") => message["message"]["content"].as_str().is_some_and(|text| text.starts_with("<local-command")),
        _ => false,
    }
}

impl Headless {
    fn process(&mut self) -> &mut Process {
        self.process.get_or_insert_with(|| Process::start(&self.sandbox, WITH_DIALOGS))
    }

    fn answer_dialog(&mut self, question: &Value) {
        let answer = match question["request"]["subtype"].as_str() {
            Some("can_use_tool") => json!({"behavior": "deny", "message": "The user has refused."}),
            Some("elicitation") => json!({"action": "accept", "content": {"name": "typed"}}),
            _ => panic!("an unknown question: {question}"),
        };
        self.shown += &format!("{}\n", question["request"]["decision_reason"]);
        let response = json!({"subtype": "success", "request_id": question["request_id"], "response": answer});
        self.process().send(json!({"type": "control_response", "response": response}));
    }
}

impl Session for Headless {
    fn start(setup: Setup, model: impl Fn(&Conversation) -> Move + Send + Sync + 'static) -> Self {
        let (api, sandbox, folder) = setup.prepare(model);
        Self { process: None, shown: String::new(), sandbox, _api: api, _folder: folder }
    }

    fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    fn submit(&mut self, prompt: &str) {
        self.process().send(json!({"type": "user", "message": {"role": "user", "content": prompt}}));
    }

    fn finish(&mut self, _: &dyn Fn() -> bool, _: &dyn Fn() -> bool) -> bool {
        let mut had_dialog = false;
        loop {
            let message = self.process().messages.recv_timeout(PATIENCE).expect("the turn must end with a result");
            match message["type"].as_str() {
                Some("result") => {
                    self.shown += &format!("{} {}\n", message["result"], message["errors"]);
                    return had_dialog;
                }
                Some("control_request") => {
                    had_dialog = true;
                    self.answer_dialog(&message);
                }
                _ if is_for_the_user(&message) => self.shown += &format!("{message}\n"),
                _ => {}
            }
        }
    }

    fn escape(&mut self) {
        panic!("`claude -p` has no Esc key");
    }

    fn restart(&mut self, flags: &[&str]) {
        self.process.take().iter_mut().for_each(Process::end);
        self.process = Some(Process::start(&self.sandbox, flags));
    }

    fn shown(&mut self) -> String {
        self.shown.clone()
    }
}
