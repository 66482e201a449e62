//! Who is calling. The secret goes no further than this step.

use std::borrow::Cow;

use http::header::{self, HeaderMap, HeaderName};
use smallvec::SmallVec;

use super::exchange::Exchange;
use crate::config::AuthSource;
use crate::domain::form::{self, Edit, Pair};
use crate::domain::refusal::{Reason, Refusal};
use crate::domain::router::Selection;
use crate::domain::secret::{self, SecretHash};
use crate::store::directory::Caller;

type Secrets = SmallVec<[SmallVec<[u8; 64]>; 1]>;

impl Exchange<'_> {
    pub async fn authenticate(
        &mut self,
        selection: &Result<Selection<'_>, Refusal>,
        headers: &mut HeaderMap,
        query: &mut Option<Cow<'_, str>>,
    ) -> Result<(), Refusal> {
        let wire = &self.config.wire;
        let (sources, public) = match selection {
            Ok(Selection::Route(selected)) => {
                let route = &self.config.routes[selected.route];
                (route.auth.as_ref().unwrap_or(&wire.auth), route.public)
            }
            _ => (&wire.any_auth, false),
        };
        let secrets = take_secrets(sources, headers, query);
        if public {
            return Ok(());
        }
        if secrets.is_empty() {
            return Err(Reason::Unauthorized.because("a token is required"));
        }
        let mut found = self.recognise(&secrets);
        if found.is_none() {
            // It may have been created an instant ago.
            Box::pin(self.gateway.feed.catch_up()).await.map_err(|_| Refusal::unavailable())?;
            found = self.recognise(&secrets);
        }
        let (caller, _) = found
            .filter(|(caller, hash)| caller.token.accepts(*hash, self.clock.arrived_at))
            .ok_or_else(|| Reason::Unauthorized.because("the token is unknown, expired or revoked"))?;
        self.plan = self.live.plan(&caller.account);
        self.caller = Some(caller);
        Ok(())
    }

    fn recognise(&self, secrets: &Secrets) -> Option<(Caller, SecretHash)> {
        let mut hashes = secrets.iter().map(|secret| SecretHash::of(secret));
        hashes.find_map(|hash| Some((self.gateway.feed.directory.by_secret(hash)?, hash)))
    }
}

/// Takes out all that `sources` name, and whatever else repeats it: a client may send its secret in more places than are read.
fn take_secrets(sources: &[AuthSource], headers: &mut HeaderMap, query: &mut Option<Cow<str>>) -> Secrets {
    let mut secrets = Secrets::new();
    let mut add = |secret: &[u8]| {
        if (secret::SHORTEST..=secret::LONGEST).contains(&secret.len())
            && !secrets.iter().any(|known| known[..] == *secret)
        {
            secrets.push(SmallVec::from_slice(secret));
        }
    };
    for source in sources {
        match source {
            AuthSource::Bearer => {
                if let Some(secret) =
                    headers.get_all(header::AUTHORIZATION).iter().find_map(|value| bearer(value.as_bytes()))
                {
                    add(secret);
                    headers.remove(header::AUTHORIZATION);
                }
            }
            AuthSource::Header(name) => {
                headers.remove(name).iter().for_each(|value| add(value.as_bytes().trim_ascii()))
            }
            AuthSource::Query(name) => {
                query
                    .as_deref()
                    .and_then(|query| form::get(query, name))
                    .iter()
                    .for_each(|secret| add(secret.as_bytes()));
                remove_pairs(query, |pair| pair.name() == **name);
            }
        }
    }
    for secret in &secrets {
        let repeats = |text: &[u8]| text.len() >= secret.len() && memchr::memmem::find(text, secret).is_some();
        let leaking: Vec<HeaderName> =
            headers.iter().filter(|(_, value)| repeats(value.as_bytes())).map(|(name, _)| name.clone()).collect();
        leaking.into_iter().for_each(|name| drop(headers.remove(name)));
        if query.as_ref().is_some_and(|query| query.len() >= secret.len()) {
            remove_pairs(query, |pair| repeats(form::decode(pair.text).as_bytes()));
        }
    }
    secrets
}

fn bearer(value: &[u8]) -> Option<&[u8]> {
    let (scheme, secret) = value.split_at_checked("bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"bearer ").then(|| secret.trim_ascii())
}

fn remove_pairs(query: &mut Option<Cow<str>>, doomed: impl Fn(Pair) -> bool) {
    let edit = |pair: Pair| if doomed(pair) { Edit::Remove } else { Edit::Keep };
    if let Some(rest) = query.as_deref().and_then(|query| form::rewrite(query, edit)) {
        *query = (!rest.is_empty()).then_some(Cow::Owned(rest));
    }
}
