//! Playing Claude Code's part from a test.

use std::io::{self, BufRead, BufReader, Write};
use std::panic::AssertUnwindSafe;
use std::process::{Child, ChildStdin, ChildStdout, Output, Stdio};
use std::thread::JoinHandle;
use std::time::Duration;

use ctxswitch_core::{Pid, SessionId};
use ctxswitch_rules::text;
use ctxswitch_sys::{clock, os};
use serde_json::{Value, json};

use crate::errand::{Errand, Program, Run};
use crate::host::Host;
use crate::scenario::{Route, Scenario};
use crate::screen::Screen;
use crate::sent::Sent;
use crate::site::Site;
use crate::{background, events, native};

/// A pretend Claude Code. It is a real process, so it has a seat, and what it runs are its children. Dropping it
/// ends that process.
///
/// The methods that fire hooks return the hook's JSON reply, or null if it printed nothing.
pub struct Session {
    host: Host,
    process: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    /// Plays what Claude Code does unasked. It ends with `process`, and is touched only to wait for that.
    background: AssertUnwindSafe<Option<JoinHandle<()>>>,
}

impl Session {
    pub(crate) fn start(site: &Site) -> io::Result<Self> {
        let scenario = Scenario::load(&site.script()).map_err(io::Error::other)?;
        let mut process =
            Errand::Session.give_to(&mut site.command())?.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (input, output) = process.stdin.take().zip(process.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let host = Host::new(site.clone(), scenario, Pid(process.id()))?;
        let background = AssertUnwindSafe(background::start(&host)?);
        let mut session = Self { host, process, input, output: BufReader::new(output), background };
        session.fire("SessionStart", json!({"source": "startup"}))?;
        if session.host.scenario.route == Route::Native {
            native::await_bridge(&session.host)?;
        }
        Ok(session)
    }

    /// The process that stands for Claude Code.
    pub fn pid(&self) -> Pid {
        self.host.files.pid
    }

    /// The present session. It changes at a clear.
    pub fn id(&self) -> io::Result<SessionId> {
        self.host.session()
    }

    /// Everything that has reached the session, oldest first.
    pub fn sent(&self) -> io::Result<Vec<Sent>> {
        self.host.update(|state| state.sent.clone())
    }

    /// Changes what the pane shows, and what its input box holds.
    pub fn show(&self, screen: Screen, input: &str) -> io::Result<()> {
        self.host.update(|state| (state.screen, state.input) = (screen, input.into()))
    }

    /// Runs a shell command as the agent's Bash would. `ctxswitch` in it is the binary under test.
    ///
    /// A line that only calls `ctxswitch` needs no shell. Any other needs a POSIX one, which on Windows is Git Bash.
    pub fn shell(&mut self, command: &str, stdin: &str) -> io::Result<Output> {
        let binary = self.host.site.binary.to_string_lossy();
        let mut unquoted = command.split('\'').step_by(2);
        let is_plain = command.starts_with("ctxswitch ")
            && !(command.contains('\'') && command.contains('"'))
            && !unquoted.any(|part| part.contains(|c| ";&|<>$`(){}*?[~#\n".contains(c)));
        let program = match shlex::split(command).filter(|_| is_plain) {
            Some(words) => Program::Words([binary.into_owned()].into_iter().chain(words.into_iter().skip(1)).collect()),
            None => Program::ShellLine(format!("ctxswitch() {{ {} \"$@\"; }}\n{command}", text::shell_word(&binary))),
        };
        let variables = [
            ("CLAUDE_PID".into(), self.pid().to_string().into()),
            ("CLAUDE_CODE_SESSION_ID".into(), self.id()?.as_str().into()),
            ("CLAUDE_PROJECT_DIR".into(), self.host.site.project()),
        ];
        let streams = ["in", "out", "err"].map(|kind| self.host.files.dir.join(format!("{}.{kind}", self.pid())));
        fs_err::write(&streams[0], stdin)?;
        let run = Run { program, variables: variables.into(), streams };
        self.input.write_all((serde_json::to_string(&run)? + "\n").as_bytes())?;
        let mut code = String::new();
        self.output.read_line(&mut code)?;
        let code = code.trim().parse().map_err(|_| io::Error::other(format!("{command} could not run: {code}")))?;
        Ok(Output {
            status: os::exit_status(code),
            stdout: fs_err::read(&run.streams[1])?,
            stderr: fs_err::read(&run.streams[2])?,
        })
    }

    /// Fires any hook event, once the session has finished with earlier input. `fields` go over the usual ones.
    ///
    /// The session takes the event as its own: `Interrupt` is the user's Esc, and `SubagentStart` starts an agent.
    pub fn fire(&mut self, event: &str, fields: Value) -> io::Result<Value> {
        let host = self.host.clone();
        clock::poll(Duration::from_secs(60), || {
            host.update(|state| host.files.is_reacting(state)).ok().filter(|reacting| !reacting)
        });
        host.fire(event, fields, |payload| self.shell("ctxswitch hook", payload))?.into_json()
    }

    /// The user submits a prompt.
    pub fn prompt(&mut self, text: &str) -> io::Result<Value> {
        let reply = self.fire("UserPromptSubmit", json!({"prompt": text}))?;
        self.host.transcribe(json!({"type": "user", "origin": {"kind": "human"}, "message": {"content": text}}))?;
        Ok(reply)
    }

    /// The model replies with a context of this many tokens, in a window of a million.
    pub fn reply(&mut self, tokens: u64) -> io::Result<()> {
        self.host.transcribe(json!({"type": "assistant", "message": {"usage": {"input_tokens": tokens}}}))
    }

    /// The agent calls a tool. Returns the reply to the end of its batch.
    pub fn tool(&mut self, name: &str, input: Value, response: Value) -> io::Result<Value> {
        events::tool_call(name, &input, &response)
            .into_iter()
            .try_fold(Value::Null, |_, (event, fields)| self.fire(event, fields))
    }

    /// The agent writes its checkpoint to the inbox.
    pub fn checkpoint(&mut self, json: &str) -> io::Result<Value> {
        let inbox = self.host.site.state().join(format!("inbox/{}.json", self.id()?));
        let [before, after, batch] =
            events::tool_call("Write", &json!({"file_path": inbox, "content": json}), &Value::Null);
        self.fire(before.0, before.1)?;
        fs_err::create_dir_all(self.host.site.state().join("inbox"))?;
        fs_err::write(&inbox, json)?;
        self.fire(after.0, after.1).and_then(|_| self.fire(batch.0, batch.1))
    }

    /// The agent ends its turn, with nothing in the background.
    pub fn stop(&mut self) -> io::Result<Value> {
        self.fire("Stop", events::stop_fields(&[]))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        let _ = self.background.take().map(JoinHandle::join);
    }
}
