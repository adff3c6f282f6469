use std::path::PathBuf;

use clap::Args;
use ctxswitch_claude::transcript;
use ctxswitch_rules::error::Result;

use super::globals::Globals;
use crate::output::Exit;

/// Print the end of a transcript as readable text, in about 8,000 tokens at most
#[derive(Args)]
pub struct Digest {
    transcript: PathBuf,
}

impl Digest {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let digest = transcript::digest(&self.transcript)?;
        globals.done(&serde_json::json!({"digest": digest}), |_| digest.clone())
    }
}
