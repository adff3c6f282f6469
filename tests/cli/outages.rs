//! The Watcher's waits after an API error and in a silent turn, in virtual time.

use std::collections::BTreeSet;
use std::time::Duration;

use ctxswitch_claude::event::Payload;
use ctxswitch_config::Config;
use ctxswitch_rules::place::{Place, SeatId};
use ctxswitch_rules::seat::{AskReason, Fact, Report, Seat};
use ctxswitch_rules::watcher::*;
use ctxswitch_rules::{Activity, Pid, Sender, Time, Uptime};
use serde_json::json;

struct Watched {
    seat: Seat,
    around: Surroundings,
    now: Uptime,
}

impl Watched {
    fn new(session: &str) -> Self {
        let seat =
            Seat::new(SeatId { pid: Pid(1), start: 0 }, Place::default(), session.parse().unwrap(), Time::default());
        let mut this = Self { seat, around: Surroundings::default(), now: Uptime::default() };
        this.prompt(Sender::User, PromptKind::Other);
        this
    }

    fn feed(&mut self, input: Input) -> Effects {
        let Config { limit, retry, reset, .. } = Config::default();
        let drain_deadline = reset.idle_deadline.duration();
        let policy = Policy {
            watches_limit: true,
            rearm: true,
            drain_deadline,
            in_place: true,
            retry,
            fresh_tasks: false,
            is_headless: false,
        };
        self.seat.watch(input, &self.around, limit.at, &policy, self.now)
    }

    fn prompt(&mut self, sender: Sender, kind: PromptKind) -> Effects {
        self.seat.apply(&Report::of(Fact::Input(sender)), Time::default());
        self.feed(Input::Prompt(sender, kind))
    }

    /// Returns the wait until the next try.
    fn fail(&mut self, kind: &str, message: &str) -> Option<Duration> {
        self.report_failure(kind, message).wake_at.map(|at| at.since(self.now))
    }

    fn report_failure(&mut self, kind: &str, message: &str) -> Effects {
        let json = json!({"hook_event_name": "StopFailure", "session_id": self.seat.session.id, "error": kind, "last_assistant_message": message}).to_string();
        let report = Payload::parse(&json).unwrap().report(|_| Sender::User, |_| true).unwrap();
        self.seat.apply(&report, Time::default());
        let Fact::Failed(failure) = report.fact else { panic!("{report:?}") };
        self.feed(Input::Failed(failure))
    }

    fn tick_after(&mut self, wait: Duration) -> Effects {
        self.now = self.now + wait;
        self.feed(Input::Tick)
    }
}

#[test]
fn the_waits_double_to_a_cap_and_end_after_twelve_hours() {
    let (mut session, mut waits) = (Watched::new("s"), Vec::new());
    while let Some(wait) = session.fail("server_error", "API Error: 529 Overloaded.") {
        assert_eq!(session.tick_after(wait - Duration::from_millis(1)).list, []);
        assert_eq!(session.tick_after(Duration::from_millis(1)).list, [Effect::Send(Errand::Retry)]);
        session.prompt(Sender::Own, PromptKind::Errand(Errand::Retry));
        waits.push(wait.as_secs());
    }
    let is_within = |(wait, least): (&u64, u64)| (least..=least * 3 / 2).contains(wait);
    assert!(waits.iter().zip([20, 40, 80, 160, 300, 300, 300]).all(is_within), "{waits:?}");
    assert_eq!(session.now.since(Uptime::default()).as_secs() / 3600, 12);
}

#[test]
fn ten_sessions_do_not_retry_in_the_same_second() {
    let seconds =
        BTreeSet::from_iter((0..10).map(|n| Watched::new(&format!("s{n}")).fail("rate_limit", "").unwrap().as_secs()));
    assert!(seconds.len() >= 5, "{seconds:?}");
}

#[test]
fn only_an_error_that_is_known_to_be_final_gets_no_try_and_an_unknown_one_gets_three() {
    let cases = [
        ("server_error", "API Error: Connection error.", 20),
        ("rate_limit", "API Error: Request rejected (429)", 20),
        ("unknown", "API Error: 502 Bad Gateway", 20),
        ("unknown", "API Error: 404 no such route", 3),
        ("authentication_failed", "Invalid API key", 3),
        ("max_output_tokens", "API Error: Claude's response exceeded the 128000 output token maximum.", 3),
        ("a_kind_of_the_future", "", 3),
        ("billing_error", "Credit balance is too low", 0),
        ("model_not_found", "There's an issue with the selected model", 0),
        ("unknown", "API Error: 402 no", 0),
        ("invalid_request", "Your ANTHROPIC_API_KEY belongs to a disabled organization", 0),
    ];
    for (kind, message, tries) in cases {
        let mut session = Watched::new("s");
        let retries = std::iter::from_fn(|| {
            let wait = session.fail(kind, message)?;
            session.tick_after(wait);
            Some(session.prompt(Sender::Own, PromptKind::Errand(Errand::Retry)))
        });
        assert_eq!(retries.take(20).count(), tries, "{kind}: {message}");
    }
}

