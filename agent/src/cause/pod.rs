//! A pod, reduced to what could be wrong with it, and the worst of that.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use towline_kinds::json::{items, text};

use super::finding::{Cause, Trouble};
use super::shapes;
use super::warning::{Complaint, Probe, Warning, time};

/// A container that was restarted is out of its crash loop once it has been ready for this long.
const RECOVERED_WHEN_READY: SignedDuration = SignedDuration::from_secs(30);
/// The kubelet forgets a container's crashes after this long. A pod that has ended is old news then too.
const RECENT: SignedDuration = SignedDuration::from_mins(10);
/// How a program ends when the kubelet stops it: by itself, by SIGKILL, or by SIGTERM.
const STOPPED_CODES: [i64; 3] = [0, 137, 143];
const MAX_CONTAINERS: usize = 16;
const MAX_IMAGE_BYTES: usize = 400;

#[derive(Debug, PartialEq)]
pub(super) struct Pod {
    /// The UID of its controller. Empty if it has none.
    pub(super) owner: String,
    pub(super) created: Timestamp,
    /// The label that a StatefulSet gives it.
    pub(super) revision: String,
    state: State,
}

#[derive(Debug, PartialEq)]
enum State {
    /// It is ready, has succeeded, or is on its way out.
    Blameless,
    Unscheduled(Cause),
    /// It has a node, and none of its containers has been tried.
    SettingUp,
    /// Those of its containers that are not plainly well.
    Started(Vec<Container>),
    Failed {
        cause: Cause,
        at: Timestamp,
    },
}

#[derive(Debug, PartialEq)]
struct Container {
    name: String,
    /// Such as "init container setup".
    title: String,
    restarts: i64,
    /// How its latest run ended.
    exit: Option<Exit>,
    doing: Doing,
}

#[derive(Debug, PartialEq)]
enum Doing {
    NotPulled { image: String },
    Refused(Cause),
    AwaitingRestart,
    Running { since: Timestamp, is_ready: bool, awaited: Probe, is_exec: bool },
}

#[derive(Debug, PartialEq)]
struct Exit {
    code: i64,
    is_out_of_memory: bool,
    /// The runtime could not start its command.
    never_started: bool,
    at: Timestamp,
}

pub(super) fn controller_of(metadata: &Value) -> &str {
    let controller = items(&metadata["ownerReferences"]).find(|owner| owner["controller"] == true);
    controller.map_or("", |owner| text(&owner["uid"]))
}

impl Pod {
    pub(super) fn of(pod: &Value) -> Self {
        let metadata = &pod["metadata"];
        let created = time(&metadata["creationTimestamp"]).unwrap_or_default();
        Self {
            owner: controller_of(metadata).into(),
            created,
            revision: text(&metadata["labels"]["controller-revision-hash"]).into(),
            state: State::of(pod, created),
        }
    }

    pub(super) fn is_blameless(&self) -> bool {
        self.state == State::Blameless
    }

    /// It failed so long ago that it explains only a workload that runs once.
    pub(super) fn is_old_news(&self, now: Timestamp) -> bool {
        matches!(self.state, State::Failed { at, .. } if now.duration_since(at) > RECENT)
    }

    /// `warnings` are those about this pod.
    pub(super) fn cause(&self, warnings: &[&Warning], now: Timestamp) -> Option<Cause> {
        match &self.state {
            State::Blameless => None,
            State::Unscheduled(cause) | State::Failed { cause, .. } => Some(cause.clone()),
            State::SettingUp => {
                let causes = warnings.iter().filter_map(|warning| match &warning.complaint {
                    Complaint::NotSetUp(cause) => Some(cause),
                    _ => None,
                });
                causes.min().cloned()
            }
            State::Started(containers) => {
                containers.iter().filter_map(|container| container.cause(warnings, now)).min()
            }
        }
    }
}

fn condition<'a>(pod: &'a Value, name: &str) -> &'a Value {
    let found = items(&pod["status"]["conditions"]).find(|condition| condition["type"] == name);
    found.unwrap_or(&Value::Null)
}

/// One container's spec and status.
#[derive(Clone, Copy)]
struct Listed<'a> {
    spec: &'a Value,
    status: &'a Value,
    is_init: bool,
}

fn containers(pod: &Value) -> impl Iterator<Item = Listed<'_>> {
    let lists = [
        ("initContainers", "initContainerStatuses", true),
        ("containers", "containerStatuses", false),
    ];
    lists.into_iter().flat_map(move |(specs, statuses, is_init)| {
        items(&pod["status"][statuses]).filter_map(move |status| {
            let spec = items(&pod["spec"][specs]).find(|spec| spec["name"] == status["name"])?;
            Some(Listed { spec, status, is_init })
        })
    })
}

