//! What every multiplexer must do, tried in scratch panes that record the bytes they get.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use ctxswitch_claude::screen;
use ctxswitch_rules::reset::CALL_BUDGET as BUDGET;
use ctxswitch_rules::{BackendError, Delivery, Line, Pane, Pid, Tab};
use ctxswitch_sys::{clock, os};
use serde::Serialize;

use crate::registry::Terminal;

/// Each part of this has been mangled by some multiplexer.
const AWKWARD: &str = r#"-n $HOME ^M #{pane_id} "é" \n 'x';"#;
const PATIENCE: Duration = Duration::from_secs(15);
const RECORDER: &str =
    r#"stty raw -echo; printf '\033[?2004h\033[2mdim\033[0m [%s]\r\n' "$1"; echo $$ >"$0.pid"; exec cat >"$0""#;

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    /// `None` if it passed.
    pub failure: Option<String>,
}

struct Scratch {
    pane: Pane,
    pid: Pid,
    log: PathBuf,
    /// Whether it is the pane that this process runs in.
    borrowed: bool,
}

impl Scratch {
    /// A multiplexer that cannot open a tab is tried in the pane that this runs in.
    fn open(terminal: &dyn Terminal, log: PathBuf) -> Result<Self, String> {
        let command = ["sh", "-c", RECORDER, &log.to_string_lossy(), "a; b"].map(String::from);
        let mut tab = Tab::new(Line::lossy("ctxswitch check"), log.parent().unwrap_or(&log).into(), command.to_vec());
        tab.beside = terminal.nominate();
        let (pane, borrowed) = match (terminal.open(&tab, BUDGET), tab.beside) {
            (Ok(opened), _) => (opened.pane.ok_or("the launcher named no pane")?, false),
            (Err(BackendError::Unsupported(_)), Some(own)) => {
                let mut recorder = Command::new("sh").args(&command[1..]).spawn().map_err(|error| error.to_string())?;
                std::thread::spawn(move || recorder.wait());
                (own, true)
            }
            (Err(error), _) => return Err(error.to_string()),
        };
        let pid =
            clock::poll(PATIENCE, || std::fs::read_to_string(log.with_extension("pid")).ok()?.trim().parse().ok());
        Ok(Self { pane, pid: Pid(pid.ok_or("its command never ran")?), log, borrowed })
    }

    fn received(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }

    fn receives(&self, delivery: Delivery, expected: &str) -> Result<(), String> {
        require(delivery == Delivery::Sent, || format!("the send ended as {delivery:?}"))?;
        clock::poll(PATIENCE, || (self.received().len() >= expected.len()).then_some(()));
        require(self.received() == expected, || format!("the program got {:?}, not {expected:?}", self.received()))
    }
}

fn require(holds: bool, failure: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(failure()) }
}

/// `dir` is an empty folder for the recordings.
pub fn run(terminal: &dyn Terminal, dir: &Path) -> Vec<Check> {
    let mut checks = Vec::new();
    let mut check = |name, result: Result<(), String>| checks.push(Check { name, failure: result.err() });
    let scratch = match Scratch::open(terminal, dir.join("first")) {
        Ok(scratch) => scratch,
        Err(why) => return vec![Check { name: "opens a scratch pane", failure: Some(why) }],
    };
    let neighbour = (!scratch.borrowed).then(|| Scratch::open(terminal, dir.join("second")));
    let (pane, pid) = (&scratch.pane, scratch.pid);
    let view = |host| terminal.view(pane, host, BUDGET);
    let shown = clock::poll(PATIENCE, || view(pid).ok().filter(|view| view.screen.contains("[a; b]")));
    check("shows the screen of the process in it", require(shown.is_some(), || format!("{:?}", view(pid))));
    let styled = shown.is_some_and(|view| screen::has_dim_text(&view.screen));
    check("keeps styles", require(styled, || "dim text was not dim in the capture".into()));
    let stranger = neighbour.as_ref().and_then(|other| other.as_ref().ok()).map_or(Pid(1), |other| other.pid);
    let refused = matches!(view(stranger), Err(BackendError::NotHosted(_)));
    check("denies hosting another process", require(refused, || "the answer was not `NotHosted`".into()));
    let pasted = format!("\x1b[200~{AWKWARD}\x1b[201~");
    check(
        "pastes text as it is, bracketed",
        scratch.receives(terminal.paste(pane, &Line::lossy(AWKWARD), BUDGET), &pasted),
    );
    check("presses Enter alone", scratch.receives(terminal.enter(pane, BUDGET), &format!("{pasted}\r")));

    let Some(neighbour) = neighbour else {
        let _ = os::terminate(pid);
        let _ = Command::new("sh").args(["-c", r"stty sane; printf '\033[?2004l'"]).status();
        return checks;
    };
    let closed = terminal.close(pane, BUDGET).map_err(|error| error.to_string());
    let ended = || clock::poll(PATIENCE, || (os::process(pid).is_none() && view(pid).is_err()).then_some(())).is_some();
    check("closes a pane", closed.and_then(|()| require(ended(), || "its program still runs".into())));
    let delivery = terminal.enter(pane, BUDGET);
    check("does not claim to send to a closed pane", require(delivery != Delivery::Sent, || "it said `Sent`".into()));
    let untouched = neighbour.and_then(|other| {
        // Anything stray was sent earlier, so it arrives first.
        let result = other.receives(terminal.enter(&other.pane, BUDGET), "\r");
        let _ = terminal.close(&other.pane, BUDGET);
        result
    });
    check("sends nothing to another pane", untouched);
    checks
}
