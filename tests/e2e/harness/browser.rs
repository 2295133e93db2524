//! Headless Chromium, driven through WebDriver, and the console that it opens.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{Running, TOWLINE, eventually};

/// `towline ui`, until it is dropped.
pub(crate) struct Console {
    pub(crate) address: String,
    _running: Running,
}

impl Console {
    pub(crate) fn start(kubeconfig: &Path, flags: &[&str]) -> Self {
        let mut command = Command::new(TOWLINE);
        command.arg("ui").args(flags).env("KUBECONFIG", kubeconfig);
        let running = Running::start(command);
        let printed = running.until_logged("Ctrl-C");
        let address = printed.split_whitespace().find(|word| word.starts_with("http://")).unwrap();
        Self { address: address.into(), _running: running }
    }

    /// The URL of a page such as `cluster/member1`.
    pub(crate) fn page(&self, page: &str) -> String {
        format!("{}#/{page}", self.address)
    }
}

pub(crate) struct Browser {
    address: String,
    session: String,
    _driver: Running,
    _profile: tempfile::TempDir,
}

impl Browser {
    pub(crate) fn start() -> Self {
        let (profile, mut driver) = (tempfile::tempdir().unwrap(), Command::new("chromedriver"));
        driver.arg("--port=0");
        let (driver, started) = (Running::start(driver), "started successfully on port ");
        let port = driver
            .until_logged(started)
            .split(started)
            .nth(1)
            .unwrap()
            .split('.')
            .next()
            .unwrap()
            .to_owned();
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update \
                     --disable-sync --disable-dev-shm-usage --no-proxy-server --window-size=1280,1000";
        let mut args: Vec<_> = flags.split_whitespace().map(String::from).collect();
        args.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".into());
        args.push(format!("--user-data-dir={}", profile.path().display()));
        // Chromium does not start as root with its sandbox.
        args.extend(rustix::process::geteuid().is_root().then(|| "--no-sandbox".into()));

        let mut browser = Self {
            address: format!("127.0.0.1:{port}"),
            session: "/session".into(),
            _driver: driver,
            _profile: profile,
        };
        let wanted = json!({"goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "WARNING"}});
        let session = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}})).unwrap();
        browser.session = format!("/session/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    fn request(&self, method: &str, path: &str, body: &Value) -> std::io::Result<Value> {
        let (Self { address, session, .. }, body) = (self, body.to_string());
        let mut connection = TcpStream::connect(address)?;
        write!(
            connection,
            "{method} {session}{path} HTTP/1.1\r\nHost: {address}\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )?;
        let mut answer = BufReader::new(connection);
        let headers: Vec<_> = answer
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let length = headers.iter().find_map(|line| {
            line.to_lowercase().strip_prefix("content-length:")?.trim().parse().ok()
        });
        Ok(serde_json::from_reader::<_, Value>(answer.take(length.unwrap_or(0)))?["value"].take())
    }

    fn post(&self, path: &str, body: Value) -> Result<Value, String> {
        match self.request("POST", path, &body).unwrap() {
            failure if failure["error"].is_string() => Err(failure["message"].to_string()),
            value => Ok(value),
        }
    }

    pub(crate) fn open(&self, url: &str) {
        self.post("/url", json!({"url": url})).unwrap();
    }

    #[track_caller]
    pub(crate) fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
            .unwrap()
    }

    /// A window cannot be made as narrow as a phone, so this emulates the size.
    pub(crate) fn resize(&self, width: u32, height: u32) {
        let size =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        let command = json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": size});
        self.post("/goog/cdp/execute", command).unwrap();
    }

    /// Waits until a JavaScript expression has this value.
    #[track_caller]
    pub(crate) fn until(&self, expression: &str, expected: Value) {
        eventually(|| match self.evaluate(expression) {
            found if found == expected => Ok(()),
            found => Err(format!("{expression} is {found}, and not {expected}")),
        });
    }

    /// Waits until what the selector finds shows this text.
    #[track_caller]
    pub(crate) fn until_text(&self, selector: &str, part: &str) {
        let shown = format!(
            "[...document.querySelectorAll({})].map(found => found.innerText).join('\\n')",
            json!(selector)
        );
        eventually(|| match self.evaluate(&shown).as_str().unwrap() {
            text if text.contains(part) => Ok(()),
            text => Err(format!("{selector} shows {text:?}, and not {part:?}")),
        });
    }

    #[track_caller]
    fn act(&self, selector: &str, action: &str, body: Value) {
        eventually(|| {
            let found =
                self.post("/element", json!({"using": "css selector", "value": selector}))?;
            let element = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
            self.post(&format!("/element/{element}/{action}"), body.clone())
        });
    }

    #[track_caller]
    pub(crate) fn click(&self, selector: &str) {
        self.act(selector, "click", json!({}));
    }

    #[track_caller]
    pub(crate) fn press(&self, selector: &str, keys: &str) {
        self.act(selector, "value", json!({"text": keys}));
    }

    /// Scripts' errors, failed requests and breaches of the content security policy, since the last call.
    pub(crate) fn complaints(&self) -> Value {
        self.post("/se/log", json!({"type": "browser"})).unwrap()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.request("DELETE", "", &json!({}));
    }
}
