//! Lets only operators through to the pages, and shows failures as pages.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::Request;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::request::Parts;
use http::{Method, StatusCode};
use maud::{Markup, html};
use tokio::time::timeout;

use super::session::{Operator, Seen};
use super::{FRAME, HOME, STATUS_PAGES, layout, sign_in};
use crate::admin::{App, State};
use crate::store::{self, StoreError};
use crate::web::failure::Failure;
use crate::web::input::read_body;
use crate::web::{resubmit, widgets};

/// How long a status page waits for a database that may be the very thing that is wrong.
const STATUS_TIMEOUT: Duration = Duration::from_secs(1);

pub async fn for_operators(
    app: App,
    Extension(seen): Extension<Arc<Seen>>,
    request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let (mut head, body) = request.into_parts();
    let body = read_body(Request::from_parts(head.clone(), body)).await?;
    let (operator, failure) = match identify(&app, &seen, &head).await {
        Ok(Some(operator)) => {
            head.extensions.insert(operator.clone());
            let mut response = next.run(Request::from_parts(head.clone(), body.clone().into())).await;
            let Some(failure) = response.extensions_mut().remove::<Failure>() else { return Ok(response) };
            (Some(operator), failure)
        }
        Err(error) if !is_status_page(&head) => (seen.recall(&app, &head.headers), error.into()),
        _ => {
            let wanted = head.uri.path_and_query().map_or(HOME, |target| target.as_str());
            let lost = (head.method == Method::POST).then_some("You were signed out, so nothing was changed.");
            return Ok(sign_in::page(&app, wanted, lost).await);
        }
    };
    let (title, content) = (failure.status.canonical_reason().unwrap_or_default(), explain(&failure, &head, &body));
    let page = match operator {
        Some(operator) => layout::page(&operator, "", title, html! { div.heading { h1 { (title) } } (content) }),
        None => FRAME.bare(title, content),
    };
    Ok((failure.status, page).into_response())
}

async fn identify(state: &State, seen: &Seen, head: &Parts) -> store::Result<Option<Operator>> {
    let lookup = Operator::of(state, &head.headers);
    let found = match seen.recall(state, &head.headers).filter(|_| is_status_page(head)) {
        Some(known) => timeout(STATUS_TIMEOUT, lookup).await.unwrap_or(Err(StoreError::Timeout)).unwrap_or(Some(known)),
        None => lookup.await?,
    };
    match &found {
        Some(operator) => seen.remember(state, operator),
        None => seen.forget(&head.headers),
    }
    Ok(found)
}

fn is_status_page(head: &Parts) -> bool {
    head.method == Method::GET && STATUS_PAGES.contains(&head.uri.path())
}

fn explain(failure: &Failure, head: &Parts, body: &[u8]) -> Markup {
    html! {
        @if head.method == Method::POST && failure.status == StatusCode::SERVICE_UNAVAILABLE {
            (resubmit::notice(failure))
            (resubmit::form(head.uri.path(), body))
        } @else {
            (widgets::complaint(&failure.message))
        }
    }
}
