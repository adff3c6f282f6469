use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use ctxswitch_mock::{Rig, Sent, Session};
use serde_json::{Value, json};

pub const BINARY: &str = env!("CARGO_BIN_EXE_ctxswitch");
/// The binary, as settings and rules name it.
pub fn program() -> String {
    let path = ctxswitch_sys::file::canonicalize(BINARY).unwrap();
    ctxswitch_sys::spelling::forward_slashes(&path).display().to_string()
}

pub const PROMPT: &str = "Port the parser; keep `ticks`, $HOME and naïve 日本語";

pub const CARRY_ON: &str = "Carry on with the task in this session";
pub const ASK: &str = "save a checkpoint";

pub fn recording(name: &str) -> String {
    read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings").join(name))
}

/// `name` is its path under `docs`, without the ending.
pub fn page(name: &str) -> String {
    read(format!("{}/docs/{name}.md", env!("CARGO_MANIFEST_DIR")))
}

/// One fenced example from a page of the manual.
pub fn example(name: &str, language: &str, index: usize) -> String {
    page(name).split(&format!("```{language}\n")).nth(index + 1).unwrap().split("```").next().unwrap().into()
}

pub fn read(path: impl AsRef<Path>) -> String {
    fs_err::read_to_string(path).unwrap()
}

pub fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
    fs_err::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs_err::write(path, contents).unwrap();
}

/// One whose path leaves room for a socket's name.
pub fn short_folder() -> tempfile::TempDir {
    if cfg!(unix) { tempfile::tempdir_in("/tmp") } else { tempfile::tempdir() }.unwrap()
}

