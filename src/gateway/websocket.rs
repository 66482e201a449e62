//! WebSocket: one request for as long as it lasts, with its bytes passed unread.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use http::header::{self, HeaderMap, HeaderValue};
use http::{Response, response};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{copy, split};
use tokio_util::io::InspectReader;

use super::body::Body;
use crate::upstream::headers;

/// How often, within its timeout, a silent connection is checked.
const CHECKS: u32 = 4;

pub fn is_requested(headers: &HeaderMap) -> bool {
    headers::items(headers, &header::UPGRADE).any(|protocol| protocol.eq_ignore_ascii_case("websocket"))
}

/// These are hop-by-hop, so each hop says them anew.
pub fn announce(headers: &mut HeaderMap) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
}

/// `held` keeps the request's slots until either side closes, or both are silent for `timeout`.
pub fn connect(client: OnUpgrade, mut head: response::Parts, held: Body, timeout: Duration) -> Response<Body> {
    announce(&mut head.headers);
    let backend = head.extensions.remove::<OnUpgrade>();
    tokio::spawn(async move {
        if let Some(backend) = backend
            && let (Ok(client), Ok(backend)) = tokio::join!(client, backend)
        {
            let heard = AtomicBool::new(false);
            let sides = |side| {
                let (reader, writer) = split(TokioIo::new(side));
                (InspectReader::new(reader, |_| heard.store(true, Relaxed)), writer)
            };
            let ((mut from_client, mut to_client), (mut from_backend, mut to_backend)) =
                (sides(client), sides(backend));
            tokio::select! {
                _ = copy(&mut from_client, &mut to_backend) => {}
                _ = copy(&mut from_backend, &mut to_client) => {}
                () = silence(&heard, timeout) => {}
            }
            // Before the sockets close, so that a client who reconnects at once finds its slot free.
            held.finish().await;
        }
    });
    Response::from_parts(head, Body::default())
}

async fn silence(heard: &AtomicBool, timeout: Duration) {
    let mut silent_checks = 0;
    while silent_checks < CHECKS {
        tokio::time::sleep(timeout / CHECKS).await;
        silent_checks = if heard.swap(false, Relaxed) { 0 } else { silent_checks + 1 };
    }
}
