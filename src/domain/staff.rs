//! What each of the staff's roles may do.

use std::fmt;
use std::str::FromStr;

use super::named::named;

named! {
    pub enum Role {
        Viewer = "viewer",
        Support = "support",
        Billing = "billing",
        Owner = "owner",
    }
}

/// What a change needs. Reading needs nothing, unless it shows a secret.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Permission {
    /// Creating accounts, and describing them.
    Accounts,
    /// Tokens, webhooks, suspensions, and putting right one request or job.
    Support,
    /// Credits, plans, prices and limits.
    Billing,
    Owner,
}

impl Permission {
    pub fn roles(self) -> &'static [Role] {
        match self {
            Self::Accounts => &[Role::Support, Role::Billing, Role::Owner],
            Self::Support => &[Role::Support, Role::Owner],
            Self::Billing => &[Role::Billing, Role::Owner],
            Self::Owner => &[Role::Owner],
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl FromStr for Role {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let role = Self::ALL.into_iter().find(|role| role.name().eq_ignore_ascii_case(text.trim()));
        role.ok_or_else(|| format!("a role is one of {}", Self::ALL.map(Self::name).join(", ")))
    }
}
