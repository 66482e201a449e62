//! `init` and `check`.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};

use anyhow::{Context as _, bail};
use serde_json::json;

use super::context::{self, Context, DEFAULT_UPSTREAM};
use super::output::{self, counted};
use crate::listener::TlsFiles;

const TEMPLATE: &str = include_str!("../../config/metergate.yaml");

pub fn init(context: &Context, upstream: Option<&str>) -> anyhow::Result<()> {
    let upstream = upstream.unwrap_or(DEFAULT_UPSTREAM).trim();
    context::check_upstream(upstream)?;
    // A JSON string is a YAML string, and `$$` is how the file spells `$`.
    let quoted = json!(upstream.replace('$', "$$")).to_string();
    let text = TEMPLATE.replace(&json!(DEFAULT_UPSTREAM).to_string(), &quoted);

    let (path, name) = (context.path(), context.path().display().to_string());
    let written = match File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => bail!("{name} already exists, and was left as it is"),
        // Half a file would stand in the way of the next try.
        created => {
            created.and_then(|mut file| file.write_all(text.as_bytes()).inspect_err(|_| drop(fs::remove_file(path))))
        }
    };
    written.with_context(|| format!("cannot write {name}"))?;
    context.output.show(&json!({ "file": name, "upstream": upstream }), |_| {
        format!(
            "Wrote {name}, which forwards to {upstream}. Next:\n  \
             metergate account create acme\n  metergate token create acme\n  metergate serve"
        )
    })
}

/// Warnings do not fail it: what they point at is legal.
pub fn check(context: &Context) -> anyhow::Result<()> {
    let name = context.path().display().to_string();
    let source = context.file()?.with_context(|| format!("there is no {name} here; `metergate init` writes one"))?;
    let (config, mut warnings) = source.check()?;
    // Only a warning, since the files may be on the server alone.
    if let Some(Err(error)) = config.startup.tls.as_ref().map(|paths| TlsFiles::read(paths).parse()?.check_expiry()) {
        warnings.push(format!("{name}: {error:#}"));
    }
    if let Some(Err(error)) = config.startup.redis.as_ref().map(crate::limiter::check_settings) {
        warnings.push(format!("{name}: {error}"));
    }
    if !context.output.json {
        warnings.iter().for_each(|warning| output::remark(&format!("warning: {warning}")));
    }
    let (routes, buckets, plans) = (config.routes.len(), config.buckets.len(), config.plans.len());
    let report = json!({ "file": name, "routes": routes, "buckets": buckets, "plans": plans, "warnings": warnings });
    context.output.show(&report, |_| {
        let sizes = [(routes, "route"), (buckets, "bucket"), (plans, "plan"), (warnings.len(), "warning")];
        format!("{name} is valid: {}", sizes.map(|(count, noun)| counted(count, noun)).join(", "))
    })
}
