//! Gives the call its target, and reads its body if a later step needs that.

use std::time::Instant;

use bytes::Bytes;

use super::call::Call;
use super::exchange::Exchange;
use super::gather::{Gathered, gather};
use super::idempotency::Retry;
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
        if (route.reads_fields(selected) || key.is_some()) && matches!(body, Upload::Streamed(_)) {
            *body = Upload::Whole(self.read_upload(body, route).await?);
        }

        target.reserve(64 + query.map_or(0, str::len));
        selected.pattern.render(&selected.segments, target);
        if let Some((key, caller)) = key.zip(self.caller.as_ref()) {
            let target = [target, query.unwrap_or_default()];
            call.retry = Some(Retry::new(caller.account.id, key, method, target, body.whole()));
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
            Gathered::NoRoom => Err(Refusal::busy()),
        }
    }
}
