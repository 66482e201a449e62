//! Works in rounds. Each records the attempts that have ended and takes the deliveries that are due, in one commit.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use foldhash::HashMap;
use tokio::task::{self, JoinSet};
use tokio::time::sleep;

use super::attempt::{self, Attempt};
use super::demand::Demand;
use super::load::Load;
use crate::config::Config;
use crate::domain::id::AccountId;
use crate::domain::time::{Millis, millis};
use crate::store::webhooks::{Attempted, Due};
use crate::store::{Result, Session, Store};
use crate::telemetry::Metrics;

/// The pause after a round that had work, which leaves the database to charges, and after one that had none.
const BUSY_PAUSE: Duration = Duration::from_millis(100);
const IDLE_PAUSE: Duration = Duration::from_millis(500);
/// It allows 2,000 deliveries a second on one replica, and bounds the bodies that are read at once.
const MOST_IN_A_ROUND: usize = 200;
/// Pages of due deliveries that a round looks through for those whose receivers have room.
const MOST_PAGES: usize = 50;
/// Time for an attempt and its record. After it, another replica takes the delivery.
const LEASE: Duration = attempt::TIMEOUT.saturating_add(Duration::from_secs(8));

pub struct Deliverer {
    store: Store,
    config: Arc<ArcSwap<Config>>,
    metrics: Arc<Metrics>,
    attempts: JoinSet<Attempted>,
    /// The owner and the receiver of each.
    under_way: HashMap<task::Id, (AccountId, i64)>,
    unrecorded: Vec<Attempted>,
    demand: Demand,
}

impl Deliverer {
    pub fn new(store: Store, config: Arc<ArcSwap<Config>>, metrics: Arc<Metrics>) -> Self {
        Self {
            store,
            config,
            metrics,
            attempts: JoinSet::new(),
            under_way: HashMap::default(),
            unrecorded: Vec::new(),
            demand: Demand::default(),
        }
    }

    pub async fn run(mut self) {
        loop {
            while let Some(ended) = self.attempts.try_join_next_with_id() {
                self.under_way.remove(&ended.as_ref().map_or_else(task::JoinError::id, |(task, _)| *task));
                self.unrecorded.extend(ended.map(|(_, attempted)| attempted));
            }
            if self.store.is_up()
                && let Err(error) = self.round().await
            {
                tracing::warn!(%error, "webhooks are waiting for the database");
                sleep(IDLE_PAUSE).await;
            }
            sleep(if self.attempts.is_empty() { IDLE_PAUSE } else { BUSY_PAUSE }).await;
        }
    }

    async fn round(&mut self) -> Result<()> {
        if self.unrecorded.is_empty() && !self.demand.exists(&self.store, &self.config.load_full()).await? {
            return Ok(());
        }
        let mut db = self.store.session().await?;
        let due = self.choose(&mut db).await?;
        if due.is_empty() && self.unrecorded.is_empty() {
            return Ok(());
        }
        db.begin().await?;
        db.record_attempts(&self.unrecorded).await?;
        let lease_end = self.store.now() + millis(LEASE);
        let taken = db.take_deliveries(&due, lease_end).await?;
        db.commit().await?;
        self.unrecorded.clear();
        if taken.is_empty() { Ok(()) } else { self.begin_attempts(&mut db, &taken, lease_end).await }
    }

    /// The oldest of the due deliveries that there is room for.
    async fn choose(&mut self, db: &mut Session) -> Result<Vec<Due>> {
        let (mut load, mut chosen, mut after) = (Load::default(), Vec::new(), None);
        self.under_way.values().for_each(|(owner, receiver)| load.add(*owner, *receiver));
        for _ in 0..MOST_PAGES {
            let page = db.due_deliveries(after.as_ref(), load.at_limit(), MOST_IN_A_ROUND).await?;
            after = page.get(MOST_IN_A_ROUND - 1).cloned();
            for due in page {
                if chosen.len() < MOST_IN_A_ROUND && load.has_room(due.owner, due.receiver) {
                    load.add(due.owner, due.receiver);
                    chosen.push(due);
                }
            }
            if after.is_none() || chosen.len() == MOST_IN_A_ROUND || load.is_full() {
                break;
            }
        }
        Ok(chosen)
    }

    async fn begin_attempts(&mut self, db: &mut Session, taken: &[String], lease_end: Millis) -> Result<()> {
        let messages = db.messages(taken).await?;
        let owners = messages.iter().map(|message| message.owner);
        let secrets =
            db.webhook_secrets(&owners.filter(|owner| *owner != AccountId::NOBODY).collect::<Vec<_>>()).await?;
        let (config, now) = (self.config.load_full(), self.store.now());
        for message in messages {
            let place = (message.owner, message.receiver);
            let secrets = if message.owner == AccountId::NOBODY {
                let endpoint = config.webhooks.endpoints.iter().find(|endpoint| endpoint.url == message.url);
                endpoint.map(|endpoint| vec![endpoint.secret.clone()])
            } else {
                secrets.get(&message.owner).map(|secrets| secrets.signing_at(now))
            };
            let (store, config, metrics) = (self.store.clone(), config.clone(), self.metrics.clone());
            let task = self.attempts.spawn(Attempt { message, secrets, lease_end, store, config, metrics }.make());
            self.under_way.insert(task.id(), place);
        }
        Ok(())
    }
}
