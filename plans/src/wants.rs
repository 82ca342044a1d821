//! What a task wants of the cluster, given the inputs of its run.
//!
//! [`wants`] is the only place that turns a task into objects. Checking a request, applying, previewing,
//! drift, pruning and adoption all call it, so they cannot disagree about what a revision means.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use crate::chart::Release;
use crate::chart_wants::ChartInputs;
use crate::names::{InstanceId, ObjectKey, ObjectRef};
use crate::operator::{Child, Pipe, Repeat, Resources, Task, TaskSpec};
use crate::package::OPERATOR_FILE;
use crate::params::Values;
use crate::plan::{Place, Section};
use crate::problem::Problem;
use crate::render::Renderer;
use crate::spec::{Spec, Tree};
use crate::time::Time;
use crate::variables::Variables;

static NO_OVERRIDES: Values = Values::new();
static NO_VARIABLES: Variables = Variables { run: 0, previous: None, outputs: BTreeMap::new(), item: None };

/// Sets a Job apart from the one that the same task makes at another place, or for another item, in its run.
const TURN: &str = "phaseline.dev/turn";

/// Everything that rendering depends on. The same inputs always give the same objects.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub id: &'a InstanceId,
    /// The packages and values of the revision.
    pub spec: &'a Spec,
    /// Values that hold for this run alone.
    pub overrides: &'a Values,
    /// When the run started, which is what `now` gives.
    pub now: Time,
    pub variables: &'a Variables,
    /// For a chart: what the run has read from the cluster. Without it, a chart renders nothing.
    pub release: Option<&'a Release>,
}

pub enum Wants {
    /// These objects are to be applied.
    Applied(Vec<Value>),
    /// These objects are to be deleted.
    Deleted(Vec<ObjectRef>),
    /// A Toggle is off, so these objects, and those that it applied while it was on, are to be deleted.
    SwitchedOff(Vec<ObjectRef>),
    /// The pod is to run, and its files are to be kept in the outputs, in the order of the task's spec.
    Piped {
        pod: Value,
        outputs: Vec<ObjectRef>,
    },
    Child(ChildCall),
    /// The spec of an [`Operation`](crate::operation::Operation), rendered and checked.
    Operation(Value),
    Nothing,
}

/// What a `KudoOperator` task asks of its child.
pub struct ChildCall {
    pub child: InstanceId,
    /// The packages and values that the child is to keep. It is `None` if the task only triggers a
    /// child that another task looks after.
    pub spec: Option<(Arc<Tree>, Values)>,
    /// The plan to trigger after that.
    pub plan: Option<String>,
    /// The child's values that the parent's one-run values would alter. The child must not keep them.
    pub overrides: Values,
}

impl<'a> Inputs<'a> {
    /// The inputs of a run that has no values of its own.
    pub fn new(id: &'a InstanceId, spec: &'a Spec, now: Time) -> Self {
        Self { id, spec, overrides: &NO_OVERRIDES, now, variables: &NO_VARIABLES, release: None }
    }

    /// It is `None` if the package is no chart.
    pub fn for_a_chart(&self) -> Option<ChartInputs<'a>> {
        let Self { id, spec, release, .. } = *self;
        Some(ChartInputs { chart: spec.operator().chart.as_ref()?, id, spec, release })
    }

    /// Renders with these inputs.
    pub fn render<T>(&self, place: Place, render: impl FnOnce(&Renderer) -> T) -> T {
        let overridden = (!self.overrides.is_empty()).then(|| self.spec.with(self.overrides));
        let spec = overridden.as_ref().unwrap_or(self.spec);
        render(&Renderer::new(self.id, spec, place).at(self.now).knowing(self.variables))
    }

    /// The instance's namespace, as `--create-namespace` makes it.
    pub fn namespace(&self) -> Result<Value, Problem> {
        self.render(Place::default(), |renderer| renderer.namespace())
    }
}

impl Wants {
    /// The objects that the task leaves in the cluster.
    pub fn lasting(&self) -> BTreeSet<ObjectKey> {
        match self {
            Self::Applied(manifests) => manifests.iter().map(ObjectKey::of).collect(),
            Self::Piped { outputs, .. } => outputs.iter().map(ObjectRef::key).collect(),
            Self::Deleted(_) | Self::SwitchedOff(_) | Self::Child(_) | Self::Operation(_) | Self::Nothing => {
                BTreeSet::new()
            }
        }
    }

    /// The objects that the task applies or deletes.
    pub fn touched(&self) -> BTreeSet<ObjectKey> {
        match self {
            Self::Deleted(objects) | Self::SwitchedOff(objects) => {
                objects.iter().map(ObjectRef::key).collect()
            }
            Self::Applied(_) | Self::Piped { .. } | Self::Child(_) | Self::Operation(_) | Self::Nothing => {
                self.lasting()
            }
        }
    }
}

