//! Whole resets against the mock's session in memory, with nothing but public names.

use std::time::Duration;

use ctxswitch_core::{
    Attempt, Backend, ClearEvidence, Clearance, Delivery, SessionId, SessionTelemetry, TelemetryError, Time,
};
use ctxswitch_mock::Outcome::{ClearUncertain, ClearedNotResumed, NotCleared, Resumed};
use ctxswitch_mock::{Outcome, Scripted, Sent};

use crate::common::{assert_has, example};

const BUDGET: Duration = Duration::from_secs(5);

/// Resets a session that follows `scenario`, and checks how that ends and how often it was cleared.
#[track_caller]
fn expect(scenario: &str, outcome: Outcome, reason_code: &str, clears: usize) -> Duration {
    let session = Scripted::new(scenario).unwrap();
    let start = session.now();
    let report = session.reset();
    let cleared = session.sent().iter().filter(|sent| **sent == Sent::Cleared).count();
    assert_eq!((report.outcome, report.reason_code.as_str(), cleared), (outcome, reason_code, clears), "{report:?}");
    session.now().since(start)
}

#[test]
fn a_session_is_cleared_and_sent_its_handoff_as_often_as_it_is_reset() {
    let mut session = Scripted::new("").unwrap();
    for resets in 1..=3 {
        let (old, start) = (session.read().unwrap().session, session.now());
        assert_eq!(session.reset().outcome, Resumed);
        let new = session.read().unwrap().session;
        assert!(new != old && session.successor(&old, start) == Some(new));
        assert_eq!(session.successor(&old, session.now() + BUDGET), None);
        let sent = session.sent();
        assert!(
            matches!(&sent[resets * 2 - 2..], [Sent::Cleared, Sent::Submitted(line)] if line.contains("handoff.md"))
        );
    }
}

#[test]
fn what_the_user_does_after_the_checkpoint_prevents_the_clear() {
    expect("event = [{at_ms = 100, do = 'prompt'}]", NotCleared, "user_input", 0);
    expect("event = [{at_ms = 100, do = 'esc'}]", NotCleared, "interrupted", 0);
    expect("event = [{at_ms = 100, do = 'exit'}]", NotCleared, "exited", 0);
    expect("event = [{at_ms = 100, do = 'draft'}]", NotCleared, "draft", 0);
    expect("fault = [{on = 'clear', do = 'dialog'}]", NotCleared, "dialog", 0);
    expect("fault = [{on = 'clear', do = 'draft'}]", NotCleared, "draft", 0);
    expect("fault = [{on = 'clear', do = 'change_identity'}]", NotCleared, "session_changed", 0);
}

#[test]
fn a_dialog_and_an_agent_are_waited_out_in_virtual_time() {
    for (begins, ends) in [("dialog", "close_dialog"), ("start_agent", "end_agent")] {
        let scenario = format!("event = [{{at_ms = 30_000, do = '{ends}'}}, {{at_ms = 0, do = '{begins}'}}]");
        assert!(expect(&scenario, Resumed, "acknowledged", 1).as_secs() >= 30);
    }
}

#[test]
fn a_faulty_backend_never_gets_a_second_clear_through() {
    expect("fault = [{on = 'clear', nth = 1, do = 'refuse'}]", Resumed, "acknowledged", 1);
    expect("fault = [{on = 'clear', do = 'lose_reply'}]", Resumed, "acknowledged", 1);
    assert!(expect("fault = [{on = 'clear', do = 'late', ms = 9000}]", Resumed, "acknowledged", 1).as_secs() >= 9);
    expect("fault = [{on = 'clear', do = 'drop'}]", ClearUncertain, "clear_unconfirmed", 0);
    expect("fault = [{on = 'submit', do = 'drop'}]", ClearedNotResumed, "bootstrap_unseen", 1);
    expect("fault = [{on = 'probe', do = 'refuse'}]", NotCleared, "backend_unavailable", 0);
    expect("reads_handoff = false", ClearedNotResumed, "no_ack", 1);
}

#[test]
fn telemetry_and_evidence_follow_the_scenario() {
    expect("fault = [{on = 'telemetry', do = 'refuse'}]", NotCleared, "no_telemetry", 0);
    expect("fault = [{on = 'evidence', do = 'refuse'}]", ClearUncertain, "clear_unconfirmed", 1);
    assert!(expect("fault = [{on = 'evidence', do = 'late', ms = 7000}]", Resumed, "acknowledged", 1).as_secs() >= 7);

    let mut session = Scripted::new("fault = [{on = 'telemetry', nth = 2, do = 'refuse'}]").unwrap();
    assert!(matches!([(); 3].map(|()| session.read()), [Ok(_), Err(TelemetryError::Unreadable(_)), Ok(_)]));
}

#[test]
fn a_send_is_refused_on_a_stale_token_or_without_clearance() {
    let mut session = Scripted::new("event = [{at_ms = 100, do = 'prompt'}]").unwrap();
    let stale = session.probe(BUDGET).unwrap().token;
    session.advance(Duration::from_millis(100));
    let fresh = session.probe(BUDGET).unwrap().token;
    for (token, word) in
        [(&stale, Clearance::Go), (&fresh, Clearance::Hold("wait".into())), (&fresh, Clearance::Abort("no".into()))]
    {
        assert!(matches!(session.clear(Attempt::new(token, &mut || word.clone(), BUDGET)), Delivery::Refused(_)));
    }
    assert_eq!(session.sent(), []);
    assert_eq!(session.clear(Attempt::new(&fresh, &mut || Clearance::Go, BUDGET)), Delivery::Sent);
}

#[test]
fn a_part_of_the_callers_own_takes_the_mocks_place() {
    struct Blind;
    impl ClearEvidence for Blind {
        fn successor(&mut self, _old: &SessionId, _since: Time) -> Option<SessionId> {
            None
        }
    }
    let session = Scripted::new("").unwrap();
    assert_eq!(session.reset_with(&mut session.clone(), &mut session.clone(), &mut Blind).outcome, ClearUncertain);
    assert_eq!(session.sent(), [Sent::Cleared]);
}

#[test]
fn a_scenario_is_refused_unless_all_of_it_can_be_played() {
    for scenario in ["fault = [{on = 'enter', do = 'drop'}]", "route = 'native'", "registry = 'steady'"] {
        assert_has(Scripted::new(scenario).err().unwrap(), "cannot play");
    }
    assert_eq!(Scripted::new(&example("testing", "toml", 1)).unwrap().reset().outcome, Resumed);
}
