//! Printing for people or as JSON, and turning a result into an exit code.

use std::fmt::Display;
use std::io::Write;
use std::path::{Path, PathBuf};

use anstyle::{AnsiColor, Style};
pub use ctxswitch_dashboard::cell;
pub use ctxswitch_report::clock;
use ctxswitch_rules::error::Error;
use ctxswitch_rules::{Time, text};
use ctxswitch_sys::env;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

pub const BOLD: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARN: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Success,
    /// Only the bridge and the status line use it.
    Failure,
    Refused,
    /// The request that was asked about did not succeed, or may not have.
    Unsuccessful,
    /// The code of the user's own status line, or what their handlers have come to.
    Theirs(u8),
}

impl Exit {
    pub fn code(self) -> u8 {
        match self {
            Self::Success => 0,
            Self::Failure => 1,
            Self::Refused => 3,
            Self::Unsuccessful => 4,
            Self::Theirs(code) => code,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Output {
    pub json: bool,
}

/// Styles are dropped for a pipe and under NO_COLOR. A closed pipe is not an error.
pub fn say(text: impl Display) {
    let _ = writeln!(anstream::stdout(), "{text}");
}

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

pub fn warn(text: impl Display) {
    let _ = write!(anstream::stderr(), "{} {}", paint(WARN, "warning:"), text::prefixed("", &text.to_string()));
}

impl Output {
    pub fn print<T: Serialize>(self, value: &T, for_people: impl FnOnce(&T) -> String) {
        if !self.json {
            return say(for_people(value).trim_end());
        }
        let mut stdout = std::io::BufWriter::new(std::io::stdout().lock());
        let _ = serde_json::to_writer_pretty(&mut stdout, value);
        let _ = writeln!(stdout);
    }

    /// Says what a command is about to do. Under `--json` that goes to standard error.
    pub fn announce(self, text: &str) {
        if self.json {
            let _ = writeln!(anstream::stderr(), "{}", text.trim_end());
        } else {
            say(text);
        }
    }

    pub fn refuse(self, error: &Error) -> Exit {
        #[derive(Serialize)]
        struct Refusal<'a> {
            status: &'a str,
            reason: &'a str,
            next: &'a str,
        }
        let (reason, next) = (error.to_string(), error.next_step());
        let (shown, hint) = (text::prefixed("", &reason), text::prefixed("", next));
        let _ = write!(anstream::stderr(), "{} {shown}{hint}", paint(BAD, "ctxswitch:"));
        if self.json {
            self.print(&Refusal { status: "refused", reason: &reason, next }, |_| String::new());
        }
        Exit::Refused
    }
}

/// A path as people write it, and unable to drive the terminal.
pub fn path(path: &Path) -> String {
    let home = env::home();
    let short = path.strip_prefix(&home).ok().filter(|_| home.parent().is_some());
    text::sanitize_line(&short.map_or_else(
        || PathBuf::from_iter(path).display().to_string(),
        |rest| format!("~/{}", ctxswitch_sys::spelling::forward_slashes(rest).display()),
    ))
}

pub fn rfc3339<S: serde::Serializer>(time: &Time, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(time)
}

/// `content` after `lead`, folded at spaces to fit 80 columns. A longer word, such as a path, is kept whole.
pub fn wrapped(lead: &str, content: &str) -> String {
    let (mut text, mut column) = (lead.to_owned(), lead.width());
    for (index, word) in content.split(' ').enumerate() {
        if index > 0 && column + 1 + word.width() > 80 {
            text += &format!("\n{}", " ".repeat(lead.width()));
            column = lead.width();
        } else if index > 0 {
            text.push(' ');
            column += 1;
        }
        text += word;
        column += word.width();
    }
    text + "\n"
}
