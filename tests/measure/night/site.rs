//! Ten sessions in worktrees of one repository, and the hands that harm them.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::Arc;

use ctxswitch_rules::Pid;
use ctxswitch_sys::os;
use serde_json::{Value, json};

use super::agent::{self, Weather};
use crate::harness::{Api, Cleanup, GIT_PROJECT, KEY, LOGIN, Sandbox, Setup, kill_all, pid_of};

pub const CHAINS: usize = 10;
const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";
const CONFIG: &str = "[retry]\nfirst_wait = \"1s\"\n[revive]\nenabled = true\n[dialogs]\ndeny_after = \"3s\"";

pub struct Site {
    pub sandbox: Sandbox,
    pub weather: Arc<Weather>,
    pub is_installed: bool,
    _api: Api,
    _folder: Cleanup,
}

impl Site {
    pub fn start(is_installed: bool, seed: u64, steps: u64) -> Self {
        let weather = Arc::<Weather>::default();
        let permissions =
            json!({"allow": ["Bash(sh step.sh)", "Bash(sleep *)"], "ask": [format!("Bash({})", agent::ASKED_FOR)]});
        let settings = json!({"env": {"CLAUDE_CODE_MAX_RETRIES": "1"}, "permissions": permissions, "autoContinueAtUsageLimit": false});
        // With its key turned down, it uses the subscription.
        let preferences = json!({"customApiKeyResponses": {"rejected": [&KEY[KEY.len() - 20..]]}});
        let setup = Setup { settings, preferences, install: |_| (), ..Setup::new("auto", CONFIG) }.lifelike(seed);
        let seen = weather.clone();
        let (_api, sandbox, _folder) = setup.prepare(move |heard| seen.answer(heard, steps));
        let site = Self { sandbox, weather, is_installed, _api, _folder };
        site.run("sh", &["-c", &format!("{LOGIN}; {GIT_PROJECT}")]);
        is_installed.then(|| site.sandbox.ctxswitch(&["install", "60k"]));
        for chain in 0..CHAINS {
            site.run("git", &["worktree", "add", "-q", &format!("../tree-{chain}")]);
            site.sandbox.write(&format!("tree-{chain}/step.sh"), agent::STEP);
            site.open(chain, &[&agent::prompt(steps)]);
        }
        site
    }

    fn run(&self, program: &str, arguments: &[&str]) {
        let done = self.sandbox.command(program).args(arguments).output().unwrap();
        assert!(done.status.success(), "{program} {arguments:?}: {done:?}");
    }

    fn tree(&self, chain: usize) -> PathBuf {
        self.sandbox.root.join(format!("tree-{chain}"))
    }

    /// The sandbox has a tmux of its own.
    fn open(&self, chain: usize, arguments: &[&str]) {
        let tree = self.tree(chain);
        let new = ["-u", "new-session", "-d", "-x", "120", "-y", "40", "-c", tree.to_str().unwrap()];
        self.run("tmux", &[&new[..], &["claude"], arguments].concat());
    }

    pub fn lines(&self, chain: usize, file: &str) -> Vec<String> {
        std::fs::read_to_string(self.tree(chain).join(file)).unwrap_or_default().lines().map(String::from).collect()
    }

    /// Claude Code's entry for the chain's process.
    pub fn entry(&self, chain: usize) -> Option<Value> {
        self.sandbox.registry().into_iter().find(|entry| entry["cwd"] == self.tree(chain).to_str().unwrap())
    }

    /// This and the next two return false if there is nothing to aim at just now.
    pub fn kill_claude(&self, chain: usize) -> bool {
        self.entry(chain).is_some_and(|entry| self.kill(pid_of(&entry)))
    }

    /// What this output of `status` says of the chain's live session.
    pub fn shown<'a>(&self, status: &'a Value, chain: usize) -> Option<&'a Value> {
        status["sessions"].as_array()?.iter().find(|session| session["project"] == self.tree(chain).to_str().unwrap())
    }

    /// Leaves the chain some twenty replies.
    pub fn set_budget(&self, chain: usize) -> bool {
        let cost = self.shown(&self.sandbox.ctxswitch(&["status"]), chain).and_then(|it| it["cost_usd"].as_f64());
        let write =
            |usd| self.sandbox.write(&format!("tree-{chain}/.ctxswitch.toml"), &format!("[budget]\nusd = {usd:.2}"));
        cost.map(|usd| write(usd + 0.3)).is_some()
    }

    pub fn kill_supervisor(&self, chain: usize) -> bool {
        let pid = || self.shown(&self.sandbox.ctxswitch(&["status"]), chain)?["supervisor_pid"].as_u64();
        !self.is_installed || pid().is_some_and(|pid| self.kill(Pid(pid as u32)))
    }

    pub fn type_into(&self, chain: usize, keys: &str) -> bool {
        let Some(process) = self.entry(chain).and_then(|entry| os::started_with(pid_of(&entry))) else { return false };
        self.run(
            "tmux",
            &["send-keys", "-l", "-t", process.environment[OsStr::new("TMUX_PANE")].to_str().unwrap(), keys],
        );
        true
    }

    fn kill(&self, pid: Pid) -> bool {
        self.sandbox.command("kill").args(["-KILL", &pid.to_string()]).output().unwrap().status.success()
    }

    /// Every process dies at once, and the boot id changes within this run's own mounts. Then the manual's unit runs.
    pub fn reboot(&self) {
        kill_all(&self.sandbox.root.join("home"));
        self.sandbox.write("boot_id", &format!("{:032x}\n", fastrand::u128(..)));
        self.run("mount", &["--bind", "../boot_id", BOOT_ID]);
        self.is_installed.then(|| self.sandbox.ctxswitch(&["resume", "--all"]));
    }

    pub fn shut_down(&self) {
        kill_all(&self.sandbox.root.join("home"));
        self.run("umount", &[BOOT_ID]);
    }

    /// What the user would do in the morning.
    pub fn rescue(&self, chain: usize) {
        self.kill_claude(chain);
        self.open(chain, &["--continue", "go on"]);
    }
}
