//! Queries. They read the last committed state, and neither wait for the scheduler nor run anything.

use std::collections::BTreeMap;

use phaseline_plans::instance::{Entry, Instance, Life, Refusal};
use phaseline_plans::names::{InstanceId, ObjectRef};
use phaseline_plans::operator::TaskSpec;
use phaseline_plans::plan::{Plan, SlotIx};
use phaseline_plans::run::group::Step;
use phaseline_plans::run::{Part, Run, RunState, Status};
use phaseline_plans::spec::Spec;
use phaseline_plans::time::Time;
use phaseline_store::format::{HistoryRow, SpanRow};

use crate::engine::Engine;
use crate::error::{Error, refused};
use crate::status::{
    InstanceStatus, PhaseStatus, PlanOutline, PolicyStatus, RunStatus, RunSummary, Span, StepStatus,
    TaskStatus, Timeline, Timestamp,
};

impl Engine {
    /// An instance and its current or latest run.
    pub async fn status(&self, id: &InstanceId) -> Result<InstanceStatus, Error> {
        Ok(status(&self.existing(id).await?))
    }

    /// Every instance of one namespace or, with `None`, of all, in order of namespace and name.
    pub async fn instances(&self, namespace: Option<&str>) -> Result<Vec<InstanceStatus>, Error> {
        Ok(self.scheduler.gather(namespace, |instance| Some(status(&instance))).await?)
    }

    /// The plans of an instance's package, in order of name.
    pub async fn plans(&self, id: &InstanceId) -> Result<Vec<PlanOutline>, Error> {
        let spec = self.existing(id).await?.head.spec.clone();
        let outline = |plan: &Plan| PlanOutline {
            name: plan.name.clone(),
            strategy: plan.strategy.to_string(),
            phases: phases(id, &spec, plan, None),
        };
        Ok(spec.operator().plans.values().map(|plan| outline(plan)).collect())
    }

    /// An instance's runs, oldest first, as many as [`history_limit`](crate::Builder::history_limit).
    pub async fn history(&self, id: &InstanceId) -> Result<Vec<RunSummary>, Error> {
        Ok(self.timelines(id).await?.into_iter().map(|timeline| timeline.run).collect())
    }

    /// The same runs, each with where its time went.
    pub async fn timelines(&self, id: &InstanceId) -> Result<Vec<Timeline>, Error> {
        let instance = self.existing(id).await?;
        // A run that was archived between the two reads is in both, and the archive's is the later.
        let shelved =
            instance.shelf.iter().filter(|entry| entry.is_history()).map(|entry| HistoryRow::of(id, entry));
        let rows = shelved.chain(self.scheduler.repository.archive(id).await?);
        Ok(rows.map(|row| (row.id, timeline(row))).collect::<BTreeMap<_, _>>().into_values().collect())
    }

    /// The value in force for each of an instance's parameters. A list or a map is YAML text.
    pub async fn params(&self, id: &InstanceId) -> Result<BTreeMap<String, String>, Error> {
        Ok(self.existing(id).await?.head.spec.settings().effective)
    }

    /// The objects in an instance's inventory, in the order in which they were first applied.
    pub async fn objects(&self, id: &InstanceId) -> Result<Vec<ObjectRef>, Error> {
        Ok(self
            .existing(id)
            .await?
            .inventory
            .in_order()
            .into_iter()
            .map(|entry| entry.object.clone())
            .collect())
    }

    pub(crate) async fn existing(&self, id: &InstanceId) -> Result<Instance, Error> {
        Ok(self.scheduler.snapshot(id).await?.ok_or_else(|| refused(Refusal::NotFound(id.clone())))?)
    }
}

