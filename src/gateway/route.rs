//! Which route is called, and whether this caller may call it.

use http::{HeaderName, HeaderValue, Method, header};

use super::authenticate::Identity;
use super::live::{Live, Plan};
use crate::billing::Call;
use crate::budget::{Capacity, Permit};
use crate::config::Route;
use crate::domain::account::Caller;
use crate::domain::id::RequestId;
use crate::domain::refusal::{Reason, Refusal};
use crate::domain::router::{Selected, Selection};
use crate::listener::Peer;
use crate::upstream::headers;

/// A header that goes with a refusal.
pub type ExtraHeader = Option<Box<(HeaderName, HeaderValue)>>;

/// What is settled once a request has its route. Later steps only read it.
#[derive(Clone, Copy)]
pub struct Routed<'a> {
    pub live: &'a Live,
    pub id: RequestId,
    /// Among the configuration's routes.
    pub index: usize,
    pub route: &'a Route,
    /// A public route has neither.
    pub caller: Option<&'a Caller>,
    pub plan: Option<Plan<'a>>,
}

impl<'a> Routed<'a> {
    pub fn new(live: &'a Live, id: RequestId, index: usize, identity: Option<&'a Identity>) -> Self {
        let (caller, plan) = (identity.map(|known| &known.caller), identity.and_then(|known| known.plan));
        Self { live, id, index, route: &live.config.routes[index], caller, plan }
    }

    pub fn call(self) -> Call<'a> {
        Call { config: &self.live.config, id: self.id, route: self.route, caller: self.caller }
    }
}

pub fn select<'p>(
    selection: Result<Selection<'p>, Refusal>,
    method: &Method,
    extra: &mut ExtraHeader,
) -> Result<Selected<'p>, Refusal> {
    match selection? {
        Selection::Route(selected) if method != Method::CONNECT => Ok(selected),
        Selection::OtherMethods(allowed) => {
            *extra = Some(Box::new((header::ALLOW, headers::value(allowed))));
            Err(Reason::MethodNotAllowed.because("this path does not take this method"))
        }
        Selection::Route(_) | Selection::Nothing => Err(Reason::NotFound.because("no such route")),
    }
}

pub fn enter(
    capacity: &'static Capacity,
    routed: Routed,
    peer: &Peer,
    extra: &mut ExtraHeader,
) -> Result<Permit, Refusal> {
    if let Some(Caller { account, token }) = routed.caller {
        routed.route.check_caller(account, Some(token))?;
    }
    let permit = if peer.surplus { Err(Refusal::busy()) } else { capacity.enter(routed.call().account()) };
    // Kept open, the connections that an account has past its share would crowd the others out.
    permit.inspect_err(|_| *extra = Some(Box::new((header::CONNECTION, HeaderValue::from_static("close")))))
}
