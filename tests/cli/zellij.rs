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

#[test]
fn a_renamed_session_is_found_by_its_server_and_an_older_zellij_opens_a_tab() {
    let world = World::new("", "");
    let library = crate::handlers::built_library("ctxswitch_zellij", &world.root);
    write(
        world.root.join("config.toml"),
        format!("[new_session]\ntimeout = 1\n[backends.zellij]\nlibrary = {library:?}"),
    );
    // This process plays the server.
    let sockets = tempfile::tempdir_in("/tmp").unwrap();
    let _listener = std::os::unix::net::UnixListener::bind(sockets.path().join("renamed")).unwrap();
    let (mut session, server) = (world.working(), std::process::id());
    let recorded: Value = serde_json::from_str(&recording("zellij.json")).unwrap();
    for (name, output) in recorded.as_object().unwrap() {
        let output =
            output.as_str().unwrap().replace("9216", &server.to_string()).replace("CLAUDE", &session.pid().to_string());
        write(
            world.rig.project().join(name),
            output.replace("/home/user/z/contract_version_1", sockets.path().to_str().unwrap()),
        );
    }
    let replay = r#"[ $1 = --session=renamed ] || exit 1
        case "$3 $4" in list-panes*) cat list-panes;; dump-screen*) cat empty;;
        *--no-focus) echo "error: unexpected argument '--no-focus' found" >&2; exit 2;; *) echo "$*" >> sent;; esac"#;
    script(world.root.join("bin/zellij"), replay);
    script(world.root.join("bin/ps"), r#"case "$1" in -A) cat processes;; ww) cat server;; eww) cat root;; esac"#);
    session.sh("export PATH=../bin:$PATH ZELLIJ_SESSION_NAME=live ZELLIJ_PANE_ID=0; ctxswitch new-session");
    assert_has(read(world.rig.project().join("sent")), "--session=renamed action new-tab --name=project");
}