pub(crate) fn status(instance: &Instance) -> InstanceStatus {
    let (head, operator) = (&instance.head, instance.head.spec.operator());
    let leftovers = instance.inventory.notable().filter(|entry| entry.leftover);
    InstanceStatus {
        instance: head.id.name.clone(),
        namespace: head.id.namespace.clone(),
        operator: operator.listing.name.clone(),
        operator_version: operator.listing.version.to_string(),
        app_version: operator.listing.app_version.as_ref().map(ToString::to_string),
        parent: head.parent().map(str::to_owned),
        children: head.children.clone(),
        uninstalling: head.life != Life::Installed,
        queued: head.queue.iter().map(|order| order.work.to_string()).collect(),
        owed: head.owed().map(|work| work.to_string()),
        pending_versions: head.walk.iter().map(|hop| hop.operator().listing.version.to_string()).collect(),
        policy: PolicyStatus {
            version: head.policy.version.as_ref().map(ToString::to_string),
            app_version: head.policy.app_version.as_ref().map(ToString::to_string),
            channel: head.policy.channel.clone(),
            auto_upgrade: head.policy.auto_upgrade,
        },
        leftover_objects: leftovers.map(|entry| entry.object.clone()).collect(),
        leftover_children: instance.dropped_children(),
        run: instance.shelf.last().map(|entry| run_status(&head.id, entry)),
    }
}

fn run_status(id: &InstanceId, Entry { run, warnings, order }: &Entry) -> RunStatus {
    let header = run.header();
    let steps = run.plan.steps().filter_map(|step| match *run.step(step) {
        Step::Pending => None,
        Step::Active { started_at: at, .. } | Step::Finished { finished_at: at, .. } => Some(at),
    });
    let updated_at = match header.state {
        RunState::Finished { at, .. } => at,
        RunState::Pending | RunState::Active | RunState::Stopping(_) => {
            steps.max().unwrap_or(header.started_at)
        }
    };
    RunStatus {
        id: header.id,
        plan: run.plan.name.clone(),
        status: run.status(Part::Plan),
        cause: order.cause,
        message: run.message(Part::Plan),
        strategy: run.plan.strategy.to_string(),
        started_at: Timestamp::of(header.started_at),
        updated_at: Timestamp::of(updated_at),
        warnings: warnings.to_vec(),
        phases: phases(id, &run.spec, &run.plan, Some(run)),
    }
}

fn phases(id: &InstanceId, spec: &Spec, plan: &Plan, run: Option<&Run>) -> Vec<PhaseStatus> {
    let status = |part| run.map_or(Status::NeverRun, |run| run.status(part));
    let message = |part| run.and_then(|run| run.message(part));
    let task = |slot: SlotIx| {
        let task = &spec.operator()[plan[slot].task];
        let child = match &task.spec {
            TaskSpec::Child(child) => spec.tree.child(id, task, child).map(|(name, _)| name),
            _ => None,
        };
        TaskStatus {
            name: task.name.clone(),
            status: status(Part::Task(slot)),
            message: message(Part::Task(slot)),
            child,
        }
    };
    let step = |step| StepStatus {
        status: status(Part::Step(step)),
        name: plan[step].name.clone(),
        message: message(Part::Step(step)),
        attempts: run.map_or(0, |run| run.step(step).attempts()),
        tasks: plan[step].slots().map(task).collect(),
    };
    let phase = |phase| PhaseStatus {
        status: status(Part::Phase(phase)),
        name: plan[phase].name.clone(),
        strategy: plan[phase].strategy.to_string(),
        steps: plan[phase].steps().map(step).collect(),
    };
    plan.phases().map(phase).collect()
}

fn timeline(row: HistoryRow) -> Timeline {
    let at = |time| Timestamp::of(Time(time));
    let span = |SpanRow {
                    phase,
                    step,
                    status,
                    attempts,
                    started_at,
                    retried_at,
                    finished_at,
                    critical,
                    children,
                }| {
        let (started_at, retried_at, finished_at) = (at(started_at), retried_at.map(at), finished_at.map(at));
        Span { phase, step, status, attempts, started_at, retried_at, finished_at, critical, children }
    };
    let HistoryRow {
        id,
        plan,
        status,
        cause,
        message,
        operator_version,
        app_version,
        started_at,
        finished_at,
        steps,
    } = row;
    let (started_at, finished_at) = (at(started_at), finished_at.map(at));
    let run = RunSummary {
        id,
        plan,
        status,
        cause,
        message,
        operator_version,
        app_version,
        started_at,
        finished_at,
    };
    Timeline { run, steps: steps.into_iter().map(span).collect() }
}
