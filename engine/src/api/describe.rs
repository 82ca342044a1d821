//! Turns the instance machine's state into the public status types.

use phaseline_plans::instance::{Instance, Life, RunRecord, Shortfall};
use phaseline_plans::names::InstanceId;
use phaseline_plans::operator::TaskSpec;
use phaseline_plans::plan::{Plan, SlotIx};
use phaseline_plans::run::group::Step;
use phaseline_plans::run::{Part, RunState, Status};
use phaseline_plans::spec::Spec;
use phaseline_plans::time::Time;
use phaseline_store::format::{HistoryRow, SpanRow};

use crate::base::status::{
    Failure, InstanceStatus, PhaseStatus, PlanOutline, PolicyStatus, RunStatus, RunSummary, Span, StepStatus,
    TaskStatus, Timeline, Timestamp,
};

pub(super) fn status(instance: &Instance) -> InstanceStatus {
    let head = &instance.head;
    let operator = head.spec().operator();
    let queued = head.obligations.iter().filter(|obligation| obligation.is_waiting() && !obligation.is_hop());
    let leftovers = instance.inventory.notable().filter(|entry| entry.leftover);
    InstanceStatus {
        instance: head.id.name.clone(),
        namespace: head.id.namespace.clone(),
        uid: head.uid.clone(),
        state: head.state(),
        revision: head.revision.number,
        converged_revision: head.converged_revision,
        failures: head.failures().map(failure).collect(),
        operator: operator.listing.name.clone(),
        operator_version: operator.listing.version.to_string(),
        app_version: operator.listing.app_version.as_ref().map(ToString::to_string),
        parent: head.parent().map(str::to_owned),
        children: head.children.clone(),
        uninstalling: head.life != Life::Installed,
        queued: queued.map(|obligation| obligation.work.to_string()).collect(),
        owed: head.owed().map(|work| work.to_string()),
        pending_versions: head.hops().map(|hop| hop.operator().listing.version.to_string()).collect(),
        policy: PolicyStatus {
            version: head.policy.version.as_ref().map(ToString::to_string),
            app_version: head.policy.app_version.as_ref().map(ToString::to_string),
            channel: head.policy.channel.clone(),
            auto_upgrade: head.policy.auto_upgrade,
        },
        leftover_objects: leftovers.map(|entry| entry.object.clone()).collect(),
        leftover_children: head.dropped_children(head.spec()),
        run: instance.recent_runs.last().map(|record| run_status(&head.id, record)),
    }
}

fn failure(Shortfall { plan, cause }: &Shortfall) -> Failure {
    let status = if cause.is_some() { Status::FatalError } else { Status::Cancelled };
    Failure { plan: plan.clone(), status, message: cause.clone() }
}

pub(super) fn outlines(Instance { head, .. }: &Instance) -> Vec<PlanOutline> {
    let outline = |plan: &Plan| PlanOutline {
        name: plan.name.clone(),
        strategy: plan.strategy.to_string(),
        phases: phases(&head.id, head.spec(), plan, None),
    };
    head.spec().operator().plans.values().map(|plan| outline(plan)).collect()
}

fn run_status(id: &InstanceId, record: &RunRecord) -> RunStatus {
    let run = &record.run;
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
        cause: record.cause,
        message: run.message(Part::Plan),
        strategy: run.plan.strategy.to_string(),
        started_at: Timestamp::of(header.started_at),
        updated_at: Timestamp::of(updated_at),
        warnings: record.warnings.to_vec(),
        phases: phases(id, &run.spec, &run.plan, Some(record)),
    }
}

fn phases(id: &InstanceId, spec: &Spec, plan: &Plan, record: Option<&RunRecord>) -> Vec<PhaseStatus> {
    let run = record.map(|record| &record.run);
    let status = |part| run.map_or(Status::NeverRun, |run| run.status(part));
    let message = |part| record.and_then(|record| record.message(part));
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

pub(super) fn timeline(row: HistoryRow) -> Timeline {
    let run = RunSummary {
        id: row.id,
        plan: row.plan,
        status: row.status,
        cause: row.cause,
        revision: row.revision,
        message: row.message,
        operator_version: row.operator_version,
        app_version: row.app_version,
        started_at: timestamp(row.started_at),
        finished_at: row.finished_at.map(timestamp),
    };
    Timeline { run, steps: row.steps.into_iter().map(span).collect() }
}

fn span(row: SpanRow) -> Span {
    Span {
        phase: row.phase,
        step: row.step,
        status: row.status,
        attempts: row.attempts,
        started_at: timestamp(row.started_at),
        retried_at: row.retried_at.map(timestamp),
        finished_at: row.finished_at.map(timestamp),
        critical: row.critical,
        children: row.children,
    }
}

pub(super) fn timestamp(milliseconds: u64) -> Timestamp {
    Timestamp::of(Time(milliseconds))
}
