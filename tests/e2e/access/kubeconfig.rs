//! Finding a cluster and logging in to it as kubectl does, against mocks.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use kube::Client;
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};
use towline_kube::api::{call, connect};

use crate::harness::*;

const REACHED: &str = "reached the mock";

/// It refuses everything, in words that a command then prints.
fn refusing_server() -> MockServer {
    MockServer::start(|_| (418, REACHED.into()))
}

fn cluster(server: &MockServer) -> Value {
    let url = format!("https://{}", server.address);
    json!({"server": url, "certificate-authority-data": server.ca_data()})
}

fn write(dir: &TempDir, name: &str, content: impl ToString) -> PathBuf {
    let path = dir.path().join(name);
    std::fs::write(&path, content.to_string()).unwrap();
    path
}

fn kubeconfig(dir: &TempDir, cluster: Value, user: Value) -> PathBuf {
    let config = json!({
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": user}],
    });
    write(dir, "kubeconfig", config)
}

/// With no other variable, and none of the system's CAs.
fn towline(args: &str, kubeconfig: impl AsRef<Path>) -> Command {
    let mut command = Command::new(TOWLINE);
    command.args(args.split(' ')).env_clear().env("KUBECONFIG", kubeconfig.as_ref());
    command.env("SSL_CERT_FILE", "/dev/null");
    command
}

fn get(client: &Client) -> Result<String, String> {
    let request = http::Request::get("/").body(Vec::new()).unwrap();
    block_on(call(client.request_text(request))).map_err(|error| error.to_string())
}

fn until_known_as(client: &Client, who: &str) {
    eventually(|| get(client).and_then(|said| if said == who { Ok(()) } else { Err(said) }));
}

#[test]
fn a_list_of_kubeconfigs_may_name_missing_files() {
    let (dir, server) = (tempdir().unwrap(), refusing_server());
    let list = [
        dir.path().join("missing"),
        write(&dir, "blank", "current-context: ''"),
        kubeconfig(&dir, cluster(&server), json!({})),
    ];
    assert_has(
        &run_failing(&mut towline("token list", std::env::join_paths(list).unwrap())),
        REACHED,
    );
}

#[test]
fn proxies_are_chosen_as_by_kubectl() {
    let (dir, server) = (tempdir().unwrap(), refusing_server());
    let proxy = MockProxy::to(&server);
    let (near, far) = (format!("https://{}", server.address), "https://api.invalid".to_owned());
    for (url, in_file, variable, no_proxy, tunnel) in [
        (&far, "", "PROXY", "", Some("connect api.invalid")),
        (&far, "", "http://PROXY", "other.invalid,", Some("connect api.invalid")),
        (&far, "", "ann:p%40ss@PROXY", "", Some("connect ann:p@ss@api.invalid")),
        (&far, "", "socks5://PROXY", "", Some("socks api.invalid")),
        (&far, "socks5://ann:p%40ss@PROXY", "", "", Some("socks ann:p@ss@api.invalid")),
        (&near, "http://PROXY", "not a url", "*,", Some("connect 127.0.0.1")),
        (&near, "", "http://PROXY", "", None),
        (&near, "", "not a url", "", None),
    ] {
        let filled = |text: &str| text.replace("PROXY", &proxy.address.to_string());
        let mut cluster = cluster(&server);
        (cluster["server"], cluster["proxy-url"]) = (json!(url), json!(filled(in_file)));
        let mut command = towline("token list", kubeconfig(&dir, cluster, json!({})));
        command.env("HTTPS_PROXY", filled(variable)).env("NO_PROXY", no_proxy);
        assert_has(&run_failing(&mut command), REACHED);
        assert_eq!(proxy.take_tunnel().as_deref(), tunnel, "{in_file} {variable}");
    }
}

#[test]
fn the_agent_dials_the_hub_with_the_same_proxy_variables() {
    let (dir, server) = (tempdir().unwrap(), refusing_server());
    let (proxy, file) = (MockProxy::to(&server), kubeconfig(&dir, cluster(&server), json!({})));
    for (start, tunnel) in [
        ("", "connect hub.invalid"),
        ("socks5://", "socks hub.invalid"),
        ("socks5://ann:p%40ss@", "socks ann:p@ss@hub.invalid"),
    ] {
        let mut doctor = towline("doctor --hub hub.invalid:7443 --cluster east", &file);
        doctor.env("HTTPS_PROXY", format!("{start}{}", proxy.address)).env("NO_PROXY", "other,");
        assert_has(&run_failing(&mut doctor), "opened a tunnel to hub.invalid:7443");
        assert_eq!(proxy.take_tunnel().as_deref(), Some(tunnel));
    }
}

