//! Decides whether restarts have cost lines. A node keeps a container's last two runs at most.

use super::runs::Stage;

/// What came of reading the run before the latest.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Previous {
    /// It has the last line that had been passed on.
    HasCursor,
    /// All its lines were new.
    AllNew,
    NothingNew,
    /// The node has had it, and has dropped it.
    Dropped,
}

/// How far a follower had come before it read the previous run.
#[derive(Debug, Clone, Copy)]
pub(super) struct Progress {
    pub(super) has_cursor: bool,
    /// The run that it was at had not been read to its end.
    pub(super) is_behind: bool,
    /// How many runs have begun since.
    pub(super) new_runs: i32,
}

/// Whether lines may be missing, given that the latest run does not have the cursor.
pub(super) fn has_gap(progress: Progress, previous: Previous, latest: &Stage) -> bool {
    let unread_runs = progress.new_runs + i32::from(progress.is_behind);
    match previous {
        Previous::HasCursor => false,
        _ if progress.is_behind && progress.has_cursor => true,
        Previous::Dropped => progress.is_behind || unread_runs > 1,
        // While it waits to be restarted, its latest run is also its previous one.
        _ if *latest == Stage::BackingOff => unread_runs > 1,
        _ => unread_runs > 2,
    }
}

#[cfg(test)]
mod tests {
    use super::Previous::*;
    use super::Stage::*;
    use super::*;

    #[test]
    fn a_run_that_was_neither_read_nor_kept_is_a_gap() {
        for (has_cursor, is_behind, new_runs, previous, latest, expected) in [
            (true, true, 1, HasCursor, Running, false),
            (true, true, 1, AllNew, Running, true),
            (true, false, 1, Dropped, Stopped, false),
            (true, false, 2, Dropped, Stopped, true),
            (true, false, 2, AllNew, Running, false),
            (true, false, 2, AllNew, BackingOff, true),
            (true, false, 3, AllNew, Running, true),
            (false, true, 0, NothingNew, Running, false),
            (false, true, 0, Dropped, Running, true),
            (false, true, 1, AllNew, Stopped, false),
            (false, true, 2, AllNew, Running, true),
        ] {
            let progress = Progress { has_cursor, is_behind, new_runs };
            assert_eq!(has_gap(progress, previous, &latest), expected, "{progress:?} {previous:?}");
        }
    }
}
