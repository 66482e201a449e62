//! The demo's accounts, and some real requests of theirs, so that the console has something to show.

use std::net::SocketAddr;

use anyhow::Context;
use bytes::Bytes;
use http::{Request, header};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use serde_json::{Value, from_value, json};
use tokio::net::TcpStream;

use crate::config::Config;
use crate::manage::Actor;
use crate::manage::credits::{self, Grant};
use crate::manage::{accounts, tokens};
use crate::store::Store;

pub struct Customers {
    /// The secret of `acme`, which has credits.
    pub funded: String,
    /// The secret of `trial`, which has none, and a low limit.
    pub trial: String,
    /// A crawl of `acme`'s.
    pub job: String,
}

impl Customers {
    pub async fn create(store: &Store, config: &Config, gateway: SocketAddr) -> anyhow::Result<Self> {
        let open = async |account: Value, credits: i64| {
            let name = accounts::create(store, &Actor::CLI, config, from_value(account)?).await?.name;
            if credits > 0 {
                let grant = Grant { credits, reference: "welcome".to_owned(), expires: Default::default() };
                credits::grant(store, &Actor::CLI, config, &name, grant).await?;
            }
            anyhow::Ok(
                tokens::create(store, &Actor::CLI, config, &name, from_value(json!({ "name": "demo" }))?).await?.secret,
            )
        };
        let funded = open(json!({ "name": "acme" }), 1000).await?;
        let busy = open(json!({ "name": "globex", "plan": "pro", "extended": true }), 50_000).await?;
        let hasty = open(json!({ "name": "initech", "limits": { "create": "5/min" } }), 20).await?;
        let trial = open(json!({ "name": "trial", "limits": { "create": "3/min" } }), 0).await?;

        for (secret, scrapes) in [(&funded, 8), (&busy, 40), (&hasty, 8)] {
            for page in 1..=scrapes {
                let site = if page % 7 == 0 { "blocked.example" } else { "example.com" };
                post(gateway, secret, "/v1/scrape", json!({ "url": format!("https://{site}/{page}") })).await?;
                post(gateway, secret, "/v1/search", json!({ "q": "rust" })).await?;
            }
        }
        let crawl = post(gateway, &funded, "/v1/crawl", json!({ "url": "https://example.com", "limit": 20 })).await?;
        let job = crawl["jobId"].as_str().with_context(|| format!("the sample crawl got {crawl}"))?;
        Ok(Self { funded, trial, job: job.to_owned() })
    }
}

async fn post(gateway: SocketAddr, secret: &str, path: &str, body: Value) -> anyhow::Result<Value> {
    let request = Request::post(path)
        .header(header::HOST, gateway.to_string())
        .header(header::AUTHORIZATION, format!("Bearer {secret}"))
        .header(header::CONTENT_TYPE, "application/json")
        .body(Full::<Bytes>::from(body.to_string()))?;
    let socket = TokioIo::new(TcpStream::connect(gateway).await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(socket).await?;
    tokio::spawn(connection);
    let response = sender.send_request(request).await?.into_body().collect().await?;
    Ok(serde_json::from_slice(&response.to_bytes())?)
}
