//! WebSocket: one request for as long as it lasts. Its frames pass unchanged, until either side closes, the caller
//! loses the right to it or uses up its reservation, or the gateway shuts down.

mod relay;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use futures_util::future::OptionFuture;
use http::header::{self, HeaderMap, HeaderValue};
use http::response;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;

use super::body::Body;
use super::identity::Identity;
use super::meter::Meter;
use super::route::Routed;
use super::state::Gateway;
use crate::config::Config;
use crate::domain::frame::{Close, Cursor};
use crate::domain::secret::SecretHash;
use crate::upstream::{Attempt, headers};

/// A change takes up to a second to reach a replica, and a connection is closed within two.
const ACCESS_CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// What a caller was let in with.
struct Access {
    config: Arc<Config>,
    route: usize,
    secret: SecretHash,
    address: Option<IpAddr>,
}

pub fn is_requested(headers: &HeaderMap) -> bool {
    headers::items(headers, &header::UPGRADE).any(|protocol| protocol.eq_ignore_ascii_case("websocket"))
}

/// These are hop-by-hop, so each hop says them anew.
pub fn announce(headers: &mut HeaderMap) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
}

/// `held` keeps the request's slots until the connection ends, which it also does if both sides are silent for the route's timeout.
pub fn connect(
    gateway: &'static Gateway,
    routed: Routed,
    identity: Option<&Identity>,
    client: OnUpgrade,
    mut head: response::Parts,
    held: Body,
    meter: Option<Meter>,
) -> Response {
    announce(&mut head.headers);
    let (timeout, backend) = (routed.route.timeout, head.extensions.remove::<OnUpgrade>());
    let access = identity.map(|known| Access {
        config: routed.live.config.clone(),
        route: routed.index,
        secret: known.secret,
        address: routed.address,
    });
    let in_flight = head.extensions.remove::<Arc<Attempt>>();
    tokio::spawn(async move {
        let _in_flight = in_flight;
        if let Some(backend) = backend
            && let (Ok(client), Ok(backend)) = tokio::join!(client, backend)
        {
            let (mut client, mut backend) = (TokioIo::new(client), TokioIo::new(backend));
            let close = async {
                tokio::select! {
                    close = reason_to_close(gateway, access) => close,
                    Some(()) = OptionFuture::from(meter.as_ref().map(Meter::time_up)) => used_up(),
                }
            };
            relay::run(&mut client, &mut backend, timeout, close, |sent| count(meter.as_ref()?, sent)).await;
            // Before the sockets close, so that a client who reconnects at once finds its slot free.
            OptionFuture::from(meter.map(|meter| meter.finish(false))).await;
            held.finish().await;
        }
    });
    Response::from_parts(head, Default::default())
}

/// Counts what the backend has sent, where a message is a line.
fn count(meter: &Meter, sent: &Cursor) -> Option<Close> {
    let (mut gauge, (messages, bytes)) = (meter.gauge.lock(), sent.messages_and_bytes());
    gauge.set(messages.cast_signed(), bytes.try_into().unwrap_or(i64::MAX));
    (gauge.is_used_up() && sent.is_between_frames()).then(used_up)
}

fn used_up() -> Close {
    Close::normal("the reserved units are used up")
}

/// A public route has no `access` to lose.
async fn reason_to_close(gateway: &Gateway, access: Option<Access>) -> Close {
    let lost = async {
        let Some(access) = access else { return std::future::pending().await };
        loop {
            tokio::time::sleep(ACCESS_CHECK_INTERVAL).await;
            if let Err(close) = access.check(gateway).await {
                return close;
            }
        }
    };
    let close = gateway.closing.run_until_cancelled(lost).await;
    close.unwrap_or_else(|| Close::going_away("the gateway is shutting down"))
}

impl Access {
    /// Whether a new request with the same secret would be let in.
    async fn check(&self, gateway: &Gateway) -> Result<(), Close> {
        if gateway.feed.directory.by_secret(self.secret).is_none() {
            // All accounts may be in the middle of being read again, after the database was restored.
            let _ = Box::pin(gateway.feed.catch_up()).await;
        }
        let caller = gateway.feed.directory.by_secret(self.secret);
        let caller = caller.filter(|caller| caller.token.accepts(self.secret, gateway.store.now()));
        let caller = caller.ok_or_else(|| Close::policy_violation("the token is expired, revoked or rotated"))?;
        let checked = self.config.routes[self.route].check_caller(&caller.account, Some(&caller.token));
        let checked = checked.and(self.address.map_or(Ok(()), |address| caller.token.check_address(address)));
        checked.map_err(|refusal| Close::policy_violation(refusal.message))
    }
}
