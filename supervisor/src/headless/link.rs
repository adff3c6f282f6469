//! What the threads of a run share: the way into the process, and where its conversation stands.

use std::collections::HashMap;
use std::io::Write;
use std::process::ChildStdin;
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};

use ctxswitch_claude::stream::{self, Cancelled, CostUsage, Cutoff, MessageId, Question, RequestId};
use ctxswitch_rules::SessionId;
use ctxswitch_rules::reset::CALL_BUDGET;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::caps::Caps;

#[derive(Default)]
pub(super) struct Conversation {
    pub session: Option<SessionId>,
    /// From a message that we send, or the start of a turn, until its result.
    pub in_turn: bool,
    /// Whether that message is a clear.
    pub is_clearing: bool,
    /// That clear, until it has begun or has been taken back.
    pub pending_clear: Option<MessageId>,
    /// Whether we have ended a turn, and the model has not answered since.
    pub awaits_reset: bool,
    /// How many prompts have arrived, from anywhere.
    pub prompts: u64,
    /// How many times the model has answered, over the whole chain.
    pub replies: u64,
    /// What the sessions before this one have cost.
    pub earlier_usd: f64,
    pub quota: Vec<ctxswitch_rules::budget::QuotaWindow>,
    pub cutoff: Option<Cutoff>,
}

type Waiting = HashMap<RequestId, mpsc::Sender<Option<Box<RawValue>>>>;

pub(super) struct Link {
    pub caps: Caps,
    /// To the thread that writes. Only that may block, or both processes could wait for each other to read.
    input: Mutex<Option<mpsc::Sender<String>>>,
    conversation: Mutex<Conversation>,
    waiting: Mutex<Waiting>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Link {
    pub fn new(mut stdin: ChildStdin, caps: Caps) -> std::io::Result<Self> {
        let (input, rows) = mpsc::channel::<String>();
        std::thread::Builder::new()
            .spawn(move || rows.iter().try_for_each(|row| stdin.write_all((row + "\n").as_bytes())))?;
        Ok(Self { caps, input: Mutex::new(Some(input)), conversation: Mutex::default(), waiting: Mutex::default() })
    }

    pub fn conversation(&self) -> MutexGuard<'_, Conversation> {
        locked(&self.conversation)
    }

    /// Returns false once the input is closed.
    pub fn send(&self, row: String) -> bool {
        locked(&self.input).as_ref().is_some_and(|input| input.send(row).is_ok())
    }

    /// Takes back a clear that a turn has overtaken, and that would erase that turn. It is called from that turn's hook,
    /// so the turn cannot end meanwhile.
    pub fn cancel_clear(&self) {
        let Some(id) = self.conversation().pending_clear.clone() else { return };
        let is_cancelled = self.ask::<Cancelled>(&Question::Cancel(&id)).is_some_and(|answer| answer.cancelled);
        let conversation = &mut *self.conversation();
        if is_cancelled && conversation.pending_clear.take().is_some() {
            conversation.is_clearing = false;
        }
    }

    pub fn say(&self, conversation: &mut Conversation, text: &str) -> bool {
        let is_sent = self.send(stream::user_message(text, conversation.pending_clear.as_ref()));
        conversation.in_turn |= is_sent;
        is_sent
    }

    /// Claude Code then ends, once its turn is over.
    pub fn close(&self) {
        locked(&self.input).take();
    }

    pub fn is_closed(&self) -> bool {
        locked(&self.input).is_none()
    }

    /// Not for the thread that reads the answers.
    pub fn ask<T: DeserializeOwned>(&self, question: &Question<'_>) -> Option<T> {
        let (id, (sender, answer)) = (RequestId(uuid::Uuid::new_v4().to_string()), mpsc::channel());
        locked(&self.waiting).insert(id.clone(), sender);
        let answer = self.send(question.row(&id)).then(|| answer.recv_timeout(CALL_BUDGET).ok()?).flatten();
        locked(&self.waiting).remove(&id);
        serde_json::from_str(answer?.get()).ok()
    }

    pub fn answered(&self, id: &RequestId, answer: Option<Box<RawValue>>) {
        let _ = locked(&self.waiting).remove(id).map(|asker| asker.send(answer));
    }

    /// Whether the chain may have no further reply. That is then its cutoff.
    pub fn is_spent(&self) -> bool {
        let (replies, earlier_usd) = {
            let conversation = self.conversation();
            (conversation.replies, conversation.earlier_usd)
        };
        let usd = || earlier_usd + self.ask::<CostUsage>(&Question::Cost).map_or(0.0, |cost| cost.usd());
        let reached = self.caps.reached(replies, usd);
        let cutoff = &mut self.conversation().cutoff;
        *cutoff = cutoff.take().or(reached);
        cutoff.is_some()
    }
}
