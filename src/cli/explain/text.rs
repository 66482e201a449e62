//! The report, for people.

use serde_json::json;

use super::report::{AppliedClamp, AppliedCost, AppliedLimit, Refused, Report};
use crate::cli::output;
use crate::domain::bucket::{Counts, Origin};
use crate::domain::spelling::counted;

pub fn describe(report: &Report) -> String {
    let mut sections = vec![summary(report)];
    if !report.limits.is_empty() {
        let rows = report.limits.iter().map(|limit| limit_row(limit, &report.plan));
        sections.push(output::table(["bucket", "per", "kind", "limit", "set by", "takes"], rows));
    }
    if !report.clamps.is_empty() {
        let row = |AppliedClamp { field, rule, changed }: &AppliedClamp| {
            [field.clone(), rule.clone(), output::yes_or_no(*changed)]
        };
        sections.push(output::table(["field", "rule", "changed"], report.clamps.iter().map(row)));
    }
    sections.join("\n\n")
}

fn summary(report: &Report) -> String {
    let mut fields = vec![("route", report.route.clone()), ("caller", caller(report)), ("cost", cost(&report.cost))];
    fields.extend(report.cost.price.clone().filter(|_| !report.cost.is_free).map(|price| ("price", price)));
    fields.extend((!report.ips.is_empty()).then(|| ("only from", report.ips.join(", "))));
    fields.extend(report.allow_fields.as_ref().map(|names| ("allows", output::or_dash(names.join(", ")))));
    fields.extend(report.starts_job.clone().map(|job| ("starts job", job)));
    fields.extend(report.reads_job.clone().map(|job| ("reads job", job)));
    match (&report.refusal, &report.upstream) {
        (Some(Refused { error, message }), _) => fields.push(("refused", format!("{error}: {message}"))),
        (None, Some(upstream)) => {
            let query = if report.query.is_empty() { String::new() } else { format!("?{}", report.query) };
            fields.extend([("upstream", upstream.clone()), ("forwards", format!("{}{query}", report.path))]);
            let label = if report.reads_body { "with body" } else { "unread body" };
            fields.extend((!report.body.is_empty()).then(|| (label, report.body.clone())));
        }
        (None, None) => fields.push(("serves", json!(report.serve).as_str().unwrap_or_default().to_owned())),
    }
    output::fields(fields)
}

fn caller(Report { public, account, plan, extended, .. }: &Report) -> String {
    match (public, account) {
        (true, _) => "anyone, since the route is public".to_owned(),
        (false, Some(name)) => format!("{name}, on plan {plan}{}", if *extended { ", extended" } else { "" }),
        (false, None) => format!("a new account, on plan {plan}"),
    }
}

fn cost(AppliedCost { is_free, reserve, count, reported, reserved, units, .. }: &AppliedCost) -> String {
    if *is_free {
        return "free".to_owned();
    }
    let mut parts = vec![match (reserved, units) {
        (Some(credits), _) if reserve.is_none() && count.is_none() && reported.is_none() => counted(credits, "credit"),
        (Some(credits), Some(units)) => format!("{credits} reserved for {}", counted(units, "unit")),
        _ => "depends on the request".to_owned(),
    }];
    parts.extend(reserve.as_ref().map(|field| format!("asked for in the request's `{field}`")));
    parts.extend(count.as_ref().map(|field| format!("charged by the response's `{field}`")));
    parts.extend(reported.as_ref().map(|field| format!("replaced by the backend's figure in `{field}`")));
    parts.join("; ")
}

fn limit_row(applied: &AppliedLimit, plan: &str) -> [String; 6] {
    let whose = match applied.from {
        Origin::Token => "the token".to_owned(),
        Origin::Account => "the account".to_owned(),
        Origin::Plan => format!("plan {plan}"),
        Origin::Bucket => "the bucket".to_owned(),
    };
    [
        applied.bucket.clone(),
        applied.per.name().to_owned(),
        match applied.counts {
            Counts::Requests => applied.kind.name().to_owned(),
            counts => format!("{} of {}", applied.kind.name(), counts.name()),
        },
        format!("{}{}", applied.limit, if applied.shadow { " (shadow)" } else { "" }),
        whose,
        match &applied.by[..] {
            _ if !applied.applies => "does not apply".to_owned(),
            [] => applied.units.to_string(),
            values => format!("{} for {}", applied.units, values.join(", ")),
        },
    ]
}
