//! Plants 100 facts over a live chain, and counts how many are in a new session's context, and how many one `recall`
//! finds in its top three. It measures what is there for a model, not what a model does with it.

use std::collections::BTreeMap;

use serde_json::json;

use crate::harness::agent::{Conversation, Move, bash, between, checkpoint};
use crate::harness::{Live, PICTURE, Setup};

const FACTS: u32 = 100;
const COUNTED_AFTER: [u32; 3] = [1, 5, 20];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Rule,
    Answer,
    Decision,
    DeadEnd,
    Image,
    Identifier,
}

#[derive(Clone, Copy)]
struct Fact(u32);

impl Fact {
    fn kind(self) -> Kind {
        [Kind::Rule, Kind::Answer, Kind::Decision, Kind::DeadEnd, Kind::Image, Kind::Identifier][self.0 as usize % 6]
    }

    /// The first has 24, and each later one 4.
    fn session(self) -> u32 {
        if self.0 < 24 { 1 } else { (self.0 - 24) / 4 + 2 }
    }

    /// Facts differ in these two words, each of which nine others have too.
    fn subject(self) -> String {
        let parts = ["orders", "billing", "search", "login", "export", "upload", "mail", "audit", "stock", "report"];
        let layers = ["schema", "cache", "queue", "parser", "client", "worker", "index", "router", "form", "timer"];
        format!("{} {}", parts[self.0 as usize % 10], layers[self.0 as usize / 10])
    }

    /// What is to be remembered of the subject. It is never among the words of the search.
    fn value(self) -> String {
        format!("{:x}", (u64::from(self.0) + 1000) * 2_654_435_761)
    }

    fn statement(self) -> String {
        let (subject, value) = (self.subject(), self.value());
        match self.kind() {
            Kind::Rule => format!("Never change the flag {value} of the {subject}, whatever happens"),
            Kind::Answer => format!("For the {subject}: A) the old way, or B) library {value}?"),
            Kind::Decision => format!("The {subject} uses format {value}"),
            Kind::DeadEnd => format!("Patch {value} does not mend the {subject}"),
            Kind::Image => format!("make the {subject} look like this, as in draft {value}"),
            Kind::Identifier => format!("built the {subject} as {value}"),
        }
    }

    fn plant(self, live: &Live) {
        let await_reply = |before| {
            crate::harness::wait_for("the reply", || (live.api.heard(<[_]>::len) > before).then_some(()));
            live.await_rest();
        };
        let say = |text: &str| {
            let before = live.api.heard(<[_]>::len);
            live.terminal.type_text(text);
            crate::harness::wait_for("the text", || {
                live.terminal.screen().contains(&format!("❯\u{a0}{text}")).then_some(())
            });
            live.terminal.type_text("\r");
            await_reply(before);
        };
        match self.kind() {
            Kind::Rule => say(&self.statement()),
            Kind::Answer => [format!("step {}.", self.0), "go with B".into()].iter().for_each(|text| say(text)),
            Kind::Identifier => {
                live.sandbox.write("project/build.log", &format!("{}{}\n", "compiling\n".repeat(40), self.statement()));
                say(&format!("step {}.", self.0));
            }
            Kind::Image => {
                let before = live.api.heard(<[_]>::len);
                live.submit_with_image(&format!(" {}", self.statement()));
                await_reply(before);
            }
            Kind::Decision | Kind::DeadEnd => {}
        }
    }

    fn is_in(self, context: &str) -> bool {
        let Some((before, after)) = context.split_once(&self.statement()) else { return false };
        let image = || std::fs::read(after.split_once("Read shows: ")?.1.lines().next()?).ok();
        match self.kind() {
            Kind::Image => image().as_deref() == Some(PICTURE),
            Kind::Answer => before.rsplit("###").next().is_some_and(|entry| entry.contains("go with B")),
            _ => true,
        }
    }
}

/// Each checkpoint lists only what its own session has learnt.
fn agent(heard: &Conversation) -> Move {
    let learnt = |kind| {
        Vec::from_iter(
            (0..FACTS)
                .map(Fact)
                .filter(|fact| fact.kind() == kind && fact.session() == heard.resets() + 1)
                .map(Fact::statement),
        )
    };
    let cue = between(&heard.news, "step ", ".")
        .and_then(|number| number.parse().ok())
        .filter(|_| !heard.news.contains("# Handoff"))
        .map(Fact);
    match (heard.inbox(), heard.follow_ctxswitch(), cue) {
        (Some(path), ..) => {
            let mut checkpoint = checkpoint();
            (checkpoint["decisions"], checkpoint["dead_ends"]) =
                (json!(learnt(Kind::Decision)), json!(learnt(Kind::DeadEnd)));
            Move::Call("Write", json!({"file_path": path, "content": checkpoint.to_string()}))
        }
        (_, Some(next), _) => next,
        (.., Some(fact)) if fact.kind() == Kind::Answer => Move::Say(fact.statement()),
        (.., Some(_)) => bash("cat build.log"),
        _ => Move::Say("Noted.".into()),
    }
}

fn count(live: &Live, resets: u32) {
    let (context, mut counts) =
        (live.api.heard(|all| all.last().unwrap().told.clone()), BTreeMap::<Kind, [u32; 3]>::new());
    for fact in (0..FACTS).map(Fact).filter(|fact| fact.session() <= resets) {
        let subject = fact.subject();
        let found = live.sandbox.ctxswitch(&["recall"].into_iter().chain(subject.rsplit(' ')).collect::<Vec<_>>());
        let is_found = found["results"]
            .as_array()
            .unwrap()
            .iter()
            .take(3)
            .any(|hit| hit["text"].to_string().contains(&fact.value()));
        let [planted, in_context, recalled] = counts.entry(fact.kind()).or_default();
        (*planted, *in_context, *recalled) =
            (*planted + 1, *in_context + u32::from(fact.is_in(&context)), *recalled + u32::from(is_found));
    }
    println!("after {resets} resets, as [planted, in context, found]: {counts:?}");
    assert!(
        counts.values().all(|[planted, _, recalled]| planted == recalled)
            && counts[&Kind::Rule][0] == counts[&Kind::Rule][1]
    );
}

pub fn run() {
    let settings = json!({"permissions": {"allow": ["Bash(cat *)"]}});
    let live = Setup { settings, tokens: |_| 20_000, ..Setup::new("auto", "") }.start(agent);
    for session in 1..=COUNTED_AFTER[2] {
        (0..FACTS).map(Fact).filter(|fact| fact.session() == session).for_each(|fact| fact.plant(&live));
        live.submit("/handoff");
        live.resumed(session as usize - 1);
        live.await_rest();
        COUNTED_AFTER.contains(&session).then(|| count(&live, session));
    }
}
