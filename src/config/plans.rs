//! Plans: their limits, and the credits that they give.

use indexmap::IndexMap;

use super::Config;
use super::diagnostic::{Checked, Place};
use super::file::{self, File};
use crate::domain::bucket::{Limits, Scope};
use crate::domain::plan::{PlanCredits, PlanTerms, Plans};
use crate::domain::spelling;

pub const ONLY_PLAN: &str = "default";

pub fn limits(file: &File, config: &Config) -> Checked<IndexMap<String, Limits>> {
    if file.plans.is_empty() {
        return Ok([(ONLY_PLAN.to_owned(), Limits::new())].into());
    }
    Place::of("plans").each(&file.plans, |_, plan, place| {
        let set = plan.limits.iter().filter_map(|(name, limit)| Some((name, *limit.get()?)));
        set.map(|(name, limit)| match config.limit_target(name, limit, Scope::Account) {
            Ok(_) => Ok((name.clone(), limit)),
            Err(problem) => Err(place.key("limits").key(name).error(problem)),
        })
        .collect()
    })
}

pub fn terms(file: &File, currency: &str) -> Checked<Plans> {
    if file.plans.is_empty() {
        let only = PlanTerms { name: ONLY_PLAN.into(), currency: currency.into(), ..PlanTerms::default() };
        return Ok([(ONLY_PLAN.to_owned(), only)].into());
    }
    Place::of("plans").each(&file.plans, |name, plan, place| {
        let file::Plan { credits, rollover, overage, .. } = plan;
        let (once, allowance) = match credits.get() {
            None => (0, None),
            Some(PlanCredits::Once(credits)) => (*credits, None),
            Some(PlanCredits::Each(allowance)) => (0, Some(*allowance)),
        };
        let rollover = rollover.get().map_or(0, |cap| cap.credits());
        place.key("rollover").require(
            once == 0 || rollover == 0,
            format!("credits that are given once never expire; for an allowance, write `credits: {once}/month`"),
        )?;
        let overage_price = overage.per_1000.get().copied();
        place.key("overage").require(
            overage.credits.get().is_none() || overage_price.is_some(),
            "needs `per_1000`, the price at which it is invoiced",
        )?;
        let overage = overage.credits.get().map_or(0, |cap| cap.credits());
        Ok(PlanTerms {
            name: name.into(),
            once,
            allowance,
            rollover,
            overage,
            overage_price,
            currency: currency.into(),
        })
    })
}

pub fn check_plan(file: &File, name: &str, place: &Place) -> Checked<()> {
    let known = file.plans.keys().map(String::as_str).chain(file.plans.is_empty().then_some(ONLY_PLAN));
    if known.clone().any(|known| known == name) {
        Ok(())
    } else {
        Err(place.error(spelling::unknown("plan", name, known)))
    }
}
