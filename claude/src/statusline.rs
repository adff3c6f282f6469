//! The status line's input.

use std::collections::BTreeMap;

use ctxswitch_rules::budget::{Percent, QuotaWindow};
use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::{SessionId, Time};
use serde::Deserialize;

use crate::transcript::Usage;

#[derive(Debug, Deserialize)]
pub struct StatusInput {
    pub session_id: SessionId,
    #[serde(default)]
    context_window: Window,
    cost: Option<Cost>,
    /// A window of a shape that we do not know must not hide the rest.
    rate_limits: Option<BTreeMap<String, serde_json::Value>>,
}

#[derive(Deserialize)]
struct RateLimit {
    used_percentage: Percent,
    /// In seconds since 1970.
    resets_at: f64,
}

#[derive(Debug, Deserialize)]
struct Cost {
    total_cost_usd: Option<f64>,
}

/// `used_percentage` is left out on purpose: it can be measured against the auto-compact window instead.
#[derive(Debug, Default, Deserialize)]
struct Window {
    context_window_size: Option<Tokens>,
    current_usage: Option<Usage>,
}

impl StatusInput {
    /// A clear sets it back to zero.
    pub fn cost_usd(&self) -> Option<f64> {
        self.cost.as_ref()?.total_cost_usd
    }

    /// Only a subscription has any.
    pub fn quota(&self) -> Vec<QuotaWindow> {
        let limits = self.rate_limits.iter().flatten().flat_map(|(_, limit)| RateLimit::deserialize(limit));
        limits
            .map(|it| QuotaWindow { used: it.used_percentage, ends_at: Time::from_millis((it.resets_at * 1e3) as i64) })
            .collect()
    }

    pub fn window(&self) -> Option<Tokens> {
        self.context_window.context_window_size
    }

    /// `None` before the first reply, and after a clear or a compaction.
    pub fn tokens(&self) -> Option<Tokens> {
        self.context_window.current_usage.as_ref()?.context()
    }
}
