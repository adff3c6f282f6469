//! Runs each `ctxswitch` line of the README and the guides, in order, beside a real session named `api`.

use std::path::Path;

use serde_json::json;

use crate::harness::agent::{Conversation, Move, bash, between};
use crate::harness::crew::Crew;
use crate::harness::{Kind, Setup, Terminal, binary, wait_for};

const JOB: &str = "Look after the orders digest";

/// The session never rests, and a worker leaves a file.
fn model(heard: &Conversation) -> Move {
    match between(&heard.told, "- [ ] ", " ").filter(|_| heard.replies == 0) {
        _ if heard.told.contains(JOB) => bash(&format!("sleep 1; touch asked-{}", heard.replies)),
        Some(id) => Move::Call("Write", json!({"file_path": id, "content": "Done"})),
        None => Move::Say("Done.".into()),
    }
}

fn follow(page: &str) {
    let text = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(page)).unwrap();
    let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let lines = Vec::from_iter(blocks.flat_map(str::lines).filter(|line| line.starts_with("ctxswitch")));
    assert!(!lines.is_empty());

    let has_dialogs = text.contains("ctxswitch approve");
    let settings = json!({"permissions": {"defaultMode": "acceptEdits", "allow": Vec::from_iter((!has_dialogs).then_some("Bash"))}});
    let setup = Setup { settings, flags: "--name api", ..Crew::setup("") };
    let crew = Crew::with(setup, between(&text, "```markdown\n", "```").unwrap_or("- [ ] T1 One\n"), model);
    let bin = crew.sandbox.write_program("bin/cargo", "#!/bin/sh\n");
    let [cargo, ours] = [bin, binary()].map(|program| program.parent().unwrap().display().to_string());
    let _terminal = text.contains(" api").then(|| {
        crew.sandbox.write("tmp/start.sh", &format!("claude --permission-mode manual --name api '{JOB}'"));
        Terminal::start(Kind::Tmux, &crew.sandbox, &crew.sandbox.root.join("tmp/start.sh"), (120, 40))
    });
    let mut answered = json!(null);
    for line in lines {
        if line.contains(" api") && has_dialogs {
            let dialog = || crew.sandbox.ctxswitch(&["status", "api"])["dialog"]["id"].clone();
            let open = wait_for("a dialog", || Some(dialog()).filter(|id| id.is_string() && *id != answered));
            (line.contains("approve") || line.contains("deny")).then(|| answered = open);
        } else if line.contains(" api") || line.ends_with(" tune") {
            wait_for("its transcript", || {
                Some(crew.sh("cat ~/.claude/projects/*/*.jsonl || true")).filter(|it| it.contains("asked-0"))
            });
        }
        let script = format!("PATH={cargo}:{ours}:$PATH; {line}");
        let done = crew.sandbox.command("sh").args(["-c", &script]).output().unwrap();
        // A reply waits behind the next dialog, and there is no terminal to attach.
        let may_be_held = line.contains(" reply ") || line.contains(" attach ");
        assert!(done.status.success() || (may_be_held && done.status.code() == Some(4)), "{line}: {done:?}");
        if line.contains(" start") && !line.contains("--dry-run") {
            wait_for("the shift", || (crew.review()["state"] == "ended").then_some(()));
        }
    }
}

#[test]
fn the_readme() {
    follow("README.md");
}

#[test]
fn the_guides() {
    let names = ctxswitch_sys::file::names_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/guides")).unwrap();
    // Its commands are those of other tools, and `migrating.rs` runs them.
    names.iter().filter(|name| *name != "migrating.md").for_each(|name| follow(&format!("docs/guides/{name}")));
}
