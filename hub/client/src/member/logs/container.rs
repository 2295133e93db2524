//! Follows one container, across its restarts and across broken streams.
//!
//! The end of a stream says little: the container may have stopped, or any hop on the way. So the
//! log is opened again at its cursor, until a run that had already stopped has been read to its end.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::ResourceExt;
use kube::api::LogParams;
use tokio::sync::watch;
use towline_kube::api::{ApiError, found};
use towline_kube::retry::Retry;

use super::cursor::{Cursor, Mark, Search};
use super::gaps::{Previous, Progress, has_gap};
use super::job::{Budget, Job, Output, Source};
use super::runs::{Run, Stage, has_finished};
use crate::member::log::{LogLine, LogLines, log};
use crate::member::pods::pod_api;
use crate::member::tunnel::{Member, ask};

/// Fewer failures in a row are usual when a pod ends, or just before a cluster is seen to be away.
pub(super) const LASTING_FAILURES: u32 = 3;

/// Asking again would not help.
pub(super) fn is_refusal(error: &ApiError) -> bool {
    matches!(error.code(), Some(401 | 403 | 501))
}

/// A container as its cluster last listed it, and whether its pod has finished. `None` once the pod
/// is no longer listed.
pub(super) type Listed = Option<(Run, bool)>;

pub(super) struct Follower {
    job: Arc<Job>,
    member: Member,
    source: Arc<Source>,
    pod_uid: Option<String>,
    /// Whether the cluster answers.
    link: watch::Receiver<bool>,
    cursor: Cursor,
    budget: Budget,
    /// It holds only until the log has first been opened.
    tail: Option<i64>,
    /// Of the run that was last opened.
    restarts: i32,
    /// A run has begun, and its stream has not been seen to end.
    is_behind: bool,
    /// A last line without a line break, of which more may yet come.
    unfinished: Option<LogLine>,
    has_opened: bool,
    /// It had no log at the start, so every run is wanted.
    is_new: bool,
}

impl Follower {
    /// `found` is the container's run if it was there from the start. A later one is read in full.
    pub(super) fn new(
        job: Arc<Job>,
        member: Member,
        source: Source,
        pod_uid: Option<String>,
        link: watch::Receiver<bool>,
        found: Option<&Run>,
    ) -> Self {
        let has_log = found.is_some_and(|run| !matches!(run.stage, Stage::Waiting(_)));
        Self {
            source: Arc::new(source),
            cursor: Cursor::default(),
            budget: Budget(job.request.limit_bytes),
            tail: job.request.tail.filter(|_| has_log),
            restarts: found.map_or(0, |run| run.restarts),
            is_behind: false,
            unfinished: None,
            has_opened: false,
            is_new: !has_log,
            job,
            member,
            pod_uid,
            link,
        }
    }

    /// Ends with its pod. It fails only if the user may not read the log.
    pub(super) async fn run(mut self, mut listed: watch::Receiver<Listed>) -> Result<(), ApiError> {
        let mut retry = Retry::new(Duration::from_millis(250), Duration::from_secs(10));
        let mut failures = 0;
        let mut state = listed.borrow_and_update().clone();
        // The last run that needs no further look.
        let mut settled = None;
        while let Some((run, is_last)) = state.clone() {
            let mut outcome = Ok(());
            if settled.as_ref() != Some(&run) {
                let before = self.cursor.since();
                outcome = self.take_up(&run).await;
                if self.cursor.since() != before {
                    retry.reset();
                    failures = 0;
                }
            }
            match outcome {
                _ if self.budget.is_spent() => return Ok(()),
                Ok(()) if run.stage == Stage::Running => failures = 0,
                Ok(()) => (settled, failures) = (Some(run.clone()), 0),
                Err(error) => {
                    if self.is_hopeless(error, &mut failures).await? && run.stage != Stage::Running
                    {
                        settled = Some(run.clone());
                    }
                }
            }

            let is_settled = settled == Some(run);
            if is_settled && is_last || !self.is_behind && listed.borrow().is_none() {
                break;
            }
            tokio::select! {
                _ = listed.changed() => {}
                () = retry.wait(), if !is_settled => {}
            }
            if !*self.link.borrow() {
                // A stream that ended just before may have been cut.
                self.is_behind |= !is_settled;
                let _ = self.link.wait_for(|is_up| *is_up).await.map(drop);
                retry.reset();
                failures = 0;
            }
            // A log is asked for by the pod's name, which another pod may have by now.
            state = self.look().await.unwrap_or_else(|_| listed.borrow().clone());
        }
        if let Some(line) = self.unfinished.take() {
            self.pass_on(line).await;
        }
        if self.is_behind && state.is_none() {
            self.job
                .trouble(&self.source, "the pod is gone, and its last lines may be missing")
                .await;
        }
        Ok(())
    }

