//! Renders every task of every plan, and tries the values that each child would get.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Findings, removed};
use crate::chart::Release;
use crate::chart_wants::ChartInputs;
use crate::collisions;
use crate::foresight::{Foresight, Prospect, foresee};
use crate::names::{InstanceId, text};
use crate::operator::{ChartTask, Child, DEPLOY, Operator, Task, TaskSpec};
use crate::package::{CHART_FILE, OPERATOR_FILE, PARAMS_FILE};
use crate::params::{Parameter, Type, ValueError, Values};
use crate::problem::Problem;
use crate::render::Renderer;
use crate::spec::{Edit, Spec, Tree};
use crate::template::NO_SUCH_KEY;
use crate::variables::{Previous, Variables};
use crate::wants::{Inputs, Wants, wants};

fn made_up(parameter: &Parameter) -> String {
    let of_type = if parameter.kind == Type::Boolean { "true" } else { "1" };
    parameter.choices.first().map_or(of_type, String::as_str).into()
}

/// Renders a chart as an install would on a cluster that it knows nothing of.
pub(super) fn check_chart(tree: &Arc<Tree>, values: Values) -> Findings {
    let id = InstanceId::new("default", "it");
    let mut found = Findings::default();
    match Spec::next(&id, None, tree.clone(), &Edit { set: values, ..Edit::default() }) {
        Err(errors) => {
            found.errors.extend(errors.iter().map(|it| Problem::new(CHART_FILE, None, it.to_string())))
        }
        Ok(spec) => {
            let release = Release::offline(spec.seed.born);
            let inputs = Inputs { release: Some(&release), ..Inputs::new(&id, &spec, spec.seed.born) };
            let check = |chart: ChartInputs| {
                chart.check().and_then(|()| chart.manifests(ChartTask::Definitions, None))
            };
            found
                .errors
                .extend(inputs.for_a_chart().and_then(|chart| check(chart).err()).unwrap_or_default());
        }
    }
    found
}

/// Renders a package with these values. A required parameter that has none gets a made-up one.
pub(super) fn check(tree: &Arc<Tree>, mut values: Values, found: &mut Findings) {
    let operator = &*tree.operator;
    let id = InstanceId::new("default", "it");
    let guessed: Vec<_> = operator
        .parameters
        .iter()
        .filter(|it| it.required && it.default.is_none() && !values.contains_key(&it.name))
        .collect();
    values.extend(guessed.iter().map(|parameter| (parameter.name.clone(), made_up(parameter))));
    let spec = match Spec::next(&id, None, tree.clone(), &Edit { set: values, ..Edit::default() }) {
        Ok(spec) => spec,
        Err(errors) => {
            return found
                .errors
                .extend(errors.iter().map(|error| Problem::new(PARAMS_FILE, None, error.to_string())));
        }
    };
    let inputs = Inputs::new(&id, &spec, spec.seed.born);
    let mut faults = Vec::from_iter(Renderer::new(&id, &spec, Default::default()).namespace().err());
    for plan in operator.plans.values().chain(operator.undo_plans.values()) {
        let previous = (plan.name != DEPLOY).then(|| Arc::new(Previous::of(&spec)));
        let variables = Variables { run: 1, previous, ..Variables::default() };
        let Foresight { prospects, problems } = foresee(&Inputs { variables: &variables, ..inputs }, plan, 1);
        // The made-up `previous` is this version, and a real one may have other parameters.
        let is_telling = |fault: &Problem| plan.name == DEPLOY || !fault.message.contains("previous");
        faults.extend(problems.into_iter().map(|(_, problem)| problem).filter(is_telling));
        let mut seen = BTreeSet::new();
        for prospect in prospects.iter().filter(|it| seen.insert((&it.task.name, it.task.line))) {
            let found_now =
                try_task(tree, &Inputs { variables: &prospect.variables, ..inputs }, prospect, found);
            if prospect.is_certain && (plan.name == DEPLOY || !prospect.task.reads.previous) {
                faults.extend(found_now);
            } else if !prospect.task.reads.depends_on_other_tasks() && !prospect.task.reads.previous {
                found.warnings.extend(found_now);
            }
        }
    }
    for fault in faults {
        report(operator, fault, &guessed, found);
    }
}

