//! The Windows builds of ctxswitch and of Claude Code, under Wine. `tests/windows/run` starts these.
//!
//! No shell works there and the screen is garbled, so the agent only reads and writes, and nothing looks at the screen.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ctxswitch_sys::env;
use serde_json::{Value, json};

use crate::harness::agent::{Conversation, Move, OVERLOADED};
use crate::harness::{Api, KEY, TASK, wait_for};

const TOOLS: &str = r"C:\Tools for ü";
const STATE: &str = r"C:\State of ü";

/// A Windows of its own, with a space and an ü in every folder's name.
struct Windows {
    api: Api,
    folder: tempfile::TempDir,
}

/// It spells the inbox in another way than it was told.
fn work(heard: &Conversation, resets: u32) -> Move {
    match heard.work_on(resets) {
        Move::Call("Bash", _) => Move::Call("Read", json!({"file_path": "CLAUDE.md", "limit": heard.replies + 1})),
        Move::Call("Write", mut input) => {
            input["file_path"] =
                input["file_path"].as_str().unwrap().replace('\\', "/").replace("State", "STATE").into();
            Move::Call("Write", input)
        }
        other => other,
    }
}

impl Windows {
    fn new(config: &str, model: impl Fn(&Conversation) -> Move + Send + Sync + 'static) -> Self {
        let setup = env::path("CTXSWITCH_LIVE_WINDOWS").expect("start these with tests/windows/run");
        let api = Api::start(Arc::new(model), (Conversation::tokens, crate::harness::Reporting::AtOnce));
        let this = Self { api, folder: tempfile::tempdir_in("/tmp").unwrap() };
        assert!(
            Command::new("cp").arg("-a").arg(setup.join("prefix")).arg(this.folder.path()).status().unwrap().success()
        );
        let preferences = json!({
            "hasCompletedOnboarding": true,
            "customApiKeyResponses": {"approved": [&KEY[KEY.len() - 20..]]},
            "projects": {"C:/Code of ü": {"hasTrustDialogAccepted": true}},
        });
        let files = [
            ("users/root/.claude.json", &*preferences.to_string()),
            ("users/root/.config/ctxswitch/config.toml", config),
            ("Code of ü/CLAUDE.md", "Count.\n"),
        ];
        files
            .iter()
            .for_each(|(path, text)| ctxswitch_sys::file::write_atomic(&this.on_c(path), text.as_bytes()).unwrap());
        fs_err::create_dir(this.on_c("Tools for ü")).unwrap();
        fs_err::copy(setup.join("claude.exe"), this.on_c("Tools for ü/claude.exe")).unwrap();
        fs_err::copy(env::path("CTXSWITCH_LIVE_EXE").unwrap(), this.on_c("Tools for ü/ctxswitch.exe")).unwrap();
        for (program, argument) in [("wineserver", "-p"), ("wine", "wineboot")] {
            this.command(program).arg(argument).stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap();
        }
        this
    }

    fn on_c(&self, path: &str) -> PathBuf {
        self.folder.path().join("prefix/drive_c").join(path)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .current_dir(self.on_c("Code of ü"))
            .stdin(Stdio::null())
            .env("PATH", env::path("PATH").unwrap());
        command.env("WINEPREFIX", self.folder.path().join("prefix")).env("HOME", self.folder.path());
        command.envs([
            ("WINEPATH", TOOLS),
            ("TERM", "xterm-256color"),
            ("LANG", "C.UTF-8"),
            ("CTXSWITCH_STATE_DIR", STATE),
        ]);
        command.envs([
            ("ANTHROPIC_API_KEY", KEY),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("DISABLE_AUTOUPDATER", "1"),
        ]);
        command.env("ANTHROPIC_BASE_URL", format!("http://127.0.0.1:{}", self.api.port));
        command
    }

    /// Through a file, because what it leaves running would hold a pipe of Linux open.
    fn ctxswitch(&self, arguments: &[&str]) -> Value {
        let out = tempfile::NamedTempFile::new().unwrap();
        self.command("wine")
            .arg(format!(r"{TOOLS}\ctxswitch.exe"))
            .arg("--json")
            .args(arguments)
            .stdout(out.reopen().unwrap())
            .status()
            .unwrap();
        let text = fs_err::read_to_string(out.path()).unwrap();
        assert!(!text.contains(r"\\?\\"), "{text}");
        text.parse().unwrap_or_else(|_| panic!("{arguments:?}: {text}"))
    }

