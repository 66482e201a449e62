//! Saved counters: all those of a gateway without Redis, and the long windows of replicas with it.

use foldhash::HashMap;

use super::sql::Column::{Int, Text};
use super::sql::{Conflict, Insert};
use super::{Result, Store, StoreError};
use crate::domain::counter::{Counter, WindowCount};
use crate::domain::id::AccountId;
use crate::domain::limit::Period;
use crate::domain::time::Millis;

const COUNTERS: Insert =
    Insert { table: "counters", columns: &[Text("name"), Text("state")], conflict: Conflict::Replace };
/// The later reading of Redis wins. While Redis is down, what each replica has admitted is added up.
const WINDOWS: Insert = Insert {
    table: "window_counts",
    columns: &[Int("account_id"), Int("counter"), Int("period"), Int("slot"), Int("ends_at"), Int("used"), Int("added"), Int("seen_at"), Int("saved_at")],
    conflict: Conflict::Clause(
        "(account_id, counter, period, slot) DO UPDATE SET
         used = CASE WHEN excluded.ends_at = window_counts.ends_at AND excluded.added <> 0
                      AND window_counts.used + excluded.added > excluded.used
                     THEN window_counts.used + excluded.added ELSE excluded.used END,
         seen_at = CASE WHEN excluded.seen_at > window_counts.seen_at THEN excluded.seen_at ELSE window_counts.seen_at END,
         ends_at = excluded.ends_at, saved_at = excluded.saved_at
         WHERE (excluded.ends_at, excluded.seen_at, excluded.used) > (window_counts.ends_at, window_counts.seen_at, window_counts.used)
            OR (excluded.ends_at = window_counts.ends_at AND excluded.added <> 0)",
    ),
};
const READ_AT_ONCE: usize = 5000;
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
            .map_err(|error| StoreError::Unavailable(format!("a saved counter is unreadable: {error}")))
    }

    pub async fn save_counters(&self, changed: &[Saved]) -> Result<()> {
        for chunk in changed.chunks(SAVED_AT_ONCE) {
            // Of two changes to one counter, the later stands.
            let rows: HashMap<_, _> =
                chunk.iter().map(|(name, state)| (hex::encode(name), hex::encode(state))).collect();
            let (gone, kept): (Vec<_>, Vec<_>) = rows.into_iter().partition(|(_, state)| state.is_empty());
            let mut db = self.session().await?;
            db.begin().await?;
            db.insert(&COUNTERS, &kept).await?;
            let sql = format!("DELETE FROM counters WHERE name IN ({})", db.dialect().given(&[Text("name")]));
            db.run(&sql, &[(&serde_json::to_string(&gone)?).into()]).await?;
            db.commit().await?;
        }
        Ok(())
    }

    /// The windows that were saved at or after `since`, and have not ended.
    pub async fn load_windows(&self, since: Millis) -> Result<Vec<WindowCount>> {
        const ORDER: &str = "saved_at, account_id, counter, period, slot";
        let columns = format!("{ORDER}, ends_at, used, seen_at");
        let source = format!(
            "window_counts WHERE ({ORDER}) > ($1, $2, $3, $4, $5) AND ends_at > $6 ORDER BY {ORDER} LIMIT {READ_AT_ONCE}"
        );
        let (mut counts, mut after) = (Vec::new(), Some([since, i64::MIN, 0, 0, 0, self.now()]));
        while let Some(args) = after {
            let page: Vec<[i64; 8]> = self.session().await?.select(&columns, &source, &args.map(Into::into)).await?;
            after = page.get(READ_AT_ONCE - 1).map(|last| [last[0], last[1], last[2], last[3], last[4], self.now()]);
            counts.extend(page.into_iter().map(|[_, account, key, period, slot, ends_at, used, seen_at]| {
                let counter = Counter { account: AccountId(account), key };
                let count = WindowCount::new(counter, Period::from_millis(period), ends_at, used);
                WindowCount { seen_at, is_sliding: slot != 0, ..count }
            }));
        }
        Ok(counts)
    }

    pub async fn save_windows(&self, counts: &[WindowCount]) -> Result<()> {
        for mut chunk in counts.chunks(SAVED_AT_ONCE).map(<[_]>::to_vec) {
            // One order for all replicas, so that their transactions cannot deadlock.
            chunk.sort_unstable_by_key(WindowCount::key);
            let mut db = self.session().await?;
            db.begin().await?;
            let row = |count: &WindowCount| {
                let WindowCount { counter, period, ends_at, used, added, seen_at, .. } = *count;
                (counter.account, counter.key, period.millis(), count.slot(), ends_at, used, added, seen_at, self.now())
            };
            db.insert(&WINDOWS, &chunk.iter().map(row).collect::<Vec<_>>()).await?;
            db.commit().await?;
        }
        Ok(())
    }

    /// Deletes windows that have ended, and the counters of jobs' slots that no job holds.
    pub async fn delete_unused_counters(&self) -> Result<()> {
        let ended = format!("ends_at < {}", self.now());
        self.delete_in_steps("window_counts", "account_id, counter, period, slot", &ended).await?;
        self.delete_in_steps("job_slots", "account_id, counter", "taken = 0").await
    }

    /// Writes nothing if no row meets the condition.
    async fn delete_in_steps(&self, table: &str, key: &str, condition: &str) -> Result<()> {
        let some = format!("SELECT {key} FROM {table} WHERE {condition} LIMIT {SAVED_AT_ONCE}");
        loop {
            let mut db = self.session().await?;
            if db.value::<i64>("COUNT(*)", &format!("({some}) AS unused"), &[]).await? == 0 {
                return Ok(());
            }
            db.run_alone(&format!("DELETE FROM {table} WHERE {condition} AND ({key}) IN ({some})"), &[]).await?;
        }
    }
}
