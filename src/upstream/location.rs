//! A `Location` that points at the backend becomes a path on the gateway. Clients cannot reach the backend's own
//! address, and should not learn it.

use http::header::{self, HeaderMap, HeaderValue};
use url::{Position, Url};

use super::{Client, Node};
use crate::config::Address;

/// `node` gave the response. It is not among the client's own if it is draining.
pub fn rewrite(headers: &mut HeaderMap, client: &Client, node: Option<&Node>) {
    if let Some(location) = headers.get_mut(header::LOCATION)
        && let Some(path) = on_gateway(location, client, node)
    {
        *location = path;
    }
}

fn on_gateway(location: &HeaderValue, client: &Client, node: Option<&Node>) -> Option<HeaderValue> {
    let location = str::from_utf8(location.as_bytes()).ok()?;
    // A backend also knows itself by the `Host` that it is sent.
    let set_host = client.headers().iter().find(|(name, _)| name == header::HOST).map(|(_, host)| host);
    let paths = client.addresses().chain(node.map(Node::address)).flat_map(|address| {
        [Some(&address.authority), set_host].into_iter().filter_map(|authority| below(location, address, authority?))
    });
    // Where one URL's path continues another's, the longer one is meant.
    paths.min_by_key(String::len)?.try_into().ok()
}

/// What follows the address's own path in `location`, if it points there.
fn below(location: &str, address: &Address, authority: &HeaderValue) -> Option<String> {
    let scheme = if address.tls { "https" } else { "http" };
    let own = Url::parse(&format!("{scheme}://{}", authority.to_str().ok()?)).ok()?;
    // Any other relative reference means the same on the gateway.
    let needs_base = location.starts_with("//") || (location.starts_with('/') && !address.prefix.is_empty());
    let url = Url::options().base_url(needs_base.then_some(&own)).parse(location).ok()?;
    // The scheme may differ, since many backends take it from `X-Forwarded-Proto`.
    let is_own = matches!(url.scheme(), "http" | "https")
        && (url.host(), url.port_or_known_default()) == (own.host(), own.port_or_known_default());
    let path = url.path().strip_prefix(&address.prefix).filter(|path| path.is_empty() || path.starts_with('/'))?;
    // With two slashes, the path's first segment would be read as a host.
    is_own.then(|| format!("/{}{}", path.trim_start_matches('/'), &url[Position::AfterPath..]))
}
