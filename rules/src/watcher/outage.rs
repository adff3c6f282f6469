//! The Watcher's rules for API errors: which are retried, when, and for how long.

use std::time::Duration;

use super::signals::{Effect, Step, UsageLimit};
use super::state::{Errand, Need, Outage, RunState, Watcher};
use crate::hash::Sha256;
use crate::reset::{Cause, Forced, Reason};
use crate::seat::{ApiFailure, Outlook};

const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// Before the one retry of a request that was refused. Time does not mend that.
const CONFIRMATION_WAIT: Duration = Duration::from_secs(1);
/// The transcript needs this long to say whether Claude Code waits for a usage limit by itself.
const TRANSCRIPT_LAG: Duration = Duration::from_secs(2);
/// While Claude Code waits for a usage limit.
const LOOK_EVERY: Duration = Duration::from_secs(60);
/// Claude Code continues a few minutes after its limit has passed. After this long it will not.
const CONTINUATION_WAIT: Duration = Duration::from_secs(900);

impl Watcher {
    /// Whether it is stopped by an error, and the next try is still to come.
    pub(super) fn awaits_retry(&self) -> bool {
        self.owed().is_some_and(|owed| owed.errand == Errand::Retry)
    }

    /// Whether an error is being retried, with nothing else in the way.
    pub fn waits_only_for_api(&self) -> bool {
        let held = self.owed().filter(|owed| owed.is_held_back()).and_then(|owed| owed.held.as_ref());
        self.outage.is_some() && held.is_none_or(|held| held.cause == Cause::ApiError)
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
        let (since, failures) = earlier.map_or((step.now, 0), |outage| (outage.since, outage.failures));
        let is_forced = match outlook {
            Outlook::ContextFull => self.force_for_refusal(Forced::ContextFull, step),
            Outlook::Refused => !is_unconfirmed && self.force_for_refusal(Forced::Refused, step),
            _ => false,
        };
        let can_pass = is_forced || is_unconfirmed || matches!(outlook, Outlook::Passes | Outlook::UsageLimit);
        let stopped = format!("an API error ({kind}) has stopped the session: {message}");
        if !(can_pass && policy.enabled && step.now.since(since) < policy.give_up) {
            let tried = if failures > 0 { format!(", and {failures} retries have not helped") } else { String::new() };
            return step.effects.extend((!is_forced || failures > 0).then(|| Effect::Notify(stopped + &tried)));
        }
        let wait = policy.first_wait.saturating_mul(1 << failures.min(16)).min(LONGEST_WAIT.max(policy.first_wait));
        let wait = if is_unconfirmed { wait.min(CONFIRMATION_WAIT) } else { wait };
        let least = if outlook == Outlook::UsageLimit { TRANSCRIPT_LAG } else { Duration::ZERO };
        let next_try = step.now + (wait + self.jitter(wait, failures)).max(least);
        if failures == 0 && !is_forced {
            let is_held = step.seen.paused || step.seen.session.is_halted_by_user();
            let retried = format!("an API error ({kind}) is being retried: {message}");
            step.emit(if is_held { Effect::Notify(stopped) } else { Effect::NotifyOfRetry(retried) });
        }
        self.outage = Some(Outage { since, failures: failures + 1, next_try, outlook });
        self.await_retry(step);
    }

    /// What a session that an error has stopped waits for: its retry, or else the user.
    pub(super) fn await_retry(&mut self, step: &Step<'_>) {
        match self.outage.as_ref().map(|outage| outage.next_try) {
            Some(at) => self.owe(Errand::Retry, at.since(step.now), step).since = at,
            None => self.run = RunState::NeedsUser(Need::ApiError),
        }
    }

    /// Puts a retry that is due off until a known limit has passed. Where Claude Code waits itself, none goes out.
    pub(super) fn heed_usage_limit(&mut self, step: &mut Step<'_>) {
        let is_due = self.owed().is_some_and(|owed| owed.errand == Errand::Retry && owed.next_try <= step.now);
        let Some(outage) = self.outage.clone().filter(|_| is_due && step.seen.session.halted) else { return };
        // With no transcript to say otherwise, Claude Code is taken to be waiting.
        let unknown = UsageLimit { is_awaited: true, resets_in: Duration::ZERO, reset_ago: Duration::ZERO };
        let Some(limit) = step.seen.around.usage_limit.or((outage.outlook == Outlook::UsageLimit).then_some(unknown))
        else {
            return;
        };
        let is_hopeless = match limit.is_awaited {
            true => {
                limit.reset_ago >= CONTINUATION_WAIT
                    || (limit == unknown && step.now.since(outage.since) >= step.policy.retry.give_up)
            }
            false => {
                (step.now + limit.resets_in).since(outage.since) > step.policy.retry.give_up
                    && !limit.resets_in.is_zero()
            }
        };
        if is_hopeless {
            step.emit(Effect::Notify(format!(
                "a usage limit has stopped the session, and it needs a prompt: {}",
                self.api_message
            )));
            (self.run, self.outage) = (RunState::NeedsUser(Need::ApiError), None);
        } else if limit.is_awaited {
            let owed = self.owe(Errand::Retry, LOOK_EVERY, step);
            owed.held =
                Some(Reason::new(Cause::ApiError, "Claude Code waits for its usage limit, and continues by itself"));
        } else if !limit.resets_in.is_zero() {
            let wait = limit.resets_in + self.jitter(step.policy.retry.first_wait, outage.failures);
            self.outage = Some(Outage { next_try: step.now + wait, ..outage });
            self.await_retry(step);
        }
    }
}
