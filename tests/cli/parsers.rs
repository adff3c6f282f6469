//! The parsers that we wrote, on input as people write it and on noise.

use ctxswitch_claude::screen::{self, InputBox};
use ctxswitch_rules::checkpoint::Checkpoint;
use ctxswitch_rules::limit::{Limit, Tokens};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::common::*;

pub fn seeded() -> ProptestConfig {
    ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

#[test]
fn limits_are_read_as_people_write_them() {
    for text in ["250k", "250K", "250,000", "250_000", "250 000", "0.25M", " 250000 ", "250k tokens"] {
        assert_eq!(text.parse::<Limit>().unwrap(), Limit::Tokens(Tokens(250_000)), "{text}");
    }
    assert_eq!("40 %".parse::<Limit>().unwrap(), Limit::Percent(40.0));
    for text in [
        "",
        "%",
        "0%",
        "101%",
        "-5%",
        "40",
        "0.4",
        "250.000",
        "1,5M",
        "0,250M",
        "25,00",
        "1e9",
        "NaN%",
        "lots",
        "999999999999999999999k",
    ] {
        let error = text.parse::<Limit>().unwrap_err().to_string();
        assert!(error.contains(&format!("{text:?}")) && error.contains("such as 25%"), "{error}");
    }
}

#[test]
fn a_checkpoint_may_come_with_a_bom_in_a_fence_or_with_one_string_for_a_list() {
    let json =
        checkpoint(json!({"completed": "the lexer", "instructions": std::env::temp_dir(), "status": "Continue"}));
    for text in [format!("\u{feff}{json}"), format!("```json\r\n{json}\r\n```\r\n"), format!("\n```\n{json}```")] {
        let read = Checkpoint::parse(&text).unwrap();
        assert_eq!((read.json.trim(), read.instructions.len()), (json.as_str(), 1));
        assert_eq!(read.notes, [("completed".to_owned(), vec!["the lexer".to_owned()])]);
    }
    assert_has(Checkpoint::parse(&format!("{{\"a\":{}", "[".repeat(10_000))).unwrap_err(), "recursion limit");
}

/// Ways to spoil the rows of an input box: its top rule, its prompt, its bottom rule and its footer.
const DAMAGE: [fn(&mut [String; 4]); 7] = [
    |rows| rows[0].push('─'),
    |rows| rows[0].clear(),
    |rows| rows[1] = "❯ ".into(),
    |rows| rows[1] = "!\u{a0}".into(),
    |rows| rows[2] = rows[2].replacen("──", "─x", 1),
    |rows| rows[3] = "$ ".into(),
    |rows| rows[3] = "  ❯ 1. Yes".into(),
];

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_limit_survives_being_written_and_read(tokens in 1000u64..=100_000_000, tenths in 1u32..=1000) {
        for limit in [Limit::Tokens(Tokens(tokens)), Limit::Percent(f64::from(tenths) / 10.0)] {
            prop_assert_eq!(limit.to_string().parse::<Limit>().unwrap(), limit);
        }
    }

    #[test]
    fn a_number_of_tokens_is_accepted_exactly_when_it_is_in_range(
        number in prop_oneof![0u64..2000, 99_000u64..101_000, 99_999_000u64..100_001_000, 90u64..110],
        (unit, scale) in select(vec![("", 1), (" tokens", 1), ("k", 1000), (" K", 1000), ("M", 1_000_000)]),
    ) {
        let expected = Some(number * scale).filter(|tokens| (1000..=100_000_000).contains(tokens));
        prop_assert_eq!(format!("{number}{unit}").parse().ok(), expected.map(|tokens| Limit::Tokens(Tokens(tokens))));
    }

    #[test]
    fn a_share_is_accepted_exactly_when_it_is_in_range(tenths in prop_oneof![0u32..10, 990u32..1010, 0u32..3000]) {
        let expected = (1..=1000).contains(&tenths).then(|| Limit::Percent(f64::from(tenths) / 10.0));
        prop_assert_eq!(format!("{}.{}%", tenths / 10, tenths % 10).parse().ok(), expected);
    }

    #[test]
    fn one_stray_character_spoils_a_limit(
        good in select(vec!["250k", "250,000", "0.25M", "40%", "12.5 %"]),
        stray in "[eé+;/x-]",
        place in any::<Index>(),
    ) {
        let (before, after) = good.split_at(place.index(good.len() + 1));
        let spoiled = format!("{before}{stray}{after}");
        prop_assert!(good.parse::<Limit>().is_ok() && spoiled.parse::<Limit>().is_err());
    }

    #[test]
    fn any_task_comes_through_a_fenced_checkpoint(task in "[a-z]\\PC*(```)?\n?") {
        let fenced = format!("```json\n{}\n```", checkpoint(json!({"task": task})));
        prop_assert_eq!(Checkpoint::parse(&fenced).unwrap().task, task);
    }

    #[test]
    fn any_typed_text_reads_as_a_draft(text in "[ -~éß日❯─]{1,120}", width in 12usize..200) {
        let capture = ctxswitch_mock::draw(ctxswitch_mock::Screen::Prompt, &text, width);
        prop_assert!(matches!(screen::read(&capture, None).input, InputBox::Draft(_)));
    }

    #[test]
    fn a_box_under_any_noise_is_read_only_while_it_is_whole(
        noise in "(\x1b\\[[0-9;]{0,5}m|[─❯ \n日a]|❯\u{a0}|\n─{20}\n){0,60}",
        width in 20usize..120,
        damage in select(DAMAGE.to_vec()),
    ) {
        let read = |rows: [String; 4]| screen::read(&format!("{noise}\x1b[0m\n{}", rows.join("\n")), None).input;
        let whole = ["─".repeat(width), "❯\u{a0}".into(), "─".repeat(width), "  a footer".into()];
        let mut damaged = whole.clone();
        damage(&mut damaged);
        prop_assert_eq!(read(whole), InputBox::Empty);
        prop_assert_eq!(read(damaged), InputBox::Unknown);
    }

    #[test]
    fn stray_terminal_codes_do_not_crash_the_reader(capture in "(\x1b\\[[0-9;]{0,5}[a-zA-Z]|[─❯\u{a0} \n\r\t日a]){0,200}") {
        screen::read(&capture, None);
    }
}
