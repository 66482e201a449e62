//! Generated requests, made of the spellings that matter.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

/// Up to `most` of the `pieces`, in any order.
pub fn soup(pieces: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    vec(select(pieces), 0..=most).prop_map(|pieces| pieces.concat())
}

pub fn space() -> impl Strategy<Value = &'static str> {
    select(&["", "", " ", "\r\n\t"][..])
}

pub const NAMES: &[&str] =
    &["limit", "LIMIT", r"\u006cimit", "pages", "Pages", "deep", "Deep", "a", "A", "q", "urls", "x", ""];

const SCALARS: &[&str] = &[
    "0",
    "1",
    "5",
    "20",
    "21",
    "-3",
    "2.50",
    "1E3",
    "12345678901234567890123",
    "null",
    "true",
    r#""5""#,
    r#""500""#,
    r#""\u0035\u0030""#,
    r#""""#,
    r#""é\"},\\""#,
    r#""&limit=99&""#,
];

/// JSON text with odd spacing, escapes and repeated names.
pub fn json_value() -> impl Strategy<Value = String> {
    select(SCALARS).prop_map(str::to_owned).prop_recursive(3, 24, 4, |inner| {
        let list = (vec(inner.clone(), 0..4), space()).prop_map(|(items, gap)| format!("[{gap}{}]", items.join(",")));
        prop_oneof![1 => list, 2 => object_of(inner)]
    })
}

pub fn json_object() -> impl Strategy<Value = String> {
    object_of(json_value())
}

fn object_of(values: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    let member = (select(NAMES), values, space(), space());
    let member = member.prop_map(|(name, value, a, b)| format!("{a}\"{name}\"{b}:{a}{value}{b}"));
    (vec(member, 0..5), space()).prop_map(|(members, gap)| format!("{{{}{gap}}}", members.join(",")))
}

pub fn form() -> impl Strategy<Value = String> {
    const NAMES: &[&str] = &[
        "limit",
        "LIMIT",
        "%6cimit",
        "limit[]",
        "pages",
        ".pages",
        "deep",
        "de%45p",
        "a.limit",
        "a%5Blimit%5D",
        "q[0][limit]",
        "urls",
        "x",
        "",
    ];
    const VALUES: &[&str] =
        &["", "=", "=5", "=20", "=21", "=%39%39", "=+99", "=-1", "=0", "=1e3", "=2.5", "=NaN", "=a=b", "=%ff", "=é"];
    let pair = (select(NAMES), select(VALUES), select(&["&", "&", ";"][..]));
    vec(pair, 0..6).prop_map(|pairs| {
        let mut text: String = pairs.into_iter().flat_map(<[&str; 3]>::from).collect();
        text.pop();
        text
    })
}
