//! The commands in `--help`, in groups.

use clap::Command;

use crate::output::{BOLD, paint, wrapped};

/// A command that is not named here comes under the last heading.
const GROUPS: [(&str, &[&str]); 6] = [
    ("Start here", &["install", "start", "status", "review"]),
    ("Dealing with a session", &["reply", "approve", "deny", "attach", "stop", "resume"]),
    ("Now and then", &["report", "undo", "recall", "now", "pause", "unpause", "run"]),
    ("Setting up", &["doctor", "demo", "tune", "config", "trust", "completions", "man", "uninstall"]),
    ("Looking closer", &["history", "recover", "digest", "gc", "backend", "debug"]),
    ("For agents and hooks", &["new-session", "task", "checkin"]),
];

pub fn grouped(command: Command) -> Command {
    let is_named = |name: &str| GROUPS.iter().any(|(_, names)| names.contains(&name));
    let others = Vec::from_iter(
        command
            .get_subcommands()
            .filter(|other| !other.is_hide_set())
            .map(Command::get_name)
            .filter(|name| !is_named(name)),
    );
    let mut list = String::new();
    for (index, (heading, names)) in GROUPS.iter().enumerate() {
        list += &format!("\n{}\n", paint(BOLD.underline(), format!("{heading}:")));
        let names = names.iter().chain(others.iter().filter(|_| index + 1 == GROUPS.len()));
        for one in names.filter_map(|name| command.find_subcommand(name)) {
            list += &wrapped(
                &format!("  {:<13}", one.get_name()),
                &one.get_about().map(ToString::to_string).unwrap_or_default(),
            );
        }
    }
    let options = paint(BOLD.underline(), "Options:");
    command.help_template(format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n{list}\n{options}\n{{options}}{{after-help}}"
    ))
}
