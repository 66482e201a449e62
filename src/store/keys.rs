//! Idempotency keys: one request at a time may hold each, and its answer is kept for a day.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use serde::Deserialize;

use super::batcher::Batcher;
use super::sql::Column::{Int, Text};
use super::sql::{self, Arg, Conflict, Insert};
use super::{Result, Session, Store, StoreError};
use crate::domain::id::RequestId;
use crate::domain::time::{DAY, Millis};

/// A running request's hold lapses after this, so that a dead replica's keys come free within 15 s.
const LEASE: Millis = 13_000;
const RENEWAL: Duration = Duration::from_secs(2);
const RELEASE_RETRY: Duration = Duration::from_millis(250);
const RENEWALS_BETWEEN_SWEEPS: u64 = 30;
/// Stored answers can be large, and deleting them holds SQLite's one write lock.
const SWEPT_AT_ONCE: u64 = 100;
/// Of answers in one statement, unless one alone is larger.
const BYTES_AT_ONCE: usize = 8 << 20;

const CLAIMS: Insert = Insert {
    table: "idempotency",
    columns: &[Text("digest"), Text("fingerprint"), Text("request_id"), Text("state"), Int("claimed_at"), Int("expires_at")],
    conflict: Conflict::Clause(
        "(digest) DO UPDATE SET fingerprint = excluded.fingerprint, request_id = excluded.request_id, state = excluded.state,
         claimed_at = excluded.claimed_at, expires_at = excluded.expires_at, answer = NULL
         WHERE idempotency.expires_at <= excluded.claimed_at",
    ),
};

/// A key, as the digest of it and its account, and the request that holds it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Held {
    pub digest: String,
    pub request: RequestId,
}

/// What a repeat will get: the answer, unless it was streamed or too large.
pub type Kept = Option<Vec<u8>>;

/// Where a repeat's answer is. It can be large, so it is read only once the repeat is admitted.
pub struct Stored(Holder);

pub enum KeyState {
    First(Lease),
    Repeat(Stored),
    Conflict,
    Mismatch,
}

#[derive(Clone)]
pub struct Keys(Arc<Shared>);

struct Shared {
    store: Store,
    changes: Batcher<Change, Option<Holder>>,
    running: Mutex<HashSet<Held>>,
}

/// Renews a key while its request runs. Dropped, it lets the key go.
pub struct Lease {
    keys: Keys,
    held: Held,
    resolved: bool,
}

enum Change {
    Claim { held: Held, fingerprint: String },
    Release(Held),
}

#[derive(Clone, Deserialize)]
struct Holder {
    digest: String,
    fingerprint: String,
    request: String,
    state: String,
}

impl Keys {
    pub fn start(store: &Store) -> Self {
        let shared =
            Arc::new(Shared { store: store.clone(), changes: Batcher::spawn(store, apply), running: Mutex::default() });
        tokio::spawn(maintain(Arc::downgrade(&shared)));
        Self(shared)
    }

    /// `fingerprint` stands for the request's method, path, query and body.
    pub async fn claim(&self, held: Held, fingerprint: String) -> Result<KeyState> {
        if !self.0.store.is_readable() {
            return Err(StoreError::down());
        }
        // Made first, so that a claim is undone even if nobody is left to hear of it.
        let lease = Lease { keys: self.clone(), held: held.clone(), resolved: false };
        let holder = self.0.changes.ask(Change::Claim { held, fingerprint: fingerprint.clone() }).await?;
        if holder.as_ref().is_some_and(|holder| holder.request == lease.held.request.as_str()) {
            self.0.running.lock().insert(lease.held.clone());
            return Ok(KeyState::First(lease));
        }
        lease.keep();
        Ok(match holder {
            Some(holder) if holder.fingerprint != fingerprint => KeyState::Mismatch,
            Some(holder) if holder.state == "stored" => KeyState::Repeat(Stored(holder)),
            _ => KeyState::Conflict,
        })
    }

    /// There is none if it has only just expired.
    pub async fn answer(&self, Stored(Holder { digest, request, .. }): &Stored) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT answer FROM idempotency WHERE digest = $1 AND request_id = $2 AND state = 'stored'";
        self.0.store.session().await?.cell(sql, &[digest.into(), request.into()]).await
    }
}

impl Lease {
    pub fn held(&self) -> Held {
        self.held.clone()
    }

    /// Leaves the key as the database has it.
    pub fn keep(mut self) {
        self.resolved = true;
    }

    /// Returns once the key can be used again, or at once if the database is down.
    pub async fn release(mut self) {
        if self.keys.0.store.is_up() {
            self.resolved = self.keys.0.changes.ask(Change::Release(self.held())).await.is_ok();
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.keys.0.running.lock().remove(&self.held);
        if !self.resolved
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(release_when_possible(self.keys.clone(), self.held()));
        }
    }
}

/// So that a retry just after an outage is not a conflict. Gives up when the lease has lapsed anyway.
async fn release_when_possible(Keys(keys): Keys, held: Held) {
    let lapses_at = keys.store.now() + LEASE;
    while keys.changes.ask(Change::Release(held.clone())).await.is_err() && keys.store.now() < lapses_at {
        tokio::time::sleep(RELEASE_RETRY).await;
    }
}

