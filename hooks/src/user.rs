//! The user's commands and libraries.

use ctxswitch_claude::reply::Reply;
use ctxswitch_config::{Action, HandlerSpec, OnError};
use ctxswitch_core::text;
use ctxswitch_plugin::Response;
use ctxswitch_plugin::loader::Library;
use ctxswitch_sys::os;

use crate::handler::{Handler, HookCall};

fn run(spec: &HandlerSpec, call: &HookCall<'_>) -> Result<Response, String> {
    let program = match &spec.action {
        Action::Command(program) => program,
        Action::Library(path) => {
            return Library(path.clone())
                .call(c"hook", call.bytes.to_vec(), spec.timeout)
                .map_err(|error| error.to_string());
        }
    };
    // Claude Code fills this in where no shell would. In a shell line, a path must not become code.
    let project = call.caller.place.project.to_string_lossy();
    let fill = |word: &str| {
        if program.is_shell_line() { word.into() } else { word.replace("${CLAUDE_PROJECT_DIR}", &project) }
    };
    let done = os::run(&mut program.command(fill), call.bytes, spec.timeout).map_err(|error| error.to_string())?;
    let code = done.status.code().ok_or_else(|| format!("crashed ({})", done.status))?;
    Ok(Response { code, stdout: done.stdout, stderr: done.stderr })
}

impl Handler for HandlerSpec {
    fn name(&self) -> &str {
        &self.name
    }

    fn handle(&self, call: &HookCall<'_>) -> Reply {
        let event = &call.payload.hook_event_name;
        let answered = run(self, call).and_then(|response| match response.code {
            0 => Reply::of_output(event, &response.stdout),
            2 => Ok(Reply::blocking(event, response.stderr.trim_end())),
            code => Err(format!("exited with {code}: {}", response.stderr.trim())),
        });
        answered.unwrap_or_else(|why| {
            let failure = format!("ctxswitch: handler `{}` failed: {}", self.name, text::clip(&why, 600));
            match self.on_error {
                OnError::Block => Reply::blocking(event, &failure),
                OnError::Continue => Reply { system_message: Some(failure), ..Reply::default() },
            }
        })
    }
}