/// As in a pod of an empty image: it has a service account, and nothing in `/etc` or `/tmp`.
fn in_pod(own_cluster: &MockServer) -> Command {
    let script = r#"set -e
        mount -t tmpfs none /var/run
        account=/var/run/secrets/kubernetes.io/serviceaccount
        mkdir -p $account
        printf %s "$CA" >$account/ca.crt; printf pod >$account/token; printf pod >$account/namespace
        mount -t tmpfs -o ro none /etc
        mount -t tmpfs -o ro none /tmp
        mkdir -p /var/run/home/.kube
        [ -z "$AT_HOME" ] || printf %s "$AT_HOME" >/var/run/home/.kube/config
        exec ./towline token list"#;
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", script]);
    command.current_dir(Path::new(TOWLINE).parent().unwrap());
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command.env("CA", own_cluster.ca_pem()).env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
    command.env("KUBERNETES_SERVICE_PORT", own_cluster.address.port().to_string());
    command
}

#[test]
fn a_pod_uses_its_own_cluster_only_when_there_is_no_kubeconfig() {
    let server = refusing_server();
    assert_has(&run_failing(&mut in_pod(&server)), REACHED);
    assert_has(&run_failing(in_pod(&server).env("HOME", "/var/run/home")), REACHED);
    for (at_home, variable, cause) in [
        ("users: [{name: u, user: {token: s3cret", "", "failed to parse"),
        ("current-context: gone", "", "failed to load current context: gone"),
        ("clusters: []", "", "failed to determine current context"),
        ("", "/var/run/typo", "none of the files in KUBECONFIG exists"),
    ] {
        let variables = [("HOME", "/var/run/home"), ("AT_HOME", at_home), ("KUBECONFIG", variable)];
        let said = run_failing(in_pod(&server).envs(variables));
        assert_has(&said, cause);
        assert!(!said.contains("s3cret"), "{said}");
    }
}

#[test]
fn the_systems_cas_are_needed_only_to_verify_a_server_that_has_none_in_the_kubeconfig() {
    let (dir, server) = (tempdir().unwrap(), refusing_server());
    let url = format!("https://{}", server.address);
    for (cluster, outcome) in [
        (json!({"server": url, "insecure-skip-tls-verify": true}), REACHED),
        (json!({"server": url}), "add the CA to the kubeconfig, or set SSL_CERT_FILE"),
    ] {
        let file = kubeconfig(&dir, cluster, json!({}));
        assert_has(&run_failing(&mut towline("token list", file)), outcome);
    }
}

fn plugin(script: &str) -> Value {
    let version = "client.authentication.k8s.io/v1";
    json!({"exec": {"apiVersion": version, "command": "/bin/sh", "args": ["-c", script], "interactiveMode": "Never"}})
}

#[test]
fn no_error_quotes_a_credential() {
    let (dir, server) = (tempdir().unwrap(), refusing_server());
    for (proxy, user, cause) in [
        ("", plugin("echo s3cret; exit 3"), "plugin /bin/sh failed (exit status: 3)"),
        ("", plugin("echo 'status: [s3cret'"), "printed no ExecCredential"),
        ("", json!({"token": "s3cret\n"}), "holds a line break"),
        ("ftp://ann:s3cret@127.0.0.1", json!({}), "proxy-url names a kind of proxy"),
    ] {
        let mut cluster = cluster(&server);
        cluster["proxy-url"] = proxy.into();
        let said = run_failing(&mut towline("token list", kubeconfig(&dir, cluster, user)));
        assert_has(&said, cause);
        assert!(!said.contains("s3cret"), "{said}");
    }
}

#[test]
fn a_plugins_certificate_is_renewed_before_it_expires_and_when_it_is_refused() {
    let (dir, revoked) = (tempdir().unwrap(), Arc::new(Mutex::new("nobody")));
    let known = revoked.clone();
    let server = MockServer::start(move |Asked { subject, .. }| {
        (if subject == *known.lock().unwrap() { 401 } else { 200 }, subject)
    });
    let grant = |name: &str, seconds| {
        let (certificate, key) = server.client_certificate(name);
        let expiry = Timestamp::now() + SignedDuration::from_secs(seconds);
        let status = json!({"clientCertificateData": certificate, "clientKeyData": key, "expirationTimestamp": expiry});
        write(&dir, "credential", json!({"status": status}))
    };
    let user = plugin(&format!("cat '{}'", grant("first", 5).display()));
    let client = block_on(connect(Some(&kubeconfig(&dir, cluster(&server), user)), None)).unwrap();
    until_known_as(&client, "CN=first");
    grant("second", 3600);
    until_known_as(&client, "CN=second");

    grant("third", 3600);
    assert_eq!(get(&client).unwrap(), "CN=second");
    *revoked.lock().unwrap() = "CN=second";
    until_known_as(&client, "CN=third");
}

