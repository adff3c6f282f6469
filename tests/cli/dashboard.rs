//! What the dashboard draws, and what its keys ask for. `UPDATE_SNAPSHOTS=1` writes the pictures afresh.

use std::time::{Duration, Instant};

use ctxswitch_claude::dialog::AskedCall;
use ctxswitch_dashboard::{Board, Done, Entry, Order, Rank, Screen, Target, TaskLine};
use ctxswitch_rules::chain::ChainId;
use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::seat::DialogId;
use ctxswitch_rules::shift::{Branch, TaskState};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::{Event, KeyCode};
use ratatui::style::Color;
use serde_json::json;

fn chain(name: &str, rank: Rank, state: &str) -> Entry {
    let id = ChainId(format!("id{}", name.len()).parse().unwrap());
    Entry {
        since: "03:12".into(),
        cost: Some("~$4.20".into()),
        context: Some("82k/150k".into()),
        limit: Some(Tokens(150_000)),
        sizes: [20, 70, 110, 150, 30, 82].map(|size| Tokens(size * 1000)).into(),
        resets: 1,
        branch: Some("main".into()),
        task: Some("Move the settings to a database, and keep the old file readable for one more release.".into()),
        last_words: Some("I have written the migration.".into()),
        ..Entry::new(Target::Chain { id, task: None }, rank, name, state)
    }
}

fn at_dialog(id: &str, command: &str) -> Entry {
    let call = AskedCall::new("Bash", &json!({"description": "Tidy up", "command": command}).to_string()).unwrap();
    Entry { dialog: Some(call.shown_as(DialogId(id.into()))), ..chain("api", Rank::NeedsYou, "dialog") }
}

fn morning() -> Board {
    let question = Some("どちらのデータベースを使いますか？ SQLite 🙂 or \x1b[2JPostgres?".to_owned());
    let task = |state, text: &str, why: Option<&str>| TaskLine { state, text: text.into(), why: why.map(Into::into) };
    let shift = Entry {
        task: Some("1 of 3 landed, 1 parked, 1 working; ~$2.10".into()),
        tasks: vec![
            task(TaskState::Landed, "T1 Add the parser", None),
            task(TaskState::Working, "T2 Use it in the importer", None),
            task(TaskState::Parked, "T3 Drop the old one", Some("the check failed")),
        ],
        ..Entry::new(
            Target::Shift { branch: Branch("night".into()), project: "/p".into() },
            Rank::Running,
            "shift",
            "running",
        )
    };
    let entries = vec![
        chain("docs", Rank::Running, "working"),
        at_dialog("d1", "rm -rf build\r\x1b[2K\u{202e}\nmake"),
        shift,
        Entry { question, ..chain("設定の移行とその後の片付け", Rank::NeedsYou, "question") },
        chain("a-very-long-name-that-does-not-fit", Rank::AtRest, "finished"),
    ];
    Board { entries, notes: Vec::new() }
}

struct Desk {
    screen: Screen,
    terminal: Terminal<TestBackend>,
    now: Instant,
}

impl Desk {
    fn new(board: Board, width: u16, height: u16) -> Self {
        let terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        let mut desk = Self { screen: Screen::default(), terminal, now: Instant::now() };
        desk.show(board);
        desk
    }

    fn show(&mut self, board: Board) {
        self.screen.show(board, self.now);
        self.picture();
    }

    fn picture(&mut self) -> String {
        self.terminal.draw(|frame| self.screen.draw(frame, true)).unwrap();
        let row =
            |line: &str| format!("{}\n", line[1..].split("\" Hidden").next().unwrap().trim_end_matches('"').trim_end());
        self.terminal.backend().to_string().lines().map(row).collect()
    }

    /// Returns the last order.
    fn press(&mut self, keys: &str) -> Option<Order> {
        let mut press = |key| {
            let code = [('\n', KeyCode::Enter), ('\x1b', KeyCode::Esc)]
                .iter()
                .find(|it| it.0 == key)
                .map_or(KeyCode::Char(key), |it| it.1);
            let order = self.screen.take(&Event::Key(code.into()), self.now);
            self.picture();
            order
        };
        keys.chars().filter_map(&mut press).last()
    }

    fn command(&mut self, keys: &str) -> String {
        self.press(keys).map(|order| order.arguments.join(" ")).unwrap_or_default()
    }
}

