//! A model of the agent. It knows only what it is told, and one that expects a reset does nothing more by itself.

use ctxswitch_rules::Sender;
use ctxswitch_rules::checkpoint::Status;
use ctxswitch_rules::seat::{ApiFailure, Fact, Outlook};
use ctxswitch_rules::watcher::{Batch, Errand, Message, PromptKind};

use super::hooks::heard;
use super::script::{Happening, Temper, Tool};
use super::world::{Checkpoint, DEADLINE, GROWTH, Intent, Tab, World};

impl World {
    fn is_heedless(&mut self) -> bool {
        self.setup.temper == Temper::Stubborn || (self.setup.temper == Temper::Careless && self.by_mischance(3))
    }

    pub fn go_on(&mut self) {
        self.agent.intent = if self.agent.has_unread_handoff { Intent::Clueless } else { Intent::Work };
    }

    pub fn agent_hears(&mut self, message: &Message) {
        match message {
            Message::CarryOn(_) | Message::NextTask => self.go_on(),
            Message::Letter { text, .. } => self.hear_letter(text),
            Message::Announcement(_) | Message::Pointer(_) | Message::AckRefused(_) | Message::TasksLost(_) => {}
            Message::WorkerBrief | Message::Rework | Message::LostWithProcess(_) | Message::QuestionsKept(_) => {}
            Message::AfterCompaction | Message::AfterPlan | Message::HandoffOutdated => {}
            _ if self.is_heedless() => {}
            _ if self.setup.temper == Temper::Deaf && *message != Message::ReadHandoff => {}
            Message::Ask { carried_workers, .. } if self.claude.subagent && carried_workers.is_empty() => {
                self.agent.intent = Intent::AwaitSubagents;
            }
            Message::StayStopped => {}
            Message::StartNothing => self.agent.intent = Intent::AwaitSubagents,
            Message::Ask { .. } | Message::Reminder | Message::Rejection(_) | Message::Brake => {
                self.agent.intent = Intent::WriteCheckpoint
            }
            Message::ReadHandoff => self.agent.intent = Intent::ReadHandoff,
        }
    }

    pub fn agent_is_prompted(&mut self, sender: Sender, kind: PromptKind, is_bootstrap: bool) {
        self.agent.has_bootstrap |= is_bootstrap;
        // Another window may be used up by now.
        (kind == PromptKind::Errand(Errand::AfterQuota)).then(|| self.ledger.steps_over_budget = 0);
        match kind {
            _ if is_bootstrap && self.agent.has_seen_note => self.go_on(),
            _ if is_bootstrap && !self.is_heedless() => self.agent.intent = Intent::ReadHandoff,
            PromptKind::Errand(
                Errand::CarryOn | Errand::Resume | Errand::AfterQuota | Errand::AfterStop | Errand::Reply,
            ) => self.go_on(),
            // It goes on with what it was doing.
            PromptKind::Errand(Errand::Retry | Errand::AfterEmptyReply) => {}
            // A report that wakes it after a hand-over reminds it of its task.
            PromptKind::Other if sender == Sender::Machine && self.tab != Tab::None => self.go_on(),
            // The user says what is to be done.
            _ if sender == Sender::User && self.agent.intent == Intent::Clueless => {
                (self.agent.has_unread_handoff, self.agent.intent) = (false, Intent::Work);
            }
            PromptKind::Other if sender == Sender::User && self.rng.bool() => {
                (self.agent.has_unread_handoff, self.agent.intent) = (false, Intent::Work);
            }
            _ => self.agent.has_unread_handoff &= sender != Sender::User,
        }
    }

    pub fn agent_moves(&mut self) {
        if let Some(outlook) = self.claude.fails_next_reply.or(self.claude.is_api_down.then_some(Outlook::Passes)) {
            return self.fail(outlook);
        }
        if self.agent.has_note && !std::mem::replace(&mut self.agent.has_seen_note, true) {
            self.ledger.states.insert("preloaded");
            self.check_handoff();
            self.agent.has_unread_handoff = false;
            matches!(self.agent.intent, Intent::ReadHandoff | Intent::Clueless).then(|| self.go_on());
        }
        let works = !matches!(self.setup.temper, Temper::Chatty | Temper::Stubborn) && self.agent.steps_left > 0;
        let is_at_work = works && self.agent.intent == Intent::Work && self.seat().watcher.open_ask().is_none();
        if let Some(words) = self.claude.early_reply.take_if(|_| is_at_work) {
            return self.stop(words);
        }
        self.check_healthy_is_not_flagged();
        let tool = match self.agent.intent {
            Intent::Work => works.then_some(Tool::Work),
            Intent::WriteCheckpoint => Some(Tool::WriteCheckpoint),
            Intent::ReadHandoff => Some(Tool::ReadHandoff),
            Intent::AwaitReset | Intent::AwaitSubagents | Intent::Clueless => None,
        };
        self.agent.tokens += if self.agent.intent == Intent::Work { GROWTH } else { 500 };
        match tool {
            Some(tool) if self.tool_hook(tool) => {
                let is_unheard = self.ledger.is_blind || self.is_untraceable();
                self.require(!self.ledger.is_stopped || is_unheard, "the user wins: a call has begun after `stop`");
                if std::mem::take(&mut self.claude.asks_next_tool) {
                    return self.open_dialog(tool);
                }
                self.soon(5, Happening::ToolEnds(self.claude.turn, tool));
            }
            _ => self.stop("ok"),
        }
    }

