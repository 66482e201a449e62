//! The route that is counted is the route that the backend runs.

use metergate::domain::refusal::Reason;
use metergate::domain::router::{Matcher, Router, Selection};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::{inputs, invariants, seeded};

const ROUTES: [&str; 7] = [
    "GET|POST /v1/Search",
    "GET /v1/jobs/{id}",
    "POST /v1/jobs/new",
    "ANY /files/{*rest}",
    "GET /files/a/b",
    "ANY /v1/list/",
    "DELETE /v1/list/",
];

/// The route's number and the backend's path, or the refusal's status.
fn select_among(routes: &[impl AsRef<str>], request: &str) -> String {
    let mut router = Router::default();
    for (index, route) in routes.iter().enumerate() {
        // Of two routes with one shape, the first stays.
        let _ = router.add(&route.as_ref().parse().unwrap(), index);
    }
    let (method, path) = request.split_once(' ').unwrap();
    match router.select(&method.parse().unwrap(), path) {
        Ok(Selection::Route(selected)) => {
            let mut shown = format!("{} ", selected.route);
            selected.pattern.render(&selected.segments, &mut shown);
            shown
        }
        Ok(Selection::OtherMethods(allowed)) => format!("405 {allowed}"),
        Ok(Selection::Nothing) => "404".to_owned(),
        Err(refusal) if refusal.reason == Reason::InvalidRequest => "400".to_owned(),
        Err(refusal) => panic!("{refusal:?}"),
    }
}

#[test]
fn the_path_is_chosen_first_and_then_the_method() {
    for (request, expected) in [
        ("HEAD /v1/search", "0 /v1/Search"),
        ("PUT /v1/search", "405 GET, POST, HEAD"),
        ("GET /v1/jobs/new", "405 POST"),
        ("GET /V1/JOBS/Ab%20c;v=1/", "1 /v1/jobs/Ab%20c;v=1"),
        ("GET /v1/jobs/a%2Fb", "1 /v1/jobs/a%2Fb"),
        ("GET /v1%2fsearch", "0 /v1/Search"),
        ("PUT /files/A//c/", "3 /files/A//c/"),
        ("GET /files/a/b", "4 /files/a/b"),
        ("GET /v1/list", "5 /v1/list/"),
        ("DELETE /v1/list", "6 /v1/list/"),
        ("GET /files", "404"),
        ("GET /v1/search/more", "404"),
    ] {
        assert_eq!(select_among(&ROUTES, request), expected, "{request}");
    }
}

#[test]
fn a_path_with_two_meanings_is_refused() {
    for end in
        [".", "..", "%2e%2E", ".%2e;x", "a/../b", "x%2F..", "..%2fx", "a\\b", "a%5cb", "a%00", "%", "%zz", "a%2Fb"]
    {
        assert_eq!(select_among(&ROUTES, &format!("GET /files/{end}")), "400", "{end}");
    }
    assert_eq!(select_among(&ROUTES, "OPTIONS *"), "400");
}

#[test]
fn a_rest_may_hold_an_encoded_backslash_or_line_break() {
    for rest in ["https://x.example/a%5Cb", "x%0Ay", "x%0d%0a/%09", "x%5C..y", "https%3A%2F%2Fx.example%2F%5Cd%0A"] {
        assert_eq!(select_among(&ROUTES, &format!("GET /files/{rest}")), format!("3 /files/{rest}"));
    }
}

#[test]
fn those_escapes_are_refused_outside_a_rest_and_where_they_could_lead_elsewhere() {
    let upward = ["..%5Cx", "x%5c..", "x%5C%2e%2e%5Cy", ".%0A.", "..%0D%0A/x", "x%5C.%09.;a", "x%2F..%5Cy", "x;%5C.."];
    let other_route = ["a/b%0A", "%5Ca/b", "a%0A%5Cb", "a%2F%0Ab"];
    for rest in upward.into_iter().chain(other_route) {
        assert_eq!(select_among(&ROUTES, &format!("GET /files/{rest}")), "400", "{rest}");
    }
    for path in ["/v1/jobs/a%5Cb", "/v1/jobs/a%0A", "/v1/search%0A", "/files%5Cx", "/files;%0A/x", "/nowhere%0A"] {
        assert_eq!(select_among(&ROUTES, &format!("GET {path}")), "400", "{path}");
    }
    assert!("GET /a%5Cb".parse::<Matcher>().is_err());
}

