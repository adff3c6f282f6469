//! The supervisor's record of a chain: its phases, its context, its cost and its tasks. It also tells the user when
//! the agent has finished, or has a question.

use std::collections::HashSet;

use ctxswitch_claude::process::Role;
use ctxswitch_claude::transcript::spending;
use ctxswitch_rules::journal::{Happening, Phase, question_in};
use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::notice::{Notice, Topic};
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::watcher::RunState;
use ctxswitch_rules::{Activity, SessionId, Turn, text};
use ctxswitch_sys::alert;
use ctxswitch_tasks::Board;

use crate::context::Context;
use crate::{summary, telemetry};

#[derive(Default)]
pub(crate) struct Chronicle {
    /// The size that is in the journal.
    tokens: Option<Tokens>,
    /// The latest session whose final cost is on record.
    costed: Option<SessionId>,
    /// The tasks that were done at the last look, if there has been one.
    done: Option<HashSet<String>>,
}

impl Chronicle {
    /// Returns whether to look again soon.
    pub fn attend(&mut self, context: &Context, seat: &Seat) -> bool {
        let (store, session, watcher) = (&context.store, &seat.session, seat.watcher());
        let id = store.chain_of(&session.id);
        let words = || summary::last_words(store, &session.id, session.transcript.as_deref(), false);
        let phase = Phase::of(seat, words);
        let is_gone = *watcher.run_state() == RunState::Gone;
        // Another Stop hook may yet send the agent on.
        let is_unsettled = matches!(phase, Phase::Finished | Phase::Question)
            && telemetry::observe(seat).activity == Some(Activity::Busy);
        let ended = if is_gone { Some(&session.id) } else { seat.previous_session() }
            .filter(|ended| self.costed.as_ref() != Some(ended));
        let cost = ended
            .zip(session.transcript.as_ref())
            .and_then(|(ended, path)| spending::totals(&path.with_file_name(format!("{ended}.jsonl"))));
        self.costed = ended.filter(|_| cost.is_some()).or(self.costed.as_ref()).cloned();
        let changed = store.change_chain(&id, |chain| {
            ended.zip(cost).into_iter().for_each(|(ended, cost)| chain.note_final_cost(ended, cost.usd));
            // How a process has ended is found out later.
            (chain.launched.seat == seat.id && !is_gone).then_some(())?;
            chain.given_name = Role::of(&seat.place.claude_dir, seat.id.pid)
                .given_name()
                .map(String::from)
                .or(chain.given_name.take());
            (chain.branch, chain.terminal) = (summary::branch_of(seat), alert::terminal_of(seat.id.pid));
            Some(!is_unsettled && store.enter_phase(chain, phase))
        });
        let Some(has_changed) = changed.ok().flatten().flatten() else { return false };
        let tokens = session
            .reading
            .map(|reading| reading.tokens)
            .filter(|tokens| self.tokens.replace(*tokens) != Some(*tokens));
        let context_size =
            tokens.map(|tokens| Happening::Context { tokens, limit: seat.limit(context.config.limit.at) });
        context_size
            .into_iter()
            .chain(self.ticked(context, seat))
            .for_each(|happening| drop(store.add_to_journal(&id, happening)));

        let words = || context.config.keep_prompts.then(words).flatten();
        let question = || words().map(|words| question_in(&words).unwrap_or(&words).to_owned());
        let has_worked = session.counts.work > 0 || session.successor.is_some();
        let notice = match phase {
            _ if !has_changed || session.turn != Turn::Over => None,
            Phase::Question if *watcher.run_state() != RunState::Idle => {
                Some(Notice::waiting(seat, "the agent is waiting for you", question().as_deref()))
            }
            // The caller of a headless run has its result.
            _ if seat.place.is_headless_run() && phase == Phase::Question => None,
            Phase::Question => {
                Some(Notice::quoting(Topic::Question, seat, "the agent has a question", question().as_deref()))
            }
            Phase::Finished if has_worked => {
                Some(Notice::quoting(Topic::Finished, seat, "the agent has finished", words().as_deref()))
            }
            _ => None,
        };
        notice.iter().for_each(|notice| context.announce(notice));
        is_unsettled
    }

    fn ticked(&mut self, context: &Context, seat: &Seat) -> Vec<Happening> {
        let board = Board::find(&context.store, &seat.place.project);
        let Ok(tasks) = (if board.list().exists() { board.finished_by(seat.id) } else { Ok(Vec::new()) }) else {
            return Vec::new();
        };
        let before = self.done.replace(tasks.iter().map(|task| task.id.to_string()).collect());
        let new =
            tasks.iter().filter(|task| before.as_ref().is_some_and(|before| !before.contains(&task.id.to_string())));
        let describe = |text: &str| Happening::Ticked {
            text: text::one_line(&text::clip(text.lines().next().unwrap_or_default(), 200)),
        };
        new.map(|task| if context.config.keep_prompts { describe(&task.text) } else { describe(&task.id.to_string()) })
            .collect()
    }
}