#[test]
fn it_is_right_on_a_terminal_and_on_a_phone() {
    for width in [80, 50] {
        let mut desk = Desk::new(morning(), width, 24);
        let pictures = ["", "jrSQLite, 日本語", "\x1bjjj", "?"].map(|keys| {
            desk.press(keys);
            desk.picture()
        });
        let (path, now) =
            (format!("{}/tests/snapshots/dashboard-{width}.txt", env!("CARGO_MANIFEST_DIR")), pictures.join("\n"));
        if ctxswitch_sys::env::text("UPDATE_SNAPSHOTS").is_some() {
            std::fs::write(&path, &now).unwrap();
        }
        assert_eq!(now, crate::common::read(&path).replace('\r', ""));
    }
}

#[test]
fn no_size_is_too_small_and_no_colour_is_needed() {
    for (width, height) in
        [0, 1, 2, 3, 5, 9, 20].into_iter().flat_map(|width| [0, 1, 3, 4, 7].map(|height| (width, height)))
    {
        for board in [morning(), Board::default()] {
            let mut desk =
                Desk { terminal: Terminal::new(TestBackend::new(width, height)).unwrap(), ..Desk::new(board, 9, 9) };
            for key in "jr日x\t? ".chars() {
                desk.screen
                    .take(&Event::Key(if key == '\t' { KeyCode::Esc } else { KeyCode::Char(key) }.into()), desk.now);
                desk.terminal.draw(|frame| desk.screen.draw(frame, false)).unwrap();
                assert!(
                    desk.terminal
                        .backend()
                        .buffer()
                        .content
                        .iter()
                        .all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset))
                );
            }
        }
    }
}

#[test]
fn each_key_is_a_command_and_names_the_dialog_that_was_shown() {
    let mut desk = Desk::new(morning(), 80, 24);
    let expected = [
        ("a", "approve --dialog d1 -- id3"),
        ("d", "deny --dialog d1 -- id3"),
        ("Dno\n", "deny --dialog d1 -- id3 -"),
        ("\n", "attach -- id3"),
        ("s", "stop -- id3"),
        ("g", "resume -- id3"),
        ("nrhello\n", "reply --dialog none -- id39 -"),
        ("ad", ""),
        ("jjjv", "review -- night"),
        ("s", "stop -- night"),
    ];
    expected.into_iter().for_each(|(keys, command)| assert_eq!(desk.command(keys), command, "{keys}"));
    desk.press("n");
    assert_eq!(desk.screen.take(&Event::Paste("a".into()), desk.now), None);
}

#[test]
fn a_key_never_acts_on_what_has_moved_under_the_cursor() {
    let board = |entries| Board { entries, notes: Vec::new() };
    let other = || Entry { dialog: at_dialog("other", "true").dialog, ..chain("other", Rank::NeedsYou, "dialog") };
    let mut desk = Desk::new(board(vec![at_dialog("d1", "true")]), 80, 24);
    desk.show(board(vec![other(), at_dialog("d1", "true")]));
    assert_eq!(desk.command("a"), "approve --dialog d1 -- id3");

    desk.press("rtoo late");
    desk.show(board(vec![other(), at_dialog("d2", "false")]));
    assert_eq!((desk.command("\n"), desk.command("a")), ("reply --dialog d1 -- id3 -".into(), String::new()));
    desk.now += Duration::from_secs(1);
    assert_eq!(desk.command("a"), "approve --dialog d2 -- id3");

    desk.show(board(vec![other()]));
    desk.now += Duration::from_secs(1);
    assert_eq!((desk.command("ads\n"), desk.command("ja")), (String::new(), "approve --dialog other -- id5".into()));
}

#[test]
fn a_long_call_is_approved_only_once_its_end_has_been_shown() {
    let entries = vec![at_dialog("d1", &format!("{}rm -rf last", "echo harmless\n".repeat(50)))];
    let mut desk = Desk::new(Board { entries, notes: Vec::new() }, 50, 24);
    let mut has_seen_end = false;
    let presses = (1..20).find(|_| {
        has_seen_end |= desk.picture().contains("rm -rf last");
        desk.press("a").is_some()
    });
    assert!(has_seen_end && presses > Some(2), "{presses:?}");
}

#[test]
fn a_reply_that_was_refused_is_kept() {
    let mut desk = Desk::new(morning(), 80, 24);
    let order = desk.press("rmy words\n").unwrap();
    desk.screen.finish(Done { order, code: Some(3), output: "ctxswitch: dialog d1 is not open".into() });
    assert!(desk.picture().contains("dialog d1 is not open"));
    assert_eq!(desk.press("r!\n").unwrap().input.unwrap(), "my words!");
}
