//! A sample scraping backend. It makes its results up, fetches nothing, and knows nothing of tokens or credits.

use std::time::SystemTime;

use axum::body::Bytes;
use axum::extract::{Path, RawQuery};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::domain::scalar;
use crate::domain::time::{self, Millis};

/// It may be called without a gateway's ceilings in front of it.
const MOST_RESULTS: u64 = 1000;
/// Every site has this many pages, so a crawl that asks for more delivers less and is refunded the rest.
const PAGES_IN_A_SITE: u64 = 12;
const TIME_FOR_A_PAGE: Millis = 250;

type Failure = (StatusCode, Json<Value>);
type Response = Result<Json<Value>, Failure>;

#[derive(Deserialize)]
#[serde(default)]
struct Fields {
    q: String,
    url: String,
    #[serde(deserialize_with = "scalar::deserialize")]
    limit: u64,
}

pub fn router() -> Router {
    Router::new()
        .route("/v1/search", get(search).post(search))
        .route("/v1/scrape", post(scrape))
        .route("/v1/crawl", post(crawl))
        .route("/v1/jobs/{id}", get(job))
}

async fn search(query: RawQuery, body: Bytes) -> Response {
    let Fields { q, limit, .. } = Fields::read(query, &body)?;
    let results: Vec<_> = (1..=limit.min(MOST_RESULTS)).map(|rank| format!("https://example.com/{rank}")).collect();
    Ok(Json(json!({ "q": q, "count": results.len(), "results": results })))
}

/// Fails for a URL with `blocked` in it.
async fn scrape(query: RawQuery, body: Bytes) -> Response {
    let url = Fields::read(query, &body)?.with_url()?.url;
    if url.contains("blocked") {
        return Err(failure(StatusCode::BAD_GATEWAY, "the site blocked the scraper"));
    }
    Ok(Json(json!({ "url": url, "title": "A sample page", "text": "This text stands in for the page's own." })))
}

/// The id holds all there is to know about the job, so nothing is stored and a restart loses nothing.
async fn crawl(query: RawQuery, body: Bytes) -> Response {
    let pages = Fields::read(query, &body)?.with_url()?.limit.min(PAGES_IN_A_SITE);
    Ok(Json(json!({ "jobId": format!("{:x}-{pages:x}-{:x}", now(), rand::random::<u32>()) })))
}

async fn job(Path(id): Path<String>) -> Response {
    let numbers: Option<Vec<_>> = id.split('-').map(|part| i64::from_str_radix(part, 16).ok()).collect();
    let Some(&[started, pages, _]) = numbers.as_deref() else {
        return Err(failure(StatusCode::NOT_FOUND, "there is no such job"));
    };
    let crawled = ((now() - started) / TIME_FOR_A_PAGE).clamp(0, pages);
    Ok(Json(json!({ "status": if crawled == pages { "completed" } else { "running" }, "pages": crawled })))
}

impl Default for Fields {
    fn default() -> Self {
        Self { q: String::new(), url: String::new(), limit: 3 }
    }
}

impl Fields {
    /// From a JSON body, or with none from the query.
    fn read(RawQuery(query): RawQuery, body: &[u8]) -> Result<Self, Failure> {
        let fields = match body {
            [] => serde_urlencoded::from_str(&query.unwrap_or_default()).map_err(|error| error.to_string()),
            _ => serde_json::from_slice(body).map_err(|error| format!("the body must be a JSON object: {error}")),
        };
        fields.map_err(|problem| failure(StatusCode::BAD_REQUEST, &problem))
    }

    fn with_url(self) -> Result<Self, Failure> {
        if self.url.is_empty() { Err(failure(StatusCode::BAD_REQUEST, "`url` is required")) } else { Ok(self) }
    }
}

fn failure(status: StatusCode, message: &str) -> Failure {
    (status, Json(json!({ "error": message })))
}

fn now() -> Millis {
    time::since_epoch(SystemTime::now())
}
