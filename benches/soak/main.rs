//! Three replicas, Redis and PostgreSQL serve steady traffic while each is killed, frozen and slowed at random.
//! At the end, the ledger and the limits are checked against what the clients were told.
//!
//!     cargo bench --bench soak -- --duration 5m --seed 1

mod audit;
mod clients;
mod saboteurs;
#[allow(dead_code, unused_imports)]
#[path = "../../tests/it/support/mod.rs"]
mod support;

use std::process::ExitCode;
use std::thread;
use std::time::{Duration, Instant};

use clap::Parser;
use parking_lot::Mutex;
use rand::prelude::*;

use self::clients::{Client, Errand};
use self::saboteurs::Saboteur;
use self::support::{Fleet, Mock, Postgres, Redis, Relay, Replica, json};

const REPLICAS: usize = 3;
const COST: i64 = 10;
const SLOTS: usize = 6;
const RATE_LIMIT: usize = 50;
const RATE_PERIOD: i64 = 10;
/// A job reserves `COST` pages at a credit each, and delivers this many.
const JOB_PAGES: i64 = 3;
/// For each period of three seconds.
const ALLOWANCE: i64 = 120;

#[derive(Parser)]
struct Options {
    #[arg(long, default_value = "5m", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Chooses the faults and their times.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Cargo passes this for `cargo bench`, and not for `cargo test`.
    #[arg(long, hide = true)]
    bench: bool,
}

pub struct Stage {
    fleet: Fleet,
    replicas: Mutex<Vec<Replica>>,
    end: Instant,
}

impl Stage {
    fn is_over(&self) -> bool {
        Instant::now() >= self.end
    }
}

fn configuration() -> String {
    format!(
        r#"
        log: {{ access: false }}
        redis: {{ url: "${{REDIS_URL}}", timeout: 1s }}
        buckets:
          rate: {{ per: account, kind: window, limit: {RATE_LIMIT}/{RATE_PERIOD}s }}
          parallel: {{ per: account, kind: concurrency, limit: {SLOTS} }}
        plans:
          prepaid: {{}}
          renewed: {{ credits: {ALLOWANCE}/3s, rollover: 50, overage: {{ credits: 200, per_1000: 10 }} }}
        jobs:
          crawl: {{ id: id, poll: "/jobs/{{id}}", state: status, done: [completed], failed: [failed] }}
        routes:
          free: {{ match: GET /free, buckets: [rate] }}
          slot: {{ match: GET /slot, buckets: [parallel] }}
          paid: {{ match: POST /paid, buckets: [parallel], cost: {COST} }}
          crawl:
            match: POST /crawl
            buckets: [parallel]
            cost: {{ each: 1, reserve: limit, count: pages }}
            starts_job: crawl
          balance: {{ match: GET /balance, serve: balance }}
        "#
    )
}

fn main() -> ExitCode {
    let options = Options::parse();
    if !options.bench {
        eprintln!("The soak runs with `cargo bench --bench soak`.");
        return ExitCode::SUCCESS;
    }
    let (mut redis, mut postgres) = (Redis::start(), Postgres::start());
    let relay = Relay::to(postgres.port);
    let blueprint = Fleet::with(&configuration()).replicas(REPLICAS).env("REDIS_URL", redis.url());
    let mut fleet = blueprint.env("DATABASE_URL", Postgres::url_at(relay.port)).start();
    fleet.backend.page("/paid", Mock::ok().json(json!({})).delay(40));
    fleet.backend.page("/paid?fail", Mock::status(500));
    let tokens = Errand::ALL.map(|errand| {
        fleet.funded(&format!("{} --plan {}", errand.account(), errand.plan()), errand.opening_credits())
    });
    let replicas = Mutex::new(std::mem::take(&mut fleet.replicas));
    let mut stage = Stage { fleet, replicas, end: Instant::now() + options.duration };

    let mut seeds = StdRng::seed_from_u64(options.seed);
    let (faults, calls) = thread::scope(|scope| {
        let [first, second, third] = [(); 3].map(|()| Saboteur::new(&stage, seeds.random()));
        let saboteurs = [
            scope.spawn(|| first.harm_replicas()),
            scope.spawn(|| second.harm_redis(&mut redis)),
            scope.spawn(|| third.harm_database(&mut postgres, &relay)),
        ];
        scope.spawn(|| clients::top_up(&stage));
        let mut clients = Vec::new();
        for (errand, token) in Errand::ALL.into_iter().zip(&tokens) {
            for _ in 0..errand.clients() {
                let client = Client::new(&stage, errand, token, seeds.random());
                clients.push(scope.spawn(|| client.run()));
            }
        }
        let faults: Vec<_> = saboteurs.into_iter().flat_map(|thread| thread.join().unwrap()).collect();
        (faults, clients.into_iter().flat_map(|thread| thread.join().unwrap()).collect::<Vec<_>>())
    });

    stage.fleet.replicas = stage.replicas.into_inner();
    println!("{} with seed {}", humantime::format_duration(options.duration), options.seed);
    let breaches = audit::run(&stage.fleet, &postgres, &tokens, &faults, &calls);
    breaches.iter().for_each(|breach| println!("BREACH: {breach}"));
    faults.iter().filter(|_| !breaches.is_empty()).for_each(|fault| println!("{fault:?}"));
    println!("breaches: {}", breaches.len());
    if breaches.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
