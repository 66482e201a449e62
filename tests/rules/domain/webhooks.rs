//! Which addresses customers' webhooks may reach, and how deliveries are signed. Nothing here opens a socket.

use std::net::{IpAddr, Ipv4Addr};

use http::HeaderMap;
use ipnet::IpNet;
use metergate::domain::address::is_global;
use metergate::domain::webhook::{CreditAlerts, SigningSecret, customer_url, signature};

const SPECIAL: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 172.16.0.0/12
    192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/4
    240.0.0.0/4 ::/128 ::1/128 ::/96 ::ffff:0:0:0/96 64:ff9b:1::/48 100::/64 2001::/23 2001:db8::/32 2002::/16
    3fff::/20 5f00::/16 fc00::/7 fe80::/10 fec0::/10 ff00::/8";

/// An IPv4 address can also be written in IPv6, or reached through it.
fn spellings(address: IpAddr) -> Vec<IpAddr> {
    let IpAddr::V4(v4) = address else { return vec![address] };
    vec![address, v4.to_ipv6_mapped().into(), format!("64:ff9b::{v4}").parse().unwrap()]
}

#[test]
fn no_special_purpose_address_is_global_however_it_is_spelled() {
    for range in SPECIAL.split_whitespace().map(|range| range.parse::<IpNet>().unwrap()) {
        for address in [range.network(), range.broadcast()].into_iter().flat_map(spellings) {
            assert!(!is_global(address), "{address} in {range}");
        }
    }
}

#[test]
fn the_addresses_beside_those_ranges_are_global() {
    let ranges: Vec<IpNet> = SPECIAL.split_whitespace().map(|range| range.parse().unwrap()).collect();
    let beside = ranges.iter().flat_map(|range| match range {
        IpNet::V4(range) => {
            vec![range.network().to_bits().wrapping_sub(1), range.broadcast().to_bits().wrapping_add(1)]
        }
        IpNet::V6(_) => Vec::new(),
    });
    let v6 = ["2001:200::", "2001:db7::1", "2001:db9::", "2003::", "2a00::1"].map(|text| text.parse().unwrap());
    let addresses = beside.map(|bits| IpAddr::from(Ipv4Addr::from(bits))).chain(v6);
    let outside: Vec<_> = addresses.filter(|address| !ranges.iter().any(|range| range.contains(address))).collect();
    assert!(outside.len() > 25);
    for address in outside.into_iter().flat_map(spellings) {
        assert!(is_global(address), "{address}");
    }
}

#[test]
fn a_customers_url_is_https_and_names_no_private_address() {
    for private in
        ["http://a.example", "https://127.1", "https://0x7f000001", "https://2130706433", "https://[::ffff:10.0.0.1]"]
    {
        assert!(customer_url(private, false).is_err() && customer_url(private, true).is_ok(), "{private}");
    }
    let long = format!("https://a.example/{}", "a".repeat(2048));
    for unusable in ["", "a.example", "ftp://a.example", "file:///etc/passwd", "https://me:secret@a.example", &long] {
        assert!(customer_url(unusable, true).is_err(), "{unusable}");
    }
    assert_eq!(
        customer_url(" HTTPS://A.example/x y?k=1#part\n", false).unwrap().as_str(),
        "https://a.example/x%20y?k=1"
    );
}

#[test]
fn the_standards_own_library_accepts_the_signature_of_each_secret() {
    let (secrets, body) = ([SigningSecret::generate(), SigningSecret::generate()], "{\"é\":1}".as_bytes());
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
    let mut headers = HeaderMap::new();
    headers.insert("webhook-id", "msg_1".parse().unwrap());
    headers.insert("webhook-timestamp", now.into());
    headers.insert("webhook-signature", signature(&secrets, "msg_1", now, body).parse().unwrap());
    let accepts = |secret: &SigningSecret, body| {
        standardwebhooks::Webhook::new(&secret.expose()).unwrap().verify(body, &headers).is_ok()
    };
    assert!(secrets.iter().all(|secret| accepts(secret, body) && !accepts(secret, b"{}")));
    assert!(!accepts(&SigningSecret::generate(), body));
}

#[test]
fn by_default_credits_are_low_below_a_fifth_of_the_last_funding() {
    let threshold = |funded, own| CreditAlerts { funded, ..CreditAlerts::default() }.threshold(own);
    assert_eq!([100, 101, 1, 0, -50].map(|funded| threshold(funded, None)), [20, 21, 1, 0, 0]);
    assert_eq!(threshold(100, Some(7)), 7);
}
