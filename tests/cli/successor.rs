//! Which options go to a process in a new tab.

use ctxswitch_claude::options::Options;
use ctxswitch_claude::successor::{Widening, carry};
use ctxswitch_core::Time;
use ctxswitch_core::place::{Mode, Model, Place};
use ctxswitch_core::seat::{Fact, Report, Seat};

/// What is carried and what is dropped, for a session that has reported these modes and models in turn.
fn carried(line: &str, seen: &[(&str, &str)], keep_permissions: bool) -> (String, String) {
    let mut seat = Seat::new("1-1".parse().unwrap(), Place::default(), "s".parse().unwrap(), Time::now());
    for (mode, model) in seen {
        let (mode, model) = (Some(Mode(mode.to_string())), Some(Model(model.to_string())));
        seat.apply(&Report { mode, model, ..Report::new(seat.session.id.clone(), Fact::Other) }, Time::now());
    }
    let folder = tempfile::tempdir().unwrap();
    let (settings_file, default_mode) = (&folder.path().join("s"), line.contains("@auto").then_some("auto"));
    let widening = if keep_permissions { Widening::Kept } else { Widening::Dropped { default_mode, settings_file } };
    let carried = carry(&Options::parse(line.split(' ').map(String::from).collect()), &seat, &widening).unwrap();
    let written = format!("FILE:{}", std::fs::read_to_string(settings_file).unwrap_or_default());
    (carried.words.join(" ").replace(settings_file.to_str().unwrap(), &written), carried.dropped.join(" "))
}

#[test]
fn the_worker_and_its_restrictions_are_kept_and_what_widens_is_named() {
    let cases = [
        ("task --model=m --disallowed-tools A B -c --agent x", "--model m --disallowedTools A B --agent x", ""),
        ("-cw tree --resume id --session-id id --tools Read -n name", "--tools Read", ""),
        ("--append-system-prompt --odd -- --model", "--append-system-prompt --odd", ""),
        ("--dangerously-skip-permissions task --add-dir a b", "", "--dangerously-skip-permissions --add-dir"),
        ("--permission-mode acceptEdits --allowed-tools=Bash", "", "--permission-mode --allowedTools"),
        ("@auto --permission-mode acceptEdits", "--permission-mode acceptEdits", ""),
        ("--permission-mode plan --new-flag secret", "--permission-mode plan", "--new-flag"),
        (
            r#"--settings {"env":{"K":"v"},"permissions":{"allow":["Bash"],"deny":["Agent"]}}"#,
            r#"--settings FILE:{"permissions":{"deny":["Agent"]}}"#,
            "what --settings allows",
        ),
    ];
    for (line, kept, dropped) in cases {
        assert_eq!(carried(line, &[], false), (kept.into(), dropped.into()), "{line}");
    }
    let wide = "--permission-mode auto --add-dir /nowhere";
    assert_eq!(carried(wide, &[], true), (wide.into(), String::new()));
}

#[test]
fn a_model_or_a_mode_that_the_user_chose_in_the_session_wins() {
    assert_eq!(carried("task", &[("auto", "a"), ("auto", "a")], false).0, "");
    assert_eq!(
        carried("--model a", &[("auto", "a"), ("default", "b")], false).0,
        "--model b --permission-mode default"
    );
    assert_eq!(
        carried("--permission-mode plan", &[("plan", "a"), ("acceptEdits", "a")], false),
        (String::new(), "--permission-mode".into())
    );
}
