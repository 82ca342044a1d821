//! Reads a package and its children for the commands that look at them, and `package verify`.

use std::path::Path;
use std::sync::Arc;

use console::{Style, style};
use phaseline::{Problem, catalog};
use phaseline_plans::compile::CustomKinds;
use phaseline_plans::operator::Child;
use phaseline_plans::package::{Location, is_url};
use phaseline_plans::params::Values;
use phaseline_plans::spec::Tree;
use phaseline_plans::verify::Survey;
use phaseline_plans::version::{Policy, Range};
use serde_json::{Value, json};

use crate::args::Subject;
use crate::failure::{Exit, Failure};
use crate::output::text::count;
use crate::output::{Printer, problems};
use crate::prepare::is_path;
use crate::wire::Answer;

impl CustomKinds for Subject {
    fn names(&self) -> Vec<&str> {
        self.kinds.iter().map(String::as_str).collect()
    }

    fn check(&self, kind: &str, _: &Value) -> Option<Result<(), String>> {
        self.names().contains(&kind).then_some(Ok(()))
    }
}

fn read<T>(
    subject: &Subject,
    then: impl FnOnce(Survey, Option<Arc<Tree>>) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let mut catalogs = subject.catalogs.clone();
    let mut package = subject.package.clone();
    let in_a_registry = catalog::as_name_in_catalog(&subject.package);
    if let Some((catalog, name)) = in_a_registry {
        catalogs.insert(0, catalog.to_owned());
        name.clone_into(&mut package);
    }
    let mut lookup = catalog::lookup(catalogs);
    let location = if is_url(&package) {
        Ok(catalog::download(&package)?)
    } else if in_a_registry.is_none() && (is_path(&package) || subject.catalogs.is_empty()) {
        Location::open(Path::new(&package))
    } else {
        let versions = Policy {
            version: subject.version.as_deref().map(Range::parse).transpose().map_err(Failure::refused)?,
            ..Policy::default()
        };
        let wanted = Child {
            package,
            versions,
            instance_name: None,
            parameter_file: None,
            plan: None,
            enabling_parameter: None,
        };
        Ok(lookup(&wanted)
            .map_err(Failure::refused)?
            .ok_or_else(|| Failure::refused("no catalog is named"))?)
    };
    let mut survey = Survey::new(subject, &mut lookup);
    let tree = match location {
        Ok(location) if location.is_chart() => survey.read_chart(&catalog::complete(&location)?, &location),
        Ok(location) => survey.read(&location),
        Err(problem) => {
            survey.findings.errors.insert(problem);
            None
        }
    };
    then(survey, tree)
}

/// Refuses a tree that does not compile.
pub fn with_tree(
    subject: &Subject,
    printer: &Printer,
    then: impl FnOnce(&Survey, &Arc<Tree>) -> Result<Answer, Failure>,
) -> Result<Answer, Failure> {
    read(subject, |survey, tree| match tree {
        Some(tree) if survey.findings.errors.is_empty() => {
            for warning in &survey.findings.warnings {
                printer.warn(&problems::relative(&warning.to_string()));
            }
            then(&survey, &tree)
        }
        _ => Err(Failure {
            problems: Vec::from_iter(survey.findings.errors),
            ..Failure::refused("the package does not compile")
        }),
    })
}

pub fn verify(subject: &Subject, values: &Values) -> Result<Answer, Failure> {
    let findings = read(subject, |mut survey, tree| {
        if let Some(tree) = &tree {
            survey.examine(tree, values);
        }
        Ok(survey.findings)
    })?;
    let [warnings, errors]: [Vec<Problem>; 2] = [findings.warnings, findings.errors].map(Vec::from_iter);
    let shown = [(&warnings, style("warning:").yellow()), (&errors, style("error:").red())];
    let lines = shown
        .into_iter()
        .flat_map(|(all, word)| problems::lines(all, &format!("{} ", word.bold()), Style::for_stdout));
    let total = format!("{}, {}", count(errors.len(), "error"), count(warnings.len(), "warning"));
    Ok(Answer::Verdict {
        text: lines.chain([total]).map(|line| line + "\n").collect(),
        data: json!({"valid": errors.is_empty(), "errors": errors, "warnings": warnings}),
        exit: (!errors.is_empty()).then_some(Exit::Refused),
    })
}
