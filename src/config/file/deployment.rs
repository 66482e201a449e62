//! The sections on how the gateway runs: its ports, its logs and its stores.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Text;
use crate::config::section::sections;
use crate::config::setting::{Choice, Flag, Listen, Many, Setting, Size, Span, Whole};

sections! {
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

    Idempotency {
        /// For one account's stored responses. Past it, the oldest go. Default: 256MiB.
        quota: Setting<Size>,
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
