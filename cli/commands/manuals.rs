//! `completions` and `man`, both from the one definition of the command line.

use std::io::Write;

use clap::Command;
use clap_complete::Shell;
use clap_complete::env::Shells;
use ctxswitch_rules::error::{Error, Result};

use crate::output::Exit;

fn print(bytes: &[u8]) -> Result<Exit> {
    let _ = std::io::stdout().write_all(bytes);
    Ok(Exit::Success)
}

/// The script calls this program with that variable set, so that it can offer the names of sessions.
pub const COMPLETE: &str = "CTXSWITCH_COMPLETE";

pub fn completions(shell: Shell) -> Result<Exit> {
    let (shells, mut script) = (Shells::builtins(), Vec::new());
    let completer =
        shells.completer(&shell.to_string()).ok_or_else(|| Error::refused(format!("{shell} is not supported"), ""))?;
    completer.write_registration(COMPLETE, "ctxswitch", "ctxswitch", "ctxswitch", &mut script)?;
    print(&script)
}

/// One page, with a section for each command.
pub fn man(command: Command) -> Result<Exit> {
    let (command, mut page) = (command.disable_help_subcommand(true), Vec::new());
    let whole = clap_mangen::Man::new(command.clone());
    whole.render_title(&mut page)?;
    whole.render_name_section(&mut page)?;
    whole.render_synopsis_section(&mut page)?;
    whole.render_options_section(&mut page)?;
    for subcommand in command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set()) {
        let help = subcommand
            .clone()
            .bin_name(format!("ctxswitch {}", subcommand.get_name()))
            .term_width(72)
            .render_long_help();
        let lines: String =
            help.to_string().lines().map(|line| format!("\\&{}\n", line.replace('\\', "\\e"))).collect();
        write!(page, ".SH \"{}\"\n.nf\n{lines}.fi\n", subcommand.get_name().to_uppercase())?;
    }
    whole.render_extra_section(&mut page)?;
    print(&page)
}
