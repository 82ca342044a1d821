//! What a task wants of the cluster, given the inputs of its run.
//!
//! [`wants`] is the only place that turns a task into objects. Checking a request, applying, previewing,
//! drift, pruning and adoption all call it, so they cannot disagree about what a revision means.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use crate::names::{InstanceId, ObjectKey, ObjectRef};
use crate::operator::{Child, Pipe, Resources, Task, TaskSpec};
use crate::package::OPERATOR_FILE;
use crate::params::Values;
use crate::plan::Place;
use crate::problem::Problem;
use crate::render::Renderer;
use crate::spec::{Spec, Tree};
use crate::time::Time;

static NO_OVERRIDES: Values = Values::new();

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
        Self { id, spec, overrides: &NO_OVERRIDES, now }
    }

    /// The instance's namespace, as `--create-namespace` makes it.
    pub fn namespace(&self) -> Result<Value, Problem> {
        Renderer::new(self.id, &self.spec.with(self.overrides), Place::default()).at(self.now).namespace()
    }
}

impl Wants {
    /// The objects that the task leaves in the cluster.
    pub fn lasting(&self) -> BTreeSet<ObjectKey> {
        match self {
            Self::Applied(manifests) => manifests.iter().map(ObjectKey::of).collect(),
            Self::Piped { outputs, .. } => outputs.iter().map(ObjectRef::key).collect(),
            Self::Deleted(_) | Self::SwitchedOff(_) | Self::Child(_) | Self::Nothing => BTreeSet::new(),
        }
    }

    /// The objects that the task applies or deletes.
    pub fn touched(&self) -> BTreeSet<ObjectKey> {
        match self {
            Self::Deleted(objects) | Self::SwitchedOff(objects) => {
                objects.iter().map(ObjectRef::key).collect()
            }
            Self::Applied(_) | Self::Piped { .. } | Self::Child(_) | Self::Nothing => self.lasting(),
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
    let renderer = || Renderer::new(inputs.id, spec, place).at(inputs.now);
    match &task.spec {
        TaskSpec::Apply(resources) => Ok(Wants::Applied(manifests(&renderer(), resources)?)),
        TaskSpec::Delete(resources) => Ok(Wants::Deleted(references(&manifests(&renderer(), resources)?))),
        TaskSpec::Toggle(toggle) => {
            let renderer = renderer();
            let is_on =
                spec.switch(toggle.parameter).map_err(|error| vec![renderer.bad_switch(task, &error)])?;
            let manifests = manifests(&renderer, &toggle.resources)?;
            Ok(if is_on { Wants::Applied(manifests) } else { Wants::SwitchedOff(references(&manifests)) })
        }
        TaskSpec::Pipe(pipe) => {
            let pod = renderer().pipe_pod(task, pipe).map_err(|problem| vec![problem])?;
            Ok(Wants::Piped { pod, outputs: pipe_outputs(inputs.id, spec, pipe) })
        }
        TaskSpec::Child(child) => {
            child_call(inputs, place, task, child, &renderer).map_err(|problem| vec![problem])
        }
        TaskSpec::Dummy(_)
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
    let stored = Renderer::new(id, spec, place).at(now);
    let manager = spec.tree.manager(id, task, child);
    for switched in [child].into_iter().chain(manager) {
        if !spec.enables(switched).map_err(|error| stored.bad_switch(task, &error))? {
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
        let values = stored.values(child.parameter_file)?;
        if !inputs.overrides.is_empty() {
            call.overrides = with_overrides().values(child.parameter_file)?;
            call.overrides.retain(|name, value| values.get(name) != Some(value));
        }
        call.spec = Some((tree.clone(), values));
    }
    Ok(Wants::Child(call))
}
