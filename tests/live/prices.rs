//! Our price list, against what Claude Code itself makes of the same usage.

use std::process::Stdio;
use std::sync::Arc;

use serde_json::{Value, json};
use tiny_http::{Header, Response, Server};

use crate::harness::agent::Move;
use crate::headless::{Rig, bare};

const MODELS: &str = "claude-fable-5 claude-fable-5-1 claude-fable-5-2 claude-mythos-5 claude-mythos-5-1 claude-mythos-5-2 \
    claude-opus-4 claude-opus-4-5-20251101 claude-opus-4-6[1m] claude-opus-4-7 claude-opus-4-8 claude-opus-5 claude-opus-5-5 \
    claude-opus-5-6 claude-3-5-sonnet-20241022 claude-3-7-sonnet-20250219 claude-sonnet-4-20250514 claude-sonnet-4-5@20250929 \
    us.anthropic.claude-sonnet-4-6 claude-sonnet-5 claude-sonnet-5-5 claude-sonnet-5-6 claude-3-5-haiku-20241022 \
    claude-haiku-4-5 claude-haiku-5-5";

/// Every kind of token and of surcharge, in the first reply. The second has a long prompt and takes advice.
fn usage(is_first: bool) -> Value {
    if is_first {
        let writes = json!({"ephemeral_5m_input_tokens": 3000, "ephemeral_1h_input_tokens": 7000});
        return json!({"input_tokens": 1100, "output_tokens": 130, "cache_read_input_tokens": 17_000,
            "cache_creation_input_tokens": 10_000, "cache_creation": writes, "speed": "fast", "inference_geo": "us"});
    }
    let mut usage = json!({"input_tokens": 900, "output_tokens": 70, "cache_read_input_tokens": 110_000,
        "cache_creation_input_tokens": 500});
    let mut own = usage.clone();
    own["type"] = json!("message");
    let advice = json!({"type": "advisor_message", "model": "claude-opus-4-6", "input_tokens": 5000, "output_tokens": 300,
        "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0});
    usage["iterations"] = json!([advice, own]);
    usage
}

/// A stand-in API that reports that usage. Its first reply calls a tool, so that there is a second.
fn answer(mut request: tiny_http::Request) {
    let body: Value = serde_json::from_reader(request.as_reader()).unwrap_or_default();
    let is_first = !body["messages"].to_string().contains("\"tool_result\"");
    let has_tools = body["tools"].as_array().is_some_and(|tools| !tools.is_empty());
    let usage = if has_tools { usage(is_first) } else { json!({"input_tokens": 0, "output_tokens": 0}) };
    let (block, delta, stop) = if is_first && has_tools {
        let input = json!({"type": "input_json_delta", "partial_json": r#"{"file_path": "CLAUDE.md"}"#});
        (json!({"type": "tool_use", "id": "toolu_1", "name": "Read", "input": {}}), input, "tool_use")
    } else {
        (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": "Done."}), "end_turn")
    };
    let id = format!("msg_{:x}", fastrand::u64(..));
    let message = json!({"id": id, "type": "message", "role": "assistant", "model": body["model"], "content": [], "usage": usage});
    let events = [
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}),
        json!({"type": "message_stop"}),
    ];
    let stream = events.map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())).concat();
    let kind = Header::from_bytes("content-type", "text/event-stream").unwrap();
    let _ = request.respond(Response::from_string(stream).with_header(kind));
}

#[test]
fn a_transcript_is_priced_as_claude_code_prices_it_for_every_model() {
    let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
    let (url, serving) = (format!("http://{}", server.server_addr()), server.clone());
    std::thread::spawn(move || serving.incoming_requests().for_each(answer));
    let rig = Rig::new(bare(), |_| Move::Fail("this test has an API of its own"));
    for model in MODELS.split_whitespace() {
        let mut claude = rig.sandbox.command("claude");
        claude.env("ANTHROPIC_BASE_URL", &url).stdin(Stdio::null());
        claude.args(["-p", "Read it", "--permission-mode=manual", "--output-format=json", "--model", model]);
        let result: Value = serde_json::from_slice(&claude.output().unwrap().stdout).unwrap();
        let pricing = rig.sandbox.ctxswitch(&["tune"])["pricing"].take();
        let [theirs, ours] = [&result["total_cost_usd"], &pricing["spent_usd"]].map(|usd| usd.as_f64().unwrap());
        assert!(theirs > 0.0 && (ours - theirs).abs() < 1e-9, "{model}: {result:#}\n{pricing:#}");
        std::fs::remove_dir_all(rig.sandbox.root.join("home/.claude/projects")).unwrap();
    }
    server.unblock();
}
