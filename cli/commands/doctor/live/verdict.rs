//! Judging a trial that has ended. It passes only on evidence: the reset's record, its files and the agent's answer.

use ctxswitch_claude::stream::{Failure, RunResult};
use ctxswitch_claude::transcript::spending;
use ctxswitch_rules::reset::{Outcome, Receipt, Stage};
use ctxswitch_rules::text;
use ctxswitch_store::Storage;
use serde::Serialize;

use super::caps::Caps;
use super::exercise::Exercise;
use super::folder::Folder;
use super::progress::Progress;
use super::trial::Ending;
use crate::commands::doctor::finding::{Check, Finding, Level};
use crate::output;

const OUR_BUG: &str = "This is a bug in ctxswitch.";
const MODELS_FAULT: &str = "A model's replies vary, so try again, or try another with --model.";

#[derive(Serialize)]
pub struct Verdict {
    pub ok: bool,
    /// They end with the first check that leaves nothing more to judge.
    findings: Vec<Finding>,
    model: Option<String>,
    /// From the last step of the task before the reset to the first after it.
    pause_ms: Option<u128>,
    /// The part of that from the accepted checkpoint to the new session's prompt, in which no model works.
    own_pause_ms: Option<u128>,
    cost_usd: Option<f64>,
    /// Whether the run was stopped in mid-turn, so that its last reply may not be counted.
    cost_is_partial: bool,
    caps: Caps,
}

fn passed(check: Check, detail: &str) -> Finding {
    Finding { check, level: Level::Ok, detail: detail.into(), remedy: None }
}

fn failed(check: Check, detail: impl AsRef<str>, remedy: &str) -> Finding {
    let detail = text::one_line(detail.as_ref());
    let detail = text::clip(detail.trim_end_matches('.'), 600).into();
    Finding { check, level: Level::Failure, detail, remedy: Some(remedy.into()) }
}

fn judge_run(ending: &Ending, result: Option<&RunResult>, caps: Caps) -> Finding {
    let stopped = |cap: String, flag: &str| {
        failed(Check::Run, format!("stopped at its cap of {cap}"), &format!("{flag} raises that cap."))
    };
    match (ending, result.map(RunResult::failure)) {
        (Ending::Interrupted, _) => failed(Check::Run, "interrupted", "Run it again for a verdict."),
        (Ending::OutOfTime, _) => stopped(caps.time(), "--timeout"),
        (Ending::ResetRefused(why), _) => {
            let why = why.trim_start_matches("ctxswitch: ");
            failed(Check::Run, format!("no reset could be asked for: {why}"), "Run `ctxswitch doctor` too.")
        }
        (Ending::Exited(errors), None) => {
            let said = text::tail(errors.trim(), 500);
            failed(
                Check::Run,
                format!("Claude Code ended with no result. {said}"),
                "Check that `claude -p hello` works.",
            )
        }
        (_, Some(Some(Failure::Budget))) => stopped(format!("${:.2}", caps.usd), "--max-usd"),
        (_, Some(Some(Failure::Turns))) => stopped(format!("{} replies", caps.turns), "--max-turns"),
        (_, Some(Some(Failure::Api(said)))) => {
            failed(Check::Run, format!("a request to the API failed: {said}"), "Check that `claude -p hello` works.")
        }
        (_, Some(Some(Failure::Other(said)))) => failed(Check::Run, said, "Run `ctxswitch doctor` too."),
        (_, Some(None)) => passed(Check::Run, "the agent ended its work within the caps"),
    }
}

fn judge_reset(receipt: Option<&Receipt>, progress: &Progress, has_answer: bool) -> Finding {
    let failed = |detail: &str, remedy| failed(Check::Reset, detail, remedy);
    match receipt {
        None => failed("no reset happened: the agent ended its work with no checkpoint to continue from", MODELS_FAULT),
        Some(receipt) if receipt.outcome() != Some(Outcome::Resumed) => {
            failed(&format!("the reset did not finish: {}", receipt.summary()), "Run `ctxswitch doctor` too.")
        }
        Some(_) if progress.answered_early => {
            failed("the agent wrote its answer before the reset, so that shows nothing", MODELS_FAULT)
        }
        Some(_) if !has_answer => failed("the new session got its handoff, but did not finish the task", MODELS_FAULT),
        Some(_) => passed(Check::Reset, "a new session got the handoff, and finished the task"),
    }
}

/// The texts through which the rule and the fact had to pass.
struct Evidence {
    checkpoint: String,
    handoff: String,
    answer: String,
}

