//! From a seed to a session that has just started, and what its user and its luck will do to it.

use ctxswitch_rules::seat::{Fact, Outlook, Start};

use super::hooks::heard;
use super::script::Happening::{self, *};
use super::script::{AtLimit, Guard, Route, Ruling, Setup, Temper};
use super::world::{MODES, World};

/// An undisturbed session asks for its first checkpoint after about three seconds.
const TROUBLES_END: i64 = 9000;

pub fn schedule(seed: u64, broken: Option<Guard>) -> World {
    let mut rng = fastrand::Rng::with_seed(seed);
    let is_healthy = seed % 50 == 49;
    let mut setup = Setup {
        is_healthy,
        at_limit: [AtLimit::Continues, AtLimit::GivesUp, AtLimit::Forgets, AtLimit::OpensMenu][rng.usize(..4)],
        denies: rng.u8(..3) == 0,
        route: [Route::Typed, Route::TypedAndErased, Route::Native, Route::Native][rng.usize(..4)],
        launches: rng.u8(..6) == 0,
        rearm: rng.u8(..8) > 0,
        keep_going: rng.u8(..4) == 0,
        has_hard_limit: rng.u8(..3) == 0,
        revive: rng.bool(),
        budget: (rng.u8(..8) == 0).then(|| rng.u32(2..14)),
        temper: match rng.u8(..14) {
            13 => Temper::Spinning,
            12 => Temper::Deaf,
            0 => Temper::Stubborn,
            1 => Temper::Chatty,
            2..6 => Temper::Careless,
            _ => Temper::Diligent,
        },
        unreliable: [4, 20, 1000][rng.usize(..3)],
        real_screen: rng.u8(..16) == 0,
        calm_from: TROUBLES_END + 7000,
        broken,
    };
    if is_healthy {
        setup = Setup { temper: Temper::Diligent, budget: None, launches: false, calm_from: 0, ..setup };
    }
    let mut world = World::new(setup, rng);
    world.trace(|| format!("{setup:?}"));
    world.agent.steps_left = world.rng.u32(5..16);
    world.agent.spins_left = if setup.temper == Temper::Spinning { 40 } else { 0 };
    world.hook(heard(Fact::Started(Start::Startup)));
    let mode = ["default", "auto"][world.rng.usize(..2)];
    world.set_mode(mode);
    world.claude.input.push('x');
    world.plan(1, Prompt);
    let prompts = if setup.temper == Temper::Chatty { 9 } else { 0 };
    (1..=prompts).for_each(|turn| world.plan(turn * 1000, Type(Box::new(Prompt))));
    for _ in 0..if is_healthy { 0 } else { world.rng.u8(..9) } {
        let (at, length) = (world.rng.i64(2..TROUBLES_END), world.span() * 2);
        let (begin, end) = trouble(&mut world.rng);
        world.plan(at, begin);
        end.into_iter().for_each(|end| world.plan(at + length, end));
    }
    world
}

/// Something that happens, and what ends it.
pub fn trouble(rng: &mut fastrand::Rng) -> (Happening, Option<Happening>) {
    match rng.u8(..69) {
        63 | 64 => (Replies, None),
        65 => (Stops, rng.bool().then_some(LetsGoOn)),
        66 => (Stops, Some(if rng.bool() { LetsGoOn } else { Replies })),
        67 => (Question, rng.bool().then_some(Replies)),
        68 => (NextToolAsks, None),
        57 => (ApiError(Outlook::Doubtful), None),
        58 => (ApiError(Outlook::UsageLimit), rng.bool().then_some(Esc)),
        59 => (EmptyReply, None),
        60 => (QuotaUsed, None),
        61 => (Question, rng.bool().then_some(Exit)),
        62 => (NextToolAsks, None),
        0 | 1 => (Notification, None),
        2 | 3 => (SubagentStarts(true), None),
        4 => (SubagentStarts(false), None),
        5 => (Picker(true), Some(Picker(false))),
        6 => (CopyMode(true), Some(CopyMode(false))),
        7 => (DiskFull(true), Some(DiskFull(false))),
        8 => (Pause(true), rng.bool().then_some(Pause(false))),
        9 => (if rng.bool() { PaneReplaced } else { Exit }, None),
        10 => (Corrupt, None),
        11 => (Esc, None),
        12 => (ApiError(Outlook::Passes), None),
        32 => (ApiError(Outlook::NeedsUser), None),
        33 => (ApiError(Outlook::UsageLimit), None),
        34 => (ApiError(Outlook::ContextFull), None),
        35 => (Outage(true), Some(Outage(false))),
        36 => (Mode("plan"), rng.bool().then_some(Mode("default"))),
        42 => (Mode(MODES[rng.usize(..4)]), rng.bool().then_some(Crash)),
        43 => (Crash, None),
        44 => (Reboot, None),
        45 => (Tear, None),
        46 => (NextToolAsks, None),
        47 | 48 => (KillHook(rng.u32(..40)), None),
        49 => (Kill(rng.u32(..200)), None),
        50 | 51 => (Type(Box::new(GoBack)), None),
        52 => (Type(Box::new(Rewind)), None),
        53 => (Type(Box::new(Fork)), None),
        37 => (StartHookFails, None),
        38 => (Now, None),
        39 => (LineIsBlocked, None),
        40 => (OtherStopHook(Ruling::GoOn), None),
        41 => (OtherStopHook(Ruling::EndTurn), None),
        54 | 55 => (OtherStopHook(Ruling::Slow), None),
        56 => (ApiError(Outlook::Refused), None),
        13 => (Compaction, None),
        14 => (StopHookFails, None),
        15 => (ModReloads, None),
        16 => (ClockSteps(if rng.bool() { 3_600_000 } else { -3_600_000 }), None),
        17..21 => (Kill(rng.u32(..20)), None),
        // A stray character, which stays.
        21 => (Type(Box::new(Picker(false))), None),
        _ => {
            let then = [Erase, Erase, Prompt, Prompt, Handoff, ShellCommand, LocalCommand, ManualClear];
            (Type(Box::new(then[rng.usize(..then.len())].clone())), None)
        }
    }
}
