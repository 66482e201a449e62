//! Keeps the directory up to date, by polling for revisions that it has not seen.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::directory::Directory;
use super::snapshots::Publish;
use super::{REQUEST_PATIENCE, Result, Session, Store, StoreError};

/// Well within the second that a change has to reach every replica.
const INTERVAL: Duration = Duration::from_millis(200);
/// However many unknown tokens arrive, polls are this far apart.
const SHORTEST_GAP: Duration = Duration::from_millis(50);
const PAGE: usize = 5000;

pub struct Feed {
    pub directory: Arc<Directory>,
    waiters: mpsc::UnboundedSender<oneshot::Sender<()>>,
}

struct Follower {
    store: Store,
    db: Option<Session>,
    directory: Arc<Directory>,
    publish: Publish,
    seen: i64,
}

impl Feed {
    /// Returns once everything is loaded. Balances that change with their accounts go to `publish`.
    pub async fn start(store: &Store, publish: Publish) -> Result<Self> {
        let directory = Arc::<Directory>::default();
        let mut follower = Follower { store: store.clone(), db: None, directory: directory.clone(), publish, seen: 0 };
        follower.poll().await?;
        let (waiters, waiting) = mpsc::unbounded_channel();
        tokio::spawn(follower.run(waiting));
        Ok(Self { directory, waiters })
    }

    /// Returns once the directory holds all that was committed before this call.
    pub async fn catch_up(&self) -> Result<()> {
        let (waiter, caught_up) = oneshot::channel();
        self.waiters.send(waiter).map_err(|_| StoreError::down())?;
        timeout(REQUEST_PATIENCE, caught_up).await.map_err(|_| StoreError::timed_out())?.map_err(|_| StoreError::down())
    }
}

impl Follower {
    async fn run(mut self, mut waiting: mpsc::UnboundedReceiver<oneshot::Sender<()>>) {
        loop {
            let mut waiters = Vec::new();
            if timeout(INTERVAL - SHORTEST_GAP, waiting.recv_many(&mut waiters, usize::MAX)).await == Ok(0) {
                return;
            }
            let held_a_connection = self.db.is_some();
            let mut result = self.poll().await;
            if result.is_err() && held_a_connection {
                // One broken connection is not yet an outage.
                result = self.poll().await;
            }
            self.store.report_read(result.as_ref().copied());
            for waiter in waiters.into_iter().filter(|_| result.is_ok()) {
                let _ = waiter.send(());
            }
            sleep(SHORTEST_GAP).await;
        }
    }

    async fn poll(&mut self) -> Result<()> {
        let mut db = match self.db.take() {
            Some(db) => db,
            None => self.store.session().await?,
        };
        let latest = db.revision().await?;
        if latest < self.seen {
            tracing::warn!("the database has gone back to an earlier state; reading all accounts again");
            self.directory.clear();
            self.seen = 0;
        }
        if latest > self.seen {
            // Accounts first, and tokens no newer than them, so that a token never precedes its account.
            self.read_accounts(&mut db).await?;
            self.read_tokens(&mut db, latest).await?;
            self.seen = latest;
        }
        self.db = Some(db);
        Ok(())
    }

    async fn read_accounts(&mut self, db: &mut Session) -> Result<()> {
        let condition = format!("(revision, id) > ($1, $2) ORDER BY revision, id LIMIT {PAGE}");
        let mut after = Some((self.seen, i64::MAX));
        while let Some((revision, id)) = after {
            let page = db.accounts_where(&condition, &[revision.into(), id.into()]).await?;
            after = page.get(PAGE - 1).map(|last| (last.revision, last.account.id.0));
            // No copy can exist yet of a new account's balance.
            let known =
                page.into_iter().filter_map(|row| self.directory.put_account(row.account).then_some(row.balance));
            (self.publish)(&known.collect::<Vec<_>>());
        }
        Ok(())
    }

    async fn read_tokens(&mut self, db: &mut Session, latest: i64) -> Result<()> {
        let condition = format!("(revision, id) > ($1, $2) AND revision <= $3 ORDER BY revision, id LIMIT {PAGE}");
        let mut after = Some((self.seen, i64::MAX));
        while let Some((revision, id)) = after {
            let page = db.tokens_where(&condition, &[revision.into(), id.into(), latest.into()]).await?;
            after = page.get(PAGE - 1).map(|last| (last.revision, last.token.id.0));
            page.into_iter().for_each(|row| self.directory.put_token(row.token));
        }
        Ok(())
    }
}
