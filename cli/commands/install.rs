use std::fmt::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use ctxswitch_claude::process;
use ctxswitch_claude::project::{LOCAL_SETTINGS, Project};
use ctxswitch_claude::settings::{self, Access, Invocation, Scope, Settings, Wanted, team};
use ctxswitch_claude::version::Version;
use ctxswitch_config::Config;
use ctxswitch_native::package::Package;
use ctxswitch_rules::BackendName;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::limit::LimitSetting;
use ctxswitch_rules::place::Flags;
use ctxswitch_store::Store;
use ctxswitch_supervisor::{Context, git};
use ctxswitch_sys::undo::Undo;
use ctxswitch_sys::{file, os};
use serde::Serialize;

use super::args::SettingsArg;
use super::doctor;
use super::globals::Globals;
use crate::output::{self, Exit};

/// Add the hooks, the status line and the narrow permission rules to Claude Code's settings
#[derive(Args)]
#[command(after_help = "Examples:
  ctxswitch install                   This project, at the default limit
  ctxswitch install 250k --scope user Every project, at 250,000 tokens
  ctxswitch install --scope team      Settings to commit, for everyone who has ctxswitch
  ctxswitch install --dry-run         Show what would change")]
pub struct Install {
    /// When to reset: a share of the window (40%), tokens (250k), or `auto` for the config's [default: as it is]
    limit: Option<LimitSetting>,
    #[command(flatten)]
    target: SettingsArg,
    /// Use this backend, whatever the config says
    #[arg(long, value_name = "NAME")]
    backend: Option<BackendName>,
}

#[derive(Serialize)]
struct Report {
    dry_run: bool,
    changed: bool,
    scope: Scope,
    settings: PathBuf,
    backup: Option<PathBuf>,
    state_dir: PathBuf,
    #[serde(rename = "mod")]
    mod_dir: Option<PathBuf>,
    limit: String,
    events: Vec<String>,
    permissions_to_add: Vec<String>,
    keeps_prompts: bool,
    warnings: Vec<String>,
    /// What `doctor` finds wrong afterwards.
    findings: Vec<doctor::Finding>,
}

pub fn rules(context: &Context, binary: &Path) -> Vec<String> {
    let subcommands = ["request", "ack", "recall", "task", "checkin"];
    let needed = &subcommands[..if context.config.keep_going.enabled { 5 } else { 3 }];
    needed.iter().flat_map(|name| settings::command_rules(binary, name)).collect()
}

pub fn wanted(context: &Context, invocation: Invocation, version: Option<Version>, beneath: Vec<PathBuf>) -> Wanted {
    Wanted {
        binary: ctxswitch_supervisor::binary().into(),
        invocation,
        registrations: ctxswitch_hooks::registrations(&context.config, version),
        rules: rules(context, ctxswitch_supervisor::binary()),
        beneath,
    }
}

/// It follows neither the installer's config nor their Claude Code. An event that a teammate's version does not know
/// would open a dialog there at every start.
fn wanted_by_team(flags: Flags) -> Wanted {
    Wanted {
        binary: team::PROGRAM.into(),
        invocation: Invocation { installed: Some(Scope::Team), flags, ..Invocation::default() },
        registrations: ctxswitch_hooks::registrations(&Config::default(), Some(Version::OLDEST)),
        rules: team::rules(),
        beneath: Vec::new(),
    }
}

impl Install {
    /// Refuses what is true of one user's machine only.
    fn check_shareable(&self, globals: &Globals) -> Result<()> {
        let has_own_state = globals.store.root() != Store::locate(None).resolved().root();
        let own = self.backend.is_some().then_some("--backend").or(has_own_state.then_some("--state-dir"));
        own.map_or(Ok(()), |flag| {
            let why = format!("{flag} is one user's choice, so a team's settings cannot hold it");
            Err(Error::refused(
                why,
                "Leave it out, or give it to a plain `ctxswitch install`, which wins over the team's.",
            ))
        })
    }

