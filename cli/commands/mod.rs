//! The command line. Each command has a file.

mod ack;
mod alias;
mod announce;
mod answer;
mod args;
mod attach;
mod backend;
pub mod bridge;
mod chains;
mod checkin;
mod config;
mod debug;
mod demo;
mod digest;
mod doctor;
mod enter;
mod explain;
mod gc;
mod globals;
mod help;
mod history;
pub mod hook;
mod hooks;
mod install;
mod manuals;
mod new_session;
mod now;
mod pause;
mod preflight;
mod recall;
mod recover;
mod report;
mod request;
mod resume;
mod run;
mod shift;
mod status;
pub mod statusline;
mod stop;
mod supervise;
mod task;
mod task_answers;
mod trust;
mod tune;
mod uninstall;

use std::path::PathBuf;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use ctxswitch_rules::alias::Alias;
use ctxswitch_store::Store;
use ctxswitch_sys::{env, os};
use globals::Globals;

use crate::output::{Exit, Output};

/// Keeps Claude Code sessions working: resets a context that has grown too large, and works through a task list.
/// With no command, it shows the dashboard.
#[derive(Parser)]
#[command(name = "ctxswitch", version, max_term_width = 100, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print JSON instead of text
    #[arg(long, global = true, display_order = 900)]
    json: bool,
    /// The state folder [default: $CTXSWITCH_STATE_DIR, else ~/.local/state/ctxswitch]
    #[arg(long, global = true, value_name = "DIR", display_order = 901)]
    state_dir: Option<PathBuf>,
}

const EXAMPLES: &str = "\
Examples:
  ctxswitch demo          Watch one reset, with nothing installed
  ctxswitch install       Reset this project's sessions when their context grows large
  ctxswitch start         Work through TODO.md, into one branch
  ctxswitch               See what needs you, and deal with it

Exit codes: 0 success, 2 usage, 3 refusal, 4 an unsuccessful or uncertain outcome.";

#[derive(Subcommand)]
enum Command {
    Install(install::Install),
    Uninstall(uninstall::Uninstall),
    Demo(demo::Demo),
    Status(status::Status),
    Reply(answer::Reply),
    Approve(answer::Approve),
    Deny(answer::Deny),
    Attach(attach::Attach),
    Stop(stop::Stop),
    Start(shift::Start),
    Review(shift::Review),
    Undo(shift::Undo),
    Report(report::Report),
    History(history::History),
    Tune(tune::Tune),
    Recall(recall::Recall),
    Doctor(doctor::Doctor),
    Run(run::Run),
    Now(now::Now),
    /// Stop resetting a session, and cancel a reset that has not cleared it yet
    Pause(pause::Pause),
    /// Undo `pause`
    Unpause(pause::Pause),
    Recover(recover::Recover),
    Resume(resume::Resume),
    Gc(gc::Gc),
    Config(config::Config),
    Trust(trust::Trust),
    #[command(subcommand)]
    Backend(backend::Backend),
    NewSession(new_session::NewSession),
    Task(task::Task),
    Checkin(checkin::Checkin),
    Digest(digest::Digest),
    Preflight(preflight::Preflight),
    Request(request::RequestReset),
    Ack(ack::Ack),
    Hooks(hooks::Hooks),
    /// Handle one hook event from standard input (Claude Code calls this)
    Hook {
        /// Show which of your handlers match, how long each takes and how the replies merge. Touches no session
        #[arg(long)]
        explain: bool,
    },
    /// Record the context's size, then run your own status line (Claude Code calls this)
    Statusline,
    #[command(subcommand)]
    Debug(debug::Debug),
    /// Print a completion script for a shell
    Completions {
        shell: clap_complete::Shell,
    },
    /// Print the man page
    Man,
    #[command(flatten)]
    Background(supervise::Background),
    #[command(hide = true)]
    Announce(announce::Announce),
    #[command(hide = true)]
    Enter(enter::Enter),
    #[command(hide = true)]
    Reenter(enter::Reenter),
    #[command(hide = true)]
    Confinement(enter::Confinement),
}

