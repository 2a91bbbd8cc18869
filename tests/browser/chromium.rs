//! A headless Chromium, driven over its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{ChildStdin, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::process::ChildProcess;

/// Maps the DevTools pipe, file descriptors 3 and 4, to stdin and stdout.
const LAUNCH_SCRIPT: &str = r#"exec "${CHROMIUM:-chromium}" "$@" 3<&0 4>&1 >/dev/null"#;
const FLAGS: [&str; 8] = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
];

pub struct Chromium {
    process: ChildProcess,
    command_writer: ChildStdin,
    reply_reader: BufReader<ChildStdout>,
    session_id: Value,
    last_request_id: u64,
    /// All events since the page was opened.
    events: Vec<Value>,
    _profile: tempfile::TempDir,
}

impl Chromium {
    pub fn start() -> Self {
        let profile = tempfile::tempdir().unwrap();
        let is_root = profile.path().metadata().unwrap().uid() == 0;
        let mut command = Command::new("sh");
        command
            .args(["-c", LAUNCH_SCRIPT, "sh"])
            .args(FLAGS)
            .args(is_root.then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut process = ChildProcess::spawn(&mut command);
        let mut browser = Self {
            command_writer: process.stdin.take().unwrap(),
            reply_reader: BufReader::new(process.stdout.take().unwrap()),
            process,
            session_id: Value::Null,
            last_request_id: 0,
            events: Vec::new(),
            _profile: profile,
        };
        let tab = browser.call_method("Target.createTarget", json!({"url": "about:blank"}));
        let attach_params = json!({"targetId": tab["targetId"], "flatten": true});
        browser.session_id =
            browser.call_method("Target.attachToTarget", attach_params)["sessionId"].clone();
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call_method(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    fn send_command(&mut self, method: &str, params: Value) -> std::io::Result<()> {
        self.last_request_id += 1;
        let mut command = json!({"id": self.last_request_id, "method": method, "params": params});
        if !self.session_id.is_null() {
            command["sessionId"] = self.session_id.clone();
        }
        self.command_writer.write_all(format!("{command}\0").as_bytes())
    }

    fn receive_message(&mut self) -> Value {
        let mut message = Vec::new();
        self.reply_reader.read_until(0, &mut message).unwrap();
        assert_eq!(
            message.pop(),
            Some(0),
            "Chromium closed the DevTools pipe; install it, or set CHROMIUM to its path"
        );
        serde_json::from_slice(&message).unwrap()
    }

    pub fn call_method(&mut self, method: &str, params: Value) -> Value {
        self.send_command(method, params).expect("Chromium is running");
        loop {
            let message = self.receive_message();
            if message["id"] == self.last_request_id {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].clone();
            }
            self.events.push(message);
        }
    }

    pub fn wait_for_event(&mut self, predicate: impl Fn(&Value) -> bool) {
        while !self.events.iter().any(&predicate) {
            let event = self.receive_message();
            self.events.push(event);
        }
    }

    /// Opens `file` in a viewport `width` pixels wide. `color_scheme` is `light` or `dark`.
    pub fn open_page(&mut self, file: &Path, width: u32, color_scheme: &str) {
        let device_metrics =
            json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        self.call_method("Emulation.setDeviceMetricsOverride", device_metrics);
        let feature = json!({"name": "prefers-color-scheme", "value": color_scheme});
        self.call_method("Emulation.setEmulatedMedia", json!({"features": [feature]}));
        self.events.clear();
        self.call_method("Page.navigate", json!({"url": format!("file://{}", file.display())}));
        self.wait_for_event(|event| event["method"] == "Page.loadEventFired");
    }

    pub fn evaluate_expression(&mut self, expression: &str) -> Value {
        let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let response = self.call_method("Runtime.evaluate", params);
        assert!(response["exceptionDetails"].is_null(), "{expression}: {response}");
        response["result"]["value"].clone()
    }

    /// Returns the text content of each element that matches `selector`.
    pub fn query_texts(&mut self, selector: &str) -> Vec<String> {
        let query = format!("document.querySelectorAll({})", json!(selector));
        let texts = self.evaluate_expression(&format!(
            "Array.from({query}, (node) => node.textContent.trim())"
        ));
        serde_json::from_value(texts).unwrap()
    }

    /// Scrolls to `selector`, moves the pointer to its center, and dispatches `events`.
    fn dispatch_mouse_events(&mut self, selector: &str, events: &[&str]) {
        let center = self.evaluate_expression(&format!(
            "(async () => {{
                const element = document.querySelector({});
                element.scrollIntoView({{block: 'center', inline: 'center'}});
                await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
                const box = element.getBoundingClientRect();
                return [box.x + box.width / 2, box.y + box.height / 2];
            }})()",
            json!(selector)
        ));
        self.call_method(
            "Input.dispatchMouseEvent",
            json!({"type": "mouseMoved", "x": center[0], "y": center[1]}),
        );
        for event_type in events {
            let event = json!({"type": event_type, "x": center[0], "y": center[1], "button": "left", "clickCount": 1});
            self.call_method("Input.dispatchMouseEvent", event);
        }
    }

    pub fn hover_element(&mut self, selector: &str) {
        self.dispatch_mouse_events(selector, &[]);
    }

    pub fn click_element(&mut self, selector: &str) {
        self.dispatch_mouse_events(selector, &["mousePressed", "mouseReleased"]);
    }

    /// Returns the page's log, console, exception and dialog events.
    pub fn collect_diagnostics(&self) -> Vec<&Value> {
        let event_types = [
            "Log.entryAdded",
            "Runtime.consoleAPICalled",
            "Runtime.exceptionThrown",
            "Page.javascriptDialogOpening",
        ];
        self.events
            .iter()
            .filter(|event| event_types.iter().any(|event_type| event["method"] == *event_type))
            .collect()
    }

    /// Returns the URLs that the page has requested, including the document URL.
    pub fn collect_request_urls(&self) -> Vec<&str> {
        let request_events =
            self.events.iter().filter(|event| event["method"] == "Network.requestWillBeSent");
        request_events.filter_map(|event| event["params"]["request"]["url"].as_str()).collect()
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        self.session_id = Value::Null;
        self.send_command("Browser.close", json!({})).ok();
        // `wait` panics on timeout, which would abort the test binary during unwinding.
        if !std::thread::panicking() {
            self.process.wait();
        }
    }
}
