//! The real Claude Code, with an empty environment, a fresh home, a made-up key and a stand-in API.

pub mod agent;
mod api;
pub mod crew;
mod habits;
mod observe;
mod terminal;

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use agent::{Conversation, Move};
use ctxswitch_rules::Pid;
use ctxswitch_rules::place::SeatId;
use ctxswitch_sys::{clock, env, os};
use serde_json::{Value, json};

pub use api::{Api, Reporting};
pub use terminal::{Kind, Terminal};

pub const KEY: &str = "sk-ant-made-up-00000000000000000000";
pub const PATIENCE: Duration = Duration::from_secs(60);
pub const TASK: &str = "Count on; keep \"quotes\", $HOME, `ticks` and naïve 日本語 as they are";
/// A shell command that lasts until the project has a file named `go`. It also ends if a failed test leaves it behind.
pub const UNTIL_GO: &str = "for i in $(seq 2400); do [ -e go ] && break; sleep 0.05; done";
/// For `Setup::before`: makes the project a git repository with one commit.
pub const GIT_PROJECT: &str = "git init -q -b counting-branch && git add CLAUDE.md && \
    git -c user.name=Test -c user.email=test@example.invalid commit -qm 'Start counting'";
/// For `Setup::before`: a made-up subscription.
pub const LOGIN: &str = r#"unset ANTHROPIC_API_KEY; echo '{"claudeAiOauth": {"accessToken": "sk-ant-oat01-made-up",
    "refreshToken": "made-up", "expiresAt": 4000000000000, "scopes": ["user:inference", "user:profile"],
    "subscriptionType": "max"}}' > ~/.claude/.credentials.json"#;

/// A PNG of one pixel.
pub const PICTURE: &[u8] = b"\
    \x89\x50\x4e\x47\x0d\x0a\x1a\x0a\x00\x00\x00\x0d\x49\x48\x44\x52\x00\x00\x00\x01\x00\x00\x00\x01\x08\x06\x00\x00\
    \x00\x1f\x15\xc4\x89\x00\x00\x00\x0d\x49\x44\x41\x54\x78\xda\x63\xfc\xcf\xc0\x50\x0f\x00\x04\x85\x01\x80\x84\xa9\
    \x8c\x21\x00\x00\x00\x00\x49\x45\x4e\x44\xae\x42\x60\x82";

pub fn binary() -> PathBuf {
    env::path("CTXSWITCH_LIVE_BINARY").unwrap_or_else(|| env!("CARGO_BIN_EXE_ctxswitch").into())
}

pub fn pid_of(entry: &Value) -> Pid {
    Pid(entry["pid"].as_u64().unwrap() as u32)
}

pub fn signal(name: &str, pid: Pid) {
    assert!(Command::new("kill").args([name, &pid.to_string()]).status().unwrap().success());
}

#[track_caller]
pub fn wait_for<T>(what: &str, mut ask: impl FnMut() -> Option<T>) -> T {
    let answer = clock::poll(PATIENCE, || {
        ask().or_else(|| {
            // Asking can start a process, and Claude Code needs the processor more.
            std::thread::sleep(Duration::from_millis(20));
            None
        })
    });
    answer.unwrap_or_else(|| panic!("gave up waiting for {what}"))
}

/// The processes that were started with this test's own home.
pub fn processes_in(home: &Path) -> Vec<Pid> {
    let listed = Command::new("ps").args(["-A", "-o", "pid="]).output().unwrap().stdout;
    let has_home = |pid: &Pid| {
        os::started_with(*pid).is_some_and(|it| it.environment.get(OsStr::new("HOME")).is_some_and(|its| its == home))
    };
    String::from_utf8_lossy(&listed).split_whitespace().map(|pid| Pid(pid.parse().unwrap())).filter(has_home).collect()
}

/// They are stopped first, so that none sees another die, as in a power cut.
pub fn kill_all(home: &Path) {
    // A dying process loses its environment some time before it ends.
    let mut killed = Vec::new();
    clock::poll(PATIENCE, || {
        let left = processes_in(home);
        killed.extend(left.iter().copied().filter_map(os::seat_of));
        let left = Vec::from_iter(left.iter().map(Pid::to_string));
        ["-STOP", "-KILL"].into_iter().for_each(|name| drop(Command::new("kill").arg(name).args(&left).output()));
        (left.is_empty() && !killed.iter().copied().any(os::is_alive)).then_some(())
    });
}

