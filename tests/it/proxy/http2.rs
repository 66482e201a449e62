//! HTTP/2 from clients.

use bytes::Bytes;
use h2::client::{ResponseFuture, SendRequest};
use h2::{Reason, SendStream};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio_rustls::TlsConnector;

use super::tls::Certificate;
use super::*;

/// One connection, whose calls block.
struct Client {
    runtime: Runtime,
    sender: SendRequest<Bytes>,
    secret: String,
}

impl Client {
    fn open(fleet: &Fleet, token: &Token, certificate: Option<&Certificate>) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let sender = runtime.block_on(async {
            let socket = TcpStream::connect(("127.0.0.1", fleet.replicas[0].port)).await.unwrap();
            socket.set_nodelay(true).unwrap();
            let Some(certificate) = certificate else { return handshake(socket).await };
            let tls = TlsConnector::from(certificate.trusted(&["http/1.1", "h2"]));
            let stream = tls.connect("api.example".try_into().unwrap(), socket).await.unwrap();
            assert_eq!(stream.get_ref().1.alpn_protocol(), Some(&b"h2"[..]));
            handshake(stream).await
        });
        Self { runtime, sender, secret: token.secret.clone() }
    }

    fn begin(&self, line: &str, headers: &[&str], has_body: bool) -> (ResponseFuture, SendStream<Bytes>) {
        let (method, target) = line.split_once(' ').unwrap();
        let request = http::Request::builder().method(method).uri(format!("https://api.example{target}"));
        let headers = headers.iter().filter_map(|line| line.split_once(": ")).chain([("x-api-key", &*self.secret)]);
        let request = headers.fold(request, |request, (name, value)| request.header(name, value));
        let mut sender = self.runtime.block_on(self.sender.clone().ready()).unwrap();
        sender.send_request(request.body(()).unwrap(), !has_body).unwrap()
    }

    /// The reply as far as it came, and whether it ended properly.
    fn finish(&self, response: ResponseFuture) -> (Reply, bool) {
        let read = async {
            let (head, mut body) = response.await.unwrap().into_parts();
            let mut reply = Reply { status: head.status.as_u16(), headers: Headers::default(), body: Vec::new() };
            head.headers.iter().for_each(|(name, value)| reply.headers.add(name.as_str(), value.to_str().unwrap()));
            while let Some(data) = body.data().await {
                let Ok(data) = data else { return (reply, false) };
                body.flow_control().release_capacity(data.len()).unwrap();
                reply.body.extend_from_slice(&data);
            }
            (reply, true)
        };
        self.runtime.block_on(async { tokio::time::timeout(LONGEST_WAIT, read).await }).unwrap()
    }

    /// A body goes with no stated length.
    fn send(&self, line: &str, headers: &[&str], body: &[u8]) -> Reply {
        let (response, mut upload) = self.begin(line, headers, !body.is_empty());
        if !body.is_empty() {
            upload.send_data(body.to_vec().into(), true).unwrap();
        }
        let (reply, is_whole) = self.finish(response);
        assert!(is_whole, "{line}: the stream was reset");
        reply
    }
}

