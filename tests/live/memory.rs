//! What survives a reset of all that the real Claude Code lets a user do.

use serde_json::json;

use crate::harness::agent::{Conversation, Move, bash, between};
use crate::harness::{Live, PICTURE, Setup, TASK, wait_for};

/// It is reset only by `/handoff`.
fn by_hand(settings: serde_json::Value) -> Setup {
    Setup { settings, tokens: |_| 20_000, ..Setup::new("auto", "") }
}

fn say(live: &Live, text: &str) {
    live.submit(text);
    live.told(text);
    live.await_rest();
}

fn reset(live: &Live, index: usize) -> String {
    live.submit("/handoff");
    let handoff = live.handoff(&live.resumed(index));
    live.await_rest();
    handoff
}

fn or_noted(heard: &Conversation, own: Option<Move>) -> Move {
    heard.follow_ctxswitch().or(own).unwrap_or(Move::Say("Noted.".into()))
}

#[test]
fn an_image_a_task_list_and_a_tools_output_are_within_the_new_sessions_reach() {
    let settings = json!({"env": {"CLAUDE_CODE_ENABLE_TODO_TOOLS": "1"}, "permissions": {"allow": ["Bash(seq *)"]}});
    let live = by_hand(settings).start(|heard| {
        let command = between(&heard.told, "earlier sessions: ", " WORDS").unwrap_or_default();
        let image = between(&heard.told, "which Read shows: ", "\n").unwrap_or_default();
        let moves = [
            ("@count", bash("seq 100000 130000")),
            ("@list", Move::Call("TaskCreate", json!({"subject": "Paint the door", "description": "Green"}))),
            ("@recall", bash(&format!("{command} 123456"))),
            ("@look", Move::Call("Read", json!({"file_path": image}))),
        ];
        or_noted(
            heard,
            moves
                .into_iter()
                .find(|(cue, _)| heard.news.contains(cue) && !heard.news.contains("# Handoff"))
                .map(|(_, own)| own),
        )
    });
    live.submit_with_image(" make it look like this");
    live.told("make it look like this");
    live.await_rest();
    ["@count", "@list"].into_iter().for_each(|cue| say(&live, cue));
    reset(&live, 0);
    let handoff = reset(&live, 1);
    assert!(handoff.contains("task list: Paint the door: Green"), "{handoff}");
    assert_eq!(
        std::fs::read(between(&handoff, "like this\n```\nWith this image, which Read shows: ", "\n").unwrap()).unwrap(),
        PICTURE
    );
    // Neither opens a dialog.
    ["@look", "@recall"].into_iter().for_each(|cue| say(&live, cue));
    assert!(live.told("| 123455\n| 123456\n").news.contains("output of Bash, session 1"));
}

#[test]
fn a_prompt_that_rewind_has_removed_is_not_carried() {
    let live = by_hand(json!({})).start(|heard| or_noted(heard, None));
    [TASK, "Delete the old tables"].into_iter().for_each(|text| say(&live, text));
    live.submit("/rewind");
    live.see("(current)");
    live.terminal.run(&["send-keys", "-t", &live.terminal.pane, "Up"]);
    live.see("❯ Delete the old tables No code changes");
    live.terminal.type_text("\r");
    live.confirm("1. Restore conversation");
    wait_for("the prompt in the box", || live.terminal.screen().contains("❯\u{a0}Delete").then_some(()));
    live.terminal.type_text("\x15");
    let handoff = reset(&live, 0);
    assert!(handoff.contains(TASK) && !handoff.contains("old tables"), "{handoff}");
    assert_eq!(live.sandbox.ctxswitch(&["recall", "old", "tables"])["results"][0]["taken_back"], true);
}

#[test]
fn a_plan_that_is_approved_with_a_clear_keeps_the_chain_and_its_prompts() {
    let settings = json!({"showClearContextOnPlanAccept": true, "permissions": {"allow": ["Bash(sleep *)"]}});
    let live = by_hand(settings).start(|heard| {
        let plan_file = heard
            .told
            .split_whitespace()
            .find(|word| word.contains("/plans/"))
            .map(|word| word.trim_end_matches(['.', ',']));
        let own = match heard.calls.last().map(|(name, _)| name.as_str()) {
            None if heard.news.contains("Implement the following plan") => Some(bash("sleep 0.3")),
            _ if heard.news.contains("@plan")
                && !heard.news.contains("[ctxswitch]")
                && !heard.news.contains("# Handoff") =>
            {
                Some(Move::Call("Write", json!({"file_path": plan_file, "content": "Count by twos"})))
            }
            Some("Write") if heard.news.contains("/plans/") => Some(Move::Call("ExitPlanMode", json!({}))),
            _ => None,
        };
        or_noted(heard, own)
    });
    say(&live, TASK);
    reset(&live, 0);
    let chain = live.session()["chain_id"].take();
    live.submit("/plan");
    live.see("plan mode on");
    live.submit("@plan it well");
    live.confirm("1. Yes, clear context");
    let told = live.told("cleared when the plan was approved").news;
    assert!(told.contains(TASK) && told.contains("@plan it well"), "{told}");
    live.await_rest();
    // A fork of it has those of the session in which the plan was made, too.
    let planned = live.session()["session_id"].take();
    live.submit("/branch");
    live.await_session("the fork", |session| session["session_id"] != planned);
    let handoff = reset(&live, 1);
    assert!(handoff.contains(TASK) && handoff.contains("Prompt, session 2\n```\n@plan it well"), "{handoff}");
    assert!(handoff.contains("(the agent wrote it), session 2\n```\nCount by twos"), "{handoff}");
    assert_eq!(live.session()["chain_id"], chain);
    assert_eq!(std::fs::read_dir(live.sandbox.state().join("chains")).unwrap().count(), 1);
}
