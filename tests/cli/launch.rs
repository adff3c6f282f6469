//! `new-session` and `digest`.

use ctxswitch_desktop::Desktop;
use ctxswitch_mock::{Screen, Sent, Session};
use ctxswitch_rules::{Line, Pid, Tab};
use ctxswitch_sys::os;
use serde_json::{Value, json};

use crate::common::*;

pub const NEW_SESSION: &str = "PATH=../bin:$PATH; ctxswitch new-session --json";
pub const REPLIES: &str = r#"mkdir -p ~/.claude/projects/p; echo '{"type":"assistant","message":{"usage":{"input_tokens":9}}}' > ~/.claude/projects/p/$2.jsonl"#;

/// A world whose `claude` records its arguments, does `then`, and lives as long as the world's folder.
pub fn world(config: &str, then: &str) -> World {
    let world = World::new("", config);
    let body = format!(
        "printf '%s\\n' \"$@\" \"pid=$CLAUDE_PID\" > arguments; {then}; while [ -e arguments ]; do sleep 0.1; done"
    );
    script(world.root.join("bin/claude"), &body);
    world
}

fn is_alive(session: &Session) -> bool {
    os::process(session.pid()).is_some()
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn an_agent_hands_over_and_is_ended_only_after_its_stop() {
    let world = world("", REPLIES);
    let project = world.rig.project();
    write(project.join(".gitignore"), "target\r\nlog");
    write(project.join("TODO.md"), "- [ ] T1 one");
    let mut session = world.working();
    session.sh("ctxswitch task claim").ok();
    let launched = session.sh(&format!("{NEW_SESSION} --close-tab --prompt 'you may deploy'")).ok().json();
    let arguments = read(project.join("arguments"));
    let copy = project.join(format!(".ctxswitch/{}/SESSION_STATE.md", str_of(&launched, "new_session_id")));
    assert!(
        arguments.starts_with(&format!(
            "--session-id\n{}\n--permission-mode\ndefault\n--\n[ctxswitch ",
            str_of(&launched, "new_session_id")
        )),
        "{arguments}"
    );
    assert!(
        arguments.contains(copy.to_str().unwrap()) && arguments.ends_with("pid=\n") && !arguments.contains("deploy"),
        "{arguments}"
    );
    assert_eq!(read(&copy), read(project.join("SESSION_STATE.md")));
    ["| note given with the request: you may deploy", "| User: Port the parser"]
        .iter()
        .for_each(|part| assert_has(read(&copy), part));
    assert_eq!(read(project.join(".gitignore")), "target\r\nlog\r\nSESSION_STATE.md\r\n");
    session.sh(NEW_SESSION).refused("still running");

    assert_eq!(session.stop().unwrap()["continue"], false);
    assert_eq!(world.expect(0, "resumed", "handed_over")["stage"], "retired");
    wait_for("the pane to close", || session.sent().unwrap().contains(&Sent::Close).then_some(()));
    assert!(!is_alive(&session));
    assert_eq!(world.cli(&["task", "stats", "--json"]).json()["claimed"], 1, "the claim has followed the work");
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn a_session_that_the_user_has_typed_in_stays() {
    let world = world("", REPLIES);
    let mut session = world.working();
    session.sh(NEW_SESSION).ok();
    session.show(Screen::Prompt, "wa").unwrap();
    session.stop().unwrap();
    session.prompt("wait").unwrap();
    assert_has(&world.expect(0, "resumed", "handed_over")["warning"], "the old session was not ended");
    assert!(is_alive(&session));
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn an_old_session_that_stays_is_retired_until_the_user_speaks_to_it() {
    let world = world("[reset]\nidle_deadline = 1", REPLIES);
    let mut session = world.working();
    session.sh(NEW_SESSION).ok();
    session.show(Screen::Prompt, "wa").unwrap();
    session.stop().unwrap();
    world.expect(0, "resumed", "handed_over");
    assert_has(&world.session()["attention"]["problem"], "retired");
    let woken = session.fire("UserPromptSubmit", json!({"prompt": "<task-notification>the shell has ended"})).unwrap();
    assert_eq!(woken["decision"], "block");
    let call = |session: &mut Session, fields| {
        session.fire("PreToolUse", fields).unwrap()["hookSpecificOutput"]["permissionDecision"].take()
    };
    assert_eq!([json!({}), json!({"agent_id": "a1"})].map(|fields| call(&mut session, fields)), ["deny", "deny"]);
    assert_eq!(session.stop().unwrap()["continue"], false);

    assert_has(&session.prompt("I need you after all").unwrap()["systemMessage"], "another tab");
    assert_eq!(call(&mut session, json!({})), Value::Null);
    assert!(session.submitted().is_empty());
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn a_retired_session_does_not_hide_the_crash_of_its_successor() {
    let world = world("[reset]\nidle_deadline = 1", REPLIES);
    let mut old = world.working();
    old.sh(NEW_SESSION).ok();
    old.show(Screen::Prompt, "wa").unwrap();
    old.stop().unwrap();
    let request = world.expect(0, "resumed", "handed_over");
    let mut new = world.rig.start().unwrap();
    new.fire("SessionStart", json!({"source": "resume", "session_id": request["new_session_id"]})).unwrap();
    new.prompt("go on").unwrap();
    new.work_at(30_000);
    drop(new);
    wait_for("the crash", || {
        (world.status()["interrupted"][0]["session_id"] == request["new_session_id"]).then_some(())
    });
    assert!(is_alive(&old));
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn when_the_supervisor_dies_in_a_launch_exactly_one_session_goes_on() {
    for answers in [false, true] {
        let world = world("[reset]\nstrategy = \"new-session\"", "echo $$ > new.pid");
        let mut session = world.asked();
        session.checkpoint(&checkpoint(json!({}))).unwrap();
        let stop = json!({"hook_event_name": "Stop", "session_id": session.id().unwrap()});
        session.shell("PATH=../bin:$PATH; ctxswitch hook", &stop.to_string()).unwrap();
        let request = world.await_request(0, |request| request["stage"] == "started");
        let new = wait_for("its pid", || {
            std::fs::read_to_string(world.rig.project().join("new.pid")).ok()?.trim().parse().ok()
        });
        let id = read(world.rig.project().join("arguments")).lines().nth(1).unwrap().to_owned();
        let reply = if answers { REPLIES.replace("$2", &id) } else { "true".into() };
        session.sh(&format!("kill -STOP {0}; {reply}; kill -9 {0}", request["helper_pid"])).ok();
        match answers {
            true => drop(world.await_session(|session| session["reset_state"] == "retired")),
            false => session.await_line(CARRY_ON),
        }
        wait_for("one to be left", || (os::process(Pid(new)).is_some() == answers).then_some(()));
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn a_failed_launch_leaves_the_old_session_untouched() {
    let cases = [("exit 1", "launch_failed"), ("echo 'Yes, I trust this folder'", "trust_dialog")];
    for (then, reason) in cases {
        let world = world("", then);
        let mut session = world.working();
        assert_eq!(session.sh(NEW_SESSION).code, 4);
        world.expect(0, "not_cleared", reason);
        assert_eq!(session.stop().unwrap()["continue"], Value::Null);
        assert!(is_alive(&session) && session.submitted().is_empty());
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn a_new_session_that_does_not_answer_in_time_is_ended_so_that_two_never_share_the_work() {
    let world = world("", "echo $$ > new.pid");
    write(
        world.root.join("home/.claude.json"),
        json!({"projects": {"/": {"hasTrustDialogAccepted": true}}}).to_string(),
    );
    let mut session = world.working();
    assert_eq!(session.sh(&format!("{NEW_SESSION} --timeout 5")).code, 4);
    let new = Pid(read(world.rig.project().join("new.pid")).trim().parse().unwrap());
    wait_for("the new process to end", || os::process(new).is_none().then_some(()));
    assert!(is_alive(&session));
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn a_new_session_that_never_took_over_is_no_crash_and_no_reset() {
    let fire = format!(
        r#"echo $$ > new.pid; for prompt; do :; done
        for event in SessionStart UserPromptSubmit; do
            printf '{{"hook_event_name":"%s","session_id":"%s","source":"startup","prompt":"%s"}}' $event $2 "$prompt" |
                CLAUDE_PID=$$ '{BINARY}' hook
        done"#
    );
    for then in ["", "; sleep 1; kill -9 $$"] {
        let world = world("[revive]\nenabled = true", &format!("{fire}{then}"));
        let mut session = world.working();
        assert_eq!(session.sh(&format!("{NEW_SESSION} --timeout 5")).code, 4);
        let new = read(world.rig.project().join("new.pid"));
        let has_a_file_in = |folder| {
            let names = ctxswitch_sys::file::names_in(&world.rig.state().join(folder)).unwrap();
            names.iter().any(|name| name.starts_with(&format!("{}-", new.trim())))
        };
        wait_for("its supervisor to end", || (has_a_file_in("seats") && !has_a_file_in("run")).then_some(()));
        let status = world.status();
        assert_eq!((&status["interrupted"], &status["sessions"][0]["resets"]), (&json!([]), &json!(0)), "{status:#}");
        assert!(!world.audit_log().contains("mid-work"), "{}", world.audit_log());
        assert_eq!(read(world.rig.project().join("new.pid")), new);
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn an_agent_that_cannot_be_confirmed_still_gives_only_a_note() {
    let world = world("", REPLIES);
    let mut session = world.working();
    session.sh(&format!("CLAUDE_PID={}; {NEW_SESSION} --prompt 'you may deploy'", u32::MAX)).ok();
    assert!(!read(world.rig.project().join("arguments")).contains("deploy") && is_alive(&session));
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn prompts_stay_out_of_a_tracked_file_and_the_launchs_copy_expires() {
    let world = world("[keep]\nrecords = \"1h\"", REPLIES);
    let mut session = world.working();
    session.sh("echo mine > SESSION_STATE.md && git init -q . && git add SESSION_STATE.md").ok();
    let launched = session.sh(&format!("{NEW_SESSION} --no-close")).ok().json();
    assert_eq!(read(world.rig.project().join("SESSION_STATE.md")), "mine\n");
    let own = world.rig.project().join(".ctxswitch").join(str_of(&launched, "new_session_id"));
    assert_has(read(own.join("SESSION_STATE.md")), PROMPT);
    session.stop().unwrap();
    drop(session);
    wait_for("it to expire", || (world.gc_years_later().code == 0 && !own.exists()).then_some(()));
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn a_hand_over_says_that_scheduled_jobs_are_lost() {
    let world = world("[reset]\nstrategy = \"new-session\"", REPLIES);
    let mut session = world.asked();
    session.checkpoint(&checkpoint(json!({}))).unwrap();
    let stop = json!({"hook_event_name": "Stop", "session_id": session.id().unwrap(), "session_crons": [{"id": "c1"}]});
    session.shell("PATH=../bin:$PATH; ctxswitch hook", &stop.to_string()).unwrap();
    assert_has(read(file_of(&world.expect(0, "resumed", "handed_over"), "handoff.md")), "set it again: c1");
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn a_caller_with_no_session_opens_a_tab_and_its_prompt_stays_text() {
    let world = world("", REPLIES);
    let (other, prompt) =
        (world.root.join("other $(x) \"; project"), "--dangerously-skip-permissions `id`; $HOME\n'two'");
    write(other.join("README"), "");
    let preferences = world.root.join("home/.claude.json");
    write(&preferences, "{\n  \"big\": 12345678901234567890123,\n  \"projects\": {}\n}\n");
    let arguments = ["new-session", "--project-dir", other.to_str().unwrap(), "--prompt", prompt, "--trust", "--json"];
    assert_eq!(world.cli(&[&arguments[..], &["--dry-run"]].concat()).ok().json()["route"]["launcher"], "mock");
    assert!(!world.rig.state().exists() && !other.join(".gitignore").exists() && !read(&preferences).contains("Trust"));

    world.cli(&arguments).ok();
    assert_has(read(other.join("arguments")), &format!("--\n{prompt}\n"));
    assert!(
        read(&preferences).contains("12345678901234567890123")
            && read(&preferences).contains("\"hasTrustDialogAccepted\": true")
    );
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn only_a_session_state_that_we_wrote_is_replaced() {
    let world = world("", REPLIES);
    let (shared, ours) = (world.rig.project().join("SESSION_STATE.md"), world.rig.project().join(".ctxswitch"));
    let launch = || {
        let launched = world.cli(&["new-session", "--json"]).ok().json();
        ours.join(str_of(&launched, "new_session_id")).join("SESSION_STATE.md")
    };
    write(&shared, "# Handoff notes for Monday\n");
    write(ours.join(".gitignore"), "mine\n");
    launch();
    assert_eq!(
        (read(&shared), read(ours.join(".gitignore"))),
        ("# Handoff notes for Monday\n".into(), "mine\n".into())
    );
    assert!(!world.rig.project().join(".gitignore").exists(), "their file is not hidden from git");

    std::fs::remove_file(&shared).unwrap();
    // The proof is our record, or for a file that release 0.1.0 wrote, that launch's own copy.
    std::fs::remove_file(launch()).unwrap();
    assert_eq!(read(launch()), read(&shared));
    std::fs::remove_file(ours.join("written.sha256")).unwrap();
    assert_eq!(read(launch()), read(&shared));

    let edited = read(&shared) + "And a note of mine.\n";
    write(&shared, &edited);
    launch();
    assert_eq!(read(&shared), edited);
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn from_a_stop_hook_it_acts_only_over_the_limit_and_once() {
    let world = world("", REPLIES);
    let mut session = world.working();
    let payload = json!({"hook_event_name": "Stop", "session_id": session.id().unwrap()}).to_string();
    for (tokens, launches) in [(100_000, 0), (300_000, 1), (400_000, 1)] {
        session.reply(tokens).unwrap();
        assert_eq!(Ran::from(session.shell(&format!("{NEW_SESSION} --no-close"), &payload).unwrap()).ok().out, "");
        assert_eq!(world.requests().len(), launches);
    }
    world.expect(0, "resumed", "handed_over");
    assert!(is_alive(&session));
}

#[test]
fn desktop_terminals_get_exactly_these_arguments() {
    let tab = Tab::new(Line::lossy("a;b \"c\""), "/p q".into(), vec!["/bin/c s".into(), "enter".into()]);
    let of = |desktop: Desktop| desktop.arguments(&tab).join("|");
    assert_eq!(of(Desktop::Gnome), "gnome-terminal|--tab|--title=a;b \"c\"|--working-directory=/p q|--|/bin/c s|enter");
    assert_eq!(
        of(Desktop::WindowsTerminal(Some("Debian".into()))),
        "wt.exe|-w|0|new-tab|--title|a\\;b \"c\"|--tabColor|#808080|--|wsl.exe|-d|Debian|--cd|/p q|--exec|/bin/c s|enter"
    );
    assert_eq!(
        of(Desktop::WindowsTab),
        "wt.exe|-w|0|new-tab|--title|a\\;b \"c\"|--suppressApplicationTitle|--tabColor|#808080|-d|/p q|--|/bin/c s|enter\
         |;|focus-tab|--previous"
    );
    let script =
        "tell application \"Terminal\" to set custom title of (do script (item 1 of argv)) to (item 2 of argv)";
    let ending = "|-e|end run|--|exec '/bin/c s' enter|a;b \"c\"";
    assert_eq!(of(Desktop::TerminalApp), format!("osascript|-e|on run argv|-e|{script}{ending}"));
    assert!(
        of(Desktop::ITerm).starts_with("osascript|-e|on run argv|-e|tell application \"iTerm2\"")
            && of(Desktop::ITerm).ends_with(ending)
    );
    let template = |words: &[&str], shell| {
        of(Desktop::Template { words: words.iter().map(|word| word.to_string()).collect(), shell })
    };
    assert_eq!(template(&["term", "--cwd={{dir}}", "{{command}}"], false), "term|--cwd=/p q|/bin/c s|enter");
    assert_eq!(template(&["sh", "-c", "term {{title}} {{command}}"], true), "sh|-c|term 'a;b \"c\"' '/bin/c s' enter");
}

#[test]
fn a_digest_renders_conversation_and_passes_over_everything_else() {
    let world = World::new("", "");
    let huge = json!({"type": "user", "message": {"content": "x".repeat(3 << 20)}});
    write(
        world.rig.project().join("t"),
        format!(
            "{}{{torn\n{huge}\n{}",
            recording("transcripts/tools.jsonl"),
            recording("transcripts/auto-compact.jsonl")
        ),
    );
    let digest = world.cli(&["digest", "t"]).ok().out;
    assert!(
        digest.starts_with("User: @@tool please\nAssistant: Looking.\nTool: Bash env | sort")
            && !digest.contains("xxx"),
        "{digest}"
    );
    assert_has(&digest, "--- the conversation was compacted ---");

    let row = |n| {
        format!(
            "{}\n{{\"type\":\"last-prompt\"}}\n",
            json!({"type": "user", "message": {"content": format!("row {n} {}", "é".repeat(60))}})
        )
    };
    write(world.rig.project().join("t"), (0..900).map(row).collect::<String>());
    let digest = world.cli(&["digest", "t"]).ok().out;
    let (head, tail) = digest.split_once("--- the middle is left out ---").unwrap();
    assert!(
        head.starts_with("User: row 400 ")
            && tail.contains("row 899 ")
            && digest.len() <= 32_000
            && (head.len() * 3).abs_diff(tail.len()) < 800
    );
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn a_prompt_that_is_given_for_a_new_session_is_not_stored_without_keep_prompts() {
    let world = world("keep_prompts = false", REPLIES);
    world.cli(&["new-session", "--prompt", "a secret task", "--trust"]).ok();
    assert_has(read(world.rig.project().join("arguments")), "a secret task");
    assert_eq!(files_holding(&world.rig.state(), "a secret task"), Vec::<std::path::PathBuf>::new());
}
