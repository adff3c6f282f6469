//! Answering Claude Code's hooks. The user's handlers are left to the installed hooks, as in a plain run.

use std::sync::Once;

use ctxswitch_claude::event::{Event, Payload};
use ctxswitch_claude::options::Options;
use ctxswitch_claude::reply::Reply;
use ctxswitch_store::Store;

use super::link::Link;
use super::output::progress;
use crate::context::Context;
use crate::hook::{Caller, on_hook};

pub(super) struct Hooks {
    store: Store,
    pub caller: Caller,
    /// The first SessionStart fires before our hooks are registered, so it is made up from this.
    source: &'static str,
    begun: Once,
}

impl Hooks {
    pub fn new(store: &Store, caller: Caller, options: &Options) -> Self {
        let is_resumed = ["--resume", "--continue", "--from-pr"].iter().any(|name| options.has(name));
        let source = if options.has("--fork-session") {
            "fork"
        } else if is_resumed {
            "resume"
        } else {
            "startup"
        };
        Self { store: store.clone(), caller, source, begun: Once::new() }
    }

    pub fn context(&self) -> Context {
        Context::for_place(&self.store, &self.caller.place)
    }

    /// What a command hook would print.
    pub fn answer(&self, link: &Link, payload: &Payload<'_>) -> Option<String> {
        let (context, event) = (self.context(), &payload.hook_event_name);
        let shows_turn = event.is_per_tool() || matches!(event, Event::UserPromptSubmit | Event::Stop);
        if shows_turn && !payload.is_from_subagent() {
            link.cancel_clear();
        }
        let call = |payload: &Payload<'_>| {
            let mut reply = on_hook(&context, &self.caller, payload);
            reply.system_message.take().iter().flat_map(|message| message.lines()).for_each(progress);
            reply
        };
        self.begun.call_once(|| drop(Payload::parse(&payload.missed_start(self.source)).map(|start| call(&start))));
        let mut reply = call(payload);
        link.conversation().awaits_reset |= reply.proceed == Some(false);
        let goes_on = match event {
            // Until a second prompt, Claude Code's own count is the chain's.
            Event::PostToolBatch => link.conversation().prompts > 1 || reply.proceed == Some(false),
            Event::Stop => reply.proceed == Some(false) || reply.specific.additional_context.is_some(),
            _ => false,
        };
        if goes_on && link.is_spent() {
            reply = Reply::default();
            reply.end_turn("ctxswitch: the run has used up its turns or its budget.");
        }
        reply.into_output(event).stdout
    }
}