    pub fn run(self, globals: &Globals) -> Result<Exit> {
        if self.target.scope == Scope::Team {
            self.check_shareable(globals)?;
        }
        let SettingsArg { scope, project, dry_run } = self.target;
        let (project, claude_dir) = (project.resolve()?, process::config_dir());
        let file = settings::homes(scope, &project, &claude_dir)?.remove(0);
        let earlier = Settings::load(&file)?.installation().map(|found| found.invocation).unwrap_or_default();
        let earlier = if scope == Scope::Team && !earlier.is_teams() { Invocation::default() } else { earlier };
        let store = globals.store_of(&earlier);
        let backend = self.backend.clone().or(earlier.flags.backend);
        let flags =
            Flags { limit: self.limit.map_or(earlier.flags.limit, LimitSetting::limit), backend, manual: false };
        let is_in_subfolder = !file.parent().and_then(Path::parent).is_some_and(|top| file::is_same(top, &project));
        // The folder that this is run in has no say if the settings are the whole repository's, and one project's file
        // has none in an installation for all of them.
        let project = if file == project.join(LOCAL_SETTINGS) || scope == Scope::User {
            project
        } else if scope == Scope::Team {
            Project::find(&project).top
        } else {
            Project::find(&project).root
        };
        let config_from = if scope == Scope::User { Path::new("/") } else { &project };
        let context = Context { config: Config::load(&store, config_from, &flags), store };
        context.config.check_strictly()?;
        context.backends().check_choice()?;

        let version = Version::installed();
        if let Some(old) = version.filter(|version| *version < Version::OLDEST) {
            let why = format!("Claude Code {old} is older than {}, the oldest that is supported", Version::OLDEST);
            return Err(Error::refused(why, "Run `claude update`, then install again."));
        }
        let beneath = settings::files(&project, &claude_dir).into_iter().skip_while(|other| *other != file).skip(1);
        let beneath = beneath.filter(|_| scope == Scope::Project).collect();
        let state_dir = Some(context.store.root().to_owned());
        let invocation = Invocation { installed: Some(scope), state_dir, flags, ..Invocation::default() };
        let wanted = match scope {
            Scope::Team => wanted_by_team(invocation.flags),
            Scope::Project | Scope::User => wanted(&context, invocation, version, beneath),
        };
        let (package, untouched) = (Package::new(&claude_dir), Undo::prepare(&[], std::slice::from_ref(&claude_dir)));
        let turn = (!dry_run).then(|| package.lock()).transpose()?;
        let plan = package.check().and_then(|()| settings::Install::plan(&file, &wanted, &context.store));
        let plan = plan.inspect_err(|_| untouched.restore())?;

        let mut warnings = context.config.notices();
        if scope == Scope::Team {
            warnings.extend(gaps_for_team(&project, &file, is_in_subfolder));
        }
        if version.is_none() && scope != Scope::Team {
            warnings
                .push(format!("`claude` is not on the PATH, so this installs for Claude Code {}.", Version::OLDEST));
        }
        for event in ctxswitch_hooks::unregistered(&context.config, version) {
            warnings
                .push(format!("this Claude Code has no event `{event}`, so it is not registered. Check the spelling."));
        }
        if plan.changes_file() && !plan.keeps_layout() {
            warnings.push(format!("some lines of {} will be reformatted; the backup keeps them.", file.display()));
        }
        // Without a version to go by, the mod is written: where it cannot load, it is never chosen.
        let with_mod = version.is_none_or(|version| version >= Version::WITH_MODS);
        if !with_mod {
            let (needed, fallback) = (Version::WITH_MODS, "so resets need tmux or Herdr");
            warnings.push(format!("the mod needs Claude Code {needed} or later, {fallback}."));
        }
        if package.handoff_is_taken() {
            warnings.push(
                "you have a /handoff of your own, which is left alone. `ctxswitch now` does the job of ours.".into(),
            );
        }
        let (changed, permissions_to_add, mut backup) = (plan.changes_file(), plan.new_rules(), None);
        if !dry_run {
            let (receipt, folders) = plan.traces(&context.store);
            let undo = Undo::prepare(&[package.files(), vec![receipt]].concat(), &folders);
            // The settings come last, because they change in one step.
            let written = package
                .install(&file, ctxswitch_supervisor::binary(), with_mod)
                .and_then(|()| plan.apply(&context.store));
            backup = written.inspect_err(|_| [undo, untouched].iter().for_each(Undo::restore))?;
            // `additionalDirectories` takes only a folder that exists.
            Access::BOTH.iter().for_each(|access| drop(file::create_dir(&access.folder(&context.store))));
            context.store.keep_out_of_git();
            context.config.clone().keeping_copies(&context.store);
            warnings.extend((scope == Scope::Project).then(|| keep_out_of_git(&file)).flatten());
        }
        drop(turn);
        warnings.iter().for_each(output::warn);
        let mut report = Report {
            findings: Vec::new(),
            dry_run,
            changed,
            scope,
            settings: file,
            state_dir: context.store.root().into(),
            mod_dir: with_mod.then(|| package.mod_dir()),
            limit: context.config.limit.at.to_string(),
            events: wanted.registrations.iter().map(|registration| registration.event.to_string()).collect(),
            permissions_to_add,
            keeps_prompts: context.config.keep_prompts,
            warnings,
            backup,
        };
        if !dry_run {
            report.findings = doctor::problems(&context, &project, version);
        }
        globals.done(&report, describe)
    }
}

