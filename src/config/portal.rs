//! The customers' portal, and how they sign in to it.

use std::net::SocketAddr;

use indexmap::IndexMap;
use url::{Host, Url};

use super::diagnostic::{Checked, Place};
use super::file::{self, File};
use super::stores::{self, Private};
use crate::domain::router::Matcher;

const DEFAULT_PORT: u16 = 8081;
const DEFAULT_MAX_KEYS: u64 = 10;
/// The Keys page shows them all at once.
pub const MOST_KEYS: u64 = 200;

#[derive(Debug)]
pub struct Portal {
    /// An origin, as browsers send it: no path, and no `/` at its end.
    pub url: String,
    pub name: String,
    /// With no `/` at its end.
    pub api_url: String,
    pub oidc: Option<Oidc>,
    pub sign_up: bool,
    pub max_keys: u64,
    /// Each route's `match`, for the price list and the examples.
    pub endpoints: IndexMap<String, Vec<Matcher>>,
}

#[derive(Debug)]
pub struct Oidc {
    /// With no `/` at its end.
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Private<String>,
}

impl Portal {
    pub fn is_https(&self) -> bool {
        self.url.starts_with("https:")
    }
}

impl Oidc {
    /// Secrets and identities travel there, so only this machine may be spoken to without TLS.
    pub fn is_safe_endpoint(url: &Url) -> bool {
        let is_loopback = match url.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        };
        url.scheme() == "https" || (url.scheme() == "http" && is_loopback)
    }
}

/// None if there is no portal. `taken` has the other listeners, by the names of their settings.
pub fn listen(File { portal, .. }: &File, taken: [(&str, SocketAddr); 2]) -> Checked<Option<SocketAddr>> {
    if portal.url.get().is_none() {
        return Ok(None);
    }
    let address = portal.listen.get().map_or(SocketAddr::from(([127, 0, 0, 1], DEFAULT_PORT)), |address| address.0);
    for (setting, other) in taken {
        let is_free = address != other || address.port() == 0;
        Place::of("portal").key("listen").require(is_free, format!("`{setting}` has the same address"))?;
    }
    Ok(Some(address))
}

pub fn compile(file: &File, startup: &super::Startup) -> Checked<Option<Portal>> {
    let (portal, section) = (&file.portal, Place::of("portal"));
    let (oidc, sign_up) = (oidc(&portal.oidc, &section.key("oidc"))?, portal.sign_up.is_on());
    section.key("sign_up").require(!sign_up || oidc.is_some(), "needs `oidc`, which verifies a stranger's email")?;
    let max_keys = portal.max_keys.within(0..=MOST_KEYS, &section.key("max_keys"))?.unwrap_or(DEFAULT_MAX_KEYS);
    let Some(written) = portal.url.get() else {
        let is_unused = portal.listen.get().is_none() && oidc.is_none();
        return section.require(is_unused, "needs `url`, the address at which customers reach it").map(|()| None);
    };
    let url = base_url(written, "https://account.example", &section.key("url"))?;
    section.key("url").require(url.path() == "/", "must have no path; give the portal a host or a port of its own")?;
    let host = url.host_str().unwrap_or_default();
    let api_url = match portal.api_url.get() {
        Some(written) => base_url(written, "https://api.example", &section.key("api_url"))?.into(),
        None => format!("http{}://{host}:{}", if startup.tls.is_some() { "s" } else { "" }, startup.listen.port()),
    };
    let endpoints = file.routes.iter().map(|(name, route)| (name.clone(), route.r#match.values().cloned().collect()));
    Ok(Some(Portal {
        url: url.origin().ascii_serialization(),
        name: portal.name.get().map_or(host, String::as_str).to_owned(),
        api_url: api_url.trim_end_matches('/').to_owned(),
        oidc,
        sign_up,
        max_keys,
        endpoints: endpoints.collect(),
    }))
}

fn oidc(file::Oidc { issuer, client_id, client_secret }: &file::Oidc, place: &Place) -> Checked<Option<Oidc>> {
    if [issuer, client_id, client_secret].iter().all(|setting| setting.get().is_none()) {
        return Ok(None);
    }
    let at_issuer = place.key("issuer");
    let issuer = base_url(issuer.required(&at_issuer)?, "https://accounts.example", &at_issuer)?;
    at_issuer.require(Oidc::is_safe_endpoint(&issuer), "must be HTTPS, unless it is on this machine")?;
    Ok(Some(Oidc {
        issuer: issuer.as_str().trim_end_matches('/').to_owned(),
        client_id: client_id.required(&place.key("client_id"))?.trim().to_owned(),
        client_secret: Private(client_secret.required(&place.key("client_secret"))?.trim().to_owned()),
    }))
}

/// A URL that paths are added to.
fn base_url(text: &str, example: &str, place: &Place) -> Checked<Url> {
    let url = stores::url(text, &["http", "https"], example, place)?;
    place
        .require(stores::is_bare(&url), format!("must have no user, query or fragment; write it like {example}"))
        .map(|()| url)
}
