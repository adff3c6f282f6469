//! How a Claude Code process was started. That can be read only while it lives, and most of it is never stored.

use std::path::PathBuf;

use ctxswitch_claude::account::{self, given_variables};
use ctxswitch_claude::option_files;
use ctxswitch_claude::options::Options;
use ctxswitch_claude::process::{self, Role};
use ctxswitch_claude::successor::{self, Carried};
use ctxswitch_rules::confinement::Confinement;
use ctxswitch_rules::place::{Place, SeatId};
use ctxswitch_rules::restart::{Keys, OptionFile, Restart, Withheld};
use ctxswitch_rules::seat::Seat;
use ctxswitch_sys::env::{self, Variables};
use ctxswitch_sys::os;

use crate::context::Context;
use crate::secrets;

pub(crate) struct AsStarted {
    pub program: Option<PathBuf>,
    pub options: Options,
    pub files: Vec<OptionFile>,
    pub environment: Variables,
    pub confinement: Confinement,
}

impl AsStarted {
    /// `None` once it has ended.
    pub fn read(place: &Place, id: SeatId) -> Option<Self> {
        let (mut environment, confinement) = (os::started_with(id.pid)?.environment, os::confinement(id.pid)?);
        let options = process::options(&place.claude_dir, id.pid);
        // This process descends from it, and so has what it has added since. But it may have been started by the
        // agent's command, which must not choose another account.
        let is_known = !environment.is_empty();
        environment.extend(
            env::all()
                .into_iter()
                .filter(|(name, _)| !is_known || !name.to_str().is_some_and(account::chooses_account)),
        );
        environment.extend(
            given_variables(&options, &place.project).into_iter().map(|(name, value)| (name.into(), value.into())),
        );
        let (program, files) =
            (process::program_of(id.pid, &place.project), option_files::read(&options, &place.project));
        os::is_alive(id).then_some(Self { program, files, options, environment, confinement })
    }

    pub fn carried(&self, seat: &Seat) -> Carried {
        Carried::of(&self.options, &seat.place.project, seat.model.changed_to())
    }

    /// What may be stored of it.
    pub fn restart(&self, context: &Context, seat: &Seat) -> Restart {
        let (mut carried, doubtful) = (self.carried(seat), successor::in_doubt(&self.options));
        carried.options.flags.retain(|flag| Some(flag) != doubtful);
        let (keep_prompts, holds_secret) = (context.config.keep_prompts, |value: &str| secrets::masked(value) != value);
        let mut withheld = carried.withhold(keep_prompts, holds_secret);
        withheld.extend(doubtful.map(|flag| Withheld { name: flag.name.clone(), may_restrict: true }));
        let salt = seat.session.chain.to_string();
        let values = account::fingerprints(&self.environment, &self.options, &seat.place, &salt);
        let has_no_terminal = !os::IS_WINDOWS && os::process(seat.id.pid).is_some_and(|process| process.terminal == 0);
        Restart {
            program: self.program.clone(),
            options: carried.words(),
            files: self
                .files
                .iter()
                .filter_map(|file| option_files::storable(file, keep_prompts, holds_secret))
                .collect(),
            withheld,
            variables: values.keys().cloned().collect(),
            values: Some(values),
            confinement: self.confinement.clone(),
            followed_mode: seat.followed_mode.clone(),
            keys: if has_no_terminal { Keys::None } else { Keys::Unknown },
            is_background: Role::of(&seat.place.claude_dir, seat.id.pid).is_background(),
        }
    }
}