fn id_token(name: &str, seconds: i64) -> String {
    let claims = json!({"exp": Timestamp::now().as_second() + seconds});
    format!("e30.{}.{name}", URL_SAFE_NO_PAD.encode(claims.to_string()))
}

fn refresh_token(number: usize) -> String {
    format!("refresh-token-number-{number}")
}

/// It takes each refresh token once, from a client with no secret. Only its second ID token lasts.
fn oidc_provider() -> MockServer {
    let granted = AtomicUsize::new(0);
    MockServer::start(move |Asked { host, path, body, .. }| {
        if path == "/realm/.well-known/openid-configuration" {
            return (200, json!({"token_endpoint": format!("https://{host}/token")}).to_string());
        }
        let last = granted.load(Ordering::SeqCst);
        if !body.contains("client_id=towline") || !body.ends_with(&refresh_token(last)) {
            return (400, json!({"error": "invalid_grant"}).to_string());
        }
        let next = granted.fetch_add(1, Ordering::SeqCst) + 1;
        let token = id_token(&next.to_string(), if next == 2 { 3600 } else { 5 });
        (200, json!({"id_token": token, "refresh_token": refresh_token(next)}).to_string())
    })
}

#[test]
fn an_oidc_token_is_refreshed_and_saved_for_the_next_program() {
    let (dir, provider) = (tempdir().unwrap(), oidc_provider());
    let server =
        MockServer::start(|asked| (200, asked.authorization.rsplit('.').next().unwrap().into()));
    let user = json!({"auth-provider": {"name": "oidc", "config": {
        "idp-issuer-url": format!("https://{}/realm", provider.address),
        "idp-certificate-authority-data": provider.ca_data(),
        "client-id": "towline",
        "id-token": id_token("0", -1),
        "refresh-token": refresh_token(0),
    }}});
    let file = kubeconfig(&dir, cluster(&server), user.clone());
    let [client, other] = [(); 2].map(|()| block_on(connect(Some(&file), None)).unwrap());
    assert_eq!(get(&client).unwrap(), "1");
    until_known_as(&client, "2");
    assert_has(&std::fs::read_to_string(&file).unwrap(), &refresh_token(2));
    // The refresh token that it began with is used up.
    assert_eq!(get(&other).unwrap(), "2");

    let said = run_failing(&mut towline("token list", kubeconfig(&dir, cluster(&server), user)));
    assert_has(&said, "log in again");
    assert!(!said.contains(&refresh_token(0)), "{said}");
}

#[test]
fn a_command_waits_out_throttling() {
    let (dir, requests) = (tempdir().unwrap(), AtomicUsize::new(0));
    let server = MockServer::start(move |_| match requests.fetch_add(1, Ordering::SeqCst) {
        0 => (429, "Too many requests, please try again later.".into()),
        _ => (418, REACHED.into()),
    });
    let file = kubeconfig(&dir, cluster(&server), json!({}));
    assert_has(&run_failing(&mut towline("token list", file)), REACHED);
}

#[test]
fn a_command_that_stays_throttled_does_not_blame_the_kubeconfig() {
    let (dir, server) = (tempdir().unwrap(), MockServer::start(|_| (429, "<html>".into())));
    let file = kubeconfig(&dir, cluster(&server), json!({}));
    let said = run_failing(&mut towline("token list", file));
    assert_has(
        &said,
        "the API server is throttling requests\nThe API server is running, but busy.",
    );
}

#[test]
fn a_hub_that_is_throttled_at_its_start_keeps_trying() {
    let (dir, server) = (tempdir().unwrap(), MockServer::start(|_| (429, String::new())));
    let mut hub =
        towline("hub --listen 127.0.0.1:0", kubeconfig(&dir, cluster(&server), json!({})));
    let mut hub = hub.stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(hub.stderr.take().unwrap()).lines().map(Result::unwrap);
    let line = log.find(|line| line.contains("the API server is throttling requests"));
    hub.kill().unwrap();
    hub.wait().unwrap();
    assert_has(&line.unwrap(), "cannot start; trying again");
}
