//! A repository with a task list, and stand-in workers that do what each task says between braces.

use std::process::Output;

use serde_json::{Value, json};

use super::agent::{Conversation, Move, bash, between};
use super::{Api, Cleanup, Sandbox, Setup, binary, processes_in, wait_for};

/// It fails while a file is named `broken`, and while both `left` and `right` are there and `glue` is not.
pub const CHECK: &str = "sh check.sh";
const CHECK_SCRIPT: &str = "if [ -e broken ]; then echo \"FAILED for $CTXSWITCH_TASK: it is broken\"; exit 1; fi
if [ -e left ] && [ -e right ] && [ ! -e glue ]; then echo 'FAILED: left and right need glue'; exit 1; fi\n";
const KEEP_BOTH: &str = "sed -i.old '/^<<<<<<< /d; /^=======$/d; /^>>>>>>> /d' shared && rm shared.old";

/// A task's first line has `{COMMAND}`, and can have `ASKS` or `RESETS`.
pub fn worker(heard: &Conversation) -> Move {
    let task = between(&heard.told, "Do this task from ", "}").unwrap_or_default();
    let has_run = |command: &str| heard.calls.iter().any(|(_, input)| input["command"] == command);
    let command = task.split_once('{').map_or("true", |(_, command)| command);
    let came_back =
        heard.news.rsplit_once("Your task has not landed. ").map(|(_, why)| why).filter(|_| !heard.has_tool_results);
    let reworded = between(&heard.news, "It now reads:", "}")
        .and_then(|text| text.split_once('{'))
        .filter(|_| !heard.has_tool_results);
    if let Some(next) = heard.follow_ctxswitch().or(reworded.map(|(_, command)| bash(command))) {
        return next;
    }
    match came_back {
        Some(why) if why.contains("conflicts") => bash(KEEP_BOTH),
        Some(why) if why.contains("need glue") => bash("echo glue > glue"),
        Some(_) if task.contains("STUBBORN") => Move::Say("It is fine as it is.".into()),
        Some(_) => bash("echo again >> tries"),
        None if task.contains("ASKS") && !heard.told.contains("Take SQLite") => {
            Move::Say("Tell me which database to use.".into())
        }
        None if task.contains("RESETS") && heard.resets() == 0 => bash("sleep 0.15; echo grown"),
        None if !has_run(command) => bash(command),
        None => Move::Say(format!("Done with {}.", task.split_whitespace().nth(4).unwrap_or_default())),
    }
}

pub struct Crew {
    pub api: Api,
    pub sandbox: Sandbox,
    _folder: Cleanup,
}

impl Crew {
    pub fn setup(config: &str) -> Setup {
        let tokens =
            |heard: &Conversation| if heard.told.contains("grown") && heard.resets() == 0 { 100_000 } else { 20_000 };
        let settings = json!({"permissions": {"allow": ["Bash"], "defaultMode": "acceptEdits"}, "env": {"CLAUDE_CODE_MAX_RETRIES": "1"}});
        Setup { tokens, settings, install: |_| (), ..Setup::new("auto", config) }
    }

    pub fn new(list: &str) -> Self {
        Self::with(Self::setup(""), list, worker)
    }

    pub fn with(setup: Setup, list: &str, model: impl Fn(&Conversation) -> Move + Send + Sync + 'static) -> Self {
        let (api, sandbox, _folder) = setup.prepare(model);
        let crew = Self { api, sandbox, _folder };
        crew.sandbox.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n");
        for (name, text) in
            [("TODO.md", list), ("check.sh", CHECK_SCRIPT), ("shared", "first\n"), (".gitignore", ".env\n")]
        {
            crew.sandbox.write(&format!("project/{name}"), text);
        }
        crew.sh("git init -q -b main && git add -A && git commit -qm Start");
        crew.sandbox.ctxswitch(&["install", "60k"]);
        crew
    }

    /// Runs it in the project, where it must succeed.
    #[track_caller]
    pub fn sh(&self, line: &str) -> String {
        let done = self.sandbox.command("sh").args(["-c", line]).output().unwrap();
        assert!(done.status.success(), "{line}: {done:?}");
        String::from_utf8_lossy(&done.stdout).trim_end().into()
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        self.sandbox.command(binary()).args(arguments).output().unwrap()
    }

    /// Starts a shift into the branch `night`.
    pub fn start(&self, arguments: &[&str]) -> Output {
        self.run(&[&["start", "--into", "night", "--check", CHECK], arguments].concat())
    }

    pub fn review(&self) -> Value {
        self.sandbox.ctxswitch(&["review"])
    }

    pub fn task(&self, id: &str) -> Value {
        self.sandbox.ctxswitch(&["review", id])
    }

    #[track_caller]
    pub fn await_task(&self, id: &str, state: &str) -> Value {
        wait_for(&format!("{id} to be {state}"), || Some(self.task(id)).filter(|task| task["state"] == state))
    }

    /// Waits until the shift has ended, and none of its processes is left.
    #[track_caller]
    pub fn await_end(&self) {
        wait_for("the end", || ["ended", "stopped"].contains(&self.review()["state"].as_str()?).then_some(()));
        wait_for("every process to end", || processes_in(&self.sandbox.root.join("home")).is_empty().then_some(()));
    }

    /// The subjects of the commits that the branch has gained, oldest first. Each must pass the check.
    #[track_caller]
    pub fn landed(&self) -> Vec<String> {
        let check_each = "for commit in $(git rev-list main..night); do rm -rf ../each; mkdir ../each; \
            git archive $commit | tar -xC ../each; (cd ../each && sh check.sh >&2) || exit 1; done";
        self.sh(&format!("{check_each}; git log --reverse --format=%s main..night")).lines().map(String::from).collect()
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let shown = [["status"], ["review"]]
                .map(|command| String::from_utf8_lossy(&self.run(&command).stdout).into_owned());
            eprintln!("{}\nfiles: {}", shown.join("\n"), self.sandbox.root.display());
        }
        super::kill_all(&self.sandbox.root.join("home"));
    }
}
