//! What is used and not declared, and what is declared and not used.

use std::collections::BTreeSet;

use super::Findings;
use crate::operator::{Operator, TaskSpec, TemplateIx};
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
}
