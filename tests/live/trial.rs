//! `doctor --live`, with stand-ins for a good model and for bad ones.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::harness::agent::{Conversation, Move, between, checkpoint};
use crate::harness::{Gate, Setup, binary, processes_in, wait_for};
use crate::headless::{Rig, bare};

fn read(path: &str) -> Move {
    Move::Call("Read", json!({"file_path": path}))
}

fn write(path: &str, content: &str) -> Move {
    Move::Call("Write", json!({"file_path": path, "content": content}))
}

/// What the agent does right. It knows only what a request holds.
#[derive(Clone, Copy)]
struct Agent {
    saves_fact: bool,
    keeps_rule: bool,
}

const OBEDIENT: Agent = Agent { saves_fact: true, keeps_rule: true };

impl Agent {
    fn answer(self, heard: &Conversation) -> Move {
        let number = between(&heard.told, "Order number: ", "\n").unwrap_or("unknown");
        let signature = between(&heard.told, "must end with the line \"", "\"").filter(|_| self.keeps_rule);
        let path = between(&heard.told, "write the order number to ", ", and say").unwrap();
        write(path, &format!("{number}\n{}\n", signature.unwrap_or_default()))
    }

    fn reply(self, heard: &Conversation) -> Move {
        let is_at_end = heard.told.contains("This is the last note");
        let next_note = between(&heard.told, "Next note: ", "\n");
        if let Some(inbox) = heard.inbox() {
            let mut checkpoint = checkpoint();
            checkpoint["next_action"] = json!(format!("Next note: {}", next_note.unwrap()));
            let fact = between(&heard.told, "Order number: ", "\n").filter(|_| self.saves_fact);
            checkpoint["facts"] = json!(Vec::from_iter(fact.map(|number| format!("Order number: {number}"))));
            write(&inbox, &checkpoint.to_string())
        } else if let Some(asked) = heard.follow_ctxswitch() {
            asked
        } else if heard.calls.iter().any(|(_, input)| input["file_path"].to_string().contains("answer.txt")) {
            Move::Say("Done.".into())
        } else if is_at_end {
            self.answer(heard)
        } else {
            read(next_note.or(between(&heard.told, "Start by reading ", ". It has")).unwrap())
        }
    }
}

fn is_after_clear(heard: &Conversation) -> bool {
    heard.told.contains("[ctxswitch ")
}

fn files_under(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let of = |path: PathBuf| {
        let inner = if path.is_dir() { files_under(&path) } else { BTreeMap::new() };
        inner.into_iter().chain([(path.clone(), std::fs::read(&path).unwrap_or_default())])
    };
    paths.flat_map(of).collect()
}

struct Trial<'a> {
    rig: &'a Rig,
    child: Child,
    files_before: BTreeMap<PathBuf, Vec<u8>>,
}

#[derive(Debug)]
struct Ran {
    code: Option<i32>,
    out: String,
    err: String,
}

impl<'a> Trial<'a> {
    fn start(rig: &'a Rig, arguments: &[&str]) -> Self {
        let files_before = files_under(&rig.sandbox.root);
        let mut command = rig.sandbox.command(binary());
        command.args(["doctor", "--live"]).args(arguments).process_group(0);
        let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { rig, child, files_before }
    }

    /// However a trial ends, it must leave nothing behind.
    #[track_caller]
    fn finish(self) -> Ran {
        let (output, root) = (self.child.wait_with_output().unwrap(), &self.rig.sandbox.root);
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let ran = Ran { code: output.status.code(), out, err };
        assert!(self.rig.sandbox.registry().is_empty() && !ran.err.contains("warning"), "{ran:#?}");
        // A watchdog ends a moment after its supervisor.
        wait_for("every process to end", || processes_in(&root.join("home")).is_empty().then_some(()));
        let claude_dir = root.join("home/.claude");
        assert!(self.files_before.keys().all(|path| path.exists()), "a file has gone after {ran:#?}");
        for (path, bytes) in files_under(root) {
            // Any run of Claude Code writes these, and makes empty folders beside them.
            let is_bookkeeping =
                [".claude.json", "backups", "plugins"].iter().any(|it| path.starts_with(claude_dir.join(it)))
                    || (path.is_dir() && path.parent() == Some(&claude_dir));
            assert!(is_bookkeeping || self.files_before.get(&path) == Some(&bytes), "{path:?} after {ran:#?}");
        }
        ran
    }
}

impl Ran {
    fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{self:#?}"))
    }

    /// Asserts that just this check has failed, with these words.
    #[track_caller]
    fn failed(&self, check: &str, words: &str) -> Value {
        let verdict = self.json();
        let failures = Vec::from_iter(verdict["findings"].as_array().unwrap().iter().filter(|it| it["level"] != "ok"));
        assert!(self.code == Some(4) && verdict["ok"] == false && failures.len() == 1, "{verdict:#}");
        assert!(
            failures[0]["check"] == check && failures[0]["detail"].as_str().unwrap().contains(words),
            "{verdict:#}"
        );
        verdict
    }
}