fn read_arguments() -> Cli {
    let ours = help::grouped(Cli::command());
    // A copy under another name starts itself again with a subcommand. context-reset's programs take none.
    let has_subcommand = || std::env::args_os().nth(1).is_some_and(|first| ours.find_subcommand(first).is_some());
    match Alias::of(&os::called_as()).filter(|_| !has_subcommand()) {
        Some(alias) => {
            let given = alias::AliasArguments::read(alias);
            Cli {
                command: Some(Command::NewSession(given.command_of(alias))),
                json: given.json,
                state_dir: given.state_dir,
            }
        }
        None => Cli::from_arg_matches(&ours.get_matches()).unwrap_or_else(|error| error.exit()),
    }
}

pub fn run() -> Exit {
    clap_complete::CompleteEnv::with_factory(Cli::command).var(manuals::COMPLETE).complete();
    let cli = read_arguments();
    let store_given = cli.state_dir.is_some() || env::path("CTXSWITCH_STATE_DIR").is_some();
    let globals =
        &Globals { store: Store::locate(cli.state_dir).resolved(), store_given, output: Output { json: cli.json } };
    let here = || Globals { store: globals.store_for(&args::project(None).unwrap_or_default()), ..*globals };
    let Some(command) = cli.command else {
        return status::dashboard(globals).unwrap_or_else(|error| globals.output.refuse(&error));
    };
    let result = match command {
        Command::Reply(command) => command.run(&here()),
        Command::Approve(command) => command.run(&here()),
        Command::Deny(command) => command.run(&here()),
        Command::Attach(command) => command.run(&here()),
        Command::Stop(command) => command.run(&here()),
        Command::Install(command) => command.run(globals),
        Command::Uninstall(command) => command.run(globals),
        Command::Demo(command) => command.run(globals),
        Command::Status(command) => command.run(globals),
        Command::Start(command) => command.run(globals),
        Command::Review(command) => command.run(globals),
        Command::Undo(command) => command.run(globals),
        Command::Recall(command) => command.run(globals),
        Command::Recover(command) => command.run(&here()),
        Command::Config(command) => command.run(globals),
        Command::Backend(command) => command.run(globals),
        Command::Trust(command) => command.run(globals),
        Command::Preflight(command) => command.run(&here()),
        Command::Request(command) => command.run(&here()),
        Command::Ack(command) => command.run(&here()),
        Command::Hooks(command) => command.run(globals),
        Command::Debug(command) => command.run(globals),
        Command::Background(command) => command.run(globals),
        Command::NewSession(command) => command.run(&here()),
        Command::Task(command) => command.run(globals),
        Command::Checkin(command) => command.run(&here()),
        Command::Digest(command) => command.run(globals),
        Command::Enter(command) => command.run(globals),
        Command::Reenter(command) => command.run(globals),
        Command::Confinement(command) => command.run(globals),
        Command::Resume(command) => command.run(&here()),
        Command::Report(command) => command.run(&here()),
        Command::Tune(command) => command.run(globals),
        Command::History(command) => command.run(&here()),
        Command::Doctor(command) => command.run(globals),
        Command::Run(command) => command.run(globals),
        Command::Now(command) => command.run(&here()),
        Command::Gc(command) => command.run(&here()),
        Command::Pause(command) => command.run(&here(), true),
        Command::Unpause(command) => command.run(&here(), false),
        Command::Completions { shell } => manuals::completions(shell),
        Command::Man => manuals::man(Cli::command()),
        Command::Announce(command) => command.run(globals),
        // Reached only with a global flag before the subcommand.
        Command::Hook { explain } => {
            return hook::run([globals.as_arguments(), Vec::from_iter(explain.then(|| "--explain".into()))].concat());
        }
        Command::Statusline => return statusline::run(globals.as_arguments()),
    };
    result.unwrap_or_else(|error| globals.output.refuse(&error))
}
