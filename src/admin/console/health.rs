//! The stores and the replicas, and what an outage means for customers.

use maud::{Markup, html};

use super::widgets::{badge, moment, number, table};
use crate::admin::State;
use crate::config::{Database, OnFailure, RedisNodes, Startup};
use crate::domain::time;
use crate::store::replicas::ReplicaReport;

/// Goes at the top of a page. It is empty while both stores work.
pub fn outage(state: &State) -> Markup {
    let on_failure = state.config.load().startup.redis.as_ref().map(|redis| redis.on_failure);
    html! {
        @if !state.store.is_up() {
            p.notice.bad role="alert" {
                strong { "The database is down. " }
                "Customers get 503 on routes with a cost, and are not charged for those requests. "
                "Free routes still work. Nothing can be changed here until it is back."
            }
        }
        @if state.admission.limiter.redis_is_up() == Some(false) {
            p.notice.bad role="alert" {
                strong { "Redis is down. " }
                @if on_failure == Some(OnFailure::Deny) {
                    "Customers get 503 on every route with a limit or a cost until it is back."
                } @else {
                    "Customers are still served and charged. Each replica enforces its own share of each limit, "
                    "so some may be refused before they reach theirs."
                }
            }
        }
    }
}

pub fn stores(state: &State, running: &Startup) -> Markup {
    html! {
        dl.facts {
            dt {
                @match running.database {
                    Database::Sqlite(_) => "SQLite", Database::Postgres(_) => "PostgreSQL"
                }
            }
            dd { (status(state.store.is_up())) }
            dt {
                @match running.redis.as_ref().map(|redis| &redis.nodes) {
                    Some(RedisNodes::Cluster(_)) => "Redis Cluster",
                    Some(RedisNodes::Sentinel { .. }) => "Redis Sentinel",
                    _ => "Redis",
                }
            }
            dd { (state.admission.limiter.redis_is_up().map_or_else(|| badge("soft", "Not used"), status)) }
            dt { "In flight on this replica" } dd { (number(state.metrics.in_flight.get())) }
            dt { "Open jobs" } dd { (number(state.metrics.open_jobs.get())) }
        }
    }
}

pub fn replicas(replicas: &[ReplicaReport]) -> Markup {
    let rows = html! {
        @for ReplicaReport { name, version, started_at, reaches_redis } in replicas {
            tr {
                td.name { (name) small { (version) ", since " (moment(time::timestamp(*started_at))) } }
                td.number { (status(*reaches_redis)) }
            }
        }
    };
    table(html! { th { "Replica" } th.number { "Its Redis" } }, rows, "Without Redis, this gateway runs alone.")
}

fn status(is_up: bool) -> Markup {
    if is_up { badge("good", "Up") } else { badge("bad", "Down") }
}
