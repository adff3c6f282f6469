//! The engine's patience, in virtual time, with a scripted session behind a backend like the native one.

use std::cell::{Cell, RefCell, RefMut};
use std::time::Duration;

use ctxswitch_rules::checkpoint::Checkpoint;
use ctxswitch_rules::clock::{Clock, Steady};
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::place::{Place, SeatId};
use ctxswitch_rules::plan::{ResetPlan, Retry};
use ctxswitch_rules::reset::{
    CALM, Cause, CheckpointSnapshot, Deadline, Outcome, Policy, Reason, Records, Request, Route, Runner,
};
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::*;

const HOUR: i64 = 3_600_000;
const RESUMED: (Outcome, Cause) = (Outcome::Resumed, Cause::Acknowledged);

/// What the session and its backend show at one moment.
struct Scene {
    millis: u64,
    wall_offset: i64,
    seen: Telemetry,
    probe: Probe,
    acknowledged: bool,
    /// The send with this number, from 1, does nothing and gets no answer.
    loses: usize,
    clears: u32,
    submits: u32,
}

#[derive(Debug)]
struct Send {
    millis: u64,
    past_draft: bool,
    past_agents: bool,
}

struct Script<F> {
    millis: Cell<u64>,
    sends: RefCell<Vec<Send>>,
    done: RefCell<(u32, u32)>,
    edit: F,
}

impl<F: Fn(&mut Scene)> Script<F> {
    fn scene(&self) -> Scene {
        let (clears, submits) = *self.done.borrow();
        let session: SessionId = format!("s{clears}").parse().unwrap();
        let mut seen = Telemetry::new(session.clone(), Time::from_millis(i64::MAX));
        let mut probe = Probe::new(Token("first:1".into()));
        (seen.activity, probe.activity) = (Some(Activity::Idle), Some(Activity::Idle));
        (probe.session, probe.in_process) = (Some(session), true);
        let (millis, acknowledged) = (self.millis.get(), submits > 0);
        let mut scene = Scene { millis, wall_offset: 0, seen, probe, acknowledged, loses: 0, clears, submits };
        (self.edit)(&mut scene);
        scene
    }

    fn send(&self, attempt: Attempt<'_>, count: fn(RefMut<'_, (u32, u32)>)) -> Delivery {
        if let Clearance::Hold(why) | Clearance::Abort(why) = (attempt.recheck)() {
            return Delivery::Refused(why);
        }
        let Attempt { past_draft, past_agents, .. } = attempt;
        self.sends.borrow_mut().push(Send { millis: self.millis.get(), past_draft, past_agents });
        if self.sends.borrow().len() == self.scene().loses {
            return Delivery::Unknown("the bridge has gone".into());
        }
        count(self.done.borrow_mut());
        Delivery::Sent
    }
}

impl<F: Fn(&mut Scene)> Clock for Script<F> {
    fn now(&self) -> Time {
        Time::from_millis(self.millis.get() as i64 + self.scene().wall_offset)
    }

    fn steady(&self) -> Steady {
        Steady(Duration::from_millis(self.millis.get()))
    }

    fn sleep(&self, duration: Duration) {
        self.millis.set(self.millis.get() + duration.as_millis() as u64);
    }
}

impl<F: Fn(&mut Scene)> Backend for &Script<F> {
    fn probe(&mut self, _: Duration) -> Result<Probe, BackendError> {
        Ok(self.scene().probe)
    }

    fn clear(&mut self, attempt: Attempt<'_>) -> Delivery {
        self.send(attempt, |mut done| done.0 += 1)
    }

    fn submit(&mut self, _: &Line, attempt: Attempt<'_>) -> Delivery {
        self.send(attempt, |mut done| done.1 += 1)
    }
}

impl<F: Fn(&mut Scene)> SessionTelemetry for &Script<F> {
    fn read(&mut self) -> Result<Telemetry, TelemetryError> {
        Ok(self.scene().seen)
    }
}

impl<F: Fn(&mut Scene)> ClearEvidence for &Script<F> {
    fn successor(&mut self, old: &SessionId, _: Time) -> Option<SessionId> {
        Some(self.scene().seen.session).filter(|session| session != old)
    }
}

