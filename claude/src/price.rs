//! What a reply costs in US dollars, at the API's list prices.
//!
//! The figures are those that Claude Code 2.1.358 uses for its own `total_cost_usd`, and a live test compares the two.
//! Like that estimate, they know nothing of a subscription, a discount or a cloud provider's own rates.

use std::time::Duration;

/// How long the API keeps what a request has written to the prompt cache. The longer one costs more to write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CacheLife {
    FiveMinutes,
    OneHour,
}

impl CacheLife {
    pub fn duration(self) -> Duration {
        Duration::from_secs(match self {
            Self::FiveMinutes => 300,
            Self::OneHour => 3600,
        })
    }
}

/// The options of a request that raise all of its rates.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Surcharges {
    pub fast_mode: bool,
    /// The request had to be served within the United States.
    pub us_only: bool,
}

/// The tokens of one request, by the rate at which they are billed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Billed {
    /// Neither read from the cache nor written to it.
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write_5m: u64,
    pub cache_write_1h: u64,
    pub surcharges: Surcharges,
}

/// US dollars for one token of each kind.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Rates {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
}

impl Rates {
    pub fn cache_write(self, life: CacheLife) -> f64 {
        match life {
            CacheLife::FiveMinutes => self.input * 1.25,
            CacheLife::OneHour => self.input * 2.0,
        }
    }
}

/// One model's entry in the price list.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Price {
    /// US dollars for a million tokens.
    input: f64,
    output: f64,
    cache_read: f64,
    /// What fast mode multiplies every rate by.
    fast_factor: f64,
    /// A size of prompt, and what every rate is multiplied by for a request that is larger.
    long_prompt: Option<(u64, f64)>,
}

const US_ONLY_FACTOR: f64 = 1.1;

const fn per_million(input: f64, output: f64, cache_read: f64) -> Price {
    Price { input, output, cache_read, fast_factor: 1.0, long_prompt: None }
}

/// Claude Code prices a model that it does not know like its default model, without fast mode. This is that model.
pub const FALLBACK_MODEL: &str = "claude-opus-5-6";
pub const FALLBACK: Price = per_million(4.0, 20.0, 0.2);

impl Price {
    /// `None` for a model that is not on the list. A new version is never taken for an earlier one.
    pub fn of(model: &str) -> Option<Self> {
        let (family, major, minor) = family_and_version(model)?;
        Some(match (family.as_str(), major, minor) {
            ("fable" | "mythos", 5, 2) => Self { fast_factor: 2.0, ..per_million(8.0, 40.0, 0.2) },
            ("fable" | "mythos", 5, 1) => per_million(10.0, 50.0, 0.25),
            ("fable" | "mythos", 5, 0) => per_million(10.0, 50.0, 1.0),
            ("opus", 5, 5 | 6) => Self { fast_factor: 2.0, ..per_million(4.0, 20.0, 0.2) },
            ("opus", 5, 0) | ("opus", 4, 8) => Self { fast_factor: 2.0, ..per_million(5.0, 25.0, 0.5) },
            ("opus", 4, 6 | 7) => Self { fast_factor: 6.0, ..per_million(5.0, 25.0, 0.5) },
            ("opus", 4, 5) => per_million(5.0, 25.0, 0.5),
            ("opus", 4, 0 | 1) => per_million(15.0, 75.0, 1.5),
            ("sonnet", 5, 5 | 6) => per_million(2.0, 10.0, 0.1),
            ("sonnet", 5, 0) => per_million(2.0, 10.0, 0.2),
            ("sonnet", 4, 0 | 5 | 6) | ("sonnet", 3, 5 | 7) => per_million(3.0, 15.0, 0.3),
            ("haiku", 5, 5) => Self { long_prompt: Some((100_000, 5.0)), ..per_million(0.1, 0.5, 0.01) },
            ("haiku", 4, 5) => per_million(1.0, 5.0, 0.1),
            ("haiku", 3, 5) => per_million(0.8, 4.0, 0.08),
            _ => return None,
        })
    }

    /// For a request with so many tokens of input, cached or not.
    pub fn rates(self, prompt_tokens: u64, surcharges: Surcharges) -> Rates {
        let factors = [
            surcharges.fast_mode.then_some(self.fast_factor),
            surcharges.us_only.then_some(US_ONLY_FACTOR),
            self.long_prompt.filter(|(above, _)| prompt_tokens > *above).map(|(_, factor)| factor),
        ];
        let scale = factors.into_iter().flatten().product::<f64>() / 1e6;
        Rates { input: self.input * scale, output: self.output * scale, cache_read: self.cache_read * scale }
    }

    pub fn usd(self, billed: &Billed) -> f64 {
        let prompt = [billed.input, billed.cache_read, billed.cache_write_5m, billed.cache_write_1h];
        let rates = self.rates(prompt.into_iter().fold(0, u64::saturating_add), billed.surcharges);
        billed.input as f64 * rates.input
            + billed.output as f64 * rates.output
            + billed.cache_read as f64 * rates.cache_read
            + billed.cache_write_5m as f64 * rates.cache_write(CacheLife::FiveMinutes)
            + billed.cache_write_1h as f64 * rates.cache_write(CacheLife::OneHour)
    }
}

/// `None` if the model's price is not known.
pub fn usd(model: &str, billed: &Billed) -> Option<f64> {
    Some(Price::of(model)?.usd(billed))
}

/// Reads an id as any provider spells it. All of these are `("sonnet", 4, 5)`: `claude-sonnet-4-5-20250929`,
/// `claude-sonnet-4-5[1m]`, Bedrock's `us.anthropic.claude-sonnet-4-5-20250929-v1:0`, Vertex's
/// `claude-sonnet-4-5@20250929`, and a gateway's `anthropic/claude-sonnet-4.5`. Older ids have the version first.
fn family_and_version(model: &str) -> Option<(String, u8, u8)> {
    let model = model.to_ascii_lowercase();
    let name = model.rsplit_once("claude-")?.1.trim_end_matches("[1m]").trim_end_matches("-latest");
    let is_number = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit());
    let is_date_or_revision =
        |word: &str| (word.len() == 8 && is_number(word)) || word.strip_prefix('v').is_some_and(is_number);
    let words = name.split(['-', '.', '@', ':']).take_while(|word| !is_date_or_revision(word));
    let (version, family): (Vec<&str>, Vec<&str>) = words.partition(|word| is_number(word));
    match (&family[..], &version[..]) {
        ([family], [major]) => Some(((*family).into(), major.parse().ok()?, 0)),
        ([family], [major, minor]) => Some(((*family).into(), major.parse().ok()?, minor.parse().ok()?)),
        _ => None,
    }
}
