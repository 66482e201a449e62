//! Which route is called, and whether this caller may call it.

use super::budget::Permit;
use super::exchange::Exchange;
use crate::config::Route;
use crate::domain::id::AccountId;
use crate::domain::refusal::{Reason, Refusal};
use crate::domain::router::{Selected, Selection};
use crate::listener::Peer;

impl<'a> Exchange<'a> {
    pub fn route<'p>(
        &mut self,
        selection: Result<Selection<'p>, Refusal>,
        peer: &Peer,
    ) -> Result<(&'a Route, Selected<'p>), Refusal> {
        let selected = match selection? {
            Selection::Route(selected) if self.method != http::Method::CONNECT => selected,
            Selection::OtherMethods(allow) => {
                self.allow = Some(allow);
                return Err(Reason::MethodNotAllowed.because("this path does not take this method"));
            }
            Selection::Route(_) | Selection::Nothing => return Err(Reason::NotFound.because("no such route")),
        };
        let route = &self.config.routes[selected.route];
        self.route = Some((selected.route, route));
        if let Some(caller) = &self.caller {
            if caller.account.unreadable {
                return Err(Refusal::unavailable());
            }
            route.check_caller(caller.account.suspended, Some(&caller.token))?;
        }
        if peer.surplus {
            return Err(Refusal::busy());
        }
        let account = self.caller.as_ref().map_or(AccountId::NOBODY, |caller| caller.account.id);
        self.permit = Some(Permit::enter(self.gateway, account)?);
        Ok((route, selected))
    }
}
