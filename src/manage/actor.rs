//! Who asks for a change, and whether they may make it.
//!
//! An edit cannot begin without an [`Author`], which comes from [`Actor::authorize`]. So every change has had its
//! role checked, and is in the audit log.

use std::borrow::Cow;

use super::{Error, Result};
use crate::domain::audit::Author;
use crate::domain::staff::{Permission, Role};

#[derive(Clone)]
pub struct Actor {
    pub name: Cow<'static, str>,
    pub role: Role,
}

#[derive(Clone, Copy)]
pub enum Action {
    CreateAccount,
    /// Each field needs a permission of its own as well.
    ChangeAccount,
    EraseAccount,
    ResetLimits,
    CreateToken,
    ChangeToken,
    RotateToken,
    RevokeToken,
    GrantCredits,
    RefundRequest,
    EndJob,
    AddWebhook,
    DeleteWebhook,
    RotateWebhookSecret,
    TestWebhook,
    ReplayDelivery,
    CreatePortalLink,
    DismissStripeProblem,
    Import,
    CreateAdminKey,
    RevokeAdminKey,
}

impl Action {
    /// Its name in the audit log, and what it needs.
    fn rule(self) -> (&'static str, Permission) {
        use Permission::{Accounts, Billing, Owner, Support};
        match self {
            Self::CreateAccount => ("account.create", Accounts),
            Self::ChangeAccount => ("account.change", Accounts),
            Self::EraseAccount => ("account.erase", Owner),
            Self::ResetLimits => ("limits.reset", Support),
            Self::CreateToken => ("token.create", Support),
            Self::ChangeToken => ("token.change", Support),
            Self::RotateToken => ("token.rotate", Support),
            Self::RevokeToken => ("token.revoke", Support),
            Self::GrantCredits => ("credits.grant", Billing),
            Self::RefundRequest => ("request.refund", Support),
            Self::EndJob => ("job.end", Support),
            Self::AddWebhook => ("webhook.add", Support),
            Self::DeleteWebhook => ("webhook.delete", Support),
            Self::RotateWebhookSecret => ("webhook.rotate", Support),
            Self::TestWebhook => ("webhook.test", Support),
            Self::ReplayDelivery => ("delivery.replay", Support),
            Self::CreatePortalLink => ("portal_link.create", Support),
            Self::DismissStripeProblem => ("stripe_problem.dismiss", Billing),
            Self::Import => ("import", Owner),
            Self::CreateAdminKey => ("admin_key.create", Owner),
            Self::RevokeAdminKey => ("admin_key.revoke", Owner),
        }
    }
}

impl Actor {
    /// Whoever can run a command can read the database too.
    pub const CLI: Self = Self::built_in("cli", Role::Owner);
    pub const ADMIN_TOKEN: Self = Self::built_in("admin.token", Role::Owner);
    /// These three act for one customer, and their own code keeps them to that customer's account.
    pub const PORTAL: Self = Self::built_in("portal", Role::Owner);
    pub const STRIPE: Self = Self::built_in("stripe", Role::Owner);
    /// With one of its tokens, on the public port.
    pub const CUSTOMER: Self = Self::built_in("customer", Role::Support);
    pub(super) const BUILT_IN: [Self; 5] = [Self::CLI, Self::ADMIN_TOKEN, Self::PORTAL, Self::STRIPE, Self::CUSTOMER];

    const fn built_in(name: &'static str, role: Role) -> Self {
        Self { name: Cow::Borrowed(name), role }
    }

    pub fn has(&self, permission: Permission) -> bool {
        permission.roles().contains(&self.role)
    }

    pub fn may(&self, action: Action) -> bool {
        self.has(action.rule().1)
    }

    pub fn authorize(&self, action: Action) -> Result<Author> {
        let (action, permission) = action.rule();
        self.require(permission, action)?;
        Ok(Author { actor: self.name.clone(), action })
    }

    /// `what` names the action or the field.
    pub fn require(&self, permission: Permission, what: &str) -> Result<()> {
        if self.has(permission) {
            return Ok(());
        }
        let roles: Vec<_> = permission.roles().iter().map(|role| role.name()).collect();
        let (roles, Self { name, role }) = (roles.join(" or "), self);
        Err(Error::Forbidden(format!("`{what}` needs the role {roles}, and the key `{name}` has the role {role}")))
    }
}
