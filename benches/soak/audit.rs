//! Prints the figures, and returns each promise that was broken.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::clients::{Errand, Told};
use crate::saboteurs::{Fault, Kind};
use crate::support::{Fleet, Mock, Postgres, Reply, Token, Value, pause};
use crate::{ALLOWANCE, COST, JOB_PAGES, RATE_LIMIT, RATE_PERIOD, REPLICAS, SLOTS};

/// In seconds: for a dead replica's holds to lapse, and for shared limits to be back after a fault.
const LEASE: i64 = 15;
const RECOVERY: i64 = 5;

/// What each request has cost in the end, by its id.
type Costs = HashMap<String, i64>;

pub fn run(fleet: &Fleet, postgres: &Postgres, tokens: &[Token], faults: &[Fault], calls: &[Told]) -> Vec<String> {
    pause(LEASE as u64 * 1000);
    println!("faults: {:?}", tally(faults.iter().map(|fault| fault.kind)));
    let verdict = |call: &Told| call.reply.as_ref().map_or("no response".to_owned(), Reply::verdict);
    println!("requests: {} {:?}", calls.len(), tally(calls.iter().map(verdict)));
    println!("ledger: {}", postgres.sql("SELECT kind, count(*) FROM ledger GROUP BY 1 ORDER BY 1").replace('\n', ", "));
    let rows = postgres.sql("SELECT request_id, -sum(credits) FROM ledger WHERE request_id IS NOT NULL GROUP BY 1");
    let rows = rows.lines().filter_map(|line| line.split_once('|'));
    let costs: Costs = rows.map(|(id, credits)| (id.to_owned(), credits.parse().unwrap())).collect();
    [
        keys(fleet, &costs),
        false_outages(fleet, faults, calls),
        charges(costs, faults, calls),
        debt(postgres),
        rates(faults, calls),
        renewals(fleet, postgres),
        leftovers(fleet, tokens),
    ]
    .concat()
}

fn charges(mut costs: Costs, faults: &[Fault], calls: &[Told]) -> Vec<String> {
    let (mut breaches, mut confirmed, mut unreversed) = (Vec::new(), 0, 0);
    for call in calls.iter().filter(|call| call.errand != Errand::Limited) {
        let Some(reply) = &call.reply else { continue };
        let (id, told) = (reply.request_id(), reply.charged());
        let owed = if call.errand == Errand::Jobs { told.min(JOB_PAGES) } else { told };
        match costs.remove(&id).unwrap_or(0) {
            cost if cost == owed => confirmed += usize::from(told > 0),
            _ if reply.status == 503 && may_lose_reversal(call, faults) => unreversed += 1,
            cost => breaches.push(format!("{id} got {} and owes {owed}, but cost {cost}", reply.verdict())),
        }
    }
    let undelivered = costs.values().filter(|cost| **cost != 0).count();
    println!("charges told, and in the ledger once: {confirmed}");
    println!("charged but undelivered: {undelivered}; reversals lost with both a replica and Redis: {unreversed}");
    let kills = faults.iter().filter(|fault| fault.kind == Kind::ReplicaKilled).count();
    if undelivered > kills * Errand::ALL.map(Errand::clients).iter().sum::<usize>() {
        breaches.push(format!("{undelivered} undelivered charges are more than {kills} kills can have had in flight"));
    }
    breaches
}

/// A reversal waits for the database in its replica's memory and in Redis, so it is lost only with both.
fn may_lose_reversal(call: &Told, faults: &[Fault]) -> bool {
    let is_the_cause =
        |fault: &&Fault| Kind::OF_THE_DATABASE.contains(&fault.kind) && fault.overlaps(call.sent, call.at);
    faults.iter().filter(is_the_cause).any(|outage| {
        let meanwhile = || faults.iter().filter(|fault| fault.overlaps(call.at - RECOVERY, outage.ended + RECOVERY));
        meanwhile().any(|fault| fault.kind == Kind::ReplicaKilled && fault.port == call.port)
            && meanwhile().any(|fault| Kind::OF_REDIS.contains(&fault.kind))
    })
}

