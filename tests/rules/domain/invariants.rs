//! What holds for any input at all, judged by other parsers. The fuzz targets run this file too.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use http::Method;
use metergate::domain::clamp::{Clamp, Entitlement, Range, Rule, Rules};
use metergate::domain::json::{Document, Names};
use metergate::domain::limit::Limit;
use metergate::domain::payload::{Label, Payload};
use metergate::domain::router::{Router, Selection};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use serde_json::value::RawValue;
use url::form_urlencoded;

const CEILING: u64 = 20;
const MOST_URLS: usize = 2;
const SECRET: &str = "s3cr3t+/";

const ROUTES: [&str; 6] = ["/a/search", "/a/{id}", "/a/{id}/b", "/b/{*rest}", "/b/search", "/"];

static ROUTER: LazyLock<Router> = LazyLock::new(|| {
    let mut router = Router::default();
    for (index, path) in ROUTES.iter().enumerate() {
        router.add(&format!("GET {path}").parse().unwrap(), index).unwrap();
    }
    router
});

static CLAMPS: LazyLock<[Clamp; 6]> = LazyLock::new(|| {
    let number = |default| Rule::Number(Range { min: 1, ceiling: Some(CEILING), default });
    let rules = [
        ("limit", number(None)),
        ("pages", number(Some(7))),
        ("a.limit", number(None)),
        ("q[].limit", number(None)),
        ("urls", Rule::MaxItems(MOST_URLS as u64)),
        ("deep", Rule::Remove),
    ];
    rules.map(|(field, rule)| Clamp {
        field: field.parse().unwrap(),
        rules: Rules { standard: rule.clone(), extended: rule },
        by_plan: Vec::new(),
    })
});

/// A limit that can be read is shown in a way that reads the same.
pub fn rate(text: &str) {
    if let Ok(limit) = text.parse::<Limit>() {
        assert_eq!(limit.to_string().parse(), Ok(limit));
        assert_eq!(serde_json::from_value::<Limit>(serde_json::to_value(limit).unwrap()).unwrap(), limit);
        let count: String = text.trim().chars().take_while(|c| "0123456789,_".contains(*c)).collect();
        assert_eq!(limit.count(), count.replace([',', '_'], "").parse().ok());
    }
}

/// However a backend reads the forwarded path, it finds the route that was counted, or none.
pub fn path(sent: &str) {
    let Ok(Selection::Route(selected)) = ROUTER.select(&Method::GET, sent) else { return };
    let mut forwarded = String::new();
    selected.pattern.render(&selected.segments, &mut forwarded);
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().to_lowercase();
    let split_first: Vec<_> = forwarded.split('/').map(decode).collect();
    let decoded_first: Vec<_> = decode(&forwarded).split('/').map(str::to_owned).collect();
    let as_a_browser: Vec<_> = decode(&forwarded).replace('\n', "").split(['/', '\\']).map(str::to_owned).collect();
    for reading in [split_first, decoded_first, as_a_browser] {
        let names = reading.iter().filter_map(|segment| segment.split(';').next());
        let names: Vec<_> = names.filter(|name| !name.is_empty()).collect();
        assert!(names.iter().all(|name| !matches!(*name, "." | "..")), "{forwarded}");
        assert!(selected.route == 3 || !names.concat().contains('\\'), "outside a rest: {forwarded}");
        let route = match names[..] {
            ["a", "search"] => 0,
            ["a", _] => 1,
            ["a", _, "b"] => 2,
            ["b", "search"] => 4,
            ["b", _, ..] => 3,
            [] => 5,
            _ => continue,
        };
        assert_eq!(route, selected.route, "{sent} was forwarded as {forwarded}");
    }
}

/// What is forwarded is within every ceiling, and clamping it again changes nothing.
pub fn request(query: &str, body: &[u8], content_type: &str) {
    let Some((query, body)) = clamp(query, body, content_type) else { return };
    assert_form_is_within(&query);
    match serde_json::from_str(body.trim_start_matches('\u{feff}')) {
        Ok(document) if content_type.contains("form") => {
            assert_json_is_within(&document);
            assert_form_is_within(&body);
        }
        Ok(document) => assert_json_is_within(&document),
        Err(_) if content_type.contains("form") => assert_form_is_within(&body),
        Err(_) => {}
    }
    if let Some(again) = clamp(&query, body.as_bytes(), content_type) {
        assert_eq!(again, (query, body));
    }
}

