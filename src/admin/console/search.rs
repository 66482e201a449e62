//! The search box. It takes whatever a customer's message holds: a name, an email, an id, a reference or a secret.
//!
//! Its form is posted, and only text that has matched something other than a secret is ever put in a URL.

use axum::extract::Request;
use axum::response::{IntoResponse, Redirect, Response};
use http::StatusCode;
use maud::{Markup, html};
use serde::Deserialize;

use super::session::Operator;
use super::widgets::{self, account_path, card, counted, moment, table};
use super::{accounts, layout};
use crate::admin::{App, State};
use crate::domain::form;
use crate::domain::id::{RequestId, TokenId};
use crate::domain::search::{terms, unwrapped};
use crate::domain::secret::{self, SecretHash};
use crate::domain::time;
use crate::store::Session;
use crate::store::search::{AccountFilter, FoundGrant, FoundJob};
use crate::web::failure::Failure;
use crate::web::input::{Query, read_body, read_form};

/// A reference such as `opening` can be every account's.
const MOST_OF_A_KIND: usize = 20;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Search {
    q: String,
    /// The list of accounts sends it, even if it is empty. There, a whole name also finds the longer ones.
    plan: Option<String>,
}

struct Match {
    what: &'static str,
    label: Markup,
    path: String,
}

pub async fn by_link(app: App, operator: Operator, Query(search): Query<Search>) -> Result<Response, Failure> {
    respond(&app, &operator, search).await
}

/// It changes nothing, so it needs no proof of where the form came from.
pub async fn by_form(app: App, operator: Operator, request: Request) -> Result<Response, Failure> {
    respond(&app, &operator, read_form(&read_body(request).await?)?).await
}

async fn respond(state: &State, operator: &Operator, search: Search) -> Result<Response, Failure> {
    let matches = find(state, &search).await?;
    if let [only] = &matches[..] {
        return Ok(Redirect::to(&only.path).into_response());
    }
    let rows = html! {
        @for Match { what, label, path } in &matches { tr { td.soft { (what) } td.name { a href=(path) { (label) } } } }
    };
    let status = if matches.is_empty() { StatusCode::NOT_FOUND } else { StatusCode::OK };
    let content = html! {
        div.heading { h1 { "Search" } }
        (card("Results", "", table(html! { th { "Found" } th {} }, rows, why_nothing(&search))))
    };
    Ok((status, layout::page(operator, "", "Search", content)).into_response())
}

async fn find(state: &State, Search { q, plan }: &Search) -> Result<Vec<Match>, Failure> {
    let (mut db, terms) = (state.store.session().await?, terms(q));
    if let Some(token) = token_in(&mut db, &terms).await? {
        return Ok(vec![token]);
    }
    let mut whole: Vec<_> =
        [q.trim(), unwrapped(q)].into_iter().filter(|text| !text.contains(char::is_control)).collect();
    whole.dedup_by(|bare, typed| bare == typed || bare.is_empty());
    for name in whole.iter().filter(|_| plan.is_none()) {
        if db.account_named(name).await?.is_some() {
            return Ok(vec![Match::account(name)]);
        }
    }
    let (mut matches, plan) = (Vec::new(), plan.as_deref().unwrap_or_default());
    for search in whole {
        let filter = AccountFilter { search, plan, email: "" };
        if search.is_empty() || !db.accounts_from("", filter, 1).await?.is_empty() {
            let label = html! { "With " bdi { "“" (search) "”" } " in their names" };
            matches.push(Match { what: "Accounts", label, path: accounts::list_path(search, plan) });
            break;
        }
    }
    let config = state.config.load_full();
    let keys: Vec<_> = config.jobs.keys().flat_map(|kind| terms.iter().map(move |id| (kind.as_str(), *id))).collect();
    matches.extend(db.jobs_with_owners(&keys).await?.into_iter().map(Match::job));
    for term in terms {
        matches.extend(term.to_ascii_lowercase().parse().ok().map(Match::request));
        matches.extend(db.grants_with_ref(term, MOST_OF_A_KIND as i64).await?.into_iter().map(Match::grant));
        if term.contains('@') {
            let found = db.accounts_from("", AccountFilter { email: term, plan, search: "" }, MOST_OF_A_KIND).await?;
            matches.extend(found.iter().map(|stored| Match::account(&stored.account.name)));
        }
    }
    Ok(matches)
}

/// The first token whose secret or id is among the terms.
async fn token_in(db: &mut Session, terms: &[&str]) -> Result<Option<Match>, Failure> {
    for term in terms {
        let token = match term.to_ascii_lowercase().parse::<TokenId>() {
            Ok(id) => db.token(id).await?,
            Err(()) => db.token_with_secret(SecretHash::of(term.as_bytes())).await?,
        };
        if let Some(token) = token {
            let path = widgets::token_path(&db.account_name(token.account).await?, &token.id.to_string());
            return Ok(Some(Match { what: "Token", label: html! { code { (token.id) } }, path }));
        }
    }
    Ok(None)
}

/// It does not repeat the text, which may be a secret.
fn why_nothing(search: &Search) -> &'static str {
    let has = |prefix| terms(&search.q).iter().any(|term| term.starts_with(prefix));
    if has(secret::PREFIX) {
        "No token has that secret. Either it is incomplete, or it was replaced by a rotation and no longer works."
    } else if has("req_") {
        "That is not a whole request id, which is req_ and 28 hex digits."
    } else if has("tok_") {
        "There is no token with that id, which is tok_ and 16 hex digits."
    } else {
        "No account has that in its name, and it is no email, secret, job id or payment's reference."
    }
}

/// The page of a request that is not in the ledger. Its id still says when it arrived.
pub fn unrecorded_request(operator: &Operator, id: RequestId) -> Markup {
    let facts = html! {
        dl.facts {
            dt { "Charged" } dd { strong { "Nothing" } }
            dt { "Time" } dd { (moment(time::timestamp(id.time()))) " UTC, going by its id" }
            dt { "Why" }
            dd { "The ledger has no such request, so it was refused, its route has no cost, or it is still running." }
            dt { "Where to look" }
            dd {
                "The account's page lists its refusals by hour, with their reasons. "
                "This request's own line is in the access log: " code { "grep " (id) " access.log" }
            }
        }
    };
    let content = html! {
        div.heading { h1 { "Request" } code.soft { (id) } }
        (card("It has cost nothing", "", facts))
    };
    layout::page(operator, "", id.as_str(), content)
}

impl Match {
    fn account(name: &str) -> Self {
        Self { what: "Account", label: html! { bdi { (name) } }, path: account_path(name) }
    }

    fn request(id: RequestId) -> Self {
        Self { what: "Request", label: html! { code { (id) } }, path: widgets::request_path(id.as_str()) }
    }

    fn job(FoundJob { kind, id, account, request }: FoundJob) -> Self {
        let label = html! { (kind) " " code { (id) } " of " bdi { (account) } };
        Self { what: "Job", label, path: widgets::request_path(&request) }
    }

    fn grant(FoundGrant { reference, account, credits, at }: FoundGrant) -> Self {
        let label = html! {
            code { (reference) } ": " (counted(credits, "credit")) " for " bdi { (account) } ", " (moment(time::timestamp(at)))
        };
        Self {
            what: "Payment",
            label,
            path: format!("{}?granted={}", account_path(&account), form::encode(&reference)),
        }
    }
}
