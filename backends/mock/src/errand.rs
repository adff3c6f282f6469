//! What a process of the mock's does. Each is the ctxswitch binary, called as `mock`.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use ctxswitch_sys::{clock, file, os};
use serde::{Deserialize, Serialize};

/// In the environment, so that the process has no argument that could be taken for one of Claude Code's.
const VARIABLE: &str = "CTXSWITCH_MOCK";

/// The files of a tab.
pub const SCREEN: &str = "screen";
pub const KEYS: &str = "keys";
pub const PID: &str = "pid";

/// One run of a program. Its streams are files, so that what it leaves running holds nothing up.
#[derive(Serialize, Deserialize)]
pub struct Run {
    pub program: Program,
    pub variables: BTreeMap<String, PathBuf>,
    /// Standard input, output and error.
    pub streams: [PathBuf; 3],
}

#[derive(Serialize, Deserialize)]
pub enum Program {
    Words(Vec<String>),
    ShellLine(String),
}

#[derive(Serialize, Deserialize)]
pub enum Errand {
    /// Stands for Claude Code: takes a [`Run`] from each line of its input, and answers with the exit code.
    Session,
    /// Once `state` holds `name`, gives each payload to the hook, and then writes `name` to `done`.
    React {
        state: PathBuf,
        name: String,
        delay: Duration,
        hook: Vec<String>,
        payloads: Vec<String>,
        done: PathBuf,
    },
    Tab {
        dir: PathBuf,
        words: Vec<String>,
    },
}

fn command(words: &[String]) -> Command {
    let mut command = os::command(words.first().map_or("", String::as_str));
    command.args(words.iter().skip(1)).env_remove(VARIABLE);
    command
}

impl Run {
    fn exit_code(self) -> io::Result<u8> {
        let mut command = match &self.program {
            Program::Words(words) => command(words),
            Program::ShellLine(line) => os::shell(line),
        };
        let [input, output, errors] = self.streams;
        command.env_remove(VARIABLE).envs(self.variables).stdin(std::fs::File::open(input)?);
        command
            .stdout(std::fs::File::create(output)?)
            .stderr(std::fs::File::create(errors)?)
            .status()
            .map(os::exit_code)
    }
}

impl Errand {
    /// Makes `ctxswitch` into a process that does this.
    pub fn give_to<'a>(&self, ctxswitch: &'a mut Command) -> io::Result<&'a mut Command> {
        Ok(ctxswitch.arg("mock").env(VARIABLE, serde_json::to_string(self)?))
    }

    pub fn start_apart(&self, ctxswitch: &mut Command) -> io::Result<()> {
        os::detach(self.give_to(ctxswitch)?.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()))
    }
}

/// The life of that process.
pub fn play() -> io::Result<()> {
    match serde_json::from_str(&ctxswitch_sys::env::text(VARIABLE).unwrap_or_default())? {
        Errand::Session => io::stdin().lock().lines().try_for_each(|line| {
            let code = serde_json::from_str::<Run>(&line?)?.exit_code();
            writeln!(io::stdout(), "{}", code.map_or_else(|error| error.to_string(), |code| code.to_string()))
        }),
        Errand::React { state, name, delay, hook, payloads, done } => {
            let is_named = |path: &Path| std::fs::read_to_string(path).is_ok_and(|text| text.contains(&name));
            clock::poll(Duration::from_secs(5), || is_named(&state).then_some(())).ok_or(io::ErrorKind::TimedOut)?;
            std::thread::sleep(delay);
            payloads
                .iter()
                .for_each(|payload| drop(os::run(&mut command(&hook), payload.as_bytes(), Duration::from_secs(600))));
            file::write_unsynced(&done, name.as_bytes())
        }
        Errand::Tab { dir, words } => tab_life(&dir, command(&words)),
    }
}

/// Types into `program` what is added to the tab's keys, until it ends.
fn tab_life(dir: &Path, mut program: Command) -> io::Result<()> {
    let screen = std::fs::File::create(dir.join(SCREEN))?;
    let mut keys = file::open_log(&dir.join(KEYS)).and_then(|_| std::fs::File::open(dir.join(KEYS)))?;
    let mut child = program.stdin(Stdio::piped()).stdout(screen.try_clone()?).stderr(screen).spawn()?;
    file::write_unsynced(&dir.join(PID), child.id().to_string().as_bytes())?;
    while child.try_wait()?.is_none() {
        let _ = child.stdin.as_mut().map(|keyboard| io::copy(&mut keys, keyboard));
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}
