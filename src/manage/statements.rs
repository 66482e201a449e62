//! Statements: what happened to each account's credits in each period.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Error, Result, accounts, paging};
use crate::config::Config;
use crate::domain::cycle::Cycle;
use crate::domain::limit::Period;
pub use crate::domain::statement::StatementView;
use crate::domain::time::{self, DAY};
use crate::store::Store;
use crate::store::registry::StoredAccount;
pub use crate::store::statements::Selection;

#[derive(Debug, Serialize, ToSchema)]
pub struct Statements {
    /// Newest first, with the open period.
    pub statements: Vec<StatementView>,
}

/// The periods whose last moment is in a month like `2030-01`, in UTC; or all.
pub fn of_month(month: Option<&str>) -> Result<Selection> {
    let Some(month) = paging::given(month).map(str::trim) else { return Ok(Selection::ALL) };
    let has_year = month.split_once('-').is_some_and(|(year, _)| year.len() == 4);
    let first_day = time::parse_day(&format!("{month}-01")).filter(|_| has_year);
    let anchor = first_day.ok_or_else(|| Error::field("month", "must be a month like 2030-01"))? * DAY;
    let next = Cycle { anchor, length: Period::CalendarMonth }.start_of(1);
    Ok(Selection { ending: anchor..=next - 1, ..Selection::ALL })
}

/// Newest first.
pub async fn of_account(store: &Store, config: &Config, name: &str, wanted: &Selection) -> Result<Vec<StatementView>> {
    of_accounts(store, config, vec![accounts::find(store, name).await?], wanted).await.map(newest_first)
}

/// Newest first, and then by name.
pub async fn of_all(store: &Store, config: &Config, wanted: &Selection) -> Result<Vec<StatementView>> {
    let read = async |part| of_accounts(store, config, part, wanted).await;
    accounts::in_parts(store, Default::default(), read).await.map(newest_first)
}

async fn of_accounts(
    store: &Store,
    config: &Config,
    accounts: Vec<StoredAccount>,
    wanted: &Selection,
) -> Result<Vec<StatementView>> {
    let accounts = accounts::up_to_date(store, config, accounts).await?;
    let names: HashMap<_, _> = accounts.iter().map(|(stored, _)| (stored.account.id, &stored.account.name)).collect();
    let ids: Vec<_> = accounts.iter().map(|(stored, _)| stored.account.id).collect();
    let found = store.session().await?.statements(&ids, wanted).await?;
    let view = |(account, statement, closed)| Some(StatementView::new(names.get(&account)?, statement, closed));
    Ok(found.into_iter().filter_map(view).collect())
}

fn newest_first(mut statements: Vec<StatementView>) -> Vec<StatementView> {
    fn order(statement: &StatementView) -> impl Ord {
        (Reverse(statement.period_start), &statement.account, Reverse(statement.number))
    }
    statements.sort_unstable_by(|one, other| order(one).cmp(&order(other)));
    statements
}
