//! The prices and the cache that applied to each past reply, and what had to be assumed of them.

use std::collections::BTreeMap;

use ctxswitch_claude::price::{self, CacheLife, Price, Rates, Surcharges};
use ctxswitch_claude::transcript::spending::Reply;
use serde::Serialize;

/// The terms on which one reply was billed.
#[derive(Clone, Copy)]
pub(super) struct Tariff {
    /// Tells the models of a history apart. Each has a cache of its own.
    pub model: usize,
    pub cache_life: CacheLife,
    price: Price,
    surcharges: Surcharges,
}

impl Tariff {
    pub fn rates(&self, context: f64) -> Rates {
        self.price.rates(context as u64, self.surcharges)
    }
}

/// One model's part in the history.
#[derive(Debug, Clone, Serialize)]
pub struct ModelUse {
    /// `None` for the replies that name no model.
    pub model: Option<String>,
    pub replies: usize,
    /// If not, it was priced as [`Pricing::assumed_model`].
    pub price_known: bool,
    /// Before any surcharge.
    pub usd_per_million: PerMillion,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct PerMillion {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write_5m: f64,
    pub cache_write_1h: f64,
}

impl PerMillion {
    fn of(price: Price) -> Self {
        let rates = price.rates(0, Surcharges::default());
        // To a hundredth of a cent, which hides the error of the division and keeps every listed figure.
        let scaled = |rate: f64| (rate * 1e10).round() / 1e4;
        Self {
            input: scaled(rates.input),
            output: scaled(rates.output),
            cache_read: scaled(rates.cache_read),
            cache_write_5m: scaled(rates.cache_write(CacheLife::FiveMinutes)),
            cache_write_1h: scaled(rates.cache_write(CacheLife::OneHour)),
        }
    }
}

/// How many replies had each kind of cache.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct CacheUse {
    pub one_hour: usize,
    pub five_minutes: usize,
    /// Those of sessions that never say. They are given five minutes.
    pub assumed: usize,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Pricing {
    pub models: Vec<ModelUse>,
    /// The model whose price stands in for those that are not known. `None` if all are known.
    pub assumed_model: Option<&'static str>,
    pub cache: CacheUse,
    /// What the replies cost as they really ran, leaving out those whose price is not known.
    pub spent_usd: f64,
    /// Each model's place in `models`.
    #[serde(skip)]
    places: BTreeMap<Option<String>, usize>,
}

impl Pricing {
    /// Counts the replies of one session, and returns the tariff of each.
    pub(super) fn add_session(&mut self, replies: &[Reply]) -> Vec<Tariff> {
        // A reply that writes nothing to the cache does not say which kind it has, so the last one that did counts.
        let mut cache_life = replies.iter().find_map(|reply| reply.cache_life);
        let mut tariffs = Vec::with_capacity(replies.len());
        for reply in replies {
            cache_life = reply.cache_life.or(cache_life);
            match cache_life {
                Some(CacheLife::OneHour) => self.cache.one_hour += 1,
                Some(CacheLife::FiveMinutes) => self.cache.five_minutes += 1,
                None => self.cache.assumed += 1,
            }
            let listed = reply.model.as_deref().and_then(Price::of);
            self.spent_usd += reply.usd.unwrap_or(0.0);
            tariffs.push(Tariff {
                model: self.count_reply_of(&reply.model, listed),
                cache_life: cache_life.unwrap_or(CacheLife::FiveMinutes),
                price: listed.unwrap_or(price::FALLBACK),
                surcharges: reply.billed.surcharges,
            });
        }
        tariffs
    }

    /// Returns the model's place in `models`.
    fn count_reply_of(&mut self, model: &Option<String>, listed: Option<Price>) -> usize {
        let place = *self.places.entry(model.clone()).or_insert(self.models.len());
        if place == self.models.len() {
            let usd_per_million = PerMillion::of(listed.unwrap_or(price::FALLBACK));
            self.models.push(ModelUse {
                model: model.clone(),
                replies: 0,
                price_known: listed.is_some(),
                usd_per_million,
            });
        }
        if listed.is_none() {
            self.assumed_model = Some(price::FALLBACK_MODEL);
        }
        self.models[place].replies += 1;
        place
    }

    /// US dollars for a plain token of input, averaged over the replies.
    pub(super) fn mean_input_rate(&self) -> f64 {
        let sum: f64 = self.models.iter().map(|used| used.usd_per_million.input * used.replies as f64).sum();
        sum / 1e6 / self.models.iter().map(|used| used.replies).sum::<usize>().max(1) as f64
    }
}
