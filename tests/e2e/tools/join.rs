//! What `towline join`, `doctor` and the agent find out about a member before they write to it, against a mock.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::mpsc;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::harness::*;

/// A member's API server that has no objects, and accepts any.
struct MockMember {
    kubeconfig: NamedTempFile,
    written: mpsc::Receiver<Value>,
}

impl MockMember {
    /// It is unavailable for its first `outage` requests.
    fn start(version: &'static str, group: &'static str, outage: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let config = json!({
            "clusters": [{"name": "mock", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
            "contexts": [{"name": "mock", "context": {"cluster": "mock"}}],
            "current-context": "mock",
        });
        let kubeconfig = NamedTempFile::new().unwrap();
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        let (write, written) = mpsc::channel();
        std::thread::spawn(move || {
            for (index, connection) in listener.incoming().enumerate() {
                let mut connection = connection.unwrap();
                let (path, body) = Self::read(&connection);
                let refusal = |code: u16| (code, json!({"status": "Failure", "code": code}));
                let (code, answer) = match (path.as_str(), body) {
                    _ if index < outage => refusal(503),
                    ("/version", _) => (200, json!({"gitVersion": version})),
                    ("/apis", _) => (200, json!({"groups": [{"name": group, "versions": []}]})),
                    (_, Some(object)) => {
                        write.send(object.clone()).unwrap();
                        (200, object)
                    }
                    _ => refusal(404),
                };
                write!(connection, "HTTP/1.0 {code} Mock\r\n\r\n{answer}").unwrap();
            }
        });
        Self { kubeconfig, written }
    }

    fn read(connection: &TcpStream) -> (String, Option<Value>) {
        let mut reader = BufReader::new(connection);
        let lines = reader.by_ref().lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
        let body = reader.take(length.map_or(0, |length| length.parse().unwrap()));
        (head[0].split(' ').nth(1).unwrap().into(), serde_json::from_reader(body).ok())
    }

    /// The mock stands in for the hub too, though nothing should get as far as to call it.
    fn towline(&self, line: &str) -> Command {
        let config: Value = serde_json::from_reader(self.kubeconfig.reopen().unwrap()).unwrap();
        let server = config["clusters"][0]["cluster"]["server"].as_str().unwrap();
        let mut command = Command::new(TOWLINE);
        command.args(line.split(' ')).args(["--cluster=east", "--hub", &server["http://".len()..]]);
        command.env("TOWLINE_TOKEN", made_up_token()).env("KUBECONFIG", self.kubeconfig.path());
        command
    }
}

#[test]
fn an_old_member_is_refused_by_name_before_anything_is_written() {
    let refusal =
        "this cluster runs Kubernetes v1.29.9+k3s1, and the oldest that Towline supports is 1.30";
    for (line, outage) in [("join", 0), ("doctor", 0), ("agent", 0), ("agent", 2)] {
        let member = MockMember::start("v1.29.9+k3s1", "apps", outage);
        assert_has(&run_failing(&mut member.towline(line)), refusal);
        assert!(member.written.try_recv().is_err());
    }
}

#[test]
fn join_asks_the_member_whether_it_is_openshift() {
    for (group, line, user) in [
        ("apps", "join", json!(65532)),
        ("security.openshift.io", "join", Value::Null),
        ("security.openshift.io", "join --openshift=false", json!(65532)),
    ] {
        let member = MockMember::start("v1.30.2-eks-1552ad0", group, 0);
        run(&mut member.towline(line));
        let agent = member.written.try_iter().find(|object| object["kind"] == "Deployment");
        assert_eq!(
            agent.unwrap()["spec"]["template"]["spec"]["securityContext"]["runAsUser"],
            user
        );
    }
}