impl Listed<'_> {
    fn title(self) -> String {
        let init = if self.is_init { "init " } else { "" };
        format!("{init}container {}", text(&self.spec["name"]))
    }

    fn is_sidecar(self) -> bool {
        self.is_init && self.spec["restartPolicy"] == "Always"
    }

    fn is_untried(self) -> bool {
        let reason = text(&self.status["state"]["waiting"]["reason"]);
        matches!(reason, "ContainerCreating" | "PodInitializing")
            && self.status["lastState"]["terminated"].is_null()
    }
}

impl State {
    fn of(pod: &Value, created: Timestamp) -> Self {
        let phase = text(&pod["status"]["phase"]);
        if !pod["metadata"]["deletionTimestamp"].is_null() || phase == "Succeeded" {
            return Self::Blameless;
        }
        if phase == "Failed" {
            let changes = items(&pod["status"]["conditions"]);
            let at = changes.filter_map(|condition| time(&condition["lastTransitionTime"])).max();
            return Self::Failed { cause: why_failed(pod), at: at.unwrap_or(created) };
        }
        let scheduled = condition(pod, "PodScheduled");
        let unscheduled = |why: String| Self::Unscheduled(Cause::new(Trouble::NoNode, why));
        match text(&scheduled["reason"]) {
            "Unschedulable" => return unscheduled(shapes::no_node(text(&scheduled["message"]))),
            "SchedulingGated" => return unscheduled("a scheduling gate holds a pod back".into()),
            _ => {}
        }
        let has_sandbox = condition(pod, "PodReadyToStartContainers")["status"] == "True";
        if !has_sandbox && containers(pod).all(Listed::is_untried) {
            return Self::SettingUp;
        }
        let runs_for_ever = matches!(text(&pod["spec"]["restartPolicy"]), "Always" | "");
        let troubled = containers(pod).filter_map(|listed| Container::of(listed, runs_for_ever));
        let troubled: Vec<_> = troubled.take(MAX_CONTAINERS).collect();
        if troubled.is_empty() { Self::Blameless } else { Self::Started(troubled) }
    }
}

fn why_failed(pod: &Value) -> Cause {
    // Sidecars are stopped because the pod has ended.
    let mut own = containers(pod).filter(|listed| !listed.is_sidecar());
    let exited = own.find_map(|listed| {
        let exit = Exit::of(&listed.status["state"]).filter(|exit| exit.code != 0)?;
        Some(format!("{} {}", listed.title(), exit.once()))
    });
    let why = match text(&pod["status"]["reason"]) {
        "Evicted" => shapes::eviction(text(&pod["status"]["message"])),
        "DeadlineExceeded" => "a pod ran past its activeDeadlineSeconds".into(),
        "" => exited.unwrap_or_else(|| "a pod failed".into()),
        _ => "a pod was stopped or turned away by its node".into(),
    };
    Cause::new(Trouble::Ended, why)
}

impl Exit {
    fn of(state: &Value) -> Option<Self> {
        let ended = &state["terminated"];
        Some(Self {
            code: ended["exitCode"].as_i64()?,
            is_out_of_memory: ended["reason"] == "OOMKilled",
            never_started: matches!(text(&ended["reason"]), "StartError" | "ContainerCannotRun"),
            at: time(&ended["finishedAt"]).unwrap_or_default(),
        })
    }

    fn once(&self) -> String {
        if self.is_out_of_memory {
            "ran out of memory (OOMKilled)".into()
        } else if self.never_started {
            CANNOT_START.into()
        } else {
            format!("exited with code {}", self.code)
        }
    }
}

const CANNOT_START: &str = "cannot be started: check its command and mounts";

impl Container {
    /// `None` if nothing is wrong with it.
    fn of(listed: Listed, pod_runs_for_ever: bool) -> Option<Self> {
        let Listed { spec, status, is_init } = listed;
        let state = &status["state"];
        let restarts = status["restartCount"].as_i64().unwrap_or(0);
        let doing = if state["running"].is_object() {
            let is_ready = status["ready"] == true;
            if is_ready && restarts == 0 {
                return None;
            }
            let (awaited, field) = if status["started"] == false {
                (Probe::Startup, "startupProbe")
            } else {
                (Probe::Readiness, "readinessProbe")
            };
            let since = time(&state["running"]["startedAt"]).unwrap_or_default();
            Doing::Running { since, is_ready, awaited, is_exec: spec[field]["exec"].is_object() }
        } else if let Some(exit) = Exit::of(state) {
            let runs_for_ever = listed.is_sidecar() || pod_runs_for_ever && !is_init;
            if exit.code == 0 && !runs_for_ever {
                return None;
            }
            Doing::AwaitingRestart
        } else {
            waiting(listed)?
        };
        let exit = Exit::of(state).or_else(|| Exit::of(&status["lastState"]));
        Some(Self {
            name: text(&spec["name"]).into(),
            title: listed.title(),
            restarts,
            exit,
            doing,
        })
    }