impl<F: Fn(&mut Scene)> Records for &Script<F> {
    fn save(&mut self, _: &Request) -> std::io::Result<()> {
        Ok(())
    }

    fn write_handoff(&mut self, _: &Request) -> Result<Sha256, String> {
        Ok(Sha256::of(""))
    }

    fn verify(&mut self, _: &Request) -> Result<(), Reason> {
        Ok(())
    }

    fn acknowledged(&mut self) -> bool {
        self.scene().acknowledged
    }
}

struct Played {
    end: (Outcome, Cause),
    sends: Vec<Send>,
    millis: u64,
}

/// Runs a request that was made at time 0, saw a clean input box then, and carries the worker `agent old`.
fn play(idle_seconds: u64, edit: impl Fn(&mut Scene)) -> Played {
    let start = Time::from_millis(0);
    let seat = Seat::new(SeatId { pid: Pid(1), start: 0 }, Place::default(), "s0".parse().unwrap(), start);
    let plan = ResetPlan {
        seat,
        checkpoint: Checkpoint::parse(&crate::common::checkpoint(().into())).unwrap(),
        route: Route { backend: "script".parse().unwrap(), pane: None, passed_over: Vec::new() },
        policy: Policy {
            idle_deadline: Deadline::new(Duration::from_secs(idle_seconds)).unwrap(),
            ..Policy::default()
        },
        snapshot: CheckpointSnapshot {
            counts: Counts::default(),
            token: Token("first:1".into()),
            clean_at: Some(start),
            carried_workers: vec!["agent old".into()],
        },
        note: None,
        retry: Retry::None,
        stop: None,
        launch: None,
        declared: None,
        forced: None,
    };
    let script = Script { millis: 0.into(), sends: RefCell::default(), done: RefCell::default(), edit };
    let (backend, handoff) = (&mut &script, std::path::Path::new("handoff.md"));
    let runner = Runner {
        backend,
        telemetry: &mut &script,
        evidence: &mut &script,
        records: &mut &script,
        clock: &script,
        handoff,
    };
    let end = runner.run(plan.request(start), None).progress.end.unwrap();
    Played { end: (end.outcome, end.reason.cause), sends: script.sends.take(), millis: script.millis.get() }
}

fn draft(scene: &mut Scene, age_millis: Option<u64>) {
    (scene.probe.obstacle, scene.probe.draft_age) = (Some(Obstacle::Draft), age_millis.map(Duration::from_millis));
}

fn busy_with(scene: &mut Scene, worker: &str) {
    scene.seen.workers.push(worker.into());
    (scene.seen.activity, scene.probe.activity) = (Some(Activity::Busy), Some(Activity::Busy));
}

#[test]
fn a_draft_from_just_before_the_stop_is_passed_after_a_minute_or_the_idle_deadline() {
    for (idle_seconds, wait) in [(300, 60_000), (60, 60_000), (2, 2000)] {
        let played = play(idle_seconds, |scene| draft(scene, Some(scene.millis)));
        assert_eq!(played.end, RESUMED);
        assert!(
            played.sends[0].past_draft && (wait..wait + 1000).contains(&played.sends[0].millis),
            "{:?}",
            played.sends
        );
    }
}

#[test]
fn a_draft_that_keeps_changing_or_has_no_age_holds() {
    for played in [play(10, |scene| draft(scene, Some(scene.millis % 4000))), play(10, |scene| draft(scene, None))] {
        assert_eq!((played.end, played.sends.len()), ((Outcome::NotCleared, Cause::Draft), 0));
        assert!(played.millis < 18_000);
    }
}

#[test]
fn a_new_token_is_accepted_only_from_a_restart_and_after_a_calm() {
    let restart =
        |scene: &mut Scene| (scene.probe.token, scene.probe.nothing_since_start) = (Token("next:0".into()), true);
    let played = play(5, restart);
    assert_eq!(played.end, RESUMED);
    assert!(played.sends[0].millis >= CALM.as_millis() as u64);

    let with_late_input = play(5, |scene| {
        restart(scene);
        scene.seen.unseen_input = (scene.millis > 120).then_some(Sender::User);
    });
    assert_eq!(with_late_input.end, (Outcome::NotCleared, Cause::UserInput));
    let moved = play(5, |scene| scene.probe.token = Token("next:1".into()));
    assert_eq!((moved.end, moved.sends.len()), ((Outcome::NotCleared, Cause::SendRefused), 0));
}

