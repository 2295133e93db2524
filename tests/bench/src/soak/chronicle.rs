//! The history as text, in which to look up how a violation came about.

use std::fmt::Write;

use super::history::History;

/// One line for each write, by object name and then in the members' time. A write on the hub has the span
/// of that time in which it may have come.
pub(super) fn chronicle(history: &History) -> String {
    let on_hub = |time| (history.clock.before(time), history.clock.after(time), time);
    let mut lines = Vec::new();
    for ((cluster, id), lives) in &history.lives {
        let when = |time| if cluster == "hub" { on_hub(time) } else { (time, time, 0) };
        for life in lives {
            let states = life.states.iter().map(|state| (state.since, format!("{state:?}")));
            for (time, what) in states.chain(life.ended.map(|time| (time, "is deleted".into()))) {
                lines.push((
                    &id.name,
                    when(time),
                    format!("{id} on {cluster}, {}: {what}", life.uid),
                ));
            }
        }
    }
    for ((member, id), states) in &history.works {
        for state in states {
            lines.push((&id.name, on_hub(state.since), format!("{id} for {member}: {state:?}")));
        }
    }
    for (id, states) in &history.bindings {
        for state in states {
            lines.push((&id.name, on_hub(state.since), format!("{id}: {state:?}")));
        }
    }
    lines.sort();
    lines.into_iter().fold(String::new(), |mut text, (_, (from, until, _), what)| {
        let _ = writeln!(text, "{from}..{until} {what}");
        text
    })
}
