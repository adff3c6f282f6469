//! The Watcher's rules for a turn that has ended without the agent's choosing: which are tried again, when, and how often.

use std::time::Duration;

use super::asking::TURN_GRACE;
use super::signals::{Effect, Step, UsageLimit};
use super::state::{Errand, Need, Outage, RunState, Watcher};
use crate::clock::Uptime;
use crate::hash::Sha256;
use crate::reset::Forced;
use crate::seat::{ApiFailure, Outlook};

const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// Before the one retry of a request that was refused. Time does not mend that.
const CONFIRMATION_WAIT: Duration = Duration::from_secs(1);
/// The transcript needs this long to say whether Claude Code waits for a usage limit by itself.
const TRANSCRIPT_LAG: Duration = Duration::from_secs(2);
/// Claude Code continues a few minutes after its limit has passed. After this long we do.
const CONTINUATION_WAIT: Duration = Duration::from_secs(300);
/// How many tries an ending gets that may or may not pass.
const FEW_TRIES: u8 = 3;
/// After this many calls, an empty reply has nothing to do with the one before.
const CALLS_TO_RECOVER: u64 = 10;

impl Outage {
    fn retry_at(&self) -> Uptime {
        self.next_try.max(self.lifts_at.unwrap_or_default())
    }
}

impl Watcher {
    /// Whether it is stopped by an error, and the next try is still to come.
    pub(super) fn awaits_retry(&self) -> bool {
        self.owed().is_some_and(|owed| owed.errand == Errand::Retry)
    }

    /// When that try comes, unless it has gone out.
    pub fn retry_at(&self) -> Option<Uptime> {
        self.outage.as_ref().filter(|_| self.awaits_retry()).map(Outage::retry_at)
    }

    pub(super) fn awaits_usage_limit(&self) -> bool {
        self.awaits_retry()
            && self.outage.as_ref().is_some_and(|it| it.outlook == Outlook::UsageLimit || it.lifts_at.is_some())
    }

    /// Whether an error is being retried, with nothing else in the way.
    pub fn waits_only_for_api(&self) -> bool {
        let has_just_come_due = |owed: &super::Owed| self.awaits_usage_limit() && !owed.reported;
        self.outage.is_some() && self.owed().is_none_or(|owed| !owed.is_held_back() || has_just_come_due(owed))
    }

    /// Up to half of `wait` more, and up to two seconds for a short one, so that sessions do not all try at once.
    fn jitter(&self, wait: Duration, failures: u32) -> Duration {
        let hash = Sha256::of(format!("{} {failures}", self.session));
        let share = u64::from_str_radix(hash.short(), 16).unwrap_or(0) % 1000;
        (wait / 2).max(wait.min(Duration::from_secs(1)) * 2) * share as u32 / 1000
    }

    pub(super) fn failed(&mut self, ApiFailure { kind, message, outlook }: ApiFailure, step: &mut Step<'_>) {
        self.turn_cut_short(Need::ApiError, step);
        self.api_message.clone_from(&message);
        let (policy, earlier) = (step.policy.retry, self.outage.take());
        // One refusal may be chance, or something that Claude Code mends in the next request.
        let is_unconfirmed = outlook == Outlook::Refused
            && policy.enabled
            && !earlier.as_ref().is_some_and(|outage| outage.outlook.is_cured_by_reset());
        // A usage limit always passes, so no time is counted towards giving up until it has.
        let since = |outage: &Outage| match outlook {
            _ if step.policy.is_headless => outage.since,
            _ if [outlook, outage.outlook].contains(&Outlook::UsageLimit) => step.now,
            _ => outage.since.max(outage.lifts_at.unwrap_or_default().min(step.now)),
        };
        let (since, failures, doubts) = earlier.map_or((step.now, 0, 0), |it| (since(&it), it.failures, it.doubts));
        let doubts = doubts.saturating_add((outlook == Outlook::Doubtful).into());
        let is_forced = match outlook {
            Outlook::ContextFull => self.force_for_refusal(Forced::ContextFull, step),
            Outlook::Refused => !is_unconfirmed && self.force_for_refusal(Forced::Refused, step),
            _ => false,
        };
        let can_pass = match outlook {
            Outlook::Passes | Outlook::UsageLimit => true,
            Outlook::Doubtful => doubts <= FEW_TRIES,
            Outlook::ContextFull | Outlook::Refused => is_forced || is_unconfirmed,
            Outlook::NeedsUser => false,
        };
        let stopped = format!("an API error ({kind}) has stopped the session: {message}");
        if !(can_pass && policy.enabled && step.now.since(since) < policy.give_up) {
            let tried = if failures > 0 { format!(", and {failures} retries have not helped") } else { String::new() };
            return step.effects.extend((!is_forced || failures > 0).then(|| Effect::NotifyOfError(stopped + &tried)));
        }
        let wait = policy.first_wait.saturating_mul(1 << failures.min(16)).min(LONGEST_WAIT.max(policy.first_wait));
        let wait = if is_unconfirmed { wait.min(CONFIRMATION_WAIT) } else { wait };
        let least = if outlook == Outlook::UsageLimit { TRANSCRIPT_LAG } else { Duration::ZERO };
        let next_try = step.now + (wait + self.jitter(wait, failures)).max(least);
        if failures == 0 && !is_forced {
            let is_held = step.seen.paused || step.seen.session.is_halted_by_user();
            let retried = format!("an API error ({kind}) is being retried: {message}");
            step.emit(Effect::NotifyOfError(if is_held { stopped } else { retried }));
        }
        let (failures, failed_at) = (failures.saturating_add(1), step.now);
        self.outage = Some(Outage {
            since,
            failures,
            next_try,
            outlook,
            failed_at,
            doubts,
            lifts_at: None,
            is_left_to_us: false,
        });
        self.await_retry(step);
    }

