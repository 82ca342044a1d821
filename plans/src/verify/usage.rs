//! What is used and not declared, and what is declared and not used.

use std::collections::BTreeSet;

use super::Findings;
use crate::names::InstanceId;
use crate::operator::{Operator, TaskSpec, TemplateIx, UPDATE, UPGRADE};
use crate::package::{OPERATOR_FILE, PARAMS_FILE, TEMPLATES};
use crate::problem::{Problem, suggest};
use crate::spec::Tree;
use crate::template::Template;

fn used_templates(operator: &Operator) -> BTreeSet<TemplateIx> {
    operator.tasks().flat_map(|(_, task)| task.spec.templates()).chain(operator.namespace_manifest).collect()
}

/// It looks into branches that the defaults do not take, too.
pub(super) fn check_mentions(operator: &Operator, found: &mut Findings) {
    const MAX_ERRORS: usize = 200;
    let parameters: BTreeSet<_> = operator.parameters.iter().map(|parameter| &*parameter.name).collect();
    let pipes = operator.tasks().filter_map(|(_, task)| {
        if let TaskSpec::Pipe(pipe) = &task.spec { Some(&pipe.outputs) } else { None }
    });
    let pipes: BTreeSet<_> = pipes.flatten().map(|output| &*output.key).collect();
    for file in used_templates(operator).into_iter().map(|template| &operator[template]) {
        let mentions = &file.template.mentions;
        for (what, mentioned, known) in
            [("parameter", &mentions.params, &parameters), ("pipe key", &mentions.pipes, &pipes)]
        {
            let room = MAX_ERRORS.saturating_sub(found.errors.len());
            for (name, line) in mentioned.iter().filter(|(name, _)| !known.contains(name.as_str())).take(room)
            {
                found.error(
                    &file.path,
                    *line,
                    format!("there is no {what} {name:?}"),
                    suggest(name, known.iter().copied()),
                );
            }
        }
    }
}

pub(super) fn check_unused(tree: &Tree, found: &mut Findings) {
    let operator = &*tree.operator;
    let planned: BTreeSet<_> =
        operator.plans.values().flat_map(|plan| plan.slots().map(|slot| plan[slot].task)).collect();
    // The engine's own tasks have no line.
    for (_, task) in operator.tasks().filter(|(index, task)| task.line > 0 && !planned.contains(index)) {
        found.warn(OPERATOR_FILE, task.line, format!("no plan uses the task {:?}", task.name), None);
    }
    let files: Vec<_> = used_templates(operator).into_iter().map(|template| &operator[template]).collect();
    let paths: BTreeSet<_> = files.iter().map(|file| &*file.path).collect();
    for (path, source) in
        operator.package.files().filter(|(path, _)| path.starts_with(TEMPLATES) && !paths.contains(path))
    {
        found.warnings.insert(Problem::new(path, None, "no task uses this template"));
        found
            .warnings
            .extend(Template::parse(source).err().into_iter().flatten().map(|error| error.in_file(path)));
    }
    let mut read: BTreeSet<_> = files.iter().flat_map(|file| file.template.mentions.params.keys()).collect();
    let mut may_read_any = files.iter().any(|file| file.template.mentions.all_params);
    for (_, task) in operator.tasks() {
        match &task.spec {
            TaskSpec::Toggle(toggle) => _ = read.insert(&operator[toggle.parameter].name),
            TaskSpec::Child(child) => {
                read.extend(child.enabling_parameter.map(|parameter| &operator[parameter].name))
            }
            spec => may_read_any |= matches!(spec, TaskSpec::Custom { .. }),
        }
    }
    for parameter in operator.parameters.iter().filter(|it| !may_read_any && !read.contains(&it.name)) {
        found.warn(
            PARAMS_FILE,
            parameter.line,
            format!("nothing reads the parameter {}", parameter.name),
            None,
        );
    }
    check_reach(tree, found);
}

/// Such a child would stay at its old version when its parent is upgraded.
fn check_reach(tree: &Tree, found: &mut Findings) {
    let (operator, parent) = (&*tree.operator, InstanceId::new("", "PARENT"));
    let Some(plan) = operator.plans.get(operator.first_plan_of(&[UPGRADE, UPDATE])) else { return };
    let run: BTreeSet<_> = plan.slots().map(|slot| &operator[plan[slot].task].name).collect();
    let managers =
        || operator.children().filter(|(task, child)| tree.manager(&parent, task, child).is_none());
    let name = |task, child| {
        tree.child(&parent, task, child)
            .map_or_else(|| child.instance_name.clone().unwrap_or(child.package.clone()), |(name, _)| name)
    };
    let mut reached: BTreeSet<_> = managers()
        .filter(|(task, _)| run.contains(&task.name))
        .map(|(task, child)| name(task, child))
        .collect();
    for (task, child) in managers().filter(|(task, child)| reached.insert(name(task, child))) {
        let message = format!(
            "an upgrade runs the plan {}, which never reaches the child {}",
            plan.name, child.package
        );
        found.warn(
            OPERATOR_FILE,
            task.line,
            message,
            Some(format!("add the task {:?} to that plan", task.name)),
        );
    }
}
