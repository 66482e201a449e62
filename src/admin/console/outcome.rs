//! The page that follows one of an account's forms.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use maud::html;

use super::account::{self, Feedback, View};
use super::actions::{NextPage, Submission, carry_out, redirect};
use super::session::Posted;
use super::widgets;
use crate::admin::App;
use crate::manage::credits::GrantReceipt;
use crate::web::failure::Failure;
use crate::web::input::Named;
use crate::web::resubmit::{self, Nonce};

pub async fn perform(
    app: App,
    Named(name): Named,
    Posted(operator, mut form): Posted<Submission>,
) -> Result<Response, Failure> {
    let (status, feedback) = match carry_out(&app, &operator, &name, &form).await {
        Ok(NextPage::Done(done)) => return Ok(redirect(&name, [("done", done)])),
        Ok(NextPage::Granted(GrantReceipt { reference, repeated, .. })) => {
            return Ok(redirect(&name, (("granted", reference), ("repeated", repeated))));
        }
        // No redirect, which would need the secret in a URL or a cookie.
        Ok(NextPage::Issued(issued)) => {
            let notice = html! {
                p.notice.good role="status" {
                    "Token " code { (issued.token.id) } " is created. Copy its secret now. It is not shown again."
                    (widgets::copyable(&issued.secret))
                }
            };
            (StatusCode::CREATED, Feedback { notice, ..Feedback::default() })
        }
        Err(failure) => {
            // The nonce has been used for something else, and the notice says so. The next press is a new request.
            if failure.status == StatusCode::CONFLICT {
                form.nonce = Nonce::default();
            }
            (failure.status, Feedback { notice: resubmit::notice(&failure), draft: form })
        }
    };
    Ok((status, account::page(&app, &operator, &name, &View::default(), feedback).await?).into_response())
}
