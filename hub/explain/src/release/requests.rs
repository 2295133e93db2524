//! Whether a user's request makes sense for the latest release, and what to write for it.

use serde_json::{Value, json};
use towline_api::policy::Rollout;
use towline_api::release::{LAST_STAGE, Release, ReleaseState, StageState, StageStatus};
use towline_api::status::READY;
use towline_plan::model::{short_hash, some_of};

use super::history::History;

/// Leaves room for a stage's name and a hash within the 253 characters of an object's name.
const MAX_NAME_PREFIX: usize = 160;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Request {
    Pause,
    Resume,
    /// To this release, or else to the last good one.
    Undo(Option<u32>),
    Retry,
}

/// The fields to merge into the latest release's spec. `None` if it has them already.
pub fn edit(history: &History, request: Request) -> Result<Option<Value>, String> {
    let latest = history.find(None)?;
    let spec = &latest.spec;
    let (is_set, fields) = match request {
        Request::Pause => (spec.paused, json!({"paused": true})),
        Request::Resume => (!spec.paused, json!({"paused": null})),
        Request::Undo(number) => {
            let target = undo_target(history, latest, number)?;
            (spec.undo_to == Some(target), json!({"undoTo": target}))
        }
        Request::Retry if spec.retry => (true, Value::Null),
        Request::Retry => {
            check_observed(latest)?;
            let state = latest.status.state;
            if !matches!(state, ReleaseState::Halted | ReleaseState::RolledBack) {
                return Err(format!(
                    "release {} is {state:?}, and only one that is Halted or RolledBack can be retried",
                    spec.number
                ));
            }
            (false, json!({"retry": true}))
        }
    };
    Ok((!is_set).then_some(fields))
}

fn undo_target(history: &History, latest: &Release, asked: Option<u32>) -> Result<u32, String> {
    let own = latest.spec.number;
    let Some(number) = asked.or(latest.spec.last_good) else {
        return Err(format!("no release before {own} is good, so there is none to go back to"));
    };
    let target = history.find(Some(number))?;
    if number >= own {
        Err(format!("release {number} is the latest; name an earlier one"))
    } else if target.status.succeeded_at.is_none() {
        Err(format!("release {number} never passed all its stages, so it is no good release"))
    } else if target.status.state == ReleaseState::RolledBack {
        Err(format!("release {number} was rolled back itself, so it is no good release"))
    } else {
        Ok(number)
    }
}

fn check_observed(release: &Release) -> Result<(), String> {
    if release.is_observed() {
        return Ok(());
    }
    Err(format!(
        "the hub has not acted on release {} yet; check that it runs, and try again",
        release.spec.number
    ))
}

/// The named release and stage, or else those that wait. `rollout` is the policy's, if it was read.
pub fn stage_to_approve<'a>(
    history: &'a History,
    number: Option<u32>,
    stage: Option<&str>,
    rollout: Option<&Rollout>,
) -> Result<(&'a Release, &'a StageStatus), String> {
    let release = history.find(number)?;
    let number = release.spec.number;
    let status = &release.status;
    if !history.is_latest(release) {
        let latest = history.find(None)?.spec.number;
        return Err(format!("release {number} goes no further, because {latest} came after it"));
    }
    check_observed(release)?;
    if status.outdated {
        return Err(format!(
            "release {number} is outdated: the templates have changed, and a newer release follows; approve that one"
        ));
    }
    if status.state != ReleaseState::Progressing {
        return Err(format!("release {number} is {:?}, and waits for no approval", status.state));
    }
    let Some(name) = stage else {
        let mut stages = status.stages.iter();
        let waiting = stages.find(|stage| stage.state == StageState::WaitingForApproval);
        return waiting.map(|stage| (release, stage)).ok_or_else(|| {
            format!(
                "no stage of release {number} waits for an approval ({}); --stage approves one ahead",
                status.common.message(READY)
            )
        });
    };
    let Some(stage) = status.stages.iter().find(|stage| stage.name == name) else {
        let names = some_of(status.stages.iter().map(|stage| &stage.name), ", ");
        return Err(format!("release {number} has no stage {name}; it has {names}"));
    };
    let mut declared = rollout.iter().flat_map(|rollout| &rollout.stages);
    let is_open = name == LAST_STAGE || declared.any(|own| own.name == name && !own.approval);
    let is_ahead = matches!(stage.state, StageState::Pending | StageState::WaitingForApproval);
    if stage.approved_by.is_empty() && (is_open || !is_ahead) {
        return Err(format!("stage {name} of release {number} needs no approval"));
    }
    Ok((release, stage))
}

/// The same for everyone who approves this stage of this release, so that there is one approval.
pub fn approval_name(release: &Release, stage: &str) -> String {
    let name = release.name();
    let prefix = name[..name.floor_char_boundary(MAX_NAME_PREFIX)].trim_end_matches(['.', '-']);
    format!("{prefix}-{stage}-{}", short_hash(&[&release.spec.id, stage]))
}
