//! Checks the variables, parameters and outputs that a runbook's expressions and templates name.

use super::reader::MAX_PROBLEMS;
use crate::evaluate::RESULT;
use crate::expression::Expression;
use crate::operation::{ItemSource, OperationKind};
use crate::operator::{Operator, Task, TaskSpec};
use crate::problem::{Problem, suggest};
use crate::variables::{OutputUse, Reads, Site};

/// What follows from the revision alone.
const OF_THE_REVISION: [&str; 4] = ["params", "operatorVersion", "appVersion", "instance"];
/// Whether `item` and `index` are there depends on the place, which `order` checks.
const OF_THE_RUN: [&str; 4] = ["previous", "outputs", "item", "index"];

pub(super) fn at(site: &Site, message: String) -> Problem {
    Problem::new(&*site.file, Some(site.line), message)
}

pub(super) fn check(operator: &Operator) -> Vec<Problem> {
    let mut check = Check { operator, problems: Vec::new() };
    for (_, task) in operator.tasks() {
        check.task(task);
    }
    for plan in operator.plans.values() {
        for condition in plan.steps().flat_map(|step| plan.conditions(step)) {
            check.expression(condition, &OF_THE_RUN);
        }
    }
    for output in &operator.outputs {
        check.expression(&output.value, &["outputs"]);
    }
    for rule in operator.health.iter() {
        for expression in [&rule.ready].into_iter().chain(&rule.failed) {
            check.expression(expression, &["self"]);
        }
    }
    check.problems
}

struct Check<'a> {
    operator: &'a Operator,
    problems: Vec<Problem>,
}

impl Check<'_> {
    fn task(&mut self, task: &Task) {
        let results: &[&str] = match &task.spec {
            TaskSpec::Operation(operation) => operation.kind.results(),
            _ if task.has_open_outputs() => &[RESULT],
            _ => &[],
        };
        let variables = [&OF_THE_RUN[..], results].concat();
        for expression in task.spec.expressions().into_iter().chain(task.outputs.iter().map(|it| &it.value)) {
            self.expression(expression, &variables);
        }
        for mentions in self.operator.mentions(task) {
            mentions.params.iter().for_each(|(name, site)| self.parameter(name, site));
            self.outputs(&mentions.variables);
        }
        match &task.spec {
            TaskSpec::Operation(operation) if operation.kind == OperationKind::Approval => {
                for template in operation.spec.templates() {
                    self.refuse_secrets(&template.mentions.variables, "an approval's message");
                }
            }
            TaskSpec::ListItems(source) if let ItemSource::Expression(items) = &**source => {
                self.refuse_secrets(&items.reads, "a loop's items");
            }
            _ => {}
        }
    }

    fn expression(&mut self, expression: &Expression, variables: &[&str]) {
        let known = || OF_THE_REVISION.into_iter().chain(variables.iter().copied());
        for name in expression.names.iter().filter(|name| !known().any(|known| known == *name)) {
            let help = match self.operator.parameter(name) {
                Some(_) => Some(format!("the parameter is params.{name}")),
                None => suggest(name, known()).or_else(|| Some("put a text in quotes, as in 'text'".into())),
            };
            self.report(|| expression.blame(format!("there is no variable {name:?} here")).help(help));
        }
        expression.params.iter().for_each(|name| self.parameter(name, &expression.site));
        self.outputs(&expression.reads);
    }

    fn parameter(&mut self, name: &str, site: &Site) {
        let known = self.operator.parameters.iter().map(|parameter| &*parameter.name);
        if self.operator.parameter(name).is_none() {
            self.report(|| at(site, format!("there is no parameter {name:?}")).help(suggest(name, known)));
        }
    }

    fn outputs(&mut self, reads: &Reads) {
        let operator = self.operator;
        let has_outputs = |task: &&Task| task.has_open_outputs() || !task.outputs.is_empty();
        for OutputUse { task: name, key, site, .. } in &reads.outputs {
            let Some(task) = operator.task(name).filter(has_outputs) else {
                let producers = operator.tasks().map(|(_, task)| task).filter(has_outputs);
                let help = || {
                    suggest(name, producers.map(|task| &*task.name)).map(|help| match help.contains('-') {
                        true => format!("{help} A name with a dash is written outputs['NAME']"),
                        false => help,
                    })
                };
                self.report(|| at(site, format!("no task {name:?} has outputs")).help(help()));
                continue;
            };
            let keys = || task.outputs.iter().map(|output| &*output.key);
            if let Some(key) =
                key.as_deref().filter(|key| !task.has_open_outputs() && !keys().any(|it| it == *key))
            {
                self.report(|| {
                    at(site, format!("task {name:?} has no output {key:?}")).help(suggest(key, keys()))
                });
            }
        }
    }

    fn refuse_secrets(&mut self, reads: &Reads, what: &str) {
        for used in reads.outputs.iter().filter(|used| !used.is_test) {
            let mut outputs = self.operator.task(&used.task).into_iter().flat_map(|task| &task.outputs);
            if let Some(secret) = outputs.find(|it| it.is_secret && reads.may_read(&used.task, &it.key)) {
                let message = format!(
                    "the status shows {what}, which therefore may not read the secret {:?}",
                    secret.key
                );
                self.report(|| at(&used.site, message));
            }
        }
    }

    fn report(&mut self, problem: impl FnOnce() -> Problem) {
        if self.problems.len() < MAX_PROBLEMS {
            self.problems.push(problem());
        }
    }
}