/// A locked balance fails no other account's request, and slow commits waste none of the backend's work.
fn false_outages(fleet: &Fleet, faults: &[Fault], calls: &[Told]) -> Vec<String> {
    let seen = fleet.backend.seen();
    let forwarded: HashSet<_> = seen.iter().filter_map(|request| request.header("X-Request-Id")).collect();
    let (mut breaches, mut beside_locks, mut slowed) = (Vec::new(), 0, 0);
    for call in calls.iter().filter(|call| call.errand != Errand::Limited) {
        let Some(reply) = &call.reply else { continue };
        let met = |kind| faults.iter().any(|fault| fault.kind == kind && fault.overlaps(call.sent - RECOVERY, call.at));
        let outages = [Kind::DatabaseKilled, Kind::DatabaseFrozen, Kind::CommitsUnconfirmed, Kind::ReplicaFrozen];
        if outages.into_iter().any(met) || (call.errand == Errand::LOCKED && met(Kind::BalanceLocked)) {
            continue;
        }
        let (id, is_slowed) = (reply.request_id(), met(Kind::CommitsSlow));
        beside_locks += usize::from(met(Kind::BalanceLocked));
        slowed += usize::from(is_slowed);
        if reply.status == 503 && (!is_slowed || forwarded.contains(&*id)) {
            breaches.push(format!("{id} of {} got 503 at {} with no outage", call.errand.account(), call.at));
        }
    }
    println!("paid requests beside a locked balance: {beside_locks}; with slow commits: {slowed}");
    breaches
}

fn keys(fleet: &Fleet, costs: &Costs) -> Vec<String> {
    let mut by_key = HashMap::<_, i64>::new();
    for request in fleet.backend.seen() {
        if let Some((key, id)) = request.header("Idempotency-Key").zip(request.header("X-Request-Id")) {
            *by_key.entry(key.to_owned()).or_default() += costs.get(id).unwrap_or(&0);
        }
    }
    println!("idempotency keys: {}", by_key.len());
    by_key.into_iter().filter(|(_, cost)| *cost > COST).map(|(key, cost)| format!("key {key} cost {cost}")).collect()
}

fn debt(postgres: &Postgres) -> Vec<String> {
    let lowest = postgres.sql(&format!(
        "SELECT COALESCE(min(balance), 0) FROM (
           SELECT sum(credits) OVER (ORDER BY ledger.id) AS balance FROM ledger JOIN accounts a ON a.id = account_id
           WHERE a.name = '{}' AND NOT EXISTS
             (SELECT FROM ledger undone WHERE undone.request_id = ledger.request_id AND undone.kind = 'reversal')
         ) AS history",
        Errand::Poor.account()
    ));
    let (lowest, bound) = (lowest.parse::<i64>().unwrap(), -COST * Errand::Poor.clients() as i64);
    println!("lowest balance: {lowest} (bound: {bound})");
    Vec::from_iter((lowest < bound).then(|| format!("a balance fell to {lowest}")))
}

/// Each period has one allowance and one statement, which agrees with the ledger. Ends the subscriptions.
fn renewals(fleet: &Fleet, postgres: &Postgres) -> Vec<String> {
    let mut breaches = Vec::new();
    for errand in Errand::ALL.into_iter().filter(|errand| errand.plan() == "renewed") {
        let account = errand.account();
        fleet.cli(&format!("account set {account} --plan prepaid"));
        let statements = fleet.cli(&format!("statements {account}")).as_array().unwrap().clone();
        let sum = |field: &str| statements.iter().map(|statement| statement[field].as_i64().unwrap()).sum::<i64>();
        let ledger = |condition: &str| -> i64 {
            let entries =
                format!("ledger JOIN accounts a ON a.id = account_id WHERE a.name = '{account}' AND {condition}");
            postgres.sql(&format!("SELECT COALESCE(sum(credits), 0) FROM {entries}")).parse().unwrap()
        };
        let stated = [sum("used"), sum("expired"), sum("overage"), sum("granted"), sum("closing") - sum("opening")];
        let recorded = [
            -ledger("request_id IS NOT NULL"),
            -ledger("kind = 'expiry'"),
            ledger("kind = 'overage'"),
            ledger("kind = 'allowance'") + errand.opening_credits(),
            fleet.balance(account),
        ];
        breaches
            .extend((stated != recorded).then(|| format!("{account}'s statements have {stated:?}, not {recorded:?}")));
        for (newer, older) in statements.iter().zip(&statements[1..]) {
            let follows = newer["period_start"] == older["period_end"] && newer["opening"] == older["closing"];
            if !follows
                || ![ALLOWANCE, ALLOWANCE + errand.opening_credits()].map(Value::from).contains(&older["granted"])
            {
                breaches.push(format!("{older} is followed by {newer}"));
            }
        }
        println!("periods of {account}: {}, with {} credits of overage", statements.len() - 1, sum("overage"));
    }
    breaches
}

