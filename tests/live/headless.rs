//! `ctxswitch run`, with nothing installed, beside a plain `claude -p`.

use std::io::Write;
use std::process::{Child, Stdio};

use ctxswitch_rules::Pid;
use serde_json::{Value, json};

use crate::harness::agent::{Conversation, Move, bash, rate_limited};
use crate::harness::{
    Api, Cleanup, Gate, Reporting, Sandbox, Setup, TASK, UNTIL_GO, binary, processes_in, signal, wait_for,
};
use crate::outages::{failing, retrying};

pub struct Rig {
    pub api: Api,
    pub sandbox: Sandbox,
    _folder: Cleanup,
}

#[derive(Debug, PartialEq)]
struct Ran {
    code: Option<i32>,
    out: String,
    err: String,
}

impl Ran {
    fn of(child: Child) -> Self {
        let (output, text) = (child.wait_with_output().unwrap(), |bytes| String::from_utf8(bytes).unwrap());
        let code = Some(ctxswitch_sys::os::exit_code(output.status).into());
        Self { code, out: text(output.stdout), err: text(output.stderr) }
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{self:#?}"))
    }
}

pub fn bare() -> Setup {
    Setup { install: |_| (), ..Setup::new("auto", "[limit]\nat = \"60k\"") }
}

impl Rig {
    pub fn new(setup: Setup, model: impl Fn(&Conversation) -> Move + Send + Sync + 'static) -> Self {
        let (api, sandbox, _folder) = setup.prepare(model);
        Self { api, sandbox, _folder }
    }

    fn spawn(&self, wrapped: bool, arguments: &[&str], input: &str) -> Child {
        let mut command = if wrapped { self.sandbox.command(binary()) } else { self.sandbox.command("claude") };
        command.args(if wrapped { &["run", "--", "claude"][..] } else { &[] });
        command.args(["--permission-mode", "manual", "-p"]).args(arguments);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        child
    }

    fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(self.spawn(true, arguments, ""))
    }

    fn plain(&self, arguments: &[&str]) -> Ran {
        Ran::of(self.spawn(false, arguments, ""))
    }

    fn requests_heard(&self) -> u64 {
        self.api.heard(<[_]>::len) as u64
    }

    fn await_no_process(&self) {
        wait_for("every process to end", || processes_in(&self.sandbox.root.join("home")).is_empty().then_some(()));
    }
}

#[test]
fn a_run_goes_through_resets_and_gives_one_result_for_the_whole_chain() {
    for version in ["2.1.358", "2.1.278"] {
        let rig = Rig::new(Setup { version, ..bare() }, |heard| heard.work(2));
        let settings = || std::fs::read(rig.sandbox.root.join("home/.claude/settings.json")).unwrap();
        let before = settings();
        let ran = Ran::of(rig.spawn(true, &["--output-format", "json"], TASK));
        let result = ran.json();
        assert_eq!(
            (ran.code, &result["result"], &result["num_turns"]),
            (Some(0), &json!("All done."), &json!(rig.requests_heard())),
            "{ran:#?}"
        );
        let read: u64 = rig.api.heard(|all| all.iter().map(|one| one.tokens() - 10).sum());
        let by_model = result["modelUsage"].as_object().unwrap().values().next().unwrap();
        assert_eq!(
            (&result["usage"]["cache_read_input_tokens"], &by_model["cacheReadInputTokens"]),
            (&json!(read), &json!(read))
        );
        assert_eq!(by_model["costUSD"], result["total_cost_usd"]);
        assert!(by_model["contextWindow"].as_u64() <= Some(1_000_000));
        assert!(ran.err.contains("reset 1 has resumed") && ran.err.contains("reset 2 has resumed"), "{ran:#?}");
        let last = rig.api.heard(|all| all.last().unwrap().told.clone());
        assert!(last.contains(TASK) && !last.contains("unknown") && last.matches("### ").count() == 1, "{last}");
        assert_eq!(rig.sandbox.ctxswitch(&["history"]).to_string().matches("\"resumed\"").count().min(2), 2);
        assert!(settings() == before && !rig.sandbox.project().join(".claude").exists());
        rig.await_no_process();
    }
}

