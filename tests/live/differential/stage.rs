//! A table's scripts, put in place as hooks or as handlers.

use std::path::PathBuf;

use ctxswitch_rules::Pid;
use ctxswitch_sys::os;
use serde_json::{Value, json};

use super::row::{Hook, Row};
use crate::harness::{Sandbox, Setup};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    /// ctxswitch is not installed.
    Native,
    Handlers,
}

/// Stands on both sides of a marker's row and word.
pub const FENCE: &str = "zq";

/// Turns each `@word` into the marker of the row with this number.
pub fn mark(text: &str, row: usize) -> String {
    let mut parts = text.split('@');
    let start = parts.next().unwrap().to_owned();
    parts.fold(start, |marked, part| {
        let (word, rest) = part.split_at(part.find(|c: char| !c.is_ascii_lowercase()).unwrap_or(part.len()));
        format!("{marked}{FENCE}{row}{word}{FENCE}{rest}")
    })
}

/// One entry in the settings or the config. It runs the script at `index` of the row that is being played.
#[derive(PartialEq)]
struct Slot<'a> {
    index: usize,
    hook: &'a Hook,
}

fn slots(rows: &[Row]) -> Vec<Slot<'_>> {
    let mut slots = Vec::new();
    for (index, script) in rows.iter().flat_map(|row| row.scripts.iter().enumerate()) {
        let slot = Slot { index, hook: &script.hook };
        if !slots.contains(&slot) {
            slots.push(slot);
        }
    }
    slots.sort_by_key(|slot| slot.index);
    slots
}

/// It leaves its process id beside the script, which also keeps the script from running twice.
fn launcher(slot: usize) -> String {
    format!("read -r r < ~/row; s=~/rows/$r/{slot}; [ -e $s ] && [ ! -e $s.pid ] || exit 0; echo $$ > $s.pid; . $s")
}

fn without_nulls(mut object: Value) -> Value {
    object.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    object
}

pub fn setup(rows: &[Row], side: Side) -> Setup {
    let (mut hooks, mut handlers) = (json!({}), Vec::new());
    for (number, Slot { hook, .. }) in slots(rows).into_iter().enumerate() {
        let mut entry = without_nulls(json!({
            "command": launcher(number), "if": hook.condition, "async": hook.is_async, "timeout": hook.timeout_seconds,
        }));
        if side == Side::Native {
            entry["type"] = "command".into();
            let groups = hooks.as_object_mut().unwrap().entry(hook.event.to_string()).or_insert(json!([]));
            groups.as_array_mut().unwrap().push(without_nulls(json!({"matcher": hook.matcher, "hooks": [entry]})));
        } else {
            entry["name"] = format!("slot-{number}").into();
            entry["events"] = json!([hook.event]);
            entry["matcher"] = json!(hook.matcher);
            handlers.push(without_nulls(entry));
        }
    }
    let allowed = ["Bash(touch *)", "Bash(echo *)", "Bash(printenv *)", "Bash(false)", "Agent", "mcp__forms"];
    Setup {
        settings: json!({"hooks": hooks, "permissions": {"allow": allowed}}),
        // Far from any reset.
        tokens: |_| 1000,
        install: if side == Side::Native { furnish } else { furnish_and_install },
        ..Setup::new("tmux", &toml::to_string(&json!({"handler": handlers})).unwrap())
    }
}

fn furnish(sandbox: &Sandbox) {
    disarm(sandbox);
    sandbox.write("home/.claude/commands/greet.md", "Say hello.\n");
    sandbox.write("home/.claude/commands/run.md", "It has printed: !`touch $ARGUMENTS`\n");
    sandbox.write("project/server.js", include_str!("server.js"));
    sandbox.write("project/mcp.json", r#"{"mcpServers": {"forms": {"command": "node", "args": ["server.js"]}}}"#);
}

fn furnish_and_install(sandbox: &Sandbox) {
    furnish(sandbox);
    assert_eq!(sandbox.ctxswitch(&["install", "60k"])["changed"], true);
}

/// A script that its hook will run at the next chance.
pub struct Armed(PathBuf);

/// Makes this the row that is being played.
pub fn arm(sandbox: &Sandbox, rows: &[Row], number: usize) -> Vec<Armed> {
    let slots = slots(rows);
    let armed = rows[number].scripts.iter().enumerate().map(|(index, script)| {
        let slot = slots.iter().position(|slot| *slot == Slot { index, hook: &script.hook }).unwrap();
        let path = format!("home/rows/{number}/{slot}");
        sandbox.write(&path, &mark(&script.text, number));
        Armed(sandbox.root.join(path + ".pid"))
    });
    let armed = armed.collect();
    sandbox.write("home/row", &format!("{number}\n"));
    armed
}

pub fn disarm(sandbox: &Sandbox) {
    sandbox.write("home/row", "none\n");
}

impl Armed {
    fn pid(&self) -> Option<Pid> {
        std::fs::read_to_string(&self.0).ok()?.trim().parse().ok().map(Pid)
    }

    pub fn has_started(&self) -> bool {
        self.pid().is_some()
    }

    pub fn is_running(&self) -> bool {
        self.pid().is_some_and(|pid| os::seat_of(pid).is_some())
    }

    pub fn has_ended(&self) -> bool {
        self.has_started() && !self.is_running()
    }
}
