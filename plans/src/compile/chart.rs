//! Gives a Helm chart its plans.
//!
//! Which hooks a chart has depends on its values and on the cluster. So each event's hooks are a loop, and a run
//! lists the items once it has rendered the chart. Each hook then is a step of its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::own_plans::{self, add};
use crate::chart::{Chart, Event};
use crate::operator::{
    CLEANUP, ChartTask, DEPLOY, Operator, ROLLBACK, Removal, TEST, Task, TaskSpec, UPGRADE,
};
use crate::package::{CHART_FILE, Package};
use crate::plan::{NewPhase, Plan, StepSpec, Strategy};
use crate::problem::Problem;

/// The checks that only refuse a chart are for one that `is_new`, and not for a stored one.
pub(super) fn compile(package: &Package, is_new: bool) -> Result<Operator, Vec<Problem>> {
    let chart = Chart::read(package).map_err(|problem| vec![problem])?;
    let problems = if is_new { objections(&chart) } else { Vec::new() };
    if !problems.is_empty() {
        return Err(problems.into_iter().map(|problem| package.locate(problem)).collect());
    }
    let mut tasks = Vec::new();
    let plans = plans(&mut tasks);
    let (uninstall, prune) = own_plans::removals(&mut tasks);
    Ok(Operator {
        package: package.clone(),
        listing: Arc::new(chart.metadata.listing()),
        chart: Some(chart),
        kubernetes_version: None,
        namespace_manifest: None,
        parameters: Vec::new(),
        plans: plans.into_iter().map(|plan| (plan.name.clone(), Arc::new(plan))).collect(),
        undo_plans: BTreeMap::new(),
        outputs: Vec::new(),
        health: Arc::default(),
        reads_previous: false,
        uninstall,
        prune,
        follow: own_plans::of_one_task("wait", TaskSpec::Follow, &mut tasks),
        adopt: own_plans::of_one_task("adopt", TaskSpec::Adopt, &mut tasks),
        move_children: own_plans::of_one_task("children", TaskSpec::MoveChildren, &mut tasks),
        remedy: own_plans::of_one_task("remedy", TaskSpec::Remedy, &mut tasks),
        repair: own_plans::of_one_task("repair", TaskSpec::Repair, &mut tasks),
        tasks,
        templates: Vec::new(),
    })
}

fn objections(chart: &Chart) -> Vec<Problem> {
    let mut problems = Vec::new();
    if chart.metadata.is_library {
        problems.push(Problem::new(
            CHART_FILE,
            None,
            "a library chart has no objects, and only other charts can use it",
        ));
    }
    for missing in chart.missing_dependencies() {
        let problem = missing.problem(format!("the dependency {} is not in charts/", missing.name));
        problems
            .push(problem.help("put it there, or pin it in Chart.lock so that it can be fetched".to_owned()));
    }
    problems
}

/// A stored run counts the steps and tasks of its plan, so these must never change.
fn plans(tasks: &mut Vec<Task>) -> [Plan; 5] {
    let definitions = add(tasks, ChartTask::DEFINITIONS, TaskSpec::Chart(ChartTask::Definitions));
    let objects = add(tasks, ChartTask::OBJECTS, TaskSpec::Chart(ChartTask::Objects));
    let render = add(tasks, "render", TaskSpec::Chart(ChartTask::Render));
    let removal = add(tasks, "objects", TaskSpec::Remove(Removal::Objects));
    let step = |name: &str, task| (StepSpec { name: name.into(), ..StepSpec::default() }, vec![task]);
    let phase = |name: &str, steps| NewPhase { name: name.into(), steps, ..NewPhase::default() };
    let mut hooks = |event: Event| {
        let lister = add(tasks, "hooks", TaskSpec::Chart(ChartTask::ListHooks(event)));
        let hook = add(tasks, ChartTask::HOOK, TaskSpec::Chart(ChartTask::Hook(event)));
        NewPhase { for_each: Some((lister, 1)), ..phase(event.into(), vec![step("hook", hook)]) }
    };
    let plan = |name: &str, phases: Vec<NewPhase>| {
        let mut plan = Plan::new(name, Strategy::Serial);
        for phase in phases {
            plan.push_phase(phase);
        }
        plan
    };
    let prepare = || phase("prepare", vec![step("crds", definitions), step("render", render)]);
    let only_render = || phase("prepare", vec![step("render", render)]);
    let apply = || phase("objects", vec![step("apply", objects)]);
    let delete = phase("objects", vec![step("delete", removal)]);
    [
        plan(DEPLOY, vec![prepare(), hooks(Event::PreInstall), apply(), hooks(Event::PostInstall)]),
        plan(UPGRADE, vec![prepare(), hooks(Event::PreUpgrade), apply(), hooks(Event::PostUpgrade)]),
        // An older CRD may lack a version or a field in which objects are stored by now, so CRDs never go back.
        plan(ROLLBACK, vec![only_render(), hooks(Event::PreRollback), apply(), hooks(Event::PostRollback)]),
        plan(CLEANUP, vec![only_render(), hooks(Event::PreDelete), delete, hooks(Event::PostDelete)]),
        plan(TEST, vec![only_render(), hooks(Event::Test)]),
    ]
}
