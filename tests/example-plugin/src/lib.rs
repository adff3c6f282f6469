use ctxswitch_plugin::{Handler, Response};

struct NoForcePush;

impl Handler for NoForcePush {
    fn handle(&self, payload: &[u8]) -> Response {
        let event: serde_json::Value = serde_json::from_slice(payload).expect("Claude Code sends JSON");
        match event["tool_input"]["command"].as_str().expect("Bash has a command") {
            command if command.contains("push --force") => Response::block("No force pushes here."),
            _ => Response::default(),
        }
    }
}

ctxswitch_plugin::export!(handler = NoForcePush);
