//! Expressions in CEL, checked when their package compiles and limited in what they may cost.
//!
//! The `cel` crate parses and evaluates them. It has no checker, so `inspect` finds what an expression
//! names. It counts only the turns of loops, so `meter` inserts calls that count the bytes as well.

mod inspect;
mod meter;

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use cel::extensions::{Lists, Strings};
use cel::{Context, Env, ExecutionError, IdedExpr, RuntimeOptions};
use serde_json::Value;

use crate::variables::{Reads, Site};

const MAX_SOURCE_BYTES: usize = 4096;
const MAX_ITERATIONS: u64 = 200_000;
/// The longest list that `lists.range` makes.
const MAX_RANGE: usize = 100_000;
/// Enough for the deepest expression that the parser admits, in a debug build.
const STACK_BYTES: usize = 32 << 20;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    environment.add_library(Strings::default()).expect("a fixed library");
    environment.add_library(Lists::default().with_max_range_size(MAX_RANGE)).expect("a fixed library");
    environment.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    Arc::new(environment)
});

#[derive(Debug)]
pub struct Expression {
    pub source: String,
    pub site: Site,
    pub reads: Reads,
    /// The variables that it names.
    pub names: BTreeSet<String>,
    /// The parameters that it names.
    pub params: BTreeSet<String>,
    /// It takes `params` as a whole, and so may read any.
    pub all_params: bool,
    tree: IdedExpr,
}

/// Why an expression has no value. The message quotes no value, since any may be secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub message: String,
    /// It has asked for a field or an element that is not there.
    pub is_absence: bool,
}

impl Fault {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), is_absence: false }
    }
}

impl Expression {
    pub fn parse(source: &str, site: Site) -> Result<Self, String> {
        if source.len() > MAX_SOURCE_BYTES {
            return Err(format!("an expression may have {MAX_SOURCE_BYTES} bytes at most"));
        }
        stacker::maybe_grow(STACK_BYTES, STACK_BYTES, || {
            let mut tree = ENVIRONMENT.parser().parse(source).map_err(|errors| describe_syntax(&errors))?;
            let found = inspect::inspect(&tree, &site)?;
            meter::instrument(&mut tree);
            Ok(Self {
                source: source.trim().to_owned(),
                site,
                reads: found.reads,
                names: found.names,
                params: found.params,
                all_params: found.all_params,
                tree,
            })
        })
    }

    /// `variable` gives the value of each of the [`names`](Self::names).
    pub fn evaluate(&self, variable: impl Fn(&str) -> Value) -> Result<Value, Fault> {
        stacker::maybe_grow(STACK_BYTES, STACK_BYTES, || {
            let meter = Arc::new(meter::Meter::default());
            let is_spent = || meter.is_spent();
            let mut context = Context::with_env(ENVIRONMENT.clone());
            context.set_interrupt(&is_spent);
            meter::add_functions(&mut context, &meter);
            for name in &self.names {
                context.add_variable_from_value(name, to_cel(variable(name)));
            }
            // An `||` hides an error beside it, so the meter is asked whatever the result.
            match context.resolve(&self.tree) {
                _ if meter.is_spent() => Err(Fault::new(meter::too_costly())),
                Ok(value) => to_json(&value),
                Err(error) => Err(self.describe(&error)),
            }
        })
    }

    fn describe(&self, error: &ExecutionError) -> Fault {
        let absence = |message: String| Fault { message, is_absence: true };
        match error {
            ExecutionError::NoSuchKey(key) if self.source.contains(key.as_str()) => {
                absence(format!("there is no field {key:?}"))
            }
            ExecutionError::NoSuchKey(_) => absence("a map lacks the key that is asked for".into()),
            ExecutionError::IndexOutOfBounds(_) => absence("a list is too short for the index".into()),
            ExecutionError::NoSuchOverload(overload) => {
                let types = overload.argument_types();
                let function = overload.function().trim_matches(['_', '@']);
                let message = format!("{function:?} cannot be applied to {}", types.join(" and "));
                Fault { message, is_absence: types.iter().any(|name| name.starts_with("null")) }
            }
            ExecutionError::ValuesNotComparable(left, right) => {
                Fault::new(format!("{} cannot be compared with {}", left.type_of(), right.type_of()))
            }
            ExecutionError::UnsupportedBinaryOperator(operator, left, right) => Fault::new(format!(
                "{operator:?} cannot be applied to {} and {}",
                left.type_of(),
                right.type_of()
            )),
            ExecutionError::UnexpectedType { got, want } => {
                Fault { message: format!("expected {want}, got {got}"), is_absence: got.starts_with("null") }
            }
            ExecutionError::FunctionError { function, .. } => {
                Fault::new(format!("{} cannot take the value that it was given", function.trim()))
            }
            ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => {
                Fault::new("division by zero")
            }
            ExecutionError::Overflow(..) => Fault::new("a number is out of range"),
            ExecutionError::IterationBudgetExceeded { limit } => {
                Fault::new(format!("its loops take more than {limit} turns"))
            }
            _ => Fault::new("a value has the wrong type"),
        }
    }
}

fn describe_syntax(errors: &cel::ParseErrors) -> String {
    let Some(first) = errors.errors.first() else { return "it does not parse".into() };
    let reason = first.msg.trim_start_matches("Syntax error: ");
    let reason = reason.split(" expecting ").next().unwrap_or(reason);
    format!("it does not parse at column {}: {reason}", first.pos.1)
}

/// A whole number becomes an `int`, where the crate's own conversion would make it a `uint`.
fn to_cel(value: Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => flag.into(),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => whole.into(),
            None => number.as_f64().unwrap_or_default().into(),
        },
        Value::String(text) => text.into(),
        Value::Array(items) => cel::Value::List(Arc::new(items.into_iter().map(to_cel).collect())),
        Value::Object(fields) => {
            let map = fields.into_iter().map(|(key, field)| (key.into(), to_cel(field))).collect();
            cel::Value::Map(cel::objects::Map { map: Arc::new(map) })
        }
    }
}

fn to_json(value: &cel::Value) -> Result<Value, Fault> {
    value.json().map_err(|_| Fault::new("its result cannot be written as JSON"))
}

#[cfg(test)]
mod tests;
