//! `matcher` and `if`. Each row has a script for every filter, and pins those that run.

use ctxswitch_claude::event::Event::*;
use serde_json::json;

use super::turns::delegation;
use crate::differential::row::Effect::*;
use crate::differential::row::*;
use crate::harness::agent::{Move, bash};

/// The scripts deny the call, so it never runs.
fn filtered(
    name: &str,
    step: Step,
    filters: &[&'static str],
    with: fn(Script, &'static str) -> Script,
    run: &[&str],
) -> Row {
    assert!(run.iter().all(|filter| filters.contains(filter)), "{name}");
    let scripts = filters.iter().map(|filter| with(runs(PreToolUse, "exit 2"), filter));
    let scripts = Vec::from_iter(scripts.chain([runs(PreToolUse, "exit 2")]));
    row(format!("the filters on {name}"), [step], scripts, &skipped(filters, run))
}

fn skipped(filters: &[&str], run: &[&str]) -> Vec<Effect> {
    (0..filters.len()).filter(|index| !run.contains(&filters[*index])).map(Skipped).collect()
}

pub fn matchers() -> Vec<Row> {
    const ALL: &[&str] = &["*", "Bas", "bash", "Edit|Bash", "Edit, Bash", "B.s", "^(?!Bash)", "Task", "^Task$"];
    let Step::Turn(_, delegation) = delegation() else { unreachable!() };
    let one = |name, step, run| filtered(name, step, ALL, Script::matcher, run);
    vec![
        one("Bash", allowed_call(), &["*", "Edit|Bash", "Edit, Bash", "B.s"]),
        one("Agent", turn(&delegation[..1]), &["*", "^(?!Bash)", "Task", "^Task$"]),
        row("a matcher where there is nothing to match", [turn([])], [runs(Stop, ":").matcher("Nothing")], &[]),
        row("`if` outside a tool's events", [turn([])], [runs(Stop, ":").only_if("Bash")], &[Skipped(0)]),
    ]
}

pub fn commands() -> Vec<Row> {
    const GIT: &str = "Bash(git *)";
    const OLDER: &str = "Bash(git:*)";
    const PUSH: &str = "Bash(git push *)";
    const FORCE: &str = "Bash(* --force)";
    const LS: &str = "Bash(ls)";
    const ALL: &[&str] = &[GIT, OLDER, PUSH, FORCE, LS];
    const PUSHES: &[&str] = &[GIT, OLDER, PUSH];
    let in_doubt = |row: Row, run| row.but_as_handlers(&skipped(ALL, run));
    let one = |command: &str, run| filtered(&format!("{command:?}"), turn([bash(command)]), ALL, Script::only_if, run);
    vec![
        one("git", &[GIT, OLDER]),
        one("gitk", &[]),
        one("ls", &[LS]),
        one("ls -l", &[]),
        one("ls > out", &[LS]),
        one("git push --force", &[GIT, OLDER, PUSH, FORCE]),
        one("A=b git push", &[GIT, OLDER, PUSH]),
        one("true && git pull | cat", &[GIT, OLDER]),
        one("'git'   \"push\" x", &[GIT, OLDER, PUSH]),
        one("echo 'a; git push' # ; git", &[]),
        one("ls | xargs git add", &[GIT, OLDER, LS]),
        one("timeout 5 git push", PUSHES),
        one("nohup git push", PUSHES),
        one("env A=b git push", PUSHES),
        one("nice -n 5 git push", PUSHES),
        one("stdbuf -oL git push", PUSHES),
        one("command git push", PUSHES),
        one("builtin git push", PUSHES),
        one("noglob git push", PUSHES),
        one("exec git push", PUSHES),
        one("sudo git push", PUSHES),
        one("xargs -n1 git push", PUSHES),
        one("setsid git push", PUSHES),
        one("watch git push", PUSHES),
        one("flock x git push", PUSHES),
        one("eval git push", &[]),
        one("/usr/bin/env git push", PUSHES),
        one("ionice git push", PUSHES),
        one("doas git push", PUSHES),
        one("/usr/bin/git push", &[]),
        one("sh -c 'git push'", &[]),
        one("echo $(git log)", ALL),
        one("echo $(date)", &[PUSH, FORCE, LS]),
        in_doubt(one("echo $HOME", &[]), &[PUSH, FORCE, LS]),
        one("echo $OTHER", &[PUSH, FORCE, LS]),
        one("$TOOL push", ALL),
        in_doubt(one("echo 'never closed", &[]), ALL),
        in_doubt(one("(git log)", &[GIT, OLDER]), ALL),
        in_doubt(one("if true; then echo; fi", &[]), ALL),
    ]
}

pub fn files() -> Vec<Row> {
    const TS: &str = "Write(*.ts)";
    const SRC: &str = "Write(src/**)";
    const ANY_SRC: &str = "Write(**/src/**)";
    const TOP: &str = "Write(/src/*.ts)";
    const HOME: &str = "Write(~/notes/**)";
    const ENV: &str = "Write(.env)";
    const ALL: &[&str] = &[TS, SRC, ANY_SRC, TOP, HOME, ENV, "Edit(*.ts)", "Read"];
    let write = |path: &str| turn([Move::Call("Write", json!({"file_path": path, "content": "text"}))]);
    let one = |path: &str, run| filtered(path, write(path), ALL, Script::only_if, run);
    vec![
        one("a.ts", &[TS]),
        one("a.tsx", &[]),
        one("A.TS", &[TS]),
        one("src/a.ts", &[TS, SRC, ANY_SRC, TOP]),
        one("src/deep/a.rs", &[SRC, ANY_SRC]),
        one("lib/src/a.rs", &[ANY_SRC]),
        one("docs/../src/a.rs", &[SRC, ANY_SRC]),
        one("deep/.env", &[ENV]),
        one("~/notes/a.ts", &[TS, HOME]),
    ]
}
