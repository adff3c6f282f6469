//! Playing the work again, with the context emptied at another size.

use std::time::Duration;

use ctxswitch_rules::limit::Tokens;
use serde::Serialize;

use super::history::History;
use super::tariff::Tariff;

/// A longer pause between two replies is not counted as time at work.
const LONGEST_STEP: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Copy)]
pub struct Policy {
    /// `None` leaves it to auto-compact.
    pub limit: Option<Tokens>,
    pub min_growth: Tokens,
    pub compacts_at: Tokens,
}

#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Bill {
    pub limit: Option<Tokens>,
    /// All input that the API sees, cached or not.
    pub input_tokens: u64,
    /// What input and output cost, as a number of plain tokens of input at the history's mean price for those.
    pub weighted_tokens: u64,
    /// What they cost at list prices.
    pub usd: f64,
    pub resets: u32,
    pub compactions: u32,
    /// Of the two together.
    pub per_hour: f64,
}

#[derive(Default)]
struct Meter {
    input: f64,
    usd: f64,
    cached: f64,
}

impl Meter {
    /// So many requests, over which the context grows evenly from `first` to `last`.
    fn charge(&mut self, tariff: &Tariff, requests: f64, first: f64, last: f64, output: f64) {
        if requests > 0.0 {
            let (input, written) = (requests * (first + last) / 2.0, (last - self.cached).max(0.0));
            self.input += input;
            let rates = tariff.rates(last);
            self.usd += (input - written).max(0.0) * rates.cache_read
                + written * rates.cache_write(tariff.cache_life)
                + output * rates.output;
            self.cached = last;
        }
    }
}

impl History {
    pub fn replies(&self) -> usize {
        self.works.iter().map(|work| work.steps.len()).sum()
    }

    pub fn time_at_work(&self) -> Duration {
        self.works.iter().flat_map(|work| &work.steps).map(|step| step.gap.min(LONGEST_STEP)).sum()
    }

    pub fn replay(&self, policy: Policy) -> Bill {
        let (mut bill, mut meter, overhead) =
            (Bill { limit: policy.limit, ..Bill::default() }, Meter::default(), self.overhead);
        for work in &self.works {
            let (mut context, mut replies_since_ask) = (work.base, None);
            meter.cached = 0.0;
            for (index, step) in work.steps.iter().enumerate() {
                let (tariff, before) = (&step.tariff, &work.steps[index.saturating_sub(1)].tariff);
                if step.gap > before.cache_life.duration() || tariff.model != before.model {
                    meter.cached = 0.0;
                }
                meter.charge(tariff, 1.0, context, context, step.output);
                let is_over =
                    |limit: Tokens| context >= limit.0 as f64 && context - work.base >= policy.min_growth.0 as f64;
                replies_since_ask =
                    replies_since_ask.map(|count| count + 1.0).or(policy.limit.is_some_and(is_over).then_some(0.0));
                context = (context + step.growth).max(work.base);
                let (mut fresh, mut reading_replies) = (work.base, overhead.reading_replies);
                if index + 1 == work.steps.len() {
                    break;
                } else if replies_since_ask >= Some(overhead.replies_after_ask.round()) {
                    meter.charge(
                        tariff,
                        overhead.checkpoint_replies,
                        context,
                        context + overhead.checkpoint_growth,
                        overhead.checkpoint_output,
                    );
                    bill.resets += 1;
                } else if context >= policy.compacts_at.0 as f64 {
                    meter.charge(tariff, 1.0, context, context, overhead.summary_tokens);
                    reading_replies -= overhead.handoff_replies;
                    (fresh, bill.compactions) = (fresh + overhead.summary_tokens, bill.compactions + 1);
                } else {
                    continue;
                }
                let read_before_last = overhead.reading_tokens * (1.0 - 1.0 / reading_replies.max(1.0));
                meter.cached = 0.0;
                meter.charge(tariff, reading_replies, fresh, fresh + read_before_last, 0.0);
                (context, replies_since_ask) = (fresh + overhead.reading_tokens, None);
            }
        }
        let hours = self.time_at_work().as_secs_f64().max(1.0) / 3600.0;
        Bill {
            input_tokens: meter.input as u64,
            weighted_tokens: (meter.usd / self.pricing.mean_input_rate()).round() as u64,
            usd: meter.usd,
            per_hour: f64::from(bill.resets + bill.compactions) / hours,
            ..bill
        }
    }
}
