use std::io::IsTerminal;

use clap::Args;
use ctxswitch_backends::Way;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::text;
use ctxswitch_supervisor::{attach, sessions};
use ctxswitch_sys::os;
use serde::Serialize;

use super::chains::NameArg;
use super::globals::Globals;
use crate::output::{self, Exit, wrapped};

/// Go to a session's own screen. Where that cannot be done, say where it is and exit 4
#[derive(Args)]
pub struct Attach {
    #[command(flatten)]
    name: NameArg,
}

#[derive(Serialize)]
struct Found {
    attached: bool,
    /// `None` if no process runs it.
    whereabouts: Option<String>,
    /// What would show it, in a terminal.
    command: Option<String>,
}

impl Attach {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let (store, chain) = (&globals.store, self.name.resolve(&globals.store)?);
        let (seat, name) = (sessions::of_chain(store, &chain.id), chain.name(false));
        let has_terminal = std::io::stdin().is_terminal() && std::io::stdout().is_terminal() && !globals.output.json;
        let way = seat.as_ref().and_then(|seat| attach::way_to(store, seat));
        let attached = matches!(way, Some(Way::Shown));
        let command = match way {
            Some(Way::Run(mut command)) if has_terminal => return Err(os::become_process(&mut command).into()),
            Some(Way::Run(command)) => Some(text::shell_line(
                [command.get_program()].into_iter().chain(command.get_args()).map(|it| it.to_string_lossy()),
            )),
            _ => None,
        };
        let found = Found { attached, whereabouts: seat.map(|seat| attach::whereabouts(&chain, &seat)), command };
        let folder = output::path(&chain.launched.place.project);
        globals.output.print(&found, |Found { whereabouts, command, .. }| {
            let command = command.as_ref().map(|line| format!(" In a terminal, this shows it: {line}")).unwrap_or_default();
            let said = match whereabouts {
                _ if attached => format!("{name} is in front now."),
                Some(place) => format!("{name} works on {folder} as {place}.{command}"),
                None if !chain.launched.place.project.exists() => format!("No process runs {name}, and its folder has gone."),
                None => format!(
                    "No process runs {name}. `ctxswitch reply` starts it again, and so does `claude --resume {}` in {folder}.",
                    chain.current
                ),
            };
            wrapped("", &text::sanitize_line(&said))
        });
        Ok(if attached { Exit::Success } else { Exit::Unsuccessful })
    }
}
