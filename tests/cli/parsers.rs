//! The parsers that we wrote, on input as people write it and on noise.

use ctxswitch_core::checkpoint::Checkpoint;
use ctxswitch_core::limit::{Limit, Tokens};
use proptest::prelude::*;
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
    let json = checkpoint(json!({"completed": "the lexer", "instructions": "/", "status": "Continue"}));
    for text in [format!("\u{feff}{json}"), format!("```json\r\n{json}\r\n```\r\n"), format!("\n```\n{json}```")] {
        let read = Checkpoint::parse(&text).unwrap();
        assert_eq!((read.json.trim(), read.instructions.len()), (json.as_str(), 1));
        assert_eq!(read.notes, [("completed".to_owned(), vec!["the lexer".to_owned()])]);
    }
    assert_has(Checkpoint::parse(&format!("{{\"a\":{}", "[".repeat(10_000))).unwrap_err(), "recursion limit");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_limit_survives_being_written_and_read(tokens in 1000u64..=100_000_000, tenths in 1u32..=1000) {
        for limit in [Limit::Tokens(Tokens(tokens)), Limit::Percent(f64::from(tenths) / 10.0)] {
            prop_assert_eq!(limit.to_string().parse::<Limit>().unwrap(), limit);
        }
    }

    #[test]
    fn an_accepted_limit_is_in_range(text in "[0-9,._ kKmM%eé+-]{0,10}") {
        match text.parse::<Limit>() {
            Ok(Limit::Percent(percent)) => prop_assert!(percent > 0.0 && percent <= 100.0),
            Ok(Limit::Tokens(tokens)) => prop_assert!((1000..=100_000_000).contains(&tokens.0)),
            Err(_) => {}
        }
    }

    #[test]
    fn any_task_comes_through_a_fenced_checkpoint(task in "[a-z]\\PC*(```)?\n?") {
        let fenced = format!("```json\n{}\n```", checkpoint(json!({"task": task})));
        prop_assert_eq!(Checkpoint::parse(&fenced).unwrap().task, task);
    }

    #[test]
    fn no_typed_text_reads_as_an_empty_box(text in "[ -~éß日❯─]{1,120}", width in 12usize..200) {
        let capture = ctxswitch_mock::draw(ctxswitch_mock::Screen::Prompt, &text, width);
        prop_assert_ne!(ctxswitch_claude::screen::read(&capture, None).input, ctxswitch_claude::screen::InputBox::Empty);
    }

    #[test]
    fn noise_is_no_input_box(capture in "(\x1b\\[[0-9;]{0,5}[a-zA-Z]|[─❯ \n\r\t日a]){0,200}") {
        prop_assert_eq!(ctxswitch_claude::screen::read(&capture, None).input, ctxswitch_claude::screen::InputBox::Unknown);
    }
}
