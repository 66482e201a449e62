//! The overview's sums over all accounts. They take longer the more accounts there are, so they are
//! added up in the background, when someone asks, and a page shows the latest that are ready.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::chart;
use super::traffic::Traffic;
use crate::admission::ALIVE_FOR;
use crate::domain::time::{self, Millis};
use crate::store::fleet::Refused;
use crate::store::overview::{BalanceTotals, Spender, Spending};
use crate::store::replicas::ReplicaReport;
use crate::store::{self, Store};

/// How long a page waits for fresh sums.
const LONGEST_WAIT: Duration = Duration::from_millis(50);
const TOP_ACCOUNTS: i64 = 8;

pub struct Digest {
    pub at: Millis,
    pub balance_totals: BalanceTotals,
    /// Up to the day of `at`.
    pub days: Vec<Spending>,
    pub spenders: Vec<Spender>,
    pub traffic: Traffic,
    pub refused: Vec<Refused>,
    pub replicas: Vec<ReplicaReport>,
}

#[derive(Default)]
pub struct Digests {
    latest: Mutex<Option<store::Result<Arc<Digest>>>>,
    /// One at a time, so that reloading the page cannot take the connections that charges need.
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Digests {
    /// None until the first is ready.
    pub async fn latest(self: Arc<Self>, store: &Store) -> Option<store::Result<Arc<Digest>>> {
        if let Ok(turn) = self.turn.clone().try_lock_owned() {
            let (digests, store) = (self.clone(), store.clone());
            tokio::spawn(async move {
                let digest = add_up(&store).await.map(Arc::new);
                *digests.latest.lock() = Some(digest);
                drop(turn);
            });
        }
        let _ = tokio::time::timeout(LONGEST_WAIT, self.turn.lock()).await;
        self.latest.lock().clone()
    }
}

async fn add_up(store: &Store) -> store::Result<Digest> {
    let (mut db, at) = (store.session().await?, store.now());
    let replicas = db.replica_reports(at - ALIVE_FOR).await?;
    let (today, mut days) = (time::day_of(at), Vec::new());
    for day in chart::days_up_to(today).filter(|day| *day < today) {
        days.push(db.spending_on(day).await?);
    }
    // Today's sum is made of the routes' own, so that the two cannot differ.
    let routes = db.spending_by_route_on(today).await?;
    let (requests, credits) = (routes.iter().map(|route| route.requests), routes.iter().map(|route| route.credits));
    days.push(Spending { requests: requests.sum(), credits: credits.sum() });
    Ok(Digest {
        replicas,
        traffic: Traffic::new(db.fleet_traffic_on(today).await?, routes),
        refused: db.most_refused_on(today, TOP_ACCOUNTS).await?,
        at,
        days,
        balance_totals: db.balance_totals().await?,
        spenders: db.top_spenders_on(today, TOP_ACCOUNTS).await?,
    })
}
