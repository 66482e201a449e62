//! What a request has cost, and what is still to be settled when its response ends.

use super::state::Billing;
use super::work::{Amendment, Refund};
use crate::admission::{QuotaStatus, Ticket};
use crate::domain::explanation::ChangeReason;
use crate::domain::stream::Passed;
use crate::domain::stream_terms::StreamTerms;
use crate::domain::terms::Bill;
use crate::limiter::{Release, Verdict};

pub struct Receipt {
    pub credits: i64,
    pub status: QuotaStatus,
    pub stream: Option<Box<OpenStream>>,
}

/// It must be closed before the client sees the end, or the client's next request could run into this one.
pub struct OpenStream {
    pub(super) billing: &'static Billing,
    pub(super) slots: Option<Verdict>,
    pub(super) refund: Option<Box<Refund>>,
    pub(super) price_if_empty: Option<Bill>,
    /// Set if it is charged by what passes.
    pub metered: Option<StreamTerms>,
}

#[derive(Clone, Copy)]
pub enum StreamEnd {
    /// It was delivered, or the client is why it was not.
    Delivered,
    Empty,
    BrokenByBackend,
    /// Whoever ended it, this much has passed.
    Metered(Passed),
}

impl Receipt {
    /// For a request that the gateway has served itself.
    pub async fn free(mut ticket: Ticket<'_>) -> Self {
        ticket.release(Release::CreditsAndSlots, &[]).await;
        Self { credits: 0, status: ticket.finish().0, stream: None }
    }
}

impl OpenStream {
    pub fn costs_less_if_empty(&self) -> bool {
        self.price_if_empty.is_some()
    }

    pub async fn close(self: Box<Self>, end: StreamEnd) {
        let Self { billing, slots, refund, price_if_empty, metered } = *self;
        let keep = match end {
            StreamEnd::Delivered => None,
            StreamEnd::Empty => {
                price_if_empty.map(|bill| (bill.credits, ChangeReason::StreamEmpty.leaving(bill.units)))
            }
            StreamEnd::BrokenByBackend => Some((0, ChangeReason::StreamBroken.leaving(0))),
            StreamEnd::Metered(passed) => metered
                .map(|terms| terms.bill(passed))
                .map(|bill| (bill.credits, ChangeReason::StreamEnded.leaving(bill.units))),
        };
        // A request that still costs something keeps its idempotency key, or a repeat would be charged again.
        let lower = |(refund, (keep, change)): (Box<Refund>, _)| Refund {
            keep,
            change,
            key: refund.key.filter(|_| keep == 0),
            ..*refund
        };
        let recorded = match refund.zip(keep).map(lower) {
            Some(refund) => billing.ledger.amend(Amendment::Refund(refund)).await.unwrap_or_default(),
            None => Default::default(),
        };
        billing.limiter.release(&mut slots.unwrap_or_default(), Release::CreditsAndSlots, &recorded.snapshots).await;
    }
}
