//! The `ctxswitch` command: arguments, wiring and printing. The rules live in the other crates.

mod commands;
mod output;

use std::process::ExitCode;

use ctxswitch_plugin::host;
use output::Exit;

fn main() -> ExitCode {
    ctxswitch_sys::os::begin();
    let mut arguments = std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned());
    let name = arguments.next().unwrap_or_default();
    let arguments: Vec<String> = arguments.collect();
    // Claude Code's own calls go round the argument parser, which is slower than they are and exits 2 on a mistake.
    let exit = match name.as_str() {
        _ if arguments.iter().any(|argument| matches!(argument.as_str(), "-h" | "--help")) => commands::run(),
        "hook" => commands::hook::run(arguments),
        "statusline" => commands::statusline::run(arguments),
        "mod-bridge" => commands::bridge::run(&arguments),
        host::COMMAND => std::env::args_os()
            .nth(2)
            .and_then(|path| host::serve(path.as_ref()).ok())
            .map_or(Exit::Failure, |()| Exit::Success),
        _ => commands::run(),
    };
    exit.code().into()
}