/// Answers each claim with who holds its key afterwards.
async fn apply(store: Store, changes: Vec<Change>) -> Result<Vec<Option<Holder>>> {
    let (mut db, now) = (store.session().await?, store.now());
    let (mut claims, mut releases) = (BTreeMap::new(), Vec::new());
    for change in &changes {
        match change {
            Change::Claim { held: Held { digest, request }, fingerprint } => {
                claims.entry(digest).or_insert((digest, fingerprint, request, "running", now, now + LEASE));
            }
            Change::Release(held) => releases.push(held),
        }
    }
    let digests: Vec<_> = claims.keys().copied().collect();
    let mut holders = db.holders(&digests, now).await?;
    let unheld: Vec<_> = claims.into_values().filter(|(digest, ..)| !holders.contains_key(*digest)).collect();
    if !unheld.is_empty() || !releases.is_empty() {
        db.begin().await?;
        db.insert(&CLAIMS, &unheld).await?;
        db.release_keys(&releases).await?;
        holders = db.holders(&digests, now).await?;
        db.commit().await?;
    }
    let holder = |change: &Change| match change {
        Change::Claim { held: Held { digest, .. }, .. } => holders.get(digest).cloned(),
        Change::Release(_) => None,
    };
    Ok(changes.iter().map(holder).collect())
}

async fn maintain(keys: Weak<Shared>) {
    for round in 0.. {
        tokio::time::sleep(RENEWAL).await;
        let Some(keys) = keys.upgrade() else { return };
        if let Err(error) = keys.renew().await {
            tracing::debug!(%error, "cannot renew idempotency keys");
        }
        if round % RENEWALS_BETWEEN_SWEEPS == 0 {
            tokio::spawn(sweep(keys.store.clone()));
        }
    }
}

impl Shared {
    async fn renew(&self) -> Result<()> {
        let running: Vec<_> = self.running.lock().iter().cloned().collect();
        if running.is_empty() {
            return Ok(());
        }
        // A row that is locked is being settled, and needs no renewal.
        let sql = format!(
            "UPDATE idempotency SET expires_at = $2 WHERE digest IN
             (SELECT digest FROM idempotency WHERE state = 'running' AND {} FOR UPDATE SKIP LOCKED)",
            held_by_given()
        );
        let mut db = self.store.session().await?;
        db.begin().await?;
        db.run(&sql, &[(&held_rows(running.iter())?).into(), (self.store.now() + LEASE).into()]).await?;
        db.commit().await
    }
}

/// A lapsed lease stays for a day, since its replica may only be paused and still has a charge to make.
async fn sweep(store: Store) -> Result<()> {
    let expired = format!(
        "idempotency WHERE expires_at < $1 AND (state <> 'running' OR expires_at < $1 - {DAY}) LIMIT {SWEPT_AT_ONCE}"
    );
    let (mut db, now) = (store.session().await?, [store.now().into()]);
    while !db.select::<(String,)>("digest", &expired, &now).await?.is_empty() {
        db.begin().await?;
        let sql =
            format!("DELETE FROM idempotency WHERE digest IN (SELECT digest FROM {expired} FOR UPDATE SKIP LOCKED)");
        let deleted = db.run(&sql, &now).await?;
        db.commit().await?;
        if deleted < SWEPT_AT_ONCE {
            break;
        }
    }
    Ok(())
}

fn held_by_given() -> String {
    format!("(digest, request_id) IN ({})", sql::given(&[Text("digest"), Text("request_id")]))
}

fn held_rows<'a>(held: impl Iterator<Item = &'a Held>) -> serde_json::Result<String> {
    sql::rows(held.map(|held| (&held.digest, held.request)))
}

impl Session {
    /// Returns the requests that still held their keys. The answers travel as one blob, and each row cuts its own out.
    pub(super) async fn keep_answers(&mut self, answers: &[&(Held, Kept)], now: Millis) -> Result<HashSet<String>> {
        if answers.is_empty() {
            return Ok(HashSet::default());
        }
        let columns = [Text("digest"), Text("request_id"), Text("state"), Int("start"), Int("length")];
        let update = format!(
            "UPDATE idempotency SET state = kept.state, expires_at = $3,
             answer = substr($2, CAST(kept.start AS INTEGER), CAST(kept.length AS INTEGER))
             FROM ({}) AS kept WHERE idempotency.digest = kept.digest AND idempotency.request_id = kept.request_id",
            sql::given(&columns)
        );
        let (mut rows, mut blob) = (Vec::new(), Vec::new());
        for (index, (Held { digest, request }, kept)) in answers.iter().enumerate() {
            let (state, answer) = kept.as_deref().map_or(("spent", &[][..]), |answer| ("stored", answer));
            rows.push((digest, request, state, blob.len() + 1, answer.len()));
            blob.extend_from_slice(answer);
            if blob.len() >= BYTES_AT_ONCE || index + 1 == answers.len() {
                let given = sql::rows(rows.drain(..))?;
                self.run(&update, &[(&given).into(), Arg::Blob(&blob), (now + DAY).into()]).await?;
                blob.clear();
            }
        }
        let (source, held) = (format!("idempotency WHERE {}", held_by_given()), answers.iter().map(|(held, _)| held));
        let holders: Vec<(String,)> = self.select("request_id", &source, &[(&held_rows(held)?).into()]).await?;
        Ok(holders.into_iter().map(|(request,)| request).collect())
    }

    pub(super) async fn release_keys(&mut self, held: &[&Held]) -> Result<()> {
        if !held.is_empty() {
            let sql = format!("DELETE FROM idempotency WHERE {}", held_by_given());
            self.run(&sql, &[(&held_rows(held.iter().copied())?).into()]).await?;
        }
        Ok(())
    }

    async fn holders(&mut self, digests: &[&String], now: Millis) -> Result<HashMap<String, Holder>> {
        let (condition, digests) = sql::among(Text("digest"), digests.iter())?;
        let source = format!("idempotency WHERE {condition} AND expires_at > $2");
        let holders: Vec<Holder> =
            self.select("digest, fingerprint, request_id, state", &source, &[(&digests).into(), now.into()]).await?;
        Ok(holders.into_iter().map(|holder| (holder.digest.clone(), holder)).collect())
    }
}
