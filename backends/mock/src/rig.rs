//! Playing Claude Code's part from a test.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Output, Stdio};
use std::time::Duration;

use ctxswitch_core::{Pid, SessionId, Time, text};
use ctxswitch_sys::{clock, env};
use serde_json::{Value, json};

use crate::pane::{PaneFiles, PaneState, Screen, Sent};
use crate::react;
use crate::scenario::Scenario;

/// A folder with its own home, project, config and state, in which ctxswitch uses the mock backend.
#[derive(Debug, Clone)]
pub struct Rig {
    binary: PathBuf,
    root: PathBuf,
}

impl Rig {
    /// Sets up `root` for the ctxswitch at `binary`. `scenario` and `config` are TOML, and both can be empty.
    pub fn new(binary: &Path, root: &Path, scenario: &str, config: &str) -> io::Result<Self> {
        let rig = Self { binary: binary.into(), root: fs_err::canonicalize(root)? };
        fs_err::create_dir_all(rig.project())?;
        fs_err::write(rig.script(), scenario)?;
        let config = format!("backend = \"mock\"\n{config}\n[backends.mock]\nscript = \"scenario.toml\"\n");
        fs_err::write(rig.root.join("config.toml"), config)?;
        Ok(rig)
    }

    /// The sessions' project folder.
    pub fn project(&self) -> PathBuf {
        self.root.join("project")
    }

    /// ctxswitch's state folder.
    pub fn state(&self) -> PathBuf {
        self.root.join("state")
    }

    fn script(&self) -> PathBuf {
        self.root.join("scenario.toml")
    }

    fn isolated(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(env::path("PATH").map(|path| ("PATH", path))).current_dir(self.project());
        command.env("HOME", self.root.join("home")).env("CTXSWITCH_STATE_DIR", self.state());
        command.env("CTXSWITCH_CONFIG", self.root.join("config.toml"));
        command
    }

    /// ctxswitch as an operator would run it: in this rig, outside any session.
    pub fn command(&self) -> Command {
        self.isolated(&self.binary)
    }

    /// Waits up to a minute for the latest request to end, and returns it as `status --json` shows it.
    pub fn finished_request(&self) -> io::Result<Value> {
        let ended = || {
            let status: Value =
                serde_json::from_slice(&self.command().args(["status", "--json"]).output().ok()?.stdout).ok()?;
            status["requests"].as_array()?.last().filter(|request| !request["outcome"].is_null()).cloned()
        };
        clock::poll(Duration::from_secs(60), ended).ok_or(io::ErrorKind::TimedOut.into())
    }

