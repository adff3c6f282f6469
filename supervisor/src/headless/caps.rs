//! `--max-turns` and `--max-budget-usd`. Claude Code counts both afresh after a clear, so the chain's count is ours.

use std::str::FromStr;

use ctxswitch_claude::options::Options;
use ctxswitch_claude::stream::Cutoff;

#[derive(Debug, Clone, Copy)]
pub(super) struct Caps {
    turns: Option<u64>,
    usd: Option<f64>,
}

impl Caps {
    /// `None` if one is given and is no number.
    pub fn of(options: &Options) -> Option<Self> {
        fn number<T: FromStr>(value: Option<&str>) -> Option<Option<T>> {
            value.map(|value| value.trim().parse()).transpose().ok()
        }
        // Claude Code takes zero turns for no limit.
        let turns = number(options.value("--max-turns"))?.filter(|turns| *turns > 0);
        Some(Self { turns, usd: number(options.value("--max-budget-usd"))? })
    }

    /// What forbids a further reply from the model. The cost is asked for only if it matters.
    pub fn reached(&self, replies: u64, usd: impl FnOnce() -> f64) -> Option<Cutoff> {
        self.over_budget(usd).or(self.turns.filter(|most| replies >= *most).map(Cutoff::Turns))
    }

    pub fn over_budget(&self, usd: impl FnOnce() -> f64) -> Option<Cutoff> {
        self.usd.filter(|most| usd() >= *most).map(Cutoff::Budget)
    }
}
