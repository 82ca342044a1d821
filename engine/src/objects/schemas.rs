//! Keeps a CRD small while we wait for it. Its schemas can take tens of megabytes, and a wait only compares them.

use phaseline_plans::names::ObjectKey;
use serde_json::Value;

use super::{kinds, marks};
use crate::base::json::items_mut;

/// Puts a hash in the place of each schema of a CRD. Any other object stays as it is.
pub(super) fn condensed(mut object: Value) -> Value {
    if kinds::is_definition(&ObjectKey::of(&object)) {
        for version in items_mut(&mut object, "/spec/versions") {
            if let Some(schema) = version.get_mut("schema").filter(|schema| schema.is_object()) {
                *schema = marks::hash(schema).into();
            }
        }
    }
    object
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::objects::edits::is_overruled;

    #[test]
    fn a_change_of_the_schema_still_shows() {
        let definition = |kind: &str| {
            let spec = json!({"versions": [{"name": "v1", "schema": {"openAPIV3Schema": {"type": kind}}}]});
            condensed(
                json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}),
            )
        };
        let ours = definition("object");
        assert!(ours["spec"]["versions"][0]["schema"].is_string());
        assert!(!is_overruled(&ours["spec"], &ours, &condensed(ours.clone())));
        assert!(is_overruled(&ours["spec"], &ours, &definition("string")));
    }
}
