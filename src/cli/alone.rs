//! A gateway without Redis: the only one on its database, and its counters are saved there.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;

use crate::limiter::{Cells, Limiter};
use crate::store::Store;
use crate::store::lock::SoleGateway;

/// With the time that saving takes, a crash loses less than 10 s of counting.
const SAVE_INTERVAL: Duration = Duration::from_secs(7);

#[derive(Clone)]
pub struct Alone {
    store: Store,
    /// Locked while saving, so that an older state cannot overtake a newer one.
    cells: Arc<Mutex<Cells>>,
    _sole: Arc<SoleGateway>,
}

impl Alone {
    pub async fn start(store: &Store) -> anyhow::Result<(Limiter, Self)> {
        let sole = store.claim_sole_gateway().await?;
        let cells = Cells::restore(store.load_counters().await?);
        let alone = Self { store: store.clone(), cells: Arc::new(cells.clone().into()), _sole: sole.into() };
        let saver = alone.clone();
        tokio::spawn(async move {
            let mut interval = tokio::time::interval(SAVE_INTERVAL);
            loop {
                interval.tick().await;
                saver.save().await;
            }
        });
        Ok((Limiter::alone(cells).await, alone))
    }

    pub async fn save(&self) {
        let cells = self.cells.lock().await;
        let changes = cells.take_unsaved();
        if let Err(error) = self.store.save_counters(&changes).await {
            tracing::warn!(%error, "cannot save the counters");
            cells.put_back(&changes);
        }
    }
}
