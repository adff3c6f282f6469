//! What is left in the input box when the user types straight after our paste.

use std::cell::RefCell;
use std::time::Duration;

use ctxswitch_backends::Typist;
use ctxswitch_rules::reset::CALL_BUDGET;
use ctxswitch_rules::screen::{Draft, InputBox, Screen};
use ctxswitch_rules::*;
use ctxswitch_sys::clock::SystemClock;

#[derive(Default)]
struct Prompt {
    text: String,
    pasted: Option<Line>,
    is_shell_mode: bool,
}

/// A pane whose screen is only the text of its box. The user types `keys` after each paste.
struct Raced<'a> {
    prompt: &'a RefCell<Prompt>,
    keys: &'a str,
}

impl Multiplexer for Raced<'_> {
    fn nominate(&self) -> Option<Pane> {
        None
    }

    fn view(&self, pane: &Pane, _: Pid, _: Duration) -> Result<View, BackendError> {
        let mut view = View::new(pane.clone(), self.prompt.borrow().text.clone());
        view.pasted = self.prompt.borrow().pasted.clone();
        Ok(view)
    }

    fn paste(&self, _: &Pane, _: &Line, _: Duration) -> Delivery {
        panic!("a paste was made without a check")
    }

    fn enter(&self, _: &Pane, _: Duration) -> Delivery {
        panic!("Enter was pressed without a check")
    }

    fn edit_if_unchanged(&self, _: &View, edit: Edit<'_>, _: Duration) -> Delivery {
        let mut prompt = self.prompt.borrow_mut();
        match edit {
            Edit::Paste(line) => (prompt.text, prompt.pasted) = (format!("{line}{}", self.keys), Some(line.clone())),
            Edit::Enter | Edit::Unqueue(_) => panic!("the user's keys were submitted or replaced"),
            Edit::EraseFirst { characters, .. } => prompt.text = prompt.text[characters..].into(),
            Edit::RetypeShellMark { .. } => prompt.is_shell_mode = prompt.text.remove(0) == '!',
        }
        Delivery::Sent
    }
}

fn read(text: &str, _: Option<Cursor>) -> Screen {
    let draft = InputBox::Draft(Draft { rows: vec![text.into()], caret_at_end: true });
    Screen { input: if text.is_empty() { InputBox::Empty } else { draft }, hint: None }
}

#[test]
fn the_users_keys_mean_what_they_would_have_meant_in_an_empty_box() {
    for (keys, text, is_shell_mode) in [("hi!", "hi!", false), ("!make", "make", true), ("!!", "!", true)] {
        let (prompt, pane) = (RefCell::default(), Pane { socket: "socket".into(), id: "%1".into() });
        let (raced, clear) = (Box::new(Raced { prompt: &prompt, keys }), Box::new(|| "/clear".parse().ok()));
        let mut typist = Typist::new(raced, pane, Pid(1), read, clear, &SystemClock);
        let token = typist.probe(CALL_BUDGET).unwrap().token;
        let delivery = typist.clear(Attempt::new(&token, &mut || Clearance::Go, CALL_BUDGET));
        assert!(matches!(delivery, Delivery::Refused(_)), "{delivery:?}");
        assert_eq!((prompt.borrow().text.as_str(), prompt.borrow().is_shell_mode), (text, is_shell_mode));
        assert_eq!(typist.left_in_box(), None);
    }
}