pub fn files_under(dir: &Path) -> Vec<PathBuf> {
    let paths = ctxswitch_sys::file::names_in(dir).unwrap().into_iter().map(|name| dir.join(name));
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

pub fn files_holding(dir: &Path, text: &str) -> Vec<PathBuf> {
    let holds = |file: &PathBuf| String::from_utf8_lossy(&fs_err::read(file).unwrap_or_default()).contains(text);
    files_under(dir).into_iter().filter(holds).collect()
}

pub fn script(path: impl AsRef<Path>, body: &str) {
    // Written by another process: a file that this one has open for writing cannot be run, and threads fork.
    fs_err::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"cat > "$0" && chmod 755 "$0""#]).arg(path.as_ref());
    assert_eq!(run(&mut shell, &format!("#!/bin/sh\n{body}\n")).code, 0);
}

#[track_caller]
pub fn wait_for<T>(what: &str, ask: impl FnMut() -> Option<T>) -> T {
    ctxswitch_sys::clock::poll(Duration::from_secs(60), ask).unwrap_or_else(|| panic!("gave up waiting for {what}"))
}

/// Puts a folder where a file is. The file's writer may make it again between the two steps.
pub fn replace_with_folder(path: &Path) {
    wait_for("a folder in its place", || {
        let _ = fs_err::remove_file(path);
        fs_err::create_dir(path).ok()
    });
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    // A path is written with either slash on Windows, and JSON doubles one of them.
    let slashed = || text.replace(r"\\", "/").replace('\\', "/").contains(&part.replace('\\', "/"));
    assert!(text.contains(part) || (cfg!(windows) && slashed()), "{part:?} is not in:\n{text}");
}

pub fn checkpoint(fields: Value) -> String {
    let preparation = json!({"quiescent": true, "active_tools": [], "workers": [], "waits": []});
    let mut checkpoint = json!({"task": "Port the parser", "next_action": "Port lexer.c", "preparation": preparation});
    checkpoint.as_object_mut().unwrap().extend(fields.as_object().cloned().unwrap_or_default());
    checkpoint.to_string()
}

/// What a hook's reply tells the model.
pub fn context(reply: &Value) -> &str {
    reply["hookSpecificOutput"]["additionalContext"].as_str().unwrap_or_default()
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code().unwrap_or(-1), out: text(output.stdout), err: text(output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{self:#?}"))
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, 0, "{self:#?}");
        self
    }

    #[track_caller]
    pub fn refused(self, why: &str) {
        assert_eq!(self.code, 3, "{self:#?}");
        assert_has(&self.err, why);
    }
}

pub fn run(command: &mut Command, input: &str) -> Ran {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    child.wait_with_output().unwrap().into()
}

/// A rig in a temporary folder.
pub struct World {
    pub rig: Rig,
    pub root: PathBuf,
    _folder: tempfile::TempDir,
}

impl World {
    pub fn new(scenario: &str, config: &str) -> Self {
        // Output names the folder, so its letters must spell nothing that a test looks for, such as `T1`.
        let name = || String::from_iter((0..6).filter_map(|_| fastrand::choice(*b"bfjkqvwxz").map(char::from)));
        let make = |_| tempfile::Builder::new().prefix(&format!("it's a é{}", name())).rand_bytes(0).tempdir().ok();
        let folder = (0..10).find_map(make).expect("a temporary folder");
        let rig = Rig::new(Path::new(BINARY), folder.path(), scenario, config).unwrap();
        let world = Self { rig, root: ctxswitch_sys::file::canonicalize(folder.path()).unwrap(), _folder: folder };
        world.claude_version("2.1.358");
        world
    }

    /// Puts a `claude` first on the PATH that only knows its version, so that no real one is ever run.
    pub fn claude_version(&self, version: &str) {
        match cfg!(windows) {
            true => write(self.root.join("bin/claude.cmd"), format!("@echo {version}\r\n")),
            false => script(self.root.join("bin/claude"), &format!("echo '{version} (Claude Code)'")),
        }
    }

    pub fn command(&self) -> Command {
        let mut command = self.rig.command();
        let system = if cfg!(windows) { r";C:\Windows\System32" } else { ":/usr/bin:/bin" };
        command.env("PATH", format!("{}{system}", self.root.join("bin").display()));
        command
    }

    pub fn cli(&self, arguments: &[&str]) -> Ran {
        run(self.command().args(arguments), "")
    }

    /// Runs `gc` as if years had passed.
    pub fn gc_years_later(&self) -> Ran {
        let long_ago = filetime::FileTime::from_unix_time(946_684_800, 0);
        for file in files_under(&self.rig.state()) {
            let own = file.ancestors().take_while(|path| path.starts_with(self.rig.state()));
            own.for_each(|path| drop(filetime::set_file_times(path, long_ago, long_ago)));
        }
        self.cli(&["gc"])
    }

    pub fn status(&self) -> Value {
        self.cli(&["status", "--json"]).json()
    }

    /// The only live session, as `status` shows it.
    pub fn session(&self) -> Value {
        self.status()["sessions"][0].take()
    }

    #[track_caller]
    pub fn await_session(&self, ready: impl Fn(&Value) -> bool) -> Value {
        wait_for("the session's state", || Some(self.session()).filter(&ready))
    }

    pub fn transcript_of(&self, session: &Session) -> PathBuf {
        self.root.join(format!("scenario.panes/{}.jsonl", session.id().unwrap()))
    }

    /// Adds rows to the session's transcript.
    pub fn transcribe(&self, session: &Session, rows: impl IntoIterator<Item = Value>) {
        let lines = String::from_iter(rows.into_iter().map(|row| format!("{row}\n")));
        ctxswitch_sys::file::append(&self.transcript_of(session), &lines).unwrap();
    }

    pub fn seat_file(&self) -> PathBuf {
        fs_err::read_dir(self.rig.state().join("seats")).unwrap().next().unwrap().unwrap().path()
    }

    /// Plays Claude Code's process registry.
    pub fn register(&self, session: &Session, status: &str) {
        let entry = json!({"sessionId": session.id().unwrap(), "status": status});
        write(self.root.join(format!("home/.claude/sessions/{}.json", session.pid())), entry.to_string());
    }

    /// The log of the chain that began with this session.
    pub fn log_file(&self, chain: &Value) -> PathBuf {
        self.rig.state().join(format!("chains/{}/log.jsonl", chain.as_str().unwrap()))
    }

    /// The logs of all chains.
    pub fn logs(&self) -> String {
        files_under(&self.rig.state().join("chains")).iter().map(read).collect()
    }

    pub fn is_acknowledged(&self, request: &Value) -> bool {
        self.logs().contains(&format!(r#"[{},{{"acknowledged":"#, request["request_id"]))
    }

    pub fn audit_log(&self) -> String {
        files_under(&self.rig.state().join("audit")).iter().map(read).collect()
    }

    pub fn requests(&self) -> Vec<Value> {
        self.status()["requests"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn await_request(&self, index: usize, ready: impl Fn(&Value) -> bool) -> Value {
        wait_for("the request", || self.requests().get(index).filter(|request| ready(request)).cloned())
    }

    #[track_caller]
    pub fn expect(&self, index: usize, outcome: &str, reason: &str) -> Value {
        let request = self.await_request(index, |request| !request["outcome"].is_null());
        assert_eq!((str_of(&request, "outcome"), str_of(&request, "reason_code")), (outcome, reason), "{request:#}");
        request
    }

    #[track_caller]
    pub fn resumed(&self, index: usize) -> Value {
        self.expect(index, "resumed", "acknowledged")
    }

    /// A session that has had its prompt and one reply.
    pub fn working(&self) -> Session {
        let mut session = self.rig.start().unwrap();
        session.prompt(PROMPT).unwrap();
        session.reply(20_000).unwrap();
        session
    }

    /// One that `keep_going` applies to.
    pub fn on_the_list(&self) -> Session {
        let mut session = self.rig.start().unwrap();
        session.prompt(&format!("{PROMPT} Then go through TODO.md.")).unwrap();
        session.reply(20_000).unwrap();
        session
    }

    /// One that has been asked for a checkpoint.
    pub fn asked(&self) -> Session {
        let mut session = self.working();
        assert_has(context(&session.work_at(300_000)), "save a checkpoint");
        session
    }

    /// One whose request has been made.
    pub fn scheduled(&self) -> Session {
        let mut session = self.asked();
        session.finish(json!({}));
        session
    }
}

pub fn fault(on: &str, nth: u32, effect: &str) -> String {
    format!("[[fault]]\non = \"{on}\"\nnth = {nth}\ndo = \"{effect}\"\nms = 5000\n")
}

/// A scenario in which one send loses every Enter that it presses.
pub fn dropped_enters(from: u32) -> String {
    (from..from + 3).map(|nth| fault("enter", nth, "drop")).collect()
}

pub fn str_of<'a>(value: &'a Value, key: &str) -> &'a str {
    value[key].as_str().unwrap_or_default()
}

pub fn file_of(request: &Value, name: &str) -> PathBuf {
    Path::new(str_of(request, "folder")).join(name)
}

pub fn bootstrap_of(request: &Value) -> String {
    let (id, handoff) = (str_of(request, "request_id"), file_of(request, "handoff.md"));
    format!("[ctxswitch {id}] Read all of {} and continue the task.", handoff.display())
}

pub trait Play {
    /// One tool call with a context of this size.
    fn work_at(&mut self, tokens: u64) -> Value;
    /// Writes a checkpoint and stops, which must schedule a reset.
    fn finish(&mut self, fields: Value);
    /// Ends the turn with these words.
    fn say(&mut self, words: &str);
    /// Takes a session that has just been resumed through to its next request.
    fn again(&mut self);
    fn sh(&mut self, command: &str) -> Ran;
    /// What Enter has submitted. No Enter may have gone anywhere else.
    fn submitted(&self) -> Vec<String>;
    /// Waits until a line with this in it has been submitted.
    fn await_line(&self, part: &str);
    /// Waits until the user has been shown a notice with this in it.
    fn await_notice(&self, part: &str);
}

impl Play for Session {
    fn work_at(&mut self, tokens: u64) -> Value {
        self.reply(tokens).unwrap();
        self.tool("Bash", json!({"command": "make SECRET_ARGUMENT"}), json!({})).unwrap()
    }

    fn finish(&mut self, fields: Value) {
        self.checkpoint(&checkpoint(fields)).unwrap();
        let reply = self.stop().unwrap();
        assert_eq!(reply["continue"], false, "{reply}");
    }

    fn say(&mut self, words: &str) {
        self.fire("Stop", json!({"last_assistant_message": words, "background_tasks": []})).unwrap();
    }

    fn again(&mut self) {
        self.work_at(20_000);
        self.work_at(300_000);
        self.finish(json!({}));
    }

    fn sh(&mut self, command: &str) -> Ran {
        self.shell(command, "").unwrap().into()
    }

    #[track_caller]
    fn await_line(&self, part: &str) {
        wait_for(part, || self.submitted().iter().any(|line| line.contains(part)).then_some(()));
    }

    #[track_caller]
    fn await_notice(&self, part: &str) {
        let is_it = |sent: &Sent| matches!(sent, Sent::Notice(text) if text.contains(part));
        wait_for(part, || self.sent().unwrap().iter().any(is_it).then_some(()));
    }

    fn submitted(&self) -> Vec<String> {
        let sent = self.sent().unwrap();
        assert!(!sent.contains(&Sent::StrayEnter), "{sent:?}");
        sent.into_iter().filter_map(|sent| if let Sent::Enter(text) = sent { Some(text) } else { None }).collect()
    }
}
