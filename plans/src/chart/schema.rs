//! Checks each chart's values against its `values.schema.json`.

use std::cell::RefCell;
use std::error::Error;
use std::rc::Rc;

use boon::{Compiler, ErrorKind, Schemas, UrlLoader, ValidationError};
use serde_json::Value;

use super::SCHEMA_FILE;
use super::dependencies::Used;
use crate::problem::Problem;

const OWN_URL: &str = "file:///values.schema.json";
const MAX_REPORTED: usize = 20;

/// `values` are the chart's own, and `path` leads to them from the top chart's.
pub(super) fn check(used: &Used, values: &Value, path: &str, warnings: &mut Vec<String>) -> Vec<Problem> {
    let file = used.chart.path(SCHEMA_FILE);
    let mut problems = match used.chart.text(SCHEMA_FILE) {
        Ok(Some(schema)) if !schema.trim().is_empty() => validate(&file, schema, values, path, warnings),
        Ok(_) => Vec::new(),
        Err(problem) => vec![problem],
    };
    for subchart in &used.subcharts {
        problems.extend(check(
            subchart,
            &values[subchart.name],
            &format!("{path}{}.", subchart.name),
            warnings,
        ));
    }
    problems.truncate(MAX_REPORTED);
    problems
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
    schema: &str,
    values: &Value,
    path: &str,
    warnings: &mut Vec<String>,
) -> Vec<Problem> {
    let mut schema: Value = match serde_json::from_str(schema) {
        Ok(schema) => schema,
        Err(error) => {
            return vec![Problem::new(file, Some(error.line()), format!("this is not JSON: {error}"))];
        }
    };
    if drop_remote_references(&mut schema) {
        warnings.push(format!(
            "{file} refers to schemas on the web. They are not fetched, so those parts are not checked"
        ));
    }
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

/// Tells whether there were any.
fn drop_remote_references(schema: &mut Value) -> bool {
    let mut has_any = false;
    match schema {
        Value::Object(keywords) => {
            let is_remote =
                |url: &str| ["http://", "https://", "urn:"].iter().any(|scheme| url.starts_with(scheme));
            if keywords.get("$ref").and_then(Value::as_str).is_some_and(is_remote) {
                keywords.remove("$ref");
                has_any = true;
            }
            for inner in keywords.values_mut() {
                has_any |= drop_remote_references(inner);
            }
        }
        Value::Array(items) => {
            for inner in items {
                has_any |= drop_remote_references(inner);
            }
        }
        _ => {}
    }
    has_any
}

fn collect(error: &ValidationError, path: &str, faults: &mut Vec<String>) {
    let is_a_choice = matches!(error.kind, ErrorKind::AnyOf | ErrorKind::OneOf(_));
    if !error.causes.is_empty() && !is_a_choice {
        return error.causes.iter().for_each(|cause| collect(cause, path, faults));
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
