//! The backends.

use http::{HeaderName, HeaderValue};
use indexmap::IndexMap;
use url::Position;

use super::diagnostic::{Checked, Place};
use super::file::File;
use super::{stores, wire};

#[derive(Clone, Debug)]
pub struct Upstream {
    pub addresses: Vec<Address>,
    pub headers: Vec<(HeaderName, HeaderValue)>,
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
        Ok(Upstream { addresses, headers: headers.collect::<Checked<_>>()? })
    })
}

fn address(text: &str, place: &Place) -> Checked<Address> {
    let url = stores::url(text, &["http", "https"], "http://127.0.0.1:3000", place)?;
    place.require(
        url.username().is_empty() && url.password().is_none(),
        "put credentials in `headers`, not in the URL",
    )?;
    place.require(url.query().is_none() && url.fragment().is_none(), "a backend's URL takes no query or fragment")?;
    Ok(Address {
        tls: url.scheme() == "https",
        host: url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned(),
        port: url.port_or_known_default().unwrap_or_default(),
        authority: url[Position::BeforeHost..Position::AfterPort].parse().map_err(|error| place.error(error))?,
        prefix: url.path().trim_end_matches('/').to_owned(),
    })
}

fn header(name: &str, value: &str, place: &Place) -> Checked<(HeaderName, HeaderValue)> {
    let mut value =
        HeaderValue::from_str(value.trim()).map_err(|_| place.error("a header's value cannot hold a line break"))?;
    value.set_sensitive(true);
    Ok((wire::header_name(name, place)?, value))
}