#[test]
fn a_run_outlives_an_error_that_passes_and_ends_at_a_budget() {
    let after_clear = |heard: &Conversation| heard.told.contains("] Read all of ");
    let rig = Rig::new(retrying("auto"), failing(2, after_clear, rate_limited()));
    let ran = rig.run(&[TASK]);
    assert!((ran.code, &*ran.out) == (Some(0), "All done.\n") && ran.err.contains("reset 1 has resumed"), "{ran:#?}");

    let ran = Rig::new(Setup::new("auto", "[budget]\nresets = 1"), |heard| heard.work(9)).run(&[TASK]);
    assert!(ran.code == Some(1) && ran.err.contains("raise `budget.resets`"), "{ran:#?}");
}

#[test]
fn a_run_exits_at_its_budget_although_its_background_work_lives() {
    let shell = Move::Call("Bash", json!({"command": "sleep 600", "run_in_background": true}));
    for goes_on in [true, false] {
        let (shell, setup) =
            (shell.clone(), Setup { tokens: |_| 50_000, ..Setup::new("auto", "[budget]\nusd = 0.015") });
        let rig =
            Rig::new(setup, move |heard| if heard.replies == 0 { shell.clone() } else { heard.work_until(!goes_on) });
        let ran = rig.run(&[TASK]);
        assert!(ran.code == Some(1) && ran.err.contains("raise `budget.usd`"), "{ran:#?}");
        rig.await_no_process();
    }
}

#[test]
fn a_run_waits_for_the_quota_and_is_finished_once_it_has_succeeded() {
    let ends_at = std::sync::OnceLock::new();
    let rig = Rig::new(Setup::new("auto", "[budget]\nquota = \"80%\""), move |heard| {
        let at = *ends_at.get_or_init(|| ctxswitch_rules::Time::now().millis() / 1000 + 6);
        let next = heard.work_until(heard.told.contains("quota is over") || heard.replies > 9);
        Move::With(crate::harness::agent::quota(0.83, at), next.into())
    });
    let script = format!("{}; exec \"$0\" run -- claude -p Count", crate::harness::LOGIN);
    let output = rig.sandbox.command("sh").args(["-c", &script]).arg(binary()).output().unwrap();
    assert!(
        output.status.success() && rig.api.heard(|all| all.last().unwrap().told.contains("quota is over")),
        "{output:?}"
    );
    assert_eq!(rig.sandbox.ctxswitch(&["status"])["ended"][0]["phase"], "finished");
}

