//! The backends.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::Duration;

use http::uri::PathAndQuery;
use http::{HeaderName, HeaderValue};
use indexmap::IndexMap;
use url::{Position, Url};

use super::diagnostic::{Checked, Place};
use super::file::{self, File};
use super::{stores, wire};

const DEFAULT_CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// Every replica checks every node, so anything shorter would be a load of its own.
const SHORTEST_CHECK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Debug)]
pub struct Upstream {
    pub addresses: Vec<Address>,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub health: Option<Health>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Health {
    /// With its query. It follows the URL's own path, as a request's does.
    pub path: String,
    pub every: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub tls: bool,
    pub host: String,
    pub port: u16,
    /// For the `Host` header.
    pub authority: HeaderValue,
    /// Goes before each request's path. It has no trailing slash.
    pub prefix: String,
}

pub fn compile(file: &File) -> Checked<IndexMap<String, Upstream>> {
    let section = Place::of("upstreams");
    section.require(
        !file.upstreams.is_empty(),
        "at least one is required, like `default: { url: http://127.0.0.1:3000 }`",
    )?;
    section.each(&file.upstreams, |_, upstream, place| {
        let urls = place.key("url");
        let addresses: Vec<_> =
            upstream.url.placed(&urls).map(|(text, place)| address(text, &place)).collect::<Checked<_>>()?;
        urls.require(!addresses.is_empty(), "a URL is required, and this is missing or empty")?;
        let set = upstream.headers.iter().filter_map(|(name, value)| Some((name, value.get()?)));
        let headers = set.map(|(name, value)| header(name, value, &place.key("headers").key(name)));
        let health = upstream.health.as_ref().map(|written| health(written, &place.key("health"))).transpose()?;
        Ok(Upstream { addresses, headers: headers.collect::<Checked<_>>()?, health })
    })
}

fn address(text: &str, place: &Place) -> Checked<Address> {
    let url = stores::url(text, &["http", "https"], "http://127.0.0.1:3000", place)?;
    place.require(
        url.username().is_empty() && url.password().is_none(),
        "put credentials in `headers`, not in the URL",
    )?;
    place.require(url.query().is_none() && url.fragment().is_none(), "a backend's URL takes no query or fragment")?;
    place.check(Address::of(&url))
}

fn health(written: &file::Health, place: &Place) -> Checked<Health> {
    let path = written.path.required(&place.key("path"))?;
    let is_a_path = path.starts_with('/') && PathAndQuery::from_str(path).is_ok_and(|parsed| parsed == **path);
    place.key("path").require(is_a_path, "write a path on the backend, like /health")?;
    let every = written.every.duration().unwrap_or(DEFAULT_CHECK_INTERVAL);
    place.key("every").require(every >= SHORTEST_CHECK_INTERVAL, "checks are at least 100ms apart")?;
    Ok(Health { path: path.clone(), every })
}

fn header(name: &str, value: &str, place: &Place) -> Checked<(HeaderName, HeaderValue)> {
    let mut value =
        HeaderValue::from_str(value.trim()).map_err(|_| place.error("a header's value cannot hold a line break"))?;
    value.set_sensitive(true);
    Ok((wire::header_name(name, place)?, value))
}

impl Address {
    fn of(url: &Url) -> Result<Self, String> {
        let authority = HeaderValue::from_str(&url[Position::BeforeHost..Position::AfterPort]);
        Ok(Self {
            tls: url.scheme() == "https",
            host: url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned(),
            port: url.port_or_known_default().unwrap_or_default(),
            authority: authority.map_err(|error| error.to_string())?,
            prefix: url.path().trim_end_matches('/').to_owned(),
        })
    }
}

/// Jobs store this text, so it is part of the stored format.
impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { tls, host, port, prefix, .. } = self;
        let (open, close) = if host.contains(':') { ("[", "]") } else { ("", "") };
        write!(f, "{}://{open}{host}{close}:{port}{prefix}", if *tls { "https" } else { "http" })
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::of(&Url::parse(text).map_err(|error| error.to_string())?)
    }
}
