//! What a release has stored must open in every later one. The recordings are never rewritten: a new format adds one.

use std::path::Path;

use ctxswitch_mock::{Rig, Session};
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::text;
use ctxswitch_sys::os;
use serde_json::{Value, json};

use crate::common::*;

/// Unpacks the files of a recording, with its live seat moved to this session's process.
fn unpack(name: &str, root: &Path, live: &Session) {
    let seat = os::seat_of(live.pid()).unwrap();
    let mut values = vec![
        ("root", root.display().to_string()),
        ("binary", BINARY.into()),
        ("pid", seat.pid.to_string()),
        ("start", seat.start.to_string()),
    ];
    for name in ["hash project", "hash project/TODO.md", "hash project/.claude/settings.local.json"] {
        values.push((name, Sha256::of_path(&root.join(&name[5..])).short().into()));
    }
    for line in recording(name).lines() {
        let [path, contents]: [String; 2] = serde_json::from_str(line).unwrap();
        write(root.join(text::fill(&path, &values)), text::fill(&contents, &values));
    }
}

#[test]
#[cfg_attr(windows, ignore = "release 0.1.0 did not run on Windows")]
fn format_1_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let root = ctxswitch_sys::file::canonicalize(folder.path()).unwrap();
    let rig = Rig::new(Path::new(BINARY), &root, "", "").unwrap();
    // Release 0.1.0 kept the claims of each worktree apart.
    let git = "git init -q main && cd main && git -c user.name=a -c user.email=a@example.invalid commit -q --allow-empty -m a \
               && git worktree add -q ../project";
    run(std::process::Command::new("sh").args(["-c", git]).current_dir(&root), "").ok();
    let cli =
        |arguments: &[&str]| run(rig.command().env("PATH", "/nowhere").args(arguments).arg("--json"), "").ok().json();
    let mut live = rig.start().unwrap();
    unpack("format-1.jsonl", &root, &live);

    let status = cli(&["status"]);
    let (requests, session) = (status["requests"].as_array().unwrap(), &status["sessions"][0]);
    let outcomes = Vec::from_iter(requests.iter().map(|request| str_of(request, "outcome")));
    assert_eq!(outcomes, ["resumed", "clear_uncertain", "resumed"]);
    assert_eq!(requests[1]["recoveries"][0]["finding"], "submitted");
    // A dialog's hook needs more time than that release gave it.
    let warnings = json!(["Config and settings have drifted (PermissionRequest). Run `ctxswitch install` again."]);
    assert_eq!((&status["warnings"], str_of(&status["installations"][0], "limit")), (&warnings, "300k"));
    assert_eq!(json!([session["state"], session["tokens"], session["resets"]]), json!(["asked", 300_000, 1]));
    assert_eq!(cli(&["history", str_of(&requests[0], "request_id")])["last_reply"], "ok");
    assert_eq!(cli(&["config"])["untrusted"], json!([]));
    assert_eq!(cli(&["task", "stats"])["claimed"], 1);

    cli(&["gc"]);
    let chains = cli(&["history", "--since", "9999d"])["chains"].take();
    let successors_in = |chain: &Value| {
        let chain = chains.as_array().unwrap().iter().find(|it| it["chain_id"] == *chain).unwrap();
        Value::from_iter(chain["resets"].as_array().unwrap().iter().map(|reset| reset["request_id"].clone()))
    };
    (0..2).for_each(|it| assert_eq!(successors_in(&requests[it]["session_id"]), json!([requests[it]["request_id"]])));

    // A hook of the old release that comes late cannot read the seat's record, and begins it afresh.
    let seat = files_under(&rig.state().join("seats")).remove(0);
    let place = serde_json::from_str::<Value>(&read(&seat)).unwrap()["place"].take();
    let lock = ctxswitch_sys::file::lock(&seat).unwrap();
    write(&seat, json!({"format": 1, "place": place, "session": {"id": session["session_id"]}}).to_string());
    drop(lock);
    live.fire("Notification", json!({"session_id": session["session_id"]})).unwrap();
    assert_eq!(cli(&["status"])["sessions"][0]["resets"], 1);

    let mut resume = |id: &Value| {
        live.fire("SessionStart", json!({"source": "resume", "session_id": id})).unwrap();
        live.work_at(400_000)
    };
    assert_has(context(&resume(&requests[0]["session_id"])), ASK);
    resume(&session["session_id"]);
    live.finish(json!({}));
    // Not the last in the list, if this machine's clock is behind the recording's.
    let is_it = |request: &&Value| request["session_id"] == session["session_id"] && request["outcome"] == "resumed";
    let latest = wait_for("the reset", || cli(&["status"])["requests"].as_array()?.iter().find(is_it).cloned());
    [PROMPT, "Then port the lexer"].iter().for_each(|words| assert_has(read(file_of(&latest, "handoff.md")), words));

    assert_eq!(cli(&["uninstall"])["mod_removed"], true);
    assert_eq!(read(rig.project().join(".claude/settings.local.json")), "{\n  \"model\": \"mine\"\n}\n");
}
