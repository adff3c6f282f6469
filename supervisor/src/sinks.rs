//! Sending a notice to the `[[notify]]` sinks. No hook and no reset waits for this.

use std::process::Command;
use std::time::Duration;

use ctxswitch_config::Sink;
use ctxswitch_core::notice::Notice;
use ctxswitch_core::{Time, text};
use ctxswitch_sys::{env, os};

const LIMIT: Duration = Duration::from_secs(5);

/// Side by side. Returns what went wrong.
pub fn send(sinks: &[Sink], notice: &Notice) -> Vec<String> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = sinks
            .iter()
            .map(|sink| std::thread::Builder::new().spawn_scoped(scope, || send_one(sink, notice)))
            .collect();
        let results = threads
            .into_iter()
            .map(|thread| thread.ok().and_then(|thread| thread.join().ok()).unwrap_or(Err("no thread".into())));
        results
            .enumerate()
            .filter_map(|(index, result)| Some(format!("sink {}: {}", index + 1, result.err()?)))
            .collect()
    })
}

fn send_one(sink: &Sink, notice: &Notice) -> Result<(), String> {
    let fields = notice.fields(Time::now());
    let json = serde_json::Value::from_iter(fields.clone()).to_string();
    let (mut command, input) = match sink {
        Sink::Command(program) => (program.command(str::to_owned), json),
        Sink::Http { url, body, token_env } => {
            // Each value is escaped for the inside of a JSON string.
            let escaped = fields.map(|(name, value)| (name, serde_json::Value::from(value).to_string()));
            let escaped = escaped.map(|(name, quoted)| (name, quoted[1..quoted.len() - 1].to_owned()));
            let body = body.as_ref().map_or(json, |template| text::fill(template, &escaped));
            let token =
                token_env.as_ref().map(|name| env::text(name).ok_or(format!("${name} is not set"))).transpose()?;
            let authorization =
                token.map(|token| format!("Authorization: Bearer {}", text::sanitize_line(token.trim())));
            let options = [("url", url.as_str()), ("data-raw", &body), ("header", "Content-Type: application/json")];
            let options = options.into_iter().chain(authorization.iter().map(|header| ("header", header.as_str())));
            let quote = |value: &str| {
                value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('\r', "\\r")
            };
            // On standard input, so that the token is in no process list.
            let mut curl = Command::new("curl");
            curl.args([
                "--disable",
                "--silent",
                "--show-error",
                "--fail",
                "--globoff",
                "--output",
                "/dev/null",
                "--config",
                "-",
            ]);
            (curl, options.map(|(name, value)| format!("{name} = \"{}\"\n", quote(value))).collect())
        }
    };
    let done = os::run(&mut command, input.as_bytes(), LIMIT).map_err(|error| error.to_string())?;
    if done.status.success() {
        Ok(())
    } else {
        Err(format!("{}: {}", done.status, text::clip(done.stderr.trim(), 300)))
    }
}