#[test]
fn text_and_streams_look_like_one_session_and_installed_hooks_do_not_interfere() {
    let rig = Rig::new(Setup::new("tmux", "[reset]\nstrategy = \"new-session\""), |heard| heard.work(1));
    assert_eq!(rig.run(&[TASK]).out, "All done.\n");
    let streamed = rig.run(&[TASK, "--output-format=stream-json", "--verbose"]).out;
    let listed = rig.run(&[TASK, "--output-format=json", "--verbose"]).json();
    let lines = Vec::from_iter(streamed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    for rows in [&lines, listed.as_array().unwrap()] {
        let count = |key: &str, value: &str| {
            rows.iter().filter(|row| row[key].as_str().is_some_and(|it| it.starts_with(value))).count()
        };
        assert_eq!([count("subtype", "init"), count("type", "result"), count("type", "con")], [1, 1, 0], "{streamed}");
        assert_eq!(rows.last().unwrap()["num_turns"], count("type", "assistant"), "{streamed}");
    }
    let requests = rig.sandbox.ctxswitch(&["status"])["requests"].take();
    assert_eq!(Vec::from_iter(requests.as_array().unwrap().iter().map(|request| &request["outcome"])), ["resumed"; 3]);
}

#[test]
fn with_no_reset_a_run_is_a_plain_run() {
    let setup =
        Setup { tokens: |_| 20_000, settings: json!({"permissions": {"allow": ["Bash", "Monitor"]}}), ..bare() };
    let behind = |command: &str| Move::Call("Bash", json!({"command": command, "run_in_background": true}));
    let rig = Rig::new(setup, move |heard| match heard.replies {
        _ if heard.told.contains("@fail") => Move::Fail("no such luck"),
        _ if heard.told.contains("@loop") => bash("sleep 0"),
        0 if heard.told.contains("@inner") => bash("sleep 2"),
        0 if heard.told.contains("@agent") => Move::Call("Agent", json!({"prompt": "@inner", "description": "Help"})),
        0 if heard.told.contains("@shell") => behind("sleep 1"),
        0 if heard.told.contains("@denied") => Move::Call("Write", json!({"file_path": "x", "content": ""})),
        0 if heard.told.contains("@schema") => Move::Call("StructuredOutput", json!({"n": 1})),
        _ if heard.news.contains("<task-notification>") && heard.replies > 1 => bash("sleep 0; echo after"),
        replies => Move::Say(format!("Reply {replies}, {}.", heard.news.contains("after"))),
    });
    let schema = r#"{"type": "object", "properties": {"n": {"type": "number"}}}"#;
    let cases: [&[&str]; 9] = [
        &["hello", "--disallowedTools", "Agent", "WebFetch"],
        &["@fail"],
        &["--max-turns", "2", "@loop"],
        &["--max-budget-usd=0.01", "@loop"],
        &["@agent"],
        &["@shell"],
        &["@denied"],
        &["@schema", "--json-schema", schema],
        &["hello", "--no-such-option"],
    ];
    for arguments in cases {
        let (plain, run) = (rig.plain(arguments), rig.run(arguments));
        assert_eq!((run.code, &run.out), (plain.code, &plain.out), "{arguments:?}: {}", run.err);
    }
    for (file, key, value) in [
        ("settings.json", "viewMode", json!("verbose")),
        ("settings.json", "verbose", json!(true)),
        (".claude.json", "verbose", json!(true)),
    ] {
        let file = rig.sandbox.root.join("home/.claude").join(file);
        let before = std::fs::read(&file).unwrap();
        let mut changed: Value = serde_json::from_slice(&before).unwrap();
        changed[key] = value;
        std::fs::write(&file, changed.to_string()).unwrap();
        let arguments = ["hello", "--output-format", "json"];
        assert_eq!(rig.run(&arguments).json().is_array(), rig.plain(&arguments).json().is_array(), "{key} in {file:?}");
        std::fs::write(&file, before).unwrap();
    }
    let first_request = |wrapped| {
        let before = rig.requests_heard() as usize;
        Ran::of(rig.spawn(wrapped, &["look at this"], "piped\ntext\n"));
        rig.api.heard(|all| (all[before].tools.clone(), all[before].told.contains("look at this\npiped\ntext\n")))
    };
    assert_eq!(first_request(true), first_request(false));
}

#[test]
fn the_limits_on_turns_and_cost_hold_for_the_whole_chain() {
    let rig = Rig::new(bare(), |heard| heard.work(100));
    for most in [5, 6, 9] {
        let before = rig.requests_heard();
        let ran = rig.run(&[TASK, "--max-turns", &most.to_string()]);
        assert_eq!((ran.code, &*ran.out), (Some(1), &*format!("Error: Reached max turns ({most})")), "{ran:#?}");
        assert_eq!(rig.requests_heard() - before, most);
    }
    let ran = rig.run(&[TASK, "--max-budget-usd", "0.2", "--output-format", "json"]);
    let result = ran.json();
    assert_eq!((ran.code, &result["subtype"]), (Some(1), &json!("error_max_budget_usd")), "{ran:#?}");
    // One reply costs up to 0.03.
    assert!(
        (0.2..0.23).contains(&result["total_cost_usd"].as_f64().unwrap()) && ran.err.contains("reset 2 has resumed"),
        "{ran:#?}"
    );
}

#[test]
fn a_run_shows_in_status_and_leaves_no_process_after_a_signal() {
    for name in ["-TERM", "-INT", "-KILL"] {
        let gate = Gate::default();
        let at_gate = gate.clone();
        let rig = Rig::new(bare(), move |heard| {
            if heard.told.contains("@plain") {
                return bash("touch ../plain; sleep 60");
            } else if heard.resets() == 1 {
                at_gate.pass();
            }
            heard.work(1)
        });
        let run = rig.spawn(true, &[TASK], "");
        let mut ran = None;
        gate.hold(|| {
            let session = rig.sandbox.ctxswitch(&["status"])["sessions"][0].clone();
            assert_eq!(
                (&session["kind"], &session["resets"], &session["attention"]),
                (&json!("headless"), &json!(1), &Value::Null)
            );
            signal(name, Pid(run.id()));
            ran = Some(Ran::of(run));
            rig.await_no_process();
        });
        let plain = rig.spawn(false, &["@plain", "--allowedTools", "Bash"], "");
        wait_for("the plain run", || rig.sandbox.root.join("plain").exists().then_some(()));
        let listed = rig.sandbox.ctxswitch(&["status"])["unwatched"][0].clone();
        assert!(listed["attention"]["remedy"].as_str().unwrap().contains("ctxswitch run"), "{listed}");
        signal(if name == "-KILL" { "-TERM" } else { name }, Pid(plain.id()));
        let (ran, plain) = (ran.unwrap(), Ran::of(plain));
        assert_eq!((ran.code, ran.out), (if name == "-KILL" { Some(137) } else { plain.code }, plain.out), "{name}");
    }
}

#[test]
fn an_answer_over_the_limit_is_the_result_and_a_nested_run_is_never_asked() {
    let setup = Setup {
        settings: json!({"permissions": {"allow": ["Bash"]}}),
        tokens: |heard| if heard.replies == 0 { 20_000 } else { 150_000 },
        ..Setup::new("auto", "")
    };
    let rig = Rig::new(setup, |heard| match heard.replies {
        0..4 if heard.told.contains("@inner") => bash("sleep 0.15"),
        0 => bash("claude -p @inner </dev/null"),
        _ => Move::Say("The answer.".into()),
    });
    assert_eq!(rig.run(&[TASK]).out, "The answer.\n");
    assert!(rig.api.heard(|all| all.iter().all(|one| !one.told.contains("[ctxswitch]"))));
}

#[test]
fn a_run_with_no_transcript_or_late_usage_is_still_reset() {
    for (reporting, flag) in [(Reporting::AtOnce, "--no-session-persistence"), (Reporting::Late, "--verbose")] {
        let ran = Rig::new(Setup { reporting, ..bare() }, |heard| heard.work(1)).run(&[TASK, flag]);
        assert!(ran.out == "All done.\n" && ran.err.contains("reset 1 has resumed"), "{ran:#?}");
    }
}

#[test]
fn a_shell_that_outlives_a_reset_still_reports_and_the_schema_still_holds() {
    let settings = json!({"permissions": {"allow": ["Bash"]}});
    let rig = Rig::new(Setup { settings, ..bare() }, |heard| match (heard.resets(), heard.replies) {
        (0, 0) if !heard.told.contains("] Read all") => {
            Move::Call("Bash", json!({"command": UNTIL_GO, "run_in_background": true}))
        }
        (1, 1) => bash("(sleep 2; touch go) >/dev/null 2>&1 &"),
        (1, _) if heard.news.contains("StructuredOutput") || heard.news.contains("<task-notification>") => {
            Move::Call("StructuredOutput", json!({"reported": heard.told.contains("<task-notification>")}))
        }
        _ => heard.work(1),
    });
    let schema = r#"{"type": "object", "properties": {"reported": {"type": "boolean"}}}"#;
    let ran = rig.run(&[TASK, "--json-schema", schema, "--output-format", "json"]);
    assert_eq!((ran.code, &ran.json()["structured_output"]), (Some(0), &json!({"reported": true})), "{ran:#?}");
}
