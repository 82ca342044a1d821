//! How a package's `KudoOperator` tasks relate to each other, and to its plans.

use std::collections::BTreeSet;

use crate::names::InstanceId;
use crate::operator::{Child, DEPLOY, Operator, Task, TaskSpec, UPDATE};
use crate::package::OPERATOR_FILE;
use crate::plan::Place;
use crate::problem::{Problem, suggest};
use crate::spec::Tree;

/// A child, and a use of the task that looks after it.
pub struct ManagedChild<'a> {
    pub name: String,
    pub task: &'a Task,
    pub place: Place<'a>,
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
            _ => self.unknown_output(task, operator),
        }
    }

    /// The first mention of an output that neither the task nor its child's package has.
    fn unknown_output(&self, task: &Task, child: &Operator) -> Option<Problem> {
        let keys = || task.outputs.iter().chain(&child.outputs).map(|output| output.key.as_str());
        let of_tasks = self.operator.tasks().map(|(_, reader)| &reader.reads);
        let reads = of_tasks.chain(self.operator.expressions().into_iter().map(|it| &it.reads));
        let mut uses = reads.flat_map(|reads| &reads.outputs).filter(|used| used.task == task.name);
        uses.find_map(|used| {
            // Another version of the child may have the output, and a test is how a parent allows for that.
            let is_tested = self.operator.expressions().iter().any(|it| it.reads.guards(&task.name));
            let key = used.key.as_deref().filter(|key| !is_tested && !keys().any(|known| known == *key))?;
            let message = format!("{} has no output {key:?}", child.describe());
            let problem = Problem::new(&*used.site.file, Some(used.site.line), message);
            Some(self.operator.package.locate(problem.help(suggest(key, keys()))))
        })
    }

    /// For a task that only triggers: the other task that makes and changes the same child.
    pub fn managing_task(&self, parent: &InstanceId, task: &Task, child: &Child) -> Option<&Child> {
        if !child.only_triggers() {
            return None;
        }
        let (name, _) = self.child(parent, task, child)?;
        let mut others = self.operator.children().filter(|(_, other)| !other.only_triggers());
        others
            .find(|(task, other)| self.child(parent, task, other).is_some_and(|(n, _)| n == name))
            .map(|(_, other)| other)
    }

    /// The children that the upgrade plan does not bring to this tree's versions and, for a request that
    /// `regenerates`, also those that `deploy` does not give a new seed. A child that only a plan such as
    /// `backup` makes counts only if it is among the `existing` ones.
    pub fn unreached_children(
        &self,
        parent: &InstanceId,
        existing: &[String],
        regenerates: bool,
    ) -> Vec<ManagedChild<'_>> {
        let mut covered = self.children_of_plan(parent, self.operator.upgrade_plan());
        if regenerates {
            let deployed = self.children_of_plan(parent, DEPLOY);
            covered.retain(|name| deployed.contains(name));
        }
        let mut managed = self.managing_tasks(parent);
        managed.retain(|child| {
            let is_always_made = [DEPLOY, UPDATE].contains(&child.place.plan) && !child.place.is_conditional;
            let is_wanted = is_always_made || existing.contains(&child.name);
            let is_unreached = is_wanted && !covered.contains(&child.name);
            if is_unreached {
                covered.push(child.name.clone());
            }
            is_unreached
        });
        managed
    }

    /// The `existing` children that the rollback plan is not sure to reach.
    pub fn children_outside_rollback(
        &self,
        parent: &InstanceId,
        existing: &[String],
    ) -> Vec<ManagedChild<'_>> {
        let plan = self.operator.rollback_plan();
        let mut managed = self.managing_tasks(parent);
        let reached = managed.iter().filter(|child| child.place.plan == plan && !child.place.is_conditional);
        let mut covered: BTreeSet<_> = reached.map(|child| child.name.clone()).collect();
        managed.retain(|child| existing.contains(&child.name) && covered.insert(child.name.clone()));
        managed
    }

    /// Whether some plan looks after one of the `existing` children, and `deploy` does not.
    pub fn has_a_child_outside_deploy(&self, parent: &InstanceId, existing: &[String]) -> bool {
        let deployed = self.children_of_plan(parent, DEPLOY);
        let mut managed = self.managing_tasks(parent).into_iter();
        managed.any(|child| existing.contains(&child.name) && !deployed.contains(&child.name))
    }

    /// Those that the plan is sure to reach.
    fn children_of_plan(&self, parent: &InstanceId, plan: &str) -> Vec<String> {
        let managed = self.managing_tasks(parent).into_iter();
        managed
            .filter(|child| child.place.plan == plan && !child.place.is_conditional)
            .map(|child| child.name)
            .collect()
    }

    /// Each use of a task that makes and changes a child.
    fn managing_tasks(&self, parent: &InstanceId) -> Vec<ManagedChild<'_>> {
        let mut managed = Vec::new();
        for (place, task) in self.operator.uses() {
            if let TaskSpec::Child(child) = &task.spec
                && self.managing_task(parent, task, child).is_none()
                && let Some((name, _)) = self.child(parent, task, child)
            {
                managed.push(ManagedChild { name, task, place });
            }
        }
        managed
    }
}