    fn cause(&self, warnings: &[&Warning], now: Timestamp) -> Option<Cause> {
        match &self.doing {
            Doing::NotPulled { image } => Some(not_pulled(image, warnings)),
            Doing::Refused(cause) => Some(cause.clone()),
            Doing::AwaitingRestart if self.restarts > 0 => self.crash_loop(warnings),
            // One crash is no loop yet.
            Doing::AwaitingRestart => None,
            &Doing::Running { since, is_ready, awaited, is_exec } => {
                let recovered_after = if is_ready { RECOVERED_WHEN_READY } else { RECENT };
                if self.restarts > 1 && now.duration_since(since) < recovered_after {
                    return self.crash_loop(warnings);
                }
                if is_ready {
                    return None;
                }
                // Events of several kinds of failure take turns, so the choice does not go by time.
                let how = self.probe_failures(warnings, awaited, since).max()?;
                let mut why = self.fails(awaited);
                // A command's output could look like anything.
                if let Some(how) = how.filter(|_| !is_exec) {
                    why = format!("{why}: {how}");
                }
                Some(Cause::new(Trouble::Probe, why))
            }
        }
    }

    fn crash_loop(&self, warnings: &[&Warning]) -> Option<Cause> {
        let (title, exit) = (&self.title, self.exit.as_ref()?);
        // The kubelet drops Events that repeat, so there may be none of the latest run.
        let lately = exit.at.checked_sub(RECENT).unwrap_or(exit.at);
        let has_failed = |probe: &Probe| self.probe_failures(warnings, *probe, lately).count() > 0;
        let killer = [Probe::Liveness, Probe::Startup].into_iter().find(has_failed);
        let (trouble, why) = match killer {
            _ if exit.is_out_of_memory => {
                (Trouble::OutOfMemory, format!("{title} keeps running out of memory (OOMKilled)"))
            }
            _ if exit.never_started => (Trouble::CrashLoop, format!("{title} {CANNOT_START}")),
            Some(probe) if STOPPED_CODES.contains(&exit.code) => {
                (Trouble::CrashLoop, format!("{}, and is restarted", self.fails(probe)))
            }
            _ => (Trouble::CrashLoop, format!("{title} keeps exiting with code {}", exit.code)),
        };
        Some(Cause::new(trouble, why).with_restarts(self.restarts))
    }

    fn fails(&self, probe: Probe) -> String {
        let name = match probe {
            Probe::Startup => "startup",
            Probe::Readiness => "readiness",
            Probe::Liveness => "liveness",
        };
        format!("{} fails its {name} probe", self.title)
    }

    /// How this probe has failed since then, where that is known.
    fn probe_failures<'a>(
        &'a self,
        warnings: &'a [&Warning],
        wanted: Probe,
        since: Timestamp,
    ) -> impl Iterator<Item = Option<&'a str>> {
        let own = warnings.iter().filter(|warning| warning.container == self.name);
        own.filter(move |warning| warning.last_seen >= since).filter_map(move |warning| {
            match &warning.complaint {
                Complaint::ProbeFailed { probe, how } if *probe == wanted => Some(how.as_deref()),
                _ => None,
            }
        })
    }
}

fn waiting(listed: Listed) -> Option<Doing> {
    let waiting = &listed.status["state"]["waiting"];
    let message = text(&waiting["message"]);
    let image = text(&listed.spec["image"]);
    let image = &image[..image.floor_char_boundary(MAX_IMAGE_BYTES)];
    let title = listed.title();
    let (trouble, why) = match text(&waiting["reason"]) {
        "ErrImagePull"
        | "ImagePullBackOff"
        | "RegistryUnavailable"
        | "SignatureValidationFailed"
        | "ImageInspectError" => return Some(Doing::NotPulled { image: image.into() }),
        "CrashLoopBackOff" | "RunContainerError" | "PostStartHookError" => {
            return Some(Doing::AwaitingRestart);
        }
        "InvalidImageName" => (Trouble::Image, format!("the image name {image} is not valid")),
        "ErrImageNeverPull" => {
            (Trouble::Image, format!("image {image} is not on the node, and may not be pulled"))
        }
        "CreateContainerConfigError" if message.contains("runAsNonRoot") => {
            (Trouble::Configuration, format!("{title} has runAsNonRoot, and may run as root"))
        }
        "CreateContainerConfigError" | "CreateContainerError" => {
            let missing = shapes::missing_configuration(message);
            (Trouble::Configuration, missing.unwrap_or_else(|| format!("{title} {CANNOT_START}")))
        }
        _ => return None,
    };
    Some(Doing::Refused(Cause::new(trouble, why)))
}

/// The reason comes from Events, because before Kubernetes 1.32 the status has it only between back-offs.
fn not_pulled(image: &str, warnings: &[&Warning]) -> Cause {
    let reasons = warnings.iter().filter_map(|warning| match &warning.complaint {
        Complaint::PullFailed { image: failed, why } if failed == image => Some(*why),
        _ => None,
    });
    let why = reasons.min().map(|why| format!(": {why}")).unwrap_or_default();
    Cause::new(Trouble::Image, format!("cannot pull image {image}{why}"))
}
