//! Budgets, and resets that change nothing.

use serde_json::json;

use crate::common::*;

#[test]
fn a_changed_file_or_next_action_is_progress() {
    let world = World::new("", "[budget]\nno_progress = 1");
    let mut session = world.scheduled();
    for (index, command, next_action) in
        [(0, "echo a > notes", "Port lexer.c"), (1, "echo b > notes", "Port lexer.c"), (2, "true", "Read on")]
    {
        world.resumed(index);
        session.sh(command).ok();
        session.work_at(20_000);
        session.work_at(300_000);
        session.finish(json!({"next_action": next_action}));
    }
    world.resumed(3);
    session.work_at(20_000);
    session.work_at(300_000);
    session.finish(json!({"next_action": " Read  on"}));
    session.await_notice("no progress");
    assert_eq!(world.requests().len(), 4);
}

#[test]
fn a_budget_in_dollars_says_so_where_the_cost_is_not_known() {
    let world = World::new("", "[budget]\nusd = 5");
    let mut session = world.working();
    assert_has(json!([(); 8].map(|()| session.work_at(30_000))), "`budget.usd` does not hold here");
}

#[test]
fn a_projects_file_may_tighten_a_budget_and_needs_trust_to_loosen_one_or_to_run_a_check() {
    let world = World::new("", "[budget]\nusd = 5\nresets = 10");
    let project = "[budget]\nusd = 2\nresets = 20\nno_progress = \"off\"\n[keep_going]\ncheck = \"make\"\n[revive]\nenabled = true";
    write(world.rig.project().join(".ctxswitch.toml"), project);
    let from_project = || {
        let all = world.cli(&["config", "--json"]).ok().json()["settings"].take();
        let ours =
            all.as_array().unwrap().iter().filter(|setting| str_of(setting, "origin").contains(".ctxswitch.toml"));
        Vec::from_iter(ours.map(|setting| str_of(setting, "key").to_owned()))
    };
    assert_eq!(from_project(), ["budget.usd"]);
    world.cli(&["trust"]).ok();
    assert_eq!(from_project().len(), 5);
}
