//! Why a call or a page failed, and how that becomes HTTP.

use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use http::{HeaderValue, StatusCode, header};
use serde::Serialize;
use utoipa::ToSchema;

use crate::manage;
use crate::store::StoreError;

#[derive(Clone, Serialize, ToSchema)]
pub struct Failure {
    #[serde(skip)]
    pub status: StatusCode,
    /// For programs.
    #[schema(example = "invalid_request")]
    code: &'static str,
    /// For people. It names the field at fault, if there is one.
    pub message: String,
}

#[derive(Serialize, ToSchema)]
pub struct ErrorBody {
    error: Failure,
}

impl Failure {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", message)
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", message)
    }

    pub async fn no_such_path() -> Self {
        Self::not_found("there is nothing at this path; /openapi.json lists the API, and the console is at /console")
    }

    pub async fn no_such_method() -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "this path does not take this method")
    }
}

impl From<manage::Error> for Failure {
    fn from(error: manage::Error) -> Self {
        match error {
            manage::Error::Invalid(message) => Self::invalid(message),
            manage::Error::NotFound(message) => Self::not_found(message),
            manage::Error::Forbidden(message) => Self::forbidden(message),
            manage::Error::Conflict(message) => Self::new(StatusCode::CONFLICT, "conflict", message),
            manage::Error::Store(error) => error.into(),
        }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", format!("the database is unavailable: {error}"))
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = self.status;
        // A site finds the failure among the extensions, and shows it as a page.
        let mut response = (status, Extension(self.clone()), Json(ErrorBody { error: self })).into_response();
        if status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}
