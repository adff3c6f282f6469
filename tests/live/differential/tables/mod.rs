//! The tables, and which of them share a session.

mod after_tool;
mod before_tool;
mod filters;
mod lifecycle;
mod on_screen;
mod side_events;
mod turns;

use super::compare::compare;
use super::headless::Headless;
use super::screen::Screen;

#[test]
fn before_a_tool() {
    use before_tool::*;
    compare::<Headless>([decisions(), exit_codes(), malformed(), pairs(), deferrals(), permission_requests()]);
}

#[test]
fn after_a_tool() {
    use after_tool::*;
    compare::<Headless>([feedback(), outputs(), forms(), in_background()]);
}

#[test]
fn around_a_turn() {
    compare::<Headless>([turns::prompts(), turns::stops_of_a_turn(), turns::subagents(), turns::displays()]);
}

#[test]
fn in_a_sessions_life() {
    use lifecycle::*;
    compare::<Headless>([launches(), starts_and_ends(), compactions(), model_switches()]);
}

#[test]
fn on_side_events() {
    use side_events::*;
    compare::<Headless>([tasks(), skill_commands(), worktrees(), files(), denials()]);
}

#[test]
fn with_matchers_and_conditions() {
    compare::<Headless>([filters::matchers(), filters::commands(), filters::files()]);
}

#[test]
fn on_the_screen() {
    use on_screen::*;
    compare::<Screen>([messages(), dialogs(), interruptions(), folders(), teammates()]);
}
