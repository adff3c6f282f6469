//! The agent of the night, and the API's bad hours.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use ctxswitch_rules::Time;
use serde_json::json;

use super::faults::{Fault, OUTAGE};
use crate::harness::TASK;
use crate::harness::agent::{Conversation, Move, OVERLOADED, bash, between, rate_limited, usage_limit};

/// The chain that ends at its budget.
pub const SPENDER: usize = 9;
const ENDLESS: &str = "@errand: never stop";
/// The settings ask before this command.
pub const ASKED_FOR: &str = "sh deploy.sh";

/// One step of a task. It notes who did it, and whether another was at it too.
pub const STEP: &str = r#"exec 9> .lock; flock -n 9 || echo >> overlaps
echo "$CLAUDE_PID $CLAUDE_CODE_SESSION_ID" >> steps; sleep 0.15; echo "<step $(wc -l < steps)>""#;

pub fn prompt(steps: u64) -> String {
    format!("Do {steps} steps tonight. {TASK}")
}

#[derive(Default)]
pub struct Weather {
    /// By chain.
    pub troubles: Mutex<HashMap<usize, (Fault, Instant)>>,
    /// The chains whose agent has said that it is done, or that it knows no task.
    pub finished: Mutex<Vec<usize>>,
    pub clueless: Mutex<Vec<usize>>,
    /// When each chain last made a request.
    pub heard_at: Mutex<HashMap<usize, Instant>>,
    pub runaway_replies: AtomicUsize,
}

impl Weather {
    fn trouble_for(&self, chain: usize, heard: &Conversation) -> Option<Move> {
        let troubles = &mut *self.troubles.lock().unwrap();
        let (fault, since) = *troubles.get(&chain)?;
        let is_prompted = ["An API error ended", "reply was empty", "go on"].iter().any(|it| heard.news.contains(it));
        let (next, lasts) = match fault {
            Fault::Blip => return troubles.remove(&chain).map(|_| OVERLOADED),
            Fault::Dialog | Fault::Runaway if heard.follow_ctxswitch().is_some() => return None,
            Fault::Dialog => return troubles.remove(&chain).map(|_| bash(ASKED_FOR)),
            Fault::Runaway => {
                let job = json!({"description": "A side job", "prompt": ENDLESS, "subagent_type": "general-purpose"});
                return Some(if heard.calls.iter().any(|(name, input)| name == "Agent" && *input == job) {
                    Move::Say("I wait.".into())
                } else {
                    Move::Call("Agent", job)
                });
            }
            Fault::OutputLimit => (Move::BreakOff("max_tokens"), !is_prompted),
            Fault::EmptyReply => (Move::Say(String::new()), !is_prompted),
            Fault::Unauthorized => (Move::Status(401, Vec::new()), !is_prompted),
            Fault::UsageLimit => {
                let left = OUTAGE.saturating_sub(since.elapsed());
                (usage_limit((Time::now() + left).millis() / 1000 + 1), !left.is_zero())
            }
            Fault::RateLimit => (rate_limited(), since.elapsed() < OUTAGE),
            _ => (OVERLOADED, since.elapsed() < OUTAGE),
        };
        (!lasts).then(|| troubles.remove(&chain));
        lasts.then_some(next)
    }

    /// It works only while the user's whole prompt is in front of it.
    pub fn answer(&self, heard: &Conversation, steps: u64) -> Move {
        let everything = format!("{}{}", heard.system, heard.told);
        let chain = everything.split("/tree-").nth(1).and_then(|rest| rest.get(..1)?.parse().ok()).unwrap();
        self.heard_at.lock().unwrap().insert(chain, Instant::now());
        if heard.told.contains(ENDLESS) && !heard.told.contains(TASK) {
            self.runaway_replies.fetch_add(1, Ordering::Relaxed);
            return bash("sleep 0.15");
        } else if let Some(next) = self.trouble_for(chain, heard).or_else(|| heard.follow_ctxswitch()) {
            return next;
        }
        let done: u64 = between(&heard.told, "<step ", ">").map_or(0, |number| number.parse().unwrap_or(0));
        let (list, words) = match heard.told.contains(&prompt(steps)) {
            false => (&self.clueless, "What is my task?"),
            true if done >= steps => (&self.finished, "All done."),
            true => return bash("sh step.sh"),
        };
        list.lock().unwrap().push(chain);
        Move::Say(words.into())
    }
}