    async fn look(&self) -> Result<Listed, ApiError> {
        let api = pod_api(&self.member, &self.source.namespace);
        let pod = found(ask(api.get(&self.source.pod)).await)?;
        let pod = pod.filter(|pod| pod.uid() == self.pod_uid);
        Ok(pod.map(|pod| (Run::of(&pod, &self.source.container), has_finished(&pod))))
    }

    /// Reports a failure once it lasts, and says whether the kubelet has lost this run's log.
    async fn is_hopeless(&self, error: ApiError, failures: &mut u32) -> Result<bool, ApiError> {
        *failures += 1;
        if is_refusal(&error) && (!self.has_opened || *failures >= LASTING_FAILURES) {
            return Err(error);
        }
        if *failures == LASTING_FAILURES && *self.link.borrow() {
            match &error {
                ApiError::Unreadable(message) => self.job.trouble(&self.source, message).await,
                error => self.job.trouble(&self.source, format!("{error}; trying again")).await,
            }
        }
        Ok(*failures >= LASTING_FAILURES && is_lost(&error))
    }

    async fn take_up(&mut self, run: &Run) -> Result<(), ApiError> {
        if let Stage::Waiting(why) = &run.stage {
            if !why.is_empty() {
                self.job.note(&self.source, format!("it has not started: {why}")).await;
            }
            return Ok(());
        }
        self.is_behind |= !self.has_opened;
        let job = self.job.clone();
        if job.streams.available_permits() == 0 && !self.has_opened {
            let most = job.request.max_streams;
            let why = format!("it waits its turn, because --max-log-requests is {most}");
            job.note(&self.source, why).await;
        }
        let _permit = job.streams.acquire().await;
        if self.tail == Some(0) {
            self.skip_to_end().await?;
        }
        self.read(run).await
    }

    /// A stream that has shown no line gives no place to go on from, so this finds one.
    async fn skip_to_end(&mut self) -> Result<(), ApiError> {
        let container = Some(self.source.container.clone());
        let params = LogParams { container, tail_lines: Some(1), ..LogParams::default() };
        let mut lines = self.open(&params).await?;
        while let Some((mark, _)) = self.next(&mut lines).await? {
            self.cursor.advance(mark);
        }
        self.tail = None;
        Ok(())
    }

