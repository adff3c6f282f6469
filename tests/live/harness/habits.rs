//! Seeded habits of a real model, laid over a stand-in agent that answers at once and obeys.

use std::sync::Mutex;
use std::time::Duration;

use serde_json::{Value, json};

use super::agent::{Conversation, Move, bash};

/// What a subagent is told.
const ERRAND: &str = "@errand: look something up";
const REPORT: &str = "I have looked it up.";
/// The tool through which it reports in the default mode.
const HAND_BACK: &str = "SubagentHandback";
const WRONG_PLACE: &str = "misplaced-checkpoint.json";
/// A call that comes after the checkpoint, and makes it stale.
const AFTERTHOUGHT: &str = "sleep 0.011";
const CHATTER: &str =
    "The checkpoint is saved.\n\nTo sum up:\n- the count goes well\n- nothing is open\n\nShall I go on?";
const LONGEST_THOUGHT: Duration = Duration::from_millis(2500);

pub struct Habits(Mutex<fastrand::Rng>);

impl Conversation {
    pub fn is_subagents(&self) -> bool {
        self.told.contains(ERRAND) && self.calls.iter().all(|(name, _)| name != "Agent")
    }
}

impl Habits {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed).into())
    }

    /// `obedient` gives what the agent would do without them.
    pub fn reply(&self, heard: &Conversation, obedient: impl FnOnce() -> Move) -> Move {
        let mut rng = self.0.lock().unwrap().fork();
        (rng.u8(..8) == 0).then(|| std::thread::sleep(LONGEST_THOUGHT.mul_f64(rng.f64())));
        let last_call = heard.calls.last().map(|(_, input)| input.to_string()).unwrap_or_default();
        let thinks_it_has_saved = [WRONG_PLACE, AFTERTHOUGHT].iter().any(|mark| last_call.contains(mark));
        if heard.is_subagents() {
            return match heard.replies {
                0 => bash("sleep 0.3"),
                1 if heard.tools.iter().any(|tool| tool == HAND_BACK) => {
                    Move::Call(HAND_BACK, json!({"message": REPORT}))
                }
                _ => Move::Say(REPORT.into()),
            };
        } else if thinks_it_has_saved && heard.has_tool_results {
            return Move::Say("Checkpoint saved.".into());
        }
        match (obedient(), rng.u8(..12)) {
            (Move::Call("Write", input), habit) if input["file_path"].to_string().contains("/inbox/") => {
                botched(input, habit, heard)
            }
            (Move::Call("Read", input), 0..3) => bash(&format!("cat '{}'", input["file_path"].as_str().unwrap())),
            (Move::Call("Bash", input), 0 | 1) => Move::Calls("Bash", vec![json!({"command": "sleep 0.05"}), input]),
            (Move::Call("Bash", _), 2) if rng.bool() => Move::Call(
                "Agent",
                json!({"description": "Look it up", "prompt": ERRAND, "subagent_type": "general-purpose"}),
            ),
            (Move::Say(_), 0..3) if heard.has_just_checkpointed() => Move::Say(CHATTER.into()),
            (Move::Say(_), 3) if heard.has_just_checkpointed() => bash(AFTERTHOUGHT),
            (next, _) => next,
        }
    }
}

/// A checkpoint's Write, or what comes in its place. A session gets it wrong only once.
fn botched(mut input: Value, habit: u8, heard: &Conversation) -> Move {
    match habit {
        _ if heard.calls.iter().any(|(name, _)| name == "Write") => {}
        0 if heard.has_tool_results => return bash("sleep 0.15"),
        1 => input["content"] = json!("# Summary\n\nThe count goes well."),
        2 => input["content"] = json!(json!({"summary": input["content"]}).to_string()),
        3 => input["file_path"] = json!(WRONG_PLACE),
        _ => {}
    }
    Move::Call("Write", input)
}
