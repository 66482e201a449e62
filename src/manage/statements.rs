//! Statements: what happened to each account's credits in each period.

use std::cmp::Reverse;

use foldhash::HashMap;
use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Error, Result, accounts, paging};
use crate::config::Config;
use crate::domain::cycle::Cycle;
use crate::domain::limit::Period;
use crate::domain::statement::{RouteTotal, Statement, Totals};
use crate::domain::time::{self, DAY};
use crate::store::Store;
use crate::store::registry::StoredAccount;
pub use crate::store::statements::Selection;

#[derive(Debug, Serialize, ToSchema)]
pub struct Statements {
    /// Newest first, with the open period.
    pub statements: Vec<StatementView>,
}

/// `opening + granted − used − expired + overage = closing`. A closed statement never changes.
#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Statement)]
pub struct StatementView {
    pub account: String,
    /// At the period's end.
    pub plan: String,
    #[schema(value_type = String, format = DateTime)]
    pub period_start: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub period_end: Timestamp,
    pub closed: bool,
    pub opening: i64,
    /// Allowances and grants, less removals.
    pub granted: i64,
    /// Charges, less refunds.
    pub used: i64,
    pub expired: i64,
    /// The credits to invoice. It is 0 until the period ends.
    pub overage: i64,
    #[schema(example = "2.00")]
    pub overage_total: String,
    pub currency: String,
    pub closing: i64,
    pub routes: Vec<RouteTotal>,
    #[serde(skip)]
    number: i64,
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

impl StatementView {
    pub const FIELDS: [&str; 14] = [
        "account",
        "plan",
        "period_start",
        "period_end",
        "closed",
        "opening",
        "granted",
        "used",
        "expired",
        "overage",
        "overage_total",
        "currency",
        "closing",
        "routes",
    ];

    pub fn new(account: &str, statement: Statement, closed: bool) -> Self {
        let Statement { totals, plan, overage_total, currency, routes } = statement;
        let Totals { number, start, end, opening, granted, used, expired, overage } = totals;
        Self {
            account: account.to_owned(),
            plan: plan.into(),
            period_start: time::timestamp(start),
            period_end: time::timestamp(end),
            closed,
            opening,
            granted,
            used,
            expired,
            overage,
            overage_total,
            currency: currency.into(),
            closing: totals.closing(),
            routes,
            number,
        }
    }
}
