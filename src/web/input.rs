//! Reading paths, queries and bodies. Whatever is wrong with one is a 4xx that names the field.

use std::error::Error;
use std::fmt::Display;

use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use bytes::Bytes;
use http::StatusCode;
use http::request::Parts;
use serde::de::DeserializeOwned;
use tower_http::timeout::TimeoutError;

use super::failure::Failure;
use super::{BODY_TIMEOUT, LARGEST_BODY};

/// The path's one parameter.
pub struct Named(pub String);

pub struct Query<T>(pub T);

/// A JSON object, whatever the Content-Type says, since `curl -d` calls everything a form. No body is `{}`.
pub struct Body<T>(pub T);

impl<S: Send + Sync> FromRequestParts<S> for Named {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Failure> {
        let path = Path::<Vec<(String, String)>>::from_request_parts(parts, state).await;
        let (field, text) = path.map_err(|error| Failure::invalid(error.body_text()))?.0.pop().unwrap_or_default();
        refuse_nul(&field, &text).map(|()| Self(text))
    }
}

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
        read_form(parts.uri.query().unwrap_or_default().as_bytes()).map(Self)
    }
}

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &S) -> Result<Self, Failure> {
        let bytes = read_body(request).await?;
        let json = match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii() {
            [] => b"{}",
            json @ [b'{', ..] => json,
            // Serde would take a list for the fields in order.
            _ => return Err(Failure::invalid("the body must be a JSON object")),
        };
        let mut reader = serde_json::Deserializer::from_slice(json);
        let value = serde_path_to_error::deserialize(&mut reader).map_err(|error| {
            if error.inner().is_data() { naming_the_field(&error) } else { not_json(naming_the_field(&error)) }
        });
        let value = value.map_err(Failure::invalid)?;
        reader.end().map_err(|error| Failure::invalid(not_json(error)))?;
        Ok(Self(value))
    }
}

pub async fn read_body(request: Request) -> Result<Bytes, Failure> {
    Bytes::from_request(request, &()).await.map_err(|error| {
        let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
        if error.status() == StatusCode::PAYLOAD_TOO_LARGE {
            Failure::new(error.status(), "body_too_large", format!("the body is over {LARGEST_BODY} bytes"))
        } else if causes.any(<dyn Error>::is::<TimeoutError>) {
            Failure::new(
                StatusCode::REQUEST_TIMEOUT,
                "timeout",
                format!("the body took over {BODY_TIMEOUT:?} to arrive"),
            )
        } else {
            Failure::invalid("the body broke off")
        }
    })
}

/// Reads a query string, or what a browser posts.
pub fn read_form<T: DeserializeOwned>(encoded: &[u8]) -> Result<T, Failure> {
    let pairs = url::form_urlencoded::parse(encoded);
    for (field, text) in pairs {
        refuse_nul(&field, &text)?;
        // The parser puts this character in place of bytes that are not UTF-8.
        if text.contains(char::REPLACEMENT_CHARACTER) {
            return Err(Failure::invalid(format!("`{field}`: is not percent-encoded UTF-8")));
        }
    }
    let read = serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs));
    read.map_err(|error| Failure::invalid(naming_the_field(&error)))
}

/// PostgreSQL cannot even search for a text that holds one.
fn refuse_nul(field: &str, text: &str) -> Result<(), Failure> {
    if text.contains('\0') {
        Err(Failure::invalid(format!("`{field}`: must not hold a NUL character")))
    } else {
        Ok(())
    }
}

fn naming_the_field(error: &serde_path_to_error::Error<impl Display>) -> String {
    match error.path().to_string().as_str() {
        "." | "?" => error.inner().to_string(),
        field => format!("`{field}`: {}", error.inner()),
    }
}

fn not_json(problem: impl Display) -> String {
    format!("the body is not JSON: {problem}")
}
