//! Who is asking, and so which counter and which limit of a bucket are theirs.

use std::net::IpAddr;

use crate::config::RouteBucket;
use crate::domain::account::{Account, Token};
use crate::domain::bucket::{Applied, Counts, Kind, Limits, Overrides, Scope};
use crate::domain::counter::{Counter, Part};
use crate::domain::id::{AccountId, TokenId};
use crate::limiter::{Action, Claim, Measure};

/// A public route's caller has at most an address.
#[derive(Clone, Copy, Default)]
pub struct Subject<'a> {
    pub account: Option<&'a Account>,
    pub token: Option<&'a Token>,
    pub plan: Option<&'a Limits>,
    /// Unset if nothing depends on it.
    pub address: Option<IpAddr>,
}

impl Subject<'_> {
    pub fn limit(&self, draw: &RouteBucket) -> Applied {
        let (token, account) = (self.token.map(|token| &token.limits), self.account.map(|account| &account.limits));
        let applied = draw.applied(Overrides { token, account, plan: self.plan });
        // A customer's budget only tightens, even if the plan or the limits have changed since it was set.
        let Some(staffs) = self.token.and_then(|token| token.staff_limits.as_deref()) else { return applied };
        let allowed = draw.applied(Overrides { token: Some(staffs), account, plan: self.plan });
        if applied.limit.is_within(allowed.limit) { applied } else { allowed }
    }

    pub(super) fn account_id(&self) -> AccountId {
        self.account.map_or(AccountId::NOBODY, |account| account.id)
    }

    /// Whose tally a new value counts in. It is above 0, and a reset starts another.
    pub(super) fn owner(&self) -> i64 {
        (i64::from(self.resets()) << 32) + self.account_id().0 + 1
    }

    /// The claim on one bucket, unless its limit is lifted. With `by`, it is that of requests without the value.
    pub(super) fn claim(&self, draw: &RouteBucket, action: Action, units: u64) -> Option<(Claim, Applied)> {
        let (bucket, applied) = (&*draw.bucket, self.limit(draw));
        let limit = applied.limit.count()?.cast_signed();
        let measure = if bucket.holds_jobs { Measure::JobSlots } else { Measure::of(bucket.kind) };
        let action = match action {
            // A free request spends nothing, so a budget that is used up or closed does not concern it.
            Action::Take if units == 0 && bucket.counts != Counts::Requests => Action::Peek,
            Action::Take if bucket.shadow => Action::Shadow,
            _ => action,
        };
        let claim = Claim::new(self.counter(draw, applied), measure, action, units.cast_signed());
        let (period, is_budget) = (applied.limit.period().unwrap_or(claim.period), bucket.counts == Counts::Credits);
        Some((Claim { limit, period, is_budget, ..claim }, applied))
    }

    fn counter(&self, draw: &RouteBucket, applied: Applied) -> Counter {
        let (scope, kind, token) = (draw.bucket.scope, draw.bucket.kind, self.token.map(|token| token.id));
        // A reset leaves the old rates to run out by themselves. Slots are still held, so they stay.
        let resets = if scope.is_an_accounts() && kind != Kind::Concurrency { self.resets() } else { 0 };
        // A sliding window's slots are parts of its period, so each period has its own counter.
        let period = applied.limit.period().filter(|_| kind == Kind::SlidingWindow).map_or(0, |period| period.millis());
        let counter = Counter::of_bucket(draw.key(applied), scope, self.account_id(), token.unwrap_or(TokenId::NONE))
            .vary(u64::from(resets) << 36 | period.unsigned_abs());
        match self.address.filter(|_| scope == Scope::Ip) {
            Some(address) => counter.divide(kind, Part::Address(address)),
            None => counter,
        }
    }

    fn resets(&self) -> u32 {
        self.account.map_or(0, |account| account.limit_resets)
    }
}
