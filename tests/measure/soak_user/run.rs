//! One run: a real Claude Code, a user who aims actions at its resets, and then a calm in which it must finish.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use ctxswitch_rules::reset::Stage;
use ctxswitch_rules::{Time, text};
use ctxswitch_store::{Logs, Store};
use serde_json::{Value, json};

use super::agent::{self, Agent, Progress};
use super::harms::{self, Finding, Harm};
use super::keyboard::Keyboard;
use super::plan::{self, Action, IDLE_DEADLINE, Kind, Moment};
use super::user::User;
use crate::harness::{Live, Setup, TASK, binary};

/// The task ends this many resets after the user's last action.
const RESETS_IN_CALM: u32 = 2;
/// With nothing in its way, a session is stranded once the model has heard nothing for this long.
const LONGEST_SILENCE: Duration = Duration::from_secs(40);
/// So is one that talks for this long and gets no further.
const LONGEST_WAIT: Duration = Duration::from_secs(150);

pub struct Outcome {
    pub backend: &'static str,
    /// The actions that were carried out. A run ends early when its session is stranded or its limit is off.
    pub actions: Vec<Kind>,
    /// How each request ended.
    pub requests: Vec<String>,
    pub findings: Vec<Finding>,
}

struct Run<'a> {
    live: &'a Live,
    agent: &'a Agent,
    store: Store,
}

pub fn run(seed: u64, count: usize) -> Outcome {
    let backend = if seed.is_multiple_of(2) { "native" } else { "tmux" };
    let config = format!(
        "[reset]\nidle_deadline = {}\nclear_deadline = 5\n[budget]\nno_progress = \"off\"",
        IDLE_DEADLINE.as_secs()
    );
    // A compaction would hide a limit that is off, and would look like a clear without a handoff.
    let settings = json!({"permissions": {"allow": ["Bash(sleep *)", "Bash(echo *)"]}, "autoCompactEnabled": false});
    let preferences = json!({"autoCompactEnabled": false});
    let agent = Arc::new(Agent::new());
    let model = agent.clone();
    let setup = Setup { settings, preferences, tokens: agent::tokens, ..Setup::new(backend, &config) }.lifelike(seed);
    let live = setup.start(move |heard| model.reply(heard));
    let store = Store::locate(Some(live.sandbox.root.join("home/.local/state/ctxswitch")));
    let (run, mut user) = (Run { live: &live, agent: &agent, store }, User::new(Keyboard::attach(&live)));
    live.submit(TASK);

    let mut done = Vec::new();
    let ending = run.play(&mut user, &plan::actions(seed, count), backend == "native", &mut done);
    let all = live.api.heard(|all| Vec::from_iter(all.iter().filter(|heard| !heard.is_subagents()).cloned()));
    let mut findings = harms::judge(&all, &user.record, ending.is_ok());
    findings.extend(ending.err());
    if !findings.is_empty() {
        println!("{}", run.describe(seed, backend, &done, &findings));
    }
    let end = |request: &Value| request["outcome"].as_str().unwrap_or("running").to_owned();
    let requests =
        live.sandbox.ctxswitch(&["history"])["chains"][0]["resets"].as_array().unwrap().iter().map(end).collect();
    Outcome { backend, actions: done.iter().map(|(_, action)| action.kind).collect(), requests, findings }
}

impl Run<'_> {
    /// Each action waits for a reset to aim at, so none can rescue a session that the one before has stranded.
    fn play(
        &self,
        user: &mut User<'_>,
        actions: &[Action],
        passes_drafts: bool,
        done: &mut Vec<(Time, Action)>,
    ) -> Result<(), Finding> {
        for (number, action) in actions.iter().enumerate() {
            self.await_moment(action.moment)?;
            sleep(action.offset);
            done.push((Time::now(), *action));
            let mut went_on = Ok(());
            user.act(number, action, || match passes_drafts {
                true => went_on = self.await_moment(Moment::Bootstrap),
                false => User::outlast_deadline(),
            });
            went_on?;
        }
        self.agent.finish_after(RESETS_IN_CALM);
        self.await_progress("the end of the task", |progress| progress.is_finished)
    }

    fn await_moment(&self, moment: Moment) -> Result<(), Finding> {
        let what = format!("the next {moment:?}");
        if moment == Moment::Clear {
            let latest = || {
                let request = self.store.request(self.store.request_ids().ok()?.last()?).ok()?.request.clone();
                request.progress.reached(Stage::ClearIntent).map(|_| request.id)
            };
            let before = latest();
            return self.await_progress(&what, |_| latest().is_some_and(|id| Some(id) != before));
        }
        let before = self.agent.progress().moments[moment as usize];
        self.await_progress(&what, |progress| progress.moments[moment as usize] > before)
    }

    fn await_progress(&self, what: &str, has_come: impl Fn(&Progress) -> bool) -> Result<(), Finding> {
        let start = Instant::now();
        loop {
            let progress = self.agent.progress();
            if progress.is_limit_off {
                let is_held = self.live.session()["attention"].to_string().contains("after Esc");
                return Err((
                    if is_held { Harm::HeldAfterEsc } else { Harm::LimitOff },
                    format!("the agent was not asked again before {what}"),
                ));
            } else if has_come(&progress) {
                return Ok(());
            } else if progress.last_heard.max(start).elapsed() > LONGEST_SILENCE || start.elapsed() > LONGEST_WAIT {
                return Err((Harm::Stranded, format!("{what} never came")));
            }
            sleep(Duration::from_millis(8));
        }
    }

    /// All that is needed to understand a failure. The run's home folder is kept too.
    fn describe(&self, seed: u64, backend: &str, done: &[(Time, Action)], findings: &[Finding]) -> String {
        let mut lines = vec![format!("=== FAILED: SOAK_SEED={seed}, {backend}")];
        lines.extend(findings.iter().map(|(harm, detail)| format!("{harm:?}: {detail}")));
        lines.extend(done.iter().enumerate().map(|(number, (at, action))| format!("{number}. {at} {action:?}")));
        let screen = self.live.terminal.screen();
        lines.extend(screen.lines().filter(|row| !row.trim().is_empty()).map(|row| format!("| {row}")));
        let status = self.live.sandbox.command(binary()).arg("status").output().unwrap();
        lines.push(String::from_utf8_lossy(&status.stdout).into());
        let news = self.live.api.heard(|all| all.last().map(|heard| heard.news.clone())).unwrap_or_default();
        lines.push(format!("The model last heard: {}", text::clip(&news, 600)));
        let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("soak-{seed}"));
        let _ = std::fs::remove_dir_all(&kept);
        let _ = Command::new("cp").arg("-R").arg(self.live.sandbox.root.join("home")).arg(&kept).output();
        lines.push(format!("Its files are in {}", kept.display()));
        lines.join("\n")
    }
}
