//! Finding the entries of an account's history that match a filter, without reading all of that history.
//!
//! Charges have no index by account, so they are found along the account's chain. Two things shorten that walk: it
//! starts at a sampled entry near the end of the period, and skips the days on which the route was not used.
//! All other entries are few, and have an index.

use std::ops::RangeInclusive;

use super::ledger::EntryKind;
use super::sql::Arg;
use super::{Result, Session, usage};
use crate::domain::id::AccountId;
use crate::domain::time::{DAY, Millis, day_of};

/// The condition of the index `ledger_samples`. A prime, so that accounts that take turns are all sampled.
const IS_SAMPLE: &str = "id % 251 = 0";
/// Replicas' clocks differ a little, so times along a chain can be out of order by up to this much.
const CLOCK_SKEW: Millis = 2000;
/// Keeps each statement of a long walk far within its timeout.
const STEPS_AT_ONCE: i64 = 50_000;
/// Later than any entry, and far from overflowing.
const END_OF_TIME: Millis = 1 << 60;

#[derive(Clone, Default, PartialEq)]
pub struct Filter {
    /// Both ends are included.
    pub from: Option<Millis>,
    pub to: Option<Millis>,
    pub kind: Option<EntryKind>,
    pub route: Option<String>,
}

/// Up to `count` entries, newest first, from the entry `from` or from the newest.
/// An entry that is not the account's gives none.
#[derive(Clone, Copy)]
pub struct Walk {
    pub account: AccountId,
    pub from: Option<i64>,
    pub count: i64,
}

/// One of an account's two lists of entries.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Chain {
    Requests,
    Movements,
}

impl Chain {
    /// As in the columns `last_*` and `previous_*`.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Requests => "request",
            Self::Movements => "movement",
        }
    }

    /// What holds for each entry on it.
    pub(super) fn condition(self) -> &'static str {
        match self {
            Self::Requests => "kind = 'charge'",
            Self::Movements => "(credits <> 0 OR kind = 'daily_sum')",
        }
    }
}

impl Filter {
    fn period(&self) -> RangeInclusive<Millis> {
        self.from.unwrap_or(0)..=self.to.unwrap_or(END_OF_TIME)
    }

    /// An empty text stands for any.
    fn route(&self) -> Arg<'_> {
        self.route.as_deref().unwrap_or_default().into()
    }
}

impl Session {
    /// The ids of the first `walk.count` entries that match, newest first.
    pub(super) async fn matching_entries(&mut self, walk: Walk, chain: Chain, filter: &Filter) -> Result<Vec<i64>> {
        let (count, wants_charges) = (walk.count as usize, filter.kind.is_none_or(|kind| kind == EntryKind::Charge));
        let mut ids = Vec::new();
        if let Some(first) = walk.from {
            let source = "ledger WHERE id = $1 AND account_id = $2";
            if self.find::<(i64,)>("id", source, &[first.into(), walk.account.into()]).await?.is_none() {
                return Ok(ids);
            }
        }
        if wants_charges {
            for period in self.periods_with_charges(walk, filter).await? {
                let count = walk.count - ids.len() as i64;
                if count > 0 {
                    ids.extend(self.charges_in(period, Walk { count, ..walk }, chain, filter).await?);
                }
            }
        }
        if chain == Chain::Movements || !wants_charges {
            ids.extend(self.other_entries(walk, chain, filter).await?);
        }
        ids.sort_unstable_by(|a, b| b.cmp(a));
        ids.truncate(count);
        Ok(ids)
    }

    /// Newest first.
    async fn periods_with_charges(&mut self, walk: Walk, filter: &Filter) -> Result<Vec<RangeInclusive<Millis>>> {
        let (from, to) = filter.period().into_inner();
        if filter.route.is_none() {
            return Ok(vec![from..=to]);
        }
        let usage = usage::matching("account_id = $1 AND day BETWEEN $2 AND $3 AND route = $4");
        let source = format!("{usage} GROUP BY day ORDER BY day DESC");
        let args = [walk.account.into(), day_of(from).into(), day_of(to).into(), filter.route()];
        let days: Vec<(i64,)> = self.select("day", &source, &args).await?;
        let runs = days.chunk_by(|(later,), (earlier,)| *later == earlier + 1);
        Ok(runs.map(|run| from.max(run[run.len() - 1].0 * DAY)..=to.min((run[0].0 + 1) * DAY - 1)).collect())
    }