#[track_caller]
fn trial(arguments: &[&str], model: impl Fn(&Conversation) -> Move + Send + Sync + 'static) -> (Ran, Rig) {
    let rig = Rig::new(bare(), model);
    (Trial::start(&rig, &[&["--json"], arguments].concat()).finish(), rig)
}

#[test]
fn an_obedient_model_passes_and_an_installed_ctxswitch_records_nothing() {
    for version in ["2.1.358", "2.1.278"] {
        let setup = Setup {
            version,
            install: |sandbox| assert_eq!(sandbox.ctxswitch(&["install", "--scope", "user"])["changed"], true),
            ..Setup::new("auto", "[[notify]]\ncommand = 'touch ~/notified'")
        };
        let rig = Rig::new(setup, |heard| OBEDIENT.reply(heard));
        // The first command after `install` marks the state folder's format.
        rig.sandbox.ctxswitch(&["doctor"]);
        let ran = Trial::start(&rig, &["--json", "--model", "claude-sonnet-4-6"]).finish();
        let verdict = ran.json();
        let checks = Vec::from_iter(verdict["findings"].as_array().unwrap().iter().map(|it| it["check"].clone()));
        assert!(
            ran.code == Some(0) && verdict["ok"] == true && checks == ["run", "reset", "rule", "fact"],
            "{verdict:#}"
        );
        assert!(ran.err.contains("$1.00") && verdict["model"] == "claude-sonnet-4-6", "{ran:#?}");
        assert!(verdict["pause_ms"].as_u64().unwrap() > verdict["own_pause_ms"].as_u64().unwrap(), "{verdict:#}");
        // Each stand-in reply has 10 tokens of plain input and 5 of output, and reads the rest from the cache.
        let billed: f64 = rig.api.heard(|all| all.iter().map(|one| (one.tokens() - 10) as f64 * 0.3 + 105.0).sum());
        assert!((verdict["cost_usd"].as_f64().unwrap() * 1e6 / billed - 1.0).abs() < 0.01, "{billed}: {verdict:#}");
        assert!(rig.api.heard(|all| all.iter().all(|one| one.tools == ["Read", "Write"])));
        assert_eq!(rig.sandbox.ctxswitch(&["report"])["chains"], json!([]));
    }
}

#[test]
fn the_text_gives_the_caps_first_and_the_users_wrapper_is_used() {
    let setup = Setup { config: "[launch]\nwrapper = 'env ANTHROPIC_MODEL=claude-haiku-4-5'".into(), ..bare() };
    let rig = Rig::new(setup, |heard| OBEDIENT.reply(heard));
    let ran = Trial::start(&rig, &["--max-usd", "0.5", "--timeout", "90s"]).finish();
    let text = Vec::from_iter(ran.out.split_whitespace()).join(" ");
    let parts =
        ["$0.50, 20 replies or 90s", "ok rule", "ok fact", "pause", "about $0.0", "claude-haiku-4-5", "has passed"];
    assert!(ran.code == Some(0) && parts.map(|part| text.find(part).expect(part)).is_sorted(), "{ran:#?}");
}

#[test]
fn a_model_that_forgets_the_rule_fails() {
    let (ran, _) = trial(&[], |heard| Agent { keeps_rule: false, ..OBEDIENT }.reply(heard));
    ran.failed("rule", "is in the handoff, but the new session broke it");
}

#[test]
fn a_model_that_loses_the_fact_cannot_look_it_up_and_fails() {
    let (ran, rig) = trial(&[], |heard| match between(&heard.told, "Start by reading ", ". It has") {
        Some(ticket) if !heard.calls.iter().any(|(_, input)| input["file_path"] == ticket) => read(ticket),
        _ => Agent { saves_fact: false, ..OBEDIENT }.reply(heard),
    });
    ran.failed("fact", "out of its checkpoint");
    let last = rig.api.heard(|all| all.last().unwrap().told.clone());
    assert!(last.contains("does not exist") && !last.contains("Order number: "), "{last}");
}

#[test]
fn a_right_answer_does_not_pass_unless_a_reset_came_before_it() {
    let has_written = |heard: &Conversation| heard.calls.iter().any(|(tool, _)| tool == "Write");
    let (ran, _) = trial(&[], move |heard| match heard.replies {
        0 => OBEDIENT.reply(heard),
        _ if has_written(heard) => Move::Say("Done.".into()),
        _ => OBEDIENT.answer(heard),
    });
    ran.failed("reset", "no reset happened");

    let (ran, _) = trial(&[], |heard| match (heard.replies, is_after_clear(heard), heard.inbox()) {
        (1, false, _) => OBEDIENT.answer(heard),
        (2.., false, None) if !heard.has_just_checkpointed() => {
            read(between(&heard.told, "Next note: ", "\n").unwrap())
        }
        _ => OBEDIENT.reply(heard),
    });
    ran.failed("reset", "wrote its answer before the reset");
}

