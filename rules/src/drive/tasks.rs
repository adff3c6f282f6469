//! What a Stop and a prompt do about the task list: reviewing what is ticked, and keeping a worker's question.

use super::driver::{Driver, creator_record};
use super::world::World;
use crate::chain::{Chain, Event, KeptQuestion, question_in, request_in};
use crate::error::Result;
use crate::notice::{Notice, Topic};
use crate::seat::Seat;
use crate::text;
use crate::watcher::{Message, Review};

const MAX_QUESTION: usize = 1200;

/// Whether a prompt speaks of `TODO.md`, the todo list or the task list.
pub(super) fn names_task_list(prompt: &str) -> bool {
    let words = prompt.to_lowercase().replace(['-', '_'], " ").replace("to do list", "todo list");
    ["todo.md", "todo list", "task list", "ctxswitch task"].iter().any(|name| words.contains(name))
        || prompt.contains("the TODO")
}

impl<W: World> Driver<'_, W> {
    /// A session in which the user has only asked a quick question is not sent to the list.
    fn works_through_list(&self) -> bool {
        let is_told = |chain: &Chain| {
            let opened_for_it =
                |session| creator_record(self.store, chain, session).is_some_and(|it| it.request.is_new_session());
            chain.names_list || chain.sessions.keys().any(opened_for_it)
        };
        self.chain().is_ok_and(|chain| is_told(&chain)) || self.world.has_claimed_tasks(&self.seat)
    }

    /// Returns how many tasks are finished, if there is one to send the agent on to. With a checkpoint on its way, the
    /// review is left to the next session.
    pub(super) fn review_tasks(&mut self) -> Result<Option<usize>> {
        if !(self.settings.keep_going && self.works_through_list()) {
            return Ok(None);
        }
        self.world.task_warnings(&self.seat).iter().for_each(|warning| self.tell_once(warning));
        let Seat { session, paused, workers, watcher, .. } = &self.seat;
        // At such a Stop the agent would not be told the result.
        let yields = *paused || session.halted || session.has_undelivered_input() || session.is_planning();
        let is_free = !yields && workers.running().is_empty() && watcher.open_ask().is_none();
        if self.world.has_ticked_tasks(&self.seat)? && is_free {
            self.release()?;
            match self.world.review_tasks(&self.seat) {
                Ok(review) => self.around.reviewed = Some(review),
                Err(error) => self.warn_once(&error.in_full())?,
            }
        }
        let finished = self.world.finished_tasks(&self.seat)?;
        let reply = self.stop.as_ref().and_then(|stop| stop.last_reply.clone()).unwrap_or_default();
        match request_in(&reply).filter(|_| is_free && finished.is_some()) {
            Some(question) => self.keep_question(question),
            None => Ok(finished),
        }
    }

    /// The agent is about to be sent on, so its question goes to the user, and the tasks that it holds are set aside.
    fn keep_question(&mut self, question: &str) -> Result<Option<usize>> {
        let tasks = self.world.held_tasks(&self.seat)?;
        let text = self.settings.keep_prompts.then(|| text::abridge(question, MAX_QUESTION));
        let kept = KeptQuestion { tasks, text };
        let is_new = !self.chain()?.kept_questions.contains(&kept);
        is_new.then(|| self.log_event(Event::QuestionKept(kept.clone()))).transpose()?;
        self.world.set_tasks_aside(&self.seat, &kept.tasks)?;
        self.around.reviewed = self.around.reviewed.or((!kept.tasks.is_empty()).then_some(Review::Closed));
        let finished = self.world.finished_tasks(&self.seat)?;
        // Where the agent stops at a plain question, the supervisor says so.
        if is_new && (finished.is_some() || question_in(question).is_none()) {
            let notice = Notice::quoting(Topic::Question, &self.seat, "the agent has a question", kept.text.as_deref());
            self.world.announce(&Notice { task: kept.tasks.first().cloned(), ..notice });
        }
        Ok(finished)
    }

    /// The user has spoken, so the tasks that waited for that are the agent's again. It asks anew what is still open.
    pub(super) fn take_up_kept_questions(&mut self) -> Result<()> {
        let kept = self.chain()?.kept_questions.clone();
        if kept.is_empty() {
            return Ok(());
        }
        self.world.take_tasks_up(&self.seat, &Vec::from_iter(kept.iter().flat_map(|kept| kept.tasks.clone())));
        self.reply.to_model.push(Message::QuestionsKept(kept));
        self.log_event(Event::QuestionsAnswered)
    }
}