async fn handshake(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> SendRequest<Bytes> {
    let (sender, connection) = h2::client::handshake(stream).await.unwrap();
    tokio::spawn(connection);
    sender
}

#[test]
fn requests_become_http_1_1_with_or_without_tls() {
    let certificate = Certificate::of("api.example");
    for ((fleet, token), tls, scheme) in [(usual(), None, "http"), (certificate.gateway(), Some(&certificate), "https")]
    {
        let client = Client::open(&fleet, &token, tls);
        let response = script(Mock::ok().header("Set-Cookie", "a").header("Set-Cookie", "b").events(2, 0));
        let reply = client.send("GET /slot?q=1", &["cookie: a=1", "cookie: b=2", &response], b"");
        assert_eq!((&*reply.text(), reply.headers.all("set-cookie")), ("data: 0\n\ndata: 1\n\n", vec!["a", "b"]));
        let seen = fleet.backend.last();
        let headers = ["Cookie", "X-Forwarded-Host", "X-Forwarded-Proto", "Transfer-Encoding"];
        assert_eq!(headers.map(|name| seen.header(name)), [Some("a=1; b=2"), Some("api.example"), Some(scheme), None]);

        let large = script(Mock::ok().body("image/png", pattern(3 << 20)));
        assert!(client.send("POST /slot", &[&large], &pattern(2 << 20)).body == pattern(3 << 20));
        assert!(fleet.backend.last().body == pattern(2 << 20));
    }
}

#[test]
fn a_body_without_a_length_is_clamped_and_bounded() {
    let (fleet, token) = usual();
    let client = Client::open(&fleet, &token, None);
    for line in ["POST /small", "POST /clamped"] {
        assert_eq!(client.send(line, &[], &vec![b' '; 4 << 20]).verdict(), "413 body_too_large");
    }
    for line in ["POST /clamped", "GET /clamped"] {
        assert_eq!(client.send(line, &[], br#"{"limit":99}"#).status, 200);
        assert_eq!(fleet.backend.last().text(), r#"{"limit":5}"#);
    }
    assert_eq!(client.send("GET /free", &[], b"body").status, 200);
    assert_eq!((&*fleet.backend.last().text(), fleet.backend.count()), ("body", 3));
}

#[test]
fn a_refused_upload_is_not_reset() {
    let (fleet, token) = usual();
    let client = Client::open(&fleet, &token, None);
    let (response, mut upload) = client.begin("POST /small", &["content-length: 2000"], true);
    assert_eq!(client.finish(response).0.verdict(), "413 body_too_large");
    // A reset would have arrived ahead of this response.
    assert_eq!(client.send("GET /free", &[], b"").status, 200);
    upload.send_data(pattern(2000).into(), true).unwrap();
}

#[test]
fn head_gets_a_length_and_no_body() {
    let (fleet, token) = usual();
    let client = Client::open(&fleet, &token, None);
    for line in ["HEAD /slot", "HEAD /nowhere"] {
        let reply = client.send(line, &[], b"");
        assert!(reply.body.is_empty() && reply.number("content-length") > 0, "{reply:?}");
    }
    assert_eq!(client.send("GET /slot", &[&script(Mock::status(204))], b"").status, 204);
}

#[test]
fn a_reset_request_is_still_charged_and_leaves_the_others_alone() {
    let (fleet, token) = usual();
    let (client, gate) = (Client::open(&fleet, &token, None), Gate::closed());
    let held = script(Mock::ok().after(&gate));
    let [(_, mut reset), (kept, _)] = ["GET /slot", "GET /paid"].map(|line| client.begin(line, &[&held], false));
    fleet.backend.wait_for(2);
    reset.send_reset(Reason::CANCEL);
    assert_eq!(client.send("GET /slot", &[], b"").verdict(), "429 concurrency_limited");
    gate.open();
    assert_eq!(client.finish(kept).0.status, 200);
    eventually_is(98, || fleet.balance("acme"));
    eventually_is(200, || client.send("GET /slot", &[], b"").status);
}

#[test]
fn a_reset_upload_never_looks_whole_to_the_backend() {
    let (fleet, token) = usual();
    let client = Client::open(&fleet, &token, None);
    for reason in [Reason::CANCEL, Reason::NO_ERROR] {
        let (_response, mut upload) = client.begin("POST /paid", &[], true);
        upload.send_data("half".into(), false).unwrap();
        wait_for_in_flight(&fleet, 1);
        pause(200);
        upload.send_reset(reason);
        wait_for_in_flight(&fleet, 0);
        assert_eq!(fleet.backend.count(), 0, "{reason:?}");
    }
}

#[test]
fn a_broken_response_is_delivered_as_far_as_it_came_and_then_reset() {
    let (fleet, token) = usual();
    let client = Client::open(&fleet, &token, None);
    for half in [10, 1 << 20].repeat(5) {
        let broken = script(Mock::ok().stream("image/png", vec![pattern(half)], 0).cut());
        let (reply, is_whole) = client.finish(client.begin("GET /free", &[&broken], false).0);
        assert!(!is_whole && reply.body == pattern(half), "{} of {half} bytes", reply.body.len());
    }
}