    /// Reads what an earlier run has left, and then this run until its stream ends.
    ///
    /// The kubelet starts a run before the pod's status says so. So the stream may be of a later run
    /// than `run`, and it is opened first, so that no run falls between it and the previous one.
    async fn read(&mut self, run: &Run) -> Result<(), ApiError> {
        let progress = Progress {
            has_cursor: self.cursor.since().is_some(),
            is_behind: self.is_behind,
            new_runs: run.restarts - self.restarts,
        };
        let params = LogParams { follow: run.stage == Stage::Running, ..self.params() };
        let mut lines = self.open(&params).await?;
        // Whether lines are missing if this stream lacks the cursor. `None` until that is looked into.
        let mut would_lack = None;
        if progress.new_runs > 0 || self.is_new && !self.has_opened {
            let previous = self.read_previous().await?;
            let is_gap = has_gap(progress, previous, &run.stage);
            let is_certain = !progress.has_cursor || previous == Previous::AllNew;
            if is_gap && is_certain {
                self.report_gap().await;
            }
            would_lack = Some(is_gap && !is_certain);
            self.restarts = self.restarts.max(run.restarts);
        }
        (self.tail, self.has_opened) = (None, true);

        let mut search = self.cursor.search();
        while let Some((mark, line)) = self.next(&mut lines).await? {
            self.is_behind = true;
            let mut is_new = search.is_new(mark);
            if search == Search::Missed && would_lack.is_none() {
                let has_restarted = self.read_previous().await? == Previous::HasCursor;
                self.restarts += i32::from(has_restarted && !progress.is_behind);
                would_lack = Some(!has_restarted);
                search = self.cursor.search();
                is_new = search.is_new(mark);
            }
            if search == Search::Missed && would_lack.replace(false) == Some(true) {
                self.report_gap().await;
            }
            if is_new && !line.is_whole && params.follow {
                self.unfinished = Some(line);
            } else if is_new {
                self.cursor.advance(mark);
                self.pass_on(line).await;
            }
        }
        self.is_behind = false;
        Ok(())
    }

    /// Passes on what is new in the run before the latest.
    async fn read_previous(&mut self) -> Result<Previous, ApiError> {
        let has_cursor = self.cursor.since().is_some();
        let mut search = self.cursor.search();
        let mut has_news = false;
        let params = LogParams { previous: true, ..self.params() };
        let reading = async {
            let mut lines = self.open(&params).await?;
            while let Some((mark, line)) = self.next(&mut lines).await? {
                if search.is_new(mark) {
                    has_news = true;
                    self.cursor.advance(mark);
                    self.pass_on(line).await;
                }
            }
            Ok(())
        };
        match reading.await {
            Err(ApiError::Unreadable(_)) => Ok(Previous::Dropped),
            Err(error) if !is_lost(&error) => Err(error),
            _ if has_cursor && search == Search::Found => Ok(Previous::HasCursor),
            _ if has_news => Ok(Previous::AllNew),
            _ => Ok(Previous::NothingNew),
        }
    }

    async fn report_gap(&self) {
        let why = "some lines may be missing, because the node no longer has them";
        self.job.trouble(&self.source, why).await;
    }

    fn params(&self) -> LogParams {
        let params = self.job.params(&self.source);
        match self.cursor.since() {
            Some(since) => LogParams { since_time: Some(since), since_seconds: None, ..params },
            None => LogParams { tail_lines: self.tail, ..params },
        }
    }

    async fn open(&self, params: &LogParams) -> Result<LogLines, ApiError> {
        log(&self.member, &self.source.namespace, &self.source.pod, params).await
    }

    /// A quiet log and a dead connection look alike, so a stream is given up when its cluster is away.
    async fn next(&mut self, lines: &mut LogLines) -> Result<Option<(Mark, LogLine)>, ApiError> {
        if self.budget.is_spent() {
            return Ok(None);
        }
        let next = tokio::select! {
            biased;
            next = lines.next() => next.transpose(),
            _ = self.link.wait_for(|is_up| !is_up) => Err(ApiError::Unreachable("it is away".into())),
        };
        self.is_behind |= next.is_err();
        let Some(line) = next? else { return Ok(None) };
        let time = line.time.ok_or_else(|| ApiError::Unreadable(line.text().into()))?;
        Ok(Some((Mark::new(time, &line.bytes), line)))
    }

    async fn pass_on(&mut self, line: LogLine) {
        self.unfinished = None;
        if !self.budget.is_spent() {
            let line = self.budget.spend_on(line);
            self.job.send(Output::Lines(self.source.clone(), vec![line])).await;
        }
    }
}

/// The kubelet has answered, and does not have that log.
fn is_lost(error: &ApiError) -> bool {
    matches!(error, ApiError::Unreadable(_)) || matches!(error.code(), Some(400 | 404))
}
