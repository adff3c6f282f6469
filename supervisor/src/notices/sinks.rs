//! Sending a notice to the `[[notify]]` sinks. No hook and no reset waits for this.

use std::net::{IpAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use ctxswitch_config::{Destination, Sink};
use ctxswitch_rules::notice::Notice;
use ctxswitch_rules::{Time, text};
use ctxswitch_sys::{env, os};
use ureq::http::{Response, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Proxy};

const LIMIT: Duration = Duration::from_secs(5);
/// How long, in all, a service that is busy is waited for.
const PATIENCE: Duration = Duration::from_secs(60);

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
    if sink.topics.as_ref().is_some_and(|topics| !notice.is_for(topics)) {
        return Ok(());
    }
    let fields = notice.fields(Time::now());
    let json = serde_json::Value::from_iter(fields.clone()).to_string();
    match &sink.to {
        Destination::Command(program) => {
            let done = os::run(&mut program.command(str::to_owned), (json + "\n").as_bytes(), LIMIT);
            let done = done.map_err(|error| error.to_string())?;
            let failure = || format!("{}: {}", done.status, text::clip(done.stderr.trim(), 300));
            done.status.success().then_some(()).ok_or_else(failure)
        }
        Destination::Http { url, body, token_env } => {
            // Each value is escaped for the inside of a JSON string.
            let headline =
                fields.iter().find(|(name, _)| *name == "message").map(|(_, message)| ("headline", headline(message)));
            let quoted = fields
                .into_iter()
                .chain(headline)
                .map(|(name, value)| (name, serde_json::Value::from(value).to_string()));
            let escaped = Vec::from_iter(quoted.map(|(name, quoted)| (name, quoted[1..quoted.len() - 1].to_owned())));
            let body = body.as_ref().map_or(json, |template| text::fill(template, &escaped));
            let token =
                token_env.as_ref().map(|name| env::text(name).ok_or(format!("${name} is not set"))).transpose()?;
            post(url, &body, token.as_deref())
        }
    }
}

/// For a phone's notification. Slack takes what is in angle brackets for a link or a mention, even there.
fn headline(message: &str) -> String {
    text::clip(&text::one_line(message), 300).replace('<', "‹").replace('>', "›")
}

/// How long a service that is busy has asked us to wait.
fn asked_to_wait<T>(response: &Response<T>) -> Option<Duration> {
    let seconds = response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.trim().parse().ok());
    let unnamed = (response.status() == 429).then_some(1);
    seconds
        .filter(|_| [429, 503].contains(&response.status().as_u16()))
        .or(unnamed)
        .map(|seconds: u64| Duration::from_secs(seconds.max(1)))
}

/// An error never repeats the URL, because a webhook's URL is its secret.
fn post(url: &str, body: &str, token: Option<&str>) -> Result<(), String> {
    let uri: Uri = url.parse().map_err(|error| format!("its `url` is not valid: {error}"))?;
    // rustls prefers aws-lc for its post-quantum key exchange. ring is far smaller, and every hook maps this binary.
    #[allow(deprecated)]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(crypto).root_certs(system_roots());
    let config = Agent::config_builder().timeout_global(Some(LIMIT)).max_redirects(0).http_status_as_error(false);
    let agent = config.proxy(proxy_for(&uri)?).tls_config(tls.build()).build().new_agent();
    let send = || {
        let bearer = token.map(|token| format!("Bearer {}", text::sanitize_line(token.trim())));
        let request = agent.post(&uri).content_type("application/json");
        bearer.into_iter().fold(request, |request, bearer| request.header("Authorization", bearer)).send(body)
    };
    let (host, mut answer, mut patience) = (uri.host().unwrap_or_default(), send(), PATIENCE);
    while let Some(wait) = answer.as_ref().ok().and_then(asked_to_wait).filter(|wait| *wait <= patience) {
        std::thread::sleep(wait);
        (answer, patience) = (send(), patience - wait);
    }
    match answer.map(|response| response.status()) {
        Ok(status) if status.is_success() => Ok(()),
        Ok(status) if status.is_redirection() => {
            Err(format!("{host} answered {status}, and a redirect is not followed; set `url` to the final address"))
        }
        Ok(status) => Err(format!("{host} answered {status}")),
        Err(ureq::Error::Timeout(_)) => Err(format!("{host} did not answer in {LIMIT:?}")),
        Err(error) => Err(format!("cannot send to {host}: {error}")),
    }
}

fn system_roots() -> RootCerts {
    rustls_native_certs::load_native_certs().certs.iter().map(|der| Certificate::from_der(der).to_owned()).into()
}

/// The proxy for this URL's own scheme. Left to itself, ureq would take any that is set, and for loopback too.
fn proxy_for(uri: &Uri) -> Result<Option<Proxy>, String> {
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']).trim_end_matches('.').to_lowercase();
    let is_local = |address: IpAddr| address.to_canonical().is_loopback() || address.is_unspecified();
    // The system also reads `127.1` and `0x7f000001` as addresses, and asks nobody.
    let is_numeric = host.contains(':') || host.split('.').all(|part| part.starts_with(|c: char| c.is_ascii_digit()));
    let mut addresses = is_numeric.then(|| (&*host, 0).to_socket_addrs().ok()).flatten().into_iter().flatten();
    let is_loopback = host.rsplit('.').next() == Some("localhost") || addresses.any(|address| is_local(address.ip()));
    if is_loopback || Proxy::try_from_env().is_some_and(|proxy| proxy.is_no_proxy(uri)) {
        return Ok(None);
    }
    let own: &[&str] =
        if uri.scheme_str() == Some("https") { &["https_proxy", "HTTPS_PROXY"] } else { &["http_proxy"] };
    let named = own.iter().chain(&["all_proxy", "ALL_PROXY"]).find_map(|name| Some((name, env::text(name)?)));
    named.map(|(name, url)| Proxy::new(&url).map_err(|_| format!("${name} is not the URL of a proxy"))).transpose()
}
