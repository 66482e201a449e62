//! Prints the figures, and returns each promise that was broken.

use std::collections::{BTreeMap, HashMap};

use crate::clients::{Errand, Told};
use crate::saboteurs::{Fault, Kind};
use crate::support::{Fleet, Mock, Postgres, Reply, Token, pause};
use crate::{COST, JOB_PAGES, RATE_LIMIT, RATE_PERIOD, REPLICAS, SLOTS};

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
    [keys(fleet, &costs), charges(costs, faults, calls), debt(postgres), rates(faults, calls), leftovers(fleet, tokens)]
        .concat()
}

fn charges(mut costs: Costs, faults: &[Fault], calls: &[Told]) -> Vec<String> {
    let (mut breaches, mut confirmed, mut unreversed) = (Vec::new(), 0, 0);
    for call in calls.iter().filter(|call| call.errand != Errand::Limited) {
        let Some(reply) = &call.reply else { continue };
        let (id, told) = (reply.request_id(), reply.charged());
        let owed = if call.errand == Errand::Jobs { told.min(JOB_PAGES) } else { told };
        // A reversal waits in its replica's memory, and dies with it if the database is not back in time.
        let lasts_until = |kill: &Fault, outage: &Fault| {
            outage.kind.is_the_databases() && outage.began <= call.at && kill.began <= outage.ended + RECOVERY
        };
        let died_waiting = |kill: &Fault| {
            kill.kind == Kind::ReplicaKilled
                && kill.port == call.port
                && faults.iter().any(|outage| lasts_until(kill, outage))
        };
        match costs.remove(&id).unwrap_or(0) {
            cost if cost == owed => confirmed += usize::from(told > 0),
            _ if reply.status == 503 && faults.iter().any(died_waiting) => unreversed += 1,
            cost => breaches.push(format!("{id} got {} and owes {owed}, but cost {cost}", reply.verdict())),
        }
    }
    let undelivered = costs.values().filter(|cost| **cost != 0).count();
    println!("charges told, and in the ledger once: {confirmed}");
    println!("charged but undelivered: {undelivered}; reversals lost with a killed replica: {unreversed}");
    let kills = faults.iter().filter(|fault| fault.kind == Kind::ReplicaKilled).count();
    if undelivered > kills * Errand::ALL.map(Errand::clients).iter().sum::<usize>() {
        breaches.push(format!("{undelivered} undelivered charges are more than {kills} kills can have had in flight"));
    }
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

/// A window is exact unless a fault touched it. Then each fresh start, local or shared, allows the limit once more.
fn rates(faults: &[Fault], calls: &[Told]) -> Vec<String> {
    let replies = calls.iter().filter(|call| call.errand == Errand::Limited).flat_map(|call| &call.reply);
    let windows = tally(replies.filter(|reply| reply.status == 200).map(|reply| reply.number("X-RateLimit-Reset")));
    let is_outage = |fault: &&Fault| matches!(fault.kind, Kind::RedisKilled | Kind::RedisFrozen);
    let fresh_starts = |fault: &Fault| match fault.kind {
        Kind::RedisKilled => 2,
        Kind::RedisFrozen | Kind::RedisFlushed | Kind::ReplicaFrozen => 1,
        // Its successor may have started without Redis, and so without knowing of the others.
        Kind::ReplicaKilled => faults
            .iter()
            .filter(is_outage)
            .filter(|outage| (outage.began..=outage.ended).contains(&fault.ended))
            .count(),
        _ => 0,
    };
    let (mut breaches, mut calm, mut touched) = (Vec::new(), Vec::new(), Vec::new());
    for (end, admitted) in windows {
        let touches = |fault: &&Fault| fault.began <= end && fault.ended + RECOVERY >= end - RATE_PERIOD;
        let starts: usize = faults.iter().filter(touches).map(fresh_starts).sum();
        if starts == 0 { &mut calm } else { &mut touched }.push(admitted);
        if admitted > RATE_LIMIT * (1 + starts) {
            breaches.push(format!("the window that ended at {end} admitted {admitted}, with {starts} fresh starts"));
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
        for standing in fleet.call(token, "GET /balance").times(REPLICAS).iter().map(Reply::json) {
            if standing["reserved"] != 0 || standing["credits"] != fleet.balance(account) {
                breaches.push(format!("{account} ends at {standing}"));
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
