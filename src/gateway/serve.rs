//! Routes that the gateway serves itself, about the caller's own account.

use http::{HeaderValue, Response, StatusCode, header};
use serde::Serialize;
use serde_json::json;

use super::body::Body;
use super::call::Call;
use super::exchange::Exchange;
use super::respond;
use crate::config::Serve;
use crate::domain::form;
use crate::domain::refusal::{Reason, Refusal};
use crate::limiter::Release;
use crate::manage::{self, reports};
use crate::store::Purpose;
use crate::store::directory::Caller;
use crate::telemetry::Ending;

impl Exchange<'_> {
    pub async fn serve(&mut self, report: Serve, call: &Call) -> Result<Response<Body>, Refusal> {
        let text = self.look_up(report, self.caller.as_ref().ok_or_else(Refusal::unavailable)?, call.query()).await;
        if text.is_err() {
            // A request that the gateway refuses uses up nothing.
            self.release(Release::Everything, &[]).await;
        }
        let text = text?;
        self.ending = Some(Ending::Served);
        self.let_go(Release::CreditsAndSlots, StatusCode::OK).await;
        self.refresh_quota_status(None);
        let mut response = respond::json(StatusCode::OK, text);
        response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        Ok(response)
    }

    async fn look_up(&self, report: Serve, Caller { account, token }: &Caller, query: &str) -> Result<String, Refusal> {
        let (store, admission) = (&self.gateway.store.for_purpose(Purpose::Reports), &self.gateway.admission);
        let parameters = |names: [&str; 2]| names.map(|name| form::get(query, name).filter(|value| !value.is_empty()));
        match report {
            Serve::Balance => {
                let (credits, reserved) = admission.balance(account.id).await?;
                Ok(json!({ "credits": credits, "reserved": reserved }).to_string())
            }
            Serve::Usage => {
                let [from, to] = parameters(["from", "to"]);
                text(reports::usage(store, account.id, from.as_deref(), to.as_deref()).await)
            }
            Serve::Requests => {
                let [limit, cursor] = parameters(["limit", "cursor"]);
                text(reports::requests(store, account.id, limit.as_deref(), cursor.as_deref()).await)
            }
            Serve::Quote => {
                let credits = form::get(query, "credits").and_then(|credits| credits.parse().ok());
                let credits =
                    credits.ok_or_else(|| Reason::InvalidRequest.because("`credits` is required: a whole number"))?;
                text(self.config.prices.quote(credits, account.price).map_err(manage::Error::Invalid))
            }
            Serve::Limits => {
                let positions = admission.positions(self.config, account, Some(token)).await?;
                let limits: Vec<_> = (positions.into_iter().filter(|position| !position.shadow))
                    .map(|at| json!({ "bucket": at.bucket, "limit": at.limit.count(), "remaining": at.remaining, "reset": at.reset }))
                    .collect();
                Ok(json!({ "limits": limits }).to_string())
            }
        }
    }
}

fn text(report: Result<impl Serialize, manage::Error>) -> Result<String, Refusal> {
    match report {
        Ok(report) => serde_json::to_string(&report).map_err(|_| Refusal::unavailable()),
        Err(manage::Error::Store(_)) => Err(Refusal::unavailable()),
        Err(wrong) => Err(Reason::InvalidRequest.because(wrong.to_string())),
    }
}
