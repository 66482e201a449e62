//! The binary against the plain model, on seeded random histories. A new anchor stands in for the passing of time.

#[allow(dead_code)]
#[path = "../../rules/domain/wallet_model.rs"]
mod model;

use rand::prelude::*;

use self::model::{Credit, Model, Plan};
use super::*;

const DAY: i64 = 86_400_000;
const BASE: Plan = Plan { name: "", once: 0, allowance: 0, length: 100 * DAY, rollover: 0, overage: 0, cents: None };
const PLANS: [Plan; 4] = [
    Plan { name: "hobby", allowance: 10, ..BASE },
    Plan { name: "pro", allowance: 30, rollover: 15, ..BASE },
    Plan { name: "scale", allowance: 12, overage: 20, cents: Some(2), ..BASE },
    Plan { name: "large", allowance: 40, rollover: 5, overage: 30, cents: Some(1), ..BASE },
];
const YAML: &str = "{
    hobby: { credits: 10/100d }, pro: { credits: 30/100d, rollover: 15 },
    scale: { credits: 12/100d, overage: { credits: 20, per_1000: 20 } },
    large: { credits: 40/100d, rollover: 5, overage: { credits: 30, per_1000: 10 } } }";

#[test]
fn the_gateway_agrees_with_the_plain_model() {
    for (index, mut fleet) in selling(YAML).on_each_database().enumerate() {
        (0..3).for_each(|seed| run(&mut fleet, 3 * index as u64 + seed));
    }
}

fn run(fleet: &mut Fleet, seed: u64) {
    let (mut random, mut model, name) = (StdRng::seed_from_u64(seed), Model::new(PLANS[0]), format!("seed{seed}"));
    let (token, path) = (fleet.account(&name), format!("/v1/accounts/{name}"));
    // Each request's id, its job's id while that is open, and what paid for it.
    let mut requests: Vec<(String, Option<String>, Vec<Credit>)> = Vec::new();
    for step in 0..60 {
        model.now += 1;
        let credits = random.random_range(1..25);
        let affordable = credits.min(model.balance() + model.plan.overage);
        let grant = |credits: i64, expires: Option<i64>| {
            let expires =
                expires.map(|days| jiff::Timestamp::from_millisecond(now() / 86_400 * DAY + days * DAY).unwrap());
            let body = json!({ "credits": credits, "ref": step.to_string(), "expires": expires });
            assert_eq!(fleet.admin(&format!("POST {path}/credits")).json(body).send().status, 200);
        };
        let end_period = |model: &mut Model| {
            fleet.end_period(&name);
            model.change(model.plan, model.anchor - 1000);
        };
        match random.random_range(0..20) {
            0..4 if affordable > 0 => {
                requests.push((fleet.spend(&token, affordable), None, model.charge(affordable, model.now)))
            }
            4..7 if affordable > 0 => {
                let job = format!("{name}-{step}");
                requests.push((
                    fleet.start_job(&token, &job, affordable),
                    Some(job),
                    model.charge(affordable, model.now),
                ));
            }
            7..9 if affordable > 0 => {
                let_changes_spread();
                let held = fleet.hold(fleet.work(&token, affordable), delivering(affordable));
                end_period(&mut model);
                requests.push((held.finish().request_id(), None, model.charge(affordable, model.now)));
            }
            9..13 if let Some((request, job, paid)) = requests.choose_mut(&mut random) => {
                let kept = job.as_ref().map_or(0, |_| paid.len() / 2);
                match job.take() {
                    Some(job) => fleet.end_job(&token, &job, kept as i64),
                    None => drop(fleet.cli(&format!("credits refund {request}"))),
                }
                paid.drain(kept..).rev().for_each(|credit| model.give(credit));
            }
            13 | 14 => {
                let expires = [None, Some(30), Some(300)][credits as usize % 3];
                grant(credits, expires);
                (0..credits)
                    .for_each(|_| model.give(expires.map_or(Credit::Permanent, |days| Credit::Until(days * DAY))));
            }
            15 => {
                grant(-credits, None);
                (0..credits).for_each(|_| model.remove_one());
            }
            16 if step % 3 == 0 => fleet.restart(),
            16..19 => {
                let plan = *PLANS.choose(&mut random).unwrap();
                fleet.cli(&format!("account set {name} --plan {}", plan.name));
                model.change(plan, model.anchor);
            }
            _ => end_period(&mut model),
        }
        eventually_is((seed, step, model.balance(), model.expiring().into_values().collect()), || {
            let account = fleet.admin(&format!("GET {path}")).send().json();
            let expiring = account["expiring"].as_array().unwrap().iter().map(|row| row["credits"].as_i64().unwrap());
            (seed, step, account["credits"].as_i64().unwrap(), Vec::from_iter(expiring))
        });
    }
    let cents =
        |statement: &Value| statement["overage_total"].as_str().unwrap().replace('.', "").parse::<i64>().unwrap();
    assert_eq!(fleet.statements(&name).iter().map(cents).sum::<i64>(), model.invoiced);
}
