//! The status line's input.

use ctxswitch_rules::SessionId;
use ctxswitch_rules::limit::Tokens;
use serde::Deserialize;

use crate::transcript::Usage;

#[derive(Debug, Deserialize)]
pub struct StatusInput {
    pub session_id: SessionId,
    #[serde(default)]
    context_window: Window,
    cost: Option<Cost>,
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

    pub fn window(&self) -> Option<Tokens> {
        self.context_window.context_window_size
    }

    /// `None` before the first reply, and after a clear or a compaction.
    pub fn tokens(&self) -> Option<Tokens> {
        self.context_window.current_usage.as_ref()?.context()
    }
}
