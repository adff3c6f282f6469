//! How a Claude Code process was started. That can be read only while it lives, and most of it is never stored.

use ctxswitch_claude::account::{self, given_variables};
use ctxswitch_claude::options::Options;
use ctxswitch_claude::process::{self, Role};
use ctxswitch_claude::successor::{self, Carried};
use ctxswitch_rules::confinement::Confinement;
use ctxswitch_rules::place::{Place, SeatId};
use ctxswitch_rules::restart::{Keys, Restart, Withheld};
use ctxswitch_rules::seat::Seat;
use ctxswitch_sys::env::{self, Variables};
use ctxswitch_sys::os;

use crate::context::Context;
use crate::secrets;

pub(crate) struct AsStarted {
    pub options: Options,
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
        os::is_alive(id).then_some(Self { options, environment, confinement })
    }

    pub fn carried(&self, seat: &Seat) -> Carried {
        Carried::of(&self.options, &seat.place.project, seat.model.changed_to())
    }

    /// What may be stored of it.
    pub fn restart(&self, context: &Context, seat: &Seat) -> Restart {
        let (mut carried, doubtful) = (self.carried(seat), successor::in_doubt(&self.options));
        carried.options.flags.retain(|flag| Some(flag) != doubtful);
        let mut withheld = carried.withhold(context.config.keep_prompts, |value| secrets::masked(value) != value);
        withheld.extend(doubtful.map(|flag| Withheld { name: flag.name.clone(), may_restrict: true }));
        let salt = seat.session.chain.to_string();
        let values = account::fingerprints(&self.environment, &self.options, &seat.place, &salt);
        let has_no_terminal = !os::IS_WINDOWS && os::process(seat.id.pid).is_some_and(|process| process.terminal == 0);
        Restart {
            options: carried.words(),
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
