//! What the audit log says of a change: each field's old and new value, and never a secret.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::account::{Account, Token};
use super::id::AccountId;
use super::plan::OwnTerms;
use super::time::{self, Millis};

/// The fields that say nothing about a person, and so outlast the erasure of their account.
const IMPERSONAL: [&str; 10] = [
    "credits",
    "plan",
    "next_plan",
    "plan_credits",
    "overage",
    "price_per_1000",
    "limits",
    "extended",
    "suspended",
    "revoked",
];

/// Who makes a change, and as a part of what.
#[derive(Clone)]
pub struct Author {
    pub actor: Cow<'static, str>,
    pub action: &'static str,
}

/// An edit's entries, until it commits.
pub struct Pending {
    pub author: Author,
    /// One for each account, and one for each other target that it changes.
    pub entries: IndexMap<(Option<AccountId>, Option<String>), Changes>,
    pub erased: Vec<AccountId>,
}

/// By field, as the admin API names it.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Changes(pub IndexMap<Cow<'static, str>, Change>);

#[derive(Debug, Deserialize, Serialize, utoipa::ToSchema)]
pub struct Change {
    /// Null if it had none.
    pub old: Value,
    pub new: Value,
}

impl Pending {
    pub fn new(author: Author) -> Self {
        Self { author, entries: IndexMap::new(), erased: Vec::new() }
    }
}

impl Changes {
    pub fn of_account(old: Option<&Account>, new: &Account) -> Self {
        Self::between(old.map(account_fields), account_fields(new))
    }

    pub fn of_token(old: Option<&Token>, new: &Token) -> Self {
        let changes = Self::between(old.map(token_fields), token_fields(new));
        if old.is_some_and(|old| old.hash != new.hash) { changes.with("rotated", true) } else { changes }
    }

    pub fn of_balance(old: i64, new: i64) -> Self {
        Self::default().changed("credits", old, new)
    }

    /// Adds a fact that has no old value, unless it is empty.
    pub fn with(self, field: &'static str, new: impl Serialize) -> Self {
        let new = json!(new);
        if is_unset(&new) { self } else { self.changed(field, (), new) }
    }

    pub fn changed(mut self, field: &'static str, old: impl Serialize, new: impl Serialize) -> Self {
        self.0.insert(field.into(), Change { old: json!(old), new: json!(new) });
        self
    }

    /// A field that both have goes from this one's old value to the later one's new value.
    pub fn followed_by(&mut self, later: Self) {
        for (field, Change { old, new }) in later.0 {
            self.0.entry(field).or_insert(Change { old, new: Value::Null }).new = new;
        }
    }

    pub fn without_personal_data(mut self) -> Self {
        self.0.retain(|field, _| IMPERSONAL.contains(&field.as_ref()));
        self
    }

    /// Something new is described by the fields that it has set.
    fn between<const N: usize>(old: Option<[(&'static str, Value); N]>, new: [(&'static str, Value); N]) -> Self {
        let mut old_values = old.map(|fields| fields.into_iter().map(|(_, value)| value));
        let changes = new.into_iter().filter_map(|(field, new)| {
            let old = old_values.as_mut().and_then(Iterator::next);
            let differs = old.as_ref().map_or(!is_unset(&new), |old| *old != new);
            differs.then(|| (field.into(), Change { old: old.unwrap_or_default(), new }))
        });
        Self(changes.collect())
    }
}

/// Names every field, so that a new one cannot be forgotten. An account's name never changes, and is not copied here.
fn account_fields(account: &Account) -> [(&'static str, Value); 13] {
    let Account {
        plan,
        extended,
        suspended,
        limits,
        price,
        terms: OwnTerms { anchor, next_plan, allowance, overage },
        low_credits,
        stripe_customer,
        email,
        metadata,
        id: _,
        name: _,
        limit_resets: _,
        overdraft: _,
        created_at: _,
        unreadable: _,
    } = account;
    [
        ("plan", json!(plan)),
        ("extended", json!(extended)),
        ("suspended", json!(suspended)),
        ("limits", json!(limits)),
        ("price_per_1000", json!(price)),
        ("billing_anchor", moment(*anchor)),
        ("next_plan", json!(next_plan)),
        ("plan_credits", json!(allowance)),
        ("overage", json!(overage)),
        ("low_credits", json!(low_credits)),
        ("stripe_customer", json!(stripe_customer)),
        ("email", json!(email)),
        ("metadata", metadata.as_ref().and_then(|text| text.parse().ok()).unwrap_or_default()),
    ]
}

fn token_fields(token: &Token) -> [(&'static str, Value); 7] {
    let Token {
        name,
        previous,
        limits,
        routes,
        ips,
        expires_at,
        revoked,
        id: _,
        account: _,
        hash: _,
        staff_limits: _,
        hint: _,
        last_used_at: _,
        created_at: _,
    } = token;
    [
        ("name", json!(name)),
        ("limits", json!(limits)),
        ("routes", json!(routes)),
        ("ips", ips.iter().map(ToString::to_string).collect()),
        ("expires_at", moment(*expires_at)),
        ("grace_until", moment(previous.as_deref().copied().map(|(_, until)| until))),
        ("revoked", json!(revoked)),
    ]
}

fn moment(at: Option<Millis>) -> Value {
    json!(at.map(time::timestamp))
}

fn is_unset(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(_) => false,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    }
}

/// For people, like `free → pro`.
impl std::fmt::Display for Change {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let plain = |value: &Value| match value {
            Value::Bool(flag) => flag.to_string(),
            value if is_unset(value) => "none".to_owned(),
            Value::String(text) => text.clone(),
            value => value.to_string(),
        };
        if !self.old.is_null() {
            write!(formatter, "{} → ", plain(&self.old))?;
        }
        formatter.write_str(&plain(&self.new))
    }
}
