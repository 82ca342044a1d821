//! The engine's own plan `adopt`: looks for all that the package's plans would have made.

use std::collections::BTreeSet;

use phaseline_plans::child;
use phaseline_plans::instance::{Note, PipeRecord};
use phaseline_plans::names::ObjectKey;
use phaseline_plans::operator::{DEPLOY, Pipe, Resources, TaskSpec, Toggle, UPDATE, UPGRADE};
use phaseline_plans::render::Renderer;
use serde_json::json;

use super::child::{converge, outcome};
use super::{TaskContext, TaskError, TaskKind, pipe};
use crate::objects;
use crate::scheduler::heavy;

pub(super) struct AdoptKind;

impl TaskKind for AdoptKind {
    type Spec = ();

    async fn run(&self, (): &(), context: &TaskContext) -> Result<(), TaskError> {
        let (id, spec, mut seen) = (context.instance(), context.spec(), BTreeSet::new());
        let plans = &spec.operator().plans;
        for plan in plans.get(DEPLOY).into_iter().chain(plans.values().filter(|plan| plan.name != DEPLOY)) {
            for slot in plan.slots() {
                let (task, place) = (&spec.operator()[plan[slot].task], plan.place(slot));
                match &task.spec {
                    TaskSpec::Apply(Resources(templates))
                    | TaskSpec::Toggle(Toggle { resources: Resources(templates), .. }) => {
                        // What does not render was never applied either.
                        let render =
                            |&template| Renderer::new(id, spec, place).objects(&Resources(vec![template]));
                        for manifest in
                            heavy(|| templates.iter().flat_map(render).flatten().collect::<Vec<_>>())
                        {
                            if seen.insert(ObjectKey::of(&manifest)) {
                                objects::adopt(context, manifest, &task.name).await?;
                            }
                        }
                    }
                    TaskSpec::Pipe(pipe) => outputs(context, pipe, &task.name).await?,
                    TaskSpec::Child(it) if [DEPLOY, UPDATE, UPGRADE].contains(&place.plan) => {
                        if let Some(child::Call { child, converge: Some(action), .. }) =
                            heavy(|| child::call(id, spec, place, context.started_at(), task, it))?
                        {
                            outcome(context, converge(context, &child, "adopt", action).await?).await?;
                        }
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }
}

async fn outputs(context: &TaskContext, pipe: &Pipe, task: &str) -> Result<(), TaskError> {
    let mut all_there = true;
    for output in pipe.outputs.iter().map(|output| pipe::output(context, output)) {
        let manifest =
            json!({"apiVersion": output.api_version, "kind": output.kind, "metadata": {"name": output.name}});
        all_there &= objects::adopt(context, manifest, task).await?;
    }
    let record = PipeRecord { run: context.ticket.run, settings: context.spec().settings() };
    context.note(Note::Pipe(task.to_owned(), Some(record).filter(|_| all_there))).await
}
