//! The values that a fleet file or an Instance resource declares. Whether they are a package's parameters or a
//! chart's values shows only once the package has been found, so both readings are kept until then.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::chart::settings;
use crate::chart::values::{self, Table};
use crate::operator::Operator;
use crate::params::Values;
use crate::yaml::{self, Content, Node};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct DeclaredValues {
    as_parameters: Values,
    as_chart_values: Table,
}

impl DeclaredValues {
    /// Puts a map of values over those so far. A chart's maps merge, and a parameter is replaced whole.
    pub fn add_yaml(&mut self, map: &Node) {
        let Content::Map(entries) = &map.content else { return };
        self.as_parameters
            .extend(entries.iter().map(|entry| (entry.key.clone(), entry.value.to_parameter())));
        self.add_chart_values(map.clone().into_json());
    }

    pub fn add_json(&mut self, map: Table) {
        let parameter = |value: &Value| match value {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            Value::Bool(_) | Value::Number(_) => value.to_string(),
            Value::Array(_) | Value::Object(_) => yaml::to_string(value),
        };
        self.as_parameters.extend(map.iter().map(|(name, value)| (name.clone(), parameter(value))));
        self.add_chart_values(map.into());
    }

    /// Helm reads every number in a file of values as a float.
    fn add_chart_values(&mut self, mut map: Value) {
        yaml::make_numbers_floats(&mut map);
        if let Value::Object(map) = map {
            values::overlay(&mut self.as_chart_values, map);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.as_parameters.is_empty()
    }

    /// The entries of a request that gives these values to the package.
    pub fn for_package(&self, operator: &Operator) -> Values {
        match operator.chart {
            Some(_) if !self.is_empty() => settings::as_request(self.as_chart_values.clone()),
            _ => self.as_parameters.clone(),
        }
    }
}
