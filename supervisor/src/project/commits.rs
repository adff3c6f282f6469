//! Which commits a chain has made. Others can commit to the same branch meanwhile, under the same name.

use std::time::Duration;

use ctxswitch_claude::transcript::deeds::{self, Ran};
use ctxswitch_rules::chain::Chain;

use super::git::{self, Commit};

/// git keeps whole seconds.
const SLACK: Duration = Duration::from_secs(1);

fn says_that_it_commits(ran: &Ran) -> bool {
    let has = |wanted: &str| ran.command.split(|c: char| !c.is_alphanumeric() && c != '-').any(|word| word == wanted);
    has("commit") || (has("git") && ["merge", "cherry-pick", "revert", "rebase", "am", "pull"].into_iter().any(has))
}

/// Whether it printed what git says of a commit that it has just made.
fn announces(ran: &Ran, commit: &Commit) -> bool {
    ran.output.contains(&format!(" {}] ", commit.hash))
}

/// The latest `most`, a line each. A commit is the chain's if a command of its own made one at that time.
pub fn made_by(chain: &Chain, most: usize) -> Vec<String> {
    let all = chain.first_commit.clone().and_then(|first| git::commits_since(&chain.launched.place.project, first));
    let Some(all) = all.filter(|all| !all.is_empty()) else { return Vec::new() };
    let transcripts = chain.sessions.values().filter_map(|session| session.transcript.as_deref());
    let may_commit = |ran: &Ran| says_that_it_commits(ran) || ran.output.contains("] ");
    let commands = Vec::from_iter(transcripts.flat_map(|path| deeds::commands(path, may_commit)));
    let made = commands.iter().flat_map(|ran| {
        let is_during = |commit: &&Commit| commit.at + SLACK >= *ran.during.start() && commit.at <= *ran.during.end();
        let during = Vec::from_iter(all.iter().filter(is_during));
        let is_named = |commit: &&Commit| {
            announces(ran, commit) || (says_that_it_commits(ran) && ran.command.contains(&commit.subject))
        };
        let named = Vec::from_iter(during.iter().copied().filter(is_named));
        if named.is_empty() && says_that_it_commits(ran) { during } else { named }
    });
    let made = std::collections::HashSet::<_>::from_iter(made.map(|commit| &commit.hash));
    let own = all.iter().filter(|commit| made.contains(&commit.hash)).take(most);
    own.map(|commit| format!("{} {}", commit.hash, commit.subject)).collect()
}
