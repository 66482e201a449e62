//! The forms on an account's page. `actions` carries them out.

use maud::{Markup, html};

use super::actions::Submission;
use super::session::Operator;
use super::widgets::card;
use crate::config::Config;
use crate::domain::id::TokenId;
use crate::manage::accounts::AccountView;

pub struct Forms<'a> {
    pub operator: &'a Operator,
    pub config: &'a Config,
    pub account: &'a AccountView,
    pub path: &'a str,
    pub draft: &'a Submission,
}

/// A field that is sent along with the value that the page showed, so that only an edit changes anything.
struct Setting<'a> {
    name: &'a str,
    typed: &'a Option<String>,
    shown: &'a Option<String>,
}

impl Setting<'_> {
    fn field(&self, label: &str, current: Option<impl ToString>, hint: &str) -> Markup {
        let shown = self.shown.clone().or(current.map(|value| value.to_string())).unwrap_or_default();
        html! {
            input type="hidden" name={ "shown_" (self.name) } value=(shown);
            (field(label, self.name, self.typed.as_ref().unwrap_or(&shown), hint))
        }
    }
}

impl Forms<'_> {
    pub fn grant(&self) -> Markup {
        card(
            "Grant credits",
            "",
            self.form(
                "grant",
                html! {
                    (self.draft.nonce.field())
                    div.pair {
                        (field("Credits", "credits", &self.draft.credits, "5000"))
                        (field("Reference", "reference", &self.draft.reference, "Optional"))
                    }
                    (field("Expire", "credits_expire", &self.draft.credits_expire, "Never, 90d or 2030-01-31"))
                    small { "A negative amount removes credits. The same reference counts once." }
                    button.primary { "Grant" }
                },
            ),
        )
    }

    pub fn limit(&self) -> Markup {
        let own: Vec<_> = self.account.limits.iter().map(|(bucket, limit)| format!("{bucket} {limit}")).collect();
        let buckets = || self.config.buckets.values().filter(|bucket| bucket.scope.is_an_accounts());
        let route_buckets = self.config.routes.values().flat_map(|route| &route.buckets);
        let on_one_route = route_buckets.filter(|draw| draw.bucket.scope.is_an_accounts());
        let option = |name: &str| html! { option value=(name) selected[name == self.draft.bucket] { (name) } };
        if buckets().next().is_none() {
            return html! {};
        }
        let set = self.form(
            "limit",
            html! {
                div.pair {
                    label {
                        "Bucket"
                        select name="bucket" {
                            @for bucket in buckets() { (option(&bucket.name)) }
                            optgroup label="On one route" { @for draw in on_one_route { (option(&draw.qualified)) } }
                        }
                    }
                    (field("Limit", "limit", &self.draft.limit, "300/min"))
                }
                small {
                    "A rate, a number of slots or " code { "unlimited" } ". Empty goes back to the plan's."
                    @if !own.is_empty() { " Set now: " (own.join(", ")) "." }
                }
                button { "Set limit" }
            },
        );
        let reset = self.form(
            "reset_limits",
            html! {
                small { "A reset fills the account's windows and token buckets again, its tokens' too." }
                button { "Reset limits" }
            },
        );
        card("Set a limit", "", html! { (set) (reset) })
    }

    pub fn token(&self) -> Markup {
        card(
            "New token",
            "",
            self.form(
                "create_token",
                html! {
                    (self.draft.nonce.field())
                    div.pair {
                        (field("Name", "name", &self.draft.name, "Optional"))
                        (field("Expires", "expires", &self.draft.expires, "Never, or 30d"))
                    }
                    (field("Routes", "routes", &self.draft.routes, "All, or names with commas"))
                    (field("Networks", "ips", &self.draft.ips, "All, or like 203.0.113.0/24"))
                    button { "Create token" }
                },
            ),
        )
    }

    pub fn standing(&self) -> Markup {
        // A form that failed comes back with its edits, and with what they were made to.
        let Self { account, draft, .. } = self;
        let shown_plan = draft.shown_plan.as_ref().unwrap_or(&account.plan);
        let shown_extended = draft.shown_extended.unwrap_or(account.extended);
        let shown_next = draft.shown_next_plan.as_deref().or(account.next_plan.as_deref()).unwrap_or_default();
        let next = draft.next_plan.as_deref().unwrap_or(shown_next);
        let anchor = Some(format!("{:.0}", account.billing_anchor));
        card(
            "Plan and access",
            "",
            html! {
                (self.form("plan", html! {
                    input type="hidden" name="shown_plan" value=(shown_plan);
                    input type="hidden" name="shown_extended" value=(shown_extended);
                    div.pair {
                        (plan(self.config, Some(draft.plan.as_ref().unwrap_or(shown_plan))))
                        label {
                            "Ceilings"
                            select name="extended" autocomplete="off" {
                                option value="false" { "Standard" }
                                option value="true" selected[draft.extended.unwrap_or(shown_extended)] { "Extended" }
                            }
                        }
                    }
                    input type="hidden" name="shown_next_plan" value=(shown_next);
                    label {
                        "When the period ends"
                        select name="next_plan" autocomplete="off" {
                            option value="" { "Keep the plan" }
                            @if !next.is_empty() && !self.config.plans.contains_key(next) {
                                option value=(next) selected { "Move to " (next) " (not configured)" }
                            }
                            @for plan in self.config.plans.keys() {
                                option value=(plan) selected[plan == next] { "Move to " (plan) }
                            }
                        }
                    }
                    div.pair {
                        (Setting { name: "plan_credits", typed: &draft.plan_credits, shown: &draft.shown_plan_credits }
                            .field("Own allowance", account.plan_credits, "80000/month"))
                        (Setting { name: "overage", typed: &draft.overage, shown: &draft.shown_overage }
                            .field("Own overage", account.overage, "The plan's"))
                    }
                    (Setting { name: "low_credits", typed: &draft.low_credits, shown: &draft.shown_low_credits }
                        .field("Credits are low below", account.low_credits, "A fifth of the last top-up"))
                    (Setting { name: "billing_anchor", typed: &draft.billing_anchor, shown: &draft.shown_billing_anchor }
                        .field("Billing anchor", anchor, "When it was created"))
                    small { "A new anchor, or a period of another length, ends this period now." }
                    button { "Save" }
                }))
                @if self.account.suspended {
                    (self.form("resume", html! { button.primary { "Lift the suspension" } }))
                } @else {
                    (self.form("suspend", html! {
                        small { "A suspended account keeps its tokens and credits, and its requests are refused." }
                        button.danger { "Suspend account" }
                    }))
                }
            },
        )
    }

    pub fn details(&self) -> Markup {
        let Self { account, draft, .. } = self;
        let email = Setting { name: "email", typed: &draft.email, shown: &draft.shown_email };
        let metadata = Setting { name: "metadata", typed: &draft.metadata, shown: &draft.shown_metadata };
        let fields = html! {
            (email.field("Email", account.email.as_ref(), "Optional"))
            (metadata.field("Metadata", account.metadata.as_ref(), "A JSON object"))
            button { "Save details" }
        };
        card("Details", "", self.form("details", fields))
    }

    /// Takes two clicks, because it cannot be undone.
    pub fn revoke(&self, id: TokenId) -> Markup {
        let fields = html! { input type="hidden" name="token" value=(id); button.danger { "Revoke for good" } };
        html! { details { summary { "Revoke…" } (self.form("revoke_token", fields)) } }
    }

    fn form(&self, action: &str, fields: Markup) -> Markup {
        self.operator.form(self.path, html! { input type="hidden" name="action" value=(action); (fields) })
    }
}

pub fn plan(config: &Config, chosen: Option<&str>) -> Markup {
    html! {
        label {
            "Plan"
            // A browser that restored an earlier choice on reload would make it look like an edit.
            select name="plan" autocomplete="off" {
                @if let Some(plan) = chosen.filter(|plan| !config.plans.contains_key(*plan)) {
                    option value=(plan) selected { (plan) " (not configured)" }
                }
                @for plan in config.plans.keys() { option value=(plan) selected[chosen == Some(plan)] { (plan) } }
            }
        }
    }
}

fn field(label: &str, name: &str, value: &str, hint: &str) -> Markup {
    html! { label { (label) input name=(name) value=(value) placeholder=(hint) autocomplete="off"; } }
}
