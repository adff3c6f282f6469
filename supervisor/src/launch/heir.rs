//! What a session in a new tab gets of the one that asked for it: never more than that one had.

use std::io;
use std::path::Path;

use ctxswitch_claude::options::Options;
use ctxswitch_claude::project::Project;
use ctxswitch_claude::settings::Layers;
use ctxswitch_claude::successor::{self, Carried};
use ctxswitch_claude::transcript;
use ctxswitch_rules::place::Mode;
use ctxswitch_rules::reset::{Asker, Launch, Request};
use ctxswitch_rules::seat::Seat;
use ctxswitch_store::Seats;
use ctxswitch_sys::{file, os};

use super::as_started::AsStarted;
use super::inheritance::Inheritance;
use crate::context::Context;

/// Whether two folders are of one repository, or are one folder.
pub(crate) fn is_same_project(one: &Path, other: &Path) -> bool {
    let root = |dir: &Path| Project::find(&file::canonicalize(dir).unwrap_or_else(|_| dir.into())).root;
    root(one) == root(other)
}

/// The hook before the call that asks for a launch has just named it. Without our hooks, the last prompt has.
fn present_mode(seat: Option<&Seat>, options: &Options) -> Mode {
    let by_seat = seat.and_then(|seat| {
        let by_transcript = || transcript::last_mode(seat.session.transcript.as_ref()?);
        seat.followed_mode.clone().or(seat.mode.now.clone()).or_else(by_transcript)
    });
    by_seat.or_else(|| successor::mode_of(options)).unwrap_or(Mode::named("default"))
}

/// Also returns the names of the options that are left out. The supervisor has the environment of the command or hook
/// that made the request.
pub(super) fn inheritance(
    context: &Context,
    request: &Request,
    launch: &Launch,
) -> io::Result<(Inheritance, Vec<String>)> {
    let (store, place) = (&context.store, &request.place);
    let caller = match launch.asker {
        Asker::Session => request.seat,
        Asker::Headless(process) => process,
        Asker::Outside => return Ok((Inheritance::of_command(&context.config), Vec::new())),
        Asker::Hidden => {
            let mut narrowest = Carried::default();
            narrowest.set_mode(Some(&Mode::named("default")));
            let confinement = os::confinement(os::own_pid()).unwrap_or_default();
            let inheritance =
                Inheritance { arguments: narrowest.words(), confinement, ..Inheritance::of_command(&context.config) };
            return Ok((inheritance, Vec::new()));
        }
    };
    let unknown = || io::Error::other("the options of the calling session cannot be read");
    let (mut started, seat) = (AsStarted::read(place, caller).ok_or_else(unknown)?, store.seat(caller).ok());
    if let Some(flag) = successor::in_doubt(&started.options) {
        let why =
            format!("the word after {} may be its value or the prompt, so that option cannot be passed on", flag.name);
        return Err(io::Error::other(why));
    }
    let project = seat.as_ref().map_or(&place.project, |seat| &seat.place.project);
    let mut carried = Carried::of(&started.options, project, seat.as_ref().and_then(|seat| seat.model.changed_to()));
    let copies = carried.restore_files(&started.files, project, |number| store.option_copy(&launch.session, number))?;
    if let Some(gone) = copies.iter().find(|one| one.may_restrict) {
        return Err(io::Error::other(format!(
            "the file of {} has gone, and may have restricted this session",
            gone.name
        )));
    }
    carried.dropped.extend(copies.into_iter().map(|one| one.name));
    let (had, is_same) = (present_mode(seat.as_ref(), &started.options), is_same_project(project, &launch.project));
    let mut mode = Some(had.clone());
    if !is_same {
        let settings = Layers::load(project, &place.claude_dir, Options::default());
        started.environment.retain(|name, _| !settings.project_variables().any(|own| name == own.as_str()));
        carried.keep_only_restrictions();
    }
    if !(is_same && context.config.new_session.keep_permissions) {
        carried.drop_permissions(project, &store.settings_copy(&launch.session))?;
        mode = had
            .clone()
            .narrowed_to(Layers::load(&launch.project, &place.claude_dir, carried.options.clone()).default_mode());
        let was_chosen =
            carried.options.has("--permission-mode") || seat.is_some_and(|seat| seat.mode.changed_to().is_some());
        carried.dropped.extend((was_chosen && mode != Some(had)).then(|| "--permission-mode".into()));
    }
    carried.set_mode(mode.as_ref());
    Ok((
        Inheritance { arguments: carried.words(), ..Inheritance::of_process(&started, &context.config) },
        carried.dropped,
    ))
}
