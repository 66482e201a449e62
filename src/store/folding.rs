//! Folding requests' entries into daily sums, a page of the ledger at a time, oldest first.
//!
//! The last of an account's consecutive movements on one day becomes their sum, and the others are deleted. Whatever
//! pointed to that last entry still does, so no other row changes and no balance needs a lock. An account's chain of
//! requests simply ends where folding has got to.

use foldhash::{HashMap, HashSet};
use serde::Deserialize;

use super::ledger::EntryKind;
use super::sql::{self, Column::Int};
use super::{Result, Session, Store};
use crate::domain::time::{Millis, day_of};

/// One transaction's worth, so that charges get their turn in between.
const ENTRIES_AT_ONCE: usize = 1000;
const COLUMNS: &str = "id, at, kind, credits, request_id, previous_movement";

/// Which entries are folded. It must stay the same from the ledger's first page on, so that a request's later entries
/// never go while its charge stays.
pub struct Scope {
    pub before: Millis,
    /// The ids of requests that stay, however old they are.
    pub kept: HashSet<String>,
}

pub struct Progress {
    /// Of requests' entries, in this page.
    pub folded: usize,
    /// The entry after which the next page begins, if there is more to do.
    pub next: Option<i64>,
}

#[derive(Deserialize)]
struct Row {
    id: i64,
    at: Millis,
    kind: EntryKind,
    credits: i64,
    request: Option<String>,
    previous_movement: Option<i64>,
}

struct Sum {
    day: i64,
    credits: i64,
    previous_movement: Option<i64>,
}

impl Store {
    /// Folds the page that follows the entry `after`.
    pub async fn fold_entries(&self, scope: &Scope, after: i64) -> Result<Progress> {
        let (entries, next) = self.session().await?.foldable(scope, after).await?;
        if entries.is_empty() {
            return Ok(Progress { folded: 0, next });
        }
        // Edits run one at a time, which keeps out operators' refunds, and other replicas that fold.
        let mut edit = self.routine_edit().await?;
        let (entries, next) = edit.db.foldable(scope, after).await?;
        edit.db.replace_with_sums(&entries).await?;
        edit.commit().await?;
        Ok(Progress { folded: entries.len(), next })
    }
}

impl Session {
    /// With `Progress::next`. It stops at the first request that is too new, even if a clock made a later one older.
    async fn foldable(&mut self, scope: &Scope, after: i64) -> Result<(Vec<Row>, Option<i64>)> {
        let page = format!("ledger WHERE id > $1 ORDER BY id LIMIT {ENTRIES_AT_ONCE}");
        let mut rows: Vec<Row> = self.select(COLUMNS, &page, &[after.into()]).await?;
        let newest: i64 = self.value("COALESCE(MAX(id), 0)", "ledger", &[]).await?;
        rows.truncate(rows.iter().take_while(|row| row.request.is_none() || row.at < scope.before).count());
        let next = rows.get(ENTRIES_AT_ONCE - 1).map(|last| last.id);
        rows.retain(|row| row.request.as_ref().is_some_and(|request| !scope.kept.contains(request)));
        // SQLite would give the newest id out again if its row were deleted, as that of a free request is.
        rows.retain(|row| row.id != newest || row.credits != 0);
        Ok((rows, next))
    }

    async fn replace_with_sums(&mut self, entries: &[Row]) -> Result<()> {
        let previous = entries.iter().filter_map(|row| row.previous_movement);
        let (is_previous, previous) = self.dialect().among(Int("id"), previous)?;
        let mut earlier: Vec<Row> =
            self.select(COLUMNS, &format!("ledger WHERE {is_previous}"), &[(&previous).into()]).await?;
        earlier.retain(|row| row.kind == EntryKind::DailySum);
        let sums = daily_sums(&earlier, entries);

        let absorbed = earlier.iter().chain(entries).map(|row| row.id).filter(|id| !sums.contains_key(id));
        let (is_absorbed, absorbed) = self.dialect().among(Int("id"), absorbed)?;
        self.run(&format!("DELETE FROM ledger WHERE {is_absorbed}"), &[(&absorbed).into()]).await?;
        let update = format!(
            "UPDATE ledger SET kind = 'daily_sum', credits = sums.credits, previous_movement = sums.previous,
                request_id = NULL, route = NULL, token_id = NULL, status = NULL, detail = NULL, note = NULL,
                charged = NULL, previous_request = NULL
             FROM ({}) AS sums WHERE ledger.id = sums.id",
            self.dialect().given(&[Int("id"), Int("credits"), Int("previous")])
        );
        let rows = sql::rows(sums.iter().map(|(id, sum)| (id, sum.credits, sum.previous_movement)))?;
        self.run(&update, &[(&rows).into()]).await.map(drop)
    }
}

/// By the id of the last entry in each. `earlier` are sums of other pages, which these entries may continue.
fn daily_sums(earlier: &[Row], entries: &[Row]) -> HashMap<i64, Sum> {
    let alone = |row: &Row| Sum { day: day_of(row.at), credits: row.credits, previous_movement: row.previous_movement };
    let mut sums: HashMap<_, _> = earlier.iter().map(|row| (row.id, alone(row))).collect();
    for row in entries.iter().filter(|row| row.credits != 0) {
        let continued = row.previous_movement.filter(|id| sums.get(id).is_some_and(|sum| sum.day == day_of(row.at)));
        let sum = match continued.and_then(|id| sums.remove(&id)) {
            Some(sum) => Sum { credits: sum.credits + row.credits, ..sum },
            None => alone(row),
        };
        sums.insert(row.id, sum);
    }
    sums
}