    async fn charges_in(
        &mut self,
        period: RangeInclusive<Millis>,
        walk: Walk,
        chain: Chain,
        filter: &Filter,
    ) -> Result<Vec<i64>> {
        let (name, is_on_it, (from, to)) = (chain.name(), chain.condition(), period.into_inner());
        let matches = "CASE WHEN ledger.kind = 'charge' AND ledger.at BETWEEN $3 AND $4
            AND ($5 = '' OR ledger.route = $5) THEN 1 ELSE 0 END";
        let source = format!(
            "(WITH RECURSIVE walk (id, at, previous, matches, found, steps) AS (
                SELECT id, at, previous_{name}, {matches}, {matches}, 1 FROM ledger
                WHERE id = $2 AND account_id = $1 AND {is_on_it}
                UNION ALL
                SELECT ledger.id, ledger.at, previous_{name}, {matches}, found + {matches}, steps + 1
                FROM walk JOIN ledger ON ledger.id = previous
                WHERE found < $6 AND steps < {STEPS_AT_ONCE} AND walk.at >= $3 - {CLOCK_SKEW}
            ) SELECT * FROM walk) AS walked WHERE matches = 1 OR steps = {STEPS_AT_ONCE}"
        );
        let (mut ids, mut next) = (Vec::new(), self.start_of_walk(walk, chain, to).await?);
        while let Some(start) = next.take().filter(|_| (ids.len() as i64) < walk.count) {
            let wanted = walk.count - ids.len() as i64;
            let args = [walk.account.into(), start.into(), from.into(), to.into(), filter.route(), wanted.into()];
            let rows: Vec<(i64, u8, i64, Option<i64>)> =
                self.select("id, matches, steps, previous", &source, &args).await?;
            for (id, matches, steps, previous) in rows {
                ids.extend((matches == 1).then_some(id));
                next = next.or(previous.filter(|_| steps == STEPS_AT_ONCE));
            }
        }
        Ok(ids)
    }

    /// The oldest entry on the chain that is known not to be older than any of those wanted.
    async fn start_of_walk(&mut self, walk: Walk, chain: Chain, to: Millis) -> Result<Option<i64>> {
        let sample = format!(
            "(SELECT id FROM ledger WHERE account_id = $1 AND {IS_SAMPLE} AND at > $2 AND {} ORDER BY at LIMIT 1)",
            chain.condition()
        );
        let (columns, args) =
            (format!("last_{}, {sample}", chain.name()), [walk.account.into(), (to + CLOCK_SKEW).into()]);
        let (newest, sample): (Option<i64>, Option<i64>) =
            self.only(&columns, "balances WHERE account_id = $1", &args).await?;
        Ok([newest, sample, walk.from].into_iter().flatten().min())
    }

    /// The entries that are not a request's first charge. For `Chain::Requests`, the requests that have such an entry.
    async fn other_entries(&mut self, walk: Walk, chain: Chain, filter: &Filter) -> Result<Vec<i64>> {
        let others = "account_id = $1 AND kind <> 'charge' AND ($2 = '' OR kind = $2) AND credits <> 0";
        let listed = match chain {
            Chain::Movements => others.to_owned(),
            Chain::Requests => format!(
                "kind = 'charge' AND request_id {}SELECT request_id FROM ledger WHERE {others}))",
                self.dialect().equals_any
            ),
        };
        let source = format!(
            "ledger WHERE {listed} AND at BETWEEN $3 AND $4 AND ($5 = '' OR route = $5) AND id <= $6 ORDER BY id DESC LIMIT $7"
        );
        let (kind, (from, to)) = (filter.kind.map_or("", |kind| kind.stored(false)), filter.period().into_inner());
        let newest = walk.from.unwrap_or(i64::MAX);
        let args = [
            walk.account.into(),
            kind.into(),
            from.into(),
            to.into(),
            filter.route(),
            newest.into(),
            walk.count.into(),
        ];
        Ok(self.select("id", &source, &args).await?.into_iter().map(|(id,)| id).collect())
    }
}
