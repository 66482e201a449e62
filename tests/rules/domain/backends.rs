//! The backend runs what was priced, however it parses a request. The fuzz targets run this file too.

use std::fmt;
use std::sync::LazyLock;

use http::HeaderMap;
use metergate::domain::condition::{Condition, Facts, Source, Test, TestSet};
use metergate::domain::host::{Host, HostPattern};
use metergate::domain::literal::Literal;
use metergate::domain::payload::{Format, Label, Payload};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

static RULES: LazyLock<(TestSet, [Condition; 6])> = LazyLock::new(|| {
    let (mut tests, is) = (TestSet::default(), |value| Test::Is(Literal::new(&value).unwrap()));
    let conditions = [
        ("js", is(json!(true))),
        ("a.js", is(json!(true))),
        ("proxy", is(json!("premium"))),
        ("wait", Test::Above(30.0)),
        ("url", Test::Host("shop.example".parse().unwrap())),
        ("formats[]", is(json!("json"))),
    ]
    .map(|(field, test)| {
        let id = tests.add_test(&Source::Field(field.parse().unwrap()), test);
        Condition { alternatives: vec![vec![vec![id]]], plans: Vec::new() }
    });
    (tests, conditions)
});

/// One way to parse a request.
#[derive(Clone, Copy, Debug)]
struct Backend {
    first_wins: bool,
    /// It ignores letter case and outer spaces, and takes `1`, `yes` and `on` for true.
    is_lenient: bool,
    splits_at_semicolons: bool,
    /// It looks in the query before the body.
    merges: bool,
}

/// An object's members, repeats included.
struct Members(Vec<(String, Box<RawValue>)>);

impl<'de> Deserialize<'de> for Members {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

impl Backend {
    fn is(self, sent: &str, wanted: &str) -> bool {
        if self.is_lenient { sent.trim().to_lowercase() == wanted } else { sent == wanted }
    }

    fn pick<T>(self, mut values: impl Iterator<Item = T>) -> Option<T> {
        if self.first_wins { values.next() } else { values.last() }
    }

    fn in_form(self, form: &str, name: &str) -> Vec<String> {
        let form = if self.splits_at_semicolons { form.replace(';', "&") } else { form.to_owned() };
        let pairs = form_urlencoded::parse(form.as_bytes());
        pairs.filter(|(sent, _)| self.is(sent, name)).map(|(_, value)| value.into_owned()).collect()
    }

    /// `None` if it cannot parse the body, and so runs nothing.
    fn in_json(self, body: &str, name: &str) -> Option<Vec<String>> {
        let mut text = body.trim_start_matches('\u{feff}').to_owned();
        for step in name.split('.') {
            let Members(members) = serde_json::from_str(&text)
                .or_else(|error| if text.trim_start().starts_with('{') { Err(error) } else { Ok(Members(Vec::new())) })
                .ok()?;
            let found = self.pick(members.into_iter().filter(|(sent, _)| self.is(sent, step)));
            text = found.map_or("null".to_owned(), |(_, value)| value.get().to_owned());
        }
        let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        Some(match serde_json::from_str(&text).ok()? {
            Value::Null => Vec::new(),
            Value::Array(list) => list.iter().map(as_text).collect(),
            value => vec![as_text(&value)],
        })
    }

    /// Which of the conditions hold for the work that it does.
    fn runs(self, Payload { query, body, format, .. }: &Payload) -> Option<[bool; 6]> {
        let all = |name| match format {
            Format::Absent => Some(self.in_form(query, name)),
            _ if self.merges && !self.in_form(query, name).is_empty() => Some(self.in_form(query, name)),
            Format::Form => Some(self.in_form(body, name)),
            Format::Json | Format::JsonSentAsForm => self.in_json(body, name),
        };
        let one = |name| Some(self.pick(all(name)?.into_iter()).unwrap_or_default());
        let is_on = |text: String| {
            self.is(&text, "true") || (self.is_lenient && ["1", "yes", "on"].iter().any(|word| self.is(&text, word)))
        };
        Some([
            is_on(one("js")?),
            is_on(one("a.js")?),
            self.is(&one("proxy")?, "premium"),
            one("wait")?.trim().parse().is_ok_and(|wait: f64| wait > 30.0),
            host_for_a_browser(&one("url")?).is_some_and(|host| format!(".{host}").ends_with(".shop.example")),
            all("formats")?.iter().any(|format| self.is(format, "json")),
        ])
    }
}

fn host_for_a_browser(text: &str) -> Option<String> {
    let whole = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = whole.or_else(|| Url::parse(&format!("https://{}", text.trim_matches(' '))).ok())?;
    Some(url.host_str()?.trim_end_matches('.').to_owned())
}

/// Returns which conditions fit, unless the request is refused.
pub fn priced(query: &str, body: &[u8], content_type: &str) -> Option<[bool; 6]> {
    let (tests, conditions) = &*RULES;
    let mut payload = Payload::read(query, body, Label { content_type, ..Label::default() }).ok()?;
    payload.escape_semicolons(tests.fields());
    payload.escape_values(tests.fields());
    let reading = tests.read(&mut payload, &HeaderMap::new()).ok()?;
    let priced = conditions.each_ref().map(|when| when.fits(Facts { tests, reading: &reading, plan: "" }));
    // Not every backend reads `a[js]`, `formats[]` or `formats.0`. One that does not does less, and never more.
    let has_notation = [query, &*payload.body].iter().any(|text| {
        let text = text.replace(';', "&");
        form_urlencoded::parse(text.as_bytes()).any(|(name, _)| name.contains('[') || name.starts_with("formats."))
    }) && (payload.format == Format::Form || !query.is_empty());
    for bits in 0..16 {
        let [first_wins, is_lenient, splits_at_semicolons, merges] = [1, 2, 4, 8].map(|bit| bits & bit != 0);
        let backend = Backend { first_wins, is_lenient, splits_at_semicolons, merges };
        let Some(runs) = backend.runs(&payload) else { continue };
        let agrees = runs.iter().zip(priced).all(|(runs, priced)| *runs == priced || (priced && has_notation));
        assert!(agrees, "{backend:?} runs {runs:?} for {priced:?}: ?{} {}", payload.query, &*payload.body);
    }
    Some(priced)
}

/// A URL that is accepted has the host that a browser gives it, and the `http` crate too if that can read it.
pub fn url(text: &str) {
    let Ok(host) = Host::of_url(text) else { return };
    let fits =
        |name: &str| name.parse::<HostPattern>().ok().is_none_or(|pattern| name == "private" || pattern.fits(&host));
    let browser = host_for_a_browser(text).unwrap();
    assert!(browser.contains('*') || fits(&browser), "{text}");
    assert!(browser.ends_with(&host.site()), "{text}");
    if let Some(name) =
        text.parse::<http::Uri>().ok().filter(|uri| uri.scheme().is_some()).as_ref().and_then(http::Uri::host)
    {
        assert!(name.contains('*') || name.eq_ignore_ascii_case("private") || fits(name), "{text}");
    }
}
