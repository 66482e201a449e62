//! One running gateway.

use serde_json::Value;

use super::message::parse;
use super::{ADMIN_TOKEN, Call, Process};

pub struct Replica {
    pub port: u16,
    pub admin_port: u16,
    pub process: Process,
}

impl Replica {
    #[track_caller]
    pub fn wait_until_ready(&self) {
        self.process.wait_until("/readyz gives 200", || self.is_ready());
    }

    pub fn is_ready(&self) -> bool {
        Call::to(self.admin_port, "GET /readyz").try_send().is_ok_and(|reply| reply.status == 200)
    }

    /// A call to the admin port, with the admin token.
    pub fn admin(&self, line: &str) -> Call {
        Call::to(self.admin_port, line).bearer(ADMIN_TOKEN)
    }

    pub fn metrics(&self) -> String {
        Call::to(self.admin_port, "GET /metrics").send().text()
    }

    /// The sum of the series of this name that have all these labels; 0 if there is none.
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let is_wanted = |series: &str| {
            let mut parts = series.split(['{', ',', '}']);
            parts.next() == Some(name)
                && labels.iter().all(|(key, value)| parts.clone().any(|label| label == format!("{key}=\"{value}\"")))
        };
        let text = self.metrics();
        let samples = text.lines().filter_map(|line| line.rsplit_once(' '));
        samples.filter(|(series, _)| is_wanted(series)).map(|(_, value)| value.parse::<f64>().unwrap()).sum()
    }

    /// The access lines written so far. They may lag behind the replies.
    pub fn access_log(&self) -> Vec<Value> {
        let text = self.process.stdout();
        text.split_inclusive('\n').filter(|line| line.ends_with('\n')).map(|line| parse(line.as_bytes())).collect()
    }

    /// Waits for `text` on standard error.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        self.process.wait_until(&format!("the log says {text:?}"), || self.process.stderr().contains(text));
    }
}