    /// Starts a session in a new pane, and fires its SessionStart.
    pub fn start(&self) -> io::Result<Session> {
        let mut process = self.isolated(Path::new("/bin/sh")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (input, output) = process.stdin.take().zip(process.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let files = PaneFiles::new(&self.script(), Pid(process.id()));
        let scenario = Scenario::load(&self.script()).map_err(io::Error::other)?;
        let mut session =
            Session { rig: self.clone(), process, input, output: BufReader::new(output), files, scenario };
        let id = react::new_session()?;
        session.update(|state| (state.session, state.project) = (Some(id), Some(self.project())))?;
        session.fire("SessionStart", json!({"source": "startup"}))?;
        Ok(session)
    }
}

/// A pretend Claude Code. It is a real process, so it has a seat, and what it runs are its children. Dropping it
/// ends that process.
///
/// The methods that fire hooks return the hook's JSON reply, or null if it printed nothing.
pub struct Session {
    rig: Rig,
    process: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    files: PaneFiles,
    scenario: Scenario,
}

impl Session {
    fn update<T>(&self, change: impl FnOnce(&mut PaneState) -> T) -> io::Result<T> {
        self.files.update(&self.scenario, change)
    }

    /// The process that stands for Claude Code.
    pub fn pid(&self) -> Pid {
        self.files.pid
    }

    /// The present session. It changes at a clear.
    pub fn id(&self) -> io::Result<SessionId> {
        self.update(|state| state.session.clone())?.ok_or(io::ErrorKind::NotFound.into())
    }

    /// Everything that has reached the pane, oldest first.
    pub fn sent(&self) -> io::Result<Vec<Sent>> {
        self.update(|state| state.sent.clone())
    }

    /// Changes what the pane shows, and what its input box holds.
    pub fn show(&self, screen: Screen, input: &str) -> io::Result<()> {
        self.update(|state| (state.screen, state.input) = (screen, input.into()))
    }

    /// Runs a shell command as the agent's Bash would. `ctxswitch` in it is the binary under test.
    pub fn shell(&mut self, command: &str, stdin: &str) -> io::Result<Output> {
        let file = |kind: &str| self.files.dir.join(format!("{}.{kind}", self.files.pid));
        let word = |path: &Path| text::shell_word(&path.to_string_lossy());
        let binary = word(&self.rig.binary);
        fs_err::write(file("in"), stdin)?;
        let line = format!(
            "(export CLAUDE_PID=$$ CLAUDE_CODE_SESSION_ID={} CLAUDE_PROJECT_DIR={}; ctxswitch() {{ {binary} \"$@\"; }}; \
             eval {}) <{} >{} 2>{}; echo $?\n",
            self.id()?,
            word(&self.rig.project()),
            text::shell_word(command),
            word(&file("in")),
            word(&file("out")),
            word(&file("err")),
        );
        self.input.write_all(line.as_bytes())?;
        let mut code = String::new();
        self.output.read_line(&mut code)?;
        let status = ExitStatus::from_raw(code.trim().parse::<i32>().map_err(io::Error::other)? << 8);
        Ok(Output { status, stdout: fs_err::read(file("out"))?, stderr: fs_err::read(file("err"))? })
    }

    /// Fires any hook event, once the session has finished with earlier input. `fields` go over the usual ones.
    pub fn fire(&mut self, event: &str, fields: Value) -> io::Result<Value> {
        clock::poll(Duration::from_secs(60), || {
            self.update(|state| self.files.is_reacting(state)).ok().filter(|reacting| !reacting)
        });
        let payload = self.update(|state| {
            if event == "SessionStart" && fields["session_id"].is_string() {
                state.session = serde_json::from_value(fields["session_id"].clone()).ok();
            }
            react::payload(&self.files, state, event, fields)
        })?;
        let output = self.shell("ctxswitch hook", &payload.to_string())?;
        if !output.status.success() {
            return Err(io::Error::other(format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr))));
        }
        Ok(if output.stdout.is_empty() { Value::Null } else { serde_json::from_slice(&output.stdout)? })
    }

    fn transcribe(&self, mut row: Value) -> io::Result<()> {
        row["timestamp"] = Time::now().to_string().into();
        let mut file = fs_err::OpenOptions::new().create(true).append(true).open(self.files.transcript(&self.id()?))?;
        file.write_all(format!("{row}\n").as_bytes())
    }

    /// The user submits a prompt.
    pub fn prompt(&mut self, text: &str) -> io::Result<Value> {
        let reply = self.fire("UserPromptSubmit", json!({"prompt": text}))?;
        self.transcribe(json!({"type": "user", "origin": {"kind": "human"}, "message": {"content": text}}))?;
        Ok(reply)
    }

    /// The model replies with a context of this many tokens, in a window of a million.
    pub fn reply(&mut self, tokens: u64) -> io::Result<()> {
        self.transcribe(json!({"type": "assistant", "message": {"usage": {"input_tokens": tokens}}}))
    }

    /// The agent calls a tool. Returns the reply to the end of its batch.
    pub fn tool(&mut self, name: &str, input: Value, response: Value) -> io::Result<Value> {
        react::tool_events(name, &input, &response)
            .into_iter()
            .try_fold(Value::Null, |_, (event, fields)| self.fire(event, fields))
    }

    /// The agent writes its checkpoint to the inbox.
    pub fn checkpoint(&mut self, json: &str) -> io::Result<Value> {
        let inbox = self.rig.state().join(format!("inbox/{}.json", self.id()?));
        fs_err::create_dir_all(self.rig.state().join("inbox"))?;
        fs_err::write(&inbox, json)?;
        self.tool("Write", json!({"file_path": inbox, "content": json}), Value::Null)
    }

    /// The agent ends its turn, with nothing in the background.
    pub fn stop(&mut self) -> io::Result<Value> {
        self.fire("Stop", react::stop_fields())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
