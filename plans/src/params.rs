//! Typed parameters, and the values that an instance gives them.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::problem::LineError;
use crate::sealed::{SecretTexts, has_a_seal};
use crate::yaml::{self, Content};

/// Parameter names and their values. A list or map is held as YAML text.
pub type Values = BTreeMap<String, String>;

/// The name under which a request gives a chart a whole document of values, as JSON. No parameter has it.
pub const DOCUMENT: &str = "";

#[derive(Debug)]
pub struct Parameter {
    pub name: String,
    /// Its line in `params.yaml`.
    pub line: usize,
    pub description: Option<String>,
    pub kind: Type,
    pub default: Option<String>,
    pub required: bool,
    /// The plan that a change runs. It exists.
    pub trigger: Option<String>,
    pub mutability: Mutability,
    /// The values that are allowed; empty if all are.
    pub choices: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mutability {
    Mutable,
    Immutable,
    /// Immutable by the older convention of a `not-allowed` trigger.
    NotAllowed,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString, strum::VariantNames, schemars::JsonSchema,
)]
#[schemars(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Type {
    #[default]
    String,
    Integer,
    Number,
    Boolean,
    Array,
    Map,
}

/// Go's `ParseBool`.
pub fn parse_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

impl Parameter {
    /// Checks a value and gives the form in which it is kept. The error says what was expected,
    /// and never quotes the value.
    pub fn accept(&self, text: &str) -> Result<String, String> {
        let expected = match self.kind {
            // The text behind a seal is checked when it is rendered.
            _ if has_a_seal(text) => return Ok(text.to_owned()),
            Type::Array | Type::Map => return self.structure(text).map(|value| yaml::to_string(&value)),
            _ if text.is_empty() && !self.required => return Ok(String::new()),
            Type::Integer if text.parse::<i64>().is_err() => "an integer".into(),
            Type::Number if !text.parse::<f64>().is_ok_and(f64::is_finite) => "a number".into(),
            Type::Boolean if parse_bool(text).is_none() => "true or false".into(),
            _ if !self.choices.is_empty() && !self.choices.iter().any(|choice| choice == text) => {
                format!("one of: {}", self.choices.join(", "))
            }
            _ => return Ok(text.to_owned()),
        };
        Err(expected)
    }

    fn structure(&self, text: &str) -> Result<Value, String> {
        match (self.kind, yaml::parse(text).map(yaml::Node::into_json)) {
            (Type::Array, Ok(Value::Null)) => Ok(Value::Array(Vec::new())),
            (Type::Array, Ok(list @ Value::Array(_))) => Ok(list),
            (Type::Array, _) => Err("a YAML list, such as [a, b]".into()),
            (_, Ok(Value::Null)) => Ok(Value::Object(Default::default())),
            (_, Ok(map @ Value::Object(_))) => Ok(map),
            _ => Err("a YAML map, such as {key: value}".into()),
        }
    }

    /// The value in force, given those that were set.
    pub fn effective<'a>(&'a self, set: &'a Values) -> &'a str {
        set.get(&self.name).or(self.default.as_ref()).map_or("", String::as_str)
    }

    /// What a template sees: a string, unless this is a list or a map.
    pub(crate) fn for_template(&self, set: &Values, secret_texts: &SecretTexts) -> Result<Value, String> {
        let mut text = self.effective(set);
        let unsealed;
        if has_a_seal(text) {
            unsealed = self.accept(&secret_texts.unseal(text)?).map_err(|expected| {
                format!("parameter {} comes from a Secret, and must be {expected}", self.name)
            })?;
            text = &unsealed;
        }
        Ok(match self.kind {
            Type::Array | Type::Map => self.structure(text).unwrap_or_default(),
            Type::String | Type::Integer | Type::Number | Type::Boolean => text.into(),
        })
    }

    /// What an expression sees: a value of the declared type. One that is not set is null, unless it is a string.
    pub(crate) fn typed(&self, set: &Values) -> Value {
        let text = self.effective(set);
        match self.kind {
            Type::String => text.into(),
            Type::Integer => text.parse::<i64>().ok().into(),
            Type::Number => text.parse::<f64>().ok().into(),
            Type::Boolean => parse_bool(text).into(),
            Type::Array | Type::Map => self.structure(text).unwrap_or_default(),
        }
    }
}

/// Why a set of values will not do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ValueError {
    #[error("there is no parameter {name:?}{}", aside(.help))]
    Unknown { name: String, help: Option<String> },
    #[error("parameter {name} is required and has no default{}", aside(.description))]
    Missing { name: String, description: Option<String> },
    #[error("parameter {name} must be {expected}")]
    IllTyped { name: String, expected: String },
    #[error("parameter {0} is immutable: it cannot change after the install")]
    Immutable(String),
    #[error("parameter {0} is immutable and new in this version, so it needs an explicit value")]
    NewImmutable(String),
    #[error("{name}: {why}")]
    BadKey { name: String, why: String },
    #[error("this package is no chart, so it takes parameters (-p and -P), and not a chart's values")]
    NotAChart,
    #[error("a chart's plan takes no values of its own; update the instance first")]
    NoOverrides,
    #[error("parameter {0} cannot come from a Secret, because an expression or a switch reads it")]
    DecidesThePlan(String),
}

fn aside(text: &Option<String>) -> String {
    text.as_ref().map_or(String::new(), |text| format!(" ({})", text.trim()))
}

/// Reads a file of values: a YAML map from parameter names to values.
pub fn read_values(text: &str) -> Result<Values, LineError> {
    let node = yaml::parse(text)?;
    match node.content {
        Content::Map(entries) => Ok(entries.into_iter().map(|e| (e.key, e.value.to_parameter())).collect()),
        _ if node.is_null() => Ok(Values::new()),
        _ => Err(LineError::new(
            node.line,
            "expected a YAML map of parameters, with lines such as `NAME: value`",
        )),
    }
}
