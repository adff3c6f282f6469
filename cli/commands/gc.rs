use clap::Args;
use ctxswitch_config::Config;
use ctxswitch_rules::error::Result;
use serde_json::json;

use super::globals::Globals;
use crate::output::{self, Exit};

/// Remove expired prompts, finished requests and audit logs. It also runs by itself once a day
#[derive(Args)]
pub struct Gc {
    /// Remove nothing
    #[arg(long)]
    dry_run: bool,
}

impl Gc {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        // The state is shared by all projects, so only the user's own config has a say.
        let config = Config::load(&globals.store, "/".as_ref(), &Default::default());
        config.check_strictly()?;
        let Config { keep, warnings, .. } = config;
        warnings.iter().for_each(output::warn);
        let store = &globals.store;
        // An earlier release may have gone on writing there.
        (!self.dry_run).then(|| ctxswitch_supervisor::import::run(store, None)).transpose()?;
        let expiry = store.expired(keep)?;
        (!self.dry_run).then(|| store.remove_expired(&expiry)).transpose()?;
        let expired = &expiry.paths;
        let verb = if self.dry_run { "Would remove" } else { "Removed" };
        globals.done(&json!({"dry_run": self.dry_run, "expired": expired, "warnings": warnings}), |_| {
            format!("{verb} {} expired record(s).", expired.len())
        })
    }
}
