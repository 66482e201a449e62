//! The sections on what may be called, where it goes, and what limits it.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Text;
use super::money::Costs;
use super::wire::ErrorShape;
use crate::config::section::{section, sections, written};
use crate::config::setting::{Choice, Either, Flag, Many, Setting, Size, Span, Whole};
use crate::domain::bucket::{Counts, Kind, Scope};
use crate::domain::field::{Field, Location};
use crate::domain::job::{Cancel, Poll};
use crate::domain::limit::Limit;
use crate::domain::router::Matcher;

pub type Upstreams = Either<Text, Vec<UpstreamRow>>;

sections! {
    Upstream {
        /// One URL or several. A request goes to the one with the least work. A path in it is put before the request's.
        url: Many<String>,
        /// Set on every request to this backend.
        #[serde(deserialize_with = "section")]
        headers: IndexMap<String, Text>,
        health: Option<Health>,
    }

    /// Two failed checks take a URL out of service, and one that gets a 2xx brings it back.
    Health {
        /// Like /health.
        path: Text,
        /// Default: 5s.
        every: Setting<Span>,
    }

    Bucket {
        per: Setting<Choice<Scope>>,
        kind: Setting<Choice<Kind>>,
        /// A rate like 60/min, a number of slots, or `unlimited`.
        limit: Setting<Limit>,
        /// What its units are. Default: requests.
        counts: Setting<Choice<Counts>>,
        /// Gives each route its own counter.
        each_route: Setting<Flag>,
        /// Counts and reports, but never refuses.
        shadow: Setting<Flag>,
        /// For concurrency and token buckets: how long a request waits for its turn.
        queue: Setting<Span>,
        /// A counter for each value of `field:NAME` or `header:NAME`, or for each site of `host:FIELD`.
        by: Text,
        /// Fields or `header:NAME`, each with a value, a list of values, or `above`, `present` or `host`. Of a list of these, any one.
        #[serde(deserialize_with = "written")]
        when: Option<Value>,
        /// Only for accounts on these plans.
        plans: Many<String>,
        /// Replaces the code, status or message of this bucket's refusals.
        error: Option<ErrorShape>,
    }

    /// For routes that do not say.
    Defaults {
        buckets: Many<String>,
        cost: Costs,
        /// Default: 120s.
        timeout: Setting<Span>,
        /// Default: 10MiB.
        max_body: Setting<Size>,
        upstream: Upstreams,
    }

    Route {
        /// Like `GET|POST /v1/search` or `ANY /files/{*rest}`, or a list of these.
        r#match: Many<Matcher>,
        /// All of them must have room, or none is used.
        buckets: Many<String>,
        /// Units taken from each window and token bucket. Default: 1.
        weight: Setting<Whole>,
        /// Credits a request, a price list, or a list of parts that add up.
        cost: Costs,
        /// Until the response is read or its stream starts, then between its chunks.
        timeout: Setting<Span>,
        max_body: Setting<Size>,
        /// A name, or rows of which the first that fits decides.
        upstream: Upstreams,
        /// Where the backend reads all of its fields. Default: the body, or the query with no body, GET or HEAD.
        fields: Setting<Choice<Location>>,
        /// Rules by field: `limit`, `a.b`, `a[].b`, `query:limit`, `body:limit`.
        #[serde(deserialize_with = "section")]
        clamp: IndexMap<String, Clamp>,
        /// Requests that fit one of these are forbidden.
        #[serde(deserialize_with = "section")]
        refuse: Vec<Refuse>,
        /// The only fields that a request may have after `clamp`, in its query and at the top of its body.
        allow_fields: Many<String>,
        /// Replaces `wire.auth`.
        auth: Many<String>,
        /// No token, no cost, and only its own `per: gateway` buckets.
        public: Setting<Flag>,
        websocket: Setting<Flag>,
        /// The gateway responds, about the caller's account.
        serve: Setting<Choice<Serve>>,
        /// For `serve: account`: the body, with placeholders like <plan> and <limit.BUCKET>.
        response: Option<Value>,
        /// The kind of job that a response opens.
        starts_job: Text,
        /// The kind of job that a request names, and that the caller must own.
        reads_job: Text,
    }

    UpstreamRow {
        /// Fields or `header:NAME`, each with a value, a list of values, or `above`, `present` or `host`. Of a list of these, any one.
        #[serde(deserialize_with = "written")]
        when: Option<Value>,
        /// Only for accounts on these plans.
        plans: Many<String>,
        upstream: Text,
    }

    Refuse {
        /// Fields or `header:NAME`, each with a value, a list of values, or `above`, `present` or `host`. Of a list of these, any one.
        #[serde(deserialize_with = "written")]
        when: Option<Value>,
        /// Only for accounts on these plans.
        plans: Many<String>,
        code: Option<Value>,
        /// Default: 403.
        status: Setting<Whole>,
        message: Text,
    }

    Clamp {
        /// The ceiling.
        max: Setting<Whole>,
        /// The ceiling for accounts with the `extended` flag.
        extended: Setting<Whole>,
        /// Default: 1.
        min: Setting<Whole>,
        /// Replaces `max` or `max_items` on these plans.
        #[serde(deserialize_with = "section")]
        plans: IndexMap<String, Setting<Whole>>,
        /// A number, text or a flag. It replaces an empty value or an unusable number, and is added if the field is missing.
        default: Option<Value>,
        /// Refuses any other value.
        one_of: Option<Vec<Value>>,
        /// The field always has this value.
        set: Option<Value>,
        /// The character, such as ",", that separates the elements in a text.
        split: Option<String>,
        /// Removes the field for other accounts.
        only: Setting<Choice<Audience>>,
        /// Removes the field for everyone.
        remove: Setting<Flag>,
        /// Refuses a longer list.
        max_items: Setting<Whole>,
    }

    Job {
        /// The field of a submit that names a URL for its event. The backend does not get it.
        webhook: Setting<Field>,
        /// The field of the submit's response that holds the job's id.
        id: Setting<Field>,
        /// Like /v1/jobs/{id} or /status?job={id}.
        poll: Setting<Poll>,
        /// The field of the poll's response that holds the state.
        state: Setting<Field>,
        /// States. Null also stands for a missing field.
        done: Option<Value>,
        failed: Option<Value>,
        /// A job that is not done by then has failed. Default: 1h.
        deadline: Setting<Span>,
        /// The field of a submit that names one of the account's jobs, to add work to it.
        continues: Setting<Field>,
        /// Fields of the submit's response with further ids, which `reads_job` accepts for that job.
        aliases: Many<Field>,
        /// Sent when a job reaches its deadline or an operator ends it. Like DELETE /v1/jobs/{id}.
        cancel: Setting<Cancel>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, serde::Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Serve {
    Balance,
    Usage,
    Requests,
    Quote,
    Limits,
    Account,
    Webhooks,
    Deliveries,
    Replay,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Audience {
    Extended,
}
