//! A request's metrics and its line in the access log.

use std::time::Duration;

use super::exchange::Exchange;
use crate::telemetry::access::Line;

/// What nginx made the usual status for a client that left before its response.
const CLIENT_LEFT: u16 = 499;

/// Reports on being dropped, so that a forwarded request is counted even if its client has left.
impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        let Some(ending) = self.ending else { return };
        let (metrics, clock, status) = (&self.gateway.metrics, &self.clock, self.status.unwrap_or(CLIENT_LEFT));
        let (took, plan) = (clock.arrived.elapsed(), self.plan.map(|plan| (plan.index, plan.name)));
        self.live.metrics(self.route.map(|(index, _)| index)).count_request(
            metrics,
            plan,
            ending,
            status,
            self.charged,
            took,
        );
        if self.status.is_some() {
            metrics.observe_overhead(took.saturating_sub(clock.with_backend.unwrap_or_default() + clock.other_waits));
        }
        if self.config.access_log {
            let (route, quota) = (self.route.map(|(_, route)| route), self.quota_status.quota);
            let milliseconds = |duration: Duration| duration.as_micros() as f64 / 1000.0;
            self.gateway.access_log.write(&Line {
                timestamp: clock.arrived_at,
                request_id: self.id.as_str(),
                account: self.caller.as_ref().map(|caller| caller.account.name.as_str()),
                token: self.caller.as_ref().map(|caller| caller.token.id),
                // A client can make up a method of any length and content.
                method: Some(self.method.as_str()).filter(|method| method.len() <= "OPTIONS".len()).unwrap_or("OTHER"),
                route: route.map(|route| route.name.as_str()),
                status,
                outcome: ending.name(),
                limit: quota.map(|quota| quota.limit),
                remaining: quota.map(|quota| quota.remaining),
                credits: route.filter(|route| !route.cost.is_free()).map(|_| self.charged),
                duration_ms: milliseconds(took),
                upstream_ms: clock.with_backend.map(milliseconds),
            });
        }
    }
}
