//! Dead time in the real Claude Code: from the old session's last request to the new one's first.

use std::time::Duration;

use serde_json::{Value, json};

use crate::compare;
use crate::harness::agent::{Conversation, Move, bash};
use crate::harness::{Live, Sandbox, Setup, TASK, wait_for};

const RESETS: usize = 10;
const ROUNDS: usize = 3;

fn gaps(live: &Live) -> Vec<Duration> {
    live.submit(TASK);
    let gaps = |all: &[Conversation]| {
        all.windows(2)
            .filter(|pair| pair[1].replies == 0)
            .map(|pair| pair[1].arrived - pair[0].parsed)
            .collect::<Vec<_>>()
    };
    wait_for("the resets", || Some(live.api.heard(gaps)).filter(|gaps| gaps.len() >= RESETS))
}

/// Hooks that type with no checks at all.
fn blind() -> Live {
    let hook =
        |keys: &str| json!([{"type": "command", "command": format!("tmux send-keys -t \"$TMUX_PANE\" {keys} Enter")}]);
    let hooks =
        json!({"Stop": [{"hooks": hook("/clear")}], "SessionStart": [{"matcher": "clear", "hooks": hook("continue")}]});
    let setup = Setup {
        settings: json!({"hooks": hooks, "permissions": {"allow": ["Bash"]}}),
        install: |_: &Sandbox| (),
        ..Setup::new("tmux", "")
    };
    setup.start(|heard| if heard.replies < 4 { bash("sleep 0.15") } else { Move::Say("Checkpoint saved.".into()) })
}

pub fn run() {
    let (mut baseline, mut native, mut tmux) = (Vec::new(), Vec::new(), Vec::new());
    let mut stages = std::collections::BTreeMap::<_, Vec<Duration>>::new();
    for _ in 0..ROUNDS {
        baseline.extend(gaps(&blind()));
        for (backend, times) in [("native", &mut native), ("tmux", &mut tmux)] {
            let live = Setup::new(backend, "[budget]\nno_progress = \"off\"").start(|heard| heard.work(RESETS as u32));
            times.extend(gaps(&live));
            let requests = live.requests();
            assert_eq!(requests.len(), RESETS, "every reset through {backend} is on record");
            for request in requests {
                let at = |reached: &Value| ctxswitch_rules::Time::parse(reached["at"].as_str().unwrap()).unwrap();
                for (index, reached) in request["stages"].as_array().unwrap().iter().enumerate().skip(1) {
                    let key = (backend, index, reached["stage"].as_str().unwrap().to_owned());
                    stages.entry(key).or_default().push(at(reached).since(at(&request["stages"][0])));
                }
            }
        }
    }
    compare("reset through the mod / typing blind", native, baseline.clone(), "");
    compare("reset through tmux / typing blind", tmux, baseline, "");
    stages
        .into_iter()
        .for_each(|((backend, _, stage), times)| println!("  {backend}: {stage} at +{:.0} ms", crate::spread(times).0));
}