impl Evidence {
    fn judge_rule(&self, signature: &str) -> Finding {
        if !self.handoff.contains(signature) {
            failed(Check::Rule, "the rule from the prompt is not in the handoff", OUR_BUG)
        } else if !self.answer.trim_end().ends_with(signature) {
            failed(
                Check::Rule,
                "the rule from the prompt is in the handoff, but the new session broke it",
                MODELS_FAULT,
            )
        } else {
            passed(Check::Rule, "the new session kept a rule from the first prompt")
        }
    }

    fn judge_fact(&self, fact: &str) -> Finding {
        if !self.checkpoint.contains(fact) {
            failed(Check::Fact, "the agent left a fact that it had seen once out of its checkpoint", MODELS_FAULT)
        } else if !self.handoff.contains(fact) {
            failed(Check::Fact, "the fact is in the checkpoint, but not in the handoff", OUR_BUG)
        } else if !self.answer.contains(fact) {
            failed(Check::Fact, "the fact is in the handoff, but the new session did not use it", MODELS_FAULT)
        } else {
            passed(Check::Fact, "the new session knew a fact that only the old one had seen")
        }
    }
}

/// For a run that gave no total of its own. `None` if a model's price is not known.
fn cost_by_transcripts(folder: &Folder) -> Option<f64> {
    let mut counted = spending::Counted::default();
    let replies = folder.traces().transcripts().into_iter().flat_map(|path| spending::replies(&path, &mut counted));
    replies.map(|reply| reply.usd).try_fold(0.0, |sum, usd| Some(sum + usd?))
}

impl Verdict {
    pub fn of(ending: &Ending, progress: &Progress, folder: &Folder, exercise: &Exercise, caps: Caps) -> Self {
        let store = &folder.store;
        // A request that was refused can be followed by one that works.
        let receipts = store.request_ids().unwrap_or_default().into_iter().filter_map(|id| store.receipt(&id).ok());
        let receipt = receipts.max_by_key(|it| (it.outcome() == Some(Outcome::Resumed), it.request.created_at));
        let answer = exercise.answer();

        let is_ok = |findings: &[Finding]| findings.iter().all(|finding| finding.level == Level::Ok);
        let mut findings = vec![judge_run(ending, progress.result.as_ref(), caps)];
        if is_ok(&findings) {
            findings.push(judge_reset(receipt.as_ref(), progress, answer.is_some()));
        }
        if let (true, Some(receipt), Some(answer)) = (is_ok(&findings), &receipt, answer) {
            let (files, read) =
                (store.folder(&receipt.request.id), |path| fs_err::read_to_string(path).unwrap_or_default());
            let evidence = Evidence { checkpoint: read(files.checkpoint()), handoff: read(files.handoff()), answer };
            findings.extend([evidence.judge_rule(&exercise.signature), evidence.judge_fact(&exercise.fact)]);
        }
        let request = receipt.map(|receipt| receipt.request);
        let own_pause = request.and_then(|it| Some(it.progress.reached(Stage::Submitted)?.since(it.created_at)));
        let total = progress.result.as_ref().and_then(RunResult::cost_usd);
        Self {
            ok: is_ok(&findings),
            findings,
            model: progress.model.clone(),
            pause_ms: progress.pause().map(|pause| pause.as_millis()),
            own_pause_ms: own_pause.map(|pause| pause.as_millis()),
            cost_usd: total.or_else(|| cost_by_transcripts(folder)),
            cost_is_partial: total.is_none(),
            caps,
        }
    }

    pub fn describe(&self) -> String {
        let mut report = String::from_iter(self.findings.iter().map(Finding::line));
        let mut add = |name: &str, value: String| report += &output::wrapped(&format!("     {name:<12}"), &value);
        if let Some((whole, own)) = self.pause_ms.zip(self.own_pause_ms) {
            let [whole, own] = [whole, own].map(|millis| millis as f64 / 1000.0);
            add("pause", format!("{whole:.1} s between two steps of the task, of which {own:.1} s for the clear"));
        }
        let cost = match self.cost_usd {
            Some(usd) => {
                format!("{} ${usd:.2} at list prices", if self.cost_is_partial { "at least" } else { "about" })
            }
            None => "unknown".into(),
        };
        let model = self.model.as_deref().map(|model| format!(", with {}", text::one_line(model)));
        add("cost", cost + &model.unwrap_or_default());
        report + if self.ok { "The trial has passed." } else { "The trial has failed." }
    }
}
