//! `package render`: the objects of a plan, as its templates give them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use phaseline::{InstanceId, Problem};
use phaseline_plans::child;
use phaseline_plans::instance::{Action, Refusal};
use phaseline_plans::operator::{DEPLOY, TaskSpec};
use phaseline_plans::params::Values;
use phaseline_plans::problem::suggest;
use phaseline_plans::render::Renderer;
use phaseline_plans::spec::{Edit, Spec, Tree};
use phaseline_plans::template::Seed;
use phaseline_plans::time::Time;
use phaseline_plans::verify::Survey;
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::output::text::clean;
use crate::wire::Answer;

pub struct Wanted {
    pub instance: Option<String>,
    pub namespace: Option<String>,
    pub values: Values,
}

impl Wanted {
    pub fn id(&self, tree: &Tree) -> InstanceId {
        let name =
            self.instance.clone().unwrap_or_else(|| format!("{}-instance", tree.operator.listing.name));
        InstanceId::new(self.namespace.as_deref().unwrap_or("default"), name)
    }
}

/// The spec of a new instance. Somebody may apply what it renders, so its seed is as secret as any.
pub fn spec(id: &InstanceId, tree: &Arc<Tree>, set: Values) -> Result<Arc<Spec>, Failure> {
    let unfit = |errors| {
        Failure::refused(format!("{}: {}", id.name, Refusal::Values(errors)))
            .help("set values with -p KEY=VALUE or -P FILE")
    };
    let spec = Spec::next(id, None, tree.clone(), &Edit { set, ..Edit::default() }).map_err(unfit)?;
    let seed = Seed {
        secret: uuid::Uuid::new_v4().to_string(),
        born: Time::default() + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
    };
    Ok(Arc::new(Spec { seed, ..spec }))
}

struct Rendering<'a, 's> {
    survey: &'a Survey<'s>,
    /// Each with where it comes from.
    objects: Vec<(String, Value)>,
    problems: Vec<Problem>,
}

pub fn plan(survey: &Survey, tree: &Arc<Tree>, wanted: Wanted, plan: &str) -> Result<Answer, Failure> {
    if !tree.operator.plans.contains_key(plan) {
        let help = suggest(plan, tree.operator.plans.keys().map(String::as_str));
        return Err(Failure::refused(Refusal::NoPlan { plan: plan.into(), help }));
    }
    let (id, mut rendering) =
        (wanted.id(tree), Rendering { survey, objects: Vec::new(), problems: Vec::new() });
    let spec = spec(&id, tree, wanted.values)?;
    rendering.plan(&id, &spec, plan)?;
    let Rendering { objects, problems, .. } = rendering;
    if !problems.is_empty() {
        return Err(Failure {
            problems,
            ..Failure::refused("the package does not render with these values")
        });
    }
    let text = objects
        .iter()
        .map(|(source, object)| format!("---\n# {}\n{}", clean(source), crate::output::text::yaml(object)))
        .collect();
    let items: Vec<_> = objects.into_iter().map(|(_, object)| object).collect();
    Ok(Answer::Local { text, data: json!({"apiVersion": "v1", "kind": "List", "items": items}) })
}

impl Rendering<'_, '_> {
    fn plan(&mut self, id: &InstanceId, spec: &Spec, plan: &str) -> Result<(), Failure> {
        let (operator, mut deployed) = (spec.operator(), BTreeMap::new());
        let Some(plan) = operator.plans.get(plan) else { return Ok(()) };
        for slot in plan.slots() {
            let (task, place) = (&operator[plan[slot].task], plan.place(slot));
            let renderer = Renderer::new(id, spec, place);
            let objects = match &task.spec {
                TaskSpec::Apply(resources) => renderer.objects(resources),
                TaskSpec::Toggle(toggle) => match spec.switch(toggle.parameter) {
                    Ok(on) => {
                        if on {
                            renderer.objects(&toggle.resources)
                        } else {
                            continue;
                        }
                    }
                    Err(error) => Err(renderer.bad_switch(task, &error)),
                },
                TaskSpec::Pipe(pipe) => renderer.pipe_pod(task, pipe, "busybox").map(|pod| vec![pod]),
                TaskSpec::Child(it) if spec.tree.children.contains_key(&task.name) => {
                    match child::call(id, spec, place, spec.seed.born, task, it) {
                        Ok(call) => {
                            let Some(child::Call { child, converge, .. }) = call else { continue };
                            if let Some(Action::Converge { tree, values }) =
                                converge.filter(|_| !deployed.contains_key(&child))
                            {
                                let own = deployed
                                    .entry(child.clone())
                                    .or_insert(self::spec(&child, &tree, values)?);
                                self.plan(&child, own, DEPLOY)?;
                            }
                            if let Some(plan) = &it.plan {
                                let own = deployed
                                    .get(&child)
                                    .cloned()
                                    .map_or_else(|| managed(id, spec, &child), Ok)?;
                                self.plan(&child, &own, plan)?;
                            }
                            continue;
                        }
                        Err(problem) => Err(problem),
                    }
                }
                _ => continue,
            };
            let source = format!("{}: {}/{}/{}/{}", id.name, place.plan, place.phase, place.step, task.name);
            match objects.map_err(|problem| self.survey.locate(operator, problem)) {
                Ok(objects) => {
                    self.objects.extend(objects.into_iter().map(|object| (source.clone(), object)))
                }
                Err(problem) => self.problems.extend(Some(problem).filter(|it| !self.problems.contains(it))),
            }
        }
        Ok(())
    }
}

/// The spec that a child has from the task which looks after it.
fn managed(id: &InstanceId, parent: &Spec, wanted: &InstanceId) -> Result<Arc<Spec>, Failure> {
    for (task, it) in
        parent.operator().children().filter(|(task, _)| parent.tree.children.contains_key(&task.name))
    {
        if let Some(child::Call { child, converge: Some(Action::Converge { tree, values }), .. }) =
            child::call(id, parent, Default::default(), parent.seed.born, task, it)?
            && child == *wanted
        {
            return spec(&child, &tree, values);
        }
    }
    Err(Failure::refused(format!("no task makes the child {}", wanted.name)))
}