/// Why the team's settings may not reach this user, or the others.
fn gaps_for_team(top: &Path, file: &Path, is_in_subfolder: bool) -> impl Iterator<Item = String> + use<> {
    let gaps = [
        (
            os::which(team::PROGRAM).is_none(),
            "`ctxswitch` is not on your PATH, so the team's hooks do nothing for you.",
        ),
        (
            !git::may_commit(top, file),
            "git ignores the settings file, or this is no repository, so no teammate gets it.",
        ),
        (
            is_in_subfolder,
            "a session that starts in this subfolder lacks the team's hooks, and needs `ctxswitch install`.",
        ),
    ];
    gaps.into_iter().filter(|(holds, _)| *holds).map(|(_, warning)| warning.into())
}

/// Has git ignore the local settings at `path`, if it lies in a repository. Returns a warning if git may still commit it.
fn keep_out_of_git(path: &Path) -> Option<String> {
    // Behind a link, it is the real file that git sees.
    let real = file::canonicalize(path).unwrap_or_else(|_| path.into());
    let dir = real.ancestors().skip(1).find(|dir| dir.exists())?;
    let may_commit = || git::may_commit(dir, &real);
    if let Some(list) = may_commit().then(|| git::private_ignore_file(dir)).flatten() {
        let _ = git::add_ignore_rule(&list, &format!("**/{LOCAL_SETTINGS}"));
    }
    may_commit().then(|| {
        format!("git tracks {}, or does not ignore it. It holds your own paths, so do not commit it.", real.display())
    })
}

fn describe(report: &Report) -> String {
    let verb = match (report.dry_run, report.changed) {
        (_, false) => "Already installed",
        (true, true) => "Would install",
        (false, true) => "Installed",
    };
    let mut text = format!("{verb} in {}\n  limit    {}\n", output::path(&report.settings), report.limit);
    let _ = match (report.scope, report.events.len()) {
        (Scope::Team, events) => writeln!(text, "  hooks    {events} events, for whoever has ctxswitch on the PATH"),
        (_, events) => writeln!(text, "  hooks    {events} events, and the status line (yours still shows)"),
    };
    let _ = writeln!(text, "  state    {}", output::path(&report.state_dir));
    text.extend(
        report.mod_dir.iter().map(|dir| format!("  mod      {} (loads when Claude Code starts)\n", output::path(dir))),
    );
    text.extend(report.backup.iter().map(|backup| format!("  backup   {}\n", output::path(backup))));
    if !report.permissions_to_add.is_empty() {
        text += "  allowed  these narrow permission rules:\n";
        text.extend(report.permissions_to_add.iter().map(|rule| format!("    {rule}\n")));
    }
    text += "\nAt the limit the agent is asked for a checkpoint, and the mod clears the session.\n\
             Without the mod, the hook will type /clear and one line into the session's pane.\n";
    if report.scope == Scope::Team {
        text += "Commit the settings file. A teammate gets the mod by running this same command.\n";
    }
    if report.keeps_prompts {
        text += "Your prompts are stored in the state folder, to be carried over word for word.\n";
    }
    if report.dry_run { text } else { format!("{text}\n{}", doctor::summary(&report.findings)) }
}
