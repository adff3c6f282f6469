//! A stand-in for the Messages API, on loopback.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tiny_http::{Header, Response, Server};

use super::agent::{Conversation, Move};

pub type Model = dyn Fn(&Conversation) -> Move + Send + Sync;
pub type Meter = fn(&Conversation) -> u64;

/// How the API reports the size of the context.
#[derive(Clone, Copy)]
pub enum Reporting {
    AtOnce,
    /// As the sum of several iterations, as with the advisor tool.
    Summed,
    /// Only at the end of the stream, after a pause.
    Late,
    Never,
}

pub struct Api {
    server: Arc<Server>,
    pub port: u16,
    heard: Arc<Mutex<Vec<Conversation>>>,
}

impl Api {
    pub fn start(model: Arc<Model>, tokens: (Meter, Reporting)) -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let api =
            Self { port: server.server_addr().to_ip().unwrap().port(), server: server.clone(), heard: Arc::default() };
        let heard = api.heard.clone();
        std::thread::spawn(move || {
            for request in server.incoming_requests() {
                let (model, heard) = (model.clone(), heard.clone());
                std::thread::spawn(move || answer(request, &*model, tokens, &heard));
            }
        });
        api
    }

    /// Every request that offered tools, oldest first.
    pub fn heard<T>(&self, look: impl FnOnce(&[Conversation]) -> T) -> T {
        look(&self.heard.lock().unwrap())
    }
}

impl Drop for Api {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

fn answer(
    mut request: tiny_http::Request,
    model: &Model,
    (tokens, reporting): (Meter, Reporting),
    heard: &Mutex<Vec<Conversation>>,
) {
    let arrived = Instant::now();
    let mut text = String::new();
    let _ = request.as_reader().read_to_string(&mut text);
    let body: Value = serde_json::from_str(&text).unwrap_or_default();
    if !request.url().starts_with("/v1/messages") || request.url().contains("count_tokens") {
        return drop(request.respond(Response::from_string("{}").with_status_code(404)));
    }
    let conversation = Conversation::new(&body, arrived);
    // A request without tools is for a title or an evaluation.
    let next = if body["tools"].as_array().is_some_and(|tools| !tools.is_empty()) {
        heard.lock().unwrap().push(conversation.clone());
        model(&conversation)
    } else {
        Move::Say(r#"{"ok": false, "reason": "not yet", "title": "Stand-in"}"#.into())
    };
    let id = format!("{:x}", fastrand::u64(..));
    let call = |name: &str, input: &Value| {
        (
            json!({"type": "tool_use", "id": format!("toolu_{:x}", fastrand::u64(..)), "name": name, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": input.to_string()}),
        )
    };
    let (headers, next) = if let Move::With(headers, next) = next { (headers, *next) } else { (Vec::new(), next) };
    let (blocks, stop) = match next {
        Move::With(..) => panic!("headers are given once"),
        Move::Say(text) => {
            (vec![(json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text}))], "end_turn")
        }
        Move::BreakOff(stop) => {
            (vec![(json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": "And"}))], stop)
        }
        Move::Call(name, input) => (vec![call(name, &input)], "tool_use"),
        Move::Calls(name, inputs) => (inputs.iter().map(|input| call(name, input)).collect(), "tool_use"),
        Move::Fail(message) => {
            let error = json!({"type": "error", "error": {"type": "invalid_request_error", "message": message}});
            return drop(request.respond(Response::from_string(error.to_string()).with_status_code(400)));
        }
        Move::Status(status, headers) => {
            let error = json!({"type": "error", "error": {"type": "api_error", "message": "the stand-in refuses"}});
            let mut response = Response::from_string(error.to_string()).with_status_code(status);
            headers.into_iter().for_each(|(name, value)| response.add_header(Header::from_bytes(name, value).unwrap()));
            return drop(request.respond(response));
        }
    };
    let of = |tokens: u64| json!({"input_tokens": 10, "cache_read_input_tokens": tokens - 10, "output_tokens": 5});
    let (size, none) = (tokens(&conversation), json!({"input_tokens": 0, "output_tokens": 0}));
    let (usage, last_usage) = match reporting {
        Reporting::AtOnce => (of(size), json!({"output_tokens": 5})),
        Reporting::Late => (none, of(size)),
        Reporting::Never => (none.clone(), none),
        Reporting::Summed => {
            let (mut sum, mut own, mut advice) = (of(size * 2), of(size), of(size * 4));
            (own["type"], advice["type"], advice["model"]) =
                (json!("message"), json!("advisor_message"), body["model"].clone());
            sum["iterations"] = json!([own, advice, own]);
            (of(size), sum)
        }
    };
    let message = json!({"id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": body["model"], "content": [], "usage": usage});
    let mut events = vec![json!({"type": "message_start", "message": message})];
    for (index, (block, delta)) in blocks.into_iter().enumerate() {
        events.extend([
            json!({"type": "content_block_start", "index": index, "content_block": block}),
            json!({"type": "content_block_delta", "index": index, "delta": delta}),
            json!({"type": "content_block_stop", "index": index}),
        ]);
    }
    events.extend([
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": last_usage}),
        json!({"type": "message_stop"}),
    ]);
    let stream: String =
        events.iter().map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())).collect();
    if let (Reporting::Late, Some(end)) = (reporting, stream.find("event: message_delta")) {
        let mut client = request.into_writer();
        let head =
            format!("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: {}\r\n\r\n", stream.len());
        let _ = client.write_all(format!("{head}{}", &stream[..end]).as_bytes()).and_then(|()| client.flush());
        std::thread::sleep(Duration::from_millis(250));
        return drop(client.write_all(&stream.as_bytes()[end..]).and_then(|()| client.flush()));
    }
    let kind = Header::from_bytes("content-type", "text/event-stream").unwrap();
    let mut response = Response::from_string(stream).with_header(kind);
    headers.into_iter().for_each(|(name, value)| response.add_header(Header::from_bytes(name, value).unwrap()));
    let _ = request.respond(response);
}