    fn fail(&mut self, outlook: Outlook) {
        self.claude.fails_next_reply.take_if(|outlook| !outlook.is_cured_by_reset());
        self.ledger.doubtful_endings += u32::from(outlook == Outlook::Doubtful);
        let has_tries_left = outlook == Outlook::Doubtful && self.ledger.doubtful_endings <= 3;
        (self.agent.chose_to_stop, self.ledger.awaits_retry) =
            (false, has_tries_left || matches!(outlook, Outlook::Passes | Outlook::UsageLimit));
        (outlook == Outlook::UsageLimit).then(|| self.hit_usage_limit());
        self.end_turn();
        let failure = ApiFailure { kind: String::new(), message: String::new(), outlook };
        self.claude.failure = Some(failure.clone());
        self.hook(heard(Fact::Failed(failure)));
    }

    fn stop(&mut self, words: &str) {
        // One that has nothing left to do loses nothing by a reset that never comes.
        let has_work = self.agent.steps_left > 0 && !matches!(self.setup.temper, Temper::Chatty | Temper::Stubborn);
        self.agent.chose_to_stop = match self.agent.intent {
            Intent::Clueless => !self.agent.has_unread_handoff,
            // No rule can follow an ending that no hook of ours has had its say in.
            Intent::Work if words.is_empty() => {
                self.claude.fails_next_stop_hook
                    || self.claude.subagent
                    || self.hook_dies_in.is_some()
                    || self.disk.is_full
                    || self.claude.next_ruling.is_some()
                    || self.seat().session.halted
                    || self.seat().paused
                    || !self.claude.queue.is_empty()
                    || self.ledger.is_blind
                    || self.claude.is_planning()
            }
            Intent::Work => true,
            _ => !has_work || self.agent.has_no_task,
        };
        // Claude Code overrides the ninth block in a row.
        if !std::mem::take(&mut self.claude.fails_next_stop_hook)
            && self.stop_hook(words)
            && self.claude.blocks_in_a_row < 8
        {
            self.claude.blocks_in_a_row += 1;
            self.note_effort();
            return self.soon(30, Happening::AgentMoves(self.claude.turn));
        }
        if self.claude.is_in_slow_hook {
            self.ledger.states.insert("slow hook");
            self.claude.in_turn = false;
            return self.soon(DEADLINE.as_millis() as i64 * 2, Happening::Settles);
        }
        self.end_turn();
    }

    pub fn tool_ends(&mut self, tool: Tool) {
        let mut batch = Batch::default();
        let is_overdue = self.ledger.dialog_left_at.take().is_some_and(|at| self.now >= at + 30_000);
        let is_excused = self.seat().paused || self.ledger.states.contains("torn") || self.ledger.has_disk_failed;
        self.require(!is_overdue || is_excused, "a dialog has held the work up in spite of `deny_after`");
        self.claude.has_dialog = false;
        match tool {
            Tool::Work => {
                self.check_one_worker();
                self.check_budget();
                self.agent.has_no_task = false;
                (self.ledger.effort, self.agent.knows_more) = (0, true);
                (self.agent.cost, self.ledger.spent) = (self.agent.cost + 1, self.ledger.spent + 1);
                match self.agent.spins_left.checked_sub(1) {
                    Some(left) => self.agent.spins_left = left,
                    None => (self.agent.steps_left, self.ledger.resets_in_vain) = (self.agent.steps_left - 1, 0),
                }
            }
            Tool::WriteCheckpoint => {
                (batch.write_result, batch.has_answered_write) = (Some("denied".into()), true);
                self.write_checkpoint();
            }
            Tool::ReadHandoff => {
                (self.agent.has_unread_handoff, self.agent.intent) = (false, Intent::Work);
                self.read_hook();
            }
        }
        if self.claude.queue.iter().any(|queued| queued.joins_turn && !queued.passes_for_opening) {
            self.hear_input();
        }
        self.claude.queue.retain(|queued| !queued.joins_turn);
        if !self.boundary_hook(tool, batch) {
            (tool == Tool::WriteCheckpoint).then(|| self.ledger.states.insert("cut at the checkpoint"));
            self.agent.chose_to_stop = false;
            return self.end_turn();
        }
        self.soon(30, Happening::AgentMoves(self.claude.turn));
    }

    fn write_checkpoint(&mut self) {
        // A prompt that ends the brake reaches it only with the result of this call.
        let was_braked = self.ledger.quota_ends_at.is_some() || self.ledger.states.contains("stopped");
        let is_released = was_braked && self.agent.intent == Intent::Work;
        self.agent.intent = if is_released { Intent::Work } else { Intent::AwaitReset };
        if self.disk.is_full || self.claude.is_planning() || self.is_heedless() {
            return;
        }
        let is_invalid = self.is_heedless();
        let status = match self.setup.temper {
            _ if is_invalid => None,
            Temper::Chatty => Some(Status::Waiting),
            _ => Some(if self.agent.steps_left == 0 { Status::Done } else { Status::Continue }),
        };
        if status.is_some_and(|status| status != Status::Continue) {
            self.agent.intent = Intent::Work;
        }
        self.ledger.has_written_done |= status == Some(Status::Done);
        self.inbox = Some(Checkpoint { session: self.session(), serial: self.now as u64, status });
        self.agent.knows_more = false;
    }
}
