//! HTTP sinks, against servers of the test's own.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::TcpListener;
use std::time::Duration;

use tiny_http::{Header, Response, Server};

use crate::common::*;

fn check_in(url: &str, variables: &[(&str, &str)]) -> Ran {
    let world = World::new("", &format!("[[notify]]\nurl = \"{url}\"\ntoken_env = \"TOKEN\""));
    let mut command = world.command();
    run(command.args(["checkin", "--status", "done"]).env("TOKEN", "secret").envs(variables.iter().copied()), "")
}

/// The URL of a server that answers one request.
fn answering(response: Response<std::io::Empty>) -> String {
    let server = Server::http("127.0.0.1:0").unwrap();
    let url = format!("http://{}/secret", server.server_addr());
    std::thread::spawn(move || server.recv_timeout(Duration::from_secs(60)).unwrap().unwrap().respond(response));
    url
}

/// A port that takes connections and says nothing, and its URL.
fn silent() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

#[track_caller]
fn assert_untouched(listener: &TcpListener) {
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_redirect_or_an_error_is_no_delivery_and_the_token_goes_nowhere_else() {
    let (elsewhere, location) = silent();
    for status in [302, 308, 404, 500] {
        let response = Response::empty(status).with_header(Header::from_bytes("Location", &*location).unwrap());
        let ran = check_in(&answering(response), &[]);
        assert!(!ran.err.contains("secret"), "{ran:?}");
        ran.refused(&format!("127.0.0.1 answered {status}"));
    }
    assert_untouched(&elsewhere);
}

#[test]
fn loopback_never_goes_through_a_proxy() {
    let (proxy, url) = silent();
    for host in ["127.0.0.1", "localhost", "127.1"] {
        let sink = answering(Response::empty(204)).replace("127.0.0.1", host);
        check_in(&sink, &[("http_proxy", &url), ("ALL_PROXY", &url)]).ok();
    }
    assert_untouched(&proxy);
}

#[test]
fn another_host_is_reached_through_the_proxy_for_its_scheme() {
    let ((proxy, url), (other, other_url)) = (silent(), silent());
    let asked = std::thread::spawn(move || {
        let (mut client, _) = proxy.accept().unwrap();
        let head: Vec<_> =
            BufReader::new(&client).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        client.write_all(b"HTTP/1.1 403 Forbidden\r\n\r\n").unwrap();
        head
    });
    check_in("http://sink.invalid/", &[("http_proxy", &url), ("HTTPS_PROXY", &other_url)]).refused("403");
    assert_has(&asked.join().unwrap()[0], "sink.invalid");
    assert_untouched(&other);
}

#[test]
fn a_sink_that_says_nothing_or_has_a_bad_url_gets_a_clear_error() {
    let (_listener, url) = silent();
    check_in(&url, &[]).refused("did not answer in 5s");
    check_in(&format!("{url}/a b"), &[]).refused("`url` is not valid");
}

#[test]
fn a_service_that_is_busy_is_tried_again_with_a_message_that_fits() {
    let server = Server::http("127.0.0.1:0").unwrap();
    let world = World::new("", &format!("[[notify]]\nurl = 'http://{}'", server.server_addr()));
    let answers = std::thread::spawn(move || {
        [429, 200].map(|status| {
            let mut request = server.recv_timeout(Duration::from_secs(60)).unwrap().unwrap();
            let body: serde_json::Value = serde_json::from_reader(request.as_reader()).unwrap();
            request
                .respond(Response::empty(status).with_header(Header::from_bytes("Retry-After", "1").unwrap()))
                .unwrap();
            body
        })
    });
    world.cli(&["checkin", "--status", "done", "--detail", &"word ".repeat(1000)]).ok();
    let [_, body] = answers.join().unwrap();
    assert!(str_of(&body, "message").len() <= 3000 && str_of(&body, "detail").len() == 5000);
}
