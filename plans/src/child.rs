//! What a `KudoOperator` task asks of its child. Checking a request and running it both ask here.

use crate::instance::Action;
use crate::names::InstanceId;
use crate::operator::{Child, Task};
use crate::package::OPERATOR_FILE;
use crate::params::Values;
use crate::plan::Place;
use crate::problem::{Problem, suggest};
use crate::render::Renderer;
use crate::spec::{Spec, Tree};
use crate::time::Time;

pub struct Call {
    pub child: InstanceId,
    /// Makes the child match its package and values. Absent if the task only triggers a child
    /// that another task looks after.
    pub converge: Option<Action>,
    /// Comes after that is complete.
    pub trigger: Option<Action>,
}

impl Tree {
    /// Tasks that name the same child must agree on it, and it must have the plan that is asked for.
    pub fn misfit(&self, task: &Task, child: &Child) -> Option<Problem> {
        let parent = InstanceId::new("", "PARENT");
        let (name, own) = self.child(&parent, task, child)?;
        let mut managers = self.operator.children().filter(|(_, other)| !other.only_triggers());
        let managed = managers
            .find_map(|(task, other)| self.child(&parent, task, other).filter(|(other, _)| *other == name));
        let operator = &managed.as_ref().map_or(own, |(_, tree)| tree).operator;
        let at_task = |message: String| {
            self.operator.package.locate(Problem::new(OPERATOR_FILE, Some(task.line), message))
        };
        match &child.plan {
            _ if managed.as_ref().is_some_and(|(_, other)| *other != own) && !child.only_triggers() => {
                Some(at_task(format!(
                    "an earlier task makes the child {name} from another package, {}",
                    operator.describe()
                )))
            }
            Some(plan) if !operator.plans.contains_key(plan) => Some(
                at_task(format!("{} has no plan {plan:?}", operator.describe()))
                    .help(suggest(plan, operator.plans.keys().map(String::as_str))),
            ),
            _ => None,
        }
    }

    /// For a task that only triggers: the other task that makes and changes the same child.
    pub fn manager(&self, parent: &InstanceId, task: &Task, child: &Child) -> Option<&Child> {
        let (name, _) = self.child(parent, task, child).filter(|_| child.only_triggers())?;
        let mut others = self.operator.children().filter(|(_, other)| !other.only_triggers());
        others
            .find(|(task, other)| self.child(parent, task, other).is_some_and(|(n, _)| n == name))
            .map(|(_, other)| other)
    }
}

/// `None` if the child is switched off.
pub fn call(
    parent: &InstanceId,
    spec: &Spec,
    place: Place,
    now: Time,
    task: &Task,
    child: &Child,
) -> Result<Option<Call>, Problem> {
    let renderer = Renderer::new(parent, spec, place).at(now);
    let manager = spec.tree.manager(parent, task, child);
    for switched in [child].into_iter().chain(manager) {
        if !spec.enables(switched).map_err(|error| renderer.bad_switch(task, &error))? {
            return Ok(None);
        }
    }
    let unresolved =
        || Problem::new(OPERATOR_FILE, Some(task.line), "this task's package was never resolved");
    let (name, tree) = spec.tree.child(parent, task, child).ok_or_else(unresolved)?;
    let converge = match manager {
        Some(_) => None,
        None => Some(Action::Converge { tree: tree.clone(), values: renderer.values(child.parameter_file)? }),
    };
    let trigger = child.plan.clone().map(|plan| Action::Trigger { plan, values: Values::new() });
    Ok(Some(Call { child: parent.sibling(&name), converge, trigger }))
}
