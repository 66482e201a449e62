//! The `curl` line that comes with a new key.

use http::Method;
use serde_json::json;

use super::prices;
use super::session::Customer;
use crate::config::{AuthSource, Route, Serve};
use crate::domain::form;
use crate::domain::path::Part;
use crate::domain::router::Matcher;

/// Calls the endpoint that is surest to succeed: the gateway's own, then a free one, with as little to fill in as can be.
/// `confined_to` is the key's routes.
pub fn curl(customer: &Customer, confined_to: &[String], secret: &str) -> Option<String> {
    let may_call = |route: &Route| {
        !route.public && !route.websocket && (confined_to.is_empty() || confined_to.contains(&route.name))
    };
    let routes = prices::offered(customer).filter(|(route, _)| may_call(route));
    let endpoints = routes.flat_map(|(route, matchers)| matchers.iter().map(move |matcher| (route, matcher)));
    let (route, matcher) = endpoints.min_by_key(|(route, matcher)| {
        let needs_input = route.reads_job.is_some() || route.serve == Some(Serve::Quote);
        let has_parameters = !matcher.pattern.parts.iter().all(|part| matches!(part, Part::Literal { .. }));
        let is_get = method(matcher) == Method::GET;
        (needs_input, has_parameters, !(is_get && route.serve.is_some()), route.cost.least(), !is_get)
    })?;

    let mut url =
        format!("{}{}", customer.site.portal.api_url, matcher.pattern.to_string().replace(['{', '}', '*'], ""));
    let mut words = vec!["curl".to_owned()];
    let header = |text: String| ["-H".to_owned(), quoted(&text)];
    let (method, mut body) = (method(matcher), None);
    let sources = customer.site.config.wire.auth_of(Some(route));
    match sources.iter().min_by_key(|source| source.body_field().is_some())? {
        AuthSource::Bearer => words.extend(header(format!("Authorization: Bearer {secret}"))),
        AuthSource::Basic => words.extend(["-u".to_owned(), quoted(&format!("{secret}:"))]),
        AuthSource::Header(name) => words.extend(header(format!("{name}: {secret}"))),
        AuthSource::Query(name) => url += &format!("?{}={secret}", form::encode(name)),
        AuthSource::Body(field) => {
            body = Some(field.as_str().rsplit('.').fold(json!(secret), |inner, key| json!({ key: inner })))
        }
    }
    match (method, body) {
        (Method::GET, None) => {}
        (Method::HEAD, _) => words.push("-I".to_owned()),
        (method, body) => {
            let body = body.unwrap_or_else(|| json!({})).to_string();
            words.extend(["-X".to_owned(), method.to_string(), "-d".to_owned(), quoted(&body)]);
            words.extend(header("Content-Type: application/json".to_owned()));
        }
    }
    words.push(quoted(&url));
    Some(words.join(" "))
}

fn method(matcher: &Matcher) -> Method {
    let methods = matcher.methods.iter().map(|method| method.clone().unwrap_or(Method::GET));
    methods.min_by_key(|method| *method != Method::GET).unwrap_or_default()
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