/// A fault in a template that reads one of the `guessed` parameters is only a warning, since a real value may
/// mend it.
fn report(operator: &Operator, fault: Problem, guessed: &[&Parameter], found: &mut Findings) {
    if fault.message.starts_with(NO_SUCH_KEY) {
        // `usage` has reported an undeclared parameter on the same line already, with better help.
        if !found.errors.iter().any(|other| other.file == fault.file && other.line == fault.line) {
            found.errors.insert(fault);
        }
        return;
    }
    let file = operator.templates.iter().find(|file| file.path == fault.file);
    let is_read = |name: &String| file.is_some_and(|file| file.template.mentions.params.contains_key(name));
    match guessed.iter().find(|parameter| is_read(&parameter.name)) {
        Some(Parameter { name, .. }) => found
            .warnings
            .insert(fault.help(format!("{name} was given a made-up value; try -p {name}=VALUE"))),
        None => found.errors.insert(fault),
    };
}

fn try_task(tree: &Tree, inputs: &Inputs, prospect: &Prospect, found: &mut Findings) -> Vec<Problem> {
    let Prospect { place, task, .. } = *prospect;
    if let TaskSpec::Child(child) = &task.spec {
        // A placeholder would not have the type that the child's parameter needs.
        let found = if prospect.is_certain { found } else { &mut Findings::default() };
        return Vec::from_iter(inputs.render(place, |it| check_values(tree, it, task, child, found)).err());
    }
    inputs.render(place, |renderer| check_versions(tree, renderer, task, found));
    match wants(inputs, place, task) {
        Ok(Wants::Applied(manifests)) => collisions::find(inputs, place, task, &manifests),
        Ok(_) => Vec::new(),
        Err(problems) => problems,
    }
}

fn check_versions(tree: &Tree, renderer: &Renderer, task: &Task, found: &mut Findings) {
    for template in task.spec.templates() {
        for (object, line) in renderer.documents(template).unwrap_or_default() {
            if let Some(warning) = removed::warning(text(&object, "/apiVersion"), text(&object, "/kind")) {
                let help = "it is translated when it is applied, if its meaning can be kept".to_owned();
                found.warn(&tree.operator[template].path, line, warning, Some(help));
            }
        }
    }
}

/// Checks the values that a task would give its child.
fn check_values(
    tree: &Tree,
    renderer: &Renderer,
    task: &Task,
    child: &Child,
    found: &mut Findings,
) -> Result<(), Problem> {
    let own = tree.children.get(&task.name);
    let set = renderer.values(child.parameter_file, own.map_or(&tree.operator, |own| &own.operator))?;
    let parent = InstanceId::new("default", "it");
    if tree.managing_task(&parent, task, child).is_some() {
        return Ok(());
    }
    let Some(own) = own else { return Ok(()) };
    let file = child.parameter_file.map(|template| &*tree.operator[template].path);
    for error in
        Spec::next(&parent, None, own.clone(), &Edit { set, ..Edit::default() }).err().unwrap_or_default()
    {
        let place = match &error {
            ValueError::Unknown { name, .. } | ValueError::IllTyped { name, .. } => {
                file.map(|file| (file, line_of_key(tree.operator.package.file(file).unwrap_or(""), name)))
            }
            ValueError::Missing { .. }
            | ValueError::Immutable(_)
            | ValueError::DecidesThePlan(_)
            | ValueError::NewImmutable(_)
            | ValueError::BadKey { .. }
            | ValueError::NotAChart
            | ValueError::NoOverrides => None,
        };
        let (file, line) = place.unwrap_or((OPERATOR_FILE, task.line));
        found.error(file, line, format!("in the child {}, {error}", own.operator.listing.name), None);
    }
    Ok(())
}

/// The line of a template on which this key is written, or else its first.
fn line_of_key(template: &str, name: &str) -> usize {
    let has_the_key =
        |line: &str| line.split(':').next().is_some_and(|key| key.trim_matches([' ', '"', '\'']) == name);
    template.lines().position(has_the_key).unwrap_or(0) + 1
}
