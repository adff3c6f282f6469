//! Many replies as one, the way Claude Code would have merged them. No decision depends on their order.

use std::collections::BTreeMap;

use ctxswitch_claude::reply::{Permission, Reply, append};
use serde_json::{Map, Value};

pub fn merge(replies: &[(&str, Reply)]) -> Reply {
    let mut merged = Reply::default();
    for (_, reply) in replies {
        merged.proceed = merged.proceed.into_iter().chain(reply.proceed).min();
        merged.suppress_output = merged.suppress_output.max(reply.suppress_output);
        merged.decision = merged.decision.max(reply.decision);
        let (into, from) = (&mut merged.specific, &reply.specific);
        into.permission_decision = into.permission_decision.max(from.permission_decision);
        let texts = [
            (&mut merged.stop_reason, &reply.stop_reason),
            (&mut merged.system_message, &reply.system_message),
            (&mut merged.reason, &reply.reason),
            (&mut merged.plain, &reply.plain),
            (&mut merged.exit_two, &reply.exit_two),
            (&mut into.additional_context, &from.additional_context),
            (&mut into.permission_decision_reason, &from.permission_decision_reason),
        ];
        texts.into_iter().for_each(|(all, one)| one.iter().for_each(|text| append(all, text)));
    }
    let mut rivalries = Vec::new();
    merged.other = agree(replies.iter().map(|(name, reply)| (*name, &reply.other)), &mut rivalries);
    merged.specific.other = agree(replies.iter().map(|(name, reply)| (*name, &reply.specific.other)), &mut rivalries);
    for (field, names) in rivalries {
        merged.tell_user(&format!(
            "ctxswitch: handlers {} gave different `{field}`, so none was used.",
            names.join(", ")
        ));
        // What was allowed was the rewritten call, not the one that would now run.
        if field == "updatedInput" {
            merged.specific.permission_decision = merged.specific.permission_decision.max(Some(Permission::Ask));
        }
    }
    merged
}

/// The fields on which all who set them agree. The others go in `rivalries`, with who set them.
fn agree<'a>(
    maps: impl Iterator<Item = (&'a str, &'a Map<String, Value>)>,
    rivalries: &mut Vec<(&'a str, Vec<&'a str>)>,
) -> Map<String, Value> {
    let mut given: BTreeMap<&str, Vec<(&str, &Value)>> = BTreeMap::new();
    maps.for_each(|(name, map)| map.iter().for_each(|(key, value)| given.entry(key).or_default().push((name, value))));
    let mut agreed = Map::new();
    for (key, given) in given {
        let values: Vec<&Value> = given.iter().map(|(_, value)| *value).collect();
        match combine(key, &values) {
            Some(value) => drop(agreed.insert(key.into(), value)),
            None => rivalries.push((key, given.iter().map(|(name, _)| *name).collect())),
        }
    }
    agreed
}

fn combine(key: &str, values: &[&Value]) -> Option<Value> {
    let denials: Vec<_> = values.iter().filter(|value| key == "decision" && value["behavior"] == "deny").collect();
    if !denials.is_empty() {
        let message = denials.iter().filter_map(|denial| denial["message"].as_str()).collect::<Vec<_>>().join("\n");
        let interrupt = denials.iter().any(|denial| denial["interrupt"] == true);
        return Some(serde_json::json!({"behavior": "deny", "message": message, "interrupt": interrupt}));
    } else if key == "watchPaths" {
        return Some(values.iter().filter_map(|paths| paths.as_array()).flatten().cloned().collect());
    }
    values.first().filter(|first| values.iter().all(|value| value == *first)).map(|first| (*first).clone())
}
