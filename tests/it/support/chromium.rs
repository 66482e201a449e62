//! A real browser, driven through the DevTools protocol on a pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::process::output_of;
use super::{LONGEST_WAIT, eventually};

/// Chromium reads commands from descriptor 3, and writes to 4.
const LAUNCH: &str = r#"exec chromium "$@" 3<&0 4>&1 >/dev/null"#;
const FLAGS: [&str; 10] = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    // The tests' certificates are their own.
    "--ignore-certificate-errors",
];

pub struct Chromium {
    child: Child,
    messages: Receiver<Value>,
    /// The tab's session, once there is one.
    tab: Option<Value>,
    last_id: u64,
    _profile: TempDir,
}

impl Chromium {
    pub fn start() -> Self {
        let profile = TempDir::new().unwrap();
        let mut command = Command::new("sh");
        command.args(["-c", LAUNCH, "sh"]).args(FLAGS).arg(format!("--user-data-dir={}", profile.path().display()));
        // It refuses to run as root in its sandbox.
        command.args((output_of(Command::new("id").arg("-u")).trim() == "0").then_some("--no-sandbox"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let ((sender, messages), output) = (channel(), BufReader::new(child.stdout.take().unwrap()));
        std::thread::spawn(move || {
            output
                .split(0)
                .map_while(Result::ok)
                .try_for_each(|text| sender.send(serde_json::from_slice(&text).ok()?).ok())
        });
        let mut browser = Self { child, messages, tab: None, last_id: 0, _profile: profile };
        let target = browser.send("Target.createTarget", json!({ "url": "about:blank" }))["targetId"].take();
        let mut attached = browser.send("Target.attachToTarget", json!({ "targetId": target, "flatten": true }));
        browser.tab = Some(attached["sessionId"].take());
        browser
    }

    /// Returns the result, which is null if the command failed.
    pub fn send(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut command = json!({ "id": self.last_id, "method": method, "params": params });
        if let Some(tab) = &self.tab {
            command["sessionId"] = tab.clone();
        }
        self.child.stdin.as_mut().unwrap().write_all(format!("{command}\0").as_bytes()).unwrap();
        loop {
            let mut message = self.messages.recv_timeout(3 * LONGEST_WAIT).expect("chromium is on PATH, and responds");
            if message["id"] == self.last_id {
                return message["result"].take();
            }
        }
    }

    pub fn evaluate(&mut self, script: &str) -> Value {
        let params = json!({ "expression": script, "returnByValue": true, "userGesture": true });
        self.send("Runtime.evaluate", params)["result"]["value"].take()
    }

    pub fn open(&mut self, url: &str) {
        self.send("Page.navigate", json!({ "url": url }));
    }

    /// Waits for a loaded page that shows this text.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        let script = format!("document.readyState == 'complete' && document.body.innerText.includes({})", json!(text));
        eventually(text, || self.evaluate(&script) == true);
    }

    #[track_caller]
    pub fn fill(&mut self, field: &str, text: &str) {
        let script = format!("document.querySelector('input[name={field}]').value = {}", json!(text));
        assert_eq!(self.evaluate(&script), text);
    }

    /// Clicks the first link or button that has this text.
    #[track_caller]
    pub fn click(&mut self, text: &str) {
        let script = format!(
            "[...document.querySelectorAll('a, button, summary')].find(it => it.innerText == {}).click(), true",
            json!(text)
        );
        assert_eq!(self.evaluate(&script), true, "nothing says {text}");
    }

    /// Presses Tab (9) or Enter (13), for example.
    pub fn press(&mut self, key: &str, code: u8) {
        for kind in ["keyDown", "keyUp"] {
            self.send("Input.dispatchKeyEvent", json!({ "type": kind, "key": key, "windowsVirtualKeyCode": code }));
        }
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        // It quits, with all its processes, when its pipe closes.
        drop(self.child.stdin.take());
        let _ = self.child.wait();
    }
}
