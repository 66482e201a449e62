//! A token's routes and networks, as its column `routes` holds them.
//!
//! A token with networks has a prefix on every entry. A replica of format 1 knows nothing of networks, finds no route
//! of that name, and so refuses the token from everywhere.

use serde::{Deserialize, Serialize};

use crate::domain::network::Network;

/// No route's name has a colon.
const NETWORK: &str = "ip:";
const ROUTE: &str = "route:";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(into = "Vec<String>", try_from = "Vec<String>")]
pub struct Confinement {
    pub routes: Vec<String>,
    pub ips: Vec<Network>,
}

impl From<Confinement> for Vec<String> {
    fn from(Confinement { routes, ips }: Confinement) -> Self {
        if ips.is_empty() {
            return routes;
        }
        let routes = routes.iter().map(|route| format!("{ROUTE}{route}"));
        ips.iter().map(|network| format!("{NETWORK}{network}")).chain(routes).collect()
    }
}

impl TryFrom<Vec<String>> for Confinement {
    type Error = String;

    fn try_from(entries: Vec<String>) -> Result<Self, String> {
        let mut confinement = Self::default();
        for entry in entries {
            match entry.strip_prefix(NETWORK) {
                Some(network) => confinement.ips.push(network.parse()?),
                None => confinement.routes.push(entry.strip_prefix(ROUTE).unwrap_or(&entry).to_owned()),
            }
        }
        Ok(confinement)
    }
}
