//! What narrows a ledger or a list of requests, as it arrives in a query string.

use serde::de::value::{self, StrDeserializer};
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::period::Period;
use super::{Error, Result, paging};
use crate::store::filter::Filter;
use crate::store::ledger::EntryKind;

#[derive(Default, Deserialize, Serialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct HistoryQuery {
    /// A UTC date or an RFC 3339 time.
    pub from: Option<String>,
    /// A UTC date, which is included, or an RFC 3339 time.
    pub to: Option<String>,
    /// Only entries of this kind, or only the requests that have one.
    #[param(value_type = Option<EntryKind>, inline)]
    pub kind: Option<String>,
    /// A route's name, which may have left the configuration.
    pub route: Option<String>,
    #[param(ignore)]
    pub limit: Option<String>,
    #[param(ignore)]
    pub cursor: Option<String>,
}

impl HistoryQuery {
    pub fn page(limit: Option<&str>, cursor: Option<&str>) -> Self {
        Self { limit: limit.map(str::to_owned), cursor: cursor.map(str::to_owned), ..Self::default() }
    }

    pub(super) fn filter(&self) -> Result<Filter> {
        let Period { from, to } = Period::parse(self.from.as_deref(), self.to.as_deref())?;
        let [kind, route] = [&self.kind, &self.route].map(|text| paging::given(text.as_deref().map(str::trim)));
        let parse = |kind: &str| EntryKind::deserialize(StrDeserializer::<value::Error>::new(&kind.to_lowercase()));
        let kind = kind.map(parse).transpose().map_err(|problem| Error::field("kind", problem))?;
        Ok(Filter { from, to, kind, route: route.map(str::to_owned) })
    }
}