#[test]
fn a_route_has_at_most_128_segments_and_a_request_any_number() {
    let path = |segments| "/a".repeat(segments);
    let routes = [format!("GET {}", path(128)), "GET /{*rest}".to_owned()];
    assert_eq!(select_among(&routes, &routes[0]), format!("0 {}", path(128)));
    assert_eq!(select_among(&routes, &format!("GET {}", path(100_000))), format!("1 {}", path(100_000)));
    for segments in [129, 100_000] {
        let error = format!("GET {}", path(segments)).parse::<Matcher>().unwrap_err();
        assert_eq!(error, "a route's path may have at most 128 segments");
    }
}

#[test]
fn a_parameter_may_have_a_literal_ending_and_the_longest_wins() {
    let routes = ["GET /i/{id}", "GET /i/{id}.gz", "GET /i/{id}.Jl.gz", "GET /i/all.gz", "POST /i/{id}:stop/now"];
    for (request, expected) in [
        ("GET /i/A.gz", "1 /i/A.gz"),
        ("GET /i/A%20b%2EJ%4c.GZ;v=1", "2 /i/A%20b.Jl.gz"),
        ("GET /i/ALL.gz", "3 /i/all.gz"),
        ("GET /i/.gz", "0 /i/.gz"),
        ("GET /i/.jl.gz", "1 /i/.jl.gz"),
        ("GET /i/a.gzip", "0 /i/a.gzip"),
        ("POST /i/a%3A%C5%BFtop/now", "4 /i/a:stop/now"),
        ("GET /i/a;.gz", "400"),
        ("GET /i/a%3Bx.GZ", "400"),
    ] {
        assert_eq!(select_among(&routes, request), expected, "{request}");
    }
    for path in ["/x{id}", "/{a}.{b}", "/{*rest}.gz", "/{id};x", "/{id}%3Bx", "/{id}.*"] {
        assert!(format!("GET {path}").parse::<Matcher>().is_err(), "{path}");
    }
}

/// How well `pattern` fits `path`, lowest first.
fn rank(pattern: &[&str], path: &[&str]) -> Option<Vec<u8>> {
    match (pattern, path) {
        ([], []) => Some(Vec::new()),
        (["{*r}"], [_, ..]) => Some(vec![2]),
        ([part, pattern @ ..], [segment, path @ ..]) if part == segment || *part == "{p}" => {
            Some([vec![u8::from(part != segment)], rank(pattern, path)?].concat())
        }
        _ => None,
    }
}

fn pattern() -> impl Strategy<Value = Vec<&'static str>> {
    (vec(select(&["a", "b", "{p}"][..]), 0..3), proptest::option::of(Just("{*r}")))
        .prop_map(|(parts, rest)| parts.into_iter().chain(rest).collect())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_most_specific_pattern_wins(patterns in vec(pattern(), 1..8), path in vec(select(&["a", "b", "c"][..]), 0..4)) {
        let routes: Vec<_> = patterns.iter().map(|parts| format!("GET /{}", parts.join("/"))).collect();
        let best = patterns.iter().enumerate().filter_map(|(index, parts)| Some((rank(parts, &path)?, index))).min();
        let expected = best.map_or("404".to_owned(), |(_, index)| format!("{index} /{}", path.join("/")));
        prop_assert_eq!(select_among(&routes, &format!("GET /{}", path.join("/"))), expected);
    }

    #[test]
    fn every_spelling_reaches_the_backend_as_configured(
        path in "/{1,3}(v|V|%76|%56)(1|%31)(;[a-z=]{0,3})?(/{1,3}|%2[fF])(s|S|%73|%C5%BF)[eE](a|%41)rch(;[a-z=]{0,3})?/{0,2}",
    ) {
        prop_assert_eq!(select_among(&ROUTES, &format!("GET {path}")), "0 /v1/Search");
    }

    #[test]
    fn an_ending_is_split_off_however_it_is_spelled(
        id in "([a-cJ2e.]|é|%2[5eE]|%C3%A9){0,5}x",
        ending in "(\\.|%2[eE])(j|J|%6A|%4a)(s|S|%73|%C5%BF)(;v=1|%3Bv)?",
    ) {
        prop_assert_eq!(select_among(&["GET /{id}.js"], &format!("GET /{id}{ending}")), format!("0 /{id}.js"));
    }

    #[test]
    fn no_backend_reads_another_route(
        start in select(&["/", "/a/", "/b/"][..]),
        rest in inputs::soup(&["/", "/", "a", "b", "B", "search", "%2F", ";", "%3b", ".", "%2e", "%", "%25", "é", "%5C", "%0A"], 6),
    ) {
        invariants::path(&format!("{start}{rest}"));
    }
}
