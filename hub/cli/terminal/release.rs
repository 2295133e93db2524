//! Lays out a release's stages and changes, for `rollout` and `explain`.

use anstyle::Style;
use towline_api::release::{Change, ChangeKind, ReleaseState, StageState};
use towline_explain::release::{ReleaseView, StageView};

use super::page::{DIM, GREEN, Page, RED, Span, YELLOW, plain, styled};
use super::phrases::names;

const MAX_CHANGES: usize = 100;

pub(crate) fn release_state(release: &ReleaseView) -> Span {
    let style = match release.state {
        _ if !release.observed => return styled(YELLOW, "NotObserved"),
        ReleaseState::Succeeded => GREEN,
        ReleaseState::Halted | ReleaseState::RolledBack => RED,
        ReleaseState::Superseded => DIM,
        ReleaseState::Progressing => YELLOW,
    };
    styled(style, format_args!("{:?}", release.state))
}

pub(crate) fn write_stages(page: &mut Page, release: &ReleaseView) {
    page.rows(release.stages.iter().map(stage_row));
    if !release.excused.is_empty() {
        page.text(format_args!("  Out of touch, and excused: {}", names(&release.excused)));
    }
}

fn stage_row(StageView { status, gates }: &StageView) -> [Span; 4] {
    let style = match status.state {
        StageState::Passed => GREEN,
        StageState::Failed => RED,
        StageState::Pending => DIM,
        _ => YELLOW,
    };
    let mut counts = format!("{} of {} passed", status.passed, status.targets);
    if status.silent > 0 {
        counts += &format!(", {} silent", status.silent);
    }
    let mut remarks = gates.clone();
    if !status.approved_by.is_empty() {
        remarks.retain(|gate| gate != "approval");
        remarks.insert(0, format!("approved by {}", status.approved_by));
    }
    let state = styled(style, format_args!("{:?}", status.state));
    [plain(&status.name), state, plain(counts), plain(remarks.join(", "))]
}

pub(crate) fn change_label(change: ChangeKind) -> (Style, &'static str) {
    match change {
        ChangeKind::Added => (GREEN, "added"),
        ChangeKind::Changed => (YELLOW, "changed"),
        ChangeKind::Recreated => (YELLOW, "recreated"),
        ChangeKind::Deleted => (RED, "deleted"),
        ChangeKind::Dropped => (RED, "dropped"),
    }
}

pub(crate) fn write_changed_objects(page: &mut Page, changes: &[Change]) {
    page.rows(changes.iter().take(MAX_CHANGES).map(|changed| {
        let (style, label) = change_label(changed.change);
        [styled(style, label), plain(changed.object.key())]
    }));
    if changes.is_empty() {
        page.text("  No object differs from the release before it.");
    } else if changes.len() > MAX_CHANGES {
        page.text(format_args!("  and {} more; -o json lists them", changes.len() - MAX_CHANGES));
    }
}
