//! Which files make up the config, and in what order.

use std::path::{Path, PathBuf};

use ctxswitch_core::place::Flags;
use ctxswitch_store::Store;
use ctxswitch_sys::env;

use crate::model::{Config, Source};
use crate::{layer, trust};

fn user_file() -> PathBuf {
    let file = env::path("CTXSWITCH_CONFIG");
    let file = file.unwrap_or_else(|| env::xdg("XDG_CONFIG_HOME", ".config").join("config.toml"));
    std::path::absolute(&file).unwrap_or(file)
}

pub fn project_file(project: &Path) -> PathBuf {
    project.join(".ctxswitch.toml")
}

impl Config {
    pub fn load(store: &Store, project: &Path, flags: &Flags) -> Self {
        let mut config = Self::default();
        let (user, local) = (user_file(), project_file(project));
        layer::apply(&mut config, &user, env::path("CTXSWITCH_CONFIG").is_some(), None);
        if local != user {
            layer::apply(&mut config, &local, false, Some(&|text| trust::is_trusted(store, &local, text)));
        }
        config.lost_trust = !config.untrusted.is_empty() && trust::was_granted(store, &local);
        // The line that is wrong may be the one that forbids it.
        config.keep_prompts &= config.faults.is_empty();
        if let Some(limit) = flags.limit {
            config.limit.at = limit;
            config.origins.insert("limit.at".into(), Source::Flag);
        }
        if let Some(backend) = &flags.backend {
            config.backend = Some(backend.clone()).filter(|name| name.as_str() != "auto");
            config.origins.insert("backend".into(), Source::Flag);
        }
        config
    }
}
