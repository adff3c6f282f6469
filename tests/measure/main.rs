//! The benchmark and the soaks. Start them with `tests/bench`, `tests/soak` and `tests/night`.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod bench;
mod dashboard;
mod growth;
#[allow(dead_code)]
#[path = "../live/harness/mod.rs"]
mod harness;
mod memory;
mod night;
mod processes;
mod recall;
mod requests;
mod resets;
mod shift;
mod showcase;
mod soak;
mod soak_user;
mod waiting;

fn main() {
    for part in std::env::args().skip(1) {
        match part.as_str() {
            "processes" => processes::run(),
            "scale" => processes::scale(),
            "waiting" => waiting::run(),
            "resets" => resets::run(),
            "requests" => requests::run(),
            "memory" => memory::run(),
            "recall" => recall::run(),
            "status" => growth::status(),
            "growth" => growth::run(),
            "showcase" => showcase::run(),
            "dashboard" => dashboard::run(),
            "shift" => shift::speed(),
            "shift-night" => shift::night(),
            "night" => night::run(),
            "soak-mock" => soak::mock(),
            "soak-live" => soak::live(),
            "soak-user" => soak_user::run(),
            other => panic!("there is no part {other:?}"),
        }
    }
}

/// The median and the 99th percentile, in milliseconds.
fn spread(mut times: Vec<std::time::Duration>) -> (f64, f64) {
    times.sort();
    let at = |share: usize| times[times.len() * share / 100].as_secs_f64() * 1e3;
    (at(50), at(99))
}

fn compare(name: &str, ours: Vec<std::time::Duration>, baseline: Vec<std::time::Duration>, note: &str) {
    let ((median, p99), (base, base_p99)) = (spread(ours), spread(baseline));
    println!(
        "{name:<44} {median:>7.2} ms (p99 {p99:>6.2})  baseline {base:>7.2} ms (p99 {base_p99:>6.2})  {:>5.2}x  {note}",
        median / base
    );
}
