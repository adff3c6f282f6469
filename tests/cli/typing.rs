//! A typed send that the user gets in the way of.

use ctxswitch_mock::Screen;
use serde_json::Value;

use crate::common::*;

fn before_the_first_paste(effect: &str) -> String {
    format!("[[fault]]\non = \"paste\"\nnth = 1\ndo = \"{effect}\"\n")
}

#[test]
fn a_clear_whose_enter_was_withheld_is_not_cleared_and_warns_of_its_text() {
    for (effect, cause) in [("draft", "draft"), ("dialog", "obscured")] {
        let world = World::new(&before_the_first_paste(effect), "[reset]\nidle_deadline = 3");
        let session = world.scheduled();
        let request = world.await_request(0, |request| !request["outcome"].is_null());
        assert_eq!(request["outcome"], "not_cleared", "{request:#}");
        assert!([cause, "send_refused"].contains(&str_of(&request, "reason_code")), "{request:#}");
        assert_has(&request["warning"], "`/clear` may be left in the input box");
        assert_eq!(request["retry_eligible"], true);
        assert!(session.submitted().is_empty());
    }
}

#[test]
fn the_reset_goes_on_once_the_user_has_emptied_the_box() {
    let world = World::new(&before_the_first_paste("draft"), "");
    let session = world.scheduled();
    world.await_request(0, |request| !request["warning"].is_null());
    session.show(Screen::Prompt, "").unwrap();
    assert_eq!(world.resumed(0)["warning"], Value::Null);
    assert_eq!(session.submitted().len(), 2);
}

#[test]
fn a_clear_that_the_user_typed_is_never_submitted() {
    let world = World::new("draft = \"/clear\"", "[reset]\nidle_deadline = 1");
    let session = world.scheduled();
    world.expect(0, "not_cleared", "draft");
    assert!(session.submitted().is_empty());
}
