use std::path::Path;

use ctxswitch_mock::{Outcome, Rig, Scripted, Sent};
use serde_json::json;

#[test]
fn a_reset_waits_until_the_draft_is_erased() -> std::io::Result<()> {
    let session = Scripted::new("draft = 'wait'\n[[event]]\nat_ms = 20_000\ndo = 'erase_draft'")?;
    let start = session.now();

    assert_eq!(session.reset().outcome, Outcome::Resumed);
    assert!(session.now().since(start).as_secs() >= 20);
    assert!(matches!(session.sent()[..], [Sent::Cleared, Sent::Submitted(_)]));
    Ok(())
}

#[test]
fn a_lost_enter_is_pressed_again() -> std::io::Result<()> {
    let folder = tempfile::tempdir()?;
    let scenario = "[[fault]]\non = 'enter'\nnth = 1\ndo = 'drop'";
    let rig = Rig::new(Path::new(env!("CARGO_BIN_EXE_ctxswitch")), folder.path(), scenario, "")?;

    let mut session = rig.start()?;
    session.prompt("/handoff")?;
    let preparation = json!({"quiescent": true, "active_tools": [], "workers": [], "waits": []});
    session.checkpoint(&json!({"task": "Count", "next_action": "Two", "preparation": preparation}).to_string())?;
    assert_eq!(session.stop()?["continue"], false);

    let request = rig.finished_request()?;
    assert_eq!(request["outcome"], "resumed");
    assert_eq!(session.sent()?[..2], [Sent::Paste("/clear".into()), Sent::Enter("/clear".into())]);
    Ok(())
}
