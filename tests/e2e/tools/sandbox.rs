//! The sandbox and the demo, through the command line.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::harness::*;

fn sandbox(dir: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(TOWLINE);
    command.arg("sandbox").args(args).arg("--dir").arg(dir);
    command
}

/// The command lines of the processes that name this folder.
fn processes_in(dir: &Path) -> Vec<String> {
    let listing =
        Command::new("ps").args(["-A", "-ww", "-o", "args="]).output().expect("ps is installed");
    text(&listing)
        .lines()
        .filter(|line| line.contains(dir.to_str().unwrap()))
        .map(Into::into)
        .collect()
}

#[test]
fn the_demo_runs_and_cleans_up() {
    let _turn = lock_own_sandbox();
    let temporary = tempfile::tempdir().unwrap();
    let output =
        Command::new(TOWLINE).arg("demo").env("TMPDIR", temporary.path()).output().unwrap();
    let said = text(&output);
    assert!(output.status.success(), "{said}");
    for part in [
        "hub$ kubectl apply -f shop.yaml",
        "\nProgressing",
        "\nReady        ready on 2 of 2 clusters",
        "Repaired drift on member1: /spec/template/spec/containers/0/image",
        "member2: it keeps the previous revision until member1 is Ready",
        "Release 1 of PropagationPolicy till/till is approved for stage shops",
        "release 1 has succeeded",
        "release 2 was rolled back",
        r#"{"vat":"19"}"#,
        "member2 is not Ready; the targets are now member1",
        "the copy stays, because no cluster can take over",
        "(deleted)",
    ] {
        assert_has(&said, part);
    }
    assert_eq!(
        (processes_in(temporary.path()), fs::read_dir(temporary.path()).unwrap().count()),
        (vec![], 0)
    );
}

#[test]
fn a_sandbox_outlives_up_and_ends_with_down() {
    let _turn = lock_own_sandbox();
    let dir = folder("with space");
    let up = sandbox(&dir, &["up", "--members=1"]).output().unwrap();
    let again = sandbox(&dir, &["up"]).output().unwrap();
    let unknown = sandbox(&dir, &["stop", "member2-agent"]).output().unwrap();
    let restarted = ["stop", "start"].map(|verb| {
        (
            sandbox(&dir, &[verb, "member1-agent"]).output().unwrap().status.success(),
            processes_in(&dir).len(),
        )
    });
    let (running, files) = (
        processes_in(&dir),
        ["hub.kubeconfig", "member1.kubeconfig", "run/hub.pid", "logs/member1-kubelet.log"]
            .map(|file| dir.join(file).exists()),
    );
    let down = sandbox(&dir, &["down"]).output().unwrap();

    assert!(up.status.success() && down.status.success(), "{}{}", text(&up), text(&down));
    assert_eq!((running.len(), files), (10, [true; 4]), "{running:#?}");
    assert_eq!(restarted, [(true, 9), (true, 10)]);
    assert_has(&text(&again), "is still running");
    assert_has(&text(&unknown), "it has hub-etcd, hub-apiserver");
    assert_eq!(processes_in(&dir), [""; 0]);
}

#[test]
fn a_failed_start_says_why_and_leaves_no_process() {
    let _turn = lock_own_sandbox();
    let dir = folder("failing");
    let output =
        sandbox(&dir, &["up", "--members=0", "--hub-arg=--heartbeat-grace=1s"]).output().unwrap();
    assert!(!output.status.success());
    assert_has(
        &text(&output),
        "--heartbeat-grace (1s) must be longer than --heartbeat-interval (10s)",
    );
    assert_eq!(processes_in(&dir), [""; 0]);
}

#[test]
fn an_interrupted_start_leaves_no_process() {
    let _turn = lock_own_sandbox();
    for signal in [Signal::INT, Signal::KILL] {
        let dir = folder("interrupted");
        let up = sandbox(&dir, &["up", "--members=0"]).stderr(Stdio::piped()).spawn().unwrap();
        eventually(|| {
            processes_in(&dir)
                .into_iter()
                .find(|line| line.contains("kube-apiserver"))
                .ok_or("no API server".into())
        });
        kill_process(Pid::from_child(&up), signal).unwrap();
        // The guard shares this pipe, so its end is awaited too.
        assert!(!up.wait_with_output().unwrap().status.success());
        assert_eq!(processes_in(&dir), [""; 0]);
    }
}

#[test]
fn a_folder_that_is_not_a_sandboxs_is_never_cleared() {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("data")).unwrap();
    fs::write(dir.path().join("data/precious"), "").unwrap();
    assert_has(&text(&sandbox(dir.path(), &["up"]).output().unwrap()), "is not a sandbox's");
    assert!(dir.path().join("data/precious").exists());
}
