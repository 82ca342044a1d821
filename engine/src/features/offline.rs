//! The objects of a plan, as its templates give them, with no cluster and no stored instance.

use std::collections::BTreeMap;
use std::sync::Arc;

use phaseline_plans::foresight::{Foresight, Prospect, foresee};
use phaseline_plans::instance;
use phaseline_plans::names::InstanceId;
use phaseline_plans::operator::{DEPLOY, Operator, TaskSpec};
use phaseline_plans::params::Values;
use phaseline_plans::plan::{MAX_ITEMS, Place};
use phaseline_plans::problem::{Problem, suggest};
use phaseline_plans::spec::{Edit, Spec, Tree};
use phaseline_plans::template::Seed;
use phaseline_plans::variables::{Previous, Variables};
use phaseline_plans::wants::{ChildCall, Inputs, Wants, wants};
use serde_json::Value;

use crate::base::clock::Clock;
use crate::base::error::{Refusal, RefusalKind, refused};

/// An object that a plan would apply, from [`Engine::render`](crate::Engine::render).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Rendered {
    /// The instance whose object it is: the one that was asked about, or a descendant.
    pub instance: String,
    /// The names of the plan, the phase, the step and the task.
    pub path: [String; 4],
    /// As the template gives it, before any label or mark is added. A Secret has its data.
    pub manifest: Value,
}

/// The spec of a new instance. Somebody may apply what it renders, so its seed is as secret as any.
#[doc(hidden)]
pub fn new_spec(id: &InstanceId, tree: &Arc<Tree>, set: Values) -> Result<Spec, Refusal> {
    let spec = Spec::next(id, None, tree.clone(), &Edit { set, ..Edit::default() });
    let spec = spec.map_err(|errors| {
        Refusal::new(
            RefusalKind::InvalidValues,
            format!("{}: {}", id.name, instance::Refusal::Values(errors)),
        )
    })?;
    Ok(Spec { seed: Seed::new(Clock::System.entropy(id).secret, Clock::System.now()), ..spec })
}

/// Renders a plan and those that it calls for in children. `locate` names a problem's file for the user.
#[doc(hidden)]
pub fn render_plan(
    id: &InstanceId,
    tree: &Arc<Tree>,
    values: Values,
    plan: &str,
    locate: &dyn Fn(&Operator, Problem) -> Problem,
) -> Result<Vec<Rendered>, Refusal> {
    if !tree.operator.plans.contains_key(plan) {
        let help = suggest(plan, tree.operator.plans.keys().map(String::as_str));
        return Err(refused(instance::Refusal::NoPlan { plan: plan.into(), help }));
    }
    let mut rendering = Rendering { locate, objects: Vec::new(), problems: Vec::new() };
    rendering.plan(id, &new_spec(id, tree, values)?, plan)?;
    if !rendering.problems.is_empty() {
        return Err(Refusal::invalid("the package does not render with these values", rendering.problems));
    }
    Ok(rendering.objects)
}

struct Rendering<'a> {
    locate: &'a dyn Fn(&Operator, Problem) -> Problem,
    objects: Vec<Rendered>,
    problems: Vec<Problem>,
}

impl Rendering<'_> {
    fn plan(&mut self, id: &InstanceId, spec: &Spec, plan: &str) -> Result<(), Refusal> {
        let operator = spec.operator();
        let Some(plan) = operator.plans.get(plan) else { return Ok(()) };
        let mut deployed = BTreeMap::new();
        let previous = (plan.name != DEPLOY).then(|| Arc::new(Previous::of(spec)));
        let variables = Variables { run: 1, previous, ..Variables::default() };
        let inputs = Inputs { variables: &variables, ..Inputs::new(id, spec, spec.seed.born) };
        let Foresight { prospects, problems } = foresee(&inputs, plan, MAX_ITEMS);
        self.problems.extend(problems.into_iter().map(|(_, problem)| (self.locate)(operator, problem)));
        for Prospect { place, task, variables, is_certain } in prospects {
            let is_unresolved =
                matches!(task.spec, TaskSpec::Child(_)) && !spec.tree.children.contains_key(&task.name);
            if is_unresolved || matches!(task.spec, TaskSpec::Delete(_)) {
                continue;
            }
            let manifests = match wants(&Inputs { variables: &variables, ..inputs }, place, task) {
                Ok(Wants::Applied(manifests)) => manifests,
                Ok(Wants::Piped { pod, .. }) => vec![pod],
                Ok(Wants::Child(call)) => {
                    // A placeholder may not have the type that the child's parameter needs.
                    self.child(id, spec, call, &mut deployed)
                        .or_else(|it| if is_certain { Err(it) } else { Ok(()) })?;
                    continue;
                }
                Ok(Wants::Deleted(_) | Wants::SwitchedOff(_) | Wants::Operation(_) | Wants::Nothing) => {
                    continue;
                }
                Err(_) if !is_certain => continue,
                Err(problems) => {
                    for problem in problems.into_iter().map(|problem| (self.locate)(operator, problem)) {
                        if !self.problems.contains(&problem) {
                            self.problems.push(problem);
                        }
                    }
                    continue;
                }
            };
            let path = [place.plan, place.phase, place.step, &task.name].map(str::to_owned);
            let rendered = |manifest| Rendered { instance: id.name.clone(), path: path.clone(), manifest };
            self.objects.extend(manifests.into_iter().map(rendered));
        }
        Ok(())
    }

    /// `deployed` has the children that earlier tasks of the same plan have made.
    fn child(
        &mut self,
        id: &InstanceId,
        parent: &Spec,
        call: ChildCall,
        deployed: &mut BTreeMap<InstanceId, Spec>,
    ) -> Result<(), Refusal> {
        let ChildCall { child, spec, plan, .. } = call;
        if let Some((tree, values)) = spec
            && !deployed.contains_key(&child)
        {
            let spec = new_spec(&child, &tree, values)?;
            self.plan(&child, &spec, DEPLOY)?;
            deployed.insert(child.clone(), spec);
        }
        match (plan, deployed.get(&child)) {
            (None, _) => Ok(()),
            (Some(plan), Some(spec)) => self.plan(&child, spec, &plan),
            (Some(plan), None) => self.plan(&child, &spec_from_manager(id, parent, &child)?, &plan),
        }
    }
}

/// The spec that a child has from the task which looks after it.
fn spec_from_manager(id: &InstanceId, parent: &Spec, wanted: &InstanceId) -> Result<Spec, Refusal> {
    let inputs = Inputs::new(id, parent, parent.seed.born);
    for (task, _) in
        parent.operator().children().filter(|(task, _)| parent.tree.children.contains_key(&task.name))
    {
        let wanted_by_task = wants(&inputs, Place::default(), task);
        let wanted_by_task = wanted_by_task.map_err(|problems| {
            Refusal::invalid("the package does not render with these values", problems)
        })?;
        if let Wants::Child(ChildCall { child, spec: Some((tree, values)), .. }) = wanted_by_task
            && child == *wanted
        {
            return new_spec(&child, &tree, values);
        }
    }
    Err(Refusal::new(RefusalKind::Other, format!("no task makes the child {}", wanted.name)))
}
