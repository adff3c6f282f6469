//! Tabs in terminals that can open one and nothing more. Internal to ctxswitch: any release can change it.

use std::process::{Command, Stdio};
use std::time::Duration;

use ctxswitch_core::{BackendError, Launcher, Opened, Pane, Tab};
use ctxswitch_rules::text;
use ctxswitch_sys::{env, os};

pub enum Desktop {
    Gnome,
    TerminalApp,
    ITerm,
    /// From inside this WSL distribution.
    WindowsTerminal(Option<String>),
    /// From Windows itself.
    WindowsTab,
    Console,
    /// The user's own words, with placeholders. `shell` says that the last word is a line for the shell.
    Template {
        words: Vec<String>,
        shell: bool,
    },
}

impl Desktop {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "gnome-terminal" => Some(Self::Gnome),
            "terminal-app" => Some(Self::TerminalApp),
            "iterm2" => Some(Self::ITerm),
            "windows-terminal" if os::IS_WINDOWS => Some(Self::WindowsTab),
            "console" => Some(Self::Console),
            "windows-terminal" => Some(Self::WindowsTerminal(env::text("WSL_DISTRO_NAME"))),
            _ => None,
        }
    }

    /// The name of the one that this process seems to run in, or could reach.
    pub fn detect() -> Option<&'static str> {
        let has = |name| env::path(name).is_some();
        match env::text("TERM_PROGRAM").as_deref() {
            _ if os::IS_WINDOWS => Some(os::which("wt.exe").map_or("console", |_| "windows-terminal")),
            Some("iTerm.app") => Some("iterm2"),
            Some("Apple_Terminal") => Some("terminal-app"),
            _ if has("WSL_DISTRO_NAME") && os::which("wt.exe").is_some() => Some("windows-terminal"),
            _ if has("DISPLAY") || has("WAYLAND_DISPLAY") => os::which("gnome-terminal").map(|_| "gnome-terminal"),
            _ => None,
        }
    }

    /// The program to run, and its arguments.
    pub fn arguments(&self, tab: &Tab) -> Vec<String> {
        let (title, dir, colour) = (tab.title.as_str(), &*tab.dir.to_string_lossy(), &tab.colour.to_string());
        let line = text::shell_line(&tab.command);
        let owned = |words: &[&str]| Vec::from_iter(words.iter().map(|word| word.to_string()));
        // The texts are arguments of the script, never part of it.
        let apple_script = |lines: &[&str]| {
            let script = ["on run argv"].iter().chain(lines).chain(&["end run"]).flat_map(|line| ["-e", line]);
            owned(
                &["osascript"]
                    .into_iter()
                    .chain(script)
                    .chain(["--", &format!("exec {line}"), title])
                    .collect::<Vec<_>>(),
            )
        };
        match self {
            Self::Gnome => {
                let options = [
                    "gnome-terminal",
                    "--tab",
                    &format!("--title={title}"),
                    &format!("--working-directory={dir}"),
                    "--",
                ];
                [owned(&options), tab.command.clone()].concat()
            }
            Self::TerminalApp => apple_script(&[
                "tell application \"Terminal\" to set custom title of (do script (item 1 of argv)) to (item 2 of argv)",
            ]),
            Self::ITerm => apple_script(&[
                "tell application \"iTerm2\"",
                "if current window is missing value then",
                "set new_ to current session of (create window with default profile)",
                "else",
                "set before_ to current tab of current window",
                "tell current window to set new_ to current session of (create tab with default profile)",
                "select before_",
                "end if",
                "set name of new_ to (item 2 of argv)",
                "tell new_ to write text (item 1 of argv)",
                "end tell",
            ]),
            Self::WindowsTerminal(distribution) => {
                let mut words =
                    owned(&["wt.exe", "-w", "0", "new-tab", "--title", title, "--tabColor", colour, "--", "wsl.exe"]);
                words.extend(distribution.iter().flat_map(|name| ["-d".into(), name.clone()]));
                // A semicolon anywhere would start another command.
                [words, owned(&["--cd", dir, "--exec"]), tab.command.clone()]
                    .concat()
                    .iter()
                    .map(|word| word.replace(';', "\\;"))
                    .collect()
            }
            Self::WindowsTab => {
                let options = [
                    "wt.exe",
                    "-w",
                    "0",
                    "new-tab",
                    "--title",
                    title,
                    "--suppressApplicationTitle",
                    "--tabColor",
                    colour,
                    "-d",
                    dir,
                    "--",
                ];
                let words = owned(&options).into_iter().chain(tab.command.clone()).map(|word| word.replace(';', "\\;"));
                words.chain(owned(&[";", "focus-tab", "--previous"])).collect()
            }
            Self::Console => tab.command.clone(),
            Self::Template { words, shell } => {
                let quoted = |value: &str| if *shell { text::shell_word(value) } else { value.into() };
                let values = [
                    ("title", quoted(title)),
                    ("dir", quoted(dir)),
                    ("colour", quoted(colour)),
                    ("command", line.clone()),
                ];
                let expand = |word: &String| match word.as_str() {
                    "{{command}}" if !shell => tab.command.clone(),
                    _ => vec![text::fill(word, &values)],
                };
                words.iter().flat_map(expand).collect()
            }
        }
    }
}

impl Launcher for Desktop {
    fn open(&self, tab: &Tab, budget: Duration) -> Result<Opened, BackendError> {
        let words = self.arguments(tab);
        let Some((program, arguments)) = words.split_first() else {
            return Err(BackendError::Unavailable("no command".into()));
        };
        let mut command = os::command(program);
        command.args(arguments);
        let in_console =
            || os::open_console(&tab.command, &tab.dir, tab.title.as_str()).err().map(|error| error.to_string());
        let failure_of = |command: &mut Command| {
            os::run(command, b"", budget)
                .map_or_else(|error| Some(error.to_string()), |done| (!done.status.success()).then_some(done.stderr))
        };
        if let (Self::Template { shell: true, .. }, Some(line)) = (self, arguments.last()) {
            command = os::shell(line);
        }
        let failure = match self {
            Self::Console => in_console(),
            // Windows Terminal would take what stands between two of these for a variable.
            Self::WindowsTab if words.concat().matches('%').count() > 1 => in_console(),
            Self::WindowsTab => os::keeping_focus(|| failure_of(&mut command)),
            // It may last as long as its window. Whether it worked shows in whether the tab's command starts.
            Self::Template { .. } => {
                os::detach(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()))
                    .err()
                    .map(|error| error.to_string())
            }
            _ => failure_of(&mut command),
        };
        failure
            .map_or(Ok(Opened::default()), |why| Err(BackendError::Unavailable(format!("{program}: {}", why.trim()))))
    }

    fn close(&self, pane: &Pane, _: Duration) -> Result<(), BackendError> {
        match pane.id.parse().ok().filter(|_| matches!(self, Self::WindowsTab)) {
            // It may have closed with its only process.
            Some(first) if !os::is_alive(first) => Ok(()),
            Some(first) => os::close_tab(first).map_err(|error| BackendError::from_io("Windows Terminal", &error)),
            None => Err(BackendError::Unsupported("this terminal's tabs cannot be closed from outside".into())),
        }
    }
}