    fn tmux(&self) -> Command {
        let mut tmux = self.command("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(self.folder.path().join("tmux"));
        tmux
    }

    fn install_and_start(&self) {
        assert_eq!(self.ctxswitch(&["install", "60k"])["changed"], true);
        let claude = ["wine", &format!(r"{TOOLS}\claude.exe"), "--permission-mode", "manual", TASK];
        assert!(
            self.tmux().args(["new-session", "-d", "-x", "120", "-y", "40"]).args(claude).status().unwrap().success()
        );
    }

    #[track_caller]
    fn await_status(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for(what, || {
            std::thread::sleep(std::time::Duration::from_millis(500));
            Some(self.ctxswitch(&["status"])).filter(&holds)
        })
    }
}

impl Drop for Windows {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _ = self.tmux().args(["capture-pane", "-p"]).status();
            let _ = self.command("wine").args([&format!(r"{TOOLS}\ctxswitch.exe"), "status"]).status();
            eprintln!("files: {}", self.folder.path().display());
            self.folder.disable_cleanup(true);
        }
        let _ = self.tmux().arg("kill-server").output();
        let _ = self.command("wineserver").arg("--kill").status();
    }
}

#[test]
#[ignore = "needs Wine"]
fn a_chain_goes_through_an_api_error_and_three_native_resets() {
    let config = "[retry]\nfirst_wait = \"1s\"\n[[handler]]\nname = \"note\"\nevents = [\"SessionStart\"]\ncommand = [\"cmd\", \"/c\", \"echo\", \"HANDLED\"]";
    let has_failed = AtomicBool::new(false);
    let windows =
        Windows::new(config, move |heard| match heard.resets() == 1 && !has_failed.swap(true, Ordering::Relaxed) {
            true => crate::harness::agent::rate_limited(),
            false => work(heard, 3),
        });
    windows.install_and_start();
    for index in 0..3 {
        let status = windows.await_status("a reset", |status| !status["requests"][index]["outcome"].is_null());
        let request = &status["requests"][index];
        assert_eq!((&request["outcome"], &request["backend"]), (&json!("resumed"), &json!("native")), "{request:#}");
    }
    windows.await_status("the end", |status| status["sessions"][0]["phase"] == "replied");
    let told = windows.api.heard(|all| all.last().unwrap().told.clone());
    assert!(told.contains(TASK) && told.contains("HANDLED") && !told.contains(r"\\?\"), "{told}");

    let findings = windows.ctxswitch(&["doctor"]).to_string();
    assert!(!findings.contains("\"failure\""), "{findings}");
    assert_eq!(windows.ctxswitch(&["recall", "NAÏVE"])["results"][0]["source"], "user");
    let chain = windows.ctxswitch(&["report"])["chains"][0].take();
    assert!(chain["resets"] == 3 && chain["events"].to_string().contains("retry"), "{chain:#}");
    assert_eq!(windows.ctxswitch(&["uninstall"])["mod_removed"], true);
    assert!(!windows.on_c("Code of ü/.claude/settings.local.json").exists());
}

#[test]
#[ignore = "needs Wine"]
fn a_headless_run_goes_through_resets() {
    let windows = Windows::new("", |heard| work(heard, 2));
    let result = windows.ctxswitch(&["run", "--limit", "60k", "--", "claude", "-p", TASK, "--output-format", "json"]);
    assert_eq!((&result["result"], &result["is_error"]), (&json!("All done."), &json!(false)), "{result:#}");
    assert!(windows.api.heard(|all| all.last().is_some_and(|last| last.resets() == 2 && last.told.contains(TASK))));
}

#[test]
#[ignore = "needs Wine"]
fn a_crash_is_resumed_in_a_console_window_and_the_limit_hands_over_to_another() {
    let is_back = |heard: &Conversation| heard.told.contains(ctxswitch_rules::texts::RESUME_LINE);
    let windows = Windows::new("[reset]\nstrategy = \"new-session\"", move |heard| {
        match is_back(heard) || heard.told.contains("handoff.md") {
            true => work(heard, 1),
            // Claude Code tries this again and again, so the turn lasts.
            false => OVERLOADED,
        }
    });
    windows.install_and_start();
    let first = windows.await_status("the turn", |status| {
        status["sessions"][0]["phase"] == "working" && windows.api.heard(|all| !all.is_empty())
    });
    windows
        .command("wine")
        .args(["taskkill", "/f", "/pid", &first["sessions"][0]["pid"].to_string()])
        .status()
        .unwrap();
    windows.await_status("the crash", |status| status["interrupted"][0]["phase"] == "died");
    windows.ctxswitch(&["resume", "--all"]);
    let status = windows.await_status("the hand-over", |status| !status["requests"][0]["outcome"].is_null());
    assert_eq!(status["requests"][0]["outcome"], "resumed", "{status:#}");
    windows.await_status("one session", |status| {
        status["sessions"].as_array().unwrap().len() == 1
            && status["sessions"][0]["last_words"] == "All done."
            && status["interrupted"] == json!([])
    });
}