    /// What a session that an error has stopped waits for: its retry, or else the user.
    pub(super) fn await_retry(&mut self, step: &Step<'_>) {
        match self.outage.as_ref().map(Outage::retry_at) {
            Some(at) => self.owe(Errand::Retry, at.since(step.now), step).since = at,
            None => self.run = RunState::NeedsUser(Need::ApiError),
        }
    }

    /// When the transcript will have said how long a usage limit lasts.
    pub(super) fn limit_is_known_at(&self, now: Uptime) -> Option<Uptime> {
        let outage = self.outage.as_ref().filter(|_| self.awaits_usage_limit())?;
        Some(outage.failed_at + TRANSCRIPT_LAG).filter(|at| *at > now)
    }

    /// Puts the retry off until a known limit has passed, and until Claude Code has had its turn if it waits too.
    pub(super) fn heed_usage_limit(&mut self, step: &mut Step<'_>) {
        let is_waiting = self.awaits_retry() && step.seen.session.halted && self.limit_is_known_at(step.now).is_none();
        let Some(outage) = self.outage.clone().filter(|_| is_waiting) else { return };
        // With no transcript to say otherwise, Claude Code is taken to be waiting.
        let reset_ago = step.now.since(outage.failed_at);
        let unknown = UsageLimit { is_awaited: true, resets_in: Duration::ZERO, reset_ago };
        let Some(limit) = step.seen.around.usage_limit.or((outage.outlook == Outlook::UsageLimit).then_some(unknown))
        else {
            return;
        };
        let grace = if limit.is_awaited && !outage.is_left_to_us { CONTINUATION_WAIT } else { Duration::ZERO };
        let wait = (limit.resets_in + grace).saturating_sub(limit.reset_ago);
        let lifts_at = step.now + wait + self.jitter(step.policy.retry.first_wait, outage.failures);
        let has_moved = |known: Uptime| known.since(lifts_at).max(lifts_at.since(known)) > TRANSCRIPT_LAG;
        if wait.is_zero() {
        } else if step.policy.is_headless && lifts_at.since(outage.since) > step.policy.retry.give_up {
            let why = format!("a usage limit outlasts `retry.give_up`, so the run ends: {}", self.api_message);
            step.emit(Effect::NotifyOfError(why));
            (self.run, self.outage) = (RunState::NeedsUser(Need::ApiError), None);
        } else if outage.lifts_at.is_none_or(has_moved) {
            self.outage = Some(Outage { lifts_at: Some(lifts_at), ..outage });
            self.await_retry(step);
        }
    }

    pub(super) fn take_over_limit_wait(&mut self, step: &mut Step<'_>) {
        let is_waiting = self.awaits_retry();
        if let Some(outage) = self.outage.as_mut().filter(|_| is_waiting) {
            (outage.is_left_to_us, outage.lifts_at) = (true, None);
            self.await_retry(step);
            self.heed_usage_limit(step);
        }
    }

    /// Esc between turns calls off whatever the screen says that we wait for.
    pub(super) fn escaped(&mut self, step: &mut Step<'_>) {
        if (self.awaits_retry() && step.seen.session.halted) || self.awaited_quota().is_some() {
            (self.run, self.outage) = (RunState::NeedsUser(Need::Interrupted), None);
            step.emit(Effect::TellUser(
                "it does not go on by itself now. Send it a prompt when you want it to.".into(),
            ));
        }
    }

    /// At a Stop that nothing else follows.
    pub(super) fn follow_empty_reply(&mut self, step: &mut Step<'_>) {
        let (seen, (earlier, calls_then)) = (step.seen, self.empty_replies);

        if !seen.around.is_reply_empty {
            self.empty_replies = (0, 0);
        } else if step.policy.retry.enabled && !seen.is_held_by_user() && seen.workers.is_empty() {
            let calls = seen.session.counts.work;
            let count = if calls >= calls_then + CALLS_TO_RECOVER { 1 } else { earlier.saturating_add(1) };
            self.empty_replies = (count, calls);
            match count {
                ..=FEW_TRIES => _ = self.owe(Errand::AfterEmptyReply, TURN_GRACE, step),
                _ => self.need_restart(format!("its last {count} replies were empty"), step),
            }
        }
    }
}
