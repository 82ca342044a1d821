//! What is used and not declared, and what is declared and not used.

use std::collections::BTreeSet;

use super::Findings;
use crate::operator::{Operator, RUNBOOK_KINDS, TaskSpec, TemplateIx};
use crate::package::{Dialect, OPERATOR_FILE, PARAMS_FILE, TEMPLATES, is_helper};
use crate::problem::{Problem, suggest};
use crate::schema::odd_keys;
use crate::spec::Tree;
use crate::template::Template;
use crate::yaml;

fn used_templates(operator: &Operator) -> BTreeSet<TemplateIx> {
    operator.tasks().flat_map(|(_, task)| task.spec.templates()).chain(operator.namespace_manifest).collect()
}

/// In Phaseline's own format, the compiler has made errors of these.
pub(super) fn check_keys(operator: &Operator, found: &mut Findings) {
    for file in [OPERATOR_FILE, PARAMS_FILE] {
        let root = operator.package.file(file).and_then(|text| yaml::parse(text).ok());
        if let Some(root) = root.filter(|_| operator.package.dialect() == Dialect::Kudo) {
            found.warnings.extend(odd_keys(file, &root, &|kind| RUNBOOK_KINDS.contains(&kind)).faulty);
        }
    }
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
            for (name, site) in mentioned.iter().filter(|(name, _)| !known.contains(name.as_str())).take(room)
            {
                found.error(
                    &site.file,
                    site.line,
                    format!("there is no {what} {name:?}"),
                    suggest(name, known.iter().copied()),
                );
            }
        }
    }
}

pub(super) fn check_unused(tree: &Tree, found: &mut Findings) {
    let operator = &*tree.operator;
    let plans = operator.plans.values().chain(operator.undo_plans.values());
    let planned: BTreeSet<_> = plans.flat_map(|plan| plan.slots().map(|slot| plan[slot].task)).collect();

    for (_, task) in operator.tasks().filter(|(index, task)| task.is_written() && !planned.contains(index)) {
        found.warn(OPERATOR_FILE, task.line, format!("no plan uses the task {:?}", task.name), None);
    }
    let files: Vec<_> = used_templates(operator).into_iter().map(|template| &operator[template]).collect();
    let paths: BTreeSet<_> = files.iter().map(|file| &*file.path).collect();
    let is_runbook = operator.package.dialect() == Dialect::V1;
    let has_custom_tasks = operator.tasks().any(|(_, task)| matches!(task.spec, TaskSpec::Custom { .. }));
    let is_unused =
        |path: &str| path.starts_with(TEMPLATES) && !paths.contains(path) && !(is_runbook && is_helper(path));
    for (path, source) in operator.package.files().filter(|(path, _)| is_unused(path) && !has_custom_tasks) {
        found.warnings.insert(Problem::new(path, None, "no task uses this template"));
        if operator.templates.iter().all(|file| file.path != path) {
            let errors = Template::parse(source).err().into_iter().flatten();
            found.warnings.extend(errors.map(|error| error.in_file(path)));
        }
    }
    let inline = operator.tasks().flat_map(|(_, task)| task.spec.inline_templates());
    let templates: Vec<_> = files.iter().map(|file| &file.template).chain(inline).collect();
    let expressions = operator.expressions();
    let mut read: BTreeSet<_> =
        templates.iter().flat_map(|template| template.mentions.params.keys()).collect();
    read.extend(expressions.iter().flat_map(|expression| &expression.params));
    let may_read_any = has_custom_tasks
        || templates.iter().any(|template| template.mentions.all_params)
        || expressions.iter().any(|expression| expression.all_params);
    for (_, task) in operator.tasks() {
        match &task.spec {
            TaskSpec::Toggle(toggle) => _ = read.insert(&operator[toggle.parameter].name),
            TaskSpec::Child(child) => {
                read.extend(child.enabling_parameter.map(|parameter| &operator[parameter].name))
            }
            _ => {}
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
