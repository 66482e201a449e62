//! Gives the call its target, and reads its body if a later step needs that.

use std::time::Instant;

use bytes::Bytes;
use http_body::Body;

use super::call::Call;
use super::exchange::Exchange;
use super::gather::{Gathered, gather};
use super::idempotency::Retry;
use super::offload;
use super::unpaid::Unpaid;
use crate::config::Route;
use crate::domain::refusal::Refusal;
use crate::domain::router::Selected;
use crate::upstream::{Outgoing, Upload, UploadError};

impl Exchange<'_> {
    pub async fn receive(
        &mut self,
        route: &Route,
        selected: &Selected<'_>,
        query: Option<&str>,
        call: &mut Call,
    ) -> Result<(), Refusal> {
        let Outgoing { method, target, headers, body, .. } = &mut call.outgoing;
        let key = Retry::key(route, headers)?;
        body.limit(route.max_body).map_err(UploadError::refusal)?;
        if (route.reads_body(selected) || key.is_some()) && matches!(body, Upload::Streamed(_)) {
            // The limits are asked as soon as the body is known to be large, which a chunked one is only at its end.
            let is_announced = body.size_hint().lower() > offload::SMALL as u64;
            if is_announced {
                Box::pin(self.refuse_early(route, key.is_some())).await?;
            }
            *body = Upload::Whole(self.read_upload(body, route).await?);
            if body.whole().len() > offload::SMALL {
                if !is_announced {
                    Box::pin(self.refuse_early(route, key.is_some())).await?;
                }
                let began = Instant::now();
                let unpaid = Box::pin(Unpaid::begin(self.account(), body.whole().len(), route.timeout)).await;
                self.clock.other_waits += began.elapsed();
                call.unpaid = unpaid?;
            }
        }

        target.reserve(64 + query.map_or(0, str::len));
        selected.pattern.render(&selected.segments, target);
        if let Some((key, body)) = key.and_then(|key| Some((key.to_vec(), body.try_clone()?))) {
            let (account, method, size) = (self.account(), method.clone(), body.whole().len());
            let (path, query) = (target.clone(), query.unwrap_or_default().to_owned());
            let digest = move || Retry::new(account, &key, &method, [&path, &query], body.whole());
            call.retry = Some(Box::pin(offload::run(account, size, digest)).await);
        }
        if let Some(query) = query {
            target.extend(["?", query]);
        }
        Ok(())
    }

    async fn read_upload(&mut self, body: &mut Upload, route: &Route) -> Result<Bytes, Refusal> {
        let began = Instant::now();
        let read =
            tokio::time::timeout(route.timeout, gather(Vec::new(), body, usize::MAX, |bytes| self.hold(bytes))).await;
        self.clock.other_waits += began.elapsed();
        match read.map_err(|_| UploadError::Stalled.refusal())? {
            Gathered::Whole(bytes) | Gathered::Start(bytes, _) => Ok(bytes),
            Gathered::Failed(error) => Err(error.refusal()),
            Gathered::OverBudget => Err(Refusal::busy()),
        }
    }
}