/// Holds the model's reply at one point, until the test has done something.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<(bool, bool)>, Condvar)>);

impl Gate {
    /// Called by the model. Only the first call waits.
    pub fn pass(&self) {
        let mut state = self.0.0.lock().unwrap();
        state.0 = true;
        drop(self.0.1.wait_timeout_while(state, PATIENCE, |(_, open)| !*open).unwrap());
    }

    /// Waits for the model to arrive, does `meanwhile`, and lets it go on.
    pub fn hold(&self, meanwhile: impl FnOnce()) {
        wait_for("the model to reach the gate", || self.0.0.lock().unwrap().0.then_some(()));
        meanwhile();
        self.open();
    }

    pub fn open(&self) {
        self.0.0.lock().unwrap().1 = true;
        self.0.1.notify_all();
    }
}

#[derive(Clone)]
pub struct Sandbox {
    pub root: PathBuf,
    port: u16,
    claude_bin: PathBuf,
}

impl Sandbox {
    pub fn project(&self) -> PathBuf {
        self.root.join("project")
    }

    pub fn state(&self) -> PathBuf {
        self.root.join("home/.local/state/ctxswitch")
    }

    pub fn write(&self, path: &str, contents: &str) {
        let path = self.root.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }

    pub fn write_program(&self, path: &str, script: &str) -> PathBuf {
        self.write(path, script);
        std::fs::set_permissions(self.root.join(path), std::fs::Permissions::from_mode(0o755)).unwrap();
        self.root.join(path)
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let path = format!("{}:{}", self.claude_bin.display(), env::text("PATH").unwrap());
        let mut command = Command::new(program);
        command.env_clear().current_dir(self.project()).env("PATH", path);
        command.envs(
            [("HOME", "home"), ("CLAUDE_CONFIG_DIR", "home/.claude"), ("TMPDIR", "tmp"), ("TMUX_TMPDIR", "tmp")]
                .map(|(k, v)| (k, self.root.join(v))),
        );
        command.envs([
            ("TERM", "xterm-256color"),
            ("LANG", "C.UTF-8"),
            ("SHELL", "/bin/bash"),
            ("ANTHROPIC_API_KEY", KEY),
        ]);
        command.envs([("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"), ("DISABLE_AUTOUPDATER", "1")]);
        command.env("ANTHROPIC_BASE_URL", format!("http://127.0.0.1:{}", self.port));
        command
    }

    /// Claude Code's own entries for its live processes.
    pub fn registry(&self) -> Vec<Value> {
        let entries = std::fs::read_dir(self.root.join("home/.claude/sessions")).into_iter().flatten().flatten();
        let entries =
            entries.filter_map(|entry| serde_json::from_slice::<Value>(&std::fs::read(entry.path()).ok()?).ok());
        entries.filter(|entry| entry["pid"].is_u64() && os::seat_of(pid_of(entry)).is_some()).collect()
    }

    /// Runs ctxswitch as the operator, and returns its JSON.
    pub fn ctxswitch(&self, arguments: &[&str]) -> Value {
        let output = self.command(binary()).args(arguments).arg("--json").output().unwrap();
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{arguments:?}: {output:?}"))
    }
}

pub struct Setup {
    pub terminal: Kind,
    pub version: &'static str,
    pub size: (u16, u16),
    pub config: String,
    /// Laid over the user's settings.
    pub settings: Value,
    /// Laid over `.claude.json`.
    pub preferences: Value,
    /// Shell commands that run in the pane before Claude Code.
    pub before: &'static str,
    /// More flags for Claude Code.
    pub flags: &'static str,
    /// The start of its command line.
    pub program: &'static str,
    /// Runs once the files are there, in place of `install`.
    pub install: fn(&Sandbox),
    /// The size of the context that the API reports.
    pub tokens: api::Meter,
    pub reporting: Reporting,
    /// The seed of the habits that the model has, if it has any.
    pub habits: Option<u64>,
}

