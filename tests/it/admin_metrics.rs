//! The alert rules, the dashboard and the manual all speak of the metrics that there are.

use std::collections::BTreeSet;

use crate::support::*;

const ALERTS: &str = include_str!("../../config/monitoring/alerts.yml");
const DASHBOARD: &str = include_str!("../../config/monitoring/grafana/dashboards/metergate.json");
const MANUAL: &str = include_str!("../../docs/operations.md");

fn words<'a>(text: &'a str, prefix: &str) -> BTreeSet<&'a str> {
    let all = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let found: BTreeSet<_> = all.filter(|word| word.starts_with(prefix)).collect();
    assert!(!found.is_empty());
    found
}

#[test]
fn monitoring_and_the_manual_name_the_real_metrics() {
    let yaml = "
        buckets: { daily: { per: token, kind: window, limit: 1/day } }
        jobs: { crawl: { id: id, poll: '/jobs/{id}', state: status, done: [done] } }
        routes:
          work: { match: POST /work, cost: 2, buckets: [daily] }
          search: { match: GET /search, cost: { each: 1, reserve: limit, count: results } }";
    let fleet = Fleet::with(yaml).redis().start();
    assert_eq!(statuses(&fleet.call(&fleet.funded("acme", 10), "POST /work").times(2)), [200, 429]);
    eventually_is(2.0, || fleet.metric("metergate_requests_total", &[]));

    let text = fleet.replicas[0].metrics();
    let exported = words(&text, "metergate_");
    for source in [ALERTS, DASHBOARD, MANUAL] {
        assert_eq!(&words(source, "metergate_") - &exported, BTreeSet::new(), "named, but not exported");
    }
    let families = text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    let undocumented: Vec<_> = families.filter(|name| !MANUAL.contains(name)).collect();
    assert!(undocumented.is_empty(), "exported, but not in the manual: {undocumented:?}");
}

#[test]
fn the_manual_covers_each_alert() {
    assert_eq!(words(MANUAL, "Metergate"), words(ALERTS, "Metergate"));
}
