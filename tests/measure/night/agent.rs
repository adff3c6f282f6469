//! The agent of the night, and the API's bad hours.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Instant;

use super::faults::{Fault, OUTAGE};
use crate::harness::TASK;
use crate::harness::agent::{Conversation, Move, OVERLOADED, bash, between, rate_limited};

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
}

impl Weather {
    fn error_for(&self, chain: usize) -> Option<Move> {
        let troubles = &mut *self.troubles.lock().unwrap();
        match *troubles.get(&chain).filter(|(_, since)| since.elapsed() < OUTAGE)? {
            (Fault::Blip, _) => troubles.remove(&chain).map(|_| OVERLOADED),
            (Fault::RateLimit, _) => Some(rate_limited()),
            _ => Some(OVERLOADED),
        }
    }

    /// It works only while the user's whole prompt is in front of it.
    pub fn answer(&self, heard: &Conversation, steps: u64) -> Move {
        let everything = format!("{}{}", heard.system, heard.told);
        let chain = everything.split("/tree-").nth(1).and_then(|rest| rest.get(..1)?.parse().ok()).unwrap();
        if let Some(next) = self.error_for(chain).or_else(|| heard.follow_ctxswitch()) {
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
