//! How a request changes an instance's values, and which changes are refused.

use crate::chart::settings;
use crate::operator::Operator;
use crate::params::{Mutability, ValueError, Values};
use crate::sealed::has_a_seal;

/// How a request alters the values that were set.
#[derive(Clone, Debug, Default)]
pub struct Edit {
    pub set: Values,
    pub unset: Vec<String>,
    /// `set` is all that there is: whatever it leaves out goes back to its default.
    pub exhaustive: bool,
}

impl Edit {
    /// Sets these values, and returns every other parameter to its default.
    pub(crate) fn exactly(values: &Values) -> Self {
        Self { set: values.clone(), unset: Vec::new(), exhaustive: true }
    }
}

/// The values of a spec at one time, which can be compared without its package.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub set: Values,
    pub effective: Values,
}

/// The values that are set once `edit` has been made. `earlier` is `None` at an install.
pub(super) fn edited(
    operator: &Operator,
    earlier: Option<&Settings>,
    edit: &Edit,
) -> Result<Values, Vec<ValueError>> {
    let mut given = match earlier {
        Some(earlier) if !edit.exhaustive => earlier.set.clone(),
        _ => Values::new(),
    };
    if operator.chart.is_some() {
        return settings::edited(&given, &edit.set, &edit.unset).map_err(|error| vec![error]);
    }
    given.retain(|name, _| operator.parameter(name).is_some() && !edit.unset.contains(name));
    given.extend(edit.set.clone());

    let mut errors = Vec::new();
    let mut values = operator.accept(&given, &mut errors);
    let was = |name: &str| earlier?.effective.get(name).map(String::as_str);
    let unknown = edit.unset.iter().filter(|name| operator.parameter(name).is_none() && was(name).is_none());
    errors.extend(unknown.map(|name| operator.unknown_parameter(name)));
    let sealed = values.iter().filter(|(name, value)| has_a_seal(value) && operator.decides_by(name));
    errors.extend(sealed.map(|(name, _)| ValueError::DecidesThePlan(name.clone())));

    for parameter in &operator.parameters {
        let name = &parameter.name;
        let is_given = given.contains_key(name);
        let fixed = if parameter.mutability == Mutability::Mutable { None } else { was(name) };
        match fixed {
            Some(fixed) if parameter.effective(&values) == fixed => {}
            Some(_) if is_given || edit.unset.contains(name) => {
                errors.push(ValueError::Immutable(name.clone()))
            }
            // The package has a new default, and an immutable parameter does not follow it.
            Some(fixed) => _ = values.insert(name.clone(), fixed.to_owned()),
            None if is_given => {}
            None if parameter.required && parameter.default.is_none() => {
                errors.push(ValueError::Missing {
                    name: name.clone(),
                    description: parameter.description.clone(),
                });
            }
            None if parameter.mutability == Mutability::Immutable && earlier.is_some() => {
                errors.push(ValueError::NewImmutable(name.clone()));
            }
            None => {}
        }
    }
    if errors.is_empty() { Ok(values) } else { Err(errors) }
}
