//! Gives a package's expressions their variables, and checks what they give.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use crate::expression::{Expression, Fault};
use crate::operation::OutputSpec;
use crate::operator::Task;
use crate::plan::MAX_ITEMS;
use crate::problem::Problem;
use crate::spec::Spec;
use crate::variables::{Item, Outputs, Previous};
use crate::wants::Inputs;

/// The most that one task's outputs may hold together, as JSON.
pub const MAX_OUTPUT_BYTES: usize = 64 << 10;
/// The same for a loop's items.
const MAX_ITEM_BYTES: usize = 8 << 20;

/// The variable under which a `Child` or an embedder's kind shows its task's `outputs` what it has given.
pub const RESULT: &str = "result";

/// The variables that only some expressions have, such as `stdout` or `self`.
pub type Locals<'a> = &'a BTreeMap<String, Value>;

pub static NO_LOCALS: BTreeMap<String, Value> = BTreeMap::new();

impl Previous {
    pub fn of(spec: &Spec) -> Self {
        let operator = spec.operator();
        Self {
            operator_version: operator.listing.version.to_string(),
            app_version: operator.listing.app_version.as_ref().map(ToString::to_string).unwrap_or_default(),
            texts: spec.effective(),
            typed: operator.parameters.iter().map(|it| (it.name.clone(), it.typed(&spec.values))).collect(),
        }
    }
}

impl Expression {
    /// A problem at the expression's line.
    pub fn blame(&self, why: impl std::fmt::Display) -> Problem {
        Problem::new(&*self.site.file, Some(self.site.line), format!("`{}`: {why}", self.source))
    }
}

impl Inputs<'_> {
    pub fn evaluate(&self, expression: &Expression, locals: Locals) -> Result<Value, Fault> {
        expression
            .evaluate(|name| locals.get(name).cloned().unwrap_or_else(|| self.variable(name, expression)))
    }

    fn variable(&self, name: &str, expression: &Expression) -> Value {
        let listing = &self.spec.operator().listing;
        let variables = self.variables;
        match name {
            "params" => self.params(expression).into(),
            "operatorVersion" => listing.version.as_str().into(),
            "appVersion" => listing.app_version.as_ref().map_or("", |version| version.as_str()).into(),
            "previous" => variables.previous.as_ref().map_or(Value::Null, |it| {
                json!({"operatorVersion": it.operator_version, "appVersion": it.app_version, "params": it.typed})
            }),
            "instance" => json!({"name": self.id.name, "namespace": self.id.namespace}),
            "outputs" => variables.narrowed_to(&expression.reads).outputs_as_json(),
            "item" => variables.item.as_ref().map_or(Value::Null, |item| Value::clone(&item.value)),
            "index" => variables.item.as_ref().map(|item| item.index).into(),
            _ => Value::Null,
        }
    }

    fn params(&self, expression: &Expression) -> Map<String, Value> {
        let parameters = self.spec.operator().parameters.iter();
        let read = parameters.filter(|it| expression.all_params || expression.params.contains(&it.name));
        let values =
            |name| if self.overrides.contains_key(name) { self.overrides } else { &self.spec.values };
        read.map(|parameter| (parameter.name.clone(), parameter.typed(values(&parameter.name)))).collect()
    }

    pub fn holds(&self, condition: &Expression, locals: Locals) -> Result<bool, Fault> {
        match self.evaluate(condition, locals)? {
            Value::Bool(holds) => Ok(holds),
            other => Err(Fault::new(format!("it gives {}, and not true or false", describe_type(&other)))),
        }
    }

    /// The items of a loop over an expression.
    pub fn items(&self, list: &Expression) -> Result<Arc<[Item]>, Problem> {
        if self.variables.has_a_secret_among(&list.reads) {
            return Err(
                list.blame("the status shows a loop's items, so they may not come from a secret output")
            );
        }
        match self.evaluate(list, &NO_LOCALS).map_err(|fault| list.blame(fault))? {
            Value::Array(values) => number_items(values).map_err(|why| list.blame(why)),
            other => Err(list.blame(format!("it gives {}, and not a list", describe_type(&other)))),
        }
    }

    /// What a task keeps, given what its kind has handed over. `None` if it has no outputs.
    pub fn outputs_of_task(&self, task: &Task, given: Outputs) -> Result<Option<Outputs>, Problem> {
        if task.outputs.is_empty() && (!task.has_open_outputs() || given == Outputs::default()) {
            return Ok(None);
        }
        if given.is_unknown || self.variables.unknown_among(&task.reads).is_some() {
            return Ok(Some(Outputs::unknown()));
        }
        let outputs = if task.has_open_outputs() {
            let locals = BTreeMap::from([(RESULT.to_owned(), json!(given.values))]);
            let has_a_secret = !given.secret.is_empty();
            self.add_outputs(given, &task.outputs, &locals, |it| has_a_secret && it.names.contains(RESULT))?
        } else {
            self.add_outputs(Outputs::default(), &task.outputs, &given.values, |_| false)?
        };
        if json!(outputs.values).to_string().len() > MAX_OUTPUT_BYTES {
            let message = format!(
                "the outputs of task {:?} may have {} KiB at most",
                task.name,
                MAX_OUTPUT_BYTES >> 10
            );
            return Err(Problem::new(crate::package::OPERATOR_FILE, Some(task.line), message));
        }
        Ok(Some(outputs))
    }

    /// The package's own outputs. One that reads a task which has not completed yet is left out.
    pub fn outputs_of_package(&self) -> Result<Outputs, Problem> {
        let mut outputs = Outputs::default();
        for output in &self.spec.operator().outputs {
            let reads = &output.value.reads;
            if self.variables.unknown_among(reads).is_some() {
                return Ok(Outputs::unknown());
            }
            let is_at_hand = |task: &str| self.variables.outputs.contains_key(task) || reads.guards(task);
            if reads.outputs.iter().all(|used| is_at_hand(&used.task)) {
                outputs = self.add_outputs(outputs, std::slice::from_ref(output), &NO_LOCALS, |_| false)?;
            }
        }
        Ok(outputs)
    }

    /// An output that is made from a secret is one too.
    fn add_outputs(
        &self,
        mut outputs: Outputs,
        specs: &[OutputSpec],
        locals: Locals,
        reads_a_local_secret: impl Fn(&Expression) -> bool,
    ) -> Result<Outputs, Problem> {
        for OutputSpec { key, value: expression, is_secret } in specs {
            let value = self.evaluate(expression, locals).map_err(|fault| expression.blame(fault))?;
            let is_derived =
                reads_a_local_secret(expression) || self.variables.has_a_secret_among(&expression.reads);
            outputs.insert(key, value, *is_secret || is_derived);
        }
        Ok(outputs)
    }
}

/// Gives each value its index, unless there are too many.
pub fn number_items(values: Vec<Value>) -> Result<Arc<[Item]>, String> {
    if values.len() > MAX_ITEMS {
        return Err(format!("a loop may have {MAX_ITEMS} items at most, and this has {}", values.len()));
    }
    if values.iter().map(|value| value.to_string().len()).sum::<usize>() > MAX_ITEM_BYTES {
        return Err(format!("a loop's items may have {} MiB at most", MAX_ITEM_BYTES >> 20));
    }
    Ok(values.into_iter().enumerate().map(|(index, value)| Item { index, value: Arc::new(value) }).collect())
}

fn describe_type(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
    }
}
