//! Keeps the counters of a gateway that has no Redis, across restarts.

use super::sql::Column::Text;
use super::sql::{self, Conflict, Insert};
use super::{Result, Store, StoreError};

const COUNTERS: Insert =
    Insert { table: "counters", columns: &[Text("name"), Text("state")], conflict: Conflict::Replace };
/// One transaction's worth, so that charges get their turn in between.
const SAVED_AT_ONCE: usize = 2000;

/// A counter's name and its state, which only the limiter can read. An empty state means that it is gone.
pub type Saved = (Vec<u8>, Vec<u8>);

impl Store {
    pub async fn load_counters(&self) -> Result<Vec<Saved>> {
        let rows: Vec<(String, String)> = self.session().await?.select("name, state", "counters", &[]).await?;
        let decoded = rows.into_iter().map(|(name, state)| Ok((hex::decode(name)?, hex::decode(state)?)));
        decoded
            .collect::<Result<_, hex::FromHexError>>()
            .map_err(|error| StoreError(format!("a saved counter is unreadable: {error}")))
    }

    pub async fn save_counters(&self, changed: &[Saved]) -> Result<()> {
        for chunk in changed.chunks(SAVED_AT_ONCE) {
            let rows = chunk.iter().map(|(name, state)| (hex::encode(name), hex::encode(state)));
            let (gone, kept): (Vec<_>, Vec<_>) = rows.partition(|(_, state)| state.is_empty());
            let mut db = self.session().await?;
            db.begin().await?;
            db.insert(&COUNTERS, &kept).await?;
            let sql = format!("DELETE FROM counters WHERE name IN ({})", sql::given(&[Text("name")]));
            db.run(&sql, &[(&serde_json::to_string(&gone)?).into()]).await?;
            db.commit().await?;
        }
        Ok(())
    }
}