/// A window is exact unless a fault touched it. Then each fresh start, local or shared, allows the limit once more.
fn rates(faults: &[Fault], calls: &[Told]) -> Vec<String> {
    let replies = calls.iter().filter(|call| call.errand == Errand::Limited).flat_map(|call| &call.reply);
    let windows = tally(replies.filter(|reply| reply.status == 200).map(|reply| reply.number("X-RateLimit-Reset")));
    let is_outage = |fault: &Fault| matches!(fault.kind, Kind::RedisKilled | Kind::RedisFrozen);
    let extra = |fault: &Fault| match fault.kind {
        Kind::RedisKilled => 2 * RATE_LIMIT,
        Kind::RedisFrozen | Kind::RedisFlushed | Kind::ReplicaFrozen => RATE_LIMIT,
        // A successor that starts without Redis begins its own share afresh.
        Kind::ReplicaKilled
            if faults
                .iter()
                .any(|other| is_outage(other) && other.overlaps(fault.ended, fault.ended + RATE_PERIOD)) =>
        {
            RATE_LIMIT.div_ceil(REPLICAS)
        }
        _ => 0,
    };
    let (mut breaches, mut calm, mut touched) = (Vec::new(), Vec::new(), Vec::new());
    for (end, admitted) in windows {
        let extra: usize =
            faults.iter().filter(|fault| fault.overlaps(end - RATE_PERIOD - RECOVERY, end)).map(extra).sum();
        if extra == 0 { &mut calm } else { &mut touched }.push(admitted);
        if admitted > RATE_LIMIT + extra {
            breaches.push(format!("the window that ended at {end} admitted {admitted}, with {extra} more allowed"));
        }
    }
    for (name, windows) in [("calm", calm), ("faulty", touched)] {
        let most = windows.iter().max().unwrap_or(&0);
        println!("{name} windows: {}, of which the fullest admitted {most} (limit: {RATE_LIMIT})", windows.len());
    }
    breaches
}

fn leftovers(fleet: &Fleet, tokens: &[Token]) -> Vec<String> {
    let mut breaches = Vec::new();
    for (errand, token) in Errand::ALL.iter().zip(tokens) {
        let account = errand.account();
        for balance in fleet.call(token, "GET /balance").times(REPLICAS).iter().map(Reply::json) {
            if balance["reserved"] != 0 || balance["credits"] != fleet.balance(account) {
                breaches.push(format!("{account} ends at {balance}"));
            }
        }
        let slot = fleet.call(token, "GET /slot").mock(Mock::ok().delay(1000));
        let holding: Vec<_> = (0..SLOTS).map(|replica| slot.clone().on(replica).begin()).collect();
        if holding.into_iter().any(|mut connection| connection.reply().unwrap().status != 200) {
            breaches.push(format!("a slot of {account} is still taken"));
        }
    }
    let verified = fleet.run("credits verify");
    let open_jobs = fleet.metric("metergate_open_jobs", &[]);
    let stores_up = fleet.metric("metergate_store_up", &[]);
    breaches.extend((!verified.succeeded).then_some(verified.stderr));
    breaches.extend((open_jobs > 0.0).then(|| "jobs are still open".to_owned()));
    breaches.extend((stores_up < 2.0 * REPLICAS as f64).then(|| "a replica has not recovered".to_owned()));
    println!("left reserved, open or unrecovered: {}", breaches.len());
    breaches
}

fn tally<T: Ord>(items: impl Iterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}
