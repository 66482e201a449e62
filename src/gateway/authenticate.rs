//! Who is calling. The secret is taken out of the request here, and kept only to be scrubbed from its body.

use smallvec::SmallVec;

use super::live::{Live, Plan};
use super::secrets::Carriers;
use crate::config::AuthSource;
use crate::domain::account::Caller;
use crate::domain::refusal::{Reason, Refusal};
use crate::domain::router::Selection;
use crate::domain::secret::{self, Offered, SecretHash, Withheld};
use crate::domain::time::Millis;
use crate::store::feed::Feed;

pub struct Identity<'a> {
    pub caller: Caller,
    /// Unset if it has left the configuration.
    pub plan: Option<Plan<'a>>,
    pub secret: SecretHash,
    /// No token was offered anywhere else.
    pub is_in_authorization: bool,
}

/// Why a request got 401, for the operator. The client is told less, since it may not be the token's owner.
pub struct Rejection {
    pub reason: &'static str,
    pub caller: Option<Caller>,
}

/// A public route's caller has no identity.
pub async fn authenticate<'a>(
    feed: &Feed,
    live: &'a Live,
    selection: &Result<Selection<'_>, Refusal>,
    mut request: Carriers<'_, '_>,
    now: Millis,
    rejection: &mut Option<Rejection>,
) -> Result<(Option<Identity<'a>>, Withheld), Refusal> {
    let (wire, mut withheld) = (&live.config.wire, Withheld::new());
    let (sources, public) = match selection {
        Ok(Selection::Route(selected)) => {
            let route = &live.config.routes[selected.route];
            (route.auth.as_ref().unwrap_or(&wire.auth), route.public)
        }
        _ => (&wire.any_auth, false),
    };
    let fits = |offered: &Offered| (secret::SHORTEST..=secret::LONGEST).contains(&offered.len());
    let mut is_in_authorization = true;
    let take = |source: &AuthSource| {
        request.take(source).filter(fits).inspect(|_| is_in_authorization &= source.is_authorization())
    };
    let offered: SmallVec<[_; 1]> = sources.iter().filter_map(take).collect();
    // Where only other routes look, a secret does not count, and must not be passed on either.
    for source in wire.any_auth.iter().filter(|source| !sources.contains(source)) {
        withhold(feed, request.read(source).filter(fits).as_slice(), &mut request, &mut withheld);
    }
    let mut found = withhold(feed, &offered, &mut request, &mut withheld);
    if public {
        return Ok((None, withheld));
    }
    if offered.is_empty() {
        *rejection = Some(Rejection { reason: "missing", caller: None });
        return Err(Reason::Unauthorized.because("a token is required"));
    }
    if found.is_none() {
        // It may have been created an instant ago.
        Box::pin(feed.catch_up()).await.map_err(|_| Refusal::unavailable())?;
        found = withhold(feed, &offered, &mut request, &mut withheld);
    }
    let Some((caller, secret)) = found.take_if(|(caller, hash)| caller.token.accepts(*hash, now)) else {
        *rejection = Some(Rejection::of(found.map(|(caller, _)| caller), now));
        return Err(Reason::Unauthorized.because("the token is unknown, expired or revoked"));
    };
    Ok((Some(Identity { plan: live.plan(&caller.account), caller, secret, is_in_authorization }), withheld))
}

impl Rejection {
    fn of(caller: Option<Caller>, now: Millis) -> Self {
        let reason = match caller.as_ref().map(|caller| &caller.token) {
            None => "unknown",
            Some(token) if token.revoked => "revoked",
            Some(token) if !token.is_live(now) => "expired",
            Some(_) => "rotated",
        };
        Self { reason, caller }
    }
}

/// Scrubs the secrets among `offered` from the request, and returns the first one's caller. Other text, such as
/// a script's `undefined`, is left alone.
fn withhold(
    feed: &Feed,
    offered: &[Offered],
    request: &mut Carriers,
    withheld: &mut Withheld,
) -> Option<(Caller, SecretHash)> {
    let mut first = None;
    for text in offered {
        let hash = SecretHash::of(text);
        let caller = feed.directory.by_secret(hash);
        // One that is too new or too old to be known is still a secret.
        if caller.is_some() || text.starts_with(secret::PREFIX.as_bytes()) {
            request.scrub(text);
            withheld.push(text.clone());
        }
        first = first.or(caller.map(|caller| (caller, hash)));
    }
    first
}
