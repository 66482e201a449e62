//! What the demo prints: things to try, each a whole command.

use std::net::SocketAddr;

use serde::Serialize;

use super::customers::Customers;

#[derive(Serialize)]
pub struct Tour {
    gateway: String,
    console: String,
    /// Signs in as `acme`.
    portal: String,
    admin_token: String,
    secret: String,
    config: String,
    steps: Vec<Step>,
}

#[derive(Serialize)]
struct Step {
    shows: &'static str,
    command: String,
}

impl Tour {
    pub fn new(
        gateway: SocketAddr,
        admin: SocketAddr,
        portal: String,
        admin_token: String,
        config: String,
        customers: Customers,
    ) -> Self {
        let Customers { funded, trial, job } = customers;
        let gateway = format!("http://{gateway}");
        let get = |secret: &str, path: &str| format!(r"curl -si -w '\n' -H 'X-Api-Key: {secret}' '{gateway}{path}'");
        let post = |secret: &str, path: &str, body: &str| format!("{} -d '{body}'", get(secret, path));
        let page = r#"{"url": "https://example.com"}"#;
        let steps = [
            ("A search. X-RateLimit-Remaining counts down.", get(&funded, "/v1/search?q=rust")),
            (
                "Ask for 500 results and get the ceiling, 5. X-Clamped says so.",
                get(&funded, "/v1/search?q=rust&limit=500"),
            ),
            ("A scrape is charged 5 credits: see X-Credits-Charged.", post(&funded, "/v1/scrape", page)),
            (
                "An option can change the price: with render_js it is 15.",
                post(&funded, "/v1/scrape", r#"{"url": "https://example.com", "render_js": true}"#),
            ),
            ("A scrape that fails is free.", post(&funded, "/v1/scrape", r#"{"url": "https://blocked.example"}"#)),
            ("An account with no credits gets 402.", post(&trial, "/v1/scrape", page)),
            ("It may search 3 times a minute, so the fourth gets 429.", get(&trial, "/v1/search?q=[1-4]&limit=1")),
            (
                "A crawl is a job. It holds 50 credits, finds 12 pages, and the rest comes back.",
                post(&funded, "/v1/crawl", r#"{"url": "https://example.com", "limit": 50}"#),
            ),
            ("Poll a job: this earlier one, or the jobId that you just got.", get(&funded, &format!("/v1/jobs/{job}"))),
            ("The balance, from the gateway itself.", get(&funded, "/v1/balance")),
        ];
        let steps = steps.into_iter().map(|(shows, command)| Step { shows, command }).collect();
        Self { console: format!("http://{admin}/console"), gateway, portal, admin_token, secret: funded, config, steps }
    }

    pub fn describe(&self) -> String {
        let Self { gateway, console, portal, admin_token, config, .. } = self;
        let steps: Vec<_> = self.steps.iter().map(|Step { shows, command }| format!("# {shows}\n{command}")).collect();
        format!(
            "metergate is at {gateway}, in front of a sample scraping backend. Try these in another terminal.\n\n\
             {}\n\n\
             Portal:       {portal}\n\
             Console:      {console}\n\
             Admin token:  {admin_token}\n\
             Commands:     metergate --config {config} account list\n\n\
             Ctrl-C stops the demo and removes its data.",
            steps.join("\n\n")
        )
    }
}
