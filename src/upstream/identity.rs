//! The headers that tell a backend who is calling.

use std::borrow::Cow;

use bytes::BytesMut;
use http::header::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::domain::account::Caller;
use crate::domain::id::RequestId;

const ACCOUNT: HeaderName = HeaderName::from_static("x-metergate-account");
const TOKEN: HeaderName = HeaderName::from_static("x-metergate-token");
const PLAN: HeaderName = HeaderName::from_static("x-metergate-plan");
const EXTENDED: HeaderName = HeaderName::from_static("x-metergate-extended");
const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// With everything outside ASCII, which backends would read in different ways.
const ESCAPED_IN_NAMES: &AsciiSet = &CONTROLS.add(b'%');

pub fn identify(headers: &mut HeaderMap, caller: Option<&Caller>, request: RequestId) {
    // The values share one allocation.
    let mut buffer = BytesMut::with_capacity(128);
    let mut set = |name, value: &[u8]| {
        buffer.extend_from_slice(value);
        if let Ok(value) = HeaderValue::from_maybe_shared(buffer.split().freeze()) {
            headers.insert(name, value);
        }
    };
    set(REQUEST_ID, request.as_bytes());
    if let Some(Caller { account, token }) = caller {
        set(ACCOUNT, Cow::from(utf8_percent_encode(&account.name, ESCAPED_IN_NAMES)).as_bytes());
        set(TOKEN, &token.id.text());
        set(PLAN, account.plan.as_bytes());
        headers.insert(EXTENDED, HeaderValue::from_static(if account.extended { "true" } else { "false" }));
    }
}