impl Setup {
    /// `config` is TOML for the user's file.
    pub fn new(backend: &str, config: &str) -> Self {
        Self {
            terminal: Kind::Tmux,
            version: "2.1.358",
            size: (120, 40),
            config: format!("backend = \"{backend}\"\n{config}"),
            settings: json!({}),
            preferences: json!({}),
            before: "",
            flags: "",
            program: "claude --permission-mode manual",
            install: |sandbox| assert_eq!(sandbox.ctxswitch(&["install", "60k"])["changed"], true),
            tokens: Conversation::tokens,
            reporting: Reporting::AtOnce,
            habits: None,
        }
    }

    /// In Claude Code's default mode, with a model that is slow and not always obedient.
    pub fn lifelike(mut self, seed: u64) -> Self {
        // That mode has a real server judge the start of a subagent, and opens a dialog if there is none.
        let allow = json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}});
        let hook = json!({"type": "command", "command": format!("echo '{allow}'")});
        self.settings["hooks"] = json!({"PreToolUse": [{"matcher": "Agent", "hooks": [hook]}]});
        Self { program: "claude", habits: Some(seed), ..self }
    }

    /// With a setting under which the turn goes on after the checkpoint, until its Stop.
    pub fn ending_with_stop(mut self) -> Self {
        if !self.config.contains("[reset]\n") {
            self.config += "\n[reset]\n";
        }
        self.config = self.config.replace("[reset]\n", "[reset]\nbackground_shells = \"wait\"\n");
        self
    }

    /// Makes the files and starts the API, for a test that runs `claude -p` itself.
    pub fn prepare(&self, model: impl Fn(&Conversation) -> Move + Send + Sync + 'static) -> (Api, Sandbox, Cleanup) {
        let versions = env::path("CTXSWITCH_LIVE_CLAUDE").expect("start the live tests with tests/live/run");
        let claude_bin = versions.join(self.version).join("bin");
        assert!(claude_bin.join("claude").exists(), "Claude Code {} is not installed", self.version);
        // A socket's path must be short.
        let folder = tempfile::Builder::new().prefix("live").tempdir_in("/tmp").unwrap();
        let habits = self.habits.map(habits::Habits::new);
        let model = move |heard: &Conversation| match &habits {
            Some(habits) => habits.reply(heard, || model(heard)),
            None => model(heard),
        };
        let api = Api::start(Arc::new(model), (self.tokens, self.reporting));
        let sandbox =
            Sandbox { root: ctxswitch_sys::file::canonicalize(folder.path()).unwrap(), port: api.port, claude_bin };
        let over = |mut base: Value, top: Value| {
            base.as_object_mut().unwrap().extend(top.as_object().unwrap().clone());
            base.to_string()
        };
        let preferences = json!({
            "hasCompletedOnboarding": true,
            "customApiKeyResponses": {"approved": [&KEY[KEY.len() - 20..]]},
            "projects": {sandbox.project().to_str().unwrap(): {"hasTrustDialogAccepted": true}},
        });
        sandbox.write("home/.claude/.claude.json", &over(preferences, self.preferences.clone()));
        let settings = json!({"permissions": {"allow": ["Bash(sleep *)"]}});
        sandbox.write("home/.claude/settings.json", &over(settings, self.settings.clone()));
        sandbox.write("home/.config/ctxswitch/config.toml", &self.config);
        sandbox.write("project/CLAUDE.md", "Count carefully.\n");
        // Not `exec`: a shell wrapper stands between the pane and Claude Code.
        sandbox.write(
            "tmp/start.sh",
            &format!("{}\n{} {}\necho claude has exited\nread -r _\n", self.before, self.program, self.flags),
        );
        (self.install)(&sandbox);
        (api, sandbox, Cleanup(folder))
    }

    pub fn start(self, model: impl Fn(&Conversation) -> Move + Send + Sync + 'static) -> Live {
        let (api, sandbox, folder) = self.prepare(model);
        let terminal = Terminal::start(self.terminal, &sandbox, &sandbox.root.join("tmp/start.sh"), self.size);
        let live = Live { terminal, api, sandbox, _folder: folder };
        live.see(if self.program.contains("manual") { "manual mode on" } else { "(shift+tab to cycle)" });
        wait_for("Claude Code to register", || {
            live.registry().first().filter(|entry| entry["status"] == "idle").map(drop)
        });
        live
    }
}