#[test]
fn after_a_usage_limit_the_work_goes_on_however_long_it_lasts_and_whatever_claude_code_has_promised() {
    let (days, minutes) =
        (|count: u64| Duration::from_secs(86_400 * count), |count: u64| Duration::from_secs(60 * count));
    for (is_awaited, is_dropped, lasts) in [(false, false, days(5)), (true, false, days(1)), (true, true, minutes(30))]
    {
        let mut session = Watched::new("s");
        let wait = session.fail("rate_limit", "You've hit your weekly limit").unwrap();
        session.around.usage_limit = Some(UsageLimit { is_awaited, resets_in: lasts, reset_ago: Duration::ZERO });
        assert_eq!(session.tick_after(wait).list, []);
        session.around.usage_limit = Some(UsageLimit { is_awaited, resets_in: Duration::ZERO, reset_ago: minutes(1) });
        is_dropped.then(|| session.feed(Input::LimitWaitDropped));
        let mut sent = session.tick_after(lasts + minutes(1)).list;
        if is_awaited && !is_dropped {
            assert_eq!(sent, [], "Claude Code has its turn first");
            session.around.usage_limit.as_mut().unwrap().reset_ago = minutes(6);
            sent = session.tick_after(minutes(5)).list;
        }
        assert_eq!(sent, [Effect::Send(Errand::Retry)]);
        session.prompt(Sender::Own, PromptKind::Errand(Errand::Retry));
        assert!(session.fail("server_error", "Overloaded").is_some(), "the wait has not used up `give_up`");
    }
}

#[test]
fn a_request_that_the_user_withdraws_leaves_the_retry_owed() {
    let mut session = Watched::new("s");
    let wait = session.fail("server_error", "").unwrap();
    session.feed(Input::Requested { idle: true });
    session.feed(Input::Withdrawn);
    assert_eq!(session.tick_after(wait).list, [Effect::Send(Errand::Retry)]);
}

#[test]
fn a_known_reset_time_is_waited_for() {
    let (mut session, hour) = (Watched::new("s"), Duration::from_secs(3600));
    let wait = session.fail("rate_limit", "You've hit your session limit").unwrap();
    session.around.usage_limit = Some(UsageLimit { is_awaited: false, resets_in: hour, reset_ago: Duration::ZERO });
    let effects = session.tick_after(wait);
    let wait = effects.wake_at.unwrap().since(session.now);
    assert!(effects.list.is_empty() && (hour..hour + Duration::from_secs(11)).contains(&wait), "{effects:?}");
    session.around.usage_limit =
        Some(UsageLimit { is_awaited: false, resets_in: Duration::ZERO, reset_ago: wait - hour });
    assert_eq!(session.tick_after(wait).list, [Effect::Send(Errand::Retry)]);
}

#[test]
fn a_silent_turn_is_reported_once_and_never_interrupted() {
    let (mut session, minutes) = (Watched::new("s"), |count: u64| Duration::from_secs(60 * count));
    for sign_of_life in 0..4 {
        session.around.sign_of_life = sign_of_life;
        assert_eq!(session.tick_after(minutes(19)).list, []);
    }
    assert!(
        matches!(&session.tick_after(minutes(20)).list[..], [Effect::Notify(why)] if why.contains("no sign of life"))
    );
    assert_eq!(session.tick_after(minutes(600)).list, []);
}

#[test]
fn an_ask_that_a_failure_past_the_budget_has_ended_is_taken_back_at_the_users_next_prompt() {
    let mut session = Watched::new("s");
    session.feed(Input::Prepared(AskReason::Limit, Ok(Reach { has_queued_input: false, in_process: true })));
    session.around.budget_reached = Some(ctxswitch_rules::budget::Brake::Resets(1));
    assert_eq!(session.fail("server_error", "API Error: 529 Overloaded."), None);
    session.around.occasion = Occasion::Prompt;
    let effects = session.prompt(Sender::User, PromptKind::Other);
    assert!(matches!(effects.list[..], [Effect::TellModel(Message::CarryOn(_))]), "{effects:?}");
}

#[test]
fn after_esc_or_a_pause_nobody_is_told_to_wait_for_a_retry_that_will_not_go_out() {
    for pauses in [false, true] {
        let mut session = Watched::new("s");
        match pauses {
            true => session.seat.pause(true),
            false => session.seat.apply(&Report::of(Fact::Interrupted), Time::default()),
        }
        session.prompt(Sender::Machine, PromptKind::Other);
        let effects = session.report_failure("server_error", "Overloaded");
        assert_eq!(
            effects.list,
            [Effect::NotifyOfError("an API error (server_error) has stopped the session: Overloaded".into())]
        );
        assert_eq!((effects.wake_at, session.seat.telemetry().is_retrying), (None, false));
    }
}

#[test]
fn a_reply_gets_a_turn_of_its_own_when_the_one_that_it_waited_for_has_ended_unreported() {
    let mut session = Watched::new("s");
    (session.around.has_letters, session.around.activity) = (true, Some(Activity::Busy));
    assert_eq!(session.tick_after(Duration::from_secs(60)).list, []);
    session.around.activity = Some(Activity::Idle);
    let sent = Vec::from_iter((0..3).flat_map(|_| session.tick_after(Duration::from_secs(2)).list));
    assert_eq!(sent, [Effect::Send(Errand::Reply)]);
}

#[test]
fn a_reply_that_waits_goes_out_after_an_error_that_gets_no_retry() {
    let mut session = Watched::new("s");
    assert_eq!(session.fail("billing_error", ""), None);
    session.around.has_letters = true;
    session.feed(Input::Look);
    assert_eq!(session.tick_after(Duration::ZERO).list, [Effect::Send(Errand::Reply)]);
}

#[test]
fn a_reply_that_no_hook_can_pass_on_starts_only_so_many_turns() {
    let mut session = Watched::new("s");
    session.around.has_letters = true;
    let mut lines = 0;
    while session.fail("billing_error", "").is_some() && lines < 100 {
        assert_eq!(session.tick_after(Duration::ZERO).list, [Effect::Send(Errand::Reply)]);
        session.prompt(Sender::Own, PromptKind::Errand(Errand::Reply));
        lines += 1;
    }
    assert_eq!(lines, 5);
    assert!(matches!(session.seat.watcher.run_state(), RunState::NeedsUser(Need::Restart(_))));
}
