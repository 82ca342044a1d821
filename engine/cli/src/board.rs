//! A short row for each instance, kept in memory for the web view's list and for the metrics.
//!
//! It is filled when it is first asked, and later reads only the instances that have changed. It does nothing in between.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use futures::{FutureExt, StreamExt};
use phaseline::preview::Drifted;
use phaseline::status::{Awaiting, ScheduleStatus, Timestamp};
use phaseline::upgrades::Proposal;
use phaseline::{Changes, DriftPolicy, Engine, Error, InstanceId, Overview, State, Status};
use phaseline_kube::controller::Controller;
use serde::{Deserialize, Serialize};
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard, Semaphore};

/// A scheduled plan is overdue once it has been due for this long. The Prometheus rule says the same.
const GRACE: Duration = Duration::from_secs(3600);

pub struct Board {
    pub engine: Engine,
    pub controller: Option<Controller>,
    /// Limits how many questions that ask much of the cluster run at once, since anybody who can reach the page may ask.
    pub costly_questions: Semaphore,
    index: Mutex<Option<Index>>,
    unreadable: AtomicUsize,
}

struct Index {
    changes: Changes,
    outdated: BTreeSet<InstanceId>,
    rows: Rows,
}

pub type Rows = BTreeMap<InstanceId, Row>;

#[derive(Clone)]
pub struct Row {
    pub operator: String,
    pub version: String,
    pub parent: Option<String>,
    pub state: State,
    pub has_ever_converged: bool,
    pub run: Option<LatestRun>,
    /// Why it stands failed, or why a plan's latest run has.
    pub failure: Option<String>,
    pub approvals: Vec<Awaiting>,
    pub proposal: Option<Box<Proposal>>,
    /// How many objects have drifted. It is `None` if nothing watches for that.
    pub drifted: Option<usize>,
    pub waits_for_a_window: bool,
    pub schedules: Vec<ScheduleStatus>,
    pub last_success: Vec<(String, Timestamp)>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LatestRun {
    pub plan: String,
    pub status: Status,
    pub updated_at: Timestamp,
}

/// Why an instance needs a person, the most urgent first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Need {
    Failed,
    Approval,
    PlanFailed,
    Overdue,
    Drift,
    Proposal,
}

impl Board {
    pub fn new(engine: Engine, controller: Option<Controller>) -> Self {
        Self {
            engine,
            controller,
            costly_questions: Semaphore::new(2),
            index: Mutex::default(),
            unreadable: AtomicUsize::new(0),
        }
    }

    /// How many instances the last [`rows`](Self::rows) had to leave out, because their records could not be read.
    pub fn unreadable(&self) -> usize {
        self.unreadable.load(Ordering::Relaxed)
    }

    /// Brings the rows up to date, and gives them. It is safe to cancel: an instance counts as outdated until it has been read.
    pub async fn rows(&self) -> Result<MappedMutexGuard<'_, Rows>, Error> {
        let mut guard = self.index.lock().await;
        let index = match guard.take() {
            Some(index) => index,
            None => {
                let changes = self.engine.changes();
                Index { changes, outdated: self.engine.ids().await?.into_iter().collect(), rows: Rows::new() }
            }
        };
        let mut index = MutexGuard::map(guard, |empty| empty.insert(index));
        while let Some(Some(id)) = index.changes.next().now_or_never() {
            index.outdated.insert(id);
        }
        for id in index.outdated.clone() {
            let overview = self.engine.overview(&id).await;
            if overview.is_ok() {
                index.outdated.remove(&id);
            }
            match overview {
                Ok(Some(overview)) => index.rows.insert(id, Row::of(overview)),
                Ok(None) | Err(_) => index.rows.remove(&id),
            };
            tokio::task::consume_budget().await;
        }
        self.unreadable.store(index.outdated.len(), Ordering::Relaxed);
        Ok(MappedMutexGuard::map(index, |index| &mut index.rows))
    }
}

impl Row {
    pub fn of(Overview { status, proposal, failing_plans, .. }: Overview) -> Self {
        let of_a_change = status.failures.first().map(|failure| match &failure.message {
            Some(message) => format!("{} failed at {message}", failure.plan),
            None => format!("{} was cancelled", failure.plan),
        });
        let failed_run = status.run.as_ref().filter(|run| run.status == Status::FatalError);
        let of_the_run =
            failed_run.and_then(|run| Some(format!("{} failed at {}", run.plan, run.message.as_ref()?)));
        let of_an_earlier_run = failing_plans.first().map(|plan| format!("{plan} failed when it last ran"));
        let drifted = status.drift.iter().filter(|found| found.drift != Drifted::Unknown).count();
        Self {
            operator: status.operator,
            version: status.operator_version,
            parent: status.parent,
            state: status.state,
            has_ever_converged: status.converged_revision.is_some(),
            run: status.run.map(|run| LatestRun {
                plan: run.plan,
                status: run.status,
                updated_at: run.updated_at,
            }),
            failure: of_a_change.or(of_the_run).or(of_an_earlier_run),
            approvals: status.approvals,
            proposal: proposal.map(Box::new),
            drifted: (status.policy.drift != DriftPolicy::Ignore).then_some(drifted),
            waits_for_a_window: status.window.is_some_and(|window| !window.waiting.is_empty()),
            schedules: status.schedules,
            last_success: status.last_success.into_iter().collect(),
        }
    }

    pub fn needs(&self, now: SystemTime) -> impl Iterator<Item = Need> + use<> {
        let has_failed = self.state == State::Failed;
        let is_overdue = |due: Timestamp| SystemTime::from(due) + GRACE < now;
        let all = [
            (Need::Failed, has_failed),
            (Need::Approval, !self.approvals.is_empty()),
            (Need::PlanFailed, !has_failed && self.failure.is_some()),
            (Need::Overdue, self.schedules.iter().filter_map(|schedule| schedule.due).any(is_overdue)),
            (Need::Drift, self.drifted.is_some_and(|count| count > 0)),
            (Need::Proposal, self.proposal.as_ref().is_some_and(|proposal| !proposal.waits_for_window)),
        ];
        all.into_iter().filter(|(_, applies)| *applies).map(|(need, _)| need)
    }

    pub fn is_running(&self) -> bool {
        self.run.as_ref().is_some_and(|run| matches!(run.status, Status::Pending | Status::InProgress))
    }

    /// Those that need a person sort first, and then those that are at work.
    pub fn rank(&self, now: SystemTime) -> impl Ord + use<> {
        let need = self.needs(now).next();
        (need.is_none(), need, !self.is_running() && self.state == State::Converged)
    }
}