/// Renders a task at one place in a plan. The error has the first fault of each of its templates.
pub fn wants(inputs: &Inputs, place: Place, task: &Task) -> Result<Wants, Vec<Problem>> {
    let overridden;
    let spec = if inputs.overrides.is_empty() {
        inputs.spec
    } else {
        overridden = inputs.spec.with(inputs.overrides);
        &overridden
    };
    let renderer = || Renderer::new(inputs.id, spec, place).at(inputs.now).knowing(inputs.variables);
    let applied = |manifests| Wants::Applied(with_turns(manifests, inputs, place, task));
    match &task.spec {
        TaskSpec::Apply(resources) => Ok(applied(manifests(&renderer(), resources)?)),
        TaskSpec::Delete(resources) => Ok(Wants::Deleted(references(&manifests(&renderer(), resources)?))),
        TaskSpec::Toggle(toggle) => {
            let renderer = renderer();
            let is_on = spec.switch(toggle.parameter).map_err(|error| vec![renderer.blame(task, &error)])?;
            let manifests = manifests(&renderer, &toggle.resources)?;
            Ok(if is_on { applied(manifests) } else { Wants::SwitchedOff(references(&manifests)) })
        }
        TaskSpec::Pipe(pipe) => {
            let pod = renderer().pipe_pod(task, pipe).map_err(|problem| vec![problem])?;
            Ok(Wants::Piped { pod, outputs: pipe_outputs(inputs.id, spec, pipe) })
        }
        TaskSpec::Child(child) => {
            child_call(inputs, place, task, child, &renderer).map_err(|problem| vec![problem])
        }
        TaskSpec::Operation(operation) => {
            let rendered = renderer().inline(&operation.spec).map_err(|problem| vec![problem])?;
            operation.check(&rendered).map_err(|why| vec![renderer().blame(task, &why)])?;
            Ok(Wants::Operation(rendered))
        }
        TaskSpec::Chart(task) => match inputs.for_a_chart() {
            Some(chart) => {
                chart.manifests(*task, inputs.variables.item.as_ref().map(|it| it.index)).map(Wants::Applied)
            }
            None => Ok(Wants::Nothing),
        },
        TaskSpec::Dummy(_)
        | TaskSpec::ListItems(_)
        | TaskSpec::Remedy
        | TaskSpec::Repair
        | TaskSpec::Custom { .. }
        | TaskSpec::Remove(_)
        | TaskSpec::Follow
        | TaskSpec::Adopt
        | TaskSpec::MoveChildren => Ok(Wants::Nothing),
    }
}

/// The objects that keep a Pipe's files, in the order of its spec.
pub fn pipe_outputs(id: &InstanceId, spec: &Spec, pipe: &Pipe) -> Vec<ObjectRef> {
    let outputs = pipe.outputs.iter().map(|output| {
        let name = spec.pipes.get(&output.key).map_or("", String::as_str);
        ObjectRef::new("v1", output.kind.into(), Some(&id.namespace), name)
    });
    outputs.collect()
}

fn manifests(renderer: &Renderer, Resources(templates): &Resources) -> Result<Vec<Value>, Vec<Problem>> {
    let mut manifests = Vec::new();
    let mut problems = Vec::new();
    for &template in templates {
        match renderer.objects(&Resources(vec![template])) {
            Ok(objects) => manifests.extend(objects),
            Err(problem) => problems.push(problem),
        }
    }
    if problems.is_empty() { Ok(manifests) } else { Err(problems) }
}

/// A run uses its own Job again if that renders the same. A loop, a clean-up step and `repeat: always` each
/// mean the Job to run once more, so it must not render the same there.
fn with_turns(mut manifests: Vec<Value>, inputs: &Inputs, place: Place, task: &Task) -> Vec<Value> {
    let item = inputs.variables.item.as_ref();
    let runs_again = item.is_some() || place.section != Section::Main || task.repeat == Some(Repeat::Always);
    if !runs_again || task.repeat == Some(Repeat::Once) {
        return manifests;
    }
    let index = item.map_or(String::new(), |item| format!("/{}", item.index));
    for job in manifests.iter_mut().filter(|manifest| manifest["kind"] == "Job") {
        let annotations = &mut job["metadata"]["annotations"];
        if annotations.is_object() || annotations.is_null() {
            annotations[TURN] = format!("{}/{}{index}", place.phase, place.step).into();
        }
    }
    manifests
}

fn references(manifests: &[Value]) -> Vec<ObjectRef> {
    manifests.iter().map(ObjectRef::of).collect()
}

/// A child outlasts the run, so whether it exists and what it keeps follow from the revision alone.
fn child_call<'a>(
    inputs: &Inputs,
    place: Place,
    task: &Task,
    child: &Child,
    with_overrides: &dyn Fn() -> Renderer<'a>,
) -> Result<Wants, Problem> {
    let Inputs { id, spec, now, .. } = *inputs;
    let stored = Renderer::new(id, spec, place).at(now).knowing(inputs.variables);
    let manager = spec.tree.managing_task(id, task, child);
    for switched in [child].into_iter().chain(manager) {
        if !spec.enables(switched).map_err(|error| stored.blame(task, &error))? {
            return Ok(Wants::Nothing);
        }
    }
    let unresolved =
        || Problem::new(OPERATOR_FILE, Some(task.line), "this task's package was never resolved");
    let (name, tree) = spec.tree.child(id, task, child).ok_or_else(unresolved)?;
    let mut call = ChildCall {
        child: id.sibling(&name),
        spec: None,
        plan: child.plan.clone(),
        overrides: Values::new(),
    };
    if manager.is_none() {
        let values = stored.values(child.parameter_file, &tree.operator)?;
        if !inputs.overrides.is_empty() {
            call.overrides = with_overrides().values(child.parameter_file, &tree.operator)?;
            call.overrides.retain(|name, value| values.get(name) != Some(value));
        }
        call.spec = Some((tree.clone(), values));
    }
    Ok(Wants::Child(call))
}
