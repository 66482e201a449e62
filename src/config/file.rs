//! The file as it is written. These comments are the descriptions in its JSON Schema.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::section::{section, written};
use super::setting::{Choice, Described, Either, Flag, Listen, Many, Network, OneOrList, Setting, Size, Span, Whole};
use crate::domain::bucket::{Counts, Kind, Scope};
use crate::domain::count::Figure;
use crate::domain::field::{Field, Location};
use crate::domain::job::{Cancel, Poll};
use crate::domain::limit::Limit;
use crate::domain::outcome::{Outcome, Statuses};
use crate::domain::plan::{Cap, PlanCredits};
use crate::domain::price::Price;
use crate::domain::refusal::Reason;
use crate::domain::router::Matcher;
use crate::domain::webhook::EventKind;

type Text = Setting<String>;
pub type Costs = Either<Setting<Whole>, OneOrList<Cost>>;
pub type Upstreams = Either<Text, Vec<UpstreamRow>>;

/// Declares mappings whose keys are all optional, and which refuse unknown keys.
macro_rules! sections {
    ($($(#[$about:meta])* $name:ident { $($(#[$note:meta])* $key:ident: $type:ty,)* })*) => {$(
        $(#[$about])*
        #[derive(Default, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name { $($(#[$note])* pub $key: $type,)* }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                #[derive(Default, Deserialize)]
                #[serde(default, deny_unknown_fields)]
                struct Keys { $($(#[$note])* $key: $type,)* }

                section(deserializer).map(|Keys { $($key,)* }| Self { $($key,)* })
            }
        }
    )*};
}

sections! {
    /// A metergate configuration. Only `upstreams` and `routes` are required.
    File {
        /// Where clients connect. Default: 127.0.0.1:8080.
        listen: Setting<Listen>,
        tls: Tls,
        /// Default: one per core.
        threads: Setting<Whole>,
        /// How long a client's connection may go without a request. Default: 620s.
        idle_timeout: Setting<Span>,
        /// After SIGTERM, time for a load balancer to see /readyz fail. Default: 0s.
        shutdown_delay: Setting<Span>,
        /// Time for requests in flight to finish. Default: the longest route timeout.
        shutdown_grace: Setting<Span>,
        /// Older requests are folded into daily sums in the ledger. At least 1d. Default: all are kept.
        retention: Setting<Span>,
        /// Addresses or networks whose X-Forwarded-* headers are kept.
        trusted_proxies: Many<Network>,
        log: Log,
        cors: Cors,
        admin: Admin,
        portal: Portal,
        stripe: Stripe,
        database: Database,
        redis: Redis,
        /// Backends by name. Routes go to `default` unless they say otherwise.
        #[serde(deserialize_with = "section")]
        upstreams: IndexMap<String, Upstream>,
        /// Limits by name, for routes to draw on.
        #[serde(deserialize_with = "section")]
        buckets: IndexMap<String, Bucket>,
        /// New accounts get the first. Unset: one plan, `default`.
        #[serde(deserialize_with = "section")]
        plans: IndexMap<String, Plan>,
        defaults: Defaults,
        /// What may be called. Anything else is not found.
        #[serde(deserialize_with = "section")]
        routes: IndexMap<String, Route>,
        wire: Wire,
        /// The first rule that fits a response decides its charge. Default: 2xx is charged.
        outcomes: Option<Vec<OutcomeRule>>,
        prices: Prices,
        idempotency: Idempotency,
        /// Kinds of long-running work, by name.
        #[serde(deserialize_with = "section")]
        jobs: IndexMap<String, Job>,
        webhooks: Webhooks,
    }

    /// PEM files. Unset: plain HTTP.
    Tls {
        cert: Text,
        key: Text,
    }

    /// Access lines go to standard output, all else to standard error.
    Log {
        /// One line a request. Default: true.
        access: Setting<Flag>,
        /// Default: text on a terminal, else json.
        format: Setting<Choice<LogFormat>>,
        /// error, warn, info (the default), debug or trace.
        level: Setting<tracing::Level>,
    }

    /// Unset: no CORS handling.
    Cors {
        /// Such as https://app.example, or "*".
        origins: Many<String>,
    }

    /// /metrics, /healthz, /readyz, the admin API and the console.
    Admin {
        /// Default: 127.0.0.1:9090.
        listen: Setting<Listen>,
        /// At least 16 characters. Unset: the admin API and console are off.
        token: Text,
    }

    /// Where customers serve themselves. Without `url`, there is none.
    Portal {
        /// Default: 127.0.0.1:8081.
        listen: Setting<Listen>,
        /// As customers reach it, such as https://account.example.
        url: Text,
        /// Your product's name. Default: the host of `url`.
        name: Text,
        /// For the examples that it shows. Default: the host of `url`, with the public port.
        api_url: Text,
        oidc: Oidc,
        /// A new verified email gets an account on the first plan. Needs `oidc`. Default: false.
        sign_up: Setting<Flag>,
        /// With this many live keys, a customer can create no more. Default: 10.
        max_keys: Setting<Whole>,
    }

    /// An OpenID Connect provider, whose redirect URI is the portal's /oidc/callback. Unset: only links sign in.
    Oidc {
        /// Such as https://accounts.example.
        issuer: Text,
        client_id: Text,
        client_secret: Text,
    }

    /// Holds accounts, tokens, the ledger and jobs.
    Database {
        /// sqlite://FILE or postgres://... Default: sqlite://metergate.db, beside this file.
        url: Text,
    }

    /// Shares limits between replicas. Unset: they live in the process.
    Redis {
        /// redis://... or rediss://...
        url: Text,
        /// Some nodes of a Redis Cluster, instead of `url`.
        cluster: Many<String>,
        sentinel: Sentinel,
        tls: RedisTls,
        /// Begins every key. Default: metergate.
        prefix: Text,
        /// The longest that a request waits for Redis. Default: 250ms.
        timeout: Setting<Span>,
        /// What happens while Redis is down. Default: local.
        on_failure: Setting<Choice<OnFailure>>,
    }

    /// PEM files for rediss:// URLs.
    RedisTls {
        /// The authorities to trust. Default: the system's.
        ca: Text,
        /// A client certificate, with `key`.
        cert: Text,
        key: Text,
    }

    /// Finds the primary through Redis Sentinel, instead of `url`.
    Sentinel {
        /// The name that the sentinels monitor.
        master: Text,
        /// The sentinels' URLs.
        nodes: Many<String>,
        /// For the primary. Default: as in the first of `nodes`.
        username: Text,
        /// For the primary. Default: as in the first of `nodes`.
        password: Text,
    }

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

    Plan {
        /// By `bucket` or `bucket.route`.
        #[serde(deserialize_with = "section")]
        limits: IndexMap<String, Setting<Limit>>,
        /// An allowance like `50000/month`, which is renewed each period; or a number, which an account gets once.
        credits: Setting<PlanCredits>,
        /// How much of what is left of the allowance is carried into the next period: a number, or `unlimited`.
        rollover: Setting<Cap>,
        overage: Overage,
        /// The id of the recurring price at Stripe that gives this plan, like price_123.
        stripe_price: Text,
    }

    /// Lets the balance go below zero, to be invoiced when the period ends.
    Overage {
        /// How far: a number, or `unlimited`.
        credits: Setting<Cap>,
        /// The price of 1,000 of them, in the currency of `prices`.
        per_1000: Setting<Price>,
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

    /// N units cost base + (each + extras) * ceil(max(0, N - included) / per).
    Cost {
        /// Credits a block of units, or rows of which the first that fits decides. The last row has no condition.
        each: Either<Setting<Whole>, Vec<PriceRow>>,
        /// Every row that fits is added to `each`.
        #[serde(deserialize_with = "section")]
        extras: Vec<PriceRow>,
        /// The units asked for: a number, or a field like `limit`, `a[].b` (their sum), `query:limit`. Default: 1.
        reserve: Text,
        /// The units delivered: a field ("[]" if the response is a list), `header:NAME`, `{ items, where }`, or a list of these.
        count: Option<Value>,
        /// Charged once. Default: 0.
        base: Setting<Whole>,
        /// Units that `base` covers. Default: 0.
        included: Setting<Whole>,
        /// Units in a block. Default: 1.
        per: Setting<Whole>,
        /// The response's field, or `header:NAME`, in which the backend gives the charge in credits.
        reported: Setting<Figure>,
        /// Fields or `header:NAME`, each with a value, a list of values, or `above`, `present` or `host`. Of a list of these, any one.
        #[serde(deserialize_with = "written")]
        when: Option<Value>,
        /// Only for accounts on these plans.
        plans: Many<String>,
    }

    PriceRow {
        /// Fields or `header:NAME`, each with a value, a list of values, or `above`, `present` or `host`. Of a list of these, any one.
        #[serde(deserialize_with = "written")]
        when: Option<Value>,
        /// Only for accounts on these plans.
        plans: Many<String>,
        credits: Setting<Whole>,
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

    /// What clients see, so that an existing API keeps its contract.
    Wire {
        /// Any of `bearer`, `basic`, `header:NAME`, `query:NAME` and `body:FIELD`.
        auth: Many<String>,
        /// The header's name. Default: Idempotency-Key.
        idempotency_key: Text,
        /// Where a client says the most that it will pay: `header:NAME`, `query:NAME`, `body:FIELD`. Default: header:X-Max-Credits.
        max_credits: Many<String>,
        headers: Headers,
        /// Added to every response to a valid token. Each is text, or a placeholder like <limit.BUCKET>.
        #[serde(deserialize_with = "section")]
        extra_headers: IndexMap<String, Text>,
        /// The body of a refusal, with placeholders like <code> and <message>.
        error: Option<Value>,
        #[serde(deserialize_with = "section")]
        errors: IndexMap<Reason, ErrorShape>,
        /// Merged, at depth, into 2xx JSON objects.
        #[serde(deserialize_with = "section")]
        success_fields: Map<String, Value>,
    }

    /// Names of the gateway's headers. Null leaves one out.
    Headers {
        limit: Rename,
        remaining: Rename,
        reset: Rename,
        credits_charged: Rename,
        credits_remaining: Rename,
        request_id: Rename,
        clamped: Rename,
    }

    ErrorShape {
        code: Option<Value>,
        status: Setting<Whole>,
        message: Text,
    }

    OutcomeRule {
        /// Like 404 or 2xx, or a list of these.
        #[serde(deserialize_with = "written")]
        status: Option<Many<Statuses>>,
        /// Fields of a JSON response, each with a value or a list of values.
        #[serde(deserialize_with = "section")]
        body: Map<String, Value>,
        then: Setting<Choice<Outcome>>,
    }

    /// For quotes. The whole purchase takes the rate of its tier.
    Prices {
        /// Default: USD.
        currency: Text,
        /// The smallest purchase, in credits.
        minimum: Setting<Whole>,
        #[serde(deserialize_with = "section")]
        tiers: Vec<Tier>,
    }

    Tier {
        /// The largest purchase at this rate. The last tier needs none.
        up_to: Setting<Whole>,
        per_1000: Setting<Price>,
    }

    Idempotency {
        /// For one account's stored responses. Past it, the oldest go. Default: 256MiB.
        quota: Setting<Size>,
    }

    /// Events that are sent to you and to your customers.
    Webhooks {
        /// Your own, which get every account's events.
        endpoints: Option<Vec<WebhookEndpoint>>,
        /// The wait after each failed attempt. Default: [5s, 5m, 30m, 2h, 5h, 10h, 14h, 20h, 24h].
        retries: Many<Span>,
        /// Lets customers' URLs be plain HTTP, or private addresses. Default: false.
        allow_private: Setting<Flag>,
    }

    /// Takes payments, in the portal. Unset: none are taken.
    Stripe {
        /// An API key: sk_... or rk_...
        secret_key: Text,
        /// The signing secret of the endpoint /webhooks/stripe on the portal's port: whsec_...
        webhook_secret: Text,
        /// Default: https://api.stripe.com.
        api_url: Text,
    }

    WebhookEndpoint {
        url: Text,
        /// whsec_ and base64.
        secret: Text,
        /// Such as [credits.low, period.closed]. Default: all.
        events: Many<EventKind>,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnFailure {
    /// Each replica enforces its share.
    Local,
    /// Requests that need a limit get `unavailable`.
    Deny,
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

/// A header's name, where null differs from unset.
#[derive(Default, JsonSchema)]
#[schemars(with = "Option<String>", inline)]
pub enum Rename {
    #[default]
    Usual,
    To(String),
    LeftOut,
}

impl<'de> Deserialize<'de> for Rename {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match Option::<String>::deserialize(deserializer)? {
            None => Self::LeftOut,
            Some(name) if name.is_empty() => Self::Usual,
            Some(name) => Self::To(name),
        })
    }
}

impl Described for String {}
impl Described for Listen {}
impl Described for Network {}
impl Described for Span {}
impl Described for Size {}
impl Described for Limit {}
impl Described for Matcher {}
impl Described for Field {}
impl Described for Figure {}
impl Described for Statuses {}
impl Described for Price {}
impl Described for PlanCredits {}
impl Described for Cap {}
impl Described for Poll {}
impl Described for EventKind {}
impl Described for Cancel {}
impl Described for tracing::Level {}
