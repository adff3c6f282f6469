//! `completions` and `man`, both from the one definition of the command line.

use std::io::Write;

use clap::Command;
use clap_complete::Shell;
use ctxswitch_rules::error::Result;

use crate::output::Exit;

fn print(bytes: &[u8]) -> Result<Exit> {
    let _ = std::io::stdout().write_all(bytes);
    Ok(Exit::Success)
}

pub fn completions(shell: Shell, mut command: Command) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "ctxswitch", &mut script);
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
