//! The host of a URL that a request names, read as browsers read it. No name is looked up.

use std::fmt::{self, Display};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use url::Url;

use super::scalar::is_digits;

/// A host has at most 253 bytes, which leaves the rest for a password. Converting a longer name from Unicode is slow.
const LONGEST_AUTHORITY: usize = 2048;

/// A name is in lower-case ASCII, with no final dot.
#[derive(Clone, Debug, PartialEq)]
pub struct Host(url::Host);

#[derive(Clone, Debug, PartialEq)]
pub enum HostPattern {
    /// A host, and all names under it.
    Under(Host),
    /// `amazon.*`, held as `amazon.`
    AnySuffix(String),
    Private,
}

impl Host {
    /// The error completes a sentence that begins with the field's name.
    pub fn of_url(url: &str) -> Result<Self, &'static str> {
        const AMBIGUOUS: &str = "is a URL that parsers read in different ways";
        const INVALID: &str = "is not a valid URL";
        if url.contains(|c: char| c == '\\' || c.is_control()) {
            return Err("is a URL with a backslash or a control character, which parsers read in different ways");
        }
        let authority = authority(without_scheme(url.trim_matches(' '))?);
        if authority.len() > LONGEST_AUTHORITY {
            return Err(INVALID);
        }
        // To some parsers, what comes before the colon in `1x://10.0.0.1` is a scheme.
        if authority.ends_with(':')
            || authority.matches('@').nth(1).is_some()
            || authority.contains(char::is_whitespace)
        {
            return Err(AMBIGUOUS);
        }
        // A bare host is the usual case, and is parsed much sooner than a URL.
        let parsed = match authority.contains(['@', ':']) {
            true => Url::parse(&format!("https://{authority}/")).ok().and_then(|url| Some(url.host()?.to_owned())),
            false => url::Host::parse(authority).ok(),
        };
        let host = parsed.and_then(Self::new).ok_or(INVALID)?;
        // 010.0.0.1 is 8.0.0.1 to a browser, and 10.0.0.1 to others.
        let written = authority.rsplit('@').next().unwrap_or_default();
        let is_octal = |part: &str| part.len() > 1 && part.starts_with('0') && is_digits(part);
        let has_octal = || written.split(':').next().unwrap_or_default().split('.').any(is_octal);
        if matches!(host.0, url::Host::Ipv4(_)) && !host.is_private() && has_octal() {
            return Err(AMBIGUOUS);
        }
        Ok(host)
    }

    fn new(mut host: url::Host) -> Option<Self> {
        if let url::Host::Domain(name) = &mut host {
            name.truncate(name.strip_suffix('.').unwrap_or(name).len());
            if name.split('.').any(str::is_empty) {
                return None;
            }
        }
        Some(Self(host))
    }

    /// Its registrable domain, which `www.` and `m.` share. An address is a site of its own.
    pub fn site(&self) -> String {
        self.name().and_then(psl::domain_str).map_or_else(|| self.0.to_string(), str::to_owned)
    }

    fn name(&self) -> Option<&str> {
        if let url::Host::Domain(name) = &self.0 { Some(name) } else { None }
    }

    fn is_private(&self) -> bool {
        match &self.0 {
            url::Host::Domain(name) => is_under(name, "localhost"),
            url::Host::Ipv4(address) => is_private_v4(*address),
            url::Host::Ipv6(address) => is_private_v6(*address),
        }
    }
}

fn without_scheme(url: &str) -> Result<&str, &'static str> {
    let is_scheme = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let Some((scheme, rest)) = url.split_once(':').filter(|(scheme, _)| is_scheme(scheme)) else {
        return Ok(url.strip_prefix("//").unwrap_or(url));
    };
    if scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https") {
        return rest.strip_prefix("//").ok_or("is a URL with no // after its scheme");
    }
    let is_a_port = is_digits(authority(rest));
    if is_a_port { Ok(url) } else { Err("must be an HTTP or HTTPS URL") }
}

fn authority(after_scheme: &str) -> &str {
    after_scheme.split(['/', '?', '#']).next().unwrap_or_default()
}

fn is_under(name: &str, parent: &str) -> bool {
    name.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// 0.0.0.0/8 reaches the machine itself, and 100.64.0.0/10 is private to carriers and clouds.
fn is_private_v4(address: Ipv4Addr) -> bool {
    address.is_loopback()
        || address.is_private()
        || address.is_link_local()
        || matches!(address.octets(), [0, ..] | [100, 64..128, ..])
}

fn is_private_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // IPv4 inside IPv6: compatible (which has :: and ::1), mapped, translated, NAT64 and 6to4.
        [0, 0, 0, 0, 0, 0 | 0xffff, high, low]
        | [0, 0, 0, 0, 0xffff, 0, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => is_private_v4((u32::from(high) << 16 | u32::from(low)).into()),
        // Unique local, link-local and site-local, and a network's own NAT64.
        [0xfc00..=0xfdff | 0xfe80..=0xfeff, ..] | [0x64, 0xff9b, 1, ..] => true,
        _ => false,
    }
}

impl HostPattern {
    pub fn fits(&self, host: &Host) -> bool {
        match (self, host.name()) {
            (Self::Private, _) => host.is_private(),
            (Self::Under(own), Some(name)) => own.name().is_some_and(|own| is_under(name, own)),
            (Self::Under(own), None) => own == host,
            (Self::AnySuffix(start), Some(name)) => {
                let parents = name.match_indices('.').map(|(dot, _)| &name[dot + 1..]);
                let mut suffixes = parents.chain([name]).filter_map(|parent| parent.strip_prefix(start.as_str()));
                suffixes.any(|suffix| psl::suffix_str(suffix) == Some(suffix))
            }
            (Self::AnySuffix(_), None) => false,
        }
    }

    /// Whether it fits every host that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        self == other || matches!(other, Self::Under(host) if self.fits(host))
    }
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let text = written.trim();
        if text.eq_ignore_ascii_case("private") {
            return Ok(Self::Private);
        }
        let host = |text: &str| url::Host::parse(text).ok().filter(|_| !text.contains(['*', ','])).and_then(Host::new);
        let pattern = match text.strip_suffix(".*") {
            Some(start) => host(start).and_then(|host| Some(Self::AnySuffix(format!("{}.", host.name()?)))),
            None => host(text).map(Self::Under),
        };
        pattern.ok_or_else(|| {
            format!(
                "`{written}` is not a host; write it like shop.example (which fits all names under it), \"shop.*\" or private"
            )
        })
    }
}

impl Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Under(host) => host.0.fmt(f),
            Self::AnySuffix(start) => write!(f, "{start}*"),
            Self::Private => f.write_str("private"),
        }
    }
}
