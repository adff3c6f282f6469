//! The zellij library, loaded by the real binary, against exchanges recorded from zellij 0.45.1.

use serde_json::{Value, json};

use crate::common::*;

#[test]
fn a_clear_is_pasted_read_back_and_entered_in_the_sessions_own_pane() {
    let world = World::new("", "");
    let library = crate::handlers::built_library("ctxswitch_zellij", &world.root);
    write(
        world.root.join("config.toml"),
        format!("backend = \"zellij\"\n[reset]\nclear_deadline = 1\n[backends.zellij]\nlibrary = {library:?}"),
    );
    let mut session = world.working();
    let recorded: Value = serde_json::from_str(&recording("zellij.json")).unwrap();
    for (name, output) in recorded.as_object().unwrap() {
        write(world.rig.project().join(name), output.as_str().unwrap().replace("CLAUDE", &session.pid().to_string()));
    }
    let replay = r#"case "$3" in list-panes) cat list-panes;; dump-screen) if [ "$(tail -c 7 sent)" = /clear ]; then cat typed; else cat empty; fi;; *) echo "$*" >> sent;; esac"#;
    let every_other_call_fails =
        "rmdir greeted 2>/dev/null || { mkdir greeted; echo 'There is no active session!' >&2; exit 1; }";
    script(world.root.join("bin/zellij"), &format!("{every_other_call_fails}\n{replay}"));
    script(world.root.join("bin/ps"), r#"case "$1" in -A) cat processes;; ww) cat server;; eww) cat root;; esac"#);
    let registry = world.root.join(format!("home/.claude/sessions/{}.json", session.pid()));
    write(registry, json!({"sessionId": session.id().unwrap(), "status": "idle"}).to_string());
    write(world.rig.project().join("cp.json"), checkpoint(json!({})));

    let request = |pane: &str| {
        format!(
            "export PATH=../bin:$PATH ZELLIJ_SESSION_NAME=live ZELLIJ_PANE_ID={pane}; ctxswitch request --checkpoint cp.json"
        )
    };
    session.sh(&request("7")).refused("pane 7 is gone");
    session.sh(&request("0")).ok();
    session.stop().unwrap();
    assert_eq!(world.expect(0, "clear_uncertain", "clear_unconfirmed")["warning"], Value::Null);
    let sent = "--session=live action paste --pane-id=terminal_0 -- /clear\n--session=live action write --pane-id=terminal_0 -- 13\n";
    assert_eq!(read(world.rig.project().join("sent")), sent);
}