pub fn clamp(query: &str, body: &[u8], content_type: &str) -> Option<(String, String)> {
    let mut payload = Payload::read(query, body, Label { content_type, ..Label::default() }).ok()?;
    payload.scrub(SECRET.as_bytes()).ok()?;
    payload.escape_semicolons(CLAMPS.iter().map(|clamp| &clamp.field));
    for clamp in CLAMPS.iter() {
        clamp.apply(&mut payload, Entitlement::default()).ok()?;
        // What is remembered of an edited body is what parsing it afresh gives.
        if let Ok(Some(document)) = payload.document() {
            assert_read_alike(&document, &Document::parse(document.source).unwrap(), document.root());
        }
    }
    Some((payload.query.into_owned(), payload.body.to_string()))
}

fn assert_read_alike<'a>(one: &Document<'a>, other: &Document<'a>, value: &'a str) {
    assert!(one.members(value).eq(other.members(value)) && one.each(value).eq(other.each(value)), "{value}");
    assert_eq!(one.length(value), other.length(value), "{value}");
    for name in ["limit", "pages", "deep", "a", "q"] {
        let by_name = one.members(value).filter(|member| member.is_named(name, Names::AnyCase));
        assert!(one.named(value, name, Names::AnyCase).eq(by_name), "{name} in {value}");
    }
    let elements = one.each(value).filter(|_| value.starts_with('['));
    one.members(value)
        .map(|member| member.value)
        .chain(elements)
        .for_each(|inner| assert_read_alike(one, other, inner));
}

/// A text is valid if serde_json says so, and has the members and elements that it finds.
pub fn json(text: &str) {
    let strict = serde_json::from_str::<&RawValue>(text.strip_prefix('\u{feff}').unwrap_or(text));
    let document = Document::parse(text);
    assert_eq!(document.as_ref().ok().map(Document::root), strict.ok().map(RawValue::get), "{text:?}");
    if let Ok(document) = document {
        assert_read_strictly(&document, document.root());
    }
}

fn assert_read_strictly<'a>(document: &Document<'a>, value: &'a str) {
    let elements = serde_json::from_str::<Vec<&RawValue>>(value).ok();
    assert_eq!(document.length(value), elements.as_ref().map(Vec::len), "{value}");
    if let Some(elements) = elements {
        assert!(document.each(value).eq(elements.iter().map(|element| element.get())), "{value}");
        elements.iter().for_each(|element| assert_read_strictly(document, element.get()));
    }
    for (name, last) in serde_json::from_str::<BTreeMap<String, &RawValue>>(value).unwrap_or_default() {
        let found = document.named(value, &name, Names::Exact).last();
        assert_eq!(found.map(|member| member.value), Some(last.get()), "{name} in {value}");
        assert_read_strictly(document, last.get());
    }
}

fn is_within(number: Option<f64>) -> bool {
    number.is_some_and(|number| (1.0..=CEILING as f64).contains(&number))
}

fn assert_form_is_within(form: &str) {
    let mut urls = 0;
    for (name, value) in form_urlencoded::parse(form.replace(';', "&").as_bytes()) {
        match name.to_lowercase().as_str() {
            "limit" | "pages" | "a.limit" | "a[limit]" | "q[0][limit]" | "q[].limit" => {
                assert!(is_within(value.parse().ok()), "{name} in {form}");
            }
            "deep" | "deep[]" | "limit[]" => panic!("{name} in {form}"),
            "urls" | "urls[]" => urls += 1,
            _ => {}
        }
    }
    assert!(urls <= MOST_URLS, "{form}");
}

fn named<'a>(object: &'a Value, wanted: &'a str) -> impl Iterator<Item = &'a Value> {
    let members = object.as_object().into_iter().flatten();
    members.filter(move |(name, _)| name.to_lowercase() == wanted).map(|(_, value)| value)
}

fn assert_json_is_within(document: &Value) {
    let elements = named(document, "q").filter_map(Value::as_array).flatten();
    let holders = named(document, "a").chain(elements).chain([document]);
    for value in holders.flat_map(|holder| named(holder, "limit")).chain(named(document, "pages")) {
        assert!(is_within(value.as_f64().or_else(|| value.as_str()?.parse().ok())), "{document}");
    }
    assert!(!document.is_object() || document.get("pages").is_some(), "{document}");
    assert_eq!(named(document, "deep").count(), 0, "{document}");
    assert!(named(document, "urls").filter_map(Value::as_array).all(|urls| urls.len() <= MOST_URLS), "{document}");
}
