//! Turns the instance machine's state into the public status types.

use phaseline_plans::calendar::Timetable;
use phaseline_plans::instance::{
    APPROVAL, Finding, Head, Instance, Life, Obligation, Repair, RunRecord, Shortfall, Work,
};
use phaseline_plans::names::InstanceId;
use phaseline_plans::operator::TaskSpec;
use phaseline_plans::plan::{Plan, SlotIx, StepIx};
use phaseline_plans::run::group::Step;
use phaseline_plans::run::{Part, RunState, Status};
use phaseline_plans::spec::Spec;
use phaseline_plans::time::Time;
use phaseline_store::format::{DecisionRow, HistoryRow, SpanRow};
use serde_json::Value;

use crate::base::status::{
    Awaiting, Decision, DriftStatus, Failure, InstanceStatus, PhaseStatus, PlanOutline, PolicyStatus,
    RepairStatus, RolledBack, RunStatus, RunSummary, ScheduleStatus, Span, StepStatus, TaskStatus, Timeline,
    Timestamp, WindowStatus,
};

pub(super) fn status(instance: &Instance, now: Time) -> InstanceStatus {
    let head = &instance.head;
    let unattended = &head.policy.unattended;
    let window = window(instance, now);
    let operator = head.spec().operator();
    let queued = head.obligations.iter().filter(|obligation| {
        obligation.is_waiting() && !is_on_a_route(obligation) && !obligation.work.is_repair()
    });
    let (approvals, signals) = awaiting(instance).partition(|step| step.signal == APPROVAL);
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
        pending_versions: pending_versions(head),
        policy: PolicyStatus {
            version: head.policy.version.as_ref().map(ToString::to_string),
            app_version: head.policy.app_version.as_ref().map(ToString::to_string),
            channel: head.policy.channel.clone(),
            auto_upgrade: head.policy.auto_upgrade,
            on_failure: head.policy.on_failure,
            schedules: unattended
                .schedules
                .iter()
                .map(|(plan, timetable)| (plan.clone(), timetable.to_string()))
                .collect(),
            windows: unattended.windows.iter().map(ToString::to_string).collect(),
            time_zone: unattended.zone.to_string(),
            drift: unattended.drift,
        },
        managed_by: head.policy.manager.as_ref().map(ToString::to_string),
        runner: head.runner.clone(),
        schedules: schedules(head, now),
        next_window: window.as_ref().and_then(|window| window.next.first().copied()),
        window,
        last_success: head
            .last_successes
            .iter()
            .map(|(plan, at)| (plan.clone(), Timestamp::of(*at)))
            .collect(),
        drift: head.drift.findings.iter().cloned().map(finding).collect(),
        repairs: head.drift.repairs.iter().cloned().map(repair).collect(),
        leftover_objects: leftovers.map(|entry| entry.object.clone()).collect(),
        leftover_children: head.dropped_children(head.spec()),
        run: instance.shown_run().map(|record| run_status(&head.id, record)),
        approvals,
        signals,
        rolled_back: head.rolled_back.as_ref().map(|left| RolledBack {
            from: left.from,
            to: left.to,
            automatic: left.is_automatic,
            failure: left.failure.as_ref().map(failure),
        }),
    }
}

fn next_three(now: Time, next_after: impl Fn(Time) -> Option<Time>) -> Vec<Timestamp> {
    std::iter::successors(next_after(now), |time| next_after(*time)).take(3).map(Timestamp::of).collect()
}

fn schedules(head: &Head, now: Time) -> Vec<ScheduleStatus> {
    let schedule = |(plan, timetable): (&String, &Timetable)| ScheduleStatus {
        plan: plan.clone(),
        schedule: timetable.to_string(),
        next: next_three(now, |time| head.slot_after(plan, time)),
        due: head.due_since(plan).map(Timestamp::of),
    };
    head.policy.unattended.schedules.iter().map(schedule).collect()
}

fn window(instance: &Instance, now: Time) -> Option<WindowStatus> {
    let policy = &instance.head.policy.unattended;
    (!policy.windows.is_empty()).then(|| WindowStatus {
        open: policy.is_open(now),
        next: next_three(now, |time| policy.next_opening(time)),
        waiting: instance.waiting_for_a_window(now).map(|obligation| obligation.work.to_string()).collect(),
    })
}

fn finding(Finding { instance, object, drift, reason }: Finding) -> DriftStatus {
    DriftStatus { instance, object, drift, reason }
}

fn repair(Repair { at, object, has_succeeded, message }: Repair) -> RepairStatus {
    RepairStatus { at: Timestamp::of(at), object, succeeded: has_succeeded, message }
}

/// Whether it is a hop of an upgrade, rather than a change that waits for its turn.
fn is_on_a_route(obligation: &Obligation) -> bool {
    matches!(&obligation.work, Work::Hop(hop) if hop.queued_as.is_none())
}

fn pending_versions(head: &Head) -> Vec<String> {
    let befores = [head.spec()].into_iter().chain(head.hops());
    let moves = head.hops().zip(befores).filter(|(hop, before)| hop.tree != before.tree);
    moves.map(|(hop, _)| hop.operator().listing.version.to_string()).collect()
}

fn awaiting(instance: &Instance) -> impl Iterator<Item = Awaiting> {
    instance.questions().map(|(RunRecord { run, .. }, ticket, question)| {
        let step = run.plan[ticket.slot].step;
        Awaiting {
            step: run.step_label(step),
            message: question.message.clone(),
            signal: question.signal.clone(),
            run: run.id(),
            plan: run.plan.name.clone(),
            phase: run.plan.place(ticket.slot).phase.to_owned(),
            deadline: run.deadline(step).map(Timestamp::of),
            since: match *run.step(step) {
                Step::Active { started_at, .. } => Some(Timestamp::of(started_at)),
                _ => None,
            },
        }
    })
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
        Step::Pending | Step::Due => None,
        Step::Active { started_at: at, .. } | Step::Finished { finished_at: at, .. } => Some(at),
    });
    let updated_at = match header.state {
        RunState::Finished { at, .. } => at,
        RunState::Pending | RunState::Active | RunState::Stopping(_) | RunState::CleaningUp(_) => {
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
        item: plan.item(step).map(|item| Value::clone(&item.value)),
        index: plan.item(step).map(|item| item.index),
    };
    // The engine's own step is shown only while it has something to say.
    let is_shown = |step: &StepIx| {
        let is_quiet = matches!(
            status(Part::Step(*step)),
            Status::NeverRun | Status::Pending | Status::Complete | Status::Skipped
        );
        !plan.is_opening(*step) || !is_quiet
    };
    let phase = |phase| PhaseStatus {
        status: status(Part::Phase(phase)),
        name: plan[phase].name.clone(),
        strategy: plan[phase].strategy.to_string(),
        steps: plan[phase].members().filter(is_shown).map(step).collect(),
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
        approvals: row.decisions.into_iter().map(decision).collect(),
    };
    Timeline { run, steps: row.steps.into_iter().map(span).collect() }
}

fn decision(DecisionRow { phase, step, approved, by, comment, at }: DecisionRow) -> Decision {
    Decision { phase, step, approved, by, comment, at: timestamp(at) }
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
