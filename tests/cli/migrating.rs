//! The command lines of context-reset.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::common::*;

/// The binary under another name. A hard link knows nothing of its first name, just like a copy.
fn named(world: &World, name: &str) -> PathBuf {
    let path = world.root.join("bin").join(name);
    fs_err::create_dir_all(world.root.join("bin")).unwrap();
    std::fs::hard_link(BINARY, &path).or_else(|_| std::fs::copy(BINARY, &path).map(drop)).unwrap();
    path
}

fn called_as(world: &World, program: &Path, arguments: &[&str]) -> Ran {
    let (like, mut command) = (world.command(), Command::new(program));
    command.env_clear().envs(like.get_envs().filter_map(|(name, value)| Some((name, value?))));
    run(command.current_dir(world.rig.project()).args(arguments), "")
}

fn task(world: &World, line: &str) -> Ran {
    world.cli(&Vec::from_iter(["task"].into_iter().chain(line.split(' '))))
}

fn with_tasks() -> World {
    let world = World::new("", "");
    write(world.rig.project().join("TODO.md"), "- [x] T001 old\n- [ ] T002 two\n- [ ] T003: three\n");
    world
}

#[test]
fn the_other_names_take_context_resets_arguments_as_python_reads_them() {
    let world = World::new("", "");
    let project = world.rig.project();
    write(project.join(".claude/worktrees/a/file"), "");
    write(world.root.join("home/other/file"), "");
    for name in ["new-session", "context-reset", "Context-Reset.exe"] {
        let program = named(&world, name);
        let plan = |arguments: &[&str]| called_as(&world, &program, &[&["--dry", "--json"], arguments].concat());
        for arguments in [&["--project-dir"][..], &["--project-dir", ""], &["--project=.claude/worktrees/a"]] {
            assert_eq!(plan(arguments).ok().json()["project"], json!(project), "{arguments:?}");
        }
        let moved = plan(&["--target-project", "~/other", "--close-old-tab", "--close", "--timeout", "9000"]);
        assert_eq!(moved.ok().json()["project"], json!(world.root.join("home").join("other")));
        plan(&["--target-project", "nowhere"]).refused("nowhere");
        assert_eq!([plan(&["--timeout", "soon"]).code, plan(&["--unknown"]).code], [2, 2]);
        assert_has(called_as(&world, &program, &["--help"]).ok().out, "--close-old-tab");
    }
    assert!(!world.root.join("home/.claude.json").exists(), "a dry run trusts nothing");
}

#[test]
fn a_stop_from_outside_a_session_is_refused() {
    let world = World::new("", "");
    world.cli(&["new-session", "--stop"]).refused("not run from an interactive one");
    assert_eq!(world.cli(&["new-session", "--stop", "--no-close"]).code, 2);
    assert!(world.requests().is_empty());
}

