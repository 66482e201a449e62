//! Networks, and which address a client has behind proxies.

use std::fmt::{self, Display};
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use ipnet::{IpNet, Ipv4Net};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Network(pub IpNet);

impl FromStr for Network {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let network = text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
        let network =
            network.map_err(|_| format!("`{text}` is not an address or a network; write it like 10.0.0.0/8"))?;
        // Clients' addresses are compared as IPv4 wherever they are that in disguise.
        let unmapped = match (network, network.addr().to_canonical()) {
            (IpNet::V6(_), IpAddr::V4(address)) => {
                network.prefix_len().checked_sub(96).and_then(|length| Ipv4Net::new(address, length).ok())
            }
            _ => None,
        };
        Ok(Self(unmapped.map_or(network, IpNet::V4).trunc()))
    }
}

impl Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The last address that is not a trusted proxy's, among the `X-Forwarded-For` headers and then the peer.
/// Whatever stands before it was written by the client. An entry that is not an address leaves the proxy that passed it on.
pub fn client_address<'a>(
    peer: IpAddr,
    forwarded_for: impl DoubleEndedIterator<Item = &'a [u8]>,
    trusted: &[IpNet],
) -> IpAddr {
    let entries = forwarded_for.flat_map(|header| header.split(|byte| *byte == b','));
    let mut earlier = entries.map(<[u8]>::trim_ascii).filter(|entry| !entry.is_empty()).rev();
    let mut client = peer.to_canonical();
    while trusted.iter().any(|network| network.contains(&client))
        && let Some(address) = earlier.next().and_then(parse_entry)
    {
        client = address.to_canonical();
    }
    client
}

/// Some proxies add the port, or brackets.
fn parse_entry(entry: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(entry).ok()?;
    let bare = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text);
    bare.parse().ok().or_else(|| Some(text.parse::<SocketAddr>().ok()?.ip()))
}
