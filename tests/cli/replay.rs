//! Recorded hook sequences, through the real dispatcher.

use serde_json::Value;

use crate::common::*;

/// Fires each recorded event, and returns it with what `preflight` would have to wait for after it.
fn replay(name: &str, look_after: impl Fn(&Value) -> bool) -> Vec<(Value, String)> {
    let world = World::new("reports_session = false", "");
    write(world.rig.project().join("cp.json"), checkpoint(Value::Null));
    let mut session = world.rig.start().unwrap();
    let mut seen = Vec::new();
    for line in recording(&format!("hooks/{name}.jsonl")).lines() {
        let payload: Value = serde_json::from_str(line).unwrap();
        let ran = Ran::from(session.shell("ctxswitch hook", line).unwrap());
        let quiet = ran.out.is_empty() || payload["source"] == "compact";
        assert!(ran.code == 0 && quiet && ran.err.is_empty(), "{line}: {ran:?}");
        if look_after(&payload) {
            let ran = session.sh(&format!(
                "touch -t 209901010000 cp.json; ctxswitch preflight --checkpoint cp.json --session {}",
                payload["session_id"]
            ));
            seen.push((payload, ran.out + &ran.err));
        }
    }
    seen
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn after_each_recorded_stop_the_session_is_ready_unless_an_agent_runs_or_input_waits() {
    let names =
        ctxswitch_sys::file::names_in(&std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings/hooks"))
            .unwrap();
    let mut stale = 0;
    for name in names.iter().map(|name| name.trim_end_matches(".jsonl")) {
        for (stop, said) in replay(name, |payload| payload["hook_event_name"] == "Stop") {
            let agent = stop["background_tasks"].as_array().unwrap().iter().find(|task| task["type"] == "subagent");
            match agent {
                Some(agent) => assert_has(&said, str_of(agent, "id")),
                None if name == "queued-input" && said.contains("stale") => stale += 1,
                None => assert!(said.contains("Nothing is in the way"), "{name}: {said}"),
            }
        }
    }
    assert_eq!(stale, 1, "one recorded Stop has a prompt queued behind it");
}

#[test]
#[cfg_attr(windows, ignore = "needs a POSIX shell")]
fn a_recorded_dialog_is_open_until_it_is_answered_or_refused() {
    let is = |payload: &Value, event: &str| payload["hook_event_name"] == event;
    let seen = replay("permission", |payload| {
        ["PermissionRequest", "Interrupt", "Stop"].iter().any(|event| is(payload, event))
    });
    assert!(seen.iter().any(|(payload, _)| is(payload, "Interrupt")));
    seen.iter().for_each(|(payload, said)| {
        assert_eq!(said.contains("a dialog is open"), is(payload, "PermissionRequest"), "{said}")
    });
}
