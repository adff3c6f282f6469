//! Many replies as one, the way Claude Code would have taken them together. Each has been validated alone, and none can
//! weaken another. Where only one value can be used, it is the first in the config's order.

use ctxswitch_claude::event::{Event, Payload};
use ctxswitch_claude::reply::{Decision, DialogAnswer, Permission, Reply, Specific, append};

/// A handler's name, and what it has said.
pub type Named<'a> = (&'a str, &'a Reply);

pub fn merge(payload: &Payload<'_>, replies: &[Named<'_>]) -> Reply {
    // A field that we do not know can be of a type that voids the reply, so it never stands beside another's.
    if let [(_, only)] = replies {
        return (*only).clone();
    }
    let mut merged = Reply::default();
    replies.iter().for_each(|(_, reply)| add_decisions(&mut merged, reply));
    replies.iter().for_each(|(_, reply)| add_texts(&mut merged, reply));
    let mut choice = Choice { replies, losses: Vec::new() };
    choice.make(&mut merged, payload);
    for (name, reply) in replies {
        let unknown = reply.other.keys().chain(reply.specific.other.keys());
        choice
            .losses
            .extend(unknown.map(|field| format!("`{field}` of handler `{name}` is unknown, and was left out")));
    }
    choice.losses.iter().for_each(|loss| merged.tell_user(&format!("ctxswitch: {loss}.")));
    merged
}

fn add_decisions(merged: &mut Reply, reply: &Reply) {
    merged.proceed = merged.proceed.into_iter().chain(reply.proceed).min();
    merged.suppress_output = merged.suppress_output.max(reply.suppress_output);
    merged.decision = merged.decision.max(reply.decision);
    let (into, from) = (&mut merged.specific, &reply.specific);
    into.permission_decision = into.permission_decision.max(from.permission_decision);
    into.action = into.action.max(from.action);
    into.retry = into.retry.max(from.retry);
    into.reload_skills = into.reload_skills.max(from.reload_skills);
    into.suppress_original_prompt = into.suppress_original_prompt.max(from.suppress_original_prompt);
    if let Some(paths) = &from.watch_paths {
        into.watch_paths.get_or_insert_default().extend_from_slice(paths);
    }
    if let Some(DialogAnswer::Deny { message, interrupt }) = &from.decision
        && let DialogAnswer::Deny { message: all, interrupt: any } =
            into.decision.get_or_insert(DialogAnswer::Deny { message: None, interrupt: None })
    {
        append(all, message.as_deref().unwrap_or_default());
        *any = (*any).max(*interrupt);
    }
}

/// A reason is kept only if it is one for what was decided.
fn add_texts(merged: &mut Reply, reply: &Reply) {
    let (into, from) = (&mut merged.specific, &reply.specific);
    let agrees = from.permission_decision == into.permission_decision;
    let is_outvoted = merged.decision == Some(Decision::Block) && reply.decision != merged.decision;
    let texts = [
        (&mut merged.stop_reason, &reply.stop_reason, reply.proceed == Some(false)),
        (&mut merged.system_message, &reply.system_message, true),
        (&mut merged.reason, &reply.reason, !is_outvoted),
        // Joined to other text, it would be taken for broken JSON.
        (&mut merged.plain, &reply.plain, !reply.plain.as_ref().is_some_and(|text| text.starts_with('{'))),
        (&mut merged.exit_two, &reply.exit_two, true),
        (&mut merged.failure, &reply.failure, true),
        (&mut into.additional_context, &from.additional_context, true),
        (&mut into.classifier_context, &from.classifier_context, true),
        (&mut into.permission_decision_reason, &from.permission_decision_reason, agrees),
    ];
    for (all, one, is_kept) in texts {
        append(all, one.as_deref().filter(|_| is_kept).unwrap_or_default());
    }
    if let Some(sequence) = &reply.terminal_sequence {
        merged.terminal_sequence.get_or_insert_default().push_str(sequence);
    }
}

/// Chooses for the fields that take one value.
struct Choice<'a> {
    replies: &'a [Named<'a>],
    /// What the user must be told was not used.
    losses: Vec<String>,
}

impl Choice<'_> {
    fn make(&mut self, merged: &mut Reply, payload: &Payload<'_>) {
        let into = &mut merged.specific;
        let (permission, action) = (into.permission_decision, into.action);
        if permission < Some(Permission::Defer) {
            // What a handler has allowed, or asked about, is the call as it rewrote it.
            let is_decided = |reply: &Specific| reply.permission_decision == permission;
            into.updated_input = self.best("updatedInput", |reply| reply.updated_input.clone(), is_decided);
        }
        let is_mcp = payload.tool().tool_name.starts_with("mcp__");
        let output = |reply: &Specific| {
            reply.updated_tool_output.clone().or_else(|| reply.updated_mcp_tool_output.clone().filter(|_| is_mcp))
        };
        // Claude Code ignores an output of the wrong shape, and the raw one would then reach the model.
        let fits = |reply: &Specific| output(reply).is_some_and(|output| payload.fits_output(&output));
        into.updated_tool_output = self.best("updatedToolOutput", output, fits);
        into.session_title = self.first("sessionTitle", |reply| reply.session_title.clone());
        into.initial_user_message = self.first("initialUserMessage", |reply| reply.initial_user_message.clone());
        into.display_content = self.first("displayContent", |reply| reply.display_content.clone());
        into.content = self.first("content", |reply| reply.content.clone().filter(|_| reply.action == action));
        // An allowance can hold rules that we cannot validate, which must not void an order to stop.
        if into.decision.is_none() && merged.proceed != Some(false) {
            into.decision = self.first("decision", |reply| reply.decision.clone());
        }
        if payload.hook_event_name == Event::WorktreeCreate {
            merged.plain = self.replies.iter().find_map(|(_, reply)| reply.plain.clone());
        }
    }

    fn first<T: PartialEq>(&mut self, field: &str, get: impl Fn(&Specific) -> Option<T>) -> Option<T> {
        self.best(field, get, |_| true)
    }

    /// The first value from a reply that is preferred, or else the first.
    fn best<T: PartialEq>(
        &mut self,
        field: &str,
        get: impl Fn(&Specific) -> Option<T>,
        is_preferred: impl Fn(&Specific) -> bool,
    ) -> Option<T> {
        let of =
            |(name, reply): &Named<'_>| Some((!is_preferred(&reply.specific), name.to_string(), get(&reply.specific)?));
        let mut given: Vec<_> = self.replies.iter().filter_map(of).collect();
        given.sort_by_key(|(is_second_best, ..)| *is_second_best);
        let mut given = given.into_iter();
        let (_, winner, value) = given.next()?;
        let rivals = given.filter(|(.., other)| *other != value);
        self.losses.extend(
            rivals.map(|(_, name, _)| format!("`{field}` of handler `{winner}` was used, and not that of `{name}`")),
        );
        Some(value)
    }
}