pub struct Live {
    pub terminal: Terminal,
    pub api: Api,
    pub sandbox: Sandbox,
    _folder: Cleanup,
}

/// Dropped after the terminal: waits for the hung-up sessions to go, so that nothing writes to a removed folder.
pub struct Cleanup(tempfile::TempDir);

impl Drop for Cleanup {
    fn drop(&mut self) {
        let home = ctxswitch_sys::file::canonicalize(self.0.path()).unwrap().join("home");
        // The background service outlives the terminal, and so does a tmux that ctxswitch has started.
        if home.join(".claude/jobs").exists()
            || std::fs::read_dir(self.0.path().join("tmp"))
                .into_iter()
                .flatten()
                .flatten()
                .any(|entry| entry.file_name().to_string_lossy().starts_with("tmux-"))
        {
            kill_all(&home);
        }
        let names =
            ctxswitch_sys::file::names_in(&self.0.path().join("home/.local/state/ctxswitch/seats")).unwrap_or_default();
        let seats: Vec<SeatId> = names.iter().filter_map(|name| name.strip_suffix(".json")?.parse().ok()).collect();
        if clock::poll(Duration::from_secs(5), || seats.iter().all(|seat| !os::is_alive(*seat)).then_some(())).is_none()
        {
            seats
                .iter()
                .filter(|seat| os::is_alive(**seat))
                .for_each(|seat| drop(ctxswitch_sys::os::terminate(seat.pid)));
        }
        self.0.disable_cleanup(std::thread::panicking());
    }
}

impl Live {
    pub fn registry(&self) -> Vec<Value> {
        self.sandbox.registry()
    }

    #[track_caller]
    pub fn see(&self, text: &str) {
        let squeezed = |text: &str| text.split_whitespace().collect::<String>();
        wait_for(&format!("{text:?} on the screen"), || {
            squeezed(&self.terminal.screen()).contains(&squeezed(text)).then_some(())
        });
    }

    /// The user types this, and does not submit it.
    #[track_caller]
    pub fn draft(&self, text: &str) {
        self.terminal.type_text(text);
        self.see(&format!("{}{text}", if text.starts_with('!') { "" } else { "❯" }));
    }

    #[track_caller]
    pub fn submit(&self, text: &str) {
        self.draft(text);
        self.terminal.type_text("\r");
    }

    /// The user presses Enter at the dialog that shows this text. A dialog takes no key in its first moments, nor in a
    /// stream of keys, so each try is given time.
    #[track_caller]
    pub fn confirm(&self, text: &str) {
        self.see(text);
        wait_for(&format!("{text:?} to be taken"), || {
            self.terminal.type_text("\r");
            clock::poll(Duration::from_secs(2), || (!self.terminal.screen().contains(text)).then_some(()))
        });
    }

    /// The user pastes the path of a picture, which attaches it, and adds these words.
    pub fn submit_with_image(&self, text: &str) {
        let path = self.sandbox.root.join("tmp/picture.png");
        std::fs::write(&path, PICTURE).unwrap();
        self.terminal.run(&[
            "set-buffer",
            path.to_str().unwrap(),
            ";",
            "paste-buffer",
            "-p",
            "-t",
            &self.terminal.pane,
        ]);
        wait_for("the image in the box", || self.terminal.screen().contains("❯\u{a0}[Image #").then_some(()));
        self.terminal.type_text(text);
        self.see(text);
        self.terminal.type_text("\r");
    }

    /// Waits until the model has been told this, and returns that request.
    #[track_caller]
    pub fn told(&self, text: &str) -> Conversation {
        wait_for(&format!("the model to hear {text:?}"), || {
            self.api.heard(|all| all.iter().find(|one| one.told.contains(text)).cloned())
        })
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let status = self.sandbox.command(binary()).arg("status").output().unwrap();
            eprintln!(
                "{}\n{}\nfiles: {}",
                self.terminal.screen().trim_end(),
                String::from_utf8_lossy(&status.stdout),
                self.sandbox.root.display()
            );
        }
    }
}