#[test]
fn an_unanswered_send_is_made_again_only_once_it_is_proved_to_have_failed() {
    for (loses, unproved) in [(1, Outcome::ClearUncertain), (2, Outcome::ClearedNotResumed)] {
        let played = play(5, |scene| (scene.loses, scene.probe.last_send_failed) = (loses, scene.millis > 5000));
        assert_eq!((played.end, played.sends.len()), (RESUMED, 3));
        assert!(played.sends[loses].millis > 5000);
        let played = play(5, |scene| scene.loses = loses);
        assert_eq!((played.end.0, played.sends.len()), (unproved, loses));
    }
}

#[test]
fn a_step_of_the_wall_clock_moves_no_deadline_and_voids_the_stops_look() {
    assert_eq!(play(5, |_| {}).sends[0].millis, 0);
    for step in [-HOUR, HOUR] {
        let held = play(5, |scene| {
            draft(scene, None);
            scene.wall_offset = if scene.millis > 1000 { step } else { 0 };
        });
        assert!((5000..5200).contains(&held.millis), "{}", held.millis);
        let played = play(5, |scene| scene.wall_offset = step);
        assert!(played.end == RESUMED && played.sends[0].millis >= CALM.as_millis() as u64);
    }
}

#[test]
fn only_carried_agents_are_passed_and_only_from_inside() {
    let played = play(5, |scene| busy_with(scene, "agent old"));
    assert!(played.end == RESUMED && played.sends.iter().all(|send| send.past_agents));
    let held: [fn(&mut Scene); 4] = [
        |scene| scene.seen.workers.push("agent new".into()),
        |scene| scene.probe.in_process = false,
        |scene| scene.probe.in_turn = true,
        |scene| scene.probe.activity = Some(Activity::Waiting),
    ];
    for also in held {
        let played = play(5, |scene| {
            busy_with(scene, "agent old");
            also(scene);
        });
        assert_eq!((played.end.0, played.sends.len()), (Outcome::NotCleared, 0));
    }
}

#[test]
fn a_typed_bootstrap_passes_a_carried_agent() {
    let played = play(5, |scene| {
        scene.probe.in_process = false;
        if scene.clears == 0 { scene.seen.workers.push("agent old".into()) } else { busy_with(scene, "agent old") }
    });
    assert!(played.end == RESUMED && !played.sends[0].past_agents && played.sends[1].past_agents);
}

#[test]
fn the_wait_for_an_acknowledgment_ends_at_a_further_request() {
    let further = RequestId::generate(Time::from_millis(1), None);
    for (acknowledged, end) in [(true, RESUMED), (false, (Outcome::ClearedNotResumed, Cause::LaterWork))] {
        let played = play(5, |scene| {
            scene.acknowledged &= acknowledged;
            scene.seen.latest_request = (scene.submits > 0).then(|| further.clone());
        });
        assert!(played.end == end && played.millis < 1000, "{:?}", played.end);
    }
}

#[test]
fn no_bootstrap_follows_an_esc_or_a_pause() {
    let pause = |scene: &mut Scene| scene.seen.counts.pauses = 1;
    let esc = |scene: &mut Scene| scene.seen.turn = Turn::Interrupted;
    for (halt, cause) in [(pause as fn(&mut Scene), Cause::Paused), (esc, Cause::Interrupted)] {
        // It lands on the new session, or on the old one while the clear is on its way.
        for on_the_old in [false, true] {
            let played = play(5, |scene| match (scene.clears, on_the_old) {
                (1, false) => halt(scene),
                (1, true) if scene.millis < 100 => {
                    scene.seen.session = "s0".parse().unwrap();
                    halt(scene);
                }
                _ => {}
            });
            assert_eq!((played.end, played.sends.len()), ((Outcome::ClearedNotResumed, cause), 1));
        }
    }
}
