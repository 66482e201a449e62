//! Pending deliveries. A replica takes one by moving its next attempt forward, so that no other replica takes it.

use serde::Deserialize;

use super::endpoints::ENDPOINTS;
use crate::domain::id::AccountId;
use crate::domain::time::Millis;
use crate::domain::webhook::{DeliveryState, EventKind};
use crate::store::sql;
use crate::store::sql::Column::{Int, Text};
use crate::store::{Result, Session};

#[derive(Clone, Deserialize)]
pub struct Due {
    pub id: String,
    pub next_attempt: Millis,
    pub owner: AccountId,
    pub receiver: i64,
}

/// All that an attempt needs, but for the secret.
#[derive(Deserialize)]
pub struct Message {
    pub id: String,
    pub kind: EventKind,
    pub owner: AccountId,
    pub receiver: i64,
    pub endpoint: Option<String>,
    pub url: String,
    /// Since it was stored or last replayed.
    pub failures: usize,
    pub body: String,
    /// Unset if there is no row for its endpoint.
    disabled: Option<u8>,
}

/// How a taken delivery has ended, for now.
pub struct Attempted {
    pub id: String,
    /// If its next attempt is no longer at this time, it has been replayed or taken again, and is left as it is.
    pub lease_end: Millis,
    pub state: DeliveryState,
    /// 0 if it was not sent.
    pub attempts: u8,
    pub status: Option<u16>,
    pub next_attempt: Millis,
    /// An endpoint that is to be disabled, with its owner and URL.
    pub gone: Option<(String, AccountId, String)>,
}

impl Message {
    /// False if its endpoint has been disabled or deleted.
    pub fn is_wanted(&self) -> bool {
        let needs_no_row = self.endpoint.is_none() || self.owner == AccountId::NOBODY;
        self.disabled.map_or(needs_no_row, |disabled| disabled == 0)
    }
}

impl Session {
    pub async fn has_endpoints_or_pending_deliveries(&mut self) -> Result<bool> {
        let source = "meta WHERE EXISTS (SELECT 1 FROM webhook_endpoints WHERE account_id <> 0)
            OR EXISTS (SELECT 1 FROM webhook_deliveries WHERE state = 'pending')";
        Ok(self.value::<i64>("COUNT(*)", source, &[]).await? > 0)
    }

    /// Oldest first, beginning `after` one that an earlier call found. It locks nothing, since a receiver that hangs
    /// can leave many rows to pass over.
    pub async fn due_deliveries(
        &mut self,
        after: Option<&Due>,
        (except_receivers, except_owners): (Vec<i64>, Vec<AccountId>),
        most: usize,
    ) -> Result<Vec<Due>> {
        // One list serves for both, since a receiver's digest is never as small as an account's id.
        let excepted = except_receivers.into_iter().chain(except_owners.into_iter().map(|owner| owner.0));
        let (excepted, given) = (sql::rows(excepted.map(|key| (key,)))?, self.dialect().given(&[Int("key")]));
        let source = format!(
            "webhook_deliveries WHERE state = 'pending' AND receiver NOT IN ({given}) AND owner NOT IN ({given})
             AND (next_attempt, id) > ($2, $3) AND next_attempt <= $4 ORDER BY next_attempt, id LIMIT $5"
        );
        let (time, id) = after.map_or((0, ""), |due| (due.next_attempt, &due.id));
        let args = [(&excepted).into(), time.into(), id.into(), self.store.now().into(), (most as i64).into()];
        self.select("id, next_attempt, owner, receiver", &source, &args).await
    }

    /// Takes those that are still due until `lease_end`, and returns their ids. The caller commits.
    pub async fn take_deliveries(&mut self, due: &[Due], lease_end: Millis) -> Result<Vec<String>> {
        if due.is_empty() {
            return Ok(Vec::new());
        }
        let (condition, ids) = self.dialect().among(Text("id"), due.iter().map(|due| &due.id))?;
        let locking = self.dialect().skip_locked;
        let source =
            format!("webhook_deliveries WHERE {condition} AND state = 'pending' AND next_attempt <= $2 {locking}");
        let taken: Vec<(String,)> = self.select("id", &source, &[(&ids).into(), self.store.now().into()]).await?;
        let update = format!("UPDATE webhook_deliveries SET next_attempt = $2 WHERE {condition}");
        self.run(&update, &[(&sql::rows(taken.iter())?).into(), lease_end.into()]).await?;
        Ok(taken.into_iter().map(|(id,)| id).collect())
    }

    /// One whose row is damaged is left out.
    pub async fn messages(&mut self, ids: &[String]) -> Result<Vec<Message>> {
        let (condition, ids) = self.dialect().among(Text("id"), ids.iter())?;
        let columns = "id, type, owner, receiver, endpoint_id, url, failures,
            (SELECT body FROM webhook_events event WHERE event.id = event_id),
            (SELECT disabled FROM webhook_endpoints endpoint WHERE endpoint.id = endpoint_id)";
        let (key, args) = ([Text("id")], [(&ids).into()]);
        let rows = self.select_each::<(String,), _>(&key, columns, "webhook_deliveries", &condition, &args).await?;
        Ok(rows.into_iter().flatten().collect())
    }

    /// The caller commits.
    pub async fn record_attempts(&mut self, attempts: &[Attempted]) -> Result<()> {
        if attempts.is_empty() {
            return Ok(());
        }
        let columns = [Text("delivery"), Int("lease_end"), Text("outcome"), Int("sent"), Int("response"), Int("next")];
        let update = format!(
            "UPDATE webhook_deliveries SET state = outcome, attempts = attempts + sent, failures = failures + 1,
                 status = CASE WHEN sent = 0 THEN status ELSE response END, next_attempt = made.next
             FROM ({}) AS made WHERE id = delivery AND next_attempt = lease_end",
            self.dialect().given(&columns)
        );
        let rows = attempts.iter().map(|it| (&it.id, it.lease_end, it.state, it.attempts, it.status, it.next_attempt));
        self.run(&update, &[(&sql::rows(rows)?).into()]).await?;

        let mut gone: Vec<_> = attempts.iter().flat_map(|attempt| &attempt.gone).collect();
        gone.sort_unstable();
        gone.dedup();
        for (id, owner, url) in gone {
            match *owner {
                // The operator's endpoints are in the configuration, and get a row only when they are disabled.
                AccountId::NOBODY => self.insert(&ENDPOINTS, &[(id, owner, url, "[]", 1)]).await?,
                _ => self.run("UPDATE webhook_endpoints SET disabled = 1 WHERE id = $1", &[id.into()]).await?,
            };
        }
        Ok(())
    }
}
