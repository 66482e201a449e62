//! What the forms on an account's page do.

use axum::response::{IntoResponse, Redirect, Response};
use http::StatusCode;
use maud::html;
use serde::{Deserialize, Serialize};

use super::account::{self, Feedback, View};
use super::session::Posted;
use super::widgets::{self, account_path};
use crate::admin::failure::Failure;
use crate::admin::input::Named;
use crate::admin::{App, State};
use crate::domain::scalar;
use crate::manage::accounts::{self, AccountChange};
use crate::manage::credits::{self, Grant};
use crate::manage::tokens::{self, IssuedToken, TokenChange};

/// The fields of all the forms, as typed.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Submission {
    action: String,
    pub credits: String,
    pub reference: String,
    fallback_ref: String,
    pub bucket: String,
    pub limit: String,
    pub name: String,
    pub expires: String,
    pub routes: String,
    token: String,
    plan: String,
    extended: bool,
}

/// Travels in the URL. It is a choice and not a text, so that a link cannot put words on the page.
#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Done {
    Created,
    Granted,
    Repeated,
    Saved,
    Revoked,
}

enum NextPage {
    Done(Done),
    Issued(Box<IssuedToken>),
}

impl Done {
    pub fn message(self) -> &'static str {
        match self {
            Self::Created => "The account is created. Give it a token next.",
            Self::Granted => "The entry is in the ledger.",
            Self::Repeated => "That reference was counted before, so no credits moved.",
            Self::Saved => "Saved. It holds on every replica within a second.",
            Self::Revoked => "The token is revoked.",
        }
    }
}

pub async fn perform(
    app: App,
    Named(name): Named,
    Posted(operator, form): Posted<Submission>,
) -> Result<Response, Failure> {
    let (status, feedback) = match carry_out(&app, &name, &form).await {
        Ok(NextPage::Done(done)) => {
            let query = serde_urlencoded::to_string([("done", done)]).unwrap_or_default();
            return Ok(Redirect::to(&format!("{}?{query}", account_path(&name))).into_response());
        }
        // No redirect, which would need the secret in a URL or a cookie.
        Ok(NextPage::Issued(issued)) => {
            let notice = html! {
                p.notice.good role="status" {
                    "Copy the new token's secret now. It is not shown again." code.secret { (issued.secret) }
                }
            };
            (StatusCode::CREATED, Feedback { notice, ..Feedback::default() })
        }
        Err(failure) => (failure.status, Feedback { notice: widgets::complaint(&failure.message), draft: form }),
    };
    Ok((status, account::page(&app, &operator, &name, &View::default(), feedback).await?).into_response())
}

async fn carry_out(state: &State, name: &str, form: &Submission) -> Result<NextPage, Failure> {
    let (store, config) = (&state.store, state.config.load_full());
    let mut change = AccountChange::default();
    match form.action.as_str() {
        "grant" => {
            let receipt = credits::grant(store, name, form.grant()?).await?;
            return Ok(NextPage::Done(if receipt.repeated { Done::Repeated } else { Done::Granted }));
        }
        "create_token" => {
            return Ok(NextPage::Issued(tokens::create(store, &config, name, form.new_token()?).await?.into()));
        }
        "revoke_token" => {
            return Ok(tokens::revoke(store, &form.token).await.map(|_| NextPage::Done(Done::Revoked))?);
        }
        "limit" => change.limits = [(form.bucket.clone(), form.limit.parse().map_err(Failure::invalid)?)].into(),
        "plan" => (change.plan, change.extended) = (Some(form.plan.clone()), Some(form.extended)),
        "suspend" => change.suspended = Some(true),
        "resume" => change.suspended = Some(false),
        _ => return Err(Failure::invalid("`action`: there is no such form")),
    }
    accounts::set(store, &config, name, change).await?;
    Ok(NextPage::Done(Done::Saved))
}

impl Submission {
    fn grant(&self) -> Result<Grant, Failure> {
        let credits = scalar::signed_number(self.credits.trim())
            .ok_or_else(|| Failure::invalid("`credits`: write a whole number, like 5000 or -200"))?;
        let reference = Some(self.reference.trim()).filter(|typed| !typed.is_empty()).unwrap_or(&self.fallback_ref);
        Ok(Grant { credits, reference: reference.to_owned() })
    }

    fn new_token(&self) -> Result<TokenChange, Failure> {
        let routes = self.routes.split([',', ' ']).filter(|route| !route.is_empty()).map(str::to_owned);
        Ok(TokenChange {
            name: Some(self.name.trim().to_owned()),
            routes: Some(routes.collect()),
            expires: self.expires.parse().map_err(Failure::invalid)?,
            ..TokenChange::default()
        })
    }
}
