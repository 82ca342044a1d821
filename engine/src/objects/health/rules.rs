//! The health of the kinds for which a package has rules of its own.

use std::collections::BTreeMap;

use phaseline_plans::names::{InstanceId, ObjectKey};
use phaseline_plans::operation::HealthRule;
use phaseline_plans::spec::Spec;
use phaseline_plans::wants::Inputs;
use serde_json::Value;

use super::{Health, custom};
use crate::base::json::is_terminating;

pub fn rule<'a>(spec: &'a Spec, key: &ObjectKey) -> Option<&'a HealthRule> {
    spec.operator().health.iter().find(|rule| rule.group == key.group && rule.kind == key.kind)
}

/// `None` if the package has no rule for the object's kind. A field that is missing is a reason to wait, and
/// so is a status that speaks of an earlier generation.
pub fn health(id: &InstanceId, spec: &Spec, object: &Value) -> Option<Health> {
    let key = ObjectKey::of(object);
    let rule = rule(spec, &key)?;
    if is_terminating(object) && key.kind != "Job" {
        return None;
    }
    if custom::is_behind(object) {
        return Some(Health::unseen());
    }
    let inputs = Inputs::new(id, spec, spec.seed.born);
    let locals = BTreeMap::from([("self".to_owned(), object.clone())]);
    if let Some(failed) = &rule.failed {
        match inputs.holds(failed, &locals) {
            Ok(true) => return Some(Health::Failed(format!("`{}` holds", failed.source))),
            Err(fault) if !fault.is_absence => return Some(Health::Failed(failed.blame(fault).to_string())),
            Ok(false) | Err(_) => {}
        }
    }
    let ready = &rule.ready;
    Some(match inputs.holds(ready, &locals) {
        Ok(true) => Health::Healthy,
        Ok(false) => Health::Waiting(format!("`{}` does not hold", ready.source)),
        Err(fault) if fault.is_absence => {
            Health::Waiting(format!("`{}` does not hold: {fault}", ready.source))
        }
        Err(fault) => Health::Failed(ready.blame(fault).to_string()),
    })
}
