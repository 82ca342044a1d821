//! Checks each chart's values against its `values.schema.json`.

mod adapt;
mod cost;

use std::cell::RefCell;
use std::error::Error;
use std::rc::Rc;

use boon::{Compiler, ErrorKind, Schemas, UrlLoader, ValidationError};
use serde_json::Value;

use self::cost::Allowance;
use super::SCHEMA_FILE;
use super::dependencies::Used;
use crate::problem::Problem;

const OWN_URL: &str = "file:///values.schema.json";
const MAX_REPORTED: usize = 20;

/// Checks the complete values against the schema of the top chart, and each subchart's part against its own.
pub(super) fn check(root: &Used, values: &Value, warnings: &mut Vec<String>) -> Vec<Problem> {
    let mut check = Check { allowance: Allowance::default(), problems: Vec::new(), warnings };
    check.chart(root, values, "");
    check.problems.truncate(MAX_REPORTED);
    check.problems
}

struct Check<'a> {
    allowance: Allowance,
    problems: Vec<Problem>,
    warnings: &'a mut Vec<String>,
}

impl Check<'_> {
    /// `values` are the chart's own, and `path` leads to them from the top chart's.
    fn chart(&mut self, used: &Used, values: &Value, path: &str) {
        let file = used.chart.path(SCHEMA_FILE);
        match used.chart.text(SCHEMA_FILE) {
            Ok(Some(text)) if !text.trim().is_empty() => match self.read(&file, text, values) {
                Ok(schema) => {
                    // The library recurses for each level of the schema, with large frames.
                    let validation = || validate(&file, schema, values, path, self.warnings);
                    self.problems.extend(stacker::maybe_grow(1 << 20, 8 << 20, validation));
                }
                Err(problem) => self.problems.push(problem),
            },
            Ok(_) => {}
            Err(problem) => self.problems.push(problem),
        }
        for subchart in &used.subcharts {
            if self.problems.len() < MAX_REPORTED {
                self.chart(subchart, &values[subchart.name], &format!("{path}{}.", subchart.name));
            }
        }
    }

    /// The schema as the library can take it, unless checking these values with it would cost too much.
    fn read(&mut self, file: &str, text: &str, values: &Value) -> Result<Value, Problem> {
        let too_costly = |why| Problem::new(file, None, why);
        self.allowance.spend_on_text(text).map_err(too_costly)?;
        let mut schema = serde_json::from_str(text)
            .map_err(|error| Problem::new(file, Some(error.line()), format!("this is not JSON: {error}")))?;
        let gaps = adapt::for_the_library(&mut schema, &self.allowance).map_err(too_costly)?;
        self.warnings.extend(gaps.into_iter().map(|gap| format!("{file} {gap}")));
        self.allowance.spend_on_validation(&schema, values).map_err(too_costly)?;
        Ok(schema)
    }
}

/// Rendering reads no file and no server. This notes that a schema has asked for one.
struct NoLoader(Rc<RefCell<Option<String>>>);

impl UrlLoader for NoLoader {
    fn load(&self, url: &str) -> Result<Value, Box<dyn Error>> {
        self.0.replace(Some(url.to_owned()));
        Err("it is not fetched".into())
    }
}

fn validate(
    file: &str,
    schema: Value,
    values: &Value,
    path: &str,
    warnings: &mut Vec<String>,
) -> Vec<Problem> {
    let wanted_url = Rc::default();
    let mut schemas = Schemas::new();
    let mut compiler = Compiler::new();
    compiler.use_loader(Box::new(NoLoader(Rc::clone(&wanted_url))));
    let compiled = match compiler.add_resource(OWN_URL, schema) {
        Ok(()) => compiler.compile(OWN_URL, &mut schemas),
        Err(error) => Err(error),
    };
    let index = match compiled {
        Ok(index) => index,
        Err(error) => {
            let Some(url) = wanted_url.take() else {
                return vec![Problem::new(file, None, format!("this is not a JSON Schema: {error:#}"))];
            };
            warnings.push(format!("{file} needs {url}, which is not fetched, so the values are not checked"));
            return Vec::new();
        }
    };
    let mut faults = Vec::new();
    if let Err(error) = schemas.validate(values, index) {
        collect(&error, path, &mut faults);
    }
    faults.sort();
    faults.dedup();
    faults.into_iter().map(|fault| Problem::new(file, None, fault)).collect()
}

/// Whether Helm accepts what the library has refused.
fn is_accepted_by_helm(kind: &ErrorKind) -> bool {
    match kind {
        // The library divides floats, so 0.3 is no multiple of 0.1.
        ErrorKind::MultipleOf { got, want } => {
            let quotient = got.as_f64().zip(want.as_f64()).map(|(got, want)| got / want);
            quotient.is_some_and(|it| it.round() != 0.0 && (it - it.round()).abs() < 1e-9)
        }
        // Go takes spaces and braces in a path, and charts give addresses such as http://host/{{ .Release.Name }}.
        ErrorKind::Format { got, want: want @ ("uri" | "uri-reference"), .. } => {
            let address = got.as_str().unwrap_or_default();
            address.contains([' ', '{']) && (*want == "uri-reference" || address.contains("://"))
        }
        _ => false,
    }
}

fn collect(error: &ValidationError, path: &str, faults: &mut Vec<String>) {
    let is_a_choice = matches!(error.kind, ErrorKind::AnyOf | ErrorKind::OneOf(_));
    if !error.causes.is_empty() && !is_a_choice {
        return error.causes.iter().for_each(|cause| collect(cause, path, faults));
    }
    if is_accepted_by_helm(&error.kind) {
        return;
    }
    let inner = error.instance_location.to_string().replace('/', ".").replace("~1", "/").replace("~0", "~");
    let name = format!("{path}{}", inner.trim_start_matches('.'));
    let subject = match name.trim_end_matches('.') {
        "" => "the values do".to_owned(),
        name => format!("the value {name} does"),
    };
    faults.push(format!("{subject} not fit the schema: {}", describe(&error.kind)));
}

/// The library's own words, except where they would quote the value.
fn describe(kind: &ErrorKind) -> String {
    match kind {
        ErrorKind::Pattern { want, .. } => format!("it must match {want}"),
        ErrorKind::Format { want, .. } => format!("it must have the format {want}"),
        ErrorKind::Minimum { want, .. } => format!("it must be at least {want}"),
        ErrorKind::Maximum { want, .. } => format!("it must be at most {want}"),
        ErrorKind::ExclusiveMinimum { want, .. } => format!("it must be more than {want}"),
        ErrorKind::ExclusiveMaximum { want, .. } => format!("it must be less than {want}"),
        ErrorKind::MultipleOf { want, .. } => format!("it must be a multiple of {want}"),
        ErrorKind::AnyOf | ErrorKind::OneOf(None) => "it has none of the forms that are allowed".into(),
        other => other.to_string(),
    }
}