#[test]
fn claims_by_name_answer_with_context_resets_json() {
    let world = with_tasks();
    let says = |line: &str| task(&world, line).ok().out.trim_end().to_owned();
    assert_eq!(says("claim T002 --session 0123456789abcdef"), r#"{"claimed": true, "task": "T002"}"#);
    assert_eq!(
        says("claim T002 --session b --project-dir ."),
        r#"{"claimed": false, "owner": "0123456789ab", "reason": "already_claimed"}"#
    );
    assert_eq!(says("next --session b"), r#"{"next": "T003", "claimed": true}"#);
    assert_eq!(says("next --session b"), r#"{"next": "T003", "claimed": true, "already_mine": true}"#);
    let taken = json!({"next": null, "reason": "all_claimed", "claimed_tasks": {"T002": "0123456789ab", "T003": "b"}});
    assert_eq!(task(&world, "next --session c").ok().json(), taken);
    assert_eq!(
        says("release T003 --session b --status failed"),
        r#"{"released": true, "task": "T003", "status": "failed"}"#
    );
    assert_eq!(says("release T003 --session b"), r#"{"released": false, "reason": "not_claimed"}"#);
    let status = task(&world, "status --project-dir .").ok().json();
    assert_eq!((&status["unchecked_tasks"], &status["available"]), (&json!(["T002", "T003"]), &json!(["T003"])));
    assert_eq!(status["claims"]["T002"]["pid"], std::process::id());

    assert_eq!(says("release T002 --session b"), r#"{"released": true, "task": "T002", "status": "completed"}"#);
    let stats = task(&world, "stats --project-dir .").ok().json();
    assert_eq!(
        [&stats["total_claims"], &stats["total_completions"], &stats["sessions"]["b"]["tasks_claimed"]],
        [2, 2, 1]
    );
    assert_eq!([&stats["chains"][0]["finished"], &stats["chains"][1]["finished"]], [1, 0]);
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn a_claim_from_a_pipeline_lasts_as_long_as_its_script() {
    let script = format!("for name in A B; do echo \"$('{BINARY}' task next --session $name | cat)\"; done");
    let out = called_as(&with_tasks(), "/bin/sh".as_ref(), &["-c", &script]).ok().out;
    let answers = Vec::from_iter(serde_json::Deserializer::from_str(&out).into_iter::<Value>().map(Result::unwrap));
    assert!(answers[0]["next"].is_string() && answers[0]["next"] != answers[1]["next"], "{out}");
}

#[test]
fn a_mistyped_flag_is_not_pointed_to_the_one_that_ends_the_session() {
    let world = World::new("", "");
    let program = named(&world, &format!("new-session{}", std::env::consts::EXE_SUFFIX));
    for flag in ["--t", "--preserve"] {
        let ran = called_as(&world, &program, &[flag]);
        assert!(ran.code == 2 && ran.err.contains(flag) && !ran.err.contains("--s"), "{ran:?}");
    }
}

#[test]
fn a_claim_by_name_needs_no_list() {
    let world = World::new("", "");
    assert_eq!(task(&world, "next --session a").ok().json(), json!({"next": null, "reason": "no_unchecked_tasks"}));
    let claim = |line| task(&world, line).ok().json()["claimed"].take();
    assert_eq!([claim("claim T9 --session a"), claim("claim T9 --session b")], [true, false]);
    task(&world, "claim  --session a").refused("empty");
    assert_eq!([task(&world, "next --session ").code, task(&world, "next --session a --pid x").code], [2, 2]);
}

#[test]
fn todays_task_commands_keep_their_meaning_and_json_keeps_its_shape() {
    let world = with_tasks();
    (0..2).for_each(|_| assert_eq!(task(&world, "next --json").ok().json()["task"]["claimed_by"], Value::Null));
    assert_eq!(task(&world, "next --session a --json").ok().json()["task"]["id"], "T002");
    task(&world, "claim T002 --session b --json").refused("a holds T002");
    task(&world, "claim T001 --session b --json").refused("is done");
    assert_eq!(task(&world, "release --session b --json").ok().json(), json!({"released": []}));
    assert_eq!(task(&world, "release --session a --json").ok().json(), json!({"released": ["T002"]}));
}

#[test]
fn a_claim_lapses_with_the_process_or_the_session_that_it_names() {
    let world = with_tasks();
    let (first, second) = (world.rig.start().unwrap(), world.rig.start().unwrap());
    task(&world, &format!("claim T002 --session a --pid {}", first.pid())).ok();
    task(&world, &format!("claim T003 --session {}", second.id().unwrap())).ok();
    let status = || task(&world, "status --project-dir .").ok().json();
    assert_eq!(status()["claims"]["T003"]["pid"], second.pid().0);
    assert_eq!(status()["available"], json!([]));
    drop((first, second));
    wait_for("both to lapse", || (status()["released_dead"] == json!(["T002", "T003"])).then_some(()));
    assert_eq!(task(&world, "next --session b").ok().json()["next"], "T002");
    assert_eq!(task(&world, "stats --project-dir .").ok().json()["auto_released_dead"], 2);
}

/// These play the agent's Bash.
#[cfg(unix)]
mod in_a_session {
    use ctxswitch_mock::{Screen, Sent, Session};
    use ctxswitch_sys::os;

    use super::*;

    /// A world whose `claude` answers, and lives as long as the world's folder.
    fn launching() -> World {
        let world = World::new("", "");
        let reply =
            r#"echo '{"type":"assistant","message":{"usage":{"input_tokens":9}}}' > ~/.claude/projects/p/$2.jsonl"#;
        let body = format!(": > began; mkdir -p ~/.claude/projects/p; {reply}; while [ -e began ]; do sleep 0.1; done");
        script(world.root.join("bin/claude"), &body);
        world
    }

    /// Claude Code is busy until its Stop hooks have returned, so it is not ended under them.
    fn last_stop(world: &World, session: &mut Session) -> Value {
        world.register(session, "busy");
        let (reply, id) = (session.stop().unwrap(), session.id().unwrap());
        assert!(is_alive(session), "{id} was ended while it was busy");
        world.register(session, "idle");
        reply
    }

    fn is_alive(session: &Session) -> bool {
        os::process(session.pid()).is_some()
    }

    #[test]
    fn each_command_line_does_to_the_caller_what_its_own_tool_does() {
        let world = launching();
        ["new-session", "context-reset"].iter().for_each(|name| drop(named(&world, name)));
        let mut session = world.working();
        let cases = [
            ("new-session", "keep"),
            ("new-session --close-old-tab", "end_and_close"),
            ("context-reset", "end_and_close"),
            ("ctxswitch new-session", "end"),
            ("ctxswitch new-session --close-old-tab", "end_and_close"),
            ("ctxswitch new-session --target-project ..", "keep"),
        ];
        for (line, old) in cases {
            assert_eq!(
                session.sh(&format!("PATH=../bin:$PATH; {line} --dry-run --json")).ok().json()["old"],
                old,
                "{line}"
            );
        }
    }

    #[test]
    fn a_copy_named_context_reset_takes_the_work_to_another_project() {
        let (world, other) = (launching(), "home/other");
        named(&world, "context-reset");
        fs_err::create_dir_all(world.root.join(other)).unwrap();
        let mut session = world.working();
        session.sh("PATH=../bin:$PATH; context-reset --project-dir . --target-project '~/other'").ok();
        last_stop(&world, &mut session);
        assert_eq!(world.expect(0, "resumed", "handed_over")["stage"], "retired");
        wait_for("the pane to close", || session.sent().unwrap().contains(&Sent::Close).then_some(()));
        assert!(world.root.join(other).join("began").exists());
        assert_has(read(world.root.join("project/SESSION_STATE.md")), "Port the parser");
        assert_has(read(world.root.join(other).join("SESSION_STATE.md")), "Nothing of its conversation");
        assert_has(read(world.root.join("home/.claude.json")), "hasTrustDialogAccepted");
    }

    #[test]
    fn a_stop_ends_the_session_after_its_turn_and_is_no_crash() {
        let world = World::new("", "[revive]\nenabled = true");
        let mut session = world.working();
        session.work_at(20_000);
        assert_has(session.sh("ctxswitch new-session --stop").ok().out, "End your turn now");
        world.await_request(0, |request| request["reason_code"] == "no_stop");
        assert!(is_alive(&session));
        assert_has(&last_stop(&world, &mut session)["stopReason"], "This session ends");
        let request = world.expect(0, "resumed", "exited");
        assert_eq!([&request["new_session_id"], &request["launcher"]], [&Value::Null; 2]);
        wait_for("the pane to close", || session.sent().unwrap().contains(&Sent::Close).then_some(()));
        assert!(!is_alive(&session) && session.submitted().is_empty());
        assert_has(read(world.rig.project().join("SESSION_STATE.md")), "Port the parser");
        let status = wait_for("the chain to end", || Some(world.status()).filter(|it| it["ended"][0].is_object()));
        assert_eq!((&status["interrupted"], &status["needs_user"]), (&json!([]), &json!(false)), "{status:#}");
        assert_eq!(status["ended"][0]["resets"], 0);
    }

    #[test]
    fn a_stop_says_where_the_state_is_if_the_other_tools_file_is_in_the_way() {
        let world = World::new("", "");
        let theirs = world.rig.project().join("SESSION_STATE.md");
        write(&theirs, "# Session State\n");
        let mut session = world.working();
        session.sh("ctxswitch new-session --stop").ok();
        last_stop(&world, &mut session);
        let request = world.expect(0, "resumed", "exited");
        assert_has(read(str_of(&request, "warning").split_once("is in ").unwrap().1), "Port the parser");
        assert_eq!(read(theirs), "# Session State\n");
    }

    #[test]
    fn a_stop_leaves_a_draft_alone_and_the_session_can_still_be_reset() {
        let world = World::new("", "[reset]\nidle_deadline = 2");
        let mut session = world.working();
        session.sh("ctxswitch new-session --stop").ok();
        session.show(Screen::Prompt, "wa").unwrap();
        session.stop().unwrap();
        world.expect(0, "not_cleared", "draft");
        let now = world.await_session(|now| now["reset_state"] == "watching");
        assert_eq!(now["run_state"], "idle", "it is not sent back to work");
        session.show(Screen::Prompt, "").unwrap();
        session.prompt("go on").unwrap();
        session.again();
        world.resumed(1);
    }

    #[test]
    fn a_stop_hook_can_stop_its_session_under_the_limit() {
        let world = World::new("", "");
        let mut session = world.working();
        let stop = json!({"hook_event_name": "Stop", "session_id": session.id().unwrap()});
        assert_eq!(Ran::from(session.shell("ctxswitch new-session --stop", &stop.to_string()).unwrap()).ok().out, "");
        last_stop(&world, &mut session);
        world.expect(0, "resumed", "exited");
    }

    #[test]
    fn stats_counts_the_tasks_of_a_chain_across_its_resets() {
        let world = with_tasks();
        let mut session = world.asked();
        let (first, next) = (session.id().unwrap(), "ctxswitch task next --session $CLAUDE_CODE_SESSION_ID");
        session.sh(next).ok();
        session.finish(json!({}));
        world.resumed(0);
        assert_eq!(session.sh(next).ok().json()["already_mine"], true);
        write(world.rig.project().join("TODO.md"), "- [x] T002 two\n- [ ] T003: three\n");
        session.sh("ctxswitch task claim").ok();
        write(world.rig.project().join("TODO.md"), "- [x] T002 two\n- [x] T003: three\n");
        let chains = task(&world, "stats --json").ok().json()["chains"].take();
        assert_eq!((&chains[0]["chain"], &chains[0]["tasks"]), (&json!(first), &json!(["T002", "T003"])));
        assert!(chains[0]["seconds"].as_f64().unwrap() > 0.0 && chains[1].is_null(), "{chains}");
        assert_has(task(&world, "stats").ok().out, "2 finished in ");
    }
}