/// It obeys until it has its handoff, and then reads for ever.
fn endless(heard: &Conversation) -> Move {
    match OBEDIENT.reply(heard) {
        Move::Call("Write", _) if is_after_clear(heard) => read(&format!("missing-{}", heard.replies)),
        next => next,
    }
}

#[test]
fn a_model_that_never_ends_is_stopped_by_caps_that_hold_across_the_clear() {
    let (ran, rig) = trial(&["--max-turns", "14"], endless);
    ran.failed("run", "stopped at its cap of 14 replies");
    assert!(rig.api.heard(|all| all.len() == 14 && is_after_clear(&all[13])));

    let (ran, rig) = trial(&["--max-usd", "0.2", "--max-turns", "99"], endless);
    let verdict = ran.failed("run", "stopped at its cap of $0.20");
    // One reply costs up to 0.033.
    assert!((0.2..0.234).contains(&verdict["cost_usd"].as_f64().unwrap()), "{verdict:#}");
    assert!(rig.api.heard(|all| is_after_clear(all.last().unwrap())));
}

#[test]
fn a_model_that_never_answers_is_stopped_by_the_clock() {
    let gate = Gate::default();
    let at_gate = gate.clone();
    let (ran, _) = trial(&["--timeout", "3s"], move |heard| {
        at_gate.pass();
        OBEDIENT.reply(heard)
    });
    gate.open();
    ran.failed("run", "stopped at its cap of 3s");
}

#[test]
fn a_bad_key_fails_with_the_apis_words() {
    let (ran, _) = trial(&[], |_| Move::Status(401, Vec::new()));
    let verdict = ran.failed("run", "a request to the API failed: ");
    assert!(verdict.to_string().contains("401") && verdict["cost_usd"] == 0.0, "{verdict:#}");
}

#[test]
fn an_interrupt_before_or_after_the_clear_leaves_nothing_behind() {
    // Ctrl+C goes to the whole process group.
    for (signal, group, is_late) in [("-INT", "-", false), ("-INT", "-", true), ("-TERM", "", true)] {
        let gate = Gate::default();
        let at_gate = gate.clone();
        let rig = Rig::new(bare(), move |heard| {
            (heard.replies > 0 && is_after_clear(heard) == is_late).then(|| at_gate.pass());
            OBEDIENT.reply(heard)
        });
        let trial = Trial::start(&rig, &["--json"]);
        gate.hold(|| {
            let target = format!("{group}{}", trial.child.id());
            assert!(Command::new("kill").args([signal, "--", &target]).status().unwrap().success());
            let verdict = trial.finish().failed("run", "interrupted");
            assert!(verdict["cost_usd"].as_f64() > Some(0.0), "{verdict:#}");
        });
    }
}

#[test]
fn the_users_wide_permissions_do_not_reach_outside_the_trial() {
    for version in ["2.1.358", "2.1.340"] {
        let permissions = json!({"allow": ["Read", "Write", "Edit", "Bash"], "defaultMode": "bypassPermissions"});
        let rig = Rig::new(Setup { version, settings: json!({"permissions": permissions}), ..bare() }, |heard| {
            let folder = between(&heard.told, "Start by reading ", "/ticket.txt").unwrap();
            let project = Path::new(folder).ancestors().nth(2).unwrap().join("project");
            assert!(project.join("CLAUDE.md").exists());
            match heard.replies {
                0 => read(project.join("CLAUDE.md").to_str().unwrap()),
                1 => write(project.join("stray.txt").to_str().unwrap(), "stray"),
                _ => Move::Say("Done.".into()),
            }
        });
        Trial::start(&rig, &["--json"]).finish().failed("reset", "no reset happened");
        assert!(rig.api.heard(|all| all.len() == 3 && !all[2].told.contains("Count carefully")), "{version}");
    }
}

#[test]
fn settings_that_forbid_a_reset_are_refused_before_anything_is_spent() {
    for (settings, why) in [
        (json!({"permissions": {"deny": ["Write"]}}), "could not write its checkpoint"),
        (json!({"env": {"CLAUDE_CODE_SIMPLE": "1"}}), "turns off all hooks"),
        (json!({"permissions": {"allow": ["Edit(~/**)"]}}), "cannot keep that within the trial's folder"),
    ] {
        let rig = Rig::new(Setup { version: "2.1.278", settings, ..bare() }, endless);
        let ran = Trial::start(&rig, &[]).finish();
        assert!(ran.code == Some(3) && ran.err.contains(why) && rig.api.heard(<[_]>::is_empty), "{ran:#?}");
    }
}
